"""Takes values that no file holds any more out of the catalog's statistics.

DuckLake only ever widens a table's minimum and maximum, so an erased name could stay there.
"""

from lake.ducklake.connection import Connection
from lake.ducklake.metadata import metadata
from lake.settings import Lake
from lake.sql.quoting import literal


def narrow(con: Connection, lake: Lake) -> None:
    """Sets each column's range to that of the files that kept snapshots read."""
    ranges = metadata(lake, "table_column_stats")
    low, high = (_in_order(f"s.{bound}_value") for bound in ("min", "max"))
    stale = con.execute(f"""
        with
        columns as (
            select table_id, column_id,
                arg_max(column_type, begin_snapshot) as type,
                bool_or(initial_default is not null) as has_default
            from {metadata(lake, "column")} group by all
        ),
        from_files as (
            select c.table_id, c.column_id,
                arg_min(s.min_value, {low}) as low,
                arg_max(s.max_value, {high}) as high
            from columns c
            left join {metadata(lake, "data_file")} f using (table_id)
            left join {metadata(lake, "file_column_stats")} s
                on s.data_file_id = f.data_file_id and s.column_id = c.column_id
            group by all
            -- Leave a column alone unless every file is known to be in range, or to hold no value.
            having bool_and(coalesce(
                f.data_file_id is null
                or (s.data_file_id is null and not has_default and f.mapping_id is null)
                or s.value_count = 0
                or ({low} is not null and {high} is not null),
                false))
        )
        select table_id, column_id, low, high
        from {ranges} join from_files using (table_id, column_id)
        where (min_value is not null or max_value is not null)
            and (min_value is distinct from low or max_value is distinct from high)
    """).fetchall()
    con.execute("begin")
    for table_id, column_id, least, greatest in stale:
        con.execute(f"""
            update {ranges} set min_value = {literal(least)}, max_value = {literal(greatest)}
            where table_id = {table_id} and column_id = {column_id}
        """)
    con.execute("commit")


def with_stale_ranges(con: Connection, lake: Lake) -> set[int]:
    """The ids of the tables that still have a minimum or maximum which none of their files has."""
    found = con.execute(f"""
        with in_files as (
            select table_id, column_id, unnest([min_value, max_value]) as value
            from {metadata(lake, "file_column_stats")}
            union all select table_id, column_id, initial_default from {metadata(lake, "column")}
        )
        select distinct table_id from (
            select table_id, column_id, unnest([min_value, max_value]) as value
            from {metadata(lake, "table_column_stats")}
        ) anti join in_files using (table_id, column_id, value)
        where value is not null
    """)
    return {table_id for (table_id,) in found.fetchall()}


def _in_order(text: str) -> str:
    """Bytes that sort as the column's own type does; null for a type or a value we cannot place."""
    casts = {
        "varchar|json|uuid|boolean|time|blob": text,
        "u?int(8|16|32|64)": f"try_cast({text} as hugeint)",
        r"decimal\(\d+, ?\d\)": f"try_cast({text} as decimal(38, 9))",
        "float(32|64)": f"try_cast({text} as double)",
        "date|timestamp(_s|_ms|tz)?": f"try_cast({text} as timestamptz)",
    }
    cases = " ".join(
        f"when regexp_full_match(type, '{types}') and {value} is not null "
        f"then create_sort_key({value}, 'asc nulls last')"
        for types, value in casts.items()
    )
    return f"case {cases} end"
