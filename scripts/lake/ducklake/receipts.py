"""Remembers that a command has nothing left to do, so that repeating it need not start DuckDB."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from lake.ducklake.catalogs import catalog_of
from lake.ducklake.commit import Kind, has_kind
from lake.settings import Lake, Settings


class Receipt:
    """Valid while `inputs` stay the same, and the lakes gain only snapshots of `harmless` kinds.

    Make it before any lake is attached, for two reasons. A commit that lands in between then makes
    it invalid. And opening a SQLite catalog here would release the locks that DuckDB holds on it.
    """

    def __init__(
        self,
        settings: Settings,
        name: str,
        lakes: Iterable[Lake],
        inputs: object,
        harmless: Sequence[Kind] = (Kind.MAINTAIN,),
    ) -> None:
        self._path = settings.home / f"nothing-to-{name}.json"
        lakes = list(dict.fromkeys(lakes))
        self._inputs = hashlib.sha256(ascii((lakes, inputs)).encode()).hexdigest()
        matters = f"not {has_kind(*harmless)} or changes_made like '%dropped%'"
        changes = [catalog_of(settings, lake).newest_change(matters) for lake in lakes]
        self._is_usable = None not in changes
        self._changes = [change or "" for change in changes]

    def read(self) -> Any:
        """What was written, or None if the receipt no longer holds."""
        with suppress(OSError, ValueError):
            inputs, marks, outcome = json.loads(self._path.read_bytes())
            pairs = zip(marks, self._changes, strict=True)
            if inputs == self._inputs and all(mark and mark in change for mark, change in pairs):
                return outcome
        return None

    def write(self, outcome: object, commit_id: str | None = None) -> None:
        """If the command has itself made a commit, `commit_id` is its load's or its build's id."""
        if self._is_usable:
            marks = [commit_id] if commit_id else self._changes
            with suppress(OSError):
                self._path.write_text(json.dumps([self._inputs, marks, outcome]))
