"""Picks out the rows of a large file's block that need no SQL: the check would pass them unchanged.

A row with anything that `Batch.clean_rows` looks at more closely is left to that query.
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np
import pyarrow as pa
from pyarrow import compute

from lake.ducklake.arrow_files import LONGEST_TEXT
from lake.loading.check.batches import Batch
from lake.loading.formats.csv import totals
from lake.loading.formats.csv.decoding import Texts, apart_from


def can_have_plain_rows(batch: Batch) -> bool:
    """In a file with only text, a repeated header would look like any other row."""
    columns, decoded = batch.fields.values(), batch.layout.decoded
    return bool(decoded) and all(
        at in decoded or column.data_type == "varchar" for at, column in enumerate(columns)
    )


def split(batch: Batch, block: pa.RecordBatch) -> tuple[pa.RecordBatch | None, pa.RecordBatch]:
    """The plain rows under their columns' names, and the rest of the block.

    The first is None if a column of the block was not decoded.
    """
    decoded, required = batch.layout.decoded, batch.table.never_empty
    if len(block) and not all(block[f"f{at}"].null_count for at in decoded):
        return None, block
    columns = {}
    # Each of these marks some rows for SQL. A row with no number or date may be a blank one.
    doubts = [reduce(compute.and_, (block[f"u{at}"].is_null() for at in decoded))]
    for at, column in enumerate(batch.fields.values()):
        if at in decoded:
            columns[column.name] = block[f"u{at}"]
        else:
            words = [word.strip() for word in column.spelling.null_values]
            texts = Texts(apart_from(words, block[f"f{at}"])[0])
            labels = totals.LABEL_SIGNS if at < totals.LABEL_FIELDS else ()
            doubts += _doubts(texts, ['="', "\n", *words, *labels], column.name in required)
            columns[column.name] = texts.parsed(pa.string(), texts.characters)
    doubts += (columns[name].is_null() for name in required)
    needs_sql, plain = reduce(compute.or_, doubts), pa.record_batch(columns)
    if not needs_sql.true_count:
        return plain, block[:0]
    return plain.filter(compute.invert(needs_sql)), block.filter(needs_sql)


def _doubts(texts: Texts, signs: list[str], is_required: bool) -> Iterator[pa.Array]:
    """Marks the values that are long, hold one of the signs, or may be a required one's spaces."""
    if texts.lengths.max(initial=0) > LONGEST_TEXT:
        yield pa.array(texts.lengths > LONGEST_TEXT)
    if is_required and texts.filled:
        yield pa.array(texts.characters.take(texts.ends - texts.lengths, mode="clip") < ord("!"))
    characters = texts.characters.tobytes()
    for sign in map(str.encode, filter(None, signs)):
        # Looking for one byte takes a tenth of the time.
        if all(byte in characters for byte in sign):
            size = max(len(characters) - len(sign) + 1, 0)
            matches = (texts.characters[at : at + size] == byte for at, byte in enumerate(sign))
            found = np.zeros(texts.count, np.bool_)
            places = np.flatnonzero(reduce(np.logical_and, matches))
            found[texts.ends.searchsorted(places, "right")] = True
            yield pa.array(found)
