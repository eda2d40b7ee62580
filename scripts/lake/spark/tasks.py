"""What every task on an executor needs: a connection, errors that hold no secret, and a write
that happens only once, however often Spark retries the task.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import duckdb

from lake.ducklake import credentials, transactions
from lake.ducklake.commit import Commit, Kind
from lake.ducklake.connection import Connection, attach, new_connection
from lake.errors import LakeError, describe
from lake.loading.faults import Refusal
from lake.settings import Settings
from lake.sql.quoting import ident

# The data or the SQL is at fault, so another attempt would end the same way.
_FAULTS = (duckdb.DataError, duckdb.IntegrityError, duckdb.ProgrammingError)


class TaskError(Exception):
    """Makes Spark try the task again. Spark logs it, so it holds no secret."""


def task(
    settings: Settings, work: Callable[[int, Iterator[Any]], Iterable[Any]]
) -> Callable[[int, Iterator[Any]], Iterator[Any]]:
    """For `mapPartitionsWithIndex`. A fault becomes a result, to keep data out of Spark's logs."""

    def run(index: int, items: Iterator[Any]) -> Iterator[Any]:
        try:
            yield from work(index, items)
            return
        except Refusal as refusal:
            yield refusal
            return
        except _FAULTS as error:
            yield LakeError(describe(error, settings))
            return
        except Exception as error:
            text = describe(error, settings)
        # Raised outside the handler, or Spark would also log the first error, which may hold data.
        raise TaskError(" ".join(text.split()))

    return run


@contextmanager
def connection(settings: Settings, **options: Any) -> Iterator[Connection]:
    """DuckDB on the cores that Spark gave the task, with prod attached as `options` say."""
    from pyspark import TaskContext

    with new_connection(settings) as con:
        con.execute(f"set threads = {TaskContext.get().cpus()}")
        attach(con, settings, settings.prod, **options)
        yield con


def insert_once(
    con: Connection, settings: Settings, table: str, part: int, queries: Sequence[str]
) -> int:
    """Commits one part's rows unless another attempt has, and returns how many they are."""
    lake = settings.prod
    note = Commit(Kind.STAGE, f"Stage part {part}", {"table": table, "part": part})
    con.execute("begin")
    rows = sum(con.execute(f"insert into {table} {query}").fetchall()[0][0] for query in queries)
    with credentials.postgres_client(settings) as client:
        # An attempt that Spark has given up for lost may still be running.
        client.execute(f"select pg_advisory_lock({zlib.crc32(table.encode())})")
        changes = ident(lake.metadata_schema, "ducklake_snapshot_changes")
        done = client.execute(
            f"select from {changes} where commit_extra_info = %s", [note.extra_info]
        )
        if done.rowcount:
            transactions.roll_back(con)
        else:
            transactions.commit(con, settings, lake, note)
    return int(rows)


def verify(con: Connection, table: str, rows: int) -> None:
    """For the driver, once every task has ended."""
    [(found,)] = con.execute(f"select count(*) from {table}").fetchall()
    if found != rows:
        raise LakeError(f"Spark's tasks wrote {rows:,} rows, but {found:,} arrived. Run it again.")
