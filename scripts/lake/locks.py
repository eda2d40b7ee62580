"""Makes writers take turns. A lock ends with its process, so a crash leaves none behind."""

import logging
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from lake import services
from lake.settings import Lake, Settings

# On PostgreSQL a load and a build write different tables, so neither waits for the other.
Turn = Literal["load", "build", "all"]

log = logging.getLogger(__name__)


@contextmanager
def writer_turn(settings: Settings, lake: Lake, turn: Turn = "all") -> Iterator[None]:
    """Holds the right to write to a lake, waiting for it if need be. Not re-entrant."""
    waiting = f"Waiting for another writer to finish with {lake.name}..."
    if lake.catalog_file:
        with _file_lock(lake.catalog_file.with_suffix(".lock"), waiting):
            yield
        return
    with services.postgres_client(settings) as client:
        for name in ("load", "build") if turn == "all" else (turn,):
            key = [zlib.crc32(f"{lake.metadata_schema}.{name}".encode())]
            if client.execute("select pg_try_advisory_lock(%s)", key).fetchone() != (True,):
                log.info(waiting)
                client.execute("select pg_advisory_lock(%s)", key)
        yield


@contextmanager
def _file_lock(path: Path, waiting: str) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info(waiting)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
