"""Finds the totals and subtotals among a report's rows, which would otherwise count twice.

A label is not enough: Total is also an oil company. The proof is a number that sums other rows.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from lake.loading.formats.csv.records import Record

_WORD = (
    "(?:(?:grand|sub|overall)[- ]?)?"
    "(?:total[set]?|totaal|suma?|somme|(?:zwischen|gesamt)?summe|gesamt|итого|合計|合计)"
)
# A quick first test of a whole line: a part of one of those words, or an empty first field.
may_be_total = re.compile(r"(?i)tota|sum|somme|gesamt|итого|合|^\W?\W?[,;|\t]").search
# These two patterns are also used in SQL, so they keep to what Python and RE2 share.
PLAIN_LABEL = rf"(?i)\W*{_WORD}(?: général| general|(?: for |: | \().*)?\W*"
NAMED_LABEL = r"(?i)\W*(?:(?:sub-?)?total|summe) .+|.+ (?:sub-?)?totals?\W*"  # "Acme Total"
LABEL_FIELDS = 3  # A label is in one of the first fields, or is the first that is filled in.
LABEL_SIGNS = ("ota", "OTA", "umme")  # In a large file, only a text with one of these is matched.
_NEVER_DATA = re.compile(r"(?i)\W*(grand|sub)|.*total for ")
_is_plain, _is_named = (re.compile(each).fullmatch for each in (PLAIN_LABEL, NAMED_LABEL))
_is_filler = re.compile(r"[-\s\u2013\u2014]*|(?i:n/?a)").fullmatch
_is_amount = re.compile(r"[^\w]*\d[\d.,' \xa0\u202f]*[^\w]*").fullmatch
_MOST_SUMS = 12  # columns
_MOST_GROUPS = 500  # A subtotal covers at most this many smaller groups.

Sums = dict[tuple[int, str], float]  # by field and decimal separator


@dataclass
class _Total:
    record: Record
    label: str  # empty if it has none
    amounts: Sums
    proofs: int = 0  # how many of its numbers are sums
    rows: int = 0  # how many rows they sum


def label_of(fields: Sequence[str]) -> str | None:
    """The label that makes a row a possible total: empty if only its numbers are filled in."""
    filled = [field for field in fields if not _is_filler(field)]
    for field in (*fields[:LABEL_FIELDS], *filled[:1]):
        if _is_plain(field) or _is_named(field):
            return field
    return "" if filled and not fields[0].strip() and all(map(_is_amount, filled)) else None


def find_totals(
    rows: Iterable[Record], candidates: Sequence[Record]
) -> Iterator[tuple[Record, bool | None]]:
    """Judges the `candidates` among `rows`: True for a total, None if in doubt, and False for a
    row that is labelled Total but seems to be data. Other candidates are left out."""
    totals = {
        each.line: _Total(each, label_of(each.fields or []) or "", _amounts(each.fields or []))
        for each in candidates
    }
    ever_empty, last_line = _prove(rows, totals)
    proved = sum(bool(total.proofs and total.label) for total in totals.values())
    unlabelled = [total for total in totals.values() if not total.label]
    are_all_sums = 0 not in ever_empty and all(total.proofs for total in unlabelled)
    for total in totals.values():
        fields = total.record.fields or []
        if not total.label:
            is_clear = total.proofs > 1 or (total.rows > 2 and max(total.amounts.values()) > 20)
            if total.proofs and total.rows > 1 and last_line in totals and are_all_sums:
                yield total.record, is_clear or None
            continue
        has_gaps = any(_is_filler(f) and at not in ever_empty for at, f in enumerate(fields))
        texts = sum(not _is_filler(f) and not _is_amount(f) for f in fields)
        is_plain = bool(_is_plain(total.label))
        if total.proofs and (has_gaps or texts == 1):
            is_chance = not (is_plain or has_gaps or total.rows > 1 or proved > 1)
            yield total.record, None if is_chance else True
        elif is_plain:
            # `Norway,Total,100` after its men and women is a sum, and may still be wanted.
            is_doubtful = proved or has_gaps or _NEVER_DATA.match(total.label)
            yield total.record, None if is_doubtful else False


def _prove(rows: Iterable[Record], totals: dict[int, _Total]) -> tuple[set[int], int]:
    """Fills in the proofs. Returns the fields that a data row leaves empty, and the last line."""
    places = sorted({place for total in totals.values() for place in total.amounts})
    sums = dict.fromkeys(places[: 2 * _MOST_SUMS], 0.0)
    starts, count, line = [(0, dict(sums))], 0, 0  # where a group of rows may begin
    ever_empty: set[int] = set()
    for line, _, fields, _ in rows:
        if total := totals.get(line):
            for start in (starts[0], *reversed(starts[-_MOST_GROUPS:])):
                _compare(total, count - start[0], {at: sums[at] - start[1][at] for at in sums})
                if total.proofs:
                    break
            if total.proofs or _is_plain(total.label):
                starts.append((count, dict(sums)))
                continue
        elif fields and not all(fields):
            ever_empty.update(at for at, field in enumerate(fields) if not field)
        count += 1
        for at, mark in sums if fields else ():
            sums[at, mark] += _amount(fields[at], mark) if fields and at < len(fields) else 0
    for total in totals.values():  # Some reports put the total above the rows.
        if not total.proofs and _is_plain(total.label):
            _compare(total, count, sums)
    return ever_empty, line


def _compare(total: _Total, rows: int, sums: Sums) -> None:
    proved = set()
    for place, amount in total.amounts.items():
        # A report may round each row after it has summed them.
        rounding = min(abs(amount) / 1000, rows * (0.5 if amount.is_integer() else 0.05))
        if abs(sums.get(place, 0) - amount) <= rounding:
            proved.add(place[0])
    total.proofs, total.rows = len(proved), rows


def _amounts(fields: Sequence[str]) -> Sums:
    found = {(at, mark): _amount(field, mark) for at, field in enumerate(fields) for mark in ".,"}
    return {place: amount for place, amount in found.items() if amount}


def _amount(field: str, mark: str) -> float:
    """Zero if the field is not a number."""
    if field.isdecimal():
        return float(field)
    if not _is_amount(field):
        return 0
    whole, _, fraction = field.partition(mark)
    digits = ".".join("".join(filter(str.isdecimal, part)) for part in (whole, fraction))
    return -float(digits) if re.search("[-(\u2212]", field) else float(digits)
