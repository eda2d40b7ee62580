"""What the three modes share. Each compares checked rows with a table, and writes to no lake."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from lake.ducklake.connection import Connection
from lake.loading.check.checked import POSITION, Checked
from lake.loading.declare.tables import LandingTable
from lake.loading.files.workspace import Workspace
from lake.loading.report import Counts
from lake.loading.select.choice import Choice
from lake.sql.quoting import ident

RANKED = {"_lake_delivery": "bigint", "_lake_rank": "bigint"}


@dataclass
class RowChanges:
    insert: str | None = None  # a query for the columns and POSITION
    delete: str | None = None  # a condition on the table, as `t`
    row_numbers: Sequence[int] = ()  # in their files, of the rows to delete and maybe of others
    adds_all: bool = False  # whether every checked row is inserted as it is
    marks: str | None = None  # a query for new key marks


@dataclass
class Comparison:
    con: Connection
    workspace: Workspace
    table: LandingTable
    columns: Mapping[str, str]  # every column's type
    stored: str | None  # a relation with those columns and PROVENANCE; None if there is no table
    checked: Checked
    choice: Choice
    positions: Sequence[int]
    marks: str | None  # a relation with the table's key marks; None if the lake has none
    is_lake_table: bool  # whether `stored` has DuckLake's row numbers
    notices: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.incoming = self.checked.rows(self.columns)
        # Only added, changed and removed are filled in.
        self.counts = {position: Counts() for position in self.positions}

    @cached_property
    def names(self) -> str:
        return ", ".join(map(ident, self.columns))

    @cached_property
    def key(self) -> str:
        return ", ".join(map(ident, self.table.key))

    @property
    def no_rows(self) -> str:
        return f"(from {self.incoming} limit 0)"

    @property
    def same_values(self) -> str:
        """A condition on the rows `t` and `s`."""
        return " and ".join(f"t.{c} is not distinct from s.{c}" for c in map(ident, self.columns))

    def path(self, position: int) -> str:
        return self.choice.arrivals[position].file.path

    def add_all(self) -> RowChanges:
        self.count("added", self.incoming)
        return RowChanges(f"from {self.incoming}", adds_all=True)

    def keep(self, name: str, query: str) -> None:
        self.con.execute(f"create or replace temp table {name} as {query}")

    def keep_origins(self) -> None:
        """Fills `temp.origins`, which gives a stored row's delivery and that delivery's rank."""
        origins = (
            {
                "_load_id": entry.load_id,
                "_file": entry.path,
                "_lake_delivery": entry.delivery,
                "_lake_rank": self.choice.ranks[entry.delivery],
            }
            for entry in self.choice.entries
            if not entry.is_move
        )
        columns = {"_load_id": "uuid", "_file": "varchar"} | RANKED
        self.keep("origins", f"from {self.workspace.relation(columns, origins)}")

    def has_rows(self, rows: str) -> bool:
        return bool(self.con.execute(f"select 1 from {rows} limit 1").fetchall())

    def sizes(self, rows: str) -> dict[int, int]:
        """The number of rows at each position."""
        found = self.con.execute(f"select {POSITION}, count(*) from {rows} group by all")
        return dict(found.fetchall())

    def count(self, what: str, rows: str) -> None:
        for position, count in self.sizes(rows).items():
            vars(self.counts[position])[what] += count

    def find_steps(self, sides: Sequence[str]) -> dict[int, Counts]:
        """Fills `temp.steps` with the rows of which a position gains or loses copies.

        Each side is a query for the columns, a position, and 1 for new rows or -1 for old ones.
        """
        names = self.names
        self.keep("steps", f"""
            select {names}, {POSITION}, sum(_lake_sign)::bigint as _lake_gain
            from ({" union all ".join(sides)}) sides({names}, {POSITION}, _lake_sign)
            group by all having _lake_gain <> 0""")  # fmt: skip
        totals = self.con.execute(f"""
            select {POSITION}, sum(_lake_in), sum(_lake_out), sum(least(_lake_in, _lake_out))
            from (
                select {POSITION}, sum(greatest(_lake_gain, 0)) as _lake_in,
                    sum(greatest(-_lake_gain, 0)) as _lake_out
                from temp.steps group by {POSITION}, {self.key or names})
            group by all""").fetchall()
        return {
            position: Counts(added=came - changed, changed=changed, removed=went - changed)
            for position, came, went, changed in totals
        }
