"""Quicker queries than dbt's own, for tests that must read a whole column of a large model."""

from collections.abc import Sequence

from lake.incremental.data_tests.view_copies import over_copies
from lake.incremental.refresh.context import Context
from lake.incremental.staleness.node_state import Recipe
from lake.sql.duplicates import may_repeat
from lake.sql.expressions import compare_exactly, is_integer
from lake.sql.parsing import Relation, folded

_ROWS_PER_PARENT = 8


def all_rows_pass(context: Context, test: Recipe, reads: Sequence[Relation]) -> bool:
    if test.tested and test.built_in_test == "unique":
        rows, size = _rows(context, test.tested), context.size_hint(test.tested)
        return not may_repeat(context.con, rows, test.columns[0], size)
    # A source that is a file has a name, but is not read by it.
    return test.tested in reads and test.parent in reads and _all_have_parents(context, test)


def _all_have_parents(context: Context, test: Recipe) -> bool:
    """dbt's test looks up the parent of each row, though many rows share one."""
    assert test.tested and test.parent
    sides = (test.tested, test.columns[0]), (test.parent, test.columns[1])
    kinds = [context.columns(model).get(folded(name.strip('"')), "") for model, name in sides]
    children, parents = (context.size_hint(model) for model, _ in sides)
    if children < parents * _ROWS_PER_PARENT or not compare_exactly(*kinds):
        return False
    child, parent = (
        f"(select {name} as key from {_rows(context, model)} where {name} is not null)"
        for model, name in sides
    )
    missing = f"from (select distinct key from {child}) anti join {parent} using (key)"
    if is_integer(kinds[0]):
        summary = f"select min(key), max(key), count(distinct key) from {parent}"
        [(lowest, highest, count)] = context.con.execute(summary).fetchall()
        if count and highest - lowest < count:  # The parent has every number in its range.
            missing = f"from {child} where key < {lowest} or key > {highest}"
    return not context.con.execute(f"{missing} limit 1").fetchall()


def _rows(context: Context, model: Relation) -> str:
    return f"({over_copies(context, f'from {model.sql}')})"
