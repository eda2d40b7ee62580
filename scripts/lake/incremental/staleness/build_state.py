"""Which nodes are stale, and why, kept up to date as a run goes on."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from lake.incremental.link import Link
from lake.incremental.staleness.lake_changes import LakeChanges
from lake.incremental.staleness.node_state import NodeState, Recipe, load_with_orphans, save_states
from lake.incremental.staleness.timeline import Level, RelationChange
from lake.settings import Lake
from lake.sql.parsing import Relation


class Staleness(NamedTuple):
    level: Level  # NONE if the node is up to date, ROWS if only the rows of its inputs changed
    reason: str = ""


class BuildState:
    def __init__(self, link: Link, lake: Lake | None = None) -> None:
        """The nodes of `lake`, which is by default the one that the run writes."""
        self._link = link
        self.states, orphans = load_with_orphans(link.con, lake or link.lake)
        # The tables and views that a build once made, and that no node builds now.
        self.orphans = {state.relation: state for state in orphans if state.relation}
        # What was written by anything but the node that builds it, such as a hook.
        self.side_writes: set[Relation] = set()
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
            return Staleness(Level.SHAPE, state.impurity or "it reads more than the lake's tables")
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
        is_unsure = self._ran_too_soon(state) or self._side_write_under(state)
        return state.pure and not (state.warned or is_unsure)

    def has_steady_inputs(self, state: NodeState) -> bool:
        """Whether its inputs change only with a commit. A view that reads a file does not."""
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
            kinds = ("table", "incremental", "seed", "snapshot")
            return bool(maker and maker.materialized in kinds)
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
        before = self.states.get(state.node_id)
        if before and before.relation != state.relation:  # It has another alias or schema.
            self._orphan(before)
        self.states[state.node_id] = state
        self._finished[state.node_id] = len(self.changes.written)
        if state.relation:
            self.makers[state.relation] = state
            self.orphans.pop(state.relation, None)

    def failed(self, node_id: str) -> None:
        """The node must run next time. Its table, if it has one, is still known as a build's."""
        if (state := self.states.pop(node_id, None)) and state.relation:
            unsure = _impure(state, "it failed last time")
            self.states[node_id] = self.makers[state.relation] = unsure

    def keep_only(self, node_ids: Collection[str]) -> None:
        """Forgets the nodes that have left the project. Their tables and views become orphans."""
        for node_id in self.states.keys() - node_ids:
            self._orphan(self.states.pop(node_id))

    def save(self, run: str) -> None:
        """Records every node's state, in the open transaction."""
        marks, kept = self.changes.marks(), []
        for node_id, state in self.states.items():
            if written := self._side_write_under(state):
                # The history will not say whether the node ran before that write or after it.
                state = _impure(state, f"a hook or a macro wrote to {written.name}")
            elif node_id in self._finished and self._ran_too_soon(state):
                state = _impure(state, "it ran before a table that it reads without ref()")
            is_current = node_id in self._finished or self.holds(state)
            kept.append(replace(state, run=run, marks=marks) if is_current else state)
        save_states(self._link.con, self._link.lake, kept, self.orphans.values())

    def _orphan(self, state: NodeState) -> None:
        # Another node may have taken over its table.
        if state.relation and self.makers.get(state.relation, state).node_id == state.node_id:
            self.makers.pop(state.relation, None)
            self.orphans[state.relation] = state

    def _side_write_under(self, state: NodeState) -> Relation | None:
        if not self.side_writes:
            return None
        inputs = () if state.view_sql else self.sources(state)
        return next((each for each in (state.relation, *inputs) if each in self.side_writes), None)

    def _ran_too_soon(self, state: NodeState) -> bool:
        """A node that names a table without ref() can run before that table is built."""
        written_later = set(list(self.changes.written)[self._finished[state.node_id] :])
        return not state.view_sql and bool(written_later & set(self.sources(state)))


def _impure(state: NodeState, reason: str) -> NodeState:
    return replace(state, pure=False, impurity=reason)
