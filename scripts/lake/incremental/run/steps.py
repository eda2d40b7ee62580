"""Chooses each node's step. dbt and the run without dbt both follow that choice."""

from lake.incremental.refresh import table_refresh
from lake.incremental.refresh.context import Context
from lake.incremental.staleness.timeline import Level
from lake.incremental.step import Method, Step


def choose_step(context: Context, node_id: str, code: str) -> Step:
    """Reads the lake, and writes only temporary tables. `code` is the node's present hash."""
    level, reason = context.nodes.staleness(node_id, code)
    if level == Level.NONE:
        return Step(Method.SKIP)
    if needs_dbt(context, node_id, level):
        return Step(Method.WITH_DBT, reason)
    state = context.nodes.states[node_id]
    if state.recipe.kind == "test":
        return Step(Method.TEST_CHANGES)
    return table_refresh.choose(context, state)


def needs_dbt(context: Context, node_id: str, level: Level) -> bool:
    """For a stale node: whether the SQL that dbt compiled last time is not enough to run it."""
    return level == Level.SHAPE or context.nodes.states[node_id].recipe.kind == "other"


def run_refresh(context: Context, node_id: str, step: Step) -> str:
    """Runs a step that updates a table in place, and returns its line for the log."""
    return step.describe(table_refresh.run(context, context.nodes.states[node_id], step))
