"""Proves from the models' SQL that a `unique` or `relationships` test passes. It reads no rows."""

from collections.abc import Iterable, Sequence, Set

from lake.incremental.refresh.context import Context
from lake.incremental.refresh.deltas import merge_key
from lake.incremental.staleness.node_state import NodeState, Recipe
from lake.sql.binder import NotUnderstood
from lake.sql.parsing import Relation
from lake.sql.plan import Link, Operator, Scan, Select, is_row_by_row
from lake.sql.shared_values import Column, with_all_its_values, with_only_its_values
from lake.sql.unique_columns import is_unique


def is_proven(context: Context, test: Recipe, reads: Sequence[Relation]) -> bool:
    """Raises NotUnderstood."""
    if test.built_in_test == "unique":
        tested = _tested_column(context.planner.plan(test.sql))
        return tested is not None and _is_unique(context, tested[0], {tested[1]}, reads)
    if test.built_in_test == "relationships":
        link = tested_link(context.planner.plan(test.sql))
        return link is not None and _parent_has_all(context, link)
    return False


def tested_link(plan: Operator) -> Link | None:
    """From the child to the parent, in the plan of dbt's `relationships` test."""
    link = next(iter(plan.links), None) if isinstance(plan, Select) else None
    return None if link is None or link.is_backward else link


def _tested_column(plan: Operator) -> Column | None:
    """What the plan of dbt's `unique` test looks at."""
    if not isinstance(plan, Select) or "unique_field" not in plan.outputs:
        return None
    owner = plan.owner(plan.outputs["unique_field"])
    return (owner[0].operator, owner[1].name[0]) if owner and owner[1].name else None


def _parent_has_all(context: Context, link: Link) -> bool:
    """Whether the child takes its values from a column, all of whose values the parent keeps."""
    if not (link.source_key.name and link.target_key.name):
        return False

    def definition(column: Column) -> Column | None:
        scan, name = column
        if not (isinstance(scan, Scan) and context.nodes.is_table(scan.relation)):
            return None
        plan = _definition(context, scan.relation, {name})
        return (plan, name) if plan else None

    def steady(columns: Iterable[Column]) -> set[tuple[Operator | Relation, str]]:
        """Those that give the same rows each time that they are read."""
        return {
            _identity(each, name)
            for each, name in columns
            if is_row_by_row(each) and all(map(context.nodes.is_table, each.scans))
        }

    child = link.source.operator, link.source_key.name[0]
    parent = link.target.operator, link.target_key.name[0]
    kept = steady(with_only_its_values(parent, definition))
    return not kept.isdisjoint(steady(with_all_its_values(child, definition)))


def _is_unique(
    context: Context, operator: Operator, columns: Set[str], reads: Sequence[Relation]
) -> bool:
    """Whether the SQL keeps apart values that are known to be unique in what it `reads`."""
    views = (context.nodes.makers[read] for read in reads if context.nodes.view(read))
    under = {*reads, *(source for view in views for source in context.nodes.sources(view))}
    tests = (test for test in context.nodes.states.values() if _is_evidence(context, test, under))
    tested = (_tested_column(context.planner.plan(test.recipe.sql)) for test in tests)
    passed = [_identity(*each) for each in tested if each]

    def known(each: Operator, names: Set[str]) -> bool:
        if any(_identity(each, name) in passed for name in names):
            return True
        return isinstance(each, Scan) and _is_unique_in_table(context, each.relation, names)

    return is_unique(operator, columns, known)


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


def _is_unique_in_table(context: Context, table: Relation, columns: Set[str]) -> bool:
    model = context.nodes.makers.get(table)
    if model is None:
        key = merge_key(context, table, None)
        return bool(key) and columns >= {*key}
    plan = _definition(context, table, columns)
    try:
        return plan is not None and _is_unique(context, plan, columns, model.reads)
    except NotUnderstood:
        return False


def _definition(context: Context, table: Relation, columns: Set[str]) -> Operator | None:
    """The plan of a table's model, if the table has just the values that it would give now."""
    model = context.nodes.makers.get(table)
    if model is None or model.recipe.kind != "table" or not context.nodes.holds(model):
        return None
    try:
        plan, stored = context.planner.plan(model.recipe.sql), context.columns(table)
    except NotUnderstood:
        return None
    # A contract may round a value as it is stored.
    return plan if all(plan.columns.get(name) == stored[name] for name in columns) else None
