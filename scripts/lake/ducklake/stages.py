"""Hidden tables that Spark's executors fill, since they cannot see the driver's transaction.

DuckDB cannot move a table to another schema, so each is made beside the table that it becomes.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import duckdb

from lake.ducklake.commit import Commit, Kind
from lake.ducklake.connection import Connection
from lake.ducklake.transactions import transaction, writer
from lake.errors import LakeError
from lake.settings import Lake, Settings
from lake.sql.quoting import ident

PREFIX = "_lake_stage_"


def new_name() -> str:
    return PREFIX + secrets.token_hex(6)


def find(con: Connection, lake: Lake) -> list[str]:
    found = con.execute(f"""
        select schema_name, table_name from duckdb_tables()
        where database_name = '{lake.alias}' and starts_with(table_name, '{PREFIX}')
    """)
    return [ident(lake.alias, *names) for names in found.fetchall()]


def drop_all(con: Connection, settings: Settings, lake: Lake) -> int:
    """Call it in the load turn, which every Spark run holds. Returns how many there were."""
    if tables := find(con, lake):
        with transaction(con, settings, lake, Commit(Kind.STAGE, "Drop what a Spark run staged")):
            for table in tables:
                con.execute(f"drop table {table}")
    return len(tables)


@contextmanager
def cleared_after(settings: Settings) -> Iterator[None]:
    """Drops the hidden tables when a Spark run ends. Enter it before the run takes its turn."""
    try:
        yield
    finally:
        # If a server is down, this fails too, and `lake maintain` drops them later.
        with suppress(duckdb.Error, LakeError), writer(settings, settings.prod, "load") as con:
            drop_all(con, settings, settings.prod)
