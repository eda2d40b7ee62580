"""Opens CSV files: in place if DuckDB reads them right, or as a copy with line numbers."""

import re
import uuid
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from lake.ducklake.connection import Connection
from lake.loading.declare.tables import LandingTable
from lake.loading.faults import quoted
from lake.loading.files.workspace import CHUNK_BYTES, Workspace
from lake.loading.formats.csv.headers import Header, find_header
from lake.loading.formats.csv.records import BLANK, broken_quote
from lake.loading.formats.layouts import Delivery, Layout, Numbered, Opened, write_numbered
from lake.loading.formats.opening import Opener
from lake.loading.formats.text import Text
from lake.text import counted

# Each by the byte that it starts with, which is quicker to look for.
_QUOTE_TRAP = {b'"': re.compile(b'" +"')}
_STRAY_CR = {b"\r": re.compile(b"\r[^\n]")}
_STRAY_LF = {b"\n": re.compile(b"\n")}
_OVERLAP = 256


def open_quickly(opener: Opener, delivery: Delivery) -> Opened:
    text = opener.text(delivery)
    header, con = _header(opener, text), opener.con if opener.is_worth_rushing(delivery) else None
    opened = _in_place(opener.workspace, delivery, text, header, con)
    return opened or open_numbered(opener, delivery)


def _header(opener: Opener, text: Text) -> Header:
    header = find_header(text, opener.names)
    if header.titles:
        above = counted(header.titles, "title line")
        opener.notice(text.path, f"passed over {above} above the header.")
    if line := header.totals_line:
        opener.notice(text.path, f"passed over the totals on line {line}.")
    return header


def _in_place(
    workspace: Workspace, delivery: Delivery, text: Text, header: Header, con: Connection | None
) -> Opened | None:
    """None if DuckDB's reader would misread the file. With `con`, Arrow's reader is tried first."""
    delimiter = header.splitter.delimiter
    # It takes the line end inside a quoted header for the file's, and can then find no rows.
    if header.last_line > header.line or header.splitter.padded or delimiter not in ",;\t|:^~":
        return None
    path = text.local
    if header.line > 1 or header.totals_line or text.table.encoding not in ("utf-8", "utf-8-sig"):
        path = workspace.new_path()
        with path.open("w", encoding="utf-8", newline="") as copy:
            copy.writelines(text.lines(header.line, header.totals_line))
    layout = Layout("csv", header.fields, delimiter, header.newline)
    if con and (in_blocks := _in_blocks(con, workspace, path, layout, text.table)):
        layout = in_blocks
    elif _would_be_misread(path, header.newline):
        return None
    return Opened(delivery, path, layout, rows_seen=header.rows_seen)


def _in_blocks(
    con: Connection, workspace: Workspace, path: Path, layout: Layout, table: LandingTable
) -> Layout | None:
    if None in layout.fields or layout.newline == "\r":
        return None
    # Imported only now, so that small loads do not pay for Arrow and numpy.
    from lake.loading.formats.csv.blocks import Blocks

    names = [c.name for c in table.columns if c.data_type == "uuid" and not c.spelling.null_values]
    uuids = tuple(at for at, name in enumerate(layout.fields) if name in names)
    blocks = Blocks(path, str(layout.delimiter), len(layout.fields), uuids, workspace.digests)
    if not blocks.starts_strictly():
        return None
    view = f"blocks_{uuid.uuid4().hex}"
    con.register(view, blocks.stream())
    return replace(layout, reader="blocks", view=view, uuids=uuids)


def open_numbered(opener: Opener, delivery: Delivery) -> Opened:
    text, workspace, keep_raw = opener.text(delivery), opener.workspace, opener.keep_raw
    header = _header(opener, text)
    layout = Layout("numbered", header.fields, header.splitter.delimiter)
    opened = Opened(delivery, workspace.new_path(), layout)
    return replace(
        opened, longest=write_numbered(opened.path, _rows(text, header, layout, keep_raw))
    )


def _rows(text: Text, header: Header, layout: Layout, keep_raw: bool) -> Iterator[Numbered]:
    lines = text.lines(header.last_line + 1, header.totals_line)
    least, most = layout.least, len(layout.fields)
    unnamed = [at for at, name in enumerate(layout.fields) if name is None]
    for record in header.splitter.records(text.path, lines, header.last_line + 1):
        line, raw, fields = record
        if record.is_blank:
            continue
        if fields is None:
            problem = f"a quote is out of place in {quoted(raw)}."
        elif not least <= len(fields) <= most:
            problem = f"{quoted(raw)} has {counted(len(fields), 'field')}, and the header {least}."
        elif unnamed and (
            stray := [v for at in unnamed for v in fields[at : at + 1] if v.strip(BLANK)]
        ):
            problem = f"{quoted(stray[0])} is in a column that has no name in the header."
        else:
            yield line, raw if keep_raw else "", None, fields
            continue
        if "\n" in raw or "\r" in raw:
            raise broken_quote(text.path, line, "runs into the lines below")
        yield line, raw if keep_raw else "", problem, ()


def _would_be_misread(path: Path, newline: str) -> bool:
    """Even in strict mode, DuckDB reads `"a" "b"` as `a b`, and loses a byte after a stray CR."""
    traps = _QUOTE_TRAP | (_STRAY_LF if newline == "\r" else _STRAY_CR)
    with path.open("rb", buffering=0) as stream:
        tail = b""
        while chunk := stream.read(CHUNK_BYTES):
            for piece in (tail + chunk[:_OVERLAP], chunk):
                if any(byte in piece and trap.search(piece) for byte, trap in traps.items()):
                    return True
            tail = chunk[-_OVERLAP:]
    return False
