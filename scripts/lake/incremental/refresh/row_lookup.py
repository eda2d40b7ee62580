"""Finds a table's rows for some keys, and reads as little of it as will do."""

from collections.abc import Sequence

from lake.incremental.refresh.context import Context
from lake.incremental.refresh.key_set import MOST_LISTED, Filter, Keys, condition
from lake.incremental.refresh.row_cache import KnownRows
from lake.incremental.refresh.temp_tables import new_table
from lake.sql.expressions import Expression
from lake.sql.key_ranges import within
from lake.sql.parsing import Relation
from lake.sql.plan import Scan
from lake.sql.quoting import ident

SAMPLE_ROWS = 16_384
_MOST_FETCHED = 50_000  # With more rows than this, they are likely to be all over the table.
_LOW_PLACE = 50_000


def rows_having(context: Context, scan: Scan, filters: Sequence[Filter]) -> str:
    """A select of the rows that pass every filter. If they are few, it reads them from memory."""
    table, where = scan.relation, condition(context.binder, filters)
    select = f"select {', '.join(map(ident, scan.columns))}"
    if not (filters and _has_places(context, table)):
        return f"{select} from {table.sql} where {where}"
    best = _on_dates(context, table, _most_selective(context, table, filters))
    if rows := _fetched(context, scan, best):
        return f"{select} from ({rows}) where {where}"
    return f"{select} from {table.sql} where {_for_many_rows(context, filters, best)}"


def located(context: Context, table: Relation, wanted: Filter) -> tuple[str, bool]:
    """A condition for the filter that DuckLake can prune by, and whether few rows pass it."""
    if not _has_places(context, table):
        return condition(context.binder, [wanted]), False
    best = _most_selective(context, table, [wanted])
    if places := _places(context, table, best):
        return f"{condition(context.binder, [*{best, wanted}])} and {places}", True
    return _for_many_rows(context, [wanted], best), False


def shares(context: Context, table: Relation, filters: Sequence[Filter]) -> list[float]:
    """For each filter, the share of the table's first rows that pass it."""
    passes = (
        f"(select count(*) from _lake_sample where {condition(context.binder, [f])})"
        for f in filters
    )
    used = {name for each in filters for part in each.expressions for name in part.columns}
    columns = ", ".join(ident(*name) for name in used) or "1"
    [(total, *counts)] = context.con.execute(f"""
        with _lake_sample as materialized (select {columns} from {table.sql} limit {SAMPLE_ROWS})
        select (select count(*) from _lake_sample), {", ".join(passes)}
    """).fetchall()
    return [count / max(total, 1) for count in counts]


def highest_places(column: str) -> str:
    """An aggregate of row numbers, for `among_places`."""
    return f"max({column}, {MOST_LISTED})"


def among_places(highest: list[int]) -> str:
    """A condition that DuckLake prunes by. It holds for these row numbers, and any lower ones.

    New rows are in small files, so their numbers are low, and corrected rows are few.
    """
    low = max(_LOW_PLACE, highest[-1]) if len(highest) == MOST_LISTED else -1
    if low > _LOW_PLACE:  # They are all over the table, and a long condition is slow.
        low = highest[0]
    places = [f"<= {low}"] * (low >= 0) + [f"= {number}" for number in highest if number > low]
    return within("file_row_number", places)


def _has_places(context: Context, table: Relation) -> bool:
    is_table = context.nodes.is_table(table)
    return is_table and context.is_large([table]) and not context.hides_row_places(table)


def _for_many_rows(context: Context, filters: Sequence[Filter], part: Filter) -> str:
    """The filters, and one `part` of them alone, since a scan can apply a filter on one column."""
    first = condition(context.binder, [part], repeats=True)
    return f"{first} and {condition(context.binder, [f for f in filters if f != part])}"


def _most_selective(context: Context, table: Relation, filters: Sequence[Filter]) -> Filter:
    parts = [part for each in filters for part in each.parts()]
    if len(parts) == 1:
        return parts[0]
    share = dict(zip(parts, shares(context, table, parts), strict=True))

    def cost(part: Filter) -> tuple[object, ...]:
        [key] = part.expressions
        return round(share[part], 3), (table, key) not in context.cache.known, key.name is None

    return min(parts, key=cost)


def _on_dates(context: Context, table: Relation, wanted: Filter) -> Filter:
    """Turns a filter for some months, say, into one for their dates, which DuckLake prunes by."""
    [key] = wanted.expressions
    if key.name or [context.columns(table)[name] for (name,) in key.columns] != ["DATE"]:
        return wanted
    [(name,)] = key.columns
    # In one query, DuckDB would compute the expression for every row.
    dates = Keys(context.con, f"select {ident(name)} from {table.sql}")
    passing = f"from {dates.table} _({ident(name)}) where {condition(context.binder, [wanted])}"
    return Filter((Expression.column(name),), Keys(context.con, passing))


def _fetched(context: Context, scan: Scan, wanted: Filter) -> str | None:
    """A select from memory that has the filter's rows among others, unless they are too many."""
    con, table, [key] = context.con, scan.relation, wanted.expressions
    known = context.cache.known.get((table, key))
    columns = frozenset(scan.columns).union(known.columns if known else ())
    if known and known.columns != columns:
        known = None
    missing = Filter((key,), wanted.keys.without(known.keys)) if known else wanted
    if known and not missing.keys:
        return known.rows
    places = _places(context, table, missing)
    if places is None:
        return None
    name, keys = new_table(), missing.keys
    where = f"{condition(context.binder, [missing])} and {places}"
    names = ", ".join(map(ident, sorted(columns)))
    con.execute(f"create temp table {name} as select {names} from {table.sql} where {where}")
    rows = f"from {name}"
    if known:
        keys = Keys(con, f"from {keys.table} union all from {known.keys.table}")
        rows += f" union all select {names} from ({known.rows})"
    context.cache.known[table, key] = KnownRows(keys, rows, columns)
    return rows


def _places(context: Context, table: Relation, wanted: Filter) -> str | None:
    """Scans the key alone, so that the other columns are read only near the rows that have it."""
    if len(wanted.keys) > _MOST_FETCHED:
        return None
    where = condition(context.binder, [wanted])
    [(count, numbered, highest)] = context.con.execute(f"""
        select count(*), count(n), {highest_places("n")}
        from (select file_row_number as n from {table.sql} where {where} limit {_MOST_FETCHED})
    """).fetchall()
    if count == _MOST_FETCHED:
        return None
    return "false" if count == 0 else "true" if numbered < count else among_places(highest)
