"""Finds a CSV file's header, and what separates its fields."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from lake.loading.declare import types
from lake.loading.declare.tables import MAX_LINE_LENGTH, plain_name
from lake.loading.faults import Refusal, quoted, refuse
from lake.loading.formats.csv.records import BLANK, Record, Splitter, splitter
from lake.loading.formats.names import Names, check_width
from lake.loading.formats.text import Text

DELIMITERS = (",", ";", "\t", "|")
HEAD_LINES = 100
_SAMPLE_ROWS = 20
is_value = re.compile(r"\W*\d[-\d.,:/TZ+ ]*\W*").fullmatch  # a number, date or time


@dataclass(frozen=True)
class Header:
    line: int  # 0 if the table's files have no header
    last_line: int  # A quoted name can hold a line end.
    newline: str
    splitter: Splitter
    written: tuple[str, ...]  # the names, as the file has them
    fields: tuple[str | None, ...]  # the column of each field; None for one that must be empty
    titles: tuple[Record, ...]  # the lines of text above it
    rows: tuple[Record, ...]  # the first few below it


def find_header(text: Text, names: Names) -> Header:
    lines = _head(text)
    if not any(line.strip(BLANK + "\r\n") for line in lines):
        raise refuse(text.path, "the file is empty.", "Export it again, with at least a header.")
    if lines[0].count("\0") * 4 > len(lines[0]):
        raise text.undecodable(1)
    delimiters = [text.table.delimiter] if text.table.delimiter else list(DELIMITERS)
    if hint := re.fullmatch(r'"?sep=(.)"?[,;]*[\r\n]*', lines[0], re.IGNORECASE):
        delimiters, lines[0] = [text.table.delimiter or hint[1]], "\n"
    elif re.search(r"\.(tsv|tab)(\.gz)?$", text.path, re.IGNORECASE):
        delimiters.sort(key=lambda delimiter: delimiter != "\t")

    if not text.table.header:
        return _without_header(text, lines, delimiters)
    find = _by_names if text.table.columns else _by_shape
    line, delimiter = find(text, lines, delimiters, names)
    split = splitter(text.table, delimiter, _is_padded(lines[line - 1 :], delimiter))
    header, *rows = islice(_records(lines, split, line), _SAMPLE_ROWS + 1)
    written = ["", *(header.fields or [])] if _has_row_names(header, rows) else header.fields or []
    if not text.table.columns and _lacks_names(written):
        cause = f"{quoted(header.raw)} looks like a row, and not like the columns' names."
        raise refuse(text.path, cause, "Add a header to the file, or set `header: false`.", line)
    columns = names.checked(text.path, written, line)
    titles = [t for at in range(1, line) for t in islice(_records(lines[:at], split, at), 1)]
    for title in titles if text.table.extra_rows != "skip" else ():
        is_set_apart = len(titles) - titles.index(title) < line - title.line
        if _looks_like_a_row(title.fields or [], columns, names, is_set_apart):
            cause = f"this looks like a row, but the header comes after it, on {text.unit} {line}."
            remedy = (
                "Put the header first or, to pass over everything above it, set "
                f"`extra_rows: skip` in {text.table.declared_in}."
            )
            raise refuse(text.path, cause, remedy, title.line)
    fields = _fields(columns, [row.fields for row in rows if row.fields])
    newline = _newline(lines[header.last_line - 1])
    return Header(
        line, header.last_line, newline, split, tuple(written), fields, tuple(titles), tuple(rows)
    )


def _without_header(text: Text, lines: Sequence[str], delimiters: Sequence[str]) -> Header:
    """The fields are the declared columns, in order."""
    declared = [column.name for column in text.table.columns]
    first = next(at for at, line in enumerate(lines, 1) if line.strip(BLANK + "\r\n"))
    widths = {each: len(_fields_at(text, lines, first, each)) for each in delimiters}
    delimiter = max(widths, key=lambda each: (widths[each] == len(declared), widths[each]))
    split = splitter(text.table, delimiter)
    fields = declared or [f"column_{at + 1}" for at in range(widths[delimiter])]
    rows = tuple(islice(_records(lines, split, 1), _SAMPLE_ROWS))
    if rows and [*map(plain_name, rows[0].fields or [])] == [*map(plain_name, fields)]:
        remedy = f"Remove `header: false` from {text.table.declared_in}."
        raise refuse(text.path, "it has a header.", remedy, first)
    return Header(0, 0, _newline(lines[0]), split, (), tuple(fields), (), rows)


def _newline(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :] or "\n"


def _has_row_names(header: Record, rows: Sequence[Record]) -> bool:
    """R's `write.table` numbers the rows, and gives that column no field in the header."""
    width = len(header.fields or []) + 1
    numbers = [row.fields[0] if row.fields and len(row.fields) == width else "" for row in rows]
    is_counted = len(rows) > 1 and numbers == [str(at + 1) for at in range(len(rows))]
    is_quoted = all(record.raw.startswith('"') for record in (header, *rows))
    return is_counted and is_quoted and any(row.fields and row.fields[-1] for row in rows)


def _head(text: Text) -> list[str]:
    lines, length = [], 0
    for line in islice(text.lines(), HEAD_LINES):
        lines.append(line)
        if (length := length + len(line)) > MAX_LINE_LENGTH:
            break
    return lines


def _records(lines: Sequence[str], split: Splitter, line: int) -> Iterator[Record]:
    """The records from `line` on that are not blank, up to any quote that stays open."""
    with suppress(Refusal):
        records = split.records("", iter(lines[line - 1 :]), line)
        yield from (record for record in records if not record.is_blank)


def _fields_at(text: Text, lines: Sequence[str], line: int, delimiter: str) -> list[str]:
    record = next(_records(lines, splitter(text.table, delimiter, delimiter != " "), line), None)
    fields = record.fields if record and record.line == line and record.fields else []
    check_width(text.path, len(fields), line)
    return fields


def _by_names(
    text: Text, lines: Sequence[str], delimiters: Sequence[str], names: Names
) -> tuple[int, str]:
    """The first line with every required column; failing that, the one that comes nearest."""
    nearest: tuple[int, list[str], int | None] = (-1, [], None)
    for line in range(1, len(lines) + 1):
        readings = {each: _fields_at(text, lines, line, each) for each in delimiters}
        delimiter = max(readings, key=lambda each: names.count_known(readings[each]))
        fields = readings[delimiter]
        known = names.count_known(fields)
        # R leaves out the name of its first column. `names.checked` has the last word.
        if known and (names.required - {"unnamed_1"}).issubset(names.columns(fields)):
            return line, delimiter
        if fields and known > nearest[0]:
            nearest = known, fields, line
    raise names.missing(text.path, nearest[1], nearest[2])


def _by_shape(
    text: Text, lines: Sequence[str], delimiters: Sequence[str], names: Names
) -> tuple[int, str]:
    """With no names to look for: the first well-filled line that is as wide as most rows."""
    best = (0, 0, 1, delimiters[0])
    for delimiter in delimiters:
        rows = {at: _fields_at(text, lines, at, delimiter) for at in range(1, len(lines) + 1)}
        # Below an empty line, a report's footer can outnumber its rows.
        start = next((at for at in rows if len(rows[at]) > 1), 0)
        gap = max(
            (at for at in rows if at > start + 1 and not rows[at] and rows[at - 1]), default=0
        )
        counted = (own for at, own in rows.items() if len(own) > (0 < start < gap < at))
        widths = Counter(map(len, counted))
        width = max(widths, key=lambda each: (widths[each], each), default=0)
        filled = {at: sum(map(bool, map(str.strip, fields))) for at, fields in rows.items()}
        enough = max((filled[at] for at in rows if len(rows[at]) == width), default=0) * 2 / 3
        # pandas leaves the first name empty, and spreadsheets the last.
        gapped = {
            at
            for at, own in rows.items()
            if len(own) == width > 1
            and (all(own[1:]) or (width > 2 and all(map(_is_name, own[:-1]))))
        }
        # R's `write.table` leaves it out.
        if len(rows[1]) == width - 1 > 0 and lines[0][0] == '"' and rows.get(2, [])[:1] == ["1"]:
            gapped.add(1)
        line = next((at for at in rows if filled[at] > max(enough, 0) or at in gapped), 1)
        line = _full_names_below(rows, line) or line
        # A header holds names, so `1,5` below a lone `price` is a number and not two columns.
        has_names = any(char.isalpha() for char in "".join(rows[line]))
        if not has_names:
            line, width = next((at for at in rows if rows[at]), 1), 1
        agreeing = widths[width] if width > 1 else 0
        if (agreeing, -line) > best[:2] or not best[1]:
            best = (agreeing, -line, line, delimiter)
    return best[2:]


def _full_names_below(rows: dict[int, list[str]], line: int) -> int | None:
    """A line with gaps is only a note or headings, if a full line of names precedes the values."""
    below = [at for at in rows if at > line and rows[at]]
    values = next((at for at in below if any(map(is_value, rows[at]))), line)
    above = max((at for at in below if at < values), default=None)
    has_gaps = not all(rows[line][1:])
    return above if above and has_gaps and all(map(_is_name, rows[above])) else None


def _is_name(field: str) -> bool:
    return any(map(str.isalpha, field)) and not field.endswith(":")


def _is_padded(lines: Sequence[str], delimiter: str) -> bool:
    """Whether the header and the first row put a space after every delimiter."""
    bare = [re.sub('"[^"]*"', "x", line.rstrip("\r\n")) for line in lines[:2]]
    tight = re.compile(f"{re.escape(delimiter)}[^ {re.escape(delimiter)}]")
    return f"{delimiter} " in bare[0] and not any(map(tight.search, bare))


def _lacks_names(fields: Sequence[str]) -> bool:
    """Years and dates can name columns, but not the first one."""
    first = re.fullmatch(r"(?i)[-+]?\d[-\d.,:/T ]*|[-\da-f]{36}|\S+@\S+\.\w+", "".join(fields[:1]))
    return bool(first) or any(re.fullmatch(r"-?\d{1,3}[.,]\d+", field) for field in fields)


def _looks_like_a_row(
    fields: Sequence[str], columns: Sequence[str], names: Names, is_set_apart: bool
) -> bool:
    """`is_set_apart` says that an empty line comes between these fields and the header."""
    filled = [field for field in fields if field.strip()]
    if len(filled) < min(len(columns), 2) or filled[0].rstrip().endswith(":"):
        return False
    is_prose = all(field.startswith(" ") for field in filled[1:])  # "Sales, by shop"
    is_header = len(filled) > 1 and set(names.columns(filled)) <= set(columns)
    if is_header or (len(filled) * 2 > len(columns) and not is_prose and not is_set_apart):
        return True
    if len(fields) != len(columns) or len(filled) < min(len(columns), 3):
        return False
    typed = {
        column.name
        for column in names.table.columns
        if types.is_number(column.data_type) or column.data_type in ("date", *types.TIMESTAMPS)
    }
    values = [field for field, name in zip(fields, columns, strict=True) if name in typed and field]
    return bool(values) and all(re.fullmatch(r"[-+\d][-+\d.,:/TZ ]*", value) for value in values)


def _fields(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> tuple[str | None, ...]:
    """Names the nameless columns that hold values, such as the index that pandas writes."""
    last = max(at for at, name in enumerate(columns) if name)
    fields: list[str | None] = list(columns)
    for at, name in enumerate(columns):
        if not name:
            used = sum(bool(row[at].strip(BLANK)) for row in rows if len(row) > at)
            # After the last name, a lone value more likely comes from a stray delimiter.
            is_used = used > (0 if at < last else max(len(rows) / 2, 1))
            fields[at] = f"unnamed_{at + 1}" if is_used else None
    # Some programs end every row, but not the header, with a delimiter.
    if len(rows) > 1 and all(len(row) == len(rows[0]) and not row[-1] for row in rows):
        fields += [None] * min(len(rows[0]) - len(columns), _SAMPLE_ROWS)
    return tuple(fields)
