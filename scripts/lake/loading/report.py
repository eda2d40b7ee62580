"""What a load did, or would do."""

from dataclasses import dataclass, field

from lake.loading.declare.tables import LandingTable

ALREADY_LOADED = "already loaded"


@dataclass
class Counts:
    """`read` always equals `added + changed + unchanged + rejected`."""

    read: int = 0
    added: int = 0
    changed: int = 0
    unchanged: int = 0
    rejected: int = 0
    removed: int = 0


@dataclass
class TableReport:
    table: LandingTable
    landed: dict[str, Counts] = field(default_factory=dict)  # by path
    skipped: dict[str, str] = field(default_factory=dict)  # why, by path

    @property
    def rows(self) -> Counts:
        columns = zip(*(vars(counts).values() for counts in self.landed.values()), strict=True)
        return Counts(*map(sum, columns))


@dataclass
class LoadReport:
    load_id: str
    dry_run: bool
    tables: list[TableReport] = field(default_factory=list)
    unmatched: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    snapshot: int | None = None  # None when nothing was committed
