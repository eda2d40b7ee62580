"""What maintenance needs of the catalog's own database.

Call these in the writer's turn and with no lake attached: DuckDB has its own copy of SQLite, and
two copies in one process do not see each other's locks.
"""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

import duckdb

from lake.ducklake import credentials, storage
from lake.settings import Lake, Settings
from lake.sql.quoting import ident, literal

PATIENCE = 10.0  # seconds
_TABLES_WITH_VALUES = ("file_column_stats", "table_column_stats", "file_partition_value")


def outlast_transactions(settings: Settings, lake: Lake) -> bool:
    """Waits for every transaction that is open now, of any client. False if one stays open.

    A DuckLake query, write or backup holds one on the catalog for as long as it uses files.
    """
    if settings.catalog == "duckdb":
        return True  # It admits nobody else while we write.
    if lake.catalog_file:
        with _sqlite(lake.catalog_file) as db:
            [(version,)] = db.execute("pragma user_version")
            db.execute(f"pragma user_version = {version}")  # Puts all open ones behind the log.
            [(busy, _, _)] = db.execute("pragma wal_checkpoint(full)")
        return not busy
    holders = """
        select distinct virtualtransaction from pg_locks join pg_class on relation = pg_class.oid
        where relnamespace = %s::regnamespace
            and database = (select oid from pg_database where datname = current_database())
    """
    schema = [ident(lake.metadata_schema)]
    deadline = time.monotonic() + PATIENCE
    with credentials.postgres_client(settings) as client:
        waiting = set(client.execute(holders, schema))
        while waiting and time.monotonic() < deadline:
            time.sleep(0.05)
            waiting &= set(client.execute(holders, schema))
    return not waiting


def vacuum(settings: Settings, lake: Lake) -> bool:
    """Rewrites the catalog, whose free space still holds values from deleted statistics.

    False if a client's open transaction prevented it.
    """
    if lake.catalog_file is None:
        return _vacuum_postgres(settings, lake)
    if settings.catalog == "sqlite":
        with _sqlite(lake.catalog_file) as db:
            db.execute("vacuum")
            [(busy, _, _)] = db.execute("pragma wal_checkpoint(truncate)")
        return not busy
    with storage.replacing(lake.catalog_file) as copy, duckdb.connect() as con:
        copy.with_name(copy.name + ".wal").unlink(missing_ok=True)
        con.execute(f"attach {literal(lake.catalog_file)} as old; attach {literal(copy)} as new")
        con.execute("copy from database old to new; checkpoint old; checkpoint new")
        copy.chmod(lake.catalog_file.stat().st_mode)
    return True


def _vacuum_postgres(settings: Settings, lake: Lake) -> bool:
    from psycopg.errors import DeadlockDetected, LockNotAvailable

    with credentials.postgres_client(settings) as client:
        # Shorter than the server's deadlock timeout, so that a reader is never the one to fail.
        client.execute("set lock_timeout = '500ms'")
        pending = [ident(lake.metadata_schema, f"ducklake_{name}") for name in _TABLES_WITH_VALUES]
        deadline = time.monotonic() + PATIENCE
        while pending and time.monotonic() < deadline:
            try:
                client.execute(f"vacuum (full, analyze) {pending[-1]}")
                pending.pop()
            except (LockNotAvailable, DeadlockDetected):
                time.sleep(0.1)
    return not pending


def _sqlite(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(path, timeout=PATIENCE, isolation_level=None))
