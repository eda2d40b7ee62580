"""Reads a table's files into Parquet files of checked, typed rows.

There are three steps. Each is slower than the last, and runs only if that one fails.

1. Read every value in its type's usual spelling.
2. Survey the file for its decimal separator and date order, then read any spelling.
3. Copy the rows with their line numbers, to find and explain each fault.

A large file with a few bad rows takes a shortcut: only those rows go through steps 2 and 3.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lake.ducklake.connection import Connection
from lake.loading.check.batches import Batch, NotClean, batches, reading
from lake.loading.check.checked import Checked, Part, Reject
from lake.loading.check.reasons import explain
from lake.loading.check.styles import Styles
from lake.loading.declare.tables import LandingTable
from lake.loading.faults import SHOWN, Fault, Refusal, quoted
from lake.loading.files.workspace import Workspace, file_list
from lake.loading.formats.known import format_of
from lake.loading.formats.layouts import Delivery, count_unpadded
from lake.loading.formats.opening import Opener, large_files
from lake.sql.duplicates import may_repeat
from lake.sql.quoting import literal

_SMALL_BYTES = 4 * 2**20
_FEW_ROWS = 1000
_EVIDENCE_ROWS = 100


def check(
    con: Connection,
    workspace: Workspace,
    table: LandingTable,
    deliveries: Sequence[Delivery],
    max_rejects: int = 0,
) -> Checked:
    """Needs no lake. `table`, `deliveries` and the result can all be pickled."""
    rushed = large_files(workspace, deliveries)
    opener = Opener(con, workspace, table, keep_raw=max_rejects > 0, rushed=rushed)
    checker = _Checker(opener, max_rejects)
    for batch in checker.opened(deliveries, numbered=False):
        checker.read(batch)
    checker.result.notices = list(checker.opener.notices)
    checker.result.rejects.sort(key=lambda reject: reject.place)
    return checker.result


class _Checker:
    def __init__(self, opener: Opener, max_rejects: int) -> None:
        self.opener, self.con, self.table = opener, opener.con, opener.table
        self.max_rejects = max_rejects
        self.kept = max(max_rejects, SHOWN)
        self.result = Checked()
        self._conflicts: list[int] = []  # the rows for whose keys `_read_clean` last failed

    def opened(self, deliveries: Sequence[Delivery], numbered: bool) -> list[Batch]:
        files = []
        for delivery in deliveries:
            try:
                files.append((self.opener.numbered if numbered else self.opener.quickly)(delivery))
            except Refusal as refusal:
                self.result.faults += refusal.faults
        return batches(self.table, files)

    def read(self, batch: Batch) -> None:
        if batch.layout.reader == "blocks":
            if not self._read_clean(batch.streaming(self.opener), None):
                deliveries = [each.delivery for each in batch.files]
                self.opener.workspace.not_clean.update(each.file for each in deliveries)
                for again in self.opened(deliveries, numbered=False):
                    self.read(again)
            return None
        try:
            with reading():
                if not batch.parallel:
                    self.con.execute(count_unpadded(batch.files)).fetchall()
                if self._read_usual(batch):
                    return
                groups = list(batch.by_style(self.con))
        except NotClean as error:
            # Only on one thread does DuckDB pad rows in a file with line ends inside quotes.
            if batch.parallel and "null_padding in conjunction" in str(error):
                return self.read(replace(batch, parallel=False))
            return self._look_closer(batch)
        for group, settled in groups:
            self._note_currencies(group, settled)
            if group.layout.reader == "numbered":
                self._judge(group, settled)
            elif not self._read_clean(group, settled):
                self._look_closer(group)

    def _read_usual(self, batch: Batch) -> bool:
        """Returns whether that has dealt with the batch."""
        first, *others = batch.files
        is_large = sum(each.path.stat().st_size for each in batch.files) > _SMALL_BYTES
        if not is_large or batch.layout.reader == "numbered" or first.delivery.rows_before:
            return self._read_clean(batch, None)
        has_failed = first.delivery.file in self.opener.workspace.not_clean
        if not has_failed and self._read_clean(batch, None):
            return True
        if others:
            return self._read_apart(batch)
        # Through a file, which numbers the rows. With `row_number()`, DuckDB uses only one thread.
        flags = _rows(self._write(batch.unusual_rows()))
        rows = self._numbers(f"{flags} where is_unusual")
        if not rows:
            if has_failed and self._read_clean(batch, None):
                return True
            rows = self._conflicts
        return 0 < len(rows) <= _FEW_ROWS and self._is_refused(first.delivery, rows)

    def _read_apart(self, batch: Batch) -> bool:
        """Spares the clean files the slow steps that the others need."""
        query = f"select distinct position from ({batch.unusual_rows()}) where is_unusual"
        unusual = {position for (position,) in self.con.execute(query).fetchall()}
        if not 0 < len(unusual) < len(batch.files):
            return not unusual and self._read_clean(batch, None)
        for wanted in (True, False):
            own = (each for each in batch.files if (each.delivery.position in unusual) == wanted)
            self.read(replace(batch, files=tuple(own)))
        return True

    def _is_refused(self, delivery: Delivery, rows: Sequence[int]) -> bool:
        """Judges only these rows, and keeps the result if it is sure to refuse the load."""
        trial = _Checker(self.opener, self.max_rejects)
        # The first rows show how the file writes its numbers.
        sample = self.opener.numbered(delivery, {*range(1, _EVIDENCE_ROWS), *rows})
        for group, settled in Batch(self.table, (sample,)).by_style(self.con):
            if any(style.mark != "." for style in settled):
                return False
            trial._judge(group, settled)
        faults = [fault for reject in trial.result.rejects for fault in reject.faults]
        # An ambiguous value may be settled by a row that is not in the sample.
        if trial.result.bad_rows <= self.max_rejects or not all(f.rejectable for f in faults):
            return False
        self.result.rejects += trial.result.rejects
        self.result.bad_rows += trial.result.bad_rows
        return True

    def _numbers(self, rows: str) -> list[int]:
        """The first few `n` of staged rows, counted from 1."""
        found = self.con.execute(f"select n + 1 from {rows} limit {_FEW_ROWS + 1}")
        return [n for (n,) in found.fetchall()]

    def _look_closer(self, batch: Batch) -> None:
        files = batch.files
        if len(files) > 1 and sum(each.path.stat().st_size for each in files) > _SMALL_BYTES:
            for half in (files[: len(files) // 2], files[len(files) // 2 :]):
                self.read(replace(batch, files=half))
            return
        for numbered in self.opened([each.delivery for each in files], numbered=True):
            for group, settled in numbered.by_style(self.con):
                self._judge(group, settled)

    def _read_clean(self, batch: Batch, settled: Styles | None) -> bool:
        self._conflicts = []
        try:
            with reading():
                path, counts = self._stage(batch.clean_rows(settled))
        except NotClean:
            return False
        if batch.lost_rows(counts):
            return False
        if self._find_repeats(batch, _rows(path), counts.total()):
            self._conflicts = self._numbers("repeats where conflicts")
            if self._conflicts:
                path.unlink()
                return False
            path = self._without(_rows(path), "from repeats where not is_first")
        self._keep(batch, path, counts)
        return True

    def _note_currencies(self, batch: Batch, settled: Styles) -> None:
        pairs = zip(batch.names, settled, strict=True)
        if signs := {name: style.currency for name, style in pairs if style.currency}:
            self.result.currencies |= {each.delivery.position: signs for each in batch.files}

    def _judge(self, batch: Batch, settled: Styles) -> None:
        self._note_currencies(batch, settled)
        path, counts = self._stage(batch.judged_rows(settled))
        rows = _rows(path)
        is_bad = "(problem is not null or len(unread) > 0)"
        self._find_repeats(batch, f"(from {rows} where not {is_bad})", counts.total(), "line")
        bad = f"from {rows} left join repeats using (n) where {is_bad} or conflicts"
        [(total,)] = self.con.execute(f"select count(*) {bad}").fetchall()
        keys = ", ".join(f"c{batch.names.index(name)}::varchar" for name in self.table.key)
        found = self.con.execute(f"""
            select position, line, raw, problem, unread, rival, [{keys}] {bad}
            order by n limit {max(self.kept - len(self.result.rejects), 0)}""")
        files = {each.delivery.position: each.delivery.file for each in batch.files}
        columns = list(batch.fields.values())
        for position, line, raw, problem, unread, rival, key in found.fetchall():
            file, unit = files[position].path, format_of(files[position]).unit
            if problem:
                faults = [Fault(file, problem, line=line, rejectable=True)]
            else:
                faults = [
                    explain(self.table, file, line, columns[at], settled[at], text)
                    for at, text in (each.values() for each in unread)
                ] or [self._conflict(file, line, rival, key)]
            located = tuple(replace(fault, unit=unit) for fault in faults)
            self.result.rejects.append(Reject(position, raw, located))
        self.result.bad_rows += total
        dropped = f"select n {bad} union all select n from repeats where not is_first"
        self._keep(batch, self._without(rows, dropped), counts)

    def _conflict(self, path: str, line: int, rival: int, key: list[str]) -> Fault:
        cause = f"the key {', '.join(map(quoted, key))} has different values on line {rival}."
        settings = "`key` or `order_by`" if self.table.mode == "merge" else "`key`"
        remedy = f"Keep one row for each key, or change {settings} in {self.table.declared_in}."
        return Fault(path, cause, remedy, line, ", ".join(self.table.key), rejectable=True)

    def _find_repeats(self, batch: Batch, rows: str, count: int, line: str = "n") -> bool:
        """Fills the table `repeats` with the rows whose key comes twice in their file."""
        identity = self.table.row_identity
        key = ", ".join(["position", *(f"c{batch.names.index(name)}" for name in identity)])
        found = bool(identity) and may_repeat(self.con, rows, key, count)
        if not found and line == "n":
            return False
        row = f"row({', '.join(f'c{at}' for at in range(len(batch.names)))})"
        repeated = f"hash({key}) in (select hash({key}) from {rows} group by 1 having count(*) > 1)"
        self.con.execute(f"""
            create or replace temp table repeats as
            select n, is_first, bool_or(differs) over keyed as conflicts, case when differs
                then first_line else min({line}) filter (differs) over keyed end as rival
            from (
                select *, n = first(n) over ordered as is_first,
                    first({line}) over ordered as first_line,
                    {row} is distinct from first({row}) over ordered as differs
                from {rows} where {repeated if found else "false"}
                window ordered as (partition by {key} order by n))
            window keyed as (partition by {key})""")
        return found

    def _stage(self, query: str) -> tuple[Path, Counter[int]]:
        path = self._write(query)
        counts = self.con.execute(f"select position, count(*) from {_rows(path)} group by all")
        return path, Counter(dict(counts.fetchall()))

    def _without(self, rows: str, dropped: str) -> Path:
        kept = f"from {rows} anti join ({dropped}) using (n) order by n"
        return self._write(f"select position, columns('^c[0-9]+$') {kept}")

    def _write(self, query: str) -> Path:
        path = self.opener.workspace.new_path()
        self.con.execute(f"copy ({query}) to {literal(path)} (format parquet, compression lz4)")
        return path

    def _keep(self, batch: Batch, path: Path, counts: Counter[int]) -> None:
        self.result.parts.append(Part(_rows(path), batch.names, tuple(counts)))
        self.result.rows_read.update(counts)


def _rows(path: Path) -> str:
    return f"(select *, file_row_number as n from read_parquet({file_list([path])}))"
