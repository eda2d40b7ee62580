"""What is wrong with a file, and how a refusal says so."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from lake.errors import LakeError

SHOWN = 10
_VALUE_LENGTH = 60


@dataclass(frozen=True)
class Fault:
    path: str
    cause: str
    remedy: str = "Fix the file."
    line: int | None = None
    column: str | None = None
    # True when the fault is one row's alone, so that `--max-rejects` may set the row aside.
    rejectable: bool = False
    unit: str = "line"  # what `line` counts

    @property
    def reason(self) -> str:
        return f"column {self.column}: {self.cause}" if self.column else self.cause

    def __str__(self) -> str:
        place = f"{self.path}, {self.unit} {self.line}" if self.line else self.path
        return printable(f"{place}{',' if self.column else ':'} {self.reason}")


class Refusal(LakeError):
    """Lists the first faults, and counts the rest, including `more` that were not fetched."""

    def __init__(self, faults: Sequence[Fault], more: int = 0, note: str = "") -> None:
        super().__init__(faults, more, note)
        self.faults, self.more, self.note = list(faults), more, note

    def __str__(self) -> str:
        shown = self.faults[:SHOWN]
        lines = [str(fault) for fault in shown]
        if rest := len(self.faults) - len(shown) + self.more:
            lines.append(f"... and {rest:,} more.")
        lines += dict.fromkeys(printable(fault.remedy) for fault in shown)
        return "\n".join(filter(None, [*lines, self.note]))


@contextmanager
def ending_with(state: str) -> Iterator[None]:
    """Ends a Refusal with the state that things are in."""
    try:
        yield
    except Refusal as refusal:
        raise Refusal(refusal.faults, refusal.more, f"{refusal.note} {state}".strip()) from None


def refuse(path: str, cause: str, remedy: str, line: int | None = None) -> Refusal:
    return Refusal([Fault(path, cause, remedy, line)])


def quoted(value: object) -> str:
    text = str(value)
    return f'"{text[:_VALUE_LENGTH]}{"..." if len(text) > _VALUE_LENGTH else ""}"'


def printable(text: str) -> str:
    """Names and values come from files, and must not be able to steer a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
