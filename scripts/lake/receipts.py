"""Remembers that a command had nothing to do, so that repeating it need not open the lake."""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from lake.settings import Lake, Settings


class Receipt:
    """Holds while `inputs` and the files of the lakes' embedded catalogs all stay as they are.

    Make it before the lakes are read: a commit in between then voids it.
    """

    def __init__(
        self, settings: Settings, name: str, lakes: Iterable[Lake], inputs: object
    ) -> None:
        self._path = settings.home / f"nothing-to-{name}.json"
        stamps = [(lake, _stamps(lake.catalog_file)) for lake in lakes]
        self._state = None
        if all(found for _, found in stamps):
            self._state = hashlib.sha256(ascii((stamps, inputs)).encode()).hexdigest()

    def read(self) -> Any:
        """What was written, or None if the receipt no longer holds."""
        with suppress(OSError, ValueError):
            state, outcome = json.loads(self._path.read_bytes())
            if state == self._state:
                return outcome
        return None

    def write(self, outcome: object) -> None:
        if self._state:
            with suppress(OSError):
                self._path.write_text(json.dumps([self._state, outcome]))


def stamp_of(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def _stamps(catalog: Path | None) -> list[str]:
    """Of the catalog and its write-ahead log. Empty if its times are too coarse to show a write."""
    stamps = []
    for suffix in ("", "-wal", ".wal") if catalog else ():
        with suppress(FileNotFoundError):
            status = Path(f"{catalog}{suffix}").stat()
            if status.st_ctime_ns % 10**9 == 0:
                return []
            if status.st_size:
                stamps.append(stamp_of(status))
    return stamps
