"""In dev, marts are views, which each test would compute again. A copy is computed only once."""

from lake.incremental.refresh.context import Context
from lake.sql.parsing import Relation, Unprintable, relations_read


def over_copies(context: Context, sql: str, kind: str = "table") -> str:
    """The query, reading a temporary copy of each view that has a `split_by` or reads one."""
    reads = relations_read(context.inspector.parse(sql) or {})
    costly = (view for view in reads if _is_costly(context, view))
    copies = {view: _copy(context, view, kind) for view in costly}
    try:
        return context.inspector.redirected(sql, copies)
    except Unprintable:
        return sql


def _is_costly(context: Context, relation: Relation) -> bool:
    if relation.database != "sandbox" or not context.nodes.is_pure_view(relation):
        return False
    view = context.nodes.makers[relation]
    return bool(view.recipe.split_by) or any(_is_costly(context, read) for read in view.reads)


def _copy(context: Context, view: Relation, kind: str) -> Relation:
    # A sandbox has all its models in one schema, so no two copies get the same name.
    name = Relation("temp", "main", view.name)
    made = context.cache.copies.get(view)
    if made not in ("table", kind):
        # The views under it become temporary views, so only what a test reads takes memory.
        rows = over_copies(context, context.nodes.makers[view].recipe.sql, "view")
        if made:
            context.con.execute(f"drop view {name.sql}")
        context.con.execute(f"create temp {kind} {name.sql} as\n{rows}")
        context.cache.copies[view] = kind
    return name
