"""Two stray quotes, as in `"Open road` and `Vinyl 12"`, make one value of the rows between them.

That is valid CSV, so the only sign is that each line of the value could be a row.
"""

import re
from collections.abc import Iterator

from lake.loading.declare.tables import LandingTable
from lake.loading.faults import refuse
from lake.loading.formats.csv.headers import Header
from lake.loading.formats.csv.records import Record
from lake.loading.formats.text import Text
from lake.sql.quoting import literal

_NUMBER = re.compile(r"[-+]?\d[-\d.:/T ]*")
_NARROW = 30  # In a wider table, the number of delimiters alone is rare enough.


def check(text: Text, record: Record, delimiter: str) -> None:
    fields = record.fields or []
    rows = [line.split(delimiter) for line in record.raw.splitlines()]
    numbers = [at for at, field in enumerate(fields) if _NUMBER.fullmatch(field)]
    if len(fields) > 1 and all(
        len(row) == len(fields) and all(not row[at] or _NUMBER.fullmatch(row[at]) for at in numbers)
        for row in rows
    ):
        cause = f"a quoted value runs to line {record.last_line}, but each line could be a row."
        remedy = (
            f"In {text.table.declared_in}, set `quote: none` if they are rows, or "
            """`quote: '"'` if they are one value."""
        )
        raise refuse(text.path, cause, remedy, record.line)


def traps(table: LandingTable, header: Header) -> Iterator[str]:
    """SQL conditions for a text that `check` should look at."""
    kinds = {column.name: column.data_type for column in table.columns}
    delimiter, width = header.splitter.delimiter, len(header.fields)
    mark = re.escape(delimiter)
    anything = f"[^{mark}\\n]*"
    cells = [
        anything if kinds.get(str(name)) in (None, "varchar", "boolean", "json")
        else f'({anything}\\d{anything}|""|\\r?)'
        for name in header.fields
    ]  # fmt: skip
    for at, name in enumerate(header.fields) if table.quote is None and width > 1 else ():
        if kinds.get(str(name), "varchar") == "varchar":
            marks, ends = (
                f"(strlen(f{at}) - strlen(replace(f{at}, {literal(char)}, '')))"
                for char in (delimiter, "\n")
            )
            fits = f"{marks} = {ends} * {width - 1}"
            if width <= _NARROW:
                first, whole, last = map(mark.join, (cells[at:], cells, cells[: at + 1]))
                lines = literal(f"{first}\\n({whole}\\n)*{last}")
                fits = f"regexp_full_match(f{at}, {lines})"
            yield f"case when contains(f{at}, chr(10)) then {fits} else false end"
