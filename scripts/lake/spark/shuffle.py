"""Computes one query across executors.

First, tasks read each keyed input and sort its rows into parts, by a hash of the key. Spark then
sends all the rows of a part to one task, which runs the query on them and writes the result. Rows
travel as Arrow bytes that Spark does not read, so no type and no SQL has to be translated.
"""

import resource
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import pyarrow
import pyarrow.compute

from lake.ducklake.connection import Connection
from lake.errors import LakeError
from lake.settings import Settings
from lake.spark import tasks
from lake.spark.cluster import Cluster
from lake.sql.parsing import Relation
from lake.sql.quoting import ident, literal

ROWS_PER_PART = 4_000_000
_ROWS_PER_BATCH = 500_000
_PART = "_lake_part"


@dataclass(frozen=True)
class Keyed:
    """A table to cut by `key`. In a task, `name` holds one part of it."""

    name: Relation
    table: Relation
    key: str


@dataclass(frozen=True)
class Job:
    query: str
    into: Relation
    snapshot: int  # where the keyed tables are read
    keyed: Sequence[Keyed]
    parts: int
    shapes: Mapping[Relation, bytes]  # each keyed input, without rows
    tables: Mapping[Relation, Relation]  # the lake's tables that every task reads whole, by name
    small: Any  # a broadcast of the inputs that the driver computed, by name


@dataclass(frozen=True)
class TaskCost:
    rows_in: int
    bytes_in: int
    rows_out: int
    peak_bytes: int  # of the task's process


@dataclass(frozen=True)
class _Piece:
    source: Keyed
    file: str
    start: int
    stop: int


def in_part(key: str, parts: int) -> str:
    return f"hash({ident(key)}) % {parts}"


def packed(con: Connection, query: str) -> bytes:
    return _bytes(_batches(con, query).read_all())


def count_parts(cluster: Cluster, con: Connection, tables: Sequence[Relation]) -> int:
    rows = sum(con.execute(f"select count(*) from {each.sql}").fetchall()[0][0] for each in tables)
    return int(max(cluster.context.defaultParallelism, -(-rows // ROWS_PER_PART)))


def run(cluster: Cluster, con: Connection, job: Job) -> list[TaskCost]:
    """Fills `job.into`. `con` sees what is committed, and reads no more than file footers."""
    settings = cluster.settings
    shares, rows = _shares(con, job)
    costs: list[TaskCost] = cluster.collect(
        cluster.spread(shares)
        .mapPartitionsWithIndex(tasks.task(settings, partial(_read, settings, job)))
        .map(lambda item: (0, item) if isinstance(item, LakeError) else item)
        .partitionBy(job.parts, int)
        .mapPartitionsWithIndex(tasks.task(settings, partial(_write, settings, job)))
    )
    if (arrived := sum(cost.rows_in for cost in costs)) != rows:
        raise LakeError(f"Spark's tasks read {arrived:,} of {rows:,} rows. Run it again.")
    tasks.verify(con, job.into.sql, sum(cost.rows_out for cost in costs))
    return costs


def _shares(con: Connection, job: Job) -> tuple[list[list[_Piece]], int]:
    """About as many equal shares of the inputs' files as there are parts, and their rows."""
    files = [
        (source, *file)
        for source in job.keyed
        for file in con.execute(f"""
            select filename, max(file_row_number) + 1, count(*) from {source.table.sql}
            group by all order by all
        """).fetchall()
    ]
    size = max(1, -(-sum(length for _, _, length, _ in files) // job.parts))
    shares, offset = defaultdict(list), 0
    for source, file, length, _ in files:
        for share in range(offset // size, (offset + length - 1) // size + 1):
            start = share * size - offset
            shares[share].append(_Piece(source, file, start, start + size))
        offset += length
    return list(shares.values()), sum(rows for *_, rows in files)


def _read(settings: Settings, job: Job, _: int, shares: Iterator[list[_Piece]]) -> Iterator[Any]:
    with tasks.connection(settings, snapshot=job.snapshot) as con:
        for piece in chain.from_iterable(shares):
            source = piece.source
            query = f"""
                select *, {in_part(source.key, job.parts)} as {_PART} from {source.table.sql}
                where filename = {literal(piece.file)}
                    and file_row_number >= {piece.start} and file_row_number < {piece.stop}
            """
            for batch in _batches(con, query):
                yield from ((part, (source.name, rows)) for part, rows in _by_part(batch))


def _batches(con: Connection, query: str) -> Any:
    con.execute("set arrow_lossless_conversion = true")
    return con.execute(query).to_arrow_reader(_ROWS_PER_BATCH)


def _by_part(batch: Any) -> Iterator[tuple[int, bytes]]:
    batch = batch.sort_by(_PART)
    rows, start = batch.drop_columns([_PART]), 0
    for found in pyarrow.compute.value_counts(batch[_PART]).to_pylist():
        yield found["values"], _bytes(rows.slice(start, found["counts"]))
        start += found["counts"]


def _write(settings: Settings, job: Job, part: int, items: Iterator[Any]) -> Iterator[Any]:
    inputs = {name: [_table(rows)] for name, rows in {**job.shapes, **job.small.value}.items()}
    rows_in = bytes_in = 0
    for _, item in items:
        if isinstance(item, LakeError):
            yield item
            return
        name, rows = item
        inputs[name].append(_table(rows))
        rows_in, bytes_in = rows_in + len(inputs[name][-1]), bytes_in + len(rows)
    with tasks.connection(settings, writable=True) as con:
        con.execute(f"set variable lake_part = {part}")
        for number, (name, tables) in enumerate(inputs.items()):
            con.register(f"input_{number}", pyarrow.concat_tables(tables))
            _define(con, name, f"input_{number}")
        for name, table in job.tables.items():
            _define(con, name, f"{table.sql} at (version => {job.snapshot})")
        query = f"by name from (\n{job.query}\n)"
        rows_out = tasks.insert_once(con, settings, job.into.sql, part, [query])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    yield TaskCost(rows_in, bytes_in, rows_out, peak)


def _define(con: Connection, name: Relation, rows: str) -> None:
    con.execute(f"create schema if not exists {ident(name.database, name.schema)}")
    con.execute(f"create view {name.sql} as from {rows}")


def _bytes(rows: Any) -> bytes:
    sink = pyarrow.BufferOutputStream()
    options = pyarrow.ipc.IpcWriteOptions(compression="zstd")
    with pyarrow.ipc.new_stream(sink, rows.schema, options=options) as stream:
        stream.write(rows)
    return bytes(sink.getvalue())


def _table(rows: bytes) -> Any:
    return pyarrow.ipc.open_stream(rows).read_all()
