"""Which keys of a node's inputs have other rows than when it last ran."""

import json

from lake.ducklake.identity import INTERNAL_SCHEMA
from lake.incremental.refresh.context import SMALL_TABLE, Context
from lake.incremental.refresh.key_set import Keys
from lake.incremental.refresh.split import Split
from lake.incremental.refresh.temp_tables import new_table
from lake.incremental.staleness.node_state import NodeState
from lake.sql.parsing import Relation
from lake.sql.quoting import ident, literals

# Once more than this share of a large input has changed, starting afresh is quicker.
_LARGEST_PATCH = 0.2


def changed_keys(context: Context, node: NodeState, split: Split) -> str | None:
    """A select of every key whose input rows may have changed; None if unknown or too many."""
    if any(context.nodes.level(relation, node) for relation in split.whole_inputs()):
        return None
    selects = [_changed_values(context, node, *leaf) for leaf in dict.fromkeys(split.leaves())]
    return None if None in selects else " union all ".join(map(str, selects))


def only_merged(context: Context, table: Relation, key: str, since: NodeState | None) -> bool:
    """Whether loads that merge on `key` made every change to a table since a node ran, or ever."""
    ledger = Relation(table.database, INTERNAL_SCHEMA, "ledger")
    loads = context.changes.loads_into(table, since)
    if not loads or ledger not in context.changes.existing:
        return False
    if ledger not in context.cache.merges:
        found = context.con.execute(f"""
            select lower(table_schema), lower(table_name), lower(table_key), load_id::varchar
            from {ledger.sql}
        """)
        context.cache.merges[ledger] = set(found.fetchall())
    place = table.schema, table.name, json.dumps([key])
    return all((*place, load) in context.cache.merges[ledger] for load in loads)


def _changed_values(
    context: Context, node: NodeState, relation: Relation, column: str
) -> str | None:
    """A select of `column` in every row that came or went."""
    if not context.nodes.level(relation, node):
        return f"(select {ident(column)} from {relation.sql} limit 0)"
    if context.nodes.view(relation):
        return None
    committed = context.nodes.own_change(relation, node)
    sources = (
        [context.changes.written[relation].changed_rows]
        if relation in context.changes.written
        else []
    )
    if committed.level:
        sources.append(committed.feed and _feed(context, node, relation, committed.feed, column))
    if None in sources:
        return None
    return " union all ".join(f"select {ident(column)} from {source}" for source in sources)


def _feed(
    context: Context, node: NodeState, table: Relation, snapshots: tuple[int, int], column: str
) -> str | None:
    """One column of the change feed, kept because deletions cost a scan each time."""
    feeds, entry = context.cache.feeds, (table, snapshots, column)
    if entry in feeds:
        return feeds[entry]
    name = new_table()
    most = int(max(SMALL_TABLE, context.size_hint(table) * _LARGEST_PATCH))
    # A merge deletes a key only to insert its one new row.
    is_merged = only_merged(context, table, column, node)
    sides = " union all ".join(
        f"select {ident(column)} from ducklake_table_{side}({literals(table + snapshots)})"
        for side in (["insertions"] if is_merged else ["insertions", "deletions"])
    )
    [(count,)] = context.con.execute(f"create temp table {name} as {sides} limit {most}").fetchall()
    feeds[entry] = None if count == most else name
    if is_merged and count < most and not context.hides_row_places(table):
        # Those rows are in files of their own, so their row numbers are low.
        keys = Keys(context.con, f"from {name}")
        rows = f"(from {table.sql} where {keys.include(column)} and file_row_number < {count})"
        context.cache.remember_rows(table, column, keys, rows)
    return feeds[entry]
