"""Changes some of a table's rows, and writes only those that differ."""

from lake.errors import LakeError
from lake.incremental.refresh.context import Context
from lake.incremental.refresh.key_set import Keys
from lake.incremental.refresh.row_lookup import among_places, condition_for, highest_places
from lake.incremental.refresh.temp_tables import new_table
from lake.incremental.staleness.timeline import Level
from lake.sql.parsing import Relation
from lake.sql.quoting import ident

PLACED = "rowid as _old_row, file_row_number as _old_place, *"


def placed_rows(context: Context, table: Relation, column: str, keys: Keys) -> str:
    return f"select {PLACED} from {table.sql} where {condition_for(context, keys, table, column)}"


def as_stored(context: Context, table: Relation, query: str) -> str:
    """The query, with the table's columns and types."""
    types = context.inspector.columns(table.sql)
    typed = ", ".join(f"{ident(name)}::{kind} as {ident(name)}" for name, kind in types.items())
    return f"select {typed} from (\n{query}\n)"


def added_rows(delta: str) -> str:
    return f"select * exclude (_old_row, _old_place) from {delta} where _old_row is null"


def patch(context: Context, table: Relation, old: str, new: str) -> str:
    """Replaces the `PLACED` rows of `old` by `new`, which is `as_stored`, and says how many."""
    con, types, delta = context.con, context.inspector.columns(table.sql), new_table()
    columns = ", ".join(map(ident, types))
    same_row = " and ".join(
        f"rows.{ident(name)} is not distinct from differing.{ident(name)}" for name in types
    )
    # Counting both old and new rows keeps repeated rows right.
    con.execute(f"""
        create temp table {delta} as
        with rows as materialized (
            {old} union all select null, null, * from ({new})
        ),
        differing as (
            select {columns} from rows group by all having count(_old_row) * 2 != count(*)
        )
        from rows semi join differing on {same_row}
    """)
    [(removed, added, places)] = con.execute(f"""
        select count(_old_row), count(*) - count(_old_row), {highest_places("_old_place")}
        from {delta}
    """).fetchall()
    if removed:
        deleted = con.execute(f"""
            delete from {table.sql}
            where {among_places(places)} and rowid in (select _old_row from {delta})
        """).fetchall()
        if deleted != [(removed,)]:
            raise LakeError(f"{table.name} has repeated row ids. Build it with --full-refresh.")
    if added:
        con.execute(f"insert into {table.sql} {added_rows(delta)}")
    if added or removed:
        context.wrote(table, Level.ROWS, delta)
    return f"+{added} -{removed} rows"
