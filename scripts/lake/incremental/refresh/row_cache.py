"""What one run has found out about rows, so that the next model or test need not look again."""

from dataclasses import dataclass, field, fields
from typing import NamedTuple

from lake.incremental.refresh.key_set import Keys
from lake.sql.expressions import Expression
from lake.sql.parsing import Relation


class KnownRows(NamedTuple):
    keys: Keys
    rows: str  # a quick select of all the table's rows that have those keys
    columns: frozenset[str]  # of that select


@dataclass
class RowCache:
    copies: dict[Relation, str] = field(default_factory=dict)  # each a "table" or a "view"
    # By table and range of snapshots: its changed rows, or None if they are too many.
    feeds: dict[tuple[Relation, tuple[int, int]], str | None] = field(default_factory=dict)
    known: dict[tuple[Relation, Expression], KnownRows] = field(default_factory=dict)  # by key
    sizes: dict[Relation, int] = field(default_factory=dict)
    # By ledger: the table, key and id of each load.
    merges: dict[Relation, set[tuple[str, ...]]] = field(default_factory=dict)

    def forget(self, table: Relation) -> None:
        self.known = {at: rows for at, rows in self.known.items() if at[0] != table}
        self.sizes.pop(table, None)

    def copy(self) -> "RowCache":
        """To return to after a rollback, which drops the temporary tables made since."""
        return RowCache(*(dict(getattr(self, each.name)) for each in fields(self)))
