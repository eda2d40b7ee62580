"""Quick proofs that a data test would find no rows. Where they fail, the whole test runs."""

from lake.incremental.data_tests import uniqueness
from lake.incremental.data_tests.view_copies import over_copies
from lake.incremental.refresh.apply_diff import added_rows
from lake.incremental.refresh.changed_keys import changed_keys
from lake.incremental.refresh.context import Context
from lake.incremental.refresh.key_set import Keys
from lake.incremental.refresh.row_lookup import for_keys
from lake.incremental.refresh.split import Split
from lake.incremental.refresh.table_refresh import declared_split
from lake.incremental.staleness.node_state import NodeState, Recipe
from lake.sql.duplicates import may_repeat
from lake.sql.parsing import Relation, Unprintable, relations_read, walk
from lake.sql.quoting import ident
from lake.sql.split_proof import NotSplittable

_ROW_BY_ROW = ("accepted_values", "not_null")


def passes(context: Context, node_id: str, recipe: Recipe, *, only_rows_changed: bool) -> bool:
    split = declared_split(context, recipe)
    before = context.nodes.states[node_id] if only_rows_changed else None
    passed = before if before and not before.warned else None
    tree = context.inspector.parse(recipe.sql) or {}
    if "cte_map" in tree and "__dbt__cte__" in tree["cte_map"]["map"][0]["key"]:
        return False  # It tests an ephemeral model, and the relations that it reads are inputs.
    reads = relations_read(tree)
    keyed = reads[0] if recipe.built_in_test == "unique" and len(reads) == 1 else None
    if keyed and uniqueness.is_proven(context, keyed, recipe.columns[0], passed):
        return True
    if passed:
        if recipe.built_in_test == "relationships" and _links_hold(context, passed, recipe):
            return True
        if recipe.built_in_test in _ROW_BY_ROW and (added := _on_new_rows(context, passed)):
            return _is_empty(context, added)
        if recipe.built_in_test in ("unique", "relationships"):
            split = split or _natural_split(context, recipe)
        if split and (changed := changed_keys(context, passed, split)):
            return _is_empty(context, for_keys(context, split, Keys(context.con, changed)))
    return bool(keyed and keyed.database and _has_no_repeats(context, keyed, recipe.columns[0]))


def _on_new_rows(context: Context, test: NodeState) -> str | None:
    """The test on the rows that this run added to its table, if nothing else has changed it."""
    nodes = walk(context.inspector.parse(test.recipe.sql))
    has_where = any(node.get("type") == "SUBQUERY" for node in nodes)  # It may look at any row.
    if (
        has_where
        or len(test.reads) != 1
        or context.nodes.own_change(table := test.reads[0], test).level
    ):
        return None
    write = context.changes.written.get(table)
    delta = write.changed_rows if write else None
    try:
        body = context.inspector.redirected(test.recipe.sql, {table: Relation("", "", "_added")})
    except Unprintable:
        return None
    return delta and f"with _added as ({added_rows(delta)}) from ({body})"


def _natural_split(context: Context, recipe: Recipe) -> Split | None:
    try:
        return context.splitter.split(recipe.sql, [name.strip('"') for name in recipe.columns])
    except NotSplittable:
        return None


def _links_hold(context: Context, test: NodeState, recipe: Recipe) -> bool:
    """A link can only break by a changed child, or by a changed parent key that is now gone.

    So it is enough that the parent has every changed key of both, and the child need not be read.
    """
    split = _natural_split(context, recipe)
    if split is None or recipe.parent is None or len(split.keyed) != 2:
        return False
    changed = changed_keys(context, test, split)
    parent_key = recipe.columns[1]
    return changed is not None and _is_empty(
        context,
        f"""
        from (select distinct key from ({changed}) _(key) where key is not null) as changed
        anti join {ident(*recipe.parent)} as parent on changed.key = parent.{parent_key}
        """,
    )


def _has_no_repeats(context: Context, relation: Relation, column: str) -> bool:
    source = f"({over_copies(context, f'from {relation.sql}')})"
    return not may_repeat(context.con, source, column, context.size_hint(relation))


def _is_empty(context: Context, query: str) -> bool:
    return not context.con.execute(f"from ({query}) limit 1").fetchall()
