"""Splits CSV lines into records, in Python."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from lake.loading.declare.tables import MAX_LINE_LENGTH
from lake.loading.faults import Refusal, refuse
from lake.loading.formats.text import LINE_LIMIT

BLANK = " \t\x1a"  # DOS programs end a file with Ctrl-Z.


class Record(NamedTuple):
    line: int
    raw: str
    fields: list[str] | None  # None when a quote is out of place

    @property
    def is_blank(self) -> bool:
        return self.fields is not None and not "".join(self.fields).strip(BLANK)


class Splitter:
    """Splits lines as DuckDB's reader does.

    Python's csv module treats spaces beside quotes differently, and a file must give the same
    rows whichever of the two reads it.
    """

    def __init__(self, delimiter: str, padded: bool) -> None:
        self.delimiter = delimiter
        self.padded = padded  # Spaces after a delimiter are not data.
        mark, inside = re.escape(delimiter), '(?:[^"]++|"")*+'
        before, after = ("", "") if delimiter == " " else (" *+" if padded else " ?", " *+")
        field = f'(?:{before}"{inside}"{after}|(?!{before}")[^{mark}\r\n]*+)'
        self._is_whole = re.compile(f"{field}(?:{mark}{field})*+[\r\n]*").fullmatch
        self._is_open = re.compile(f'(?:{field}{mark})*+{before}"{inside}').fullmatch
        self._fields = re.compile(f'{mark}(?:{before}"({inside})"{after}|([^{mark}]*))').findall

    def records(self, path: str, lines: Iterator[str], first_line: int = 1) -> Iterator[Record]:
        number = first_line - 1
        for text in lines:
            start = number = number + 1
            if '"' not in text:
                raw = text.rstrip("\r\n")
                fields = raw.split(self.delimiter)
                yield Record(start, raw, [f.lstrip(" ") for f in fields] if self.padded else fields)
                continue
            is_whole = self._is_whole(text)
            if not is_whole and self._is_open(text):
                parts = [text, *self._until_closed(path, lines, start, len(text))]
                number += len(parts) - 1
                is_whole = self._is_whole(text := "".join(parts))
            raw = text.rstrip("\r\n")
            yield Record(start, raw, self._split(raw) if is_whole else None)

    def _split(self, raw: str) -> list[str]:
        return [
            inner.replace('""', '"') or (bare.lstrip(" ") if self.padded else bare)
            for inner, bare in self._fields(self.delimiter + raw)
        ]

    def _until_closed(
        self, path: str, lines: Iterator[str], start: int, length: int
    ) -> Iterator[str]:
        for text in lines:
            if (length := length + len(text)) > MAX_LINE_LENGTH:
                raise broken_quote(path, start, f"is not closed within the limit of {LINE_LIMIT}")
            yield text
            if not self._is_open('"' + text):
                return
        raise broken_quote(path, start, "is never closed")


@cache
def splitter(delimiter: str, padded: bool = False) -> Splitter:
    return Splitter(delimiter, padded)


def broken_quote(path: str, line: int, how: str) -> Refusal:
    remedy = 'Close the quote or, if it is part of the value, write it as in "5"" nail".'
    return refuse(path, f"a quote opens here and {how}, so it hides later rows.", remedy, line)
