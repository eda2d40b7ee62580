"""Tables for people to read."""

import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from itertools import chain, islice

import click

from lake.cli.app import Command

# Values come from users' files, and must not be able to steer the terminal.
_CONTROL_CHARACTERS = {code: repr(chr(code))[1:-1] for code in (*range(32), *range(127, 160))}
_MEASURED_ROWS = 1000  # Later rows stream, in columns as wide as the first ones needed.
_GAP = "   "
_NARROWEST_FOLD = 12


def format_option(*styles: str) -> Callable[[Command], Command]:
    """`--format`, passed as `style`. The first is the default."""
    return click.option(
        "--format",
        "style",
        type=click.Choice(styles),
        default=styles[0],
        show_default=True,
        help="How to print the result.",
    )


def printable(value: object) -> str:
    return "" if value is None else str(value).translate(_CONTROL_CHARACTERS)


def print_table(
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    numbers: Sequence[bool] | None = None,
) -> None:
    """`numbers` says which columns to align right; by default, those that hold numbers."""
    rest = iter(rows)
    first = list(islice(rest, _MEASURED_ROWS))
    right = numbers or [
        any(isinstance(row[position], int | float | Decimal) for row in first)
        for position in range(len(header))
    ]
    cells = [[printable(value) for value in row] for row in (header, *first)]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    gaps = len(_GAP) * (len(widths) - 1)
    if sys.stdout.isatty() and len(first) < _MEASURED_ROWS:
        narrowest = gaps + sum(min(width, _NARROWEST_FOLD) for width in widths)
        if narrowest <= shutil.get_terminal_size().columns < gaps + sum(widths):
            _print_folded(cells, right)
            return

    def line(row: Iterable[str]) -> str:
        padded = (
            (text.rjust if is_right else text.ljust)(width + len(text) - _width(text))
            for text, width, is_right in zip(row, widths, right, strict=True)
        )
        return _GAP.join(padded).rstrip() + "\n"

    sys.stdout.write(line(cells[0]) + "─" * (gaps + sum(widths)) + "\n")
    sys.stdout.writelines(map(line, chain(cells[1:], (map(printable, row) for row in rest))))
    sys.stdout.flush()


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _print_folded(cells: list[list[str]], right: Sequence[bool]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, is_right in zip(cells[0], right, strict=True):
        table.add_column(Text(name), justify="right" if is_right else "left", overflow="fold")
    for row in cells[1:]:
        table.add_row(*map(Text, row))
    Console().print(table)
