"""Reads the tables of `_lake`, each of which exists only once something has been written to it."""

from typing import TYPE_CHECKING, Any

from lake.settings import Lake

if TYPE_CHECKING:
    from lake.ducklake.connection import Connection


def table_name(lake: Lake, name: str) -> str:
    from lake.ducklake.identity import INTERNAL_SCHEMA

    return f"{lake.alias}.{INTERNAL_SCHEMA}.{name}"


def rows_of(con: "Connection", lake: Lake, name: str, query: str) -> list[tuple[Any, ...]]:
    """The rows of `query`, in which `{}` stands for the table. A missing table gives no rows."""
    import duckdb

    try:
        return con.execute(query.replace("{}", table_name(lake, name))).fetchall()
    except duckdb.CatalogException:
        return []
