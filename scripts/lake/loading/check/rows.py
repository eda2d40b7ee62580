"""Reads a table's files into Parquet files of checked, typed rows.

Each step is slower than the last, and is taken only when that one fails: the usual spellings;
any spelling, after a survey of the file; a copy with line numbers, to find and explain the faults.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from lake.ducklake.connection import Connection
from lake.loading.check.batches import Batch, NotClean, batches, reading
from lake.loading.check.reasons import explain
from lake.loading.check.styles import Styles
from lake.loading.declare.tables import LandingTable
from lake.loading.faults import SHOWN, Fault, Refusal, quoted
from lake.loading.files.workspace import Workspace, file_list
from lake.loading.formats.known import format_of
from lake.loading.formats.layouts import Delivery, count_unpadded
from lake.loading.formats.opening import Opener
from lake.sql.duplicates import may_repeat
from lake.sql.quoting import ident, literal

POSITION = "_lake_position"
UNDECLARED = "_lake_undeclared"
PACKING = {POSITION: "integer", UNDECLARED: "map(varchar, varchar)"}
_SMALL_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Part:
    """A relation with `position`, then `columns` as `c0`, `c1`...; one row per key and file."""

    rows: str
    columns: tuple[str, ...]
    positions: tuple[int, ...]


@dataclass(frozen=True)
class Reject:
    position: int
    raw: str
    faults: tuple[Fault, ...]

    @property
    def place(self) -> tuple[int, int | None]:
        return self.position, self.faults[0].line


@dataclass
class Checked:
    parts: list[Part] = field(default_factory=list)
    rows_read: Counter[int] = field(default_factory=Counter)  # by position
    rejects: list[Reject] = field(default_factory=list)  # the first of the bad rows
    bad_rows: int = 0
    faults: list[Fault] = field(default_factory=list)  # of whole files
    notices: list[str] = field(default_factory=list)
    currencies: dict[int, dict[str, str]] = field(default_factory=dict)  # by position and column
    packed_table: str | None = None  # a lake table with all the good rows, and PACKING

    def rows(self, columns: Mapping[str, str]) -> str:
        """A relation of the good rows, with POSITION and `columns`, which gives each one's type."""
        selects = []
        for part in self.parts:
            places = {name: f"c{at}" for at, name in enumerate(part.columns)}
            listed = ", ".join(
                f"{places.get(name, 'null')}::{data_type} as {ident(name)}"
                for name, data_type in columns.items()
            )
            selects.append(f"select {listed}, position as {POSITION} from {part.rows}")
        return f"({' union all '.join(selects)})"


def check(
    con: Connection,
    workspace: Workspace,
    table: LandingTable,
    deliveries: Sequence[Delivery],
    max_rejects: int = 0,
) -> Checked:
    """Needs no lake. `table`, `deliveries` and the result can all be pickled."""
    opener = Opener(con, workspace, table, keep_raw=max_rejects > 0, may_rush=True)
    checker = _Checker(opener, max_rejects)
    for batch in checker.opened(deliveries, numbered=False):
        checker.read(batch)
    checker.result.notices = list(checker.opener.notices)
    checker.result.rejects.sort(key=lambda reject: reject.place)
    return checker.result


class _Checker:
    def __init__(self, opener: Opener, max_rejects: int) -> None:
        self.opener, self.con, self.table = opener, opener.con, opener.table
        self.kept = max(max_rejects, SHOWN)
        self.result = Checked()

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
            if not self._read_clean(batch, None):
                [delivery] = (each.delivery for each in batch.files)
                self.opener.workspace.not_clean.add(delivery.file)
                for again in self.opened([delivery], numbered=False):
                    self.read(again)
            return None
        try:
            with reading():
                if not batch.parallel:
                    self.con.execute(count_unpadded(batch.files)).fetchall()
                if self._read_clean(batch, None):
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
        try:
            with reading():
                path, counts = self._stage(batch.clean_rows(settled))
        except NotClean:
            return False
        if batch.lost_rows(counts):
            return False
        if self._find_repeats(batch, _rows(path), counts.total()):
            if self.con.execute("select 1 from repeats where conflicts limit 1").fetchall():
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
