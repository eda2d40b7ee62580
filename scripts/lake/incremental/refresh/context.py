"""What refreshes and test shortcuts work with during one run."""

from collections.abc import Iterable

from lake.incremental.link import Link
from lake.incremental.refresh.row_cache import RowCache
from lake.incremental.refresh.split import Splitter
from lake.incremental.staleness.build_state import BuildState
from lake.incremental.staleness.lake_changes import Write
from lake.incremental.staleness.timeline import Level
from lake.sql.binder import Binder
from lake.sql.parsing import Inspector, Relation, folded
from lake.sql.planner import Planner

# Reading this many rows takes less time than working out which of them are needed.
SMALL_TABLE = 50_000


class Context:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.con = link.con
        self.nodes = BuildState(link)
        self.changes = self.nodes.changes
        self.inspector = Inspector(link.con, link.lake.alias)
        self.binder = Binder(self.inspector)
        self.planner = Planner(self.binder, self.columns, self._view_sql)
        self.splitter = Splitter(Planner(self.binder, self.columns), self.nodes.view)
        self.cache = RowCache()
        self._columns: dict[Relation, dict[str, str]] = {}

    def columns(self, relation: Relation) -> dict[str, str]:
        """Types, by lower-case name."""
        if relation not in self._columns:
            found = self.inspector.columns(relation.sql).items()
            self._columns[relation] = {folded(name): kind for name, kind in found}
        return self._columns[relation]

    def size_hint(self, relation: Relation) -> int:
        """About how many rows a table has; for a view, those of the largest table under it."""
        if self.nodes.view(relation):
            reads = (read for read in self.nodes.makers[relation].reads if read.database)
            return max(map(self.size_hint, reads), default=0)
        if relation not in self.cache.sizes:
            self.cache.sizes[relation] = self.changes.size_hint(relation)
        return self.cache.sizes[relation]

    def is_large(self, relations: Iterable[Relation], times: int = 1) -> bool:
        """Whether any of them has more rows than that many small tables."""
        sizes = (self.size_hint(each) for each in relations if each.database)
        return any(size > SMALL_TABLE * times for size in sizes)

    def hides_row_places(self, table: Relation) -> bool:
        """Whether its own columns take the names by which DuckDB says where a row is stored."""
        return bool(self.columns(table).keys() & {"filename", "file_row_number", "rowid"})

    def wrote(self, relation: Relation, level: Level, changed_rows: str | None = None) -> None:
        """Records a write of this run's, and drops what was cached about the relation."""
        self.changes.record_write(relation, Write(level, changed_rows))
        self.cache.forget(relation)
        if level == Level.SHAPE:
            self._columns.clear()
            self.planner.forget()
            self.splitter.planner.forget()

    def _view_sql(self, relation: Relation) -> str | None:
        sql = self.nodes.is_pure_view(relation) and self.nodes.makers[relation].view_sql
        return sql if sql and self.inspector.survives_printing(sql) else None
