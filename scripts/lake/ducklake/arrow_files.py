"""Writes a new table's Parquet files with Arrow, in about half the time that DuckDB takes.

DuckLake takes a table's minimums and maximums from the files that are added. If one row group lacks
them, it forgets the table's range, and after the next insert filters silently miss the older rows.
Arrow leaves them out where a column is all null, and for a text longer than LONGEST_TEXT.
"""

import os
import re
import uuid
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from lake.ducklake import identity
from lake.ducklake.connection import Connection
from lake.settings import Lake
from lake.sql.quoting import literal, literals

LONGEST_TEXT = 4000  # bytes
GROUP_ROWS = 50_000
_GROUP_BYTES = 128 * 2**20
_FILE_BYTES = 128 * 10**6
_MOST_OPEN = 16
_THREADS_PER_LANE = 3  # Reading the rows takes twice as long as writing them.
_SAMPLE = 8192
_WORDS = pa.dictionary(pa.int32(), pa.string())


def folder_for(con: Connection, lake: Lake, schema: str, table: str) -> Path | None:
    """Where DuckLake puts the files of a table that was just made. None if only it can write there.

    It cannot read a file that was added to an encrypted lake. It makes up a folder's name if the
    table's has unusual characters, and stores a path outside that folder as an absolute one.
    """
    if lake.on_s3 or os.sep != "/" or identity.is_encrypted(con, lake.alias):
        return None
    [names] = con.execute(f"""
        select schema_name, table_name from duckdb_tables()
        where database_name = '{lake.alias}' and table_name = {literal(table)}
            and lower(schema_name) = lower({literal(schema)})""").fetchall()
    is_plain = all(re.fullmatch(r"[\w-]+", name, re.ASCII) for name in names)
    return Path(lake.data_path, *names) if is_plain else None


class ArrowFiles:
    """The files for a `folder_for`. Write and `add` them inside a `with` block.

    They are removed if `undo` is closed, which is for a transaction that will not commit.
    """

    def __init__(self, folder: Path, threads: int, undo: ExitStack) -> None:
        self._folder, self._undo = folder, undo
        self._lanes = deque(ThreadPoolExecutor(1) for _ in range(-(-threads // _THREADS_PER_LANE)))
        self._writing: deque[Future[None]] = deque()
        self._waiting: list[pa.RecordBatch] = []
        self._paths: list[Path] = []
        self._schema: pa.Schema | None = None
        # One file for each lane, schema, and set of columns that are all null.
        self._open: dict[tuple[object, ...], parquet.ParquetWriter] = {}

    def __enter__(self) -> "ArrowFiles":
        return self

    def __exit__(self, *error: object) -> None:
        for lane in self._lanes:
            lane.shutdown(cancel_futures=True)
        self._close_files()

    @property
    def is_full(self) -> bool:
        """Whether more rows could end up in many small files."""
        return len(self._open) >= _MOST_OPEN

    def write(self, rows: pa.RecordBatch) -> None:
        """The rows must have all of the table's columns."""
        self._waiting += [rows] if len(rows) else []
        has_enough = sum(map(len, self._waiting)) >= GROUP_ROWS
        if has_enough or sum(each.nbytes for each in self._waiting) >= _GROUP_BYTES:
            self._start_group()

    def add(self, con: Connection, lake: Lake) -> None:
        """Makes the files part of their table, in the open transaction."""
        if self._waiting:
            self._start_group()
        for each in self._writing:
            each.result()
        self._close_files()
        if self._paths:
            con.execute(f"""
                call ducklake_add_data_files(
                    '{lake.alias}', {literal(self._folder.name)}, [{literals(self._paths)}],
                    schema => {literal(self._folder.parent.name)}, hive_partitioning => false)""")

    def _start_group(self) -> None:
        rows, self._waiting = pa.Table.from_batches(self._waiting), []
        # A column that cannot be null is quicker to write. The first rows suggest which those are.
        with_nulls = {name for name in rows.column_names if rows[name].null_count}
        if self._schema is None:
            self._schema = pa.schema(f.with_nullable(f.name in with_nulls) for f in rows.schema)
        elif not all(self._schema.field(name).nullable for name in with_nulls):
            self._schema = rows.schema
        rows = pa.Table.from_arrays(rows.columns, schema=self._schema)
        self._lanes.rotate()
        self._writing.append(self._lanes[0].submit(self._write_group, self._lanes[0], rows))
        if len(self._writing) > 2 * len(self._lanes):
            self._writing.popleft().result()

    def _write_group(self, lane: object, rows: pa.Table) -> None:
        key = (lane, rows.schema, *(column.null_count == len(rows) for column in rows.columns))
        if key not in self._open:
            self._open[key] = self._new_file(rows)
        writer = self._open[key]
        # The writer would make each dictionary itself, in twice the time.
        columns = [
            column if column.type == kind else column.dictionary_encode()
            for column, kind in zip(rows.columns, writer.schema.types, strict=True)
        ]
        writer.write_table(pa.table(columns, schema=writer.schema), row_group_size=len(rows))
        if Path(writer.where).stat().st_size >= _FILE_BYTES:
            self._open.pop(key).close()

    def _new_file(self, rows: pa.Table) -> parquet.ParquetWriter:
        self._folder.mkdir(parents=True, exist_ok=True)
        # `lake maintain` knows the files of a killed load by this kind of name.
        self._paths.append(path := self._folder / f"ducklake-{uuid.uuid4()}.parquet")
        self._undo.callback(path.unlink, missing_ok=True)
        encodings = {name: _encoding(rows[name]) for name in rows.column_names}
        return parquet.ParquetWriter(
            path,
            pa.schema(
                f.with_type(_WORDS) if f.type == pa.string() and not encodings[f.name] else f
                for f in rows.schema
            ),
            use_dictionary=[name for name, each in encodings.items() if each is None],
            column_encoding={name: each for name, each in encodings.items() if each},
            compression={name: _compression(rows[name]) for name in rows.column_names},
            store_decimal_as_integer=True,
            store_schema=False,
            write_batch_size=2**16,
            max_rows_per_page=2**20,
        )

    def _close_files(self) -> None:
        with ExitStack() as stack:
            while self._open:
                stack.callback(self._open.popitem()[1].close)


def _compression(column: pa.ChunkedArray) -> str:
    """Snappy is the quickest on text. Random text, such as hashes, would not shrink at all."""
    sample = column.chunk(0)[:_SAMPLE]
    if not pa.types.is_string(sample.type):
        return "lz4"
    characters = pa.concat_arrays([sample]).buffers()[2]
    is_random = len(pa.compress(characters, "snappy")) > 0.9 * len(characters) > 0
    return "none" if is_random else "snappy"


def _encoding(column: pa.ChunkedArray) -> str | None:
    """None for a dictionary. Where values seldom repeat, one takes longer and saves no space."""
    kind, sample = column.type, column.chunk(0)[:_SAMPLE]
    if kind == pa.int64() or pa.types.is_timestamp(kind) or pa.types.is_decimal64(kind):
        # Most of their eight bytes are wasted, and LZ4 is slow to remove those, except in runs.
        values = np.frombuffer(sample.buffers()[1], np.int64, len(sample), 8 * sample.offset)
        has_runs = np.count_nonzero(values[1:] != values[:-1]) * 3 < len(values)
        return "PLAIN" if has_runs else "DELTA_BINARY_PACKED"
    if pa.types.is_string(kind):
        return None if len(sample.unique()) * 3 < len(sample) else "DELTA_LENGTH_BYTE_ARRAY"
    return None if pa.types.is_dictionary(kind) or kind == pa.date32() else "PLAIN"
