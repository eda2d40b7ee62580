"""Remembers that a command has nothing left to do, so that repeating it need not start DuckDB."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from typing import Any

from lake.ducklake.commit import Kind, has_kind
from lake.settings import Lake, Settings


class Receipt:
    """Holds while `inputs` stay the same, and the lakes gain only snapshots of `harmless` kinds.

    Make it before any lake is attached: a commit in between then voids it, and DuckDB's own copy
    of SQLite would lose its locks.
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
        self._is_usable = settings.catalog == "sqlite"
        lakes = list(dict.fromkeys(lakes))
        self._inputs = hashlib.sha256(ascii((lakes, inputs)).encode()).hexdigest()
        self._changes = [_last_change(lake, harmless) for lake in lakes if self._is_usable]

    def read(self) -> Any:
        """What was written, or None if the receipt no longer holds."""
        with suppress(OSError, ValueError):
            inputs, marks, outcome = json.loads(self._path.read_bytes())
            pairs = zip(marks, self._changes, strict=True)
            if inputs == self._inputs and all(mark and mark in change for mark, change in pairs):
                return outcome
        return None

    def write(self, outcome: object, commit_id: str | None = None) -> None:
        """If the command has itself committed to its one lake, give the id in that commit."""
        if self._is_usable:
            marks = [commit_id] if commit_id else self._changes
            with suppress(OSError):
                self._path.write_text(json.dumps([self._inputs, marks, outcome]))


def _last_change(lake: Lake, harmless: Sequence[Kind]) -> str:
    assert lake.catalog_file
    query = f"""
        select snapshot_id || ' ' || snapshot_time || ' ' || coalesce(commit_extra_info, '')
        from ducklake_snapshot_changes join ducklake_snapshot using (snapshot_id)
        where not {has_kind(*harmless)} or changes_made like '%dropped%'
        order by snapshot_id desc limit 1
    """
    address = f"{lake.catalog_file.as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True, timeout=0)) as db:
        for (change,) in db.execute(query):
            return str(change)
    return ""
