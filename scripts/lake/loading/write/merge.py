"""Mode `merge`: one row for each key, the newest."""

import duckdb

from lake.loading.check.checked import POSITION
from lake.loading.faults import refuse
from lake.loading.write import key_marks
from lake.loading.write.comparison import Comparison, RowChanges
from lake.sql.duplicates import may_repeat
from lake.sql.key_ranges import key_ranges, within
from lake.sql.quoting import for_bloom_filter, ident, literals

_FEW_ROWS = 2000  # Up to this many are fetched by their row numbers.


def merge(c: Comparison) -> RowChanges:
    table, names, key = c.table, c.names, c.key
    key_marks.drop_outdated(c)
    if table.order_by:
        _drop_superseded(c, ident(table.order_by))
    rows = c.checked.rows_read.total()
    has_repeats = len(c.positions) > 1 and may_repeat(c.con, c.incoming, key, rows)
    if not (c.stored or has_repeats or table.order_by or table.delete_when):
        return c.add_all()

    numbers = _fetch_stored_rows(c)
    _take_deletions(c)
    incoming = c.incoming
    repeats = "group by all having count(*) > 1" if has_repeats else "limit 0"
    c.keep("repeated", f"select {key} from {incoming} {repeats}")
    fresh = f"""(from {incoming}
        anti join temp.stored using ({key}) anti join temp.repeated using ({key}))"""
    c.count("added", fresh)
    _find_winners(c)
    deleted = f"temp.deletions semi join temp.stored using ({key})"
    c.count("removed", deleted)

    # A key needs a mark if its newest incoming row will not be the row in the table.
    seen = f"select {key} from temp.stored union all from temp.repeated"
    last = f"qualify {POSITION} = max({POSITION}) over (partition by {key})" if has_repeats else ""
    marked = ", ".join(map(ident, [*table.row_identity, POSITION]))
    unwritten = f"""(
        from (select {marked} from {incoming} semi join ({seen}) using ({key}) {last})
        anti join temp.winners using ({key}, {POSITION})
        union all select {marked} from temp.deletions)"""
    changes = RowChanges(marks=key_marks.delivered_marks(c, unwritten))
    if any(counts.added or counts.changed for counts in c.counts.values()):
        changes.insert = f"select {names}, {POSITION} from temp.winners union all from {fresh}"
    replaced = f"select {key} from temp.winners where _lake_stored"
    c.keep("leaving", f"{replaced} union all select {key} from {deleted}")
    if c.has_rows("temp.leaving"):
        same_key = " and ".join(f"t.{name} = s.{name}" for name in map(ident, table.key))
        changes.delete = f"{_near(numbers)} and exists (from temp.leaving s where {same_key})"
        changes.row_numbers = numbers or ()
    return changes


def _drop_superseded(c: Comparison, order: str) -> None:
    """Leaves each file's highest row for a key, unless an earlier file has a higher one."""
    so_far = f"max({order}) over (partition by {c.key} order by {POSITION})"
    c.keep("highest", f"from {c.incoming} qualify {order} = {so_far}")
    c.incoming = "temp.highest"


def _take_deletions(c: Comparison) -> None:
    """Moves to `temp.deletions` the keys whose last incoming row meets `delete_when`."""
    if not (condition := c.table.delete_when):
        c.keep("deletions", f"from {c.no_rows}")
        return
    try:
        deletes = f"coalesce(({condition}\n), false) as _lake_deletes"
        c.keep("flagged", f"select *, {deletes} from {c.incoming}")
    except (duckdb.ProgrammingError, duckdb.DataError) as error:
        cause = f"`delete_when` of {c.table} fails: {str(error).splitlines()[0]}"
        remedy = """Write a SQL condition on the table's columns, such as "op = 'D'"."""
        raise refuse(c.table.declared_in, cause, remedy) from None
    last_deletion = f"max({POSITION}) filter (_lake_deletes) over (partition by {c.key})"
    is_last = f"{POSITION} = max({POSITION}) over (partition by {c.key})"
    c.keep("deletions", f"from temp.flagged qualify _lake_deletes and {is_last}")
    c.keep("surviving", f"""
        select {c.names}, {POSITION} from temp.flagged
        qualify {POSITION} > coalesce({last_deletion}, -1)""")  # fmt: skip
    c.incoming = "temp.surviving"


def _find_winners(c: Comparison) -> None:
    """Fills `temp.winners` with the row to write for each key that has different versions."""
    names, key = c.names, c.key
    differs = " or ".join(f"n.{name} is distinct from o.{name}" for name in map(ident, c.columns))
    c.keep("contested", f"""
        select {key} from {c.incoming} n join temp.stored o using ({key}) where {differs}
        union from temp.repeated""")  # fmt: skip
    if not c.has_rows("temp.contested"):
        c.keep("winners", f"select *, false as _lake_stored from {c.no_rows}")
        return
    # Each contested key's rows in the order of delivery, the stored one first.
    window = f"window w as (partition by {key} order by {POSITION})"
    c.keep("versions", f"""
        select *,
            lag({POSITION}) over w is null as _lake_new,
            row({names}) is distinct from lag(row({names})) over w as _lake_differs,
            first({POSITION}) over w < 0 as _lake_stored,
            row({names}) is distinct from first(row({names})) over w as _lake_moved
        from (
            select {_carried(c)}, {POSITION}
            from (select {names}, -1 as {POSITION} from temp.stored union all from {c.incoming})
            semi join temp.contested using ({key}) {window})
        {window}""")  # fmt: skip
    delivered = f"from temp.versions where {POSITION} >= 0"
    c.count("added", f"({delivered} and _lake_new)")
    c.count("changed", f"({delivered} and _lake_differs and not _lake_new)")
    c.keep("winners", f"""
        {delivered} and _lake_differs
        qualify row_number() over (partition by {key} order by {POSITION} desc) = 1
            and (_lake_moved or not _lake_stored)""")  # fmt: skip


def _fetch_stored_rows(c: Comparison) -> list[int] | None:
    """Keeps the stored rows that have a delivered key. Returns their row numbers, if few."""
    numbers, keys = None, for_bloom_filter(c.incoming, c.key)
    matching = f"semi join ({keys}) using ({c.key})"
    # Scanning the key alone, then a few row groups, is several times faster than one join.
    if c.is_lake_table and "file_row_number" not in map(str.lower, c.columns):
        ranges = " and ".join(
            within(ident(name), key_ranges(c.con, c.incoming, ident(name), c.columns[name]))
            for name in c.table.key
        )
        found = c.con.execute(f"""
            select file_row_number from {c.stored} {matching} where {ranges} limit {_FEW_ROWS + 1}
        """).fetchall()
        if len(found) <= _FEW_ROWS:
            numbers = sorted({number for (number,) in found})
    rows = f"(from {c.stored} where {_near(numbers)})" if c.stored else c.no_rows
    c.keep("stored", f"select {c.names} from {rows} {matching}")
    return numbers


def _near(numbers: list[int] | None) -> str:
    if numbers is None:
        return "true"
    return f"file_row_number in ({literals(numbers)})" if numbers else "false"


def _carried(c: Comparison) -> str:
    """SQL for the columns. Where a file lacks a column, the key keeps its earlier value."""
    lacking: dict[str, list[int]] = {name: [] for name in c.columns}
    for part in c.checked.parts:
        for name in c.columns.keys() - part.columns:
            lacking[name] += part.positions
    return ", ".join(
        f"""(last_value(case when {POSITION} not in ({literals(positions)})
            then {{'value': {ident(name)}}} end ignore nulls) over w).value as {ident(name)}"""
        if positions
        else ident(name)
        for name, positions in lacking.items()
    )
