"""A text file, read line by line in its table's encoding."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path

from lake.loading.declare.tables import MAX_LINE_LENGTH, LandingTable
from lake.loading.faults import Refusal, refuse

LINE_LIMIT = f"{MAX_LINE_LENGTH:,} characters"
_TAIL_BYTES = 8192
_BLOCK_LINES = 32


@dataclass(frozen=True)
class Text:
    """A text file on disk, with what a refusal needs to name it."""

    local: Path
    path: str
    table: LandingTable
    unit: str = "line"

    def lines(self, first: int = 1) -> Iterator[str]:
        """With their line ends, and without a byte order mark."""
        return islice(chain.from_iterable(self._blocks()), first - 1, None)

    def start(self) -> str:
        """The first few characters that are not spaces."""
        with self.local.open(encoding=self.table.encoding, errors="replace") as stream:
            return stream.read(_TAIL_BYTES).removeprefix("\ufeff").lstrip()

    def whole(self) -> str:
        try:
            return self.local.read_text(self.table.encoding).removeprefix("\ufeff")
        except UnicodeError:
            raise self.undecodable(None) from None

    def last_lines(self) -> list[str]:
        """The whole lines in the last few kilobytes, without reading the rest."""
        with self.local.open("rb") as stream:
            # A multiple of four, so that it starts at a whole character in UTF-16 too.
            start = stream.seek(max(self.local.stat().st_size - _TAIL_BYTES, 0) // 4 * 4)
            lines = stream.read().decode(self.table.encoding, "ignore").splitlines()
        return lines[1:] if start else lines

    def _blocks(self) -> Iterator[list[str]]:
        """Many lines at a time, because a Python step for each would double the cost of reading."""
        lines, before = self._read("strict"), 0
        try:
            while block := list(islice(lines, _BLOCK_LINES)):
                if len(longest := max(block, key=len)) > MAX_LINE_LENGTH:
                    cause = f"the line is longer than the limit of {LINE_LIMIT}."
                    number = before + block.index(longest) + 1
                    raise refuse(self.path, cause, "Check the file's line ends.", number)
                if not before:
                    block[0] = block[0].removeprefix("\ufeff")
                before += len(block)
                yield block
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
