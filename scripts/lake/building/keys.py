"""A set of keys to recompute, as a filter that DuckLake can apply quickly."""

from lake.building.queries import Relation
from lake.connection import Connection
from lake.sql import ident, literal

# DuckLake prunes files and row groups by a short list of values, but not by a join.
_MOST_LISTED = 100
_ROWS_PER_KEY = 5  # With more, the rows are likely to be all over the table.


class Keys:
    """The distinct values of a one-column select. Making another replaces it."""

    def __init__(self, con: Connection, select: str) -> None:
        con.execute(
            f"create or replace temp table _lake_keys as select distinct key from ({select}) _(key)"
        )
        [(count, self._has_null, self._type)] = con.execute(
            "select count(key), count(key) < count(*), any_value(typeof(key)) from _lake_keys"
        ).fetchall()
        self._con, self._count = con, count
        self._listed: list[str] | None = None
        # Text does not round-trip every nested value.
        if count <= _MOST_LISTED and not set("[(") & set(self._type or ""):
            found = con.execute("select key::varchar from _lake_keys where key is not null")
            self._listed = [key for (key,) in found.fetchall()]

    def include(self, column: str) -> str:
        """A condition that holds for rows whose `column` is one of the keys."""
        name = ident(column)
        if self._listed is None:
            condition = f"{name} in (select key from temp.main._lake_keys)"
        else:
            values = ", ".join(f"{literal(key)}::{self._type}" for key in self._listed)
            condition = f"{name} in ({values})" if values else "false"
        return f"({condition} or {name} is null)" if self._has_null else condition

    def cut(self, relation: Relation, column: str) -> str:
        return f"from {relation.sql} where {self.include(column)}"

    def locate(self, table: Relation, column: str) -> str:
        """Like `include`, but it reads the key first, so that other columns are read less.

        New keys are in small files, so their row numbers are low, and corrections are few.
        """
        condition = self.include(column)
        if self._listed is not None:
            return condition
        most = self._count * _ROWS_PER_KEY
        [(count, numbered, highest)] = self._con.execute(f"""
            select count(*), count(n), max(n, {_MOST_LISTED})
            from (select file_row_number as n from {table.sql} where {condition} limit {most})
        """).fetchall()
        if count == 0:
            return "false"
        if count == most or numbered < count:
            return condition
        places = [*(f"= {number}" for number in highest), f"< {highest[-1]}"]
        return f"{condition} and ({' or '.join(f'file_row_number {each}' for each in places)})"
