"""Proves that a `unique` test would pass, without reading the rows."""

from lake.incremental.refresh.changed_keys import only_merged
from lake.incremental.refresh.context import Context
from lake.incremental.staleness.node_state import NodeState, unique_tests
from lake.sql.column_trace import Rows, as_input, trace
from lake.sql.parsing import Relation


def is_proven(context: Context, model: Relation, column: str, since: NodeState | None) -> bool:
    """Whether a model's SQL keeps apart values that are known to be unique in its inputs.

    `since` is the test's last run, if it passed.
    """
    rows = _rows_of(context, model)
    found = rows[column]
    # A contract may round a value as it is stored.
    if found.is_unique and not context.nodes.view(model):
        return as_input(model, context.columns(model))[column].kind == found.kind
    if found.is_unique or found.origin is None:
        return found.is_unique
    is_renamed = bool(context.nodes.view(model)) and rows.source == found.origin[0]
    # A filter may have hidden repeats from the last run.
    return is_renamed and only_merged(context, *found.origin, since if rows.keeps else None)


def _rows_of(context: Context, model: Relation) -> Rows:
    state = context.nodes.makers.get(model)
    if not (state and state.recipe.kind in ("table", "view") and context.nodes.holds(state)):
        return Rows()
    return trace(context.inspector.parse(state.recipe.sql), lambda read: _input(context, read))


def _input(context: Context, relation: Relation) -> Rows:
    proven = {
        column
        for column, test in unique_tests(context.nodes.states, relation).items()
        if _tests_every_row(context, test)
        and context.nodes.holds(test)
        and context.nodes.has_steady_inputs(test)
    }
    return as_input(relation, context.columns(relation), proven)


def _tests_every_row(context: Context, test: NodeState) -> bool:
    """A test's `where` turns the relation into a subquery, and an ephemeral model is a CTE."""
    tree = context.inspector.parse(test.recipe.sql)
    return tree is not None and "catalog_name" in tree["from_table"]
