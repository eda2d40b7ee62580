"""Which nodes are stale, and why, kept up to date as a run goes on."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from lake.incremental.link import Link
from lake.incremental.staleness.lake_changes import LakeChanges
from lake.incremental.staleness.node_state import NodeState, Recipe, load_states, save_states
from lake.incremental.staleness.timeline import Level, RelationChange
from lake.sql.parsing import Relation


class Staleness(NamedTuple):
    level: Level  # NONE if the node is up to date, ROWS if only the rows of its inputs changed
    reason: str = ""


class BuildState:
    def __init__(self, link: Link) -> None:
        self._link = link
        self.states = load_states(link.con, link.lake)
        self.changes = LakeChanges(link, self.states.values())
        # For each table or view that dbt has built, the node that built it.
        self.makers = {state.relation: state for state in self.states.values() if state.relation}
        self._finished: dict[str, int] = {}  # by node, how many relations were written by then

    def staleness(self, node_id: str, code: str) -> Staleness:
        state = self.states.get(node_id)
        if state is None:
            return Staleness(Level.SHAPE, "it has not run here before")
        if state.code != code:
            return Staleness(Level.SHAPE, "its code has changed")
        if not state.pure:
            return Staleness(Level.SHAPE, "it may depend on more than the lake's tables")
        if state.relation and self.own_change(state.relation, state).level:
            return Staleness(Level.SHAPE, "it was changed by hand, or its history has expired")
        levels = {read: self.level(read, state) for read in state.reads}
        most_changed = max(levels, key=levels.__getitem__, default=None)
        if most_changed and levels[most_changed] == Level.SHAPE:
            return Staleness(Level.SHAPE, f"{most_changed.name} was rebuilt or altered")
        if most_changed and levels[most_changed] == Level.ROWS and not state.view_sql:
            return Staleness(Level.ROWS, f"{most_changed.name} has other rows")
        # Only a test that passed is ever skipped.
        return (
            Staleness(Level.ROWS, "it warned last time") if state.warned else Staleness(Level.NONE)
        )

    def holds(self, state: NodeState) -> bool:
        """Whether a model has just the rows that its SQL would give now, or a test would pass."""
        if state.node_id not in self._finished:
            return self.staleness(state.node_id, state.code).level == Level.NONE
        return state.pure and not (state.warned or self._ran_too_soon(state))

    def has_steady_inputs(self, state: NodeState) -> bool:
        """Whether it would read the same rows again, which a view of the outside world may not."""
        return all(self.is_table(read) or self.is_pure_view(read) for read in self.sources(state))

    def is_settled(self, codes: Mapping[str, str]) -> bool:
        """Whether these nodes will all be up to date once this run is published."""
        states = [self.states.get(node_id) for node_id in codes]
        return all(
            state and state.code == code and self.holds(state) and self.has_steady_inputs(state)
            for state, code in zip(states, codes.values(), strict=True)
        )

    def view(self, relation: Relation) -> Recipe | None:
        """How dbt made a relation, if it made it as a view."""
        maker = self.makers.get(relation)
        return maker.recipe if maker and maker.view_sql else None

    def is_table(self, relation: Relation) -> bool:
        if relation in self.changes.written:
            maker = self.makers.get(relation)
            is_seed_or_snapshot = maker and not maker.node_id.startswith("model.")
            return bool(is_seed_or_snapshot or (maker and maker.recipe.kind == "table"))
        return self.changes.is_committed(relation)

    def is_pure_view(self, relation: Relation) -> bool:
        """Whether it is a view just as dbt made it, and so has known inputs."""
        view = self.makers.get(relation)
        if not (view and view.view_sql and view.pure):
            return False
        return view.node_id in self._finished or not self.own_change(relation, view).level

    def level(self, relation: Relation, reader: NodeState) -> Level:
        """How a relation has changed since `reader` last ran, looking through views."""
        level = self.own_change(relation, reader).level
        if write := self.changes.written.get(relation):
            level = max(level, write.level)
        if level == Level.SHAPE or not self.changes.was_view(relation):
            return level
        if not self.is_pure_view(relation):
            return Level.SHAPE
        reads = self.makers[relation].reads
        return max((self.level(read, reader) for read in reads), default=level)

    def own_change(self, relation: Relation, reader: NodeState) -> RelationChange:
        """What was committed to the relation itself since `reader` last ran."""
        return self.changes.since(relation, reader, is_built=relation in self.makers)

    def sources(self, state: NodeState) -> Iterator[Relation]:
        """All that a node reads, directly or through views."""
        for read in state.reads:
            yield read
            if self.view(read):
                yield from self.sources(self.makers[read])

    def finished(self, state: NodeState) -> None:
        self.states[state.node_id] = state
        self._finished[state.node_id] = len(self.changes.written)
        if state.relation:
            self.makers[state.relation] = state

    def forget(self, node_id: str) -> None:
        if (state := self.states.pop(node_id, None)) and state.relation:
            self.makers.pop(state.relation, None)

    def save(self, run: str, codes: Mapping[str, str] | None) -> None:
        """Records every node's state. If given, `codes` has all the nodes that still exist."""
        marks, kept = self.changes.marks(), []
        for node_id, state in self.states.items():
            if node_id in self._finished:
                if not self._ran_too_soon(state):
                    kept.append(replace(state, run=run, marks=marks))
            elif codes is None or node_id in codes:
                kept.append(replace(state, run=run, marks=marks) if self.holds(state) else state)
        save_states(self._link.con, self._link.lake, kept)

    def _ran_too_soon(self, state: NodeState) -> bool:
        """A node that names a table without ref() can run before that table is built."""
        written_later = set(list(self.changes.written)[self._finished[state.node_id] :])
        return not state.view_sql and bool(written_later & set(self.sources(state)))
