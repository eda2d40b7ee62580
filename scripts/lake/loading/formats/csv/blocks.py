"""Splits large CSV files with Arrow, at over twice the speed of DuckDB's reader.

It takes only strict CSV, which every reader splits alike, and raises an error on anything else.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv
from xxhash import xxh3_128

from lake.loading.declare.tables import MAX_LINE_LENGTH, LandingTable
from lake.loading.files.workspace import Workspace
from lake.loading.formats.csv.decoding import decoder_for
from lake.loading.formats.csv.records import BLANK
from lake.loading.formats.layouts import Opened

BLOCK_BYTES = 8 * 2**20
_PIECE_BYTES = 2**19
THREADS = min(os.cpu_count() or 1, 8)
_QUOTE = ord('"')
_HEXADECIMAL = ord("X")

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


class NotStrict(ValueError):
    pass


class Block(NamedTuple):
    """Some whole rows."""

    data: NDArray[np.uint8]
    has_quotes: bool
    file_index: int


def in_parallel(work: Callable[[_Task], _Result], tasks: Iterable[_Task]) -> Iterator[_Result]:
    """Like `map`. It takes only a few tasks ahead, so memory does not grow with a file."""
    ahead: deque[Future[_Result]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for task in tasks:
            ahead.append(pool.submit(work, task))
            if len(ahead) > THREADS:
                yield ahead.popleft().result()
        yield from (each.result() for each in ahead)


class Blocks:
    """The rows of some UTF-8 files with one layout, after each one's first line.

    The fields are `f0`, `f1`..., as text. Those with a decoder also have a column such as `u0`,
    which takes the values in the usual spelling. `has_line_ends` is false for a whole block in
    which no field has one. `file_index` counts the files from 0.
    """

    def __init__(self, table: LandingTable, files: Sequence[Opened], workspace: Workspace) -> None:
        fields, self.delimiter = files[0].layout.fields, str(files[0].layout.delimiter)
        by_name = {column.name: decoder_for(column, self.delimiter) for column in table.columns}
        self.decoders = {at: d for at, name in enumerate(fields) if (d := by_name.get(str(name)))}
        self.width = len(fields)
        self.unread = (
            block
            for at, each in enumerate(files)
            for block in _cut(each.path, at, BLOCK_BYTES, workspace.digests)
        )
        self._first = files[0].path
        self._put_back: deque[pa.RecordBatch] = deque()

    def put_back(self, rows: pa.RecordBatch) -> None:
        """Returns some rows of an `unread` block to the stream."""
        self._put_back += [rows] if len(rows) else []

    def starts_strictly(self) -> bool:
        try:
            for first in islice(_cut(self._first, 0, min(BLOCK_BYTES, _PIECE_BYTES), {}), 1):
                self.split(first)
        except ValueError:
            return False
        return True

    def stream(self) -> object:
        """An Arrow stream, which one query can read.

        Given a richer object, DuckDB lets Arrow's threads read it, and they outlive a failed query.
        """
        return pa.RecordBatchReader.from_batches(self._schema, self._batches()).__arrow_c_stream__()

    @property
    def _texts(self) -> dict[str, pa.DataType]:
        return {f"f{at}": pa.string() for at in range(self.width)}

    @property
    def _schema(self) -> pa.Schema:
        decoded = {f"u{at}": each.kind for at, each in self.decoders.items()}
        return pa.schema(
            self._texts | decoded | {"has_line_ends": pa.bool_(), "file_index": pa.int64()}
        )

    def _batches(self) -> Iterator[pa.RecordBatch]:
        while self._put_back:
            yield self._put_back.popleft()
        yield from in_parallel(self.split, self.unread)

    def split(self, block: Block) -> pa.RecordBatch:
        data, has_quotes, _ = block
        is_ascii = data.view(np.int8).min() > 0
        # On x86-64, Arrow can overlook a delimiter that follows a NUL (apache/arrow#50481).
        has_nul = not is_ascii and data.min() == 0
        if has_nul or (has_quotes and not _quotes_enclose_fields(data, self.delimiter)):
            raise NotStrict("there is a NUL, or a quote inside a field")
        may_have_hex = data.max() >= _HEXADECIMAL
        safe = {
            f"f{at}": each.kind
            for at, each in self.decoders.items()
            if each.is_safe_for_arrow(may_have_hex)
        }
        try:
            return self._parsed(block, safe, is_ascii)
        except ValueError:
            return self._parsed(block, {}, is_ascii)

    def _parsed(
        self, block: Block, kinds: dict[str, pa.DataType], is_ascii: bool
    ) -> pa.RecordBatch:
        data, has_quotes, _ = block
        # Arrow is a fifth quicker on pieces that fit the CPU's cache, but cuts quoted text wrongly.
        piece = len(data) if has_quotes else _PIECE_BYTES
        table = csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)),
            csv.ReadOptions(column_names=[*self._texts], block_size=piece, use_threads=False),
            csv.ParseOptions(
                delimiter=self.delimiter,
                quote_char=has_quotes and '"',
                newlines_in_values=has_quotes,
                invalid_row_handler=self._skip_if_blank,
            ),
            csv.ConvertOptions(
                column_types=self._texts | kinds, null_values=[""], check_utf8=not is_ascii
            ),
        )
        return self._decoded([_whole(each) for each in table.columns], block)

    def _skip_if_blank(self, row: csv.InvalidRow) -> str:
        return "error" if row.text.strip(BLANK + self.delimiter) else "skip"

    def _decoded(self, columns: list[pa.Array], block: Block) -> pa.RecordBatch:
        for at, decoder in self.decoders.items():
            columns[at], values = decoder.split(columns[at])
            columns.append(values)
        has_line_ends = block.has_quotes and any(map(_has_line_end, columns[: self.width]))
        columns += (pa.repeat(each, len(columns[0])) for each in (has_line_ends, block.file_index))
        return pa.record_batch(columns, schema=self._schema)


def _cut(
    path: Path, index: int, least: int, digests: dict[Path, tuple[str, int]]
) -> Iterator[Block]:
    """Cuts a file between rows. Arrow's own cuts can lose the LF of a quoted CRLF.

    `digests` gains the file's hash and length once it is all read.
    """
    with path.open("rb") as stream:
        digest = xxh3_128(stream.readline())
        while stream.peek(1):
            # Start at the previous line end: Arrow drops a U+FEFF that starts a block.
            start = stream.seek(-1, os.SEEK_CUR)
            stream.seek(least, os.SEEK_CUR)
            size = least + len(stream.readline(MAX_LINE_LENGTH))
            stream.seek(start)
            # Arrow uses its memory again, where Python would ask the system for more.
            data = np.frombuffer(pa.allocate_buffer(size), np.uint8)
            data = data[: stream.readinto(data.data)]
            quotes, lines = int(np.count_nonzero(data == _QUOTE)), []
            while quotes % 2 and size < MAX_LINE_LENGTH and stream.peek(1):
                lines.append(line := stream.readline(MAX_LINE_LENGTH))
                quotes, size = quotes + line.count(b'"'), size + len(line)
            if quotes % 2 or size >= MAX_LINE_LENGTH:
                raise NotStrict("a quote stays open, or a row is too long")
            if lines:
                data = np.append(data, np.frombuffer(b"".join(lines), np.uint8))
            digest.update(data[1:].data)
            yield Block(data, quotes > 0, index)
        digests[path] = digest.hexdigest(), stream.tell()


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _has_line_end(text: pa.Array) -> bool:
    characters = text.null_count < len(text) and text.buffers()[2]
    return bool(characters and b"\n" in characters.to_pybytes())


def _quotes_enclose_fields(data: NDArray[np.uint8], delimiter: str) -> bool:
    """Whether each quote starts or ends a field. A doubled quote counts as one of each."""
    quotes = np.flatnonzero(data == _QUOTE)
    is_boundary = np.zeros(256, np.bool_)
    is_boundary[[*f'{delimiter}"\r\n'.encode()]] = True
    beside = (quotes[0::2] - 1, quotes[1::2] + 1)
    return all(is_boundary.take(data.take(places, mode="clip")).all() for places in beside)
