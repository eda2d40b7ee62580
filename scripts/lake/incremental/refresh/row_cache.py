"""What one run has found out about rows, and the temporary tables that hold it."""

import itertools
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from lake.sql.parsing import Relation

if TYPE_CHECKING:
    from lake.incremental.refresh.key_set import Keys

_numbers = itertools.count()


def new_table() -> str:
    return f"temp.main._lake_{next(_numbers)}"


@dataclass
class Scratch:
    copies: dict[Relation, str] = field(default_factory=dict)  # each a "table" or a "view"
    feeds: dict[tuple[Relation, tuple[int, int], str], str | None] = field(default_factory=dict)
    # By table and column: some keys, and a quick relation with all the table's rows for them.
    known: dict[tuple[Relation, str], tuple["Keys", str]] = field(default_factory=dict)
    repetitive: set[tuple[Relation, str]] = field(default_factory=set)  # many rows for each value

    def copy(self) -> "Scratch":
        return Scratch(dict(self.copies), dict(self.feeds), dict(self.known), self.repetitive)
