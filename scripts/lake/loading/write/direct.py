"""Writes the plain rows of large CSV files straight into a new table's Parquet files."""

import uuid
from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np
import pyarrow as pa

from lake.ducklake.arrow_files import ArrowFiles
from lake.loading.check import plain_rows
from lake.loading.check.batches import Batch, NotClean
from lake.loading.check.sorted_keys import SortedKeys
from lake.loading.declare.tables import PROVENANCE, Stamp
from lake.loading.formats.csv.blocks import Block, Blocks, in_parallel

_MOST_BYTES_LEFT = 64 * 2**20

_Split = tuple[Batch, Blocks, pa.RecordBatch | None, pa.RecordBatch]


def write_plain_rows(
    files: ArrowFiles, batches: Sequence[Batch], columns: Sequence[str], stamp: Stamp
) -> tuple[int, bool]:
    """Returns how many it wrote, and whether their keys surely differ.

    A query on each batch then gives its other rows. Those wait in memory, so this stops early
    if there are many.
    """
    written, bytes_left, keys = 0, 0, SortedKeys()

    def unread() -> Iterator[tuple[Batch, Blocks, Block]]:
        for batch in batches:
            blocks = None if batch.files[0].delivery.rows_before else batch.blocks
            if blocks and {*batch.names} == {*columns} and plain_rows.can_have_plain_rows(batch):
                while bytes_left < _MOST_BYTES_LEFT and not files.is_full:
                    if not (block := next(blocks.unread, None)):
                        break
                    yield batch, blocks, block

    def split(task: tuple[Batch, Blocks, Block]) -> _Split:
        batch, blocks, block = task
        plain, rest = plain_rows.split(batch, blocks.split(block))
        path = batch.files[block.file_index].delivery.file.path
        return batch, blocks, plain and _stamped(plain.select(columns), stamp, path), rest

    try:
        for batch, blocks, plain, rest in in_parallel(split, unread()):
            blocks.put_back(rest)
            # A column that was not decoded most likely has a fault, which should be told soon.
            bytes_left += _MOST_BYTES_LEFT if plain is None else rest.nbytes
            if plain:
                files.write(plain)
                keys.add(plain.select(batch.table.key))
                written += len(plain)
    except ValueError as error:
        raise NotClean(str(error)) from error
    return written, keys.are_distinct


def _stamped(rows: pa.RecordBatch, stamp: Stamp, path: str) -> pa.RecordBatch:
    load_id = pa.scalar(uuid.UUID(stamp.load_id).bytes, pa.binary(16))
    provenance = (
        pa.ExtensionArray.from_storage(pa.uuid(), pa.repeat(load_id, len(rows))),
        pa.DictionaryArray.from_arrays(np.zeros(len(rows), np.int8), [path]),
        pa.repeat(datetime.fromisoformat(stamp.loaded_at), len(rows)),
    )
    return pa.record_batch([*rows.columns, *provenance], [*rows.column_names, *PROVENANCE])
