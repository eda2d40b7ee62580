"""What has happened to tables and views: in the lakes' history, and so far in this run."""

from collections.abc import Collection
from dataclasses import dataclass

from lake.incremental.link import Link
from lake.incremental.staleness.node_state import NodeState
from lake.incremental.staleness.timeline import Level, Mark, RelationChange, Timeline
from lake.settings import Lake
from lake.sql.parsing import Relation


@dataclass(frozen=True)
class Write:
    level: Level
    changed_rows: str | None = None  # a temporary table of the rows that came and went, if known


class LakeChanges:
    def __init__(self, link: Link, states: Collection[NodeState]) -> None:
        """Reads each lake's history, back to the oldest snapshot that one of `states` ran on."""
        self._link = link
        self._timelines = {
            lake.alias: Timeline(link.con, lake, _oldest_snapshot(lake, states))
            for lake in link.attached
        }
        # What existed when the run began.
        self.existing = {name for each in self._timelines.values() for name in each.relations}
        # DuckLake's change feed shows only what is committed, so this run's writes are kept here.
        self.written: dict[Relation, Write] = {}

    def record_write(self, relation: Relation, write: Write) -> None:
        if earlier := self.written.get(relation):  # Neither write's rows are the whole change.
            write = Write(max(earlier.level, write.level))
        self.written[relation] = write

    def created_in(self, relation: Relation) -> int:
        """The snapshot that made a relation which existed when the run began."""
        return self._timelines[relation.database].relations[relation][1]

    def was_view(self, relation: Relation) -> bool:
        """Whether it was a view when the run began."""
        return self._timelines[relation.database].is_view(relation)

    def is_committed(self, relation: Relation) -> bool:
        """Whether it is a table that other connections see just as this run does."""
        is_untouched = relation in self.existing and relation not in self.written
        return is_untouched and not self.was_view(relation)

    def size_hint(self, table: Relation) -> int:
        """About how many rows it has now."""
        if self.is_committed(table):
            return self._timelines[table.database].size_hint(table)
        [(count,)] = self._link.con.execute(f"select count(*) from {table.sql}").fetchall()
        return int(count)

    def since(self, relation: Relation, reader: NodeState, *, is_built: bool) -> RelationChange:
        """What was committed to a relation after `reader` last ran. `is_built` if dbt builds it."""
        mark = reader.marks.get(relation.database)
        if mark is None or relation.database not in self._timelines:
            return RelationChange(Level.SHAPE)
        return self._timelines[relation.database].since(
            relation, mark, reader.run, written_by_run=is_built
        )

    def loads_into(self, table: Relation, since: NodeState | None) -> set[str] | None:
        """The loads that changed a table since a node ran, or ever. None if anything else did."""
        if not self.is_committed(table):
            return None
        after = since.marks[table.database][0] if since else None
        return self._timelines[table.database].loads_into(table, after)

    def marks(self) -> dict[str, Mark]:
        """By database, the snapshot that this run's nodes have read."""
        marks = {alias: timeline.mark for alias, timeline in self._timelines.items()}
        lake = self._link.lake
        if not lake.is_prod:  # A sandbox commits node by node, so it has moved on.
            marks[lake.alias] = Timeline(self._link.con, lake, None).mark
        return marks


def _oldest_snapshot(lake: Lake, states: Collection[NodeState]) -> int:
    marks = (state.marks.get(lake.alias) for state in states)
    return min((mark[0] for mark in marks if mark), default=0)
