"""The rows that came to a table and went from it since a node last ran."""

import json
from collections.abc import Mapping, Sequence

from lake.ducklake.identity import INTERNAL_SCHEMA
from lake.incremental.refresh.context import Context
from lake.incremental.refresh.key_set import Keys
from lake.incremental.refresh.row_cache import KnownRows
from lake.incremental.refresh.temp_tables import new_table
from lake.incremental.staleness.node_state import NodeState
from lake.sql.binder import NotUnderstood
from lake.sql.expressions import Expression, is_key_type
from lake.sql.parsing import Relation
from lake.sql.plan import Scan
from lake.sql.quoting import ident, literals

CAME = "_lake_came"  # A delta has its table's columns and this one, which is false if a row went.
# Once more of a large table than this has changed, starting afresh is quicker.
LARGEST_SHARE = 0.25
_MOSTLY_NEW = 10  # If under one row in so many went, cancelling them would spare little work.


class TooManyChanges(NotUnderstood):
    pass


def delta(context: Context, scan: Scan, since: NodeState) -> str:
    """The delta of a scan whose table has changed, for a from clause. Raises NotUnderstood."""
    rows = _table_delta(context, scan.relation, since)
    if len(scan.columns) == len(context.columns(scan.relation)):
        return rows
    [(count, went)] = context.con.execute(
        f"select count(*), count(*) filter (not {CAME}) from {rows}"
    ).fetchall()
    if went * _MOSTLY_NEW < count:
        return f"(select {', '.join(map(ident, scan.columns))}, {CAME} from {rows})"
    # A renamed brand changes many sales, but none of the columns that a sum by store reads.
    return _net(context, scan.columns, rows)


def _table_delta(context: Context, table: Relation, since: NodeState) -> str:
    committed, write = context.nodes.own_change(table, since), context.changes.written.get(table)
    if not context.nodes.is_table(table) and not write:
        raise NotUnderstood(f"the SQL of the view {table.name} is not understood")
    if write and write.changed_rows and not committed.level:
        return write.changed_rows
    if write:
        raise NotUnderstood(f"it is not known which rows of {table.name} changed")
    if not committed.feed:
        raise NotUnderstood(f"{table.name} was compacted, or its history has expired")
    entry = table, committed.feed
    if entry not in context.cache.feeds:
        context.cache.feeds[entry] = _feed(context, table, since, committed.feed, committed.places)
    if rows := context.cache.feeds[entry]:
        return rows
    raise TooManyChanges(f"much of {table.name} has changed")


def side(rows: str, *, came: bool) -> str:
    """A select of the rows of a delta that came, or of those that went."""
    return f"select * exclude ({CAME}) from {rows} where {CAME} = {came}"


def exact_values(columns: Mapping[str, str]) -> list[str]:
    """SQL expressions that are all equal only if two rows are the same, since 0.0 = -0.0."""
    loose = (name for name, kind in columns.items() if not is_key_type(kind))
    return [*map(ident, columns), *(f"{ident(name)}::varchar" for name in loose)]


def without(columns: Mapping[str, str], rows: str, others: str) -> str:
    """`rows except all others`, for two selects with these columns, by `exact_values`."""
    # DuckDB's own `except all` turns -0.0 into 0.0, and so may a window that is partitioned by it.
    same = f"row({', '.join(exact_values(columns))}) as _lake_same"
    copy = "row_number() over (partition by _lake_same) as _lake_copy"
    kept, taken = (f"select *, {copy} from (select *, {same} from ({e}))" for e in (rows, others))
    return f"""
        select {", ".join(map(ident, columns))} from ({kept}) as kept anti join ({taken}) as taken
        on kept._lake_same is not distinct from taken._lake_same
            and kept._lake_copy = taken._lake_copy"""


def merge_key(context: Context, table: Relation, since: NodeState | None) -> list[str]:
    """The columns, if any, on which loads merged every change since a node ran, or ever."""
    ledger = Relation(table.database, INTERNAL_SCHEMA, "ledger")
    loads = context.changes.loads_into(table, since)
    if not loads or ledger not in context.changes.existing:
        return []
    if ledger not in context.cache.merges:
        found = context.con.execute(f"""
            select lower(table_schema), lower(table_name), lower(table_key), load_id::varchar
            from {ledger.sql}
        """)
        context.cache.merges[ledger] = set(found.fetchall())
    own = {load: key for *name, key, load in context.cache.merges[ledger] if name == [*table[1:]]}
    keys = {own.get(load) for load in loads}
    names: list[str] = json.loads(keys.pop() or "[]")
    return names if not keys and context.columns(table).keys() >= {*names} else []


def _feed(
    context: Context,
    table: Relation,
    since: NodeState,
    span: tuple[int, int],
    places: Sequence[int],
) -> str | None:
    """DuckLake's change feed in a temporary table, since reading deletions is slow."""
    con, name, columns = context.con, new_table(), context.columns(table)
    first, last = span
    [(before, size)] = con.execute(f"""
        select (select count(*) from {table.sql} at (version => {first - 1})),
            (select count(*) from {table.sql})
    """).fetchall()
    most = int(size * LARGEST_SHARE) if context.is_large([table]) else None
    if most is not None and abs(size - before) >= most:
        return None
    came, went = (
        f"from ducklake_table_{each}({literals((*table, first, last))})"
        for each in ("insertions", "deletions")
    )
    if places and not context.hides_row_places(table):
        went = _gone_from(table, first, places)
    limit = "" if most is None else f"limit {most}"
    con.execute(f"create temp table {name} as {_as_delta(came, went)} {limit}")
    [(count, added)] = con.execute(f"select count(*), count_if({CAME}) from {name}").fetchall()
    # The feed can list a row twice if one transaction changed it twice.
    if count != most and before + 2 * (added or 0) - count != size:
        raise NotUnderstood(f"the change feed of {table.name} does not add up")
    if count == most:
        return None
    if first != last and count != added:
        # A row that came and went again, such as a bad delivery, must not reach a model's SQL.
        name = _net(context, columns, name)
    key, *more = merge_key(context, table, since) or [""]
    if key and not more and is_key_type(columns[key]):
        # A merge leaves one row for each key, so there is no need to look these keys up.
        keys = Keys(con, f"select {ident(key)} from {name}")
        known = KnownRows(keys, side(name, came=True), frozenset(columns))
        context.cache.known[table, Expression.column(key)] = known
    return name


def _gone_from(table: Relation, snapshot: int, places: Sequence[int]) -> str:
    """The rows with these row numbers that a snapshot deleted. The feed would scan whole files."""
    rows = f"select *, (filename, file_row_number) as _lake_place from {table.sql}"
    before, after = (
        f"({rows} at (version => {each}) where file_row_number in ({literals(places)}))"
        for each in (snapshot - 1, snapshot)
    )
    return f"select * exclude (_lake_place) from {before} anti join {after} using (_lake_place)"


def _net(context: Context, columns: Mapping[str, str], rows: str) -> str:
    """A delta of only these columns, without the rows that both came and went."""
    came, went, name = side(rows, came=True), side(rows, came=False), new_table()
    net = _as_delta(without(columns, came, went), without(columns, went, came))
    context.con.execute(f"create temp table {name} as {net}")
    return name


def _as_delta(came: str, went: str) -> str:
    return f"select *, true as {CAME} from ({came}) union all select *, false from ({went})"
