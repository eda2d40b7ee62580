"""Finds a relation's rows for some keys, and reads as little of it as will do."""

from functools import partial

from lake.incremental.refresh.context import Context
from lake.incremental.refresh.key_set import MOST_LISTED, Keys
from lake.incremental.refresh.split import Split
from lake.sql.parsing import Relation

_ROWS_PER_KEY = 5  # With more, the rows are likely to be all over the table.
_LOW_PLACE = 50_000


def for_keys(context: Context, split: Split, keys: Keys) -> str:
    """The query, for those keys alone."""
    return split.ending_at(context.cache.known).render(partial(_rows_having, context, keys))


def _rows_having(context: Context, keys: Keys, relation: Relation, column: str) -> str:
    known = context.cache.known
    if (relation, column) in known:
        covered, rows = known[relation, column]
        rest = condition_for(context, keys.without(covered), relation, column)
        return (
            f"from {rows} where {keys.include(column)} union all from {relation.sql} where {rest}"
        )
    rows = f"from {relation.sql} where {condition_for(context, keys, relation, column)}"
    if context.nodes.is_table(relation) and (relation, column) not in context.cache.repetitive:
        context.cache.remember_rows(relation, column, keys, f"({rows})")
    return rows


def condition_for(context: Context, keys: Keys, relation: Relation, column: str) -> str:
    """Like `keys.include`, but it scans the key first, so that other columns are read less."""
    condition, repetitive = keys.include(column), context.cache.repetitive
    if not keys or not context.nodes.is_table(relation) or context.hides_row_places(relation):
        return condition
    if (relation, column) not in repetitive:
        most = len(keys) * _ROWS_PER_KEY
        [(count, numbered, highest)] = context.con.execute(f"""
            select count(*), count(n), {highest_places("n")}
            from (select file_row_number as n from {relation.sql} where {condition} limit {most})
        """).fetchall()
        if count == 0:
            return "false"
        if count < most:
            return condition if numbered < count else f"{condition} and {among_places(highest)}"
        repetitive.add((relation, column))
    return keys.include(column, repeats=True)


def highest_places(column: str) -> str:
    """An aggregate of row numbers, for `among_places`."""
    return f"max({column}, {MOST_LISTED})"


def among_places(highest: list[int]) -> str:
    """A condition that DuckLake prunes by. It holds for these row numbers, and any lower ones.

    New rows are in small files, so their numbers are low, and corrections are few.
    """
    low = max(_LOW_PLACE, highest[-1]) if len(highest) == MOST_LISTED else -1
    places = [f"<= {low}"] * (low >= 0) + [f"= {number}" for number in highest if number > low]
    return f"({' or '.join(f'file_row_number {each}' for each in places)})"
