"""Tables for people to read."""

from collections.abc import Iterable, Sequence
from decimal import Decimal

# Values come from users' files, and must not be able to steer the terminal.
_CONTROL_CHARACTERS = {code: repr(chr(code))[1:-1] for code in (*range(32), *range(127, 160))}


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def cell(value: object) -> Text:
        return Text("" if value is None else str(value).translate(_CONTROL_CHARACTERS))

    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, name in enumerate(header):
        is_number = any(isinstance(row[position], int | float | Decimal) for row in rows)
        table.add_column(cell(name), justify="right" if is_number else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(cell, row))
    console = Console()
    if not console.is_terminal:
        console.width = 100_000  # A pipe or a log gets one line per row.
    console.print(table)
