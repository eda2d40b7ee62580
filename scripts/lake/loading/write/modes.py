"""Compares checked rows with a table, and says what to delete and insert. Writes to no lake."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from lake.ducklake.connection import Connection
from lake.loading.check.rows import POSITION, Checked
from lake.loading.declare.tables import LandingTable
from lake.loading.report import Counts
from lake.sql.duplicates import may_repeat
from lake.sql.quoting import for_bloom_filter, ident, literals

_FEW_ROWS = 2000  # Up to this many are fetched by their row numbers.


@dataclass
class RowChanges:
    counts: dict[int, Counts]  # by position; only added, changed and removed are filled in
    insert: str | None = None  # a query for the columns and POSITION
    delete: str | None = None  # a condition on the table, as `t`
    adds_all: bool = False  # whether every checked row is inserted as it is


@dataclass
class Comparison:
    con: Connection
    table: LandingTable
    columns: Mapping[str, str]  # every column's type
    stored: str | None  # a relation with those columns, or None if there is no table yet
    checked: Checked
    positions: Sequence[int]
    is_lake_table: bool = False  # whether `stored` has DuckLake's row numbers
    counts: dict[int, Counts] = field(init=False)

    def change(self) -> RowChanges:
        self.counts = {position: Counts() for position in self.positions}
        is_first = self.stored is None and (
            len(self.positions) == 1 or (self.table.mode == "merge" and not self._keys_may_repeat)
        )
        if is_first or self.table.mode == "append":
            self._count("added", self._incoming)
            return RowChanges(self.counts, f"from {self._incoming}", adds_all=True)
        return self._merge() if self.table.mode == "merge" else self._replace()

    def _merge(self) -> RowChanges:
        names, key, incoming = self._names, self._key, self._incoming
        repeats = "group by all having count(*) > 1" if self._keys_may_repeat else "limit 0"
        self._keep("repeated", f"select {key} from {incoming} {repeats}")
        near = self._fetch_stored_rows()
        differs = " or ".join(f"n.{c} is distinct from o.{c}" for c in map(ident, self.columns))
        self._keep("contested", f"""
            select {key} from {incoming} n join temp.stored o using ({key}) where {differs}
            union from temp.repeated""")  # fmt: skip
        fresh = f"""(from {incoming}
            anti join temp.stored using ({key}) anti join temp.repeated using ({key}))"""
        self._count("added", fresh)
        if not self._has_rows("temp.contested"):
            is_new = any(counts.added for counts in self.counts.values())
            return RowChanges(self.counts, f"from {fresh}" if is_new else None)

        # Each contested key's rows in the order of delivery, the stored one first.
        window = f"window w as (partition by {key} order by {POSITION})"
        self._keep("versions", f"""
            select *,
                lag({POSITION}) over w is null as _lake_new,
                row({names}) is distinct from lag(row({names})) over w as _lake_differs,
                first({POSITION}) over w < 0 as _lake_stored,
                row({names}) is distinct from first(row({names})) over w as _lake_moved
            from (
                select {self._carried()}, {POSITION}
                from (select {names}, -1 as {POSITION} from temp.stored union all from {incoming})
                semi join temp.contested using ({key}) {window})
            {window}""")  # fmt: skip
        delivered = f"from temp.versions where {POSITION} >= 0"
        self._count("added", f"({delivered} and _lake_new)")
        self._count("changed", f"({delivered} and _lake_differs and not _lake_new)")
        self._keep("winners", f"""
            {delivered} and _lake_differs
            qualify row_number() over (partition by {key} order by {POSITION} desc) = 1
                and (_lake_moved or not _lake_stored)""")  # fmt: skip
        insert = f"select {names}, {POSITION} from temp.winners union all from {fresh}"
        same_key = " and ".join(f"t.{c} = s.{c}" for c in map(ident, self.table.key))
        delete = f"{near} and exists (from temp.winners s where {same_key})"
        replaces = self._has_rows("temp.winners where _lake_stored")
        return RowChanges(self.counts, insert, delete if replaces else None)

    @cached_property
    def _keys_may_repeat(self) -> bool:
        rows = self.checked.rows_read.total()
        return len(self.positions) > 1 and may_repeat(self.con, self._incoming, self._key, rows)

    def _fetch_stored_rows(self) -> str:
        """Keeps the stored rows that have a delivered key. Returns a cheap filter for them."""
        near, keys = "true", for_bloom_filter(self._incoming, self._key)
        matching = f"semi join ({keys}) using ({self._key})"
        # Scanning the key alone, then a few row groups, is several times faster than one join.
        if self.is_lake_table and "file_row_number" not in map(str.lower, self.columns):
            found = self.con.execute(
                f"select file_row_number from {self.stored} {matching} limit {_FEW_ROWS + 1}"
            ).fetchall()
            if len(found) <= _FEW_ROWS:
                numbers = literals(sorted({number for (number,) in found}))
                near = f"file_row_number in ({numbers})" if found else "false"
        rows = f"(from {self.stored} where {near})" if self.stored else self._no_rows
        self._keep("stored", f"select {self._names} from {rows} {matching}")
        return near

    def _carried(self) -> str:
        """The columns. A file that lacks one says nothing about it, so the last value stays."""
        lacking: dict[str, list[int]] = {name: [] for name in self.columns}
        for part in self.checked.parts:
            for name in self.columns.keys() - part.columns:
                lacking[name] += part.positions
        return ", ".join(
            f"""(last_value(case when {POSITION} not in ({literals(positions)})
                then {{'value': {ident(name)}}} end ignore nulls) over w).value as {ident(name)}"""
            if positions
            else ident(name)
            for name, positions in lacking.items()
        )

    def _replace(self) -> RowChanges:
        names, first, last = self._names, self.positions[0], self.positions[-1]
        stored = self.stored or self._no_rows
        # Step p leads from the delivery before p to p. The net step leads from the table to the
        # last delivery, and is the only one that is applied.
        sides = [
            f"select {names}, {POSITION}, 1 from {self._incoming}",
            f"select {names}, {first}, -1 from {stored}",
        ]
        net = last if first == last else last + 1
        if first != last:
            sides += [
                f"select {names}, {POSITION} + 1, -1 from {self._incoming} "
                f"where {POSITION} < {last}",
                f"select {names}, {net}, 1 from {self._incoming} where {POSITION} = {last}",
                f"select {names}, {net}, -1 from {stored}",
            ]
        self._keep("steps", f"""
            select {names}, {POSITION}, sum(_lake_sign)::bigint as _lake_gain
            from ({" union all ".join(sides)}) sides({names}, {POSITION}, _lake_sign)
            group by all having _lake_gain <> 0""")  # fmt: skip
        totals = self.con.execute(f"""
            select {POSITION}, sum(_lake_in), sum(_lake_out), sum(least(_lake_in, _lake_out))
            from (
                select {POSITION}, sum(greatest(_lake_gain, 0)) as _lake_in,
                    sum(greatest(-_lake_gain, 0)) as _lake_out
                from temp.steps group by {POSITION}, {self._key or names})
            group by all""").fetchall()
        for position, came, went, changed in totals:
            self.counts[position] = Counts(0, came - changed, changed, removed=went - changed)
        if net not in (position for position, *_ in totals):
            return RowChanges(self.counts)
        same = " and ".join(f"t.{c} is not distinct from s.{c}" for c in map(ident, self.columns))
        differs = f"exists (from temp.steps s where s.{POSITION} = {net} and {same})"
        insert = f"from {self._incoming} t where {POSITION} = {last} and {differs}"
        return RowChanges(self.counts, insert, differs if self.stored else None)

    @cached_property
    def _names(self) -> str:
        return ", ".join(map(ident, self.columns))

    @cached_property
    def _key(self) -> str:
        return ", ".join(map(ident, self.table.key))

    @cached_property
    def _no_rows(self) -> str:
        return f"(from {self._incoming} limit 0)"

    @cached_property
    def _incoming(self) -> str:
        return self.checked.rows(self.columns)

    def _keep(self, name: str, query: str) -> None:
        self.con.execute(f"create or replace temp table {name} as {query}")

    def _has_rows(self, rows: str) -> bool:
        return bool(self.con.execute(f"select 1 from {rows} limit 1").fetchall())

    def _count(self, what: str, rows: str) -> None:
        found = self.con.execute(f"select {POSITION}, count(*) from {rows} group by all")
        for position, count in found.fetchall():
            vars(self.counts[position])[what] += count
