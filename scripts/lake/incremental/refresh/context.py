"""What refreshes and test shortcuts work with during one run."""

from lake.incremental.link import Link
from lake.incremental.refresh.row_cache import RowCache
from lake.incremental.refresh.split import Splitter
from lake.incremental.staleness.build_state import BuildState
from lake.incremental.staleness.lake_changes import Write
from lake.incremental.staleness.timeline import Level
from lake.sql.parsing import Inspector, Relation

# Comparing this many rows takes no time, and keeps a table's changes small for its children.
SMALL_TABLE = 50_000


class Context:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.con = link.con
        self.nodes = BuildState(link)
        self.changes = self.nodes.changes
        self.inspector = Inspector(link.con, link.lake.alias)
        self.splitter = Splitter(self.inspector, self.nodes.view)
        self.cache = RowCache()

    def columns(self, relation: Relation) -> dict[str, str]:
        return self.splitter.columns(relation)

    def size_hint(self, relation: Relation) -> int:
        """A table's rows; for a view, those of the largest table under it."""
        if self.nodes.view(relation):
            reads = (read for read in self.nodes.makers[relation].reads if read.database)
            return max(map(self.size_hint, reads), default=0)
        [(count,)] = self.con.execute(f"select count(*) from {relation.sql}").fetchall()
        return int(count)

    def hides_row_places(self, table: Relation) -> bool:
        """Whether its own columns take the names by which DuckDB says where a row is stored."""
        return bool(self.columns(table).keys() & {"filename", "file_row_number", "rowid"})

    def wrote(self, relation: Relation, level: Level, changed_rows: str | None = None) -> None:
        """Records a write of this run's, and drops what was cached about the relation."""

        def is_outdated(cached: Relation) -> bool:
            under = self.nodes.sources(self.nodes.makers[cached]) if self.nodes.view(cached) else ()
            return relation in (cached, *under)

        self.changes.record_write(relation, Write(level, changed_rows))
        self.cache.forget_rows(is_outdated)
        if level == Level.SHAPE:
            self.splitter.forget_columns()
