"""What one load does to one table."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property

from lake.ducklake.connection import Connection
from lake.loading.check.batches import Batch, NotClean, reading
from lake.loading.check.checked import PACKING, POSITION, Checked
from lake.loading.declare.tables import PROVENANCE, LandingTable, Stamp
from lake.loading.faults import printable
from lake.loading.files.workspace import Workspace
from lake.loading.formats.known import format_of
from lake.loading.formats.layouts import Delivery, paths_by_position
from lake.loading.formats.opening import Opener
from lake.loading.report import Counts
from lake.loading.select.choice import Choice
from lake.loading.write import key_marks
from lake.loading.write.append import append
from lake.loading.write.comparison import Comparison, RowChanges
from lake.loading.write.evolution import Evolution
from lake.loading.write.merge import merge
from lake.loading.write.replace import replace
from lake.settings import Lake
from lake.sql.duplicates import may_repeat
from lake.sql.quoting import ident, literal

_MODES = {"merge": merge, "replace": replace, "append": append}


@dataclass
class Landing:
    table: LandingTable
    lake: Lake
    evolution: Evolution | None  # None while the table does not exist
    choice: Choice
    marks: str | None  # a relation with the table's key marks, if it can have any
    streamed: list[Batch] = field(default_factory=list)  # the first deliveries, not yet checked
    checked: Checked = field(default_factory=Checked)  # the others
    passed_over: list[str] = field(default_factory=list)  # notices from streaming and comparing
    row_numbers: Sequence[int] = ()  # as in `RowChanges`, once it is applied

    @cached_property
    def deliveries(self) -> Sequence[Delivery]:
        return self.choice.deliveries

    @property
    def relation(self) -> str:
        return self.table.relation(self.lake)

    @property
    def staged(self) -> Sequence[Delivery]:
        return self.deliveries[len(self.streamed) :]

    @property
    def undeclared(self) -> list[str]:
        """The files' columns that the table does not have."""
        known = {column.name for column in self.table.columns}
        listed = [*(each.names for each in self.streamed), *(p.columns for p in self.checked.parts)]
        return [
            name for name in dict.fromkeys(n for each in listed for n in each) if name not in known
        ]

    @property
    def notices(self) -> list[str]:
        notices = [*(self.evolution.notices if self.evolution else [])]
        notices += dict.fromkeys([*self.choice.notices, *self.passed_over, *self.checked.notices])
        if names := self.undeclared:
            notices.append(
                printable(
                    f"{self.table}: landed as text, because not declared: {', '.join(names)}."
                )
                + f" To type a column, add it to {self.table.declared_in}."
            )
        if self.table.mode == "replace" and not self.table.replace_by and len(self.deliveries) > 1:
            notices.append(
                f"{self.table}: each file replaces the whole table, so of {len(self.deliveries)} "
                f"only {printable(self.deliveries[-1].file.path)} remains."
            )
        return notices

    def choose_streams(self, con: Connection, workspace: Workspace) -> None:
        """Large files go straight into the table when no stored row can be affected."""
        table, mode = self.table, self.table.mode
        opener = Opener(con, workspace, table, may_rush=True)
        needs_comparing = (
            (table.order_by or table.delete_when or table.replace_by)
            or (mode == "replace" and len(self.deliveries) > 1)
            or (mode == "merge" and self.choice.has_late_file)
            or any(arrival.corrects for arrival in self.choice.arrivals)
        )
        for delivery in () if needs_comparing else self.deliveries:
            if not format_of(delivery.file).can_stream or not opener.is_worth_rushing(delivery):
                break
            may_clash = mode != "append" and self.evolution and not self.streamed
            if may_clash and con.execute(f"select 1 from {self.relation} limit 1").fetchall():
                break
            self.streamed.append(Batch(self.table, (opener.quickly(delivery),)))
        self.passed_over = list(opener.notices)

    def preview(self, con: Connection, workspace: Workspace) -> list[Counts]:
        stored = None
        if self.evolution:
            added = "".join(f", null::varchar as {ident(name)}" for name in self.undeclared)
            stored = f"(select *{added} from {self.evolution.rows})"
        return self._compare(con, workspace, stored)[1] if self.staged else []

    def apply(
        self, con: Connection, workspace: Workspace, stamp: Stamp, undo: ExitStack
    ) -> list[Counts]:
        """Changes the table, inside the caller's transaction. Returns each delivery's counts.

        Raises NotClean if a streamed file needs a closer look. The caller must then roll back,
        and close `undo`.
        """
        if self.checked.packed_table and not (self.evolution or self.undeclared):
            change, counts = self._compare(con, workspace, None)
            if change.adds_all:
                self._adopt(con, self.checked.packed_table)
                return counts
        self._shape(con, workspace)
        counts = self._stream(con, stamp, undo)
        if self.staged:
            stored = self.relation if self.evolution or self.streamed else None
            change, compared = self._compare(con, workspace, stored)
            if change.delete:
                con.execute(f"delete from {self.relation} t where {change.delete}")
                self.row_numbers = change.row_numbers
            if change.insert:
                path = paths_by_position(self.deliveries, POSITION)
                self._insert(con, stamp, map(ident, self._columns()), path, change.insert)
            if change.marks:
                key_marks.write(con, self.lake, self.table, change.marks)
            counts += compared
        return counts

    def _columns(self) -> dict[str, str]:
        declared = {column.name: column.data_type for column in self.table.columns}
        return declared | dict.fromkeys(self.undeclared, "varchar")

    def _shape(self, con: Connection, workspace: Workspace) -> None:
        if self.evolution:
            self.evolution.apply(con, workspace)
            for name in self.undeclared:
                con.execute(f"alter table {self.relation} add column {ident(name)} varchar")
            return
        columns = self._columns() | PROVENANCE
        listed = ", ".join(f"{ident(name)} {data_type}" for name, data_type in columns.items())
        con.execute(f"create schema if not exists {ident(self.lake.alias, self.table.schema)}")
        con.execute(f"create table {self.relation} ({listed})")

    def _adopt(self, con: Connection, packed_table: str) -> None:
        # Rename first: after a column change it can break the lake (duckdb/ducklake #1339).
        con.execute(f"alter table {packed_table} rename to {ident(self.table.name)}")
        for name in PACKING:
            con.execute(f"alter table {self.relation} drop column {name}")

    def _stream(self, con: Connection, stamp: Stamp, undo: ExitStack) -> list[Counts]:
        counts: list[Counts] = []
        written, are_distinct = self._write_directly(con, stamp, undo)
        for batch in self.streamed:
            names = (f"c{at} as {ident(name)}" for at, name in enumerate(batch.names))
            path = literal(batch.files[0].delivery.file.path)
            with reading():
                rows = self._insert(con, stamp, names, path, batch.clean_rows())
            rows += written[len(counts)]
            if batch.lost_rows({len(counts): rows}):
                raise NotClean
            counts.append(Counts(read=rows, added=rows))
        key, rows = ", ".join(map(ident, self.table.key)), sum(each.read for each in counts)
        needs_no_look = self.table.mode == "append" or (are_distinct and rows == written.total())
        if rows and key and not needs_no_look and may_repeat(con, self.relation, key, rows):
            raise NotClean
        return counts

    def _write_directly(
        self, con: Connection, stamp: Stamp, undo: ExitStack
    ) -> tuple[Counter[int], bool]:
        """Returns how many rows of each file it wrote, and whether their keys surely differ."""
        if self.evolution or not any(each.files[0].blocks for each in self.streamed):
            return Counter(), False
        # Imported only now, so that small loads do not pay for Arrow and numpy.
        from lake.ducklake.arrow_files import ArrowFiles, folder_for
        from lake.loading.formats.csv.blocks import THREADS
        from lake.loading.write.direct import write_plain_rows

        if not (folder := folder_for(con, self.lake, self.table.schema, self.table.name)):
            return Counter(), False
        with ArrowFiles(folder, THREADS, undo) as files:
            written = write_plain_rows(files, self.streamed, [*self._columns()], stamp)
            files.add(con, self.lake)
        return written.rows, written.keys_rise

    def _insert(
        self, con: Connection, stamp: Stamp, selects: Iterable[str], path: str, rows: str
    ) -> int:
        [(count,)] = con.execute(f"""
            insert into {self.relation} by name
            select {", ".join(selects)}, {stamp.selects(path)} from ({rows})""").fetchall()
        return int(count)

    def _compare(
        self, con: Connection, workspace: Workspace, stored: str | None
    ) -> tuple[RowChanges, list[Counts]]:
        comparison = Comparison(
            con,
            workspace,
            self.table,
            self._columns(),
            stored,
            self.checked,
            self.choice,
            positions=[delivery.position for delivery in self.staged],
            marks=self.marks,
            is_lake_table=stored == self.relation,
        )
        changes = _MODES[self.table.mode](comparison)
        self.passed_over += comparison.notices
        return changes, self._totals(comparison.counts)

    def _totals(self, changes: dict[int, Counts]) -> list[Counts]:
        rejected = Counter(reject.position for reject in self.checked.rejects)
        totals = [changes[delivery.position] for delivery in self.staged]
        for delivery, counts in zip(self.staged, totals, strict=True):
            counts.read = self.checked.rows_read[delivery.position]
            counts.rejected = rejected[delivery.position]
            counts.unchanged = counts.read - counts.added - counts.changed - counts.rejected
        return totals
