"""Prints a diff for a terminal, a pull request or a program."""

import dataclasses
import json
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from lake.cli.terminal import print_table, printable
from lake.text import counted

if TYPE_CHECKING:
    from lake.history.compare import Row, RowChanges
    from lake.history.diff import Diff, TableDiff

Table = tuple[Sequence[str], Sequence[Sequence[object]]]
_LONGEST_VALUE = 80


def print_diff(diff: "Diff", style: str) -> None:
    if style == "json":
        click.echo(json.dumps([_as_object(table) for table in diff.changed], indent=2))
    elif style == "markdown":
        click.echo("\n\n".join(_markdown(diff)))
    else:
        click.echo(_headline(diff))
        if diff.changed:
            click.echo()
            print_table(*summary(diff))
        for table in diff.changed:
            notes, tables = _details(table)
            if notes or tables:
                click.echo("\n" + "\n  ".join(map(printable, [table.table, *notes])))
            for each in tables:
                click.echo()
                print_table(*each)


def summary(diff: "Diff") -> Table:
    header = ["table", "status", "rows before", "rows after", "added", "removed", "changed"]
    return header, [
        [
            table.table,
            f"{'view ' if table.is_view and not table.rows else ''}{table.status}"
            + (", new columns" if table.columns_added else "")
            + (", lost columns" if table.columns_removed else "")
            + (", retyped" if table.columns_retyped else ""),
            table.rows_before,
            table.rows_after,
            *_counts(table).values(),
        ]
        for table in diff.changed
    ]


def _counts(table: "TableDiff") -> dict[str, int | None]:
    return {
        f"rows_{change}": getattr(table.rows, change, None)
        for change in ("added", "removed", "changed")
    }


def _headline(diff: "Diff") -> str:
    found = f"{len(diff.changed)} of {counted(len(diff.tables), 'relation')} changed"
    return f"From {diff.before} to {diff.after}: {found if diff.changed else 'no differences'}."


def _details(table: "TableDiff") -> tuple[list[str], list[Table]]:
    notes = [
        *(f"Column added: {name} {kind}" for name, kind in table.columns_added.items()),
        *(f"Column removed: {name} {kind}" for name, kind in table.columns_removed.items()),
        *(f"Column retyped: {name} {a} -> {b}" for name, (a, b) in table.columns_retyped.items()),
        *table.notes,
    ]
    if table.rows is None:
        return notes, []
    if table.rows.samples and not table.rows.key:
        notes.append("With no key, a changed row counts as one removed and one added.")
    return notes, [each for each in _row_tables(table.rows) if each[1]]


def _row_tables(rows: "RowChanges") -> Iterator[Table]:
    yield ["column", "rows changed"], list(rows.changed_columns.items())
    edits = [
        [*(_shown(s.after, name) for name in rows.key), column]
        + [_shown(side, column) for side in (s.before, s.after)]
        for s in rows.samples
        if s.before and s.after
        for column in rows.changed_columns
        if s.before[column] != s.after[column]
    ]
    yield [*rows.key, "column", "before", "after"], edits
    whole = [(s.change, s.before or s.after or {}) for s in rows.samples if s.change != "changed"]
    # Columns such as `_load_id` would double the width, and say little.
    names = [name for _, row in whole[:1] for name in row if name[0] != "_" or name in rows.key]
    yield ["sample", *names], [[change, *(_shown(row, n) for n in names)] for change, row in whole]


def _shown(row: "Row", column: str) -> str:
    value = row[column]
    if value is None:
        return "NULL"
    return value if len(value) <= _LONGEST_VALUE else value[: _LONGEST_VALUE - 1] + "…"


def _as_object(table: "TableDiff") -> dict[str, object]:
    fields = dataclasses.asdict(table)
    rows = fields.pop("rows") or {}
    detail = {name: rows.get(name) for name in ("key", "changed_columns", "samples")}
    return fields | _counts(table) | detail


def _markdown(diff: "Diff") -> Iterator[str]:
    yield "### Data diff"
    yield _headline(diff)
    if diff.changed:
        yield _markdown_table(*summary(diff))
    for table in diff.changed:
        notes, tables = _details(table)
        if notes or tables:
            yield f"#### {_escaped(table.table)}"
        if notes:
            yield "\n".join(f"- {_escaped(note)}" for note in notes)
        yield from (_markdown_table(*each) for each in tables)


def _markdown_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [map(_escaped, header), ["---"] * len(header), *(map(_escaped, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _escaped(value: object) -> str:
    """Text that could be markup, a link or a mention goes in a code span, where it stays text."""
    text = printable(value)
    if not re.search(r"[^\w .,:;/()'-]|(?<![^\W_])_|://|www\.", text):
        return text
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    # A table cell ends at any bar with no backslash of its own, even inside a code span.
    return f"{fence} " + re.sub(r"(\\*)\|", r"\1\1\\|", text) + f" {fence}"
