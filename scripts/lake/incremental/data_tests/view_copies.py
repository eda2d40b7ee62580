"""In dev, marts are views, and every test would compute them again. This does so once in a run."""

from lake.incremental.refresh.split import renamed
from lake.incremental.staleness.tracker import Tracker
from lake.sql.parsing import Relation, relations_read
from lake.sql.quoting import ident


def over_copies(tracker: Tracker, sql: str, kind: str = "table") -> str:
    """The query, reading a temporary copy of each large view, and of each view over one."""
    reads = relations_read(tracker.inspector.parse(sql) or {})
    costly = (view for view in reads if _is_costly(tracker, view))
    return renamed(sql, {view: _copy(tracker, view, kind) for view in costly})


def _is_costly(tracker: Tracker, relation: Relation) -> bool:
    if relation.database != "sandbox" or not tracker.is_pure_view(relation):
        return False
    view = tracker.makers[relation]
    return bool(view.recipe.split_by) or any(_is_costly(tracker, read) for read in view.reads)


def _copy(tracker: Tracker, view: Relation, kind: str) -> str:
    # A sandbox's models share one schema, so their names differ. Queries may qualify with them.
    name = ident("temp", "main", view.name)
    made = tracker.scratch.copies.get(view)
    if made not in ("table", kind):
        # A step that no test has read need not be kept.
        rows = over_copies(tracker, tracker.makers[view].recipe.sql, "view")
        if made:
            tracker.con.execute(f"drop view {name}")
        tracker.con.execute(f"create temp {kind} {name} as\n{rows}")
        tracker.scratch.copies[view] = kind
    return name
