"""Knows, during one run, which nodes are stale and which rows made them so."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from lake.building.link import Link
from lake.building.queries import Inspector, Relation
from lake.building.splitting import Split, Splitter
from lake.building.state import NodeState, load_states, save_states
from lake.building.timeline import Change, Level, Timeline
from lake.settings import Lake
from lake.sql import ident, literals

# Comparing this many rows takes no time, and keeps a table's changes small for its children.
SMALL_TABLE = 50_000
# Once more than this share of a large input has changed, starting afresh is quicker.
_LARGEST_PATCH = 0.2


class Tracker:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.con = con = link.con
        self.lake = lake = link.lake
        self.inspector = Inspector(con)
        self.splitter = Splitter(self.inspector, self.view_sql)
        self.states = load_states(con, lake)
        self._timelines = {
            each.alias: Timeline(con, each, self._oldest(each)) for each in link.attached
        }
        self._makers = {state.relation: state for state in self.states.values() if state.relation}
        # The change feed shows only what is committed, so this run's own changes are kept here,
        # if possible with a temporary table of the rows that came and went.
        self._written: dict[Relation, tuple[Level, str | None]] = {}
        self._finished: dict[str, int] = {}  # by node, how many relations were written by then
        self.copied: set[Relation] = set()  # views with a temporary copy
        self._feeds: dict[tuple[Relation, tuple[int, int], str], str | None] = {}

    @property
    def relations(self) -> set[Relation]:
        """What existed when the run began."""
        return {name for timeline in self._timelines.values() for name in timeline.relations}

    def staleness(self, node_id: str, code: str) -> Level:
        """NONE if the node is up to date, ROWS if no more than the rows of its inputs changed."""
        state = self.states.get(node_id)
        if state is None or state.code != code or not state.pure:
            return Level.SHAPE
        if state.relation and self._own_change(state.relation, state).level:
            return Level.SHAPE  # Somebody else has edited it.
        level = max((self._level(read, state) for read in state.reads), default=Level.NONE)
        if state.warned:  # Only a test that passed is ever skipped.
            return max(level, Level.ROWS)
        return Level.NONE if state.view_sql and level == Level.ROWS else level

    def changed_keys(self, node_id: str, split: Split) -> str | None:
        """A select of every key whose input rows may have changed; None if unknown or too many."""
        state = self.states[node_id]
        if any(self._level(relation, state) for relation in split.whole_inputs()):
            return None
        selects = [self.changed_values(node_id, *leaf) for leaf in split.leaves()]
        return None if None in selects else " union all ".join(map(str, selects))

    def changed_values(self, node_id: str, relation: Relation, column: str) -> str | None:
        """A select of `column` in every row that came or went; None if unknown or too many."""
        state = self.states[node_id]
        selects = [f"(select {ident(column)} from {relation.sql} limit 0)"]
        if not self._level(relation, state):
            return selects[0]
        if self.view_sql(relation):
            return None
        committed = self._own_change(relation, state)
        sources = [self._written[relation][1]] if relation in self._written else []
        if committed.level:
            sources.append(committed.feed and self._feed(relation, committed.feed, column))
        if None in sources:
            return None
        return " union all ".join(f"select {ident(column)} from {source}" for source in sources)

    def size_hint(self, relation: Relation) -> int:
        """A table's rows; for a view, those of the largest table under it."""
        if self.view_sql(relation):
            reads = (read for read in self._makers[relation].reads if read.database)
            return max(map(self.size_hint, reads), default=0)
        [(count,)] = self.con.execute(f"select count(*) from {relation.sql}").fetchall()
        return int(count)

    def maker(self, relation: Relation) -> NodeState:
        return self._makers[relation]

    def view_sql(self, relation: Relation) -> str | None:
        return self._makers[relation].view_sql if relation in self._makers else None

    def is_committed(self, relation: Relation) -> bool:
        """Whether it is a table that other connections see just as this run does."""
        is_untouched = relation in self.relations and relation not in self._written
        return is_untouched and not self.is_view(relation)

    def is_pure_view(self, relation: Relation) -> bool:
        """Whether it is a view just as dbt made it, and so has known inputs."""
        view = self._makers.get(relation)
        if not (view and view.view_sql and view.pure):
            return False
        return view.node_id in self._finished or not self._own_change(relation, view).level

    def hides_row_places(self, table: Relation) -> bool:
        """Whether its own columns take the names by which DuckDB says where a row is stored."""
        names = set(map(str.lower, self.inspector.columns(table.sql)))
        return bool(names & {"filename", "file_row_number"})

    def loads_into(self, table: Relation, node_id: str | None) -> set[str] | None:
        """The loads that changed a table since a node ran, or ever. None if anything else did."""
        if not self.is_committed(table):
            return None
        after = self.states[node_id].marks[table.database][0] if node_id else None
        return self._timelines[table.database].loads_into(table, after)

    def is_view(self, relation: Relation) -> bool:
        """As it was when the run began."""
        return self._timelines[relation.database].is_view(relation)

    def wrote(self, relation: Relation, level: Level, changed_rows: str | None = None) -> None:
        self._written[relation] = level, changed_rows
        if level == Level.SHAPE:
            self.splitter.forget_columns()

    def finished(self, state: NodeState) -> None:
        self.states[state.node_id] = state
        self._finished[state.node_id] = len(self._written)
        if state.relation:
            self._makers[state.relation] = state

    def forget(self, node_id: str) -> None:
        if (state := self.states.pop(node_id, None)) and state.relation:
            self._makers.pop(state.relation, None)

    def save(self, run: str, codes: Mapping[str, str] | None) -> None:
        """Records every node's state. If given, `codes` has all the nodes that still exist."""
        marks = {alias: timeline.mark for alias, timeline in self._timelines.items()}
        if not self.lake.is_prod:  # A sandbox commits node by node, so it has moved on.
            marks[self.lake.alias] = Timeline(self.con, self.lake, None).mark
        kept = []
        for node_id, state in self.states.items():
            if node_id in self._finished:
                # A node that names a table without ref() can run before that table is built.
                written_later = set(list(self._written)[self._finished[node_id] :])
                if state.view_sql or not written_later & set(self._sources(state)):
                    kept.append(replace(state, run=run, marks=marks))
            elif codes is None or node_id in codes:
                is_current = self.staleness(node_id, state.code) == Level.NONE
                kept.append(replace(state, run=run, marks=marks) if is_current else state)
        save_states(self.con, self.lake, kept)

    def _level(self, relation: Relation, reader: NodeState) -> Level:
        """How a relation has changed since `reader` last ran, looking through views."""
        level = self._own_change(relation, reader).level
        if relation in self._written:
            level = max(level, self._written[relation][0])
        if level == Level.SHAPE or not self.is_view(relation):
            return level
        if not self.is_pure_view(relation):
            return Level.SHAPE
        reads = self._makers[relation].reads
        return max((self._level(read, reader) for read in reads), default=level)

    def _own_change(self, relation: Relation, reader: NodeState) -> Change:
        mark = reader.marks.get(relation.database)
        if mark is None or relation.database not in self._timelines:
            return Change(Level.SHAPE)
        return self._timelines[relation.database].since(
            relation, mark, reader.run, written_by_run=relation in self._makers
        )

    def _feed(self, table: Relation, snapshots: tuple[int, int], column: str) -> str | None:
        """One column of the change feed, kept because deletions cost a scan each time."""
        key = table, snapshots, column
        if key not in self._feeds:
            name = f"temp.main._lake_feed_{len(self._feeds)}"
            most = int(max(SMALL_TABLE, self.size_hint(table) * _LARGEST_PATCH))
            sides = " union all ".join(
                f"select {ident(column)} from ducklake_table_{side}({literals(table + snapshots)})"
                for side in ("insertions", "deletions")
            )
            kept = self.con.execute(f"create or replace temp table {name} as {sides} limit {most}")
            self._feeds[key] = None if kept.fetchall() == [(most,)] else name
        return self._feeds[key]

    def forget_temporary_tables(self) -> None:
        """For after a rollback, which drops them."""
        self._feeds.clear()
        self.copied.clear()

    def _sources(self, state: NodeState) -> Iterator[Relation]:
        for read in state.reads:
            yield read
            if self.view_sql(read):
                yield from self._sources(self._makers[read])

    def _oldest(self, lake: Lake) -> int:
        marks = (state.marks.get(lake.alias) for state in self.states.values())
        return min((mark[0] for mark in marks if mark), default=0)
