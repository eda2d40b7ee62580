"""Writes the plain rows of large CSV files straight into a new table's Parquet files."""

import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np
import pyarrow as pa
from pyarrow import compute

from lake.ducklake.arrow_files import ArrowFiles
from lake.loading.check import plain_rows
from lake.loading.check.batches import Batch, NotClean
from lake.loading.declare.tables import PROVENANCE, Stamp
from lake.loading.formats.csv.blocks import Blocks, in_parallel

_MOST_BYTES_LEFT = 64 * 2**20

_Split = tuple[Batch, Blocks, pa.RecordBatch | None, pa.RecordBatch]


@dataclass
class Written:
    rows: Counter[int] = field(default_factory=Counter)  # by position
    keys_rise: bool = True  # from each row to the next, so that none can repeat
    _last_key: list[pa.RecordBatch] = field(default_factory=list)

    def add(self, batch: Batch, rows: pa.RecordBatch) -> None:
        self.rows[batch.files[0].delivery.position] += len(rows)
        if self.keys_rise:
            keys = rows.select(batch.table.key)
            self.keys_rise = _rise(pa.Table.from_batches([*self._last_key, keys]))
            self._last_key = [keys[-1:]]


def write_plain_rows(
    files: ArrowFiles, batches: Sequence[Batch], columns: Sequence[str], stamp: Stamp
) -> Written:
    """A query on each batch then gives its other rows.

    It stops early when it finds few plain rows, since the others wait in memory.
    """
    written, bytes_left = Written(), 0

    def unread() -> Iterator[tuple[Batch, Blocks, bytes]]:
        for batch in batches:
            blocks = batch.files[0].blocks
            if blocks and {*batch.names} == {*columns} and plain_rows.can_have_plain_rows(batch):
                while bytes_left < _MOST_BYTES_LEFT and not files.is_full:
                    if not (block := next(blocks.unread, None)):
                        break
                    yield batch, blocks, block

    def split(task: tuple[Batch, Blocks, bytes]) -> _Split:
        batch, blocks, block = task
        plain, rest = plain_rows.split(batch, blocks.split(block))
        path = batch.files[0].delivery.file.path
        return batch, blocks, plain and _stamped(plain.select(columns), stamp, path), rest

    try:
        for batch, blocks, plain, rest in in_parallel(split, unread()):
            blocks.put_back(rest)
            # A column that was not decoded most likely has a fault, which should be told soon.
            bytes_left += _MOST_BYTES_LEFT if plain is None else rest.nbytes
            if plain:
                files.write(plain)
                written.add(batch, plain)
    except ValueError as error:
        raise NotClean(str(error)) from error
    return written


def _rise(keys: pa.Table) -> bool:
    kinds = (pa.types.is_integer, pa.types.is_string, pa.types.is_temporal)
    is_less = None
    for column in reversed(keys.columns):
        if not any(is_kind(column.type) for is_kind in kinds):
            return False
        before, after = column[:-1], column[1:]
        by_later_columns = is_less and compute.and_(compute.equal(before, after), is_less)
        is_less = compute.less(before, after)
        is_less = compute.or_(is_less, by_later_columns) if by_later_columns else is_less
    return is_less is not None and compute.all(is_less, min_count=0).as_py()


def _stamped(rows: pa.RecordBatch, stamp: Stamp, path: str) -> pa.RecordBatch:
    load_id = pa.scalar(uuid.UUID(stamp.load_id).bytes, pa.binary(16))
    provenance = (
        pa.ExtensionArray.from_storage(pa.uuid(), pa.repeat(load_id, len(rows))),
        pa.DictionaryArray.from_arrays(np.zeros(len(rows), np.int8), [path]),
        pa.repeat(datetime.fromisoformat(stamp.loaded_at), len(rows)),
    )
    return pa.record_batch([*rows.columns, *provenance], [*rows.column_names, *PROVENANCE])
