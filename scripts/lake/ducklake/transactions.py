"""How every operation changes a lake: in its turn, as one snapshot with an author and a message."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from lake.ducklake import checksums, storage
from lake.ducklake.commit import Commit
from lake.ducklake.connection import Connection, attach, new_connection
from lake.ducklake.locks import Turn, writer_turn
from lake.ducklake.metadata import metadata
from lake.settings import Lake, Settings


@contextmanager
def writer(settings: Settings, lake: Lake, turn: Turn = "all") -> Iterator[Connection]:
    """A connection with `lake` attached for writing, and created if it is new."""
    with writer_turn(settings, lake, turn), new_connection(settings) as con:
        attach(con, settings, lake, writable=True)
        yield con


@contextmanager
def transaction(con: Connection, settings: Settings, lake: Lake, note: Commit) -> Iterator[Commit]:
    """Commits the block as one snapshot, or not at all. The block may still edit `note`."""
    con.execute("begin")
    try:
        yield note
        commit(con, settings, lake, note)
    except BaseException:
        roll_back(con)
        raise


def commit(con: Connection, settings: Settings, lake: Lake, note: Commit) -> None:
    con.execute(note.statement(lake.alias, settings.user))
    if not lake.on_s3:
        # DuckDB flushes only the catalog. After a power cut, that could name an empty file.
        [(began,)] = con.execute("select epoch(now())").fetchall()
        written = storage.written_since(Path(lake.data_path), began)
        with ThreadPoolExecutor(1) as pool:  # One waits for the disk, and the other for the CPU.
            flushing = pool.submit(storage.flush_all, written)
            if checksums.are_kept(lake):
                checksums.record_files(lake, written)
            flushing.result()
    con.execute("commit")


def roll_back(con: Connection) -> None:
    # A failed commit has ended the transaction already, and the first error is the one to show.
    with suppress(duckdb.Error):
        con.interrupt()  # After Ctrl-C, the statement runs on in other threads.
        con.execute("rollback")


@contextmanager
def reading(con: Connection, *lakes: Lake) -> Iterator[None]:
    """`begin_reading` for a block.

    It ends the transaction itself. If PostgreSQL has gone away, closing a connection that still has
    one open makes DuckDB 1.5 abort the process.
    """
    try:
        begin_reading(con, *lakes)
        yield
    finally:
        roll_back(con)


def begin_reading(con: Connection, *lakes: Lake) -> None:
    """Begins a transaction in which every query sees each lake in one and the same state.

    While it is open, `lake maintain` deletes none of the files that it reads.
    """
    # DuckLake reads its catalog in a transaction of its own, and our queries on the catalog's
    # tables run in a second one. A commit can land between their starts, and then we try again.
    while True:
        con.execute("begin")
        if all(_both_agree(con, lake) for lake in lakes):
            return
        con.execute("rollback")


def _both_agree(con: Connection, lake: Lake) -> bool:
    span = "select count(*), max(snapshot_id) from"
    sources = (metadata(lake, "snapshot"), f"{lake.alias}.snapshots()")
    ours, ducklakes = (con.execute(f"{span} {source}").fetchall() for source in sources)
    return ours == ducklakes
