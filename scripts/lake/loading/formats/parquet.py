"""Opens Parquet files. Their values become text, and pass the same checks as any other."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import duckdb

from lake.ducklake.connection import Connection
from lake.loading.declare import types
from lake.loading.faults import Refusal, refuse
from lake.loading.files.workspace import file_list
from lake.loading.formats.layouts import Delivery, Layout, Opened, text_rows
from lake.loading.formats.opening import Opener
from lake.sql.quoting import ident, literal, literals


def open_quickly(opener: Opener, delivery: Delivery) -> Opened:
    con, path, names = opener.con, opener.workspace.fetch(delivery.file), opener.names
    shown = delivery.file.path
    with _readable(shown):
        relation = con.sql(f"from read_parquet({file_list([path])})")
        stored = dict(zip(relation.columns, map(str, relation.types), strict=True))
        if any(word in kind for kind in stored.values() for word in ("DOUBLE", "TIME")):
            _check_precision(con, shown, path)
    fields = [name or f"unnamed_{at}" for at, name in enumerate(names.checked(shown, [*stored]), 1)]
    kinds = dict(zip(fields, stored.values(), strict=True))
    typed = tuple(pair for pair in kinds.items() if pair[1] not in ("VARCHAR", "BLOB"))
    selects = tuple(_as_text(ident(name), kind) for name, kind in stored.items())
    return Opened(delivery, path, Layout("parquet", tuple(fields), typed=typed, selects=selects))


def open_numbered(opener: Opener, delivery: Delivery, only: Collection[int] = ()) -> Opened:
    con, opened = opener.con, open_quickly(opener, delivery)
    path, layout = opener.workspace.new_path(), opened.layout
    fields = f"[{', '.join(f'f{at}' for at in range(len(layout.fields)))}]"
    picked = f"qualify line in ({literals(only)})" if only else ""
    named = ", ".join(f"{literal(name)}: f{at}" for at, name in enumerate(layout.fields))
    with _readable(opened.delivery.file.path):
        con.execute(f"""
            copy (
                select row_number() over () as line, to_json({{{named}}})::varchar as raw,
                    {fields} as fields
                from ({text_rows([opened])}) {picked}
            ) to {literal(path)} (format json)""")
    with path.open("rb") as stream:
        longest = max(map(len, stream), default=0)
    return Opened(opened.delivery, path, replace(layout, reader="numbered", selects=()), longest)


def _as_text(column: str, kind: str) -> str:
    if kind == "BLOB":  # Older writers store text without saying that it is.
        return f"decode({column})"
    is_nested = kind.endswith("]") or kind.startswith(("STRUCT", "MAP", "UNION", "VARIANT"))
    return f"{f'to_json({column})' if is_nested else column}::varchar"


def _check_precision(con: Connection, shown: str, path: Path) -> None:
    """DuckDB rounds very wide decimals and most kinds of nanoseconds, at any depth, as it reads."""
    files = file_list([path]).rpartition(",")[0]
    is_wide = f"precision > {types.MAX_DIGITS}"
    found = con.execute(f"""
        select name, {is_wide} from parquet_schema({files})
        where {is_wide} or type = 'INT96' or logical_type like '%NANOS=NanoSeconds%'
        order by 2 desc limit 1
    """)
    for name, is_decimal in found.fetchall():
        if name := name if is_decimal else _column_with_nanoseconds(path):
            limit = f"{types.MAX_DIGITS} digits" if is_decimal else "whole microseconds"
            cause = f"column {name} is more precise than the limit of {limit}."
            raise refuse(shown, cause, "Export the column as text.")


def _column_with_nanoseconds(path: Path) -> str | None:
    """DuckDB keeps them only in a plain timestamp column, where each value is checked as text."""
    import pyarrow as pa
    from pyarrow import compute
    from pyarrow.parquet import ParquetFile

    def has_some(values: pa.Array, micros: pa.Array) -> bool:
        kind = values.type
        if pa.types.is_map(kind):
            return has_some(values.values, micros.values)
        if pa.types.is_struct(kind):
            return any(map(has_some, values.flatten(), micros.flatten()))
        if pa.types.is_nested(kind):
            return has_some(values.flatten(), micros.flatten())
        if getattr(kind, "unit", None) != "ns":
            return False
        # An INT96 time after the year 2262 overflows as nanoseconds. The difference is still right.
        scale = 1000 if micros.type.unit == "us" else 1
        nanos = compute.subtract(
            values.cast("int64"), compute.multiply(micros.cast("int64"), scale)
        )
        return bool(compute.max(nanos if scale > 1 else compute.nanosecond(values)).as_py())

    with ParquetFile(path) as fine, ParquetFile(path, coerce_int96_timestamp_unit="us") as coarse:
        pairs = zip(fine.schema_arrow, coarse.schema_arrow, strict=True)
        names = [
            own.name
            for own, other in pairs
            if "[ns" in str(own.type) and not own.type == other.type == pa.timestamp("ns")
        ]
        for name in names:
            batches = (file.iter_batches(columns=[name]) for file in (fine, coarse))
            if any(has_some(a[0], b[0]) for a, b in zip(*batches, strict=True)):
                return str(name)
    return None


@contextmanager
def _readable(shown: str) -> Iterator[None]:
    try:
        yield
    except (duckdb.InterruptException, duckdb.OutOfMemoryException, Refusal):
        raise
    except duckdb.Error as error:
        cause = f"it cannot be read as Parquet ({str(error).splitlines()[0]})."
        raise refuse(shown, cause, "Export it again, with any binary column as text.") from None
