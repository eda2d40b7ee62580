"""Finds the row of totals that a spreadsheet puts below its data, which would count twice."""

import re
from collections.abc import Iterable
from decimal import Decimal

from lake.loading.formats.csv.records import Record, Splitter
from lake.loading.formats.text import Text

_LABEL = r"(grand |sub ?)?totals?|sum|summe|gesamt|totale?|totaal|total général"
_LAST_ROW = re.compile(rf"(?i)[\r\n][\W_]*({_LABEL})\b[^\r\n]*[\W_]*\Z")
_TAIL_BYTES = 8192
_ROUNDING = Decimal("0.001")


def totals_line(text: Text, split: Splitter, first_line: int) -> int | None:
    """The last row's line, if it is labelled as a total and one of its numbers proves it."""
    with text.local.open("rb") as stream:
        # A multiple of four, so that it starts at a whole character in UTF-16 too.
        stream.seek(max(text.local.stat().st_size - _TAIL_BYTES, 0) // 4 * 4)
        if not _LAST_ROW.search(stream.read().decode(text.table.encoding, "ignore")):
            return None

    def rows() -> Iterable[Record]:
        records = split.records(text.path, text.lines(first_line), first_line)
        return (record for record in records if not record.is_blank)

    count, last = 0, Record(0, "", None)
    for record in rows():
        count, last = count + 1, record
    filled = [(at, field) for at, field in enumerate(last.fields or []) if field.strip()]
    if count < 3 or not filled or not re.fullmatch(rf"(?i)\W*({_LABEL})\W*", filled[0][1]):
        return None
    totals = {(at, mark): _amount(field, mark) for at, field in filled[1:] for mark in ".,"}
    if any(totals[at, "."] is None and totals[at, ","] is None for at, _ in totals):
        return None
    sums = {place: Decimal(0) for place, total in totals.items() if total}
    for row in rows():
        for at, mark in sums if row.line < last.line else ():
            sums[at, mark] += _amount("".join((row.fields or [])[at : at + 1]), mark) or 0
    is_proved = any(abs(sums[place] / (totals[place] or 1) - 1) <= _ROUNDING for place in sums)
    return last.line if is_proved else None


def _amount(field: str, mark: str) -> Decimal | None:
    digits = re.sub(rf"[^\w{mark}-]", "", field).replace(",", ".")
    return Decimal(digits) if re.fullmatch(r"-?\d+(\.\d+)?", digits) else None
