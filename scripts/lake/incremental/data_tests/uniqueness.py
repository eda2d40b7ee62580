"""Proves that a `unique` test would pass, without reading the rows."""

from collections.abc import Sequence

from lake.incremental.refresh.context import Context
from lake.incremental.refresh.deltas import merge_key
from lake.incremental.staleness.node_state import NodeState
from lake.sql.binder import NotUnderstood
from lake.sql.parsing import Relation
from lake.sql.plan import Operator, Scan, Select
from lake.sql.unique_columns import is_unique


def tested_column(plan: Operator) -> tuple[Operator, str] | None:
    """What the plan of dbt's `unique` test looks at."""
    if not isinstance(plan, Select) or "unique_field" not in plan.outputs:
        return None
    owner = plan.owner(plan.outputs["unique_field"])
    return (owner[0].operator, owner[1].name[0]) if owner and owner[1].name else None


def is_proven(context: Context, operator: Operator, column: str, reads: Sequence[Relation]) -> bool:
    """Whether the SQL keeps apart values that are known to be unique in what it `reads`."""
    views = (context.nodes.makers[read] for read in reads if context.nodes.view(read))
    under = {*reads, *(source for view in views for source in context.nodes.sources(view))}
    tests = (test for test in context.nodes.states.values() if _is_evidence(context, test, under))
    columns = (tested_column(context.planner.plan(test.recipe.sql)) for test in tests)
    passed = [_identity(*each) for each in columns if each]

    def known(each: Operator, name: str) -> bool:
        if _identity(each, name) in passed:
            return True
        return isinstance(each, Scan) and _is_unique_in_table(context, each.relation, name)

    return is_unique(operator, column, known)


def _identity(operator: Operator, column: str) -> tuple[Operator | Relation, str]:
    """Each reader of a table has a scan of its own."""
    return operator.relation if isinstance(operator, Scan) else operator, column


def _is_evidence(context: Context, test: NodeState, reads: set[Relation]) -> bool:
    return (
        test.recipe.built_in_test == "unique"
        and any(read in reads for read in test.reads)
        and context.nodes.holds(test)
        and context.nodes.has_steady_inputs(test)
    )


def _is_unique_in_table(context: Context, table: Relation, column: str) -> bool:
    model = context.nodes.makers.get(table)
    if model is None:
        return merge_key(context, table, None) == column
    if model.recipe.kind != "table" or not context.nodes.holds(model):
        return False
    try:
        plan = context.planner.plan(model.recipe.sql)
        # A contract may round a value as it is stored.
        is_same = plan.columns.get(column) == context.columns(table)[column]
        return is_same and is_proven(context, plan, column, model.reads)
    except NotUnderstood:
        return False
