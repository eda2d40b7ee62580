"""A set of keys to recompute, as a filter that DuckLake can apply quickly."""

from lake.ducklake.connection import Connection
from lake.incremental.refresh.temp_tables import new_table
from lake.sql.quoting import for_bloom_filter, ident, literal

# DuckLake prunes files and row groups by a short list of values, but not by a join.
MOST_LISTED = 100


class Keys:
    """The distinct values of a one-column select."""

    def __init__(self, con: Connection, select: str) -> None:
        self.table = new_table()
        con.execute(f"create temp table {self.table} as select distinct key from ({select}) _(key)")
        [(count, has_null, kind, texts)] = con.execute(f"""
            select count(*), count(key) < count(*), any_value(typeof(key)),
                min(key::varchar, {MOST_LISTED})
            from {self.table}
        """).fetchall()
        self._con, self._count, self._has_null = con, int(count), has_null
        self._listed: str | None = None
        # Text does not round-trip every nested value.
        if count <= MOST_LISTED and not set("[(") & set(kind or ""):
            self._listed = ", ".join(f"{literal(text)}::{kind}" for text in texts or ())

    def __len__(self) -> int:
        return self._count

    def without(self, other: "Keys") -> "Keys":
        return Keys(self._con, f"from {self.table} except from {other.table}")

    def include(self, column: str, *, repeats: bool = False) -> str:
        """A condition that holds for rows whose `column` is one of the keys.

        If the column `repeats` its values, Parquet has a dictionary, which is quicker to test.
        """
        name = ident(column)
        if self._listed is None:
            condition = f"{name} in ({for_bloom_filter(self.table, 'key')})"
        elif not self._listed:
            condition = "false"
        else:
            condition = f"{name} in ({self._listed})"
            condition += f" and list_contains([{self._listed}], {name})" if repeats else ""
        return f"({condition} or {name} is null)" if self._has_null else condition
