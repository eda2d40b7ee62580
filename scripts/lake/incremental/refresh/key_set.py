"""A set of keys, and a filter that keeps the rows that have one of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from lake.ducklake.connection import Connection
from lake.incremental.refresh.temp_tables import new_table
from lake.sql.binder import Binder
from lake.sql.expressions import Expression
from lake.sql.key_ranges import key_ranges, within
from lake.sql.quoting import for_bloom_filter, literal

# DuckLake prunes files and row groups by a short list of values, but not by a join.
MOST_LISTED = 100
_DATES_PER_VALUE = 10  # Tables tend to be in order of date, so a longer list of dates still pays.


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
        most_dates = MOST_LISTED * _DATES_PER_VALUE
        [(self._count, self.has_null, kind, texts)] = con.execute(f"""
            select count(*), count({first}) < count(*), any_value(typeof({first})),
                (select list({first}::varchar) from (from {self.table} limit {most_dates}))
            from {self.table}
        """).fetchall()
        self._kind, self._listed = str(kind), None
        if self._count <= (most_dates if kind == "DATE" else MOST_LISTED):
            values = (text for text in texts or () if text is not None)
            self._listed = ", ".join(f"{literal(text)}::{kind}" for text in values)

    def __len__(self) -> int:
        return int(self._count)

    @cached_property
    def _ranges(self) -> list[str]:
        return key_ranges(self._con, self.table, self._names[0], self._kind)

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
            # In a struct, null equals null. A correlated subquery could take -0.0 for 0.0.
            given, own = (
                ", ".join(f"{name}: {part}" for name, part in zip(self._names, parts, strict=True))
                for parts in (values, self._names)
            )
            return f"{{{given}}} in (select {{{own}}} from {self.table})"
        [value] = values
        if self._listed is None:
            condition = f"{value} in ({for_bloom_filter(self.table, self._names[0])})"
            condition += "" if is_computed else f" and {within(value, self._ranges)}"
        elif not self._listed:
            condition = "false"
        elif len(self) > MOST_LISTED:  # Too many for list_contains(), which tries each in turn.
            condition = f"{value} in ({self._listed})"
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
