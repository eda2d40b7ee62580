"""The result of checking a table's files: typed rows, rejects and faults."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from lake.loading.faults import Fault
from lake.sql.quoting import ident

POSITION = "_lake_position"
UNDECLARED = "_lake_undeclared"
PACKING = {POSITION: "integer", UNDECLARED: "map(varchar, varchar)"}


@dataclass(frozen=True)
class Part:
    """A relation with `position`, then `columns` as `c0`, `c1`...; one row per key and file."""

    rows: str
    columns: tuple[str, ...]
    positions: tuple[int, ...]


@dataclass(frozen=True)
class Reject:
    position: int
    raw: str
    faults: tuple[Fault, ...]

    @property
    def place(self) -> tuple[int, int | None]:
        return self.position, self.faults[0].line


@dataclass
class Checked:
    parts: list[Part] = field(default_factory=list)
    rows_read: Counter[int] = field(default_factory=Counter)  # by position
    rejects: list[Reject] = field(default_factory=list)  # the first of the bad rows
    bad_rows: int = 0
    faults: list[Fault] = field(default_factory=list)  # of whole files
    notices: list[str] = field(default_factory=list)
    currencies: dict[int, dict[str, str]] = field(default_factory=dict)  # by position and column
    packed_table: str | None = None  # a lake table with all the good rows, and PACKING

    def rows(self, columns: Mapping[str, str]) -> str:
        """A relation of the good rows, with POSITION and `columns`, which gives each one's type."""
        selects = []
        for part in self.parts:
            places = {name: f"c{at}" for at, name in enumerate(part.columns)}
            listed = ", ".join(
                f"{places.get(name, 'null')}::{data_type} as {ident(name)}"
                for name, data_type in columns.items()
            )
            selects.append(f"select {listed}, position as {POSITION} from {part.rows}")
        return f"({' union all '.join(selects)})"
