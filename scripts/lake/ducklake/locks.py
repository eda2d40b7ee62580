"""Makes writers take turns. A turn ends with its process, so a crash leaves no lock behind."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from lake.ducklake import credentials
from lake.settings import Lake, Settings

if TYPE_CHECKING:
    from lake.ducklake.postgres_turns import HeldTurn

# On PostgreSQL a load and a build write different tables, so neither waits for the other.
Turn = Literal["load", "build", "all"]

log = logging.getLogger(__name__)
_held: ContextVar[tuple["HeldTurn", ...]] = ContextVar("held", default=())


@contextmanager
def writer_turn(settings: Settings, lake: Lake, turn: Turn = "all") -> Iterator[None]:
    """Holds the right to write to a lake, waiting for it if need be. Not re-entrant."""

    def on_wait() -> None:
        log.info(f"Waiting for another writer to finish with {lake.name}...")

    if lake.catalog_file:
        with _file_lock(lake.catalog_file.with_suffix(".lock"), on_wait):
            yield
        return
    from lake.ducklake import postgres_turns

    names = ("load", "build") if turn == "all" else (turn,)
    with postgres_turns.take(settings, lake, names, on_wait) as taken:
        _held.set((*_held.get(), taken))
        try:
            yield
        finally:
            _held.set(tuple(each for each in _held.get() if each is not taken))


def held_turn(lake: Lake) -> "HeldTurn | None":
    """This thread's turn on a PostgreSQL lake."""
    return next((each for each in reversed(_held.get()) if each.lake == lake), None)


def require_writer(settings: Settings, lake: Lake) -> None:
    """Refuses credentials that may not write the lake, without waiting for a turn."""
    if lake.catalog_file is None:
        from lake.ducklake import postgres_schema

        with credentials.postgres_client(settings) as client:
            postgres_schema.require_writer(client, lake)


@contextmanager
def _file_lock(path: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        on_wait()
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
