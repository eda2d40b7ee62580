"""What one run has found out about rows, so that the next model or test need not look again."""

from collections.abc import Callable
from dataclasses import dataclass, field

from lake.incremental.refresh.key_set import Keys
from lake.sql.parsing import Relation


@dataclass
class RowCache:
    copies: dict[Relation, str] = field(default_factory=dict)  # each a "table" or a "view"
    feeds: dict[tuple[Relation, tuple[int, int], str], str | None] = field(default_factory=dict)
    # By table and column: some keys, and a quick relation with all the table's rows for them.
    known: dict[tuple[Relation, str], tuple[Keys, str]] = field(default_factory=dict)
    repetitive: set[tuple[Relation, str]] = field(default_factory=set)  # many rows for each value
    merges: dict[Relation, set[tuple[str, ...]]] = field(default_factory=dict)  # by ledger

    def remember_rows(self, relation: Relation, column: str, keys: Keys, rows: str) -> None:
        """`rows` has every row of `relation` whose `column` is one of `keys`."""
        self.known[relation, column] = keys, rows

    def forget_rows(self, is_outdated: Callable[[Relation], bool]) -> None:
        for place in [place for place in self.known if is_outdated(place[0])]:
            del self.known[place]

    def copy(self) -> "RowCache":
        """To return to after a rollback, which drops the temporary tables made since."""
        copied = dict(self.copies), dict(self.feeds), dict(self.known)
        return RowCache(*copied, self.repetitive, self.merges)
