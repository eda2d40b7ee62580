"""Opens Parquet files. Their values become text, and pass the same checks as any other."""

from collections.abc import Iterator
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
from lake.sql.quoting import ident, literal


def open_quickly(opener: Opener, delivery: Delivery) -> Opened:
    con, path, names = opener.con, opener.workspace.fetch(delivery.file), opener.names
    shown = delivery.file.path
    with _readable(shown):
        relation = con.sql(f"from read_parquet({file_list([path])})")
        stored = dict(zip(relation.columns, map(str, relation.types), strict=True))
        if {"DOUBLE", "TIMESTAMP WITH TIME ZONE"} & {*stored.values()}:
            _check_precision(con, shown, path)
    fields = [name or f"unnamed_{at}" for at, name in enumerate(names.checked(shown, [*stored]), 1)]
    kinds = dict(zip(fields, stored.values(), strict=True))
    typed = tuple(pair for pair in kinds.items() if pair[1] not in ("VARCHAR", "BLOB"))
    selects = tuple(_as_text(ident(name), kind) for name, kind in stored.items())
    return Opened(delivery, path, Layout("parquet", tuple(fields), typed=typed, selects=selects))


def open_numbered(opener: Opener, delivery: Delivery) -> Opened:
    con, opened = opener.con, open_quickly(opener, delivery)
    path, layout = opener.workspace.new_path(), opened.layout
    fields = f"[{', '.join(f'f{at}' for at in range(len(layout.fields)))}]"
    named = ", ".join(f"{literal(name)}: f{at}" for at, name in enumerate(layout.fields))
    with _readable(opened.delivery.file.path):
        con.execute(f"""
            copy (
                select row_number() over () as line, to_json({{{named}}})::varchar as raw,
                    {fields} as fields
                from ({text_rows([opened])})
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
    """DuckDB rounds two kinds of Parquet column while it reads them."""
    files = file_list([path]).rpartition(",")[0]
    found = con.execute(f"""
        select name, precision > {types.MAX_DIGITS} from parquet_schema({files})
        where precision > {types.MAX_DIGITS}
            or logical_type like 'TimestampType(isAdjustedToUTC=1%NANOS=NanoSeconds%'
    """)
    for name, is_decimal in found.fetchall():
        if is_decimal or _has_nanoseconds(path, name):
            limit = f"{types.MAX_DIGITS} digits" if is_decimal else "whole microseconds"
            cause = f"column {name} is more precise than the limit of {limit}."
            raise refuse(shown, cause, "Export the column as text.")


def _has_nanoseconds(path: Path, name: str) -> bool:
    from pyarrow import compute
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        batches = file.iter_batches(columns=[name]) if name in file.schema_arrow.names else ()
        return any(compute.max(compute.nanosecond(batch[0])).as_py() for batch in batches)


@contextmanager
def _readable(shown: str) -> Iterator[None]:
    try:
        yield
    except (duckdb.InterruptException, duckdb.OutOfMemoryException, Refusal):
        raise
    except duckdb.Error as error:
        cause = f"it cannot be read as Parquet ({str(error).splitlines()[0]})."
        raise refuse(shown, cause, "Export it again, with any binary column as text.") from None
