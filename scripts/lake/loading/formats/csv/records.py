"""Splits CSV lines into records, in Python."""

import re
from collections.abc import Collection, Iterator, Set
from functools import cache
from itertools import chain, islice
from operator import methodcaller
from typing import NamedTuple

from lake.loading.declare.tables import MAX_LINE_LENGTH, LandingTable
from lake.loading.faults import Refusal, refuse
from lake.loading.formats.text import LINE_LIMIT

BLANK = " \t\x1a"  # DOS programs end a file with Ctrl-Z.
_BLOCK_LINES = 500


class Record(NamedTuple):
    line: int
    raw: str
    fields: list[str] | None  # None when a quote is out of place
    last_line: int  # A quoted value can hold line ends.

    @property
    def is_blank(self) -> bool:
        return self.fields is not None and not "".join(self.fields).strip(BLANK)


class Splitter:
    """Splits lines as DuckDB's reader does.

    Python's csv module treats spaces beside quotes differently, and a file must give the same
    rows whichever of the two reads it.
    """

    def __init__(self, delimiter: str, padded: bool, quote: str, escape: str | None) -> None:
        self.delimiter, self.quote, self.escape = delimiter, quote, escape
        self.padded = padded  # Spaces after a delimiter are not data.
        mark, q = re.escape(delimiter), quote or "(?!)"
        inside, bare = f"(?:[^{q}]++|{q}{q})*+", f"[^{mark}\r\n]*+"
        if escape:
            inside = rf"(?:[^{q}\\]++|\\[\s\S]|{q}{q})*+"
            bare = rf"(?:[^{mark}\r\n\\]++|\\[^\r\n]?)*+"
        before, after = ("", "") if delimiter == " " else (" *+" if padded else " ?", " *+")
        field = f"(?:{before}{q}{inside}{q}{after}|(?!{before}{q}){bare})"
        self._is_whole = re.compile(f"{field}(?:{mark}{field})*+[\r\n]*").fullmatch
        self._is_open = re.compile(f"(?:{field}{mark})*+{before}{q}{inside}").fullmatch
        self._fields = re.compile(f"{mark}(?:{before}{q}({inside}){q}{after}|({bare}))").findall
        self._unescape = re.compile(rf"\\([\\{quote}{mark}])|({q}){q}").sub

    def records(self, path: str, lines: Iterator[str], first_line: int = 1) -> Iterator[Record]:
        number, quote, escape = first_line - 1, self.quote, self.escape
        for text in lines:
            start = number = number + 1
            if not ((quote and quote in text) or (escape and escape in text)):
                raw = text.rstrip("\r\n")
                fields = raw.split(self.delimiter)
                fields = [field.lstrip(" ") for field in fields] if self.padded else fields
                yield Record(start, raw, fields, start)
                continue
            is_whole = self._is_whole(text)
            if not is_whole and self._is_open(text):
                parts = [text, *self._until_closed(path, lines, start, len(text))]
                number += len(parts) - 1
                is_whole = self._is_whole(text := "".join(parts))
            raw = text.rstrip("\r\n")
            yield Record(start, raw, self._split(raw) if is_whole else None, number)

    def pick(
        self,
        path: str,
        lines: Iterator[str],
        first_line: int,
        skip: Set[int],
        rows: Collection[int],
    ) -> Iterator[Record]:
        """The records that are these `rows`, counted from 1 without blank lines and `skip`.

        Where each line is one row, it only counts them, which is much quicker than `records`.
        """
        wanted, last, row, number = set(rows), max(rows), 0, first_line - 1
        blank = BLANK + self.delimiter + self.quote + "\r\n"
        filled, quotes = methodcaller("lstrip", blank), methodcaller("count", self.quote or "\0")
        while row < last and (block := list(islice(lines, _BLOCK_LINES))):
            is_wanted = any(row < each <= row + len(block) for each in wanted)
            is_plain = all(map(filled, block)) and not any(n % 2 for n in set(map(quotes, block)))
            if is_plain and not is_wanted and not skip:
                row, number = row + len(block), number + len(block)
                continue
            rest = iter(block)
            for text in rest:
                record = next(self.records(path, chain([text], rest, lines), number + 1))
                number = record.last_line
                if record.line not in skip and not record.is_blank and (row := row + 1) in wanted:
                    yield record

    def _split(self, raw: str) -> list[str]:
        found, quote = self._fields(self.delimiter + raw), self.quote
        if self.padded:
            found = [(inner, bare.lstrip(" ")) for inner, bare in found]
        if self.escape:
            return [self._unescape(r"\1\2", inner or bare) for inner, bare in found]
        return [inner.replace(quote * 2, quote) or bare for inner, bare in found]

    def _until_closed(
        self, path: str, lines: Iterator[str], start: int, length: int
    ) -> Iterator[str]:
        for text in lines:
            if (length := length + len(text)) > MAX_LINE_LENGTH:
                raise broken_quote(path, start, f"is not closed within the limit of {LINE_LIMIT}")
            yield text
            if not self._is_open(self.quote + text):
                return
        raise broken_quote(path, start, "is never closed")


_splitter = cache(Splitter)


def splitter(table: LandingTable, delimiter: str, padded: bool = False) -> Splitter:
    return _splitter(delimiter, padded, '"' if table.quote is None else table.quote, table.escape)


def broken_quote(path: str, line: int, how: str) -> Refusal:
    remedy = (
        'Close the quote or, if it is part of the value, write it as in "5"" nail". If the file '
        'never quotes its fields, set `quote: none`; if it writes \\", set `escape`.'
    )
    return refuse(path, f"a quote opens here and {how}, so it hides later rows.", remedy, line)
