"""Finds a CSV file's header, and what separates its fields."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from lake.loading.declare import types
from lake.loading.declare.tables import MAX_LINE_LENGTH
from lake.loading.faults import Refusal, quoted, refuse
from lake.loading.formats.csv.records import BLANK, Record, Splitter, splitter
from lake.loading.formats.csv.totals import totals_line
from lake.loading.formats.names import Names, check_width
from lake.loading.formats.text import Text

DELIMITERS = (",", ";", "\t", "|")
HEAD_LINES = 100
_SAMPLE_ROWS = 20


@dataclass(frozen=True)
class Header:
    line: int
    last_line: int  # A quoted name can hold a line end.
    newline: str
    splitter: Splitter
    fields: tuple[str | None, ...]
    titles: int  # lines of text above it
    rows_seen: int
    totals_line: int | None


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

    find = _by_names if text.table.columns else _by_shape
    line, delimiter = find(text, lines, delimiters, names)
    split = splitter(delimiter, _is_padded(lines[line - 1 :], delimiter))
    header, *rows = islice(_records(lines, split, line), _SAMPLE_ROWS + 1)
    columns = names.checked(text.path, header.fields or [], line)
    if not text.table.columns and _lacks_names(header.fields or []):
        cause = f"{quoted(header.raw)} looks like a row, and not like the columns' names."
        raise refuse(text.path, cause, "Add a header to the file.", line)
    titles = [row for at in range(1, line) for row in _records(lines[:at], split, at)]
    for title in titles:
        if _looks_like_a_row(title.fields or [], columns, names):
            cause = f"this looks like a row, but the header comes after it, on line {line}."
            raise refuse(text.path, cause, "Put the header first.", title.line)
    last_line = line + len(re.findall("\r\n?|\n", header.raw))
    ending = lines[last_line - 1]
    totals = totals_line(text, split, last_line + 1)
    return Header(
        line=line,
        last_line=last_line,
        newline=ending[len(ending.rstrip("\r\n")) :] or "\n",
        splitter=split,
        fields=_fields(columns, [row.fields for row in rows if row.fields]),
        titles=len(titles),
        rows_seen=sum(row.line != totals for row in rows),
        totals_line=totals,
    )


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
    record = next(_records(lines, splitter(delimiter, delimiter != " "), line), None)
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
        if known and names.required.issubset(names.columns(fields)):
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
        widths = Counter(len(fields) for fields in rows.values() if fields)
        width = max(widths, key=lambda each: (widths[each], each), default=0)
        filled = {at: sum(map(bool, map(str.strip, fields))) for at, fields in rows.items()}
        enough = max((filled[at] for at in rows if len(rows[at]) == width), default=0) * 2 / 3
        # pandas leaves the first name empty.
        indexed = {at for at in rows if len(rows[at]) == width > 1 and all(rows[at][1:])}
        line = next((at for at in rows if filled[at] > max(enough, 0) or at in indexed), 1)
        # A header holds names, so `1,5` below a lone `price` is a number and not two columns.
        has_names = any(char.isalpha() for char in "".join(rows[line]))
        if not has_names:
            line, width = next((at for at in rows if rows[at]), 1), 1
        agreeing = widths[width] if width > 1 else 0
        if (agreeing, -line) > best[:2] or not best[1]:
            best = (agreeing, -line, line, delimiter)
    return best[2:]


def _is_padded(lines: Sequence[str], delimiter: str) -> bool:
    """Whether the header and the first row put a space after every delimiter."""
    bare = [re.sub('"[^"]*"', "x", line.rstrip("\r\n")) for line in lines[:2]]
    tight = re.compile(f"{re.escape(delimiter)}[^ {re.escape(delimiter)}]")
    return f"{delimiter} " in bare[0] and not any(map(tight.search, bare))


def _lacks_names(fields: Sequence[str]) -> bool:
    """Years and dates can name columns, but not the first one."""
    first = re.fullmatch(r"(?i)[-+]?\d[-\d.,:/T ]*|[-\da-f]{36}|\S+@\S+\.\w+", "".join(fields[:1]))
    return bool(first) or any(re.fullmatch(r"-?\d{1,3}[.,]\d+", field) for field in fields)


def _looks_like_a_row(fields: Sequence[str], columns: Sequence[str], names: Names) -> bool:
    if len(fields) != len(columns) or sum(map(bool, fields)) < min(len(columns), 3):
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
            # After the last name, a value more likely comes from a stray delimiter.
            is_used = at < last and any(row[at].strip(BLANK) for row in rows if len(row) > at)
            fields[at] = f"unnamed_{at + 1}" if is_used else None
    # Some programs end every row, but not the header, with a delimiter.
    if len(rows) > 1 and all(len(row) == len(rows[0]) and not row[-1] for row in rows):
        fields += [None] * min(len(rows[0]) - len(columns), _SAMPLE_ROWS)
    return tuple(fields)
