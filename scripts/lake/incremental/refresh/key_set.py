"""A set of keys, and a filter that keeps the rows that have one of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lake.ducklake.connection import Connection
from lake.incremental.refresh.temp_tables import new_table
from lake.sql.binder import Binder
from lake.sql.expressions import Expression
from lake.sql.quoting import for_bloom_filter, literal

# DuckLake prunes files and row groups by a short list of values, but not by a join.
MOST_LISTED = 100


def key_names(width: int) -> list[str]:
    return [f"_lake_key_{position}" for position in range(width)]


class Keys:
    """The distinct rows of a select. Each column has a type for which `is_key_type` holds."""

    def __init__(self, con: Connection, select: str, width: int = 1) -> None:
        self.table, self._con, self._names = new_table(), con, key_names(width)
        self._parts: dict[tuple[int, ...], Keys] = {tuple(range(width)): self}
        first, names = self._names[0], ", ".join(self._names)
        con.execute(
            f"create temp table {self.table} as select distinct * from ({select}) _({names})"
        )
        [(self._count, self.has_null, kind, texts)] = con.execute(f"""
            select count(*), count({first}) < count(*), any_value(typeof({first})),
                (select list({first}::varchar) from (from {self.table} limit {MOST_LISTED}))
            from {self.table}
        """).fetchall()
        self._listed: str | None = None
        if self._count <= MOST_LISTED:
            values = (text for text in texts or () if text is not None)
            self._listed = ", ".join(f"{literal(text)}::{kind}" for text in values)

    def __len__(self) -> int:
        return int(self._count)

    def only(self, positions: tuple[int, ...]) -> "Keys":
        """The values of some of the columns."""
        if positions not in self._parts:
            names = ", ".join(self._names[position] for position in positions)
            select = f"select {names} from {self.table}"
            self._parts[positions] = Keys(self._con, select, len(positions))
        return self._parts[positions]

    def without(self, other: "Keys") -> "Keys":
        return Keys(self._con, f"from {self.table} except from {other.table}", len(self._names))

    def include(
        self, values: Sequence[str], *, repeats: bool = False, is_computed: bool = False
    ) -> str:
        """A condition that holds where these SQL expressions give a key, which may be null.

        If a column `repeats` its values, Parquet has a dictionary, which is quicker to test.
        """
        if not self:
            return "false"
        if len(values) > 1:
            pairs = zip(self._names, values, strict=True)
            same = " and ".join(f"{name} is not distinct from {value}" for name, value in pairs)
            return f"exists (from {self.table} where {same})"
        [value] = values
        if self._listed is None:
            condition = f"{value} in ({for_bloom_filter(self.table, self._names[0])})"
        elif not self._listed:
            condition = "false"
        elif is_computed:  # DuckDB applies this inside the scan, but not `f(column) in (...)`.
            condition = f"list_contains([{self._listed}], {value})"
        else:
            condition = f"{value} in ({self._listed})"
            condition += f" and list_contains([{self._listed}], {value})" if repeats else ""
        return f"({condition} or {value} is null)" if self.has_null else condition


@dataclass(frozen=True)
class Filter:
    """Keeps the rows in which the expressions, taken together, give one of the keys."""

    expressions: tuple[Expression, ...]
    keys: Keys

    def moved(self, to: Callable[[Expression], Expression | None]) -> "Filter | None":
        """The filter in other terms. It keeps more rows if `to` has none for some expression."""
        found = {n: new for n, old in enumerate(self.expressions) if (new := to(old))}
        return Filter(tuple(found.values()), self.keys.only(tuple(found))) if found else None

    def parts(self) -> list["Filter"]:
        """A filter for each expression alone."""
        return [Filter((each,), self.keys.only((n,))) for n, each in enumerate(self.expressions)]


def condition(binder: Binder, filters: Sequence[Filter], *, repeats: bool = False) -> str:
    parts = (
        each.keys.include(
            list(map(binder.sql, each.expressions)),
            repeats=repeats,
            is_computed=each.expressions[0].name is None,
        )
        for each in filters
    )
    return " and ".join(parts) or "true"


def select_keys(binder: Binder, expressions: Sequence[Expression]) -> str:
    """The start of a select whose rows can become `Keys`."""
    named = zip(map(binder.sql, expressions), key_names(len(expressions)), strict=True)
    return "select " + ", ".join(f"{value} as {name}" for value, name in named)
