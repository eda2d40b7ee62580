"""Quick proofs that a data test would find no rows. Where they fail, the whole test runs."""

import json

from lake.building.caching import over_copies
from lake.building.keys import Keys
from lake.building.proof import NotSplittable
from lake.building.queries import Relation, is_grouped_by, may_add_rows, relations_read
from lake.building.refreshing import declared_split
from lake.building.splitting import Split
from lake.building.state import Recipe
from lake.building.tracker import Tracker
from lake.duplicates import may_repeat
from lake.identity import INTERNAL_SCHEMA
from lake.sql import ident, literals


def passes(tracker: Tracker, node_id: str, recipe: Recipe, *, only_rows_changed: bool) -> bool:
    split = declared_split(tracker, recipe)
    if recipe.built_in_test == "unique" and _is_unique_by_construction(tracker, recipe):
        return True
    passed_before = only_rows_changed and not tracker.states[node_id].warned
    if recipe.built_in_test == "unique" and _is_merge_key(
        tracker, recipe, node_id if passed_before else None
    ):
        return True
    if passed_before:
        if recipe.built_in_test == "relationships" and _links_hold(tracker, node_id, recipe):
            return True
        # Other built-in tests read one column's statistics or dictionary, which is quicker.
        if recipe.built_in_test in ("unique", "relationships"):
            split = split or _natural_split(tracker, recipe)
        if split and (changed := tracker.changed_keys(node_id, split)):
            return _is_empty(tracker, split.render(Keys(tracker.con, changed).cut))
    return recipe.built_in_test == "unique" and _has_no_repeats(tracker, recipe)


def _natural_split(tracker: Tracker, recipe: Recipe) -> Split | None:
    try:
        return tracker.splitter.split(recipe.sql, [name.strip('"') for name in recipe.columns])
    except NotSplittable:
        return None


def _links_hold(tracker: Tracker, node_id: str, recipe: Recipe) -> bool:
    """A link can only break by a changed child, or by a changed parent key that is now gone.

    So it is enough that the parent has every changed key of both, and the child need not be read.
    """
    split = _natural_split(tracker, recipe)
    if split is None or recipe.parent is None or len(split.keyed) != 2:
        return False
    changed = tracker.changed_keys(node_id, split)
    parent_key = recipe.columns[1]
    return changed is not None and _is_empty(
        tracker,
        f"""
        from (select distinct key from ({changed}) _(key) where key is not null) as changed
        anti join {ident(*recipe.parent)} as parent on changed.key = parent.{parent_key}
        """,
    )


def _is_unique_by_construction(tracker: Tracker, recipe: Recipe) -> bool:
    reads = relations_read(tracker.inspector.parse(recipe.sql) or {})
    view = tracker.view_sql(reads[0]) if len(reads) == 1 else None
    tree = view and tracker.inspector.parse(view)
    return bool(tree and is_grouped_by(tree, recipe.columns[0]))


def _is_merge_key(tracker: Tracker, recipe: Recipe, since_node: str | None) -> bool:
    """A view only renames the key of a landing table, and only merges on it have changed that."""
    source = _source_column(tracker, recipe)
    if source is None:
        return False
    table, key = source
    ledger = Relation(table.database, INTERNAL_SCHEMA, "ledger")
    loads = tracker.loads_into(table, since_node)
    if not loads or ledger not in tracker.relations:
        return False
    merges = tracker.con.execute(f"""
        select load_id::varchar from {ledger.sql}
        where (lower(table_schema), lower(table_name), lower(table_key))
            = ({literals([table.schema, table.name, json.dumps([key])])})
    """)
    return loads <= {load for (load,) in merges.fetchall()}


def _source_column(tracker: Tracker, recipe: Recipe) -> tuple[Relation, str] | None:
    """The table and column behind a tested view's column, if the view adds no rows to it."""
    split = _natural_split(tracker, recipe)
    if split is None or len(split.keyed) != 1:
        return None
    [(view, inner)] = split.keyed.items()
    if isinstance(inner, str) or inner.whole or not tracker.is_pure_view(view):
        return None
    if len(inner.keyed) != 1 or may_add_rows(tracker.inspector.parse(inner.sql) or {}):
        return None
    [(table, key)] = inner.keyed.items()
    return (table, key) if isinstance(key, str) else None


def _has_no_repeats(tracker: Tracker, recipe: Recipe) -> bool:
    reads = relations_read(tracker.inspector.parse(recipe.sql) or {})
    if len(reads) != 1 or not reads[0].database:
        return False
    rows = tracker.size_hint(reads[0])
    source = f"({over_copies(tracker, f'from {reads[0].sql}')})"
    return not may_repeat(tracker.con, source, recipe.columns[0], rows)


def _is_empty(tracker: Tracker, query: str) -> bool:
    return not tracker.con.execute(f"from ({query}) limit 1").fetchall()
