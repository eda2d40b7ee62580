"""What one load does to one table."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import takewhile

from lake.ducklake.connection import Connection
from lake.loading.check.batches import Batch, batches
from lake.loading.check.checked import PACKING, POSITION, Checked
from lake.loading.declare.tables import PROVENANCE, LandingTable, Stamp
from lake.loading.faults import printable
from lake.loading.files.workspace import Workspace
from lake.loading.formats.known import format_of
from lake.loading.formats.layouts import Delivery, paths_by_position
from lake.loading.formats.opening import Opener, large_files
from lake.loading.report import Counts
from lake.loading.select.choice import Choice
from lake.loading.write import key_marks
from lake.loading.write.append import append
from lake.loading.write.comparison import Comparison, RowChanges
from lake.loading.write.evolution import Evolution
from lake.loading.write.merge import merge
from lake.loading.write.replace import replace
from lake.loading.write.streams import Streams
from lake.settings import Lake
from lake.sql.quoting import ident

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
    def first(self) -> Sequence[Delivery]:
        """The deliveries that are streamed."""
        return self.deliveries[: sum(len(batch.files) for batch in self.streamed)]

    @property
    def staged(self) -> Sequence[Delivery]:
        return self.deliveries[len(self.first) :]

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
        if (
            (table.order_by or table.delete_when or table.replace_by)
            or (mode == "replace" and len(self.deliveries) > 1)
            or (mode == "merge" and self.choice.has_late_file)
            or any(arrival.corrects for arrival in self.choice.arrivals)
        ):
            return
        opener = Opener(con, workspace, table, rushed=large_files(workspace, self.deliveries))
        first = [
            *takewhile(
                lambda d: format_of(d.file).can_stream and opener.is_worth_rushing(d),
                self.deliveries,
            )
        ]
        may_clash = first and mode != "append" and self.evolution
        if may_clash and con.execute(f"select 1 from {self.relation} limit 1").fetchall():
            return
        opened = [opener.quickly(delivery) for delivery in first]
        self.streamed = [batch.streaming(opener) for batch in batches(table, opened)]
        self.passed_over = list(opener.notices)

    def preview(self, con: Connection, workspace: Workspace) -> list[Counts]:
        stored = None
        if self.evolution:
            added = "".join(f", null::varchar as {ident(name)}" for name in self.undeclared)
            stored = f"(select *{added} from {self.evolution.rows})"
        return [*self._compare(con, workspace, stored)[1].values()] if self.staged else []

    def apply(
        self, con: Connection, workspace: Workspace, stamp: Stamp, undo: ExitStack
    ) -> list[Counts]:
        """Changes the table, inside the caller's transaction. Returns each delivery's counts.

        Raises NotClean if a streamed file needs a closer look. The caller must then roll back,
        and close `undo`.
        """
        if self.checked.packed_table and not (self.evolution or self.undeclared):
            change, compared = self._compare(con, workspace, None)
            if change.adds_all:
                self._adopt(con, self.checked.packed_table)
                return [*compared.values()]
        self._shape(con, workspace)
        kept, repeated = Counter[int](), Checked()
        if self.streamed:
            streams = Streams(
                con, workspace, self.lake, self.table, self.first, self.streamed, stamp
            )
            new_columns = [] if self.evolution else [*self._columns()]
            kept, repeated = streams.land(partial(self._insert, con, stamp), new_columns, undo)
        counts = {each.position: Counts() for each in self.first}
        if self.staged or repeated.parts:
            stored = self.relation if self.evolution or self.streamed else None
            change, compared = self._compare(con, workspace, stored, repeated)
            self._change(con, stamp, change)
            counts |= compared
        for position, rows in kept.items():
            counts[position].read += rows
            counts[position].added += rows
        return [*counts.values()]

    def _change(self, con: Connection, stamp: Stamp, change: RowChanges) -> None:
        if change.delete:
            con.execute(f"delete from {self.relation} t where {change.delete}")
            self.row_numbers = change.row_numbers
        if change.insert:
            path = paths_by_position(self.deliveries, POSITION)
            self._insert(con, stamp, map(ident, self._columns()), path, change.insert)
        if change.marks:
            key_marks.write(con, self.lake, self.table, change.marks)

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

    def _insert(
        self, con: Connection, stamp: Stamp, selects: Iterable[str], path: str, rows: str
    ) -> int:
        [(count,)] = con.execute(f"""
            insert into {self.relation} by name
            select {", ".join(selects)}, {stamp.selects(path)} from ({rows})""").fetchall()
        return int(count)

    def _compare(
        self,
        con: Connection,
        workspace: Workspace,
        stored: str | None,
        repeated: Checked | None = None,
    ) -> tuple[RowChanges, dict[int, Counts]]:
        """`repeated` are streamed rows to merge along with the checked ones."""
        checked, deliveries = self.checked, self.staged
        if repeated and repeated.parts:
            parts, read = repeated.parts + checked.parts, repeated.rows_read + checked.rows_read
            checked, deliveries = Checked(parts, read, checked.rejects), self.deliveries
        comparison = Comparison(
            con,
            workspace,
            self.table,
            self._columns(),
            stored,
            checked,
            self.choice,
            positions=[delivery.position for delivery in deliveries],
            marks=self.marks,
            is_lake_table=stored == self.relation,
        )
        changes = _MODES[self.table.mode](comparison)
        self.passed_over += comparison.notices
        rejected = Counter(reject.position for reject in checked.rejects)
        totals = {each.position: comparison.counts[each.position] for each in deliveries}
        for position, counts in totals.items():
            counts.read, counts.rejected = checked.rows_read[position], rejected[position]
            counts.unchanged = counts.read - counts.added - counts.changed - counts.rejected
        return changes, totals
