"""Proves that a `unique` test would pass, without reading the rows."""

from lake.incremental.refresh.changed_keys import only_merged
from lake.incremental.staleness.node_state import NodeState
from lake.incremental.staleness.tracker import Tracker
from lake.sql.column_trace import Rows, as_input, trace
from lake.sql.parsing import Relation


def is_proven(tracker: Tracker, model: Relation, column: str, since: NodeState | None) -> bool:
    """Whether a model's SQL keeps apart values that are known to be unique in its inputs.

    `since` is the test's last run, if it passed.
    """
    rows = _rows_of(tracker, model)
    found = rows[column]
    # A contract may round a value as it is stored.
    if found.is_unique and not tracker.view(model):
        return as_input(model, tracker.columns(model))[column].kind == found.kind
    if found.is_unique or found.origin is None:
        return found.is_unique
    is_renamed = bool(tracker.view(model)) and rows.source == found.origin[0]
    # A filter may have hidden repeats from the last run.
    return is_renamed and only_merged(tracker, *found.origin, since if rows.keeps else None)


def unique_tests(tracker: Tracker, relation: Relation) -> dict[str, NodeState]:
    """By column, the `unique` tests that have run on a relation."""
    return {
        test.recipe.columns[0].strip('"').lower(): test
        for test in tracker.states.values()
        if test.recipe.built_in_test == "unique" and test.reads == (relation,)
    }


def _rows_of(tracker: Tracker, model: Relation) -> Rows:
    state = tracker.makers.get(model)
    if not (state and state.recipe.kind in ("table", "view") and tracker.holds(state)):
        return Rows()
    return trace(tracker.inspector.parse(state.recipe.sql), lambda read: _input(tracker, read))


def _input(tracker: Tracker, relation: Relation) -> Rows:
    proven = {
        column
        for column, test in unique_tests(tracker, relation).items()
        if _tests_every_row(tracker, test)
        and tracker.holds(test)
        and tracker.has_steady_inputs(test)
    }
    return as_input(relation, tracker.columns(relation), proven)


def _tests_every_row(tracker: Tracker, test: NodeState) -> bool:
    """A test's `where` turns the relation into a subquery."""
    tree = tracker.inspector.parse(test.recipe.sql)
    return tree is not None and tree["from_table"]["type"] == "BASE_TABLE"
