"""Refreshes a table that holds every row and column of an input view, without scanning the view.

The table has the view's rows as they were. So only the view's own changed keys are computed, and
its other rows are taken from the table.
"""

from dataclasses import dataclass, replace

from lake.incremental.refresh.apply_diff import placed_rows
from lake.incremental.refresh.changed_keys import changed_keys
from lake.incremental.refresh.context import Context
from lake.incremental.refresh.key_set import Keys
from lake.incremental.refresh.row_lookup import for_keys
from lake.incremental.refresh.split import Split
from lake.incremental.refresh.temp_tables import new_table
from lake.incremental.staleness.node_state import NodeState, unique_tests
from lake.sql.column_trace import Rows, as_input, trace
from lake.sql.parsing import Relation
from lake.sql.quoting import ident


@dataclass(frozen=True)
class Carried:
    view: Relation
    split: Split  # by the view's own key
    names: dict[str, str]  # what the table calls each of the view's columns
    is_once: bool  # whether the model's SQL cannot repeat a row of the view


def changed_rows(context: Context, state: NodeState, split: Split) -> tuple[Keys, str] | None:
    """The keys to recompute, and a select of their `PLACED` rows. None if this way is closed.

    It leaves the view's present rows for those keys among the cache's known ones.
    """
    con, table, key = context.con, state.relation, split.output.lower()
    assert table is not None
    carried = _carried(context, table, split)
    if carried is None:
        return None
    others = replace(split, keyed={r: k for r, k in split.keyed.items() if r != carried.view})
    elsewhere, within = (changed_keys(context, state, each) for each in (others, carried.split))
    if elsewhere is None or within is None:
        return None
    stale, own_key = Keys(con, within), carried.names[carried.split.output.lower()]
    renewed, old = new_table(), new_table()
    con.execute(f"create temp table {renewed} as {for_keys(context, carried.split, stale)}")
    keys = Keys(
        con, " union all ".join(filter(None, [f"select {ident(key)} from {renewed}", elsewhere]))
    )

    def adds_up() -> bool:
        """Too many rows would remain if a stale one was missed, or if a join had repeated one."""
        [(gain,)] = con.execute(f"""
            select (select count(*) from {renewed}) - count(*)
            from {old} where {stale.include(own_key)}
        """).fetchall()
        return bool(context.size_hint(table) + gain == _fewest_rows(context, carried.view))

    con.execute(f"create temp table {old} as {placed_rows(context, table, key, keys)}")
    if not adds_up():
        # Rows that went, or moved to another key, leave keys behind that have changed too.
        stale_rows = placed_rows(context, table, own_key, stale)
        left = Keys(con, f"select {ident(key)} from ({stale_rows})").without(keys)
        con.execute(f"insert into {old} {placed_rows(context, table, key, left)}")
        keys = Keys(con, f"from {keys.table} union all from {left.table}")
        if not (carried.is_once or adds_up()):
            return None
    spelled = context.inspector.columns(carried.view.sql)
    columns = ", ".join(f"{ident(carried.names[n.lower()])} as {ident(n)}" for n in spelled)
    kept = f"select {columns} from {old} where ({stale.include(own_key)}) is not true"
    context.cache.remember_rows(carried.view, key, keys, f"({kept} union all from {renewed})")
    return keys, f"from {old}"


def _carried(context: Context, table: Relation, split: Split) -> Carried | None:
    rows, key = _traced(context, split.sql), split.output.lower()
    view = rows.keeps
    if view is None or view not in split.keyed or not context.nodes.view(view):
        return None
    stored = context.columns(table)
    names = {
        column.origin[1]: name
        for name, column in (rows.columns or {}).items()
        if column.origin and column.origin[0] == view and column.kind == stored.get(name)
    }
    if names.keys() != context.columns(view).keys() or names.get(key) != key:
        return None
    own_key = context.nodes.makers[view].recipe.split_by or min(
        unique_tests(context.nodes.states, view), default=key
    )
    own = context.splitter.through_view(view, own_key.lower())
    if isinstance(own, str) or own_key.lower() == key:
        return None
    return Carried(view, own, names, is_once=rows.source == view)


def _fewest_rows(context: Context, relation: Relation) -> int:
    if view := context.nodes.view(relation):
        kept = _traced(context, view.sql).keeps
        return _fewest_rows(context, kept) if kept else 0
    return context.size_hint(relation)


def _traced(context: Context, sql: str) -> Rows:
    return trace(context.inspector.parse(sql), lambda read: as_input(read, context.columns(read)))
