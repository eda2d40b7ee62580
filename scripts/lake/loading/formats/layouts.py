"""Where a file's fields are, and the SQL that reads them as text."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from lake.loading.files.file import File
from lake.loading.files.workspace import file_list
from lake.sql.quoting import literal, literals

NOT_CLEAN = "error('a row needs a closer look')"
# A row's line number, its text, what is wrong with its shape, and its fields.
Numbered = tuple[int, str, str | None, Sequence[str | None]]
_NUMBERED = {"line": "bigint", "raw": "varchar", "problem": "varchar", "fields": "varchar[]"}


@dataclass(frozen=True)
class Delivery:
    file: File
    position: int = 0  # among its table's files in this load
    rows_before: int = 0  # landed by earlier loads, before the file grew


@dataclass(frozen=True)
class Layout:
    """Files with equal layouts are read by one query."""

    reader: str  # csv, blocks (of CSV), parquet, or numbered: our own copy, with line numbers
    fields: tuple[str | None, ...]  # the column of each field; None for one that must be empty
    delimiter: str | None = None  # None when the format can tell an empty text from no value
    newline: str = "\n"  # Not passed to DuckDB, which reads no rows if it is told CRLF.
    quote: str = '"'
    trap: str = "false"  # a SQL condition on the fields, for rows that need a closer look
    multiline_trap: str = "false"  # another, which only a field with a line end can meet
    # The columns that the format does not hold as text, each with its type, if it has just one.
    typed: tuple[tuple[str, str], ...] = ()
    selects: tuple[str, ...] = ()  # Parquet's fields as text
    decoded: tuple[int, ...] = ()  # the fields that the blocks also give as values

    @property
    def least(self) -> int:
        """How many fields a row must have."""
        return max(at for at, name in enumerate(self.fields, 1) if name is not None)


@dataclass(frozen=True)
class Opened:
    delivery: Delivery
    path: Path
    layout: Layout
    longest: int = 0  # bytes in a numbered row
    rows_seen: int = 0  # by Python, below the header; if DuckDB finds fewer, it has misread


def paths_by_position(deliveries: Sequence[Delivery], position: str) -> str:
    """SQL for a row's file. The deliveries' positions count up by one."""
    paths = literals(delivery.file.path for delivery in deliveries)
    first = deliveries[0].position if deliveries else 0  # Spark may give a task no file.
    return f"[{paths}][{position} - {first} + 1]"


def write_numbered(path: Path, rows: Iterable[Numbered]) -> int:
    """Returns the length of the longest row."""
    encode, longest = json.JSONEncoder().encode, 0
    with path.open("w") as stream:
        for line, raw, problem, fields in rows:
            row = {"line": line, "raw": raw, "problem": problem, "fields": fields}
            longest = max(longest, stream.write(encode(row) + "\n"))
    return longest


def text_rows(
    batch: Sequence[Opened], *, parallel: bool = True, strict: bool = True, view: str = ""
) -> str:
    """A query for `position` and the fields `f0`, `f1`...; if numbered, `line`, `raw`, `problem`.

    A CSV row of the wrong shape raises an error or, unless `strict`, is flagged as `misshapen`.
    Blocks are read from `view`.
    """
    layout = batch[0].layout
    files = file_list(opened.path for opened in batch)
    positions = [opened.delivery.position for opened in batch]
    if layout.reader == "csv":
        rows = _csv_rows(files, layout, parallel, strict)
    elif layout.reader == "blocks":
        values = [f"u{at} is not null" for at in layout.decoded]
        has_value = " or ".join([*values, "f0 >= '!'"])
        rows = f"""
            from {view}
            where case when {layout.trap} then {NOT_CLEAN}
                when case when has_line_ends then {layout.multiline_trap} end then {NOT_CLEAN}
                when {has_value} then true
                else not {_is_blank([f"f{at}" for at in range(layout.least)])} end"""
    elif layout.reader == "parquet":
        fields = ", ".join(f"{select} as f{at}" for at, select in enumerate(layout.selects))
        rows = f"select file_index, {fields} from read_parquet({files})"
    else:
        fields = ", ".join(f"fields[{at + 1}] as f{at}" for at in range(len(layout.fields)))
        rows = f"""
            select file_index, line, raw, problem, {fields}
            from read_ndjson({files}, columns = {_NUMBERED},
                maximum_object_size = {2 * max(opened.longest for opened in batch)})"""
    position = f"{positions}[file_index::bigint + 1]" if len(batch) > 1 else positions[0]
    return f"select {position} as position, * exclude (file_index) from ({rows})"


def count_unpadded(batch: Sequence[Opened]) -> str:
    """A query that fails on a quote left open, which one thread would pass over in silence."""
    layout, files = batch[0].layout, file_list(opened.path for opened in batch)
    return f"select count(*) from {_read_csv(files, layout, len(layout.fields), 'parallel = true')}"


def _read_csv(files: str, layout: Layout, width: int, options: str) -> str:
    columns = {f"f{at}": "varchar" for at in range(width)}
    # No unquoted field can be a line end, so no field is read as null.
    return f"""read_csv({files}, auto_detect = false, compression = 'none', header = true,
        columns = {columns}, delim = {literal(layout.delimiter)}, comment = '',
        quote = '{layout.quote}', escape = '{layout.quote}',
        nullstr = '\n', allow_quoted_nulls = false, strict_mode = true, {options})"""


def _csv_rows(files: str, layout: Layout, parallel: bool, strict: bool) -> str:
    # DuckDB drops surplus empty fields in silence, which hides a stray delimiter when the last
    # column is empty. So it gets one field more than a row may have, and pads with null.
    names = [f"f{at}" for at in range(len(layout.fields) + 1)]
    unnamed = [names[at] for at, name in enumerate(layout.fields) if name is None]
    misshapen = f"{names[layout.least - 1]} is null or {names[-1]} is not null"
    misshapen += f" or {layout.trap} or {layout.multiline_trap}"
    if unnamed:
        misshapen += f" or not {_is_blank(unnamed)}"
    flag = "" if strict else f", {misshapen} as misshapen"
    return f"""
        select file_index, {", ".join(names[:-1])}{flag}
        from {_read_csv(files, layout, len(names), f"null_padding = true, parallel = {parallel}")}
        where case
            when f0 >= '!' and not ({misshapen}) then true
            when {_is_blank(names[:-1])} and {names[-1]} is null then false
            when {misshapen} then {NOT_CLEAN if strict else "true"}
            else true
        end"""


def _is_blank(fields: Sequence[str]) -> str:
    return f"regexp_full_match(concat({', '.join(fields)}), '[ \\t\\x1a]*')"
