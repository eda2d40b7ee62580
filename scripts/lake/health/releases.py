"""Doubts about what dbt has built: failures, tables that are behind, and tests not run."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from lake.ducklake.commit import Kind
from lake.ducklake.connection import Connection, attach, new_connection
from lake.ducklake.snapshots import Snapshot
from lake.health.doubt import BUILD, Cause, Doubt, Severity, listed, safe_error, when
from lake.health.graph import Graph, node_name, table_label
from lake.incremental.staleness.node_state import NodeState, load_states
from lake.incremental.staleness.timeline import Timeline
from lake.records.run_records import NodeResult, RunRecord
from lake.settings import Settings
from lake.sql.parsing import Relation
from lake.text import counted

PASSED, WARNED, NOT_RUN = "passed", "warned", "not run"


@dataclass(frozen=True)
class Release:
    """How the built tables and their tests stand against the rest of the lake."""

    behind: dict[Relation, set[Relation]]  # for each table, the changed tables that it has not seen
    unknown: set[Relation]  # tables that were built before the history that is kept
    tests: dict[str, str]  # by node id: PASSED, WARNED or NOT_RUN on the rows as they are now
    waiting: set[str]  # tests that have not run only because the tables under them are behind


def inspect_release(
    con: Connection, settings: Settings, graph: Graph, history: list[Snapshot]
) -> Release:
    """`history` has the kept snapshots, up to the one that `con` reads."""
    changes = [
        s for s in history if not (s.kind == Kind.MAINTAIN or s.is_compaction or s.is_hidden)
    ]
    if changes and changes[-1].kind == Kind.ROLLBACK:
        # It rewrote tables, which looks like an edit. They stand as at the snapshot it returned to.
        then = changes[-1].commit.details["to_snapshot"]
        if earlier := [each for each in history if each.id <= then]:
            with new_connection(settings) as past:
                attach(past, settings, settings.prod, snapshot=then)
                return inspect_release(past, settings, graph, earlier)
    return _inspect(con, settings, graph, history[0].id)


def _inspect(con: Connection, settings: Settings, graph: Graph, oldest_kept: int) -> Release:
    alias = settings.prod.alias
    states = load_states(con, settings.prod)
    first_read = min((state.marks[alias][0] for state in states.values()), default=None)
    timeline = Timeline(con, settings.prod, first_read)
    makers = {state.relation: state for state in states.values() if state.relation}

    def inputs(state: NodeState) -> set[Relation]:
        # The SQL of a Python model, or of one that runs queries in Jinja, does not show them all.
        declared = () if state.pure else graph.inputs(state.node_id)
        return {read for read in (*state.reads, *declared) if read.database == alias}

    @cache
    def under(relation: Relation) -> frozenset[Relation]:
        """The relation and, if it is a view, all that it reads."""
        view = makers.get(relation)
        reads = inputs(view) if view and view.view_sql else ()
        return frozenset({relation}.union(*map(under, reads)))

    @cache
    def has_changed(relation: Relation, mark: tuple[int, str], run: str) -> bool:
        return bool(timeline.since(relation, mark, run, written_by_run=relation in makers).level)

    def is_known(state: NodeState) -> bool:
        return state.marks[alias][0] + 1 >= oldest_kept

    def unseen(state: NodeState) -> set[Relation]:
        """The inputs that have changed since the node ran, and its own table if that was edited."""
        watched = {state.relation} if state.relation else set()
        if not state.view_sql:
            watched = watched.union(*map(under, inputs(state)))
        mark = state.marks[alias]
        return {each for each in watched if is_known(state) and has_changed(each, mark, state.run)}

    behind = {table: changed for table, state in makers.items() if (changed := unseen(state))}
    causes = set().union(*behind.values())
    tests, waiting = {}, set()
    for node_id, node in graph.outline.nodes.items():
        if node.kind != "test" or not timeline.relations.keys() >= set(graph.inputs(node_id)):
            continue
        state = states.get(node_id)
        if state and state.warned:
            tests[node_id] = WARNED
        elif state and not (changed := unseen(state)):
            tests[node_id] = PASSED
        else:
            tests[node_id] = NOT_RUN
            if state and changed <= causes - makers.keys():
                waiting.add(node_id)
    unknown = {table for table, state in makers.items() if not (state.view_sql or is_known(state))}
    return Release(behind, unknown, tests, waiting)


def release_doubts(release: Release, graph: Graph) -> Iterator[Doubt]:
    if release.behind:
        changed = sorted(map(table_label, set().union(*release.behind.values())))
        verb = "has" if len(changed) == 1 else "have"
        text = f"Built tables are behind: {listed(changed)} {verb} changed since they were built."
        affects = graph.affected_by(*sorted(map(table_label, release.behind)))
        yield Doubt(Cause.BEHIND, "", Severity.ERROR, text, BUILD, affects)
    elif release.unknown:
        text = "Built tables may be behind: the history since their last build has expired."
        affects = tuple(sorted(map(table_label, release.unknown)))
        yield Doubt(Cause.BEHIND, "", Severity.WARNING, text, BUILD, affects)

    outcomes = release.tests.items()
    if not_run := sorted({test for test, how in outcomes if how == NOT_RUN} - release.waiting):
        verb = "has" if len(not_run) == 1 else "have"
        text = (
            f"{counted(len(not_run), 'test')} {verb} not run on the rows that prod holds now: "
            f"{listed(map(node_name, not_run))}."
        )
        tables = tuple(sorted({table for test in not_run for table in graph.tables_of(test)}))
        yield Doubt(Cause.UNTESTED, "", Severity.ERROR, text, BUILD, tables)
    for test in sorted(test for test, how in outcomes if how == WARNED):
        name = node_name(test)
        text = f"The test {name} finds rows that break it, and is set only to warn."
        remedy = f"Fix the rows or the test. `dbt show --target prod --select {name}` shows them."
        yield Doubt(Cause.WARNED, name, Severity.WARNING, text, remedy, (*graph.tables_of(test),))


def failure_doubts(failures: list[RunRecord], graph: Graph) -> Iterator[Doubt]:
    for run in failures:
        opening = f"A build failed at {when(run.finished_at)}, and published nothing."
        remedy = f"Fix the cause, which the build's log shows in full. {BUILD}"
        if not run.results:
            text = f"{opening} {safe_error(run.error)}" if run.error else opening
            yield Doubt(Cause.FAILED, "", Severity.ERROR, text, remedy, graph.built_tables)
        for result in run.results:
            # What a new node reads is not on record, but its failure holds back every table.
            affects = graph.affected_by(*graph.tables_of(result.node_id)) or graph.built_tables
            name, text = node_name(result.node_id), f"{opening} {_in_plain_words(result)}"
            yield Doubt(Cause.FAILED, name, Severity.ERROR, text, remedy, affects)


def _in_plain_words(result: NodeResult) -> str:
    kind, name = result.node_id.partition(".")[0].replace("_", " "), node_name(result.node_id)
    if result.status == "error":
        return f"The {kind} {name} could not run: {safe_error(result.message)}"
    if kind == "unit test":  # Its message holds the rows.
        return f"The unit test {name} got other rows than it expects."
    return f"The test {name} found {counted(result.failures or 0, 'bad row')}."
