"""Runs a user's SQL and turns the result into text, inside DuckDB and a batch at a time.

No value passes through a Python number, so decimals and big integers stay exact.
"""

import json
from collections.abc import Iterator

import duckdb
from duckdb import DuckDBPyRelation as Relation
from duckdb.sqltypes import DuckDBPyType

from lake.ducklake.connection import Connection
from lake.errors import LakeError
from lake.sql.quoting import literal

_BATCH = 8192
_FLOATS = ("float", "double")
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"


def query(con: Connection, sql: str) -> Relation | None:
    """Runs all the statements on a read-only connection, and returns the last one's result."""
    try:
        return con.sql(sql)
    except duckdb.InvalidInputException as error:
        if "read-only mode" in str(error):
            raise LakeError(
                "This statement changes the lake, and `lake sql` only reads unless you add "
                "--write. Nothing was changed."
            ) from None
        raise


def is_number(kind: DuckDBPyType) -> bool:
    return kind.id in (*_FLOATS, "decimal", "bignum") or kind.id.endswith(("int", "integer"))


def text_rows(result: Relation) -> Iterator[tuple[str, ...]]:
    cells = (f"coalesce(#{n}::varchar, 'NULL')" for n in range(1, len(result.columns) + 1))
    for batch in _batches(result.project(", ".join(cells))):
        yield from batch


def csv_text(con: Connection, result: Relation) -> Iterator[str]:
    """CSV in which null is an empty field, and empty text is `""`."""
    names = (_csv_field(literal(name)) for name in result.columns)
    [(header,)] = con.cursor().execute(f"select concat_ws(',', {', '.join(names)})").fetchall()
    fields = (
        f"coalesce({f'#{n}::varchar' if is_number(kind) else _csv_field(f'#{n}::varchar')}, '')"
        for n, kind in enumerate(result.types, 1)
    )
    start = header + "\n"  # Held back, so that a query that fails at once prints nothing.
    for batch in _batches(result.project(f"concat_ws(',', {', '.join(fields)})")):
        yield start + "\n".join(line for (line,) in batch) + "\n"
        start = ""
    yield start


def json_text(result: Relation) -> Iterator[str]:
    """One array of objects."""
    members = [
        (name, _json_value(f"#{n}", kind))
        for n, (name, kind) in enumerate(
            zip(_distinct(result.columns), result.types, strict=True), 1
        )
    ]
    start = "["
    for batch in _batches(result.project(_json_object(members))):
        yield start + ",\n".join(line for (line,) in batch)
        start = ",\n"
    yield "[]\n" if start == "[" else "]\n"


def _batches(result: Relation) -> Iterator[list[tuple[str, ...]]]:
    while batch := result.fetchmany(_BATCH):
        yield batch


def _csv_field(text: str) -> str:
    # A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
    safe = f"""if(
        regexp_matches({text}, '{_FORMULA}') and not regexp_full_match({text}, '{_NUMBER}'),
        '''' || {text}, {text})"""
    return f"""if(
        {text} = '' or regexp_matches({text}, '[",;\\t\\r\\n]'),
        '"' || replace({safe}, '"', '""') || '"', {safe})"""


def _json_value(value: str, kind: DuckDBPyType, depth: int = 0) -> str:
    """DuckDB's to_json rounds decimals, and writes NaN, which is not JSON."""
    item = f"item_{depth}"
    if kind.id in _FLOATS:
        text = f"if(isfinite({value}), {value}::varchar, '\"' || {value}::varchar || '\"')"
    elif is_number(kind):
        # DuckDB leaves out the zero before the point when a decimal has no whole digits.
        text = rf"regexp_replace({value}::varchar, '^(-?)\.', '\10.')"
        text = text if kind.id == "decimal" and _all_fraction(kind) else f"{value}::varchar"
    elif kind.id in ("list", "array"):
        each = _json_value(item, _children(kind)["child"], depth + 1)
        text = f"'[' || {_joined(value, item, each)} || ']'"
    elif kind.id == "map":
        each = _json_value(f"{item}.value", _children(kind)["value"], depth + 1)
        each = f"to_json({item}.key::varchar)::varchar || ': ' || {each}"
        text = f"'{{' || {_joined(f'map_entries({value})', item, each)} || '}}'"
    elif kind.id == "struct" and all(_children(kind)):
        members = [
            (name, _json_value(f"({value})[{literal(name)}]", child, depth))
            for name, child in _children(kind).items()
        ]
        text = f"if({value} is null, null, {_json_object(members)})"
    else:
        text = f"to_json({value})::varchar"
    return f"coalesce({text}, 'null')"


def _json_object(members: list[tuple[str, str]]) -> str:
    pairs = (
        f"{literal(json.dumps(name, ensure_ascii=False) + ': ')} || {value}"
        for name, value in members
    )
    return f"'{{' || concat_ws(', ', {', '.join(pairs)}) || '}}'"


def _joined(values: str, item: str, each: str) -> str:
    return f"array_to_string(list_transform({values}, lambda {item}: {each}), ', ')"


def _children(kind: DuckDBPyType) -> dict[str, DuckDBPyType]:
    return {name: child for name, child in kind.children if isinstance(child, DuckDBPyType)}


def _all_fraction(kind: DuckDBPyType) -> bool:
    (_, precision), (_, scale) = kind.children
    return precision == scale


def _distinct(names: list[str]) -> list[str]:
    """A repeated column name gets a number, because an object would keep only one of the two."""
    result: list[str] = []
    for name in names:
        candidate, count = name, 0
        while candidate in result or (count and candidate in names):
            count += 1
            candidate = f"{name}_{count}"
        result.append(candidate)
    return result
