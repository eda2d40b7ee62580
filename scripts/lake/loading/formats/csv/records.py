"""Text files as lines, and CSV lines as records."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from lake.loading.declare.tables import MAX_LINE_LENGTH, LandingTable
from lake.loading.faults import Refusal, refuse

BLANK = " \t\x1a"  # DOS programs end a file with Ctrl-Z.
_LIMIT = f"{MAX_LINE_LENGTH:,} characters"


class Record(NamedTuple):
    line: int
    raw: str
    fields: list[str] | None  # None when a quote is out of place

    @property
    def is_blank(self) -> bool:
        return self.fields is not None and not "".join(self.fields).strip(BLANK)


@dataclass(frozen=True)
class Text:
    """A text file on disk, with what a refusal needs to name it."""

    local: Path
    path: str
    table: LandingTable

    def lines(self, first: int = 1, before: int | None = None) -> Iterator[str]:
        """With their line ends, and without a byte order mark."""
        return islice(self._lines(), first - 1, before and before - 1)

    def _lines(self) -> Iterator[str]:
        try:
            for number, line in enumerate(self._read("strict"), 1):
                if len(line) > MAX_LINE_LENGTH:
                    cause = f"the line is longer than the limit of {_LIMIT}."
                    raise refuse(self.path, cause, "Check the file's line ends.", number)
                yield line.removeprefix("\ufeff") if number == 1 else line
        except UnicodeError:
            line_number = None
            with suppress(UnicodeError):
                numbered = enumerate(self._read("replace"), 1)
                line_number = next((at for at, text in numbered if "\ufffd" in text), None)
            raise self.undecodable(line_number) from None

    def undecodable(self, line: int | None) -> Refusal:
        remedy = (
            f"Save the file as UTF-8 CSV, or set `encoding` in {self.table.declared_in} to the "
            "one it has, such as cp1252 or utf-16."
        )
        return refuse(self.path, f"it is not {self.table.encoding} text.", remedy, line)

    def _read(self, errors: str) -> Iterator[str]:
        with self.local.open(encoding=self.table.encoding, errors=errors, newline="") as stream:
            yield from iter(partial(stream.readline, MAX_LINE_LENGTH + 1), "")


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
                raise broken_quote(path, start, f"is not closed within the limit of {_LIMIT}")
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
