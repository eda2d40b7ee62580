"""Quick proofs that a data test would find no rows. Where they fail, the whole test runs.

A test that passed had no rows. So any that it has now are among those that have changed.
"""

from contextlib import suppress
from enum import StrEnum

from lake.incremental.data_tests import from_sql
from lake.incremental.data_tests.all_rows import all_rows_pass
from lake.incremental.data_tests.view_copies import over_copies
from lake.incremental.refresh.changed_keys import ChangedKeys
from lake.incremental.refresh.context import Context
from lake.incremental.refresh.deltas import side
from lake.incremental.refresh.key_choice import MOST_COLUMNS, usable_columns
from lake.incremental.refresh.key_set import Filter, Keys
from lake.incremental.refresh.narrowing import Narrower
from lake.incremental.staleness.node_state import NodeState, Recipe
from lake.sql.binder import NotUnderstood, only_if_understood
from lake.sql.expressions import Expression
from lake.sql.parsing import folded, relations_read
from lake.sql.plan import Operator, Query, Scan, is_row_by_row, over
from lake.sql.quoting import ident

# How many selects dbt's test has above the tested model.
_OF_EACH_VALUE = {"not_null": 1, "accepted_values": 2}


class Proof(StrEnum):
    SQL = "the SQL cannot give a failing row"
    NEW_ROWS = "the new rows pass"
    CHANGED_VALUES = "the changed values pass"
    CHANGED_KEYS = "the changed keys pass"
    ALL_ROWS = "all rows pass"


def passes(context: Context, node_id: str, recipe: Recipe, *, only_rows_changed: bool) -> bool:
    before = context.nodes.states[node_id] if only_rows_changed else None
    return proof(context, recipe, before if before and not before.warned else None) is not None


def proof(context: Context, recipe: Recipe, passed: NodeState | None) -> Proof | None:
    """How it is known that a test passes. `passed` is its last run, if only rows have changed."""
    if not (passed or recipe.built_in_test):
        return None
    reads = relations_read(context.inspector.parse(recipe.sql) or {})
    if context.is_large(reads):
        with suppress(NotUnderstood), only_if_understood():
            if from_sql.is_proven(context, recipe, reads):
                return Proof.SQL
            if passed:
                return _on_changes(context, recipe, ChangedKeys(context, passed))
        if all_rows_pass(context, recipe, reads):
            return Proof.ALL_ROWS
    is_safe = recipe.built_in_test and _is_empty(context, over_copies(context, recipe.sql))
    return Proof.ALL_ROWS if is_safe else None


def _on_changes(context: Context, recipe: Recipe, changes: ChangedKeys) -> Proof | None:
    plan = context.planner.plan(recipe.sql)
    if is_row_by_row(plan):

        def added(each: Operator) -> str | None:
            delta = changes.delta(each) if isinstance(each, Scan) else None
            return delta and side(delta, came=True)

        is_fine = not changes.has_changed(plan) or _is_empty(context, over(plan, added))
        return Proof.NEW_ROWS if is_fine else None
    if _changed_values_pass(context, recipe, changes, plan):
        return Proof.CHANGED_VALUES
    efforts = usable_columns(context, changes, plan, plan.columns)
    names = sorted(efforts, key=efforts.__getitem__)[:MOST_COLUMNS]
    changed = changes.filter(plan, [Expression.column(name) for name in names])
    return (
        Proof.CHANGED_KEYS if _is_empty(context, Narrower(context).rows(plan, [changed])) else None
    )


def _changed_values_pass(
    context: Context, recipe: Recipe, changes: ChangedKeys, plan: Operator
) -> bool:
    """For tests that judge each value of a column alone, so that its other rows need no reading."""
    if recipe.built_in_test == "relationships":
        return _parent_has_changed_keys(context, changes, plan)
    if recipe.built_in_test not in _OF_EACH_VALUE:
        return False
    model, name = plan, folded(recipe.columns[0].strip('"'))
    for _ in range(_OF_EACH_VALUE[recipe.built_in_test]):
        if not (isinstance(model, Query) and len(model.inputs) == 1):
            return False
        model = model.inputs[0].operator
    if name not in model.columns or not changes.can_trace(model, Expression.column(name)):
        return False
    values = " union all ".join(f"({v})" for v in changes.values(model, [Expression.column(name)]))
    rows = f"from ({values}) _({ident(name)})"
    return not values or _is_empty(context, over(plan, lambda op: rows if op is model else None))


def _parent_has_changed_keys(context: Context, changes: ChangedKeys, plan: Operator) -> bool:
    """A relationship can only break by a changed child, or by a parent's key that is now gone."""
    if not (link := from_sql.tested_link(plan)):
        return False
    sides = (link.source.operator, link.source_key), (link.target.operator, link.target_key)
    if not all(changes.can_trace(*each) for each in sides):
        return False
    values = [f"({found})" for each, key in sides for found in changes.values(each, [key])]
    if not values:
        return True
    keys = Keys(context.con, f"from ({' union all '.join(values)}) _(key) where key is not null")
    parents = Narrower(context).rows(link.target.operator, [Filter((link.target_key,), keys)])
    key = context.binder.sql(link.target_key)
    return _is_empty(context, f"from {keys.table} except select {key} from ({parents})")


def _is_empty(context: Context, query: str) -> bool:
    return not context.con.execute(f"from (\n{query}\n) limit 1").fetchall()
