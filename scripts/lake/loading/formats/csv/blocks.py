"""Splits a large CSV file with Arrow, at over twice the speed of DuckDB's reader.

It takes only strict CSV, which every reader splits alike, and raises an error on anything else.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa
from pyarrow import csv
from xxhash import xxh3_128

from lake.loading.declare.tables import MAX_LINE_LENGTH
from lake.loading.formats.csv.decoding import Decoder
from lake.loading.formats.csv.records import BLANK

BLOCK_BYTES = 8 * 2**20
_PIECE_BYTES = 2**19
THREADS = min(os.cpu_count() or 1, 8)
_QUOTE = ord('"')

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


class NotStrict(ValueError):
    pass


def in_parallel(work: Callable[[_Task], _Result], tasks: Iterable[_Task]) -> Iterator[_Result]:
    """Like `map`. It takes only a few tasks ahead, so memory does not grow with a file."""
    ahead: deque[Future[_Result]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for task in tasks:
            ahead.append(pool.submit(work, task))
            if len(ahead) > THREADS:
                yield ahead.popleft().result()
        yield from (each.result() for each in ahead)


@dataclass
class Blocks:
    """The rows of a UTF-8 file after its first line.

    The fields are `f0`, `f1`..., as text. Those with a decoder also have a column such as `u0`,
    which takes the values in the usual spelling. `has_line_ends` is false for a whole block in
    which no field has one.
    """

    path: Path
    delimiter: str
    width: int
    decoders: Mapping[int, Decoder]
    digests: dict[Path, tuple[str, int]]  # Gains the file's hash and length once it is all read.
    _put_back: list[pa.RecordBatch] = field(default_factory=list)

    @cached_property
    def unread(self) -> Iterator[bytes]:
        return self._blocks()

    def put_back(self, rows: pa.RecordBatch) -> None:
        """Returns some rows of an `unread` block to the stream."""
        self._put_back += [rows] if len(rows) else []

    def starts_strictly(self) -> bool:
        try:
            self.split(next(self._blocks(), b"\n"))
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
        return pa.schema(self._texts | decoded | {"has_line_ends": pa.bool_()})

    def _batches(self) -> Iterator[pa.RecordBatch]:
        while self._put_back:
            yield self._put_back.pop(0)
        yield from in_parallel(self.split, self.unread)

    def _blocks(self) -> Iterator[bytes]:
        """Cuts the file between rows. Arrow's own cuts can lose the LF of a quoted CRLF."""
        with self.path.open("rb") as stream:
            digest = xxh3_128(stream.readline())
            while stream.peek(1):
                # Start at the previous line end: Arrow drops a U+FEFF that starts a block.
                start = stream.seek(-1, os.SEEK_CUR)
                stream.seek(BLOCK_BYTES, os.SEEK_CUR)
                size = BLOCK_BYTES + len(stream.readline(MAX_LINE_LENGTH))
                stream.seek(start)
                pieces = [stream.read(size)]
                quotes = _count_quotes(pieces[0])
                while quotes % 2 and size < MAX_LINE_LENGTH and pieces[-1]:
                    pieces.append(line := stream.readline(MAX_LINE_LENGTH))
                    quotes, size = quotes + line.count(b'"'), size + len(line)
                if quotes % 2 or size >= MAX_LINE_LENGTH:
                    raise NotStrict("a quote stays open, or a row is too long")
                block = b"".join(pieces)
                digest.update(memoryview(block)[1:])
                yield block
            self.digests[self.path] = digest.hexdigest(), stream.tell()

    def split(self, block: bytes) -> pa.RecordBatch:
        has_quotes = b'"' in block
        # On x86-64, Arrow can overlook a delimiter that follows a NUL (apache/arrow#50481).
        if b"\0" in block or (has_quotes and not _quotes_enclose_fields(block, self.delimiter)):
            raise NotStrict("there is a NUL, or a quote inside a field")
        # Arrow is a fifth quicker on pieces that fit the CPU's cache, but cuts quoted text wrongly.
        piece = len(block) if has_quotes else _PIECE_BYTES
        table = csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(column_names=[*self._texts], block_size=piece, use_threads=False),
            csv.ParseOptions(
                delimiter=self.delimiter,
                quote_char=has_quotes and '"',
                newlines_in_values=has_quotes,
                invalid_row_handler=self._skip_if_blank,
            ),
            csv.ConvertOptions(column_types=self._texts, check_utf8=not block.isascii()),
        )
        return self._decoded([_whole(each) for each in table.columns], has_quotes)

    def _skip_if_blank(self, row: csv.InvalidRow) -> str:
        return "error" if row.text.strip(BLANK + self.delimiter) else "skip"

    def _decoded(self, columns: list[pa.Array], has_quotes: bool) -> pa.RecordBatch:
        for at, decoder in self.decoders.items():
            columns[at], values = decoder.split(columns[at])
            columns.append(values)
        has_line_ends = has_quotes and any(map(_has_line_end, columns[: self.width]))
        columns.append(pa.repeat(has_line_ends, len(columns[0])))
        return pa.record_batch(columns, schema=self._schema)


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _has_line_end(text: pa.Array) -> bool:
    characters = text.null_count < len(text) and text.buffers()[2]
    return bool(characters and (np.frombuffer(characters, np.uint8) == ord("\n")).any())


def _count_quotes(block: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == _QUOTE)) if b'"' in block else 0


def _quotes_enclose_fields(block: bytes, delimiter: str) -> bool:
    """Whether each quote starts or ends a field. A doubled quote counts as one of each."""
    data = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(data == _QUOTE)
    beside = np.concatenate([quotes[0::2] - 1, quotes[1::2] + 1])
    is_boundary = np.isin(np.arange(256), [*f'{delimiter}"\r\n'.encode()])
    return bool(is_boundary[data.take(beside, mode="clip")].all())
