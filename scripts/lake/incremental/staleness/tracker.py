"""Knows, during one run, which nodes are stale."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from lake.incremental.link import Link
from lake.incremental.refresh.row_cache import Scratch
from lake.incremental.refresh.split import Splitter
from lake.incremental.staleness.node_state import NodeState, Recipe, load_states, save_states
from lake.incremental.staleness.timeline import Level, RelationChange, Timeline
from lake.settings import Lake
from lake.sql.parsing import Inspector, Relation

# Comparing this many rows takes no time, and keeps a table's changes small for its children.
SMALL_TABLE = 50_000


class Tracker:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.con = con = link.con
        self.lake = lake = link.lake
        self.inspector = Inspector(con)
        self.splitter = Splitter(self.inspector, self.view)
        self.states = load_states(con, lake)
        self._timelines = {
            each.alias: Timeline(con, each, self._oldest(each)) for each in link.attached
        }
        self.makers = {state.relation: state for state in self.states.values() if state.relation}
        # The change feed shows only what is committed, so this run's own changes are kept here,
        # if possible with a temporary table of the rows that came and went.
        self.written: dict[Relation, tuple[Level, str | None]] = {}
        self._finished: dict[str, int] = {}  # by node, how many relations were written by then
        self.scratch = Scratch()
        self.merges: dict[Relation, set[tuple[str, ...]]] = {}  # what each ledger says

    @property
    def relations(self) -> set[Relation]:
        """What existed when the run began."""
        return {name for timeline in self._timelines.values() for name in timeline.relations}

    def staleness(self, node_id: str, code: str) -> Level:
        """NONE if the node is up to date, ROWS if no more than the rows of its inputs changed."""
        state = self.states.get(node_id)
        if state is None or state.code != code or not state.pure:
            return Level.SHAPE
        if state.relation and self.own_change(state.relation, state).level:
            return Level.SHAPE  # Somebody else has edited it.
        level = max((self.level(read, state) for read in state.reads), default=Level.NONE)
        if state.warned:  # Only a test that passed is ever skipped.
            return max(level, Level.ROWS)
        return Level.NONE if state.view_sql and level == Level.ROWS else level

    def holds(self, state: NodeState) -> bool:
        """Whether a model has just the rows that its SQL would give now, or a test would pass."""
        if state.node_id not in self._finished:
            return self.staleness(state.node_id, state.code) == Level.NONE
        return state.pure and not (state.warned or self._ran_too_soon(state))

    def has_steady_inputs(self, state: NodeState) -> bool:
        """Whether it would read the same rows again, which a view of the outside world may not."""
        return all(self.is_table(read) or self.is_pure_view(read) for read in self._sources(state))

    def is_settled(self, codes: Mapping[str, str]) -> bool:
        """Whether these nodes will all be up to date once this run is published."""
        states = [self.states.get(node_id) for node_id in codes]
        return all(
            state and state.code == code and self.holds(state) and self.has_steady_inputs(state)
            for state, code in zip(states, codes.values(), strict=True)
        )

    def columns(self, relation: Relation) -> dict[str, str]:
        return self.splitter.columns(relation)

    def size_hint(self, relation: Relation) -> int:
        """A table's rows; for a view, those of the largest table under it."""
        if self.view(relation):
            reads = (read for read in self.makers[relation].reads if read.database)
            return max(map(self.size_hint, reads), default=0)
        [(count,)] = self.con.execute(f"select count(*) from {relation.sql}").fetchall()
        return int(count)

    def view(self, relation: Relation) -> Recipe | None:
        maker = self.makers.get(relation)
        return maker.recipe if maker and maker.view_sql else None

    def is_table(self, relation: Relation) -> bool:
        if relation in self.written:
            maker = self.makers.get(relation)
            is_seed_or_snapshot = maker and not maker.node_id.startswith("model.")
            return bool(is_seed_or_snapshot or (maker and maker.recipe.kind == "table"))
        return self.is_committed(relation)

    def is_committed(self, relation: Relation) -> bool:
        """Whether it is a table that other connections see just as this run does."""
        is_untouched = relation in self.relations and relation not in self.written
        return is_untouched and not self.is_view(relation)

    def is_pure_view(self, relation: Relation) -> bool:
        """Whether it is a view just as dbt made it, and so has known inputs."""
        view = self.makers.get(relation)
        if not (view and view.view_sql and view.pure):
            return False
        return view.node_id in self._finished or not self.own_change(relation, view).level

    def hides_row_places(self, table: Relation) -> bool:
        """Whether its own columns take the names by which DuckDB says where a row is stored."""
        return bool(self.columns(table).keys() & {"filename", "file_row_number", "rowid"})

    def loads_into(self, table: Relation, since: NodeState | None) -> set[str] | None:
        """The loads that changed a table since a node ran, or ever. None if anything else did."""
        if not self.is_committed(table):
            return None
        after = since.marks[table.database][0] if since else None
        return self._timelines[table.database].loads_into(table, after)

    def is_view(self, relation: Relation) -> bool:
        """As it was when the run began."""
        return self._timelines[relation.database].is_view(relation)

    def wrote(self, relation: Relation, level: Level, changed_rows: str | None = None) -> None:
        self.written[relation] = level, changed_rows
        for known, column in list(self.scratch.known):
            under = self._sources(self.makers[known]) if self.view(known) else ()
            if relation in (known, *under):
                del self.scratch.known[known, column]
        if level == Level.SHAPE:
            self.splitter.forget_columns()

    def finished(self, state: NodeState) -> None:
        self.states[state.node_id] = state
        self._finished[state.node_id] = len(self.written)
        if state.relation:
            self.makers[state.relation] = state

    def forget(self, node_id: str) -> None:
        if (state := self.states.pop(node_id, None)) and state.relation:
            self.makers.pop(state.relation, None)

    def save(self, run: str, codes: Mapping[str, str] | None) -> None:
        """Records every node's state. If given, `codes` has all the nodes that still exist."""
        marks = {alias: timeline.mark for alias, timeline in self._timelines.items()}
        if not self.lake.is_prod:  # A sandbox commits node by node, so it has moved on.
            marks[self.lake.alias] = Timeline(self.con, self.lake, None).mark
        kept = []
        for node_id, state in self.states.items():
            if node_id in self._finished:
                if not self._ran_too_soon(state):
                    kept.append(replace(state, run=run, marks=marks))
            elif codes is None or node_id in codes:
                is_current = self.staleness(node_id, state.code) == Level.NONE
                kept.append(replace(state, run=run, marks=marks) if is_current else state)
        save_states(self.con, self.lake, kept)

    def level(self, relation: Relation, reader: NodeState) -> Level:
        """How a relation has changed since `reader` last ran, looking through views."""
        level = self.own_change(relation, reader).level
        if relation in self.written:
            level = max(level, self.written[relation][0])
        if level == Level.SHAPE or not self.is_view(relation):
            return level
        if not self.is_pure_view(relation):
            return Level.SHAPE
        reads = self.makers[relation].reads
        return max((self.level(read, reader) for read in reads), default=level)

    def own_change(self, relation: Relation, reader: NodeState) -> RelationChange:
        mark = reader.marks.get(relation.database)
        if mark is None or relation.database not in self._timelines:
            return RelationChange(Level.SHAPE)
        return self._timelines[relation.database].since(
            relation, mark, reader.run, written_by_run=relation in self.makers
        )

    def _ran_too_soon(self, state: NodeState) -> bool:
        """A node that names a table without ref() can run before that table is built."""
        written_later = set(list(self.written)[self._finished[state.node_id] :])
        return not state.view_sql and bool(written_later & set(self._sources(state)))

    def _sources(self, state: NodeState) -> Iterator[Relation]:
        for read in state.reads:
            yield read
            if self.view(read):
                yield from self._sources(self.makers[read])

    def _oldest(self, lake: Lake) -> int:
        marks = (state.marks.get(lake.alias) for state in self.states.values())
        return min((mark[0] for mark in marks if mark), default=0)
