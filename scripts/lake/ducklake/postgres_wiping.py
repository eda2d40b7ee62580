"""Removes deleted values from PostgreSQL's own files, and waits for other clients to allow it.

DuckLake's catalog holds each column's smallest and largest value. After they are deleted there,
PostgreSQL still has them in dead rows, and in the samples that its query planner takes.
"""

import time
from collections.abc import Callable, Mapping, Sequence

from psycopg.errors import DeadlockDetected, LockNotAvailable

from lake.ducklake.postgres_schema import Client
from lake.settings import Lake
from lake.sql.quoting import ident

# Shorter than the server's deadlock timeout, so that a reader is never the one to fail.
_GIVE_WAY = "set lock_timeout = '500ms'; set statement_timeout = 0"


def outlast_transactions(client: Client, lake: Lake, patience: float) -> bool:
    holders = """
        select distinct virtualtransaction from pg_locks join pg_class on relation = pg_class.oid
        where relnamespace = %s::regnamespace
            and database = (select oid from pg_database where datname = current_database())
    """
    schema = [ident(lake.metadata_schema)]
    waiting = set(client.execute(holders, schema))

    def have_ended() -> bool:
        waiting.intersection_update(client.execute(holders, schema))
        return not waiting

    return _keep_trying(have_ended, patience)


def wipe_samples(
    client: Client, by_table: Mapping[str, Sequence[str]], patience: float
) -> str | None:
    """Removes the planner's samples of these columns, and has it take no more.

    Tables are given by their quoted names. Returns the place and the remedy if samples may remain.
    """
    client.execute(_GIVE_WAY)
    sampled = [
        (table, ident(column), kind)
        for table, columns in by_table.items()
        for column, kind in client.execute(
            """
            select attname, format_type(atttypid, atttypmod) from pg_attribute
            where attrelid = %s::regclass and attname = any(%s) and attstattarget is distinct from 0
            """,
            [table, list(columns)],
        )
    ]
    if not sampled:
        return None  # PostgreSQL has been told to take none, ever since they were last wiped.
    place = "PostgreSQL's table pg_statistic may hold samples of deleted values."
    [(may_vacuum,)] = client.execute(
        "select pg_has_role(datdba, 'usage') from pg_database where datname = current_database()"
    )
    if not may_vacuum:
        return f"{place} Run this command once as the role that owns the database."

    def wipe() -> bool:
        for table, column, kind in sampled:
            # Giving a column the type that it has already is the one way to drop its samples.
            client.execute(f"alter table {table} alter {column} type {kind}")
        if not rewrite(client, "pg_catalog.pg_statistic", patience):
            return False
        for table, column, _ in sampled:
            client.execute(f"alter table {table} alter {column} set statistics 0")
        return True

    if _keep_trying(wipe, patience):
        return None
    return f"{place} Close the transactions that are open on the server."


def rewrite(client: Client, table: str, patience: float) -> bool:
    """False if the table may still hold rows that were deleted before now.

    VACUUM FULL succeeds, but keeps every row that an older transaction or a replica could still
    see. The table's `relfrozenxid` afterwards says how far back it had to keep them.
    """
    client.execute(_GIVE_WAY)
    [(now,)] = client.execute("select pg_current_xact_id()::xid::text")

    def is_wiped() -> bool:
        client.execute(f"vacuum full {table}")
        [(kept_none,)] = client.execute(
            "select age(relfrozenxid) <= age(%s::xid) from pg_class where oid = %s::regclass",
            [now, table],
        )
        return bool(kept_none)

    return _keep_trying(is_wiped, patience)


def _keep_trying(attempt: Callable[[], bool], patience: float) -> bool:
    deadline, pause = time.monotonic() + patience, 0.05
    while True:
        try:
            if attempt():
                return True
        except (LockNotAvailable, DeadlockDetected):
            pass
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
        pause = min(2 * pause, 0.5)
