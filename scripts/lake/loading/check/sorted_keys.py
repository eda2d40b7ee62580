"""Proves that keys differ as their rows pass by, if the rows are sorted by the key's first column.

Exports often are, and this spares reading the whole table again to look for repeats.
"""

import pyarrow as pa
from pyarrow import compute

_MOST_CARRIED = 50_000
_KINDS = (pa.types.is_integer, pa.types.is_string, pa.types.is_temporal)


class SortedKeys:
    def __init__(self) -> None:
        self.are_distinct = True  # False only means that it is not known.
        self._last: list[pa.RecordBatch] = []  # the keys that share the highest first column

    def add(self, keys: pa.RecordBatch) -> None:
        """Takes the next rows' keys, which must have no nulls."""
        is_sortable = all(any(is_kind(kind) for is_kind in _KINDS) for kind in keys.schema.types)
        self.are_distinct &= is_sortable and keys.num_columns > 0
        if not self.are_distinct:
            return
        rows = pa.concat_batches([*self._last, keys])
        first = rows.column(0)
        self._last = [rows.filter(compute.equal(first, first[-1]))]
        is_sorted = not compute.greater(first[:-1], first[1:]).true_count
        self.are_distinct = is_sorted and len(self._last[0]) <= _MOST_CARRIED and _differ(rows)


def _differ(keys: pa.RecordBatch) -> bool:
    """Rows that are sorted by the whole key need no grouping."""
    is_less = pa.repeat(False, len(keys) - 1)
    for column in reversed(keys.columns):
        by_later_columns = compute.and_(compute.equal(column[:-1], column[1:]), is_less)
        is_less = compute.or_(compute.less(column[:-1], column[1:]), by_later_columns)
    if not is_less.false_count:
        return True
    groups = pa.table(keys).group_by(keys.column_names, use_threads=False).aggregate([])
    return len(groups) == len(keys)
