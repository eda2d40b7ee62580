"""Remembers a load that had nothing to do, so that repeating it need not open the lake."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from lake.loading.files import File, stamp_of
from lake.loading.report import Report, TableReport
from lake.loading.tables import LandingTable
from lake.settings import Lake, Settings


class Receipt:
    """Holds while the declarations, the files and the catalog's own file all stay as they are.

    Make it before the lake is read: a commit in between then voids it.
    """

    def __init__(
        self, settings: Settings, lake: Lake, offered: Mapping[LandingTable, Sequence[File]]
    ) -> None:
        self._tables = {str(table): table for table in offered}
        self._path = settings.home / f"nothing-new-{lake.name}.json"
        self._state = None
        if lake.catalog_file and (stamps := _stamps(lake.catalog_file)):
            self._state = hashlib.sha256(ascii((lake, stamps, offered)).encode()).hexdigest()

    def read(self) -> list[TableReport] | None:
        with suppress(OSError, ValueError):
            state, skipped = json.loads(self._path.read_bytes())
            if state == self._state:
                return [TableReport(self._tables[name], {}, why) for name, why in skipped.items()]
        return None

    def write(self, report: Report) -> None:
        if self._state and report.snapshot is None and not report.dry_run:
            skipped = {str(each.table): each.skipped for each in report.tables}
            with suppress(OSError):
                self._path.write_text(json.dumps([self._state, skipped]))


def _stamps(catalog: Path) -> list[str]:
    """Of the catalog and its write-ahead log. Empty if its times are too coarse to show a write."""
    stamps = []
    for suffix in ("", "-wal", ".wal"):
        with suppress(FileNotFoundError):
            status = Path(f"{catalog}{suffix}").stat()
            if status.st_ctime_ns % 10**9 == 0:
                return []
            if status.st_size:
                stamps.append(stamp_of(status))
    return stamps
