"""Decides what to land, checks it, and commits it as one transaction."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from lake.ducklake import connection, metadata, transactions
from lake.ducklake.commit import Commit, Kind
from lake.ducklake.connection import Connection
from lake.ducklake.locks import writer_turn
from lake.loading.check.batches import NotClean
from lake.loading.check.checked import Checked
from lake.loading.check.currencies import check_currencies
from lake.loading.check.verdict import judge
from lake.loading.declare.tables import LandingTable, Stamp
from lake.loading.files.file import File
from lake.loading.files.workspace import Workspace
from lake.loading.formats.layouts import Delivery
from lake.loading.memory import limit_memory
from lake.loading.reader import Reader
from lake.loading.report import Counts, LoadReport, TableReport
from lake.loading.select import ledger
from lake.loading.select.choice import Chooser
from lake.loading.select.digests import Digests
from lake.loading.write import evolution, key_marks
from lake.loading.write.landing import Landing
from lake.loading.write.unmarked import missing_marks
from lake.settings import Lake, Settings
from lake.text import counted

_MOST_PLACES = 200


@dataclass
class Job:
    settings: Settings
    lake: Lake
    workspace: Workspace
    reader: Reader
    offered: Mapping[LandingTable, list[File]]
    report: LoadReport
    force: bool
    max_rejects: int
    progress: Callable[[str], None]
    checks: dict[tuple[LandingTable, tuple[Delivery, ...]], Checked] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.digests = Digests(self.workspace, self.reader, self.settings.home)
        self.ledger = ledger.Ledger()

    @cached_property
    def stamp(self) -> Stamp:
        """Made once the load has the write lock, so that a later load has a later time."""
        return Stamp(self.report.load_id, datetime.now(UTC).replace(tzinfo=None).isoformat())

    def preview(self) -> None:
        with connection.new_connection(self.settings) as con:
            if exists := connection.exists(con, self.settings, self.lake):
                connection.attach(con, self.settings, self.lake)
            landings = self._prepare(con, exists)
            self._finish(landings, [landing.preview(con, self.workspace) for landing in landings])

    def run(self) -> None:
        with (
            writer_turn(self.settings, self.lake, "load"),
            connection.new_connection(self.settings) as con,
        ):
            if self.reader.is_local and not connection.exists(con, self.settings, self.lake):
                # Files are checked first, so that a refusal leaves no empty lake behind.
                self._prepare(con, attached=False)
            connection.attach(con, self.settings, self.lake, writable=True)
            counts = None
            while counts is None:
                landings = self._prepare(con, attached=True)
                with suppress(NotClean):
                    counts = self._commit(con, landings)
        self._finish(landings, counts)
        self.digests.remember(file for landing in landings for file in landing.choice.skipped)

    def _prepare(self, con: Connection, attached: bool) -> list[Landing]:
        """Decides what to land, and checks every file but those that will be streamed."""
        stored = ledger.stored_columns(con, self.lake) if attached else {}
        self.ledger = ledger.read(con, self.lake, stored)
        self.digests.compare(
            [file for files in self.offered.values() for file in files],
            [entry for entries in self.ledger.entries.values() for entry in entries],
        )
        limit_memory(con, self.settings, max(len(table.columns) for table in self.offered))
        landings = [
            self._plan(con, table, stored.get(str(table).lower()), key_marks.NAME in stored)
            for table, files in self.offered.items()
            if files or str(table).lower() in stored
        ]
        self.workspace.check_unchanged()
        judge([landing.checked for landing in landings], self.max_rejects)
        return landings

    def _plan(
        self, con: Connection, table: LandingTable, stored: dict[str, str] | None, has_marks: bool
    ) -> Landing:
        files, relation = self.offered[table], table.relation(self.lake)
        entries = self.ledger.entries.get(str(table).lower(), []) if stored else []
        chooser = Chooser(self.workspace, self.digests, table, entries)
        choice = chooser.choose(files, self.ledger.last_number, self.force)
        change = evolution.plan(con, table, relation, stored) if stored else None
        landed = [entry for entry in entries if not entry.is_move]
        is_new_key = not landed or landed[-1].table_key != _merge_key(table)
        if (
            change
            and table.mode == "merge"
            and (change.rewrites or (choice.arrivals and is_new_key))
        ):
            evolution.check_key(con, change)
        marks = [key_marks.of_table(self.lake, table)] if has_marks else []
        marks += filter(None, [missing_marks(con, self.settings, self.workspace, table, choice)])
        marked = f"({' union all '.join(marks)})" if marks else None
        landing = Landing(change.table if change else table, self.lake, change, choice, marked)
        if self.reader.is_local and not self.report.dry_run:
            landing.choose_streams(con, self.workspace)
        if landing.staged:
            task = landing.table, tuple(landing.staged)
            if task not in self.checks:
                self.progress(_step("Checking", landing.table, landing.staged))
                self.checks[task] = self.reader.check(
                    con, self.workspace, *task, self.max_rejects, self.stamp
                )
            landing.checked = self.checks[task]
            if not self.force:
                recorded = (entry.currencies for entry in landed)
                check_currencies(table, recorded, landing.staged, landing.checked)
        return landing

    def _commit(self, con: Connection, landings: Sequence[Landing]) -> list[list[Counts]]:
        if not any(each.deliveries or each.notices or each.choice.moves for each in landings):
            return [[] for _ in landings]
        stamp = self.stamp
        places: dict[str, Sequence[int]] = {}  # With these, a build finds the old rows quickly.
        note = Commit(Kind.LOAD, _message(landings), {"load_id": stamp.load_id, "places": places})
        counts = []
        with ExitStack() as undo, transactions.transaction(con, self.settings, self.lake, note):
            for landing in landings:
                if landing.first:
                    self.progress(_step("Landing", landing.table, landing.first))
                try:
                    counts.append(landing.apply(con, self.workspace, stamp, undo))
                except NotClean:
                    self.workspace.not_clean.update(each.file for each in landing.deliveries)
                    raise
                if 0 < len(landing.row_numbers) <= _MOST_PLACES:
                    places[str(landing.table).lower()] = landing.row_numbers
            self._record(con, stamp, landings, counts)
            self.workspace.check_unchanged()
            undo.pop_all()  # From here on the commit may succeed, even if it reports an error.
        self.report.snapshot = metadata.current_snapshot(con, self.lake)
        return counts

    def _record(
        self, con: Connection, stamp: Stamp, landings: Sequence[Landing], counts: list[list[Counts]]
    ) -> None:
        self.digests.find(each.file for landing in landings for each in landing.deliveries)
        files: list[dict[str, Any]] = []
        rejects: list[dict[str, Any]] = []
        moves: list[dict[str, Any]] = []
        for landing, own in zip(landings, counts, strict=True):
            table = landing.table
            shared = vars(stamp) | {"table_schema": table.schema, "table_name": table.name}
            files += (
                shared
                | {f"rows_{what}": count for what, count in vars(rows).items()}
                | dict(zip(("file_hash", "unzipped_bytes"), self.digests[each.file], strict=True))
                | {
                    "source_name": table.source,
                    "path": each.file.path,
                    "size_bytes": each.file.size,
                    "file_stamp": each.file.stamp,
                    "rows_before": each.rows_before,
                    "table_key": _merge_key(table),
                    "created_table": each.position == 0 and landing.evolution is None,
                    "delivery": landing.choice.arrivals[each.position].number,
                    "currencies": json.dumps(landing.checked.currencies.get(each.position, {})),
                }
                for each, rows in zip(landing.deliveries, own, strict=True)
            )
            rejects += (
                shared
                | {
                    "path": reject.faults[0].path,
                    "line": reject.faults[0].line,
                    "raw_text": reject.raw,
                    "reason": " ".join(fault.reason for fault in reject.faults),
                }
                for reject in landing.checked.rejects
            )
            moves += (
                shared | {"path": file.path, "file_stamp": file.stamp, "same_as": entry.number}
                for file, entry in landing.choice.moves.items()
            )
        if files or moves:
            records = {"ledger": files, "rejects": rejects, "moves": moves}
            ledger.write(con, self.lake, self.workspace, self.ledger, records)

    def _finish(self, landings: Sequence[Landing], counts: list[list[Counts]]) -> None:
        for landing, own in zip(landings, counts, strict=True):
            self.report.notices += landing.notices
            paths = (delivery.file.path for delivery in landing.deliveries)
            skipped = {f.path: why for f, why in landing.choice.skipped.items()}
            if own or skipped:
                landed = dict(zip(paths, own, strict=True))
                self.report.tables.append(TableReport(landing.table, landed, skipped))


def _merge_key(table: LandingTable) -> str:
    return json.dumps(table.key if table.mode == "merge" else [])


def _step(verb: str, table: LandingTable, deliveries: Sequence[Delivery]) -> str:
    megabytes = sum(delivery.file.size for delivery in deliveries) / 1e6
    return f"{verb} {table}: {counted(len(deliveries), 'file')}, {megabytes:,.1f} MB"


def _message(landings: Sequence[Landing]) -> str:
    files = sum(len(landing.deliveries) for landing in landings)
    names = ", ".join(each.table.name for each in landings if each.deliveries or each.notices)
    if not names:
        return f"Record {counted(sum(len(each.choice.moves) for each in landings), 'moved file')}"
    return f"Load {counted(files, 'file')} into {names}" if files else f"Alter {names}"
