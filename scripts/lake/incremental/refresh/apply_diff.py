"""Changes some of a table's rows, and writes only those that differ."""

from lake.errors import LakeError
from lake.incremental.refresh.context import Context
from lake.incremental.refresh.deltas import CAME, exact_values, side
from lake.incremental.refresh.row_lookup import among_places, highest_places
from lake.incremental.refresh.temp_tables import new_table
from lake.incremental.staleness.timeline import Level
from lake.sql.expressions import is_key_type
from lake.sql.parsing import Relation
from lake.sql.quoting import ident

_FIRST_UNCOMMITTED_ROW = 10**18  # DuckLake numbers a transaction's own rows from here.


def as_stored(context: Context, table: Relation, query: str) -> str:
    """The query, with the table's columns and types."""
    types = context.columns(table)
    typed = ", ".join(
        f"{_stored(ident(name), kind)} as {ident(name)}" for name, kind in types.items()
    )
    return f"select {typed} from (\n{query}\n)"


def stores_exactly(context: Context, table: Relation) -> bool:
    """In one file, DuckDB's Parquet writer may keep 0.0 for -0.0, or 30 days for 1 month."""
    return all(map(is_key_type, context.columns(table).values()))


def placed_rows(table: Relation, where: str = "true") -> str:
    """A select of some of a table's rows, each with what it takes to delete it."""
    return (
        f"select rowid as _old_row, file_row_number as _old_place, * from {table.sql} where {where}"
    )


def patch(
    context: Context, table: Relation, old: str, new: str, *, is_in_memory: bool = False
) -> str:
    """Replaces the `placed_rows` of `old` by `new`, which is `as_stored`, and says how many."""
    con, name, size = context.con, new_table(), context.size_hint(table)
    values = exact_values(context.columns(table))
    named = ", ".join(f"{value} as _lake_value_{n}" for n, value in enumerate(values))
    same_row = " and ".join(
        f"{value} is not distinct from _lake_value_{n}" for n, value in enumerate(values)
    )
    # Counting both old and new rows keeps repeated rows right.
    con.execute(f"""
        create temp table {name} as
        with _lake_rows as {"not " * is_in_memory}materialized (
            {old} union all select null, null, * from ({new})
        ),
        _lake_differing as (
            select {named} from _lake_rows group by all having count(_old_row) * 2 != count(*)
        )
        from _lake_rows semi join _lake_differing on {same_row}
    """)
    [(removed, added, places)] = con.execute(f"""
        select count(_old_row), count(*) - count(_old_row), {highest_places("_old_place")}
        from {name}
    """).fetchall()
    delta = f"(select * exclude (_old_row, _old_place), _old_row is null as {CAME} from {name})"
    if removed:
        deleted = con.execute(f"""
            delete from {table.sql}
            where {among_places(places)} and rowid in (select _old_row from {name})
        """).fetchall()
        if deleted != [(removed,)]:
            raise LakeError(f"{table.name} has repeated row ids. Build it with --full-refresh.")
    if added:
        con.execute(f"insert into {table.sql} {side(delta, came=True)}")
    if added or removed:
        is_exact = not added or stores_exactly(context, table)
        context.wrote(
            table, Level.ROWS, delta if is_exact else _read_back(context, table, delta, added)
        )
        context.cache.sizes[table] = size + added - removed
    return f"+{added} -{removed} rows"


def _stored(column: str, kind: str) -> str:
    value = f"{column}::{kind}"
    return f"date_trunc('millisecond', {value})" if kind == "INTERVAL" else value


def _read_back(context: Context, table: Relation, delta: str, added: int) -> str | None:
    """The delta, with the new rows as the table has them."""
    name = new_table()
    [(count,)] = context.con.execute(f"""
        create temp table {name} as select *, true as {CAME} from {table.sql}
        where file_row_number < {added} and rowid >= {_FIRST_UNCOMMITTED_ROW}
    """).fetchall()
    return f"(from {name} union all from {delta} where not {CAME})" if count == added else None
