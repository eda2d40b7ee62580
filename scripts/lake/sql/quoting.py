"""Quoting, so that names and values stay data in a query.

Queries use these rather than bound parameters: DuckDB imports pandas the first time it binds one,
which costs more than most commands take.
"""

from collections.abc import Iterable
from datetime import date
from pathlib import PurePath

Value = str | int | float | bool | date | PurePath | None


def ident(*parts: str) -> str:
    """A quoted, dotted name: `ident("a", "b")` is `"a"."b"`."""
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def literal(value: Value) -> str:
    if value is None:
        return "null"
    if isinstance(value, int | float):
        return str(value)
    quoted = "'" + str(value).replace("'", "''") + "'"
    # DuckDB's parser stops at a NUL character.
    return "(" + quoted.replace("\0", "' || chr(0) || '") + ")" if "\0" in quoted else quoted


def literals(values: Iterable[Value]) -> str:
    return ", ".join(map(literal, values))


def for_bloom_filter(relation: str, key: str) -> str:
    """Selects every key, for the small side of a join.

    The condition is always true. It is there because DuckDB skips rows by a Bloom filter while it
    scans the large side only if the small side has a filter.
    """
    return f"select {key} from {relation} where hash({key}) >= 0"
