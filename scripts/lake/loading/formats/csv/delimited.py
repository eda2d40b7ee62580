"""Opens CSV files: in place if DuckDB reads them right, or as a copy with line numbers."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from lake.loading.faults import quoted
from lake.loading.files.workspace import CHUNK_BYTES
from lake.loading.formats.csv import extra_rows, hidden_rows
from lake.loading.formats.csv.extra_rows import KEPT
from lake.loading.formats.csv.headers import Header, find_header
from lake.loading.formats.csv.records import BLANK, Record, broken_quote
from lake.loading.formats.layouts import Delivery, Layout, Numbered, Opened, write_numbered
from lake.loading.formats.opening import Opener
from lake.loading.formats.text import Text
from lake.text import counted

# Each pattern is keyed by its first byte. Looking for that byte first is much quicker.
_QUOTE_TRAP = {b'"': re.compile(b'" +"')}
_STRAY_CR = {b"\r": re.compile(b"\r[^\n]")}
_STRAY_LF = {b"\n": re.compile(b"\n")}
_OVERLAP = 256


def open_quickly(opener: Opener, delivery: Delivery) -> Opened:
    text = opener.text(delivery)
    header = find_header(text, opener.names)
    split, is_searched = header.splitter, extra_rows.is_worth_searching(text, header)
    # DuckDB takes the line end inside a quoted header for the file's, and can then find no rows.
    is_usual = header.last_line == header.line and split.delimiter in ",;\t|:^~"
    if not is_usual or split.padded or split.escape or split.quote == "'":
        return number_rows(opener, delivery, text, header)
    extra = _pass_over(opener, text, header, search=is_searched)
    path = text.local
    if header.line != 1 or extra or text.table.encoding not in ("utf-8", "utf-8-sig"):
        path = opener.workspace.new_path()
        with path.open("w", encoding="utf-8", newline="") as copy:
            copy.write(split.delimiter.join("x" * len(header.fields)) + header.newline)
            lines = enumerate(text.lines(header.last_line + 1), header.last_line + 1)
            copy.writelines(line for at, line in lines if at not in extra)
    layout = replace(
        Layout("csv", header.fields, split.delimiter, header.newline, split.quote),
        trap="false" if is_searched else extra_rows.trap(text.table, header),
        multiline_trap=" or ".join(hidden_rows.traps(text.table, header)) or "false",
    )
    opened = Opened(delivery, path, layout, rows_seen=sum(r.line not in extra for r in header.rows))
    if opener.is_worth_rushing(delivery) and (in_blocks := _in_blocks(opener, opened)):
        return in_blocks
    if _would_be_misread(path, header.newline):
        return number_rows(opener, delivery, text, header)
    return opened


def open_numbered(opener: Opener, delivery: Delivery, only: Collection[int] = ()) -> Opened:
    text = opener.text(delivery)
    return number_rows(opener, delivery, text, find_header(text, opener.names), only)


def number_rows(
    opener: Opener, delivery: Delivery, text: Text, header: Header, only: Collection[int] = ()
) -> Opened:
    first, split = header.last_line + 1, header.splitter
    if only:
        extra = _pass_over(opener, text, header, extra_rows.is_worth_searching(text, header))
        picked = split.pick(text.path, text.lines(first), first, extra, only)
        # Without a search of the whole file, a row that may be a total is not known to be bad.
        records = (each for each in picked if not extra_rows.is_suspect(each, header))
    else:
        extra = _pass_over(opener, text, header, search=True)
        every = split.records(text.path, text.lines(first), first)
        records = (each for each in every if each.line not in extra)
    layout = Layout("numbered", header.fields, split.delimiter)
    path = opener.workspace.new_path()
    longest = write_numbered(path, _rows(text, records, layout, opener.keep_raw))
    return Opened(delivery, path, layout, longest)


def _pass_over(opener: Opener, text: Text, header: Header, search: bool) -> set[int]:
    """Gives notice of what is not data. Returns its lines below the header."""
    if header.titles:
        above = counted(len(header.titles), f"title {text.unit}")
        opener.notice(text.path, f"passed over {above} above the header.")
    found = extra_rows.find_extra_rows(text, header) if search else []
    for kind in dict.fromkeys(kind for _, kind in found):
        lines = [record.line for record, own in found if own == kind]
        place = f"{text.unit} {lines[0]}" + (f" and {len(lines) - 1:,} more" if lines[1:] else "")
        kept = f"landed {place} as data: it is labelled as a total, but sums no other rows."
        opener.notice(text.path, kept if kind == KEPT else f"passed over {kind} on {place}.")
    dropped = (record for record, kind in found if kind != KEPT)
    return {line for record in dropped for line in range(record.line, record.last_line + 1)}


def _in_blocks(opener: Opener, opened: Opened) -> Opened | None:
    layout = opened.layout
    if None in layout.fields or layout.newline == "\r" or not layout.quote:
        return None
    # Imported only now, so that small loads do not pay for Arrow and numpy.
    from lake.loading.formats.csv.blocks import Blocks

    if layout not in opener.in_blocks:  # One sender's files are alike, so only the first is tried.
        trial = Blocks(opener.table, [opened], opener.workspace)
        rushed = replace(layout, reader="blocks", decoded=tuple(trial.decoders))
        opener.in_blocks[layout] = rushed if trial.starts_strictly() else None
    found = opener.in_blocks[layout]
    return replace(opened, layout=found) if found else None


def _rows(
    text: Text, records: Iterable[Record], layout: Layout, keep_raw: bool
) -> Iterator[Numbered]:
    least, most = layout.least, len(layout.fields)
    unnamed = [at for at, name in enumerate(layout.fields) if name is None]
    for record in records:
        line, raw, fields, last_line = record
        if record.is_blank:
            continue
        if fields is None:
            problem = f"a quote is out of place in {quoted(raw)}. See `quote` and `escape`."
        elif not least <= len(fields) <= most:
            problem = f"{quoted(raw)} has {counted(len(fields), 'field')}, and the header {least}."
        elif unnamed and (
            stray := [v for at in unnamed for v in fields[at : at + 1] if v.strip(BLANK)]
        ):
            problem = f"{quoted(stray[0])} is in a column that has no name in the header."
        else:
            if last_line > line and text.table.quote is None:
                hidden_rows.check(text, record, str(layout.delimiter))
            yield line, raw if keep_raw else "", None, fields
            continue
        if last_line > line:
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
