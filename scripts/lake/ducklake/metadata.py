"""Reads DuckLake's own record of an attached lake."""

from duckdb import DuckDBPyConnection as Connection

from lake.settings import Lake
from lake.sql.quoting import ident


def metadata(lake: Lake, table: str) -> str:
    """The SQL name of one of DuckLake's catalog tables, such as `snapshot` or `data_file`."""
    return ident(f"__ducklake_metadata_{lake.alias}", lake.metadata_schema, f"ducklake_{table}")


def is_attached(con: Connection, lake: Lake) -> bool:
    """A sandbox is opened without prod while nothing has landed there."""
    return (lake.alias,) in con.execute("select database_name from duckdb_databases()").fetchall()


def current_snapshot(con: Connection, lake: Lake) -> int:
    """The snapshot that this connection reads; inside a transaction, the one it began at."""
    [(snapshot,)] = con.execute(f"from {lake.alias}.current_snapshot()").fetchall()
    return int(snapshot)
