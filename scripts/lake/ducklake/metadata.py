"""DuckLake's own record of an attached lake."""

from duckdb import DuckDBPyConnection as Connection

from lake.settings import Lake
from lake.sql.quoting import ident, literal


def metadata(lake: Lake, table: str) -> str:
    """The SQL name of one of DuckLake's catalog tables, such as `snapshot` or `data_file`."""
    return ident(database_of(lake), lake.metadata_schema, f"ducklake_{table}")


def live_at(row: str, snapshot: int) -> str:
    """A condition on a row of a catalog table: that it is part of this snapshot."""
    has_not_ended = f"({row}.end_snapshot is null or {row}.end_snapshot > {snapshot})"
    return f"{row}.begin_snapshot <= {snapshot} and {has_not_ended}"


def database_of(lake: Lake) -> str:
    """The name under which DuckLake attaches the catalog's database."""
    return f"__ducklake_metadata_{lake.alias}"


def is_attached(con: Connection, lake: Lake) -> bool:
    """A sandbox is opened without prod while nothing has landed there."""
    return (lake.alias,) in con.execute("select database_name from duckdb_databases()").fetchall()


def current_snapshot(con: Connection, lake: Lake) -> int:
    """The snapshot that this connection reads; inside a transaction, the one it began at."""
    [(snapshot,)] = con.execute(f"from {lake.alias}.current_snapshot()").fetchall()
    return int(snapshot)


def read_option(con: Connection, alias: str, name: str) -> str | None:
    """One of the options that the catalog stores for the whole lake, DuckLake's or ours."""
    found = con.execute(f"select value from {alias}.options() where option_name = '{name}'")
    return next((str(value) for (value,) in found.fetchall()), None)


def write_option(con: Connection, lake: Lake, name: str, value: str) -> None:
    """Stores an option in the catalog. It makes no snapshot, so a rollback does not undo it."""
    options, is_it = metadata(lake, "metadata"), f"key = '{name}' and scope is null"
    if con.execute(f"select 1 from {options} where {is_it}").fetchall():
        con.execute(f"update {options} set value = {literal(value)} where {is_it}")
    else:
        con.execute(f"insert into {options} (key, value) values ('{name}', {literal(value)})")
