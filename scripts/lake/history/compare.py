"""Compares two sets of rows inside DuckDB, by key or else whole."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from lake.ducklake.connection import Connection
from lake.history.shapes import StoredColumn
from lake.sql.duplicates import may_repeat
from lake.sql.quoting import ident

Row = dict[str, str | None]  # Values as DuckDB prints them, which is exact.
CHANGES = ("added", "removed", "changed")
_NUMBERS = ("INT", "INTEGER", "DECIMAL", "FLOAT", "DOUBLE")


@dataclass(frozen=True)
class Sample:
    change: str
    before: Row | None
    after: Row | None


@dataclass
class RowChanges:
    key: list[str] = field(default_factory=list)  # empty when whole rows were compared
    added: int = 0
    removed: int = 0
    changed: int = 0
    changed_columns: dict[str, int] = field(default_factory=dict)
    samples: list[Sample] = field(default_factory=list)


def count_rows(con: Connection, source: str) -> int:
    [(rows,)] = con.execute(f"select count(*) from {source}").fetchall()
    return int(rows)


def is_unique(con: Connection, source: str, key: Sequence[str]) -> bool:
    columns = ", ".join(map(ident, key))
    if not may_repeat(con, source, columns, count_rows(con, source)):
        return True
    repeated = f"select 1 from {source} group by {columns} having count(*) > 1 limit 1"
    return not con.execute(repeated).fetchall()


def compare(
    con: Connection,
    before: str,
    after: str,
    shared: Sequence[tuple[StoredColumn, StoredColumn]],
    key: Sequence[str],
    samples: int,
) -> RowChanges:
    """Compares the `shared` columns. `key`, if any, must be unique on both sides."""
    # Columns are numbered from here on, so that no name of the user's can clash with ours.
    names = {f"c{n}": old.name for n, (old, _) in enumerate(shared)}
    values = ", ".join(f"{_comparable(*pair)} as c{n}" for n, pair in enumerate(shared))
    before, after = (f"(select {values}, true as present from {side})" for side in (before, after))
    if not key:
        return _by_whole_row(con, before, after, names, samples)
    keys = [number for column in key for number, name in names.items() if name == column]
    return _by_key(con, before, after, names, keys, samples)


def unmatched(before: str, after: str, columns: str) -> str:
    """A query for the rows that the two sides do not have equally often.

    Its column `_lake_surplus` says how many more copies `after` has, and is negative for fewer.
    """
    return f"""
        select {columns}, sum(_lake_sign)::bigint as _lake_surplus
        from (
            select {columns}, -1 as _lake_sign from {before}
            union all select {columns}, 1 from {after}
        )
        group by {columns} having sum(_lake_sign) != 0
    """


def alike(left: str, right: str, columns: Sequence[str]) -> str:
    return " and ".join(f"{left}.{each} is not distinct from {right}.{each}" for each in columns)


def _by_key(
    con: Connection, before: str, after: str, names: dict[str, str], keys: list[str], samples: int
) -> RowChanges:
    others = [number for number in names if number not in keys]
    kept = [f"coalesce(old.{each}, new.{each}) as {each}" for each in keys]
    kept += [f"old.{each} is distinct from new.{each} as {each}_differs" for each in others]
    con.execute(f"""
        create or replace temp table _lake_changes as
        select {", ".join(kept)},
            if(old.present is null, 0, if(new.present is null, 1, 2)) as change
        from {before} as old full join {after} as new on {alike("old", "new", keys)}
        where old.present is null or new.present is null
            or not ({alike("old", "new", others) or "true"})
    """)
    counts = [f"count(*) filter (change = {n})" for n in range(len(CHANGES))]
    counts += [f"count(*) filter (change = 2 and {each}_differs)" for each in others]
    [(added, removed, changed, *per_column)] = con.execute(
        f"select {', '.join(counts)} from _lake_changes"
    ).fetchall()
    columns = {names[each]: rows for each, rows in zip(others, per_column, strict=True) if rows}
    result = RowChanges([names[each] for each in keys], added, removed, changed, columns)
    if samples and (added or removed or changed):
        order = ", ".join(keys)
        first = " union all ".join(
            f"(from _lake_changes where change = {n} order by {order} limit {samples})"
            for n in range(len(CHANGES))
        )
        con.execute(f"""
            create or replace temp table _lake_samples as
            select row_number() over (order by change, {order}) as n, change, {order} from ({first})
        """)
        old, new = (
            {
                n: _row(names, values)
                for n, values in con.execute(f"""
                    select n, {_texts("side.", names)}
                    from {side} as side join _lake_samples as s on {alike("side", "s", keys)}
                """).fetchall()
            }
            for side in (before, after)
        )
        picked = con.execute("select n, change from _lake_samples order by n").fetchall()
        result.samples = [Sample(CHANGES[change], old.get(n), new.get(n)) for n, change in picked]
    return result


def _by_whole_row(
    con: Connection, before: str, after: str, names: dict[str, str], samples: int
) -> RowChanges:
    columns = ", ".join(names) or "present"
    con.execute(
        f"create or replace temp table _lake_changes as {unmatched(before, after, columns)}"
    )
    [(added, removed)] = con.execute("""
        select sum(greatest(_lake_surplus, 0)), sum(greatest(-_lake_surplus, 0)) from _lake_changes
    """).fetchall()

    def first(condition: str) -> list[Row]:
        found = con.execute(f"""
            select {_texts("", names)}
            from (from _lake_changes where {condition} order by {columns} limit {samples})
        """)
        return [_row(names, values) for (values,) in found.fetchall()]

    picked = [Sample("added", None, row) for row in first("_lake_surplus > 0")]
    picked += [Sample("removed", row, None) for row in first("_lake_surplus < 0")]
    return RowChanges(added=added or 0, removed=removed or 0, samples=picked)


def _comparable(old: StoredColumn, new: StoredColumn) -> str:
    """A retyped column is compared as text, unless both types are numbers or both are times."""
    kinds = [column.type.partition("(")[0] for column in (old, new)]
    numbers = all(kind.endswith(_NUMBERS) for kind in kinds)
    times = all(kind.startswith(("DATE", "TIMESTAMP")) and "[" not in kind for kind in kinds)
    return ident(old.name) + ("" if old.type == new.type or numbers or times else "::varchar")


def _texts(prefix: str, names: dict[str, str]) -> str:
    return f"[{', '.join(f'{prefix}{number}::varchar' for number in names)}]"


def _row(names: dict[str, str], values: list[str | None]) -> Row:
    return dict(zip(names.values(), values, strict=True))
