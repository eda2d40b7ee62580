"""Knows, during one run, which nodes are stale and which rows made them so."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from lake.building.queries import Inspector, Relation
from lake.building.splitting import Split, Splitter
from lake.building.state import NodeState, load_states, save_states
from lake.building.timeline import Change, Level, Timeline
from lake.connection import Connection
from lake.settings import Lake
from lake.sql import ident, literals


class Tracker:
    def __init__(self, con: Connection, lake: Lake, lakes: Sequence[Lake]) -> None:
        """`lake` is the one being built; `lakes` are all that are attached."""
        self.con = con
        self.lake = lake
        self.inspector = Inspector(con)
        self.splitter = Splitter(self.inspector, self._view_sql)
        self.states = load_states(con, lake)
        self._timelines = {each.alias: Timeline(con, each, self._oldest(each)) for each in lakes}
        self._makers = {state.relation: state for state in self.states.values() if state.relation}
        # The change feed shows only what is committed, so this run's own changes are kept here:
        # a temporary table of the rows that came and went, or None for a relation made anew.
        self._written: dict[Relation, str | None] = {}
        self._finished: dict[str, int] = {}  # by node, how many relations were written by then

    @property
    def relations(self) -> set[Relation]:
        """What existed when the run began."""
        return {name for timeline in self._timelines.values() for name in timeline.relations}

    def staleness(self, node_id: str, code: str) -> Level:
        """NONE if the node is up to date, ROWS if only rows of its inputs have changed."""
        state = self.states.get(node_id)
        if state is None or state.code != code or not state.pure:
            return Level.SHAPE
        if state.relation and self._own_change(state.relation, state).level:
            return Level.SHAPE  # Somebody else has edited it.
        level = max((self._level(read, state) for read in state.reads), default=Level.NONE)
        return Level.NONE if state.view_sql and level == Level.ROWS else level

    def changed_keys(self, node_id: str, split: Split) -> str | None:
        """A select of every key whose input rows may have changed, or None if that is unknown."""
        state = self.states[node_id]
        if any(self._level(relation, state) for relation in split.whole_inputs()):
            return None
        selects = []
        for relation, key in split.leaves():
            if self._level(relation, state):
                sources = [] if self._view_sql(relation) else self._changed_rows(relation, state)
                if not sources:
                    return None
                selects += [f"select {ident(key)} from {source}" for source in sources]
        return " union all ".join(selects) or None

    def size_hint(self, relation: Relation) -> int:
        """A table's rows; for a view, those of the largest table under it. No rows are read."""
        if self._view_sql(relation):
            reads = (read for read in self._makers[relation].reads if read.database)
            return max(map(self.size_hint, reads), default=0)
        [(count,)] = self.con.execute(f"select count(*) from {relation.sql}").fetchall()
        return int(count)

    def wrote(self, relation: Relation, changed_rows: str | None = None) -> None:
        self._written[relation] = changed_rows

    def finished(self, state: NodeState) -> None:
        self.states[state.node_id] = state
        self._finished[state.node_id] = len(self._written)
        if state.relation:
            self._makers[state.relation] = state

    def forget(self, node_id: str) -> None:
        if (state := self.states.pop(node_id, None)) and state.relation:
            self._makers.pop(state.relation, None)

    def save(self, run: str, codes: Mapping[str, str]) -> None:
        """Records the state of the nodes in `codes`, which are all that the project has."""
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
            elif node_id in codes:
                is_current = self.staleness(node_id, state.code) == Level.NONE
                kept.append(replace(state, run=run, marks=marks) if is_current else state)
        save_states(self.con, self.lake, kept)

    def _level(self, relation: Relation, reader: NodeState) -> Level:
        """How a relation has changed since `reader` last ran, looking through views."""
        level = self._own_change(relation, reader).level
        if relation in self._written:
            level = max(level, Level.ROWS if self._written[relation] else Level.SHAPE)
        if level == Level.SHAPE or not self._timelines[relation.database].is_view(relation):
            return level
        view = self._makers.get(relation)
        # Only a view that is as dbt made it has known inputs.
        if not (view and view.view_sql and view.pure) or self._own_change(relation, view).level:
            return Level.SHAPE
        return max((self._level(read, reader) for read in view.reads), default=level)

    def _own_change(self, relation: Relation, reader: NodeState) -> Change:
        mark = reader.marks.get(relation.database)
        if mark is None or relation.database not in self._timelines:
            return Change(Level.SHAPE)
        return self._timelines[relation.database].since(
            relation, mark, reader.run, written_by_run=relation in self._makers
        )

    def _changed_rows(self, table: Relation, reader: NodeState) -> list[str]:
        """Relations that hold every row that came or went; none if they are unknown."""
        change = self._own_change(table, reader)
        if change.level and not change.feed:
            return []
        sources = [rows] if (rows := self._written.get(table)) else []
        if change.feed:
            arguments = literals([*table, *change.feed])
            sources += [
                f"ducklake_table_{side}({arguments})" for side in ("insertions", "deletions")
            ]
        return sources

    def _sources(self, state: NodeState) -> Iterator[Relation]:
        for read in state.reads:
            yield read
            if self._view_sql(read):
                yield from self._sources(self._makers[read])

    def _view_sql(self, relation: Relation) -> str | None:
        return self._makers[relation].view_sql if relation in self._makers else None

    def _oldest(self, lake: Lake) -> int | None:
        marks = (state.marks.get(lake.alias) for state in self.states.values())
        return min((mark[0] for mark in marks if mark), default=None)
