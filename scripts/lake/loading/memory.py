"""Keeps a load's memory from growing with its files."""

from lake.ducklake.connection import Connection, threads_and_memory
from lake.settings import Settings

_LEAST_MB = 800
_THREAD_MB = 250
_COLUMN_MB = 4  # Each thread holds a whole row group in memory before it writes it.


def limit_memory(con: Connection, settings: Settings, columns: int) -> None:
    """Without a limit, DuckDB fills most of the machine's memory before it spills to disk."""
    if "LAKE_MEMORY_LIMIT" in settings.env:
        return
    con.execute("reset memory_limit")
    threads, ceiling = threads_and_memory(con)
    megabytes = max(_LEAST_MB, threads * max(_THREAD_MB, columns * _COLUMN_MB))
    con.execute(f"set memory_limit = '{min(megabytes * 10**6, ceiling)}B'")
