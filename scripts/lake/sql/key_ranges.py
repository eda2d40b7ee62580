"""A condition by which DuckLake can skip the files and row groups that hold none of some keys."""

import re

from duckdb import DuckDBPyConnection as Connection

from lake.sql.quoting import literal

_MOST_OLD_KEYS = 30
_NEW_SHARE = 0.05  # of the span from the lowest key to the highest
_TIME = re.compile(r"DATE|TIMESTAMP", re.IGNORECASE)
_WHOLE_NUMBER = re.compile(r"U?(INTEGER|BIGINT)|DECIMAL\(\d+,0\)", re.IGNORECASE)


def key_ranges(con: Connection, rows: str, column: str, kind: str) -> list[str]:
    """Comparisons, such as `= 7` and `>= 9000`, of which each value of the column passes one.

    A day's ids are mostly new and high, with a few old ones corrected. A join would skip only what
    lies below the lowest of them. It is empty if the values have any other spread.
    """
    if not (_TIME.match(kind) or _WHOLE_NUMBER.fullmatch(kind)):
        return []
    number = "epoch(value)" if _TIME.match(kind) else "value::double"
    lowest = con.execute(f"""
        select value::varchar, max({number}) over () - {number}
        from (select distinct {column} as value from {rows} where {column} is not null)
        order by value limit {_MOST_OLD_KEYS + 1}
    """).fetchall()
    if any(below_top is None for _, below_top in lowest):  # One is infinite.
        return []
    found: list[str] = []
    for text, below_top in lowest:
        if below_top <= lowest[0][1] * _NEW_SHARE:
            return [*found, f">= {literal(text)}::{kind}"]
        found.append(f"= {literal(text)}::{kind}")
    return []


def within(column: str, ranges: list[str]) -> str:
    return f"({' or '.join(f'{column} {each}' for each in ranges)})" if ranges else "true"
