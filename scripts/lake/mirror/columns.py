"""The PostgreSQL type that holds each of DuckDB's exactly."""

import re
from typing import NamedTuple

from lake.ducklake.connection import Connection
from lake.history.shapes import columns_of
from lake.sql.quoting import ident, literal

_TIMESTAMP = "timestamp without time zone"
# For each DuckDB type: the PostgreSQL type, as format_type() spells it, and the cast to send it in.
_TYPES = {
    "BOOLEAN": ("boolean", "boolean"),
    "TINYINT": ("smallint", "smallint"),
    "UTINYINT": ("smallint", "smallint"),
    "SMALLINT": ("smallint", "smallint"),
    "USMALLINT": ("integer", "integer"),
    "INTEGER": ("integer", "integer"),
    "UINTEGER": ("bigint", "bigint"),
    "BIGINT": ("bigint", "bigint"),
    "UBIGINT": ("numeric(20,0)", "decimal(20,0)"),
    "HUGEINT": ("numeric(38,0)", "decimal(38,0)"),
    "UHUGEINT": ("numeric(38,0)", "decimal(38,0)"),
    "FLOAT": ("real", "float"),
    "DOUBLE": ("double precision", "double"),
    "VARCHAR": ("text", "varchar"),
    "BLOB": ("bytea", "blob"),
    "UUID": ("uuid", "uuid"),
    "DATE": ("date", "date"),
    "TIME": ("time without time zone", "time"),
    "TIME WITH TIME ZONE": ("time with time zone", "timetz"),
    "TIMESTAMP": (_TIMESTAMP, "timestamp"),
    "TIMESTAMP_S": (_TIMESTAMP, "timestamp"),
    "TIMESTAMP_MS": (_TIMESTAMP, "timestamp"),
    "TIMESTAMP WITH TIME ZONE": ("timestamp with time zone", "timestamptz"),
    "INTERVAL": ("interval", "interval"),
}


class MirrorColumn(NamedTuple):
    name: str
    type: str  # PostgreSQL's
    value: str  # DuckDB's SQL for the value, in the form that PostgreSQL's binary COPY takes


def mirror_columns(con: Connection, source: str) -> list[MirrorColumn]:
    return [_column(each.name, each.type) for each in columns_of(con, source)]


def _column(name: str, kind: str) -> MirrorColumn:
    value, brackets = ident(name), "[]" if kind.endswith("[]") else ""
    element = kind.removesuffix("[]")
    if decimal := re.fullmatch(r"DECIMAL(\(\d+,\d+\))", kind):
        return MirrorColumn(name, f"numeric{decimal[1]}", value)
    if kind == "VARCHAR[]":  # The binary form of an array names the type of its elements.
        return MirrorColumn(name, "character varying[]", value)
    theirs, sent = _TYPES.get(element, ("", ""))
    if theirs and not (brackets and sent.startswith("decimal")):  # DuckDB sends no such array.
        return MirrorColumn(name, theirs + brackets, f"{value}::{sent}{brackets}")
    if kind == "TIMESTAMP_NS":
        complaint = f"{name} has nanoseconds, which PostgreSQL cannot hold. Cast it to timestamp."
        is_finer = f"{value}::timestamp::timestamp_ns != {value}"
        checked = f"if({is_finer}, error({literal(complaint)}), {value}::timestamp)"
        return MirrorColumn(name, _TIMESTAMP, checked)
    if kind.startswith(("JSON", "STRUCT", "MAP", "UNION")) or kind.endswith("]"):
        # In the binary format, a jsonb value is its text after a version number.
        return MirrorColumn(name, "jsonb", f"chr(1) || to_json({value})::varchar")
    return MirrorColumn(name, "text", f"{value}::varchar")
