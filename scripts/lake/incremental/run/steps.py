"""Chooses each node's step. dbt and the run without dbt both follow that choice."""

from collections.abc import Callable

from lake.incremental.refresh import table_refresh
from lake.incremental.refresh.context import Context
from lake.incremental.refresh.verify import verify
from lake.incremental.staleness.node_state import NodeState
from lake.incremental.staleness.timeline import Level
from lake.incremental.step import Method, Step


def choose_step(context: Context, node_id: str, code: str) -> Step:
    """Reads the lake, and writes only temporary tables. `code` is the node's present hash."""
    return _step(context, node_id, code, table_refresh.choose)


def predict_step(context: Context, node_id: str, code: str) -> Step:
    """For a dry run, which does not know which rows of a table's parents would change."""
    return _step(context, node_id, code, table_refresh.predict)


def _step(
    context: Context, node_id: str, code: str, for_table: Callable[[Context, NodeState], Step]
) -> Step:
    level, reason = context.nodes.staleness(node_id, code)
    if level == Level.NONE:
        return Step(Method.SKIP)
    if needs_dbt(context, node_id, level):
        return Step(Method.WITH_DBT, reason)
    state = context.nodes.states[node_id]
    if state.recipe.kind == "test":
        return Step(Method.TEST_CHANGES, reason)
    return for_table(context, state)


def needs_dbt(context: Context, node_id: str, level: Level) -> bool:
    """For a stale node: whether the SQL that dbt compiled last time is not enough to run it."""
    return level == Level.SHAPE or context.nodes.states[node_id].recipe.kind == "other"


def run_refresh(context: Context, node_id: str, step: Step) -> str:
    """Runs a step that updates a table in place, and returns its line for the log."""
    state = context.nodes.states[node_id]
    outcome = step.describe(table_refresh.run(context, state, step))
    if not context.link.verify:
        return outcome
    verify(context, state)
    return f"{outcome}, verified"
