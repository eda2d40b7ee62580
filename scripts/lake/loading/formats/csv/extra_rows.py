"""Finds the rows below a header that are not data: more headers, totals and footers.

Each is passed over when the evidence is clear, and refused when it is not. Finding them takes a
pass in Python, so it runs only if the file's first or last rows, or `trap`, give a reason to.
"""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile

from lake.loading.declare.tables import LandingTable, plain_name
from lake.loading.faults import Fault, Refusal, quoted, refuse
from lake.loading.formats.csv import totals
from lake.loading.formats.csv.headers import Header, is_value
from lake.loading.formats.csv.records import BLANK, Record
from lake.loading.formats.text import Text
from lake.sql.quoting import literal, literals

HEADER, TOTAL, FOOTER = "an extra header", "the totals", "a footer"
KEPT = "kept"  # a row that is labelled Total, but sums nothing

_FOOTER_LINES = 30
_SMALL_BYTES = 2**20
_is_statistic = re.compile(r"(?i)\W*(average|avg|mean|median|count|min|max)\W*").fullmatch
_is_rule = re.compile(r"\s*[-=_]{3,}\s*").fullmatch
_is_row_count = re.compile(r"(?i)\(\d+ rows?( affected)?\)|\d+ rows? selected\.?").fullmatch
_is_note = re.compile(
    r"(?i)\W*(\d+ (rows?|records?)\b|(source|notes?|generated|exported|created|printed|report|run"
    r"|copyright|end of|confidential|page|total (rows|records))[: ])|[#*]+ |©"
).match
_is_null = re.compile(r"(?i)\s*(n/?a|null|none|\\N|-)?\s*").fullmatch

Verdict = tuple[Record, str, bool]  # a row, what it is, and whether that is clear


def is_worth_searching(text: Text, header: Header) -> bool:
    if text.table.extra_rows == "keep":
        return False
    if not text.table.columns and text.local.stat().st_size < _SMALL_BYTES:
        return True  # `lake add-source` has no types yet that would refuse a second table.
    last = [line for line in text.last_lines() if line.strip(BLANK + header.splitter.delimiter)]
    lines = [line for line in last[-_FOOTER_LINES:-1] if totals.may_be_total(line)] + last[-1:]
    ends = list(header.rows[:2])
    for line in lines:
        with suppress(Refusal):
            ends += header.splitter.records("", iter([line]))
    # Rows of bare numbers count as totals only in a file that ends with a total.
    ends_in_total = any(_label(each, text, header) is not None for each in ends[-1:])
    suspects = (
        each
        for each in ends
        if tuple(each.fields or ()) != header.written
        and (ends_in_total or totals.label_of(each.fields or [""]) != "")
    )
    return any(is_suspect(each, header) for each in suspects) or bool(
        _second_header(text, header) or _scattered_notes(text, header, ends[-1:])
    )


def is_suspect(record: Record, header: Header) -> bool:
    fields = record.fields or []
    is_total = (
        bool(fields and totals.may_be_total(record.raw)) and totals.label_of(fields) is not None
    )
    return is_total or _is_header(record, header) or _is_lone_text(record, header)


def trap(table: LandingTable, header: Header) -> str:
    """A SQL condition on the fields `f0`, `f1`... that every extra row in mid-file meets.

    Only text columns need it. In any other, a name or a label fails as a value.
    """
    if table.extra_rows == "keep":
        return "false"
    typed = {column.name for column in table.columns if column.data_type != "varchar"}
    texts = [at for at, name in enumerate(header.fields) if name and name not in typed]
    # An empty field and "--" both sort before a dot.
    has_gap = f"least({', '.join(f'f{at}' for at in texts)}) < '.'" if texts[1:] else "true"
    tests = [
        f"""case when {" or ".join(f"contains(f{at}, '{sign}')" for sign in totals.LABEL_SIGNS)}
            then regexp_full_match(f{at}, {literal(totals.PLAIN_LABEL)})
                or (regexp_full_match(f{at}, {literal(totals.NAMED_LABEL)}) and {has_gap})
            else false end"""
        for at in texts
        if at < totals.LABEL_FIELDS
    ]
    if len(header.written) > 1 and not typed.intersection(header.fields):
        names = literals(name.strip().lower() for name in header.written)
        tests.append(f"lower(trim(f{len(header.written) - 1})) in ({names}) and f1 <> '' and "
                     f"lower(trim(f0, ' \ufeff\"')) in ({names})")  # fmt: skip
    return " or ".join(tests) or "false"


def find_extra_rows(text: Text, header: Header) -> list[tuple[Record, str]]:
    """The rows to pass over or, as KEPT, to mention. Refuses if any is in doubt."""
    setting = text.table.extra_rows
    if setting == "keep":
        return []
    found, candidates = _headers_and_footers(text, header)
    taken = {record.line for record, _, _ in found}
    if candidates := [each for each in candidates if each.line not in taken]:
        rows = (r for r in _records(text, header) if r.line not in taken and not r.is_blank)
        for record, is_total in totals.find_totals(rows, candidates):
            is_kept = is_total is False and setting != "skip"
            found.append((record, KEPT if is_kept else TOTAL, is_total is not None))
    found.sort()
    remedy = (
        f"Remove it or, in {text.table.declared_in}, set `extra_rows: skip` to pass over such "
        "rows, or `extra_rows: keep` to land them."
    )
    doubts = [
        Fault(text.path, f"{quoted(record.raw)} may be {kind}, or data.", remedy, record.line)
        for record, kind, is_clear in found
        if not is_clear and setting != "skip"
    ]
    if doubts:
        raise Refusal(doubts)
    return [(record, kind) for record, kind, _ in found]


def _records(text: Text, header: Header) -> Iterator[Record]:
    first = header.last_line + 1
    return header.splitter.records(text.path, text.lines(first), first)


def _headers_and_footers(text: Text, header: Header) -> tuple[list[Verdict], list[Record]]:
    """Also returns the rows that may be totals."""
    found = {each[0].line: each for each in _second_header(text, header)}
    candidates: list[Record] = []
    last: deque[tuple[Record, bool]] = deque(maxlen=_FOOTER_LINES)  # with: is it after a gap?
    titles = {title.raw for title in header.titles if _is_lone_text(title, header)}
    places, gaps, is_after_gap = _value_fields(text, header), 0, False
    for record in _records(text, header):
        if record.is_blank:
            is_after_gap = bool(last)
            continue
        fields = record.fields or []
        if record.raw in titles or _is_header(record, header):
            _check_order(text, header, record)
            found[record.line] = record, HEADER, True
        elif is_after_gap and _starts_table(fields, places, header):
            cause = f"a second table seems to start here, with {quoted(record.raw)}."
            raise refuse(text.path, cause, "Split the file here.", record.line)
        elif record.line not in found:
            last.append((record, is_after_gap))
            gaps += is_after_gap
            if _label(record, text, header) is not None:
                candidates.append(record)
        is_after_gap = False
    for record, _ in last if candidates else ():  # An average or a count can follow the totals.
        if record.line > candidates[-1].line and _is_statistic("".join((record.fields or [])[:1])):
            found[record.line] = record, TOTAL, False
    footer = _scattered_notes(text, header, [record for record, _ in last])
    return [*found.values(), *(footer or _footer(header, list(last), gaps))], candidates


def _label(record: Record, text: Text, header: Header) -> str | None:
    """Like `totals.label_of`, except that a row of bare numbers is data if it has its key."""
    fields = record.fields or []
    label = totals.label_of(fields) if fields and totals.may_be_total(record.raw) else None
    if label != "":
        return label
    named = zip(header.fields, fields, strict=False)
    return None if any(field for name, field in named if name in text.table.key) else label


def _is_header(record: Record, header: Header) -> bool:
    """Files that were joined end to end repeat their header. SQL tools underline it."""
    fields, written = record.fields or [], header.written
    if len(fields) != len(written) or len(fields) < 2 or not fields[-1].strip(" ."):
        return len(fields) > 1 and tuple(fields) == written
    if all(map(_is_rule, fields)):
        return True
    is_near = not fields[-1][-1].isdigit() or fields[-1] in written
    return is_near and sorted(map(_bare, fields)) == sorted(map(_bare, written))


def _bare(name: str) -> str:
    return name.strip(' \ufeff"').lower()


def _check_order(text: Text, header: Header, record: Record) -> None:
    names, first = (list(map(plain_name, own)) for own in (record.fields or [], header.written))
    if names != first and sorted(names) == sorted(first):
        cause = "the header comes again here, with its columns in another order."
        raise refuse(text.path, cause, "Split the file here.", record.line)


def _second_header(text: Text, header: Header) -> list[Verdict]:
    """Survey tools put each question's text under its name, and instruments put its unit."""
    rows = [row for row in header.rows if row.fields and len(row.fields) == len(header.written)]
    for at, row in enumerate(rows[:2]):
        if all(field.startswith('{"ImportId"') for field in row.fields or []):  # Qualtrics
            return [(each, HEADER, True) for each in rows[: at + 1]]
    if len(rows) < 3 or not _is_type_blind(text):
        return []
    columns = zip(*(row.fields or [] for row in rows), strict=True)
    firsts = [first for first, *rest in columns if all(map(is_value, rest))]
    is_second = (
        not all(map(_is_null, firsts))
        and not any(map(is_value, firsts))
        and not _is_header(rows[0], header)
    )
    return [(rows[0], HEADER, False)] if is_second and not is_suspect(rows[0], header) else []


def _is_type_blind(text: Text) -> bool:
    """Declared types refuse a word among numbers. Without them, it would make the column text."""
    return not text.table.columns or text.table.extra_rows == "skip"


def _value_fields(text: Text, header: Header) -> list[int]:
    """The fields that have no declared type, and hold numbers or dates in the first rows."""
    first = [row.fields or [] for row in header.rows[:3]] if _is_type_blind(text) else []
    return [at for at, own in enumerate(zip(*first, strict=False)) if all(map(is_value, own))]


def _starts_table(fields: Sequence[str], places: Sequence[int], header: Header) -> bool:
    """Whether a row that follows a gap has names where the rows above have values."""
    is_names = len(fields) == len(header.fields) and not any(map(_is_null, fields))
    return bool(places) and is_names and not any(map(is_value, fields))


def _scattered_notes(text: Text, header: Header, last: Sequence[Record]) -> list[Verdict]:
    """Half-empty rows at the end, with words in columns that held numbers or dates."""
    places = _value_fields(text, header)

    def is_note(record: Record) -> bool:
        filled = [field for field in record.fields or [] if field.strip()]
        return len(filled) * 2 <= len(header.fields) and not any(map(is_value, filled))

    notes = list(takewhile(is_note, reversed(last)))
    words = (field for each in notes for at, field in enumerate(each.fields or []) if at in places)
    return [] if all(map(_is_null, words)) else [(each, FOOTER, False) for each in notes]


def _is_lone_text(record: Record, header: Header) -> bool:
    """Whether a row is a line of text, and not a row of the table's width."""
    first, *rest = record.fields or [record.raw]
    if len(header.fields) == 1:
        return bool(_is_row_count(first))
    is_short = len(rest) + 1 < len(header.fields)
    is_text = not "".join(rest).strip() or (is_short and not any(map(is_value, rest)))
    return is_text and any(map(str.isalpha, first))


def _footer(header: Header, last: Sequence[tuple[Record, bool]], gaps: int) -> list[Verdict]:
    """The lines of text at the end, from the first that follows a gap or reads like a note."""
    start = len(last)
    while start and _is_lone_text(last[start - 1][0], header):
        start -= 1
    # An empty line means nothing in a file that has them between its rows as well.
    gaps_count = gaps == sum(is_after_gap for _, is_after_gap in last[start:])
    for at, (record, is_after_gap) in enumerate(last[start:], start):
        lines, is_set_apart = [each for each, _ in last[at:]], is_after_gap and gaps_count
        texts = [(each.fields or [each.raw])[0] for each in lines]
        is_short = len(record.fields or []) < len(header.fields) or _is_row_count(texts[0])
        if _is_note(texts[0]) or (is_set_apart and (is_short or " " in "".join(texts))):
            is_clear = bool(is_short or (is_set_apart and any(map(_is_note, texts))))
            return [(each, FOOTER, is_clear) for each in lines]
    return []
