"""The queries that give the typed rows of files with one layout."""

import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import duckdb

from lake.ducklake.connection import Connection
from lake.loading.check import styles, values
from lake.loading.check.styles import Styles
from lake.loading.declare.tables import Column, LandingTable
from lake.loading.formats.layouts import NOT_CLEAN, Layout, Opened, text_rows
from lake.loading.formats.opening import Opener

if TYPE_CHECKING:
    from lake.loading.formats.csv.blocks import Blocks


class NotClean(Exception):
    """A quick query met something in a file that needs a closer look."""


@contextmanager
def reading() -> Iterator[None]:
    """Raises NotClean for DuckDB's errors over a file's content, and for NOT_CLEAN."""
    try:
        yield
    except duckdb.Error as error:
        # Ctrl-C can strike while DuckDB has called Python for a block.
        if "arrow_scan" in str(error) and str(error).rstrip().endswith("\nKeyboardInterrupt"):
            raise KeyboardInterrupt from None
        kinds = (duckdb.InvalidInputException, duckdb.NotImplementedException, duckdb.DataError)
        if isinstance(error, kinds) or type(error) is duckdb.Error:
            raise NotClean(str(error)) from error
        raise


@dataclass(frozen=True)
class Batch:
    table: LandingTable
    files: tuple[Opened, ...]
    parallel: bool = True
    blocks: "Blocks | None" = None
    view: str = ""  # of the blocks

    def streaming(self, opener: Opener) -> "Batch":
        """Ready for one query, if its files were opened for Arrow's reader."""
        if self.layout.reader != "blocks":
            return self
        from lake.loading.formats.csv.blocks import Blocks

        blocks, view = (
            Blocks(self.table, self.files, opener.workspace),
            f"blocks_{uuid.uuid4().hex}",
        )
        opener.con.register(view, blocks.stream())
        return replace(self, blocks=blocks, view=view)

    @property
    def layout(self) -> Layout:
        return self.files[0].layout

    @cached_property
    def fields(self) -> dict[str, Column]:
        """Each column that the files have, by the SQL for its text."""
        declared = {column.name: column for column in self.table.columns}
        fields, typed = {}, dict(self.layout.typed)
        for at, name in enumerate(self.layout.fields):
            if name is not None:
                column = declared.get(name) or Column(name, spelling=self.table.spelling)
                text = values.without_nulls(f"f{at}", column, self.layout.delimiter is not None)
                fields[text] = values.natively_typed(column) if name in typed else column
        return fields

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.fields.values())

    def assumed_styles(self) -> Styles:
        """The styles of a file in which every value has its usual spelling."""
        return styles.settle([(each, {}) for each in self.fields.values()], self.layout.delimiter)

    def by_style(self, con: Connection) -> Iterable[tuple["Batch", Styles]]:
        rows = text_rows(self.files, parallel=self.parallel)
        found = styles.survey(con, rows, self.fields, self.layout.delimiter)
        groups: dict[Styles, list[Opened]] = {}
        for opened in self.files:
            settled = found.get(opened.delivery.position) or self.assumed_styles()
            groups.setdefault(settled, []).append(opened)
        return [
            (Batch(self.table, tuple(own), self.parallel), each) for each, own in groups.items()
        ]

    def clean_rows(self, settled: Styles | None = None) -> str:
        """A query for `position` and the typed values `c0`, `c1`... It fails on any fault.

        Without `settled` it is much quicker, and also fails on any unusual spelling.
        """
        selects = []
        for at, (text, column, style) in enumerate(self._columns(settled or self.assumed_styles())):
            value = values.converted(
                text, column, style, thorough=bool(settled), otherwise=NOT_CLEAN
            )
            if at in self.layout.decoded:
                value = f"case when f{at} is null then u{at} else {value} end"
            if column.name in self.table.never_empty and column.data_type == "varchar":
                value = f"case when {values.is_empty(text)} then {NOT_CLEAN} else {value} end"
            elif column.name in self.table.never_empty:
                value = f"coalesce({value}, {NOT_CLEAN})"
            selects.append(f"{value} as c{at}")
        shape = f"case when problem is null then position else {NOT_CLEAN} end as position"
        position = shape if self.layout.reader == "numbered" else "position"
        return f"select {position}, {', '.join(selects)} from ({self._new_rows()})"

    def unusual_rows(self) -> str:
        """A query for `position` and `is_unusual`: whether the quick `clean_rows` fails there."""
        tests = ["misshapen" if self.layout.reader == "csv" else "false"]
        for text, column, style in self._columns(self.assumed_styles()):
            is_empty, value = values.is_empty(text), values.usual(text, column, style)
            if column.name in self.table.never_empty:
                tests.append(is_empty if column.data_type == "varchar" else f"{value} is null")
            elif column.data_type != "varchar":
                tests.append(f"case when {value} is null then not {is_empty} else false end")
        rows = text_rows(self.files, parallel=self.parallel, strict=False)
        return f"select position, {' or '.join(tests)} as is_unusual from ({rows})"

    def judged_rows(self, settled: Styles) -> str:
        """Numbered rows with `c0`, `c1`... and `unread`, the fields that could not be read."""
        selects, unread = [], []
        for at, (text, column, style) in enumerate(self._columns(settled)):
            selects.append(f"{values.converted(text, column, style)} as c{at}")
            failed = f"c{at} is null and not {values.is_empty(text)}"
            if column.name in self.table.never_empty:
                failed = f"c{at} is null or {values.is_empty(text)}"
            elif column.data_type == "varchar":
                continue
            unread.append(
                f"case when {failed} then {{'at': {at}, 'text': coalesce({text}, '')}} end"
            )
        listed = f'[{", ".join(unread)}]::struct("at" integer, text varchar)[]'
        return f"""
            select position, line, raw, problem, columns('^c[0-9]+$'),
                list_filter({listed}, lambda each: each is not null) as unread
            from (select *, {", ".join(selects)} from ({self._new_rows()}))"""

    def lost_rows(self, counts: Mapping[int, int]) -> bool:
        """When DuckDB misreads a header, it gives no rows and no error."""
        return any(
            counts.get(each.delivery.position, 0) + each.delivery.rows_before < each.rows_seen
            for each in self.files
        )

    def _columns(self, settled: Styles) -> Iterable[tuple[str, Column, values.Style]]:
        return zip(self.fields, self.fields.values(), settled, strict=True)

    def _new_rows(self) -> str:
        rows = text_rows(self.files, parallel=self.parallel, view=self.view)
        landed = self.files[0].delivery.rows_before
        return f"{rows} offset {landed}" if landed else rows


def batches(table: LandingTable, files: Sequence[Opened]) -> list[Batch]:
    groups: dict[tuple[Layout, int | None], list[Opened]] = {}
    for opened in files:
        # A file that grew is read alone, to pass over the rows that have landed.
        # So is a Parquet file with a column that hides DuckDB's `file_index`.
        hides = any('"file_index"' in select.lower() for select in opened.layout.selects)
        alone = opened.delivery.position if opened.delivery.rows_before or hides else None
        groups.setdefault((opened.layout, alone), []).append(opened)
    return [Batch(table, tuple(own)) for own in groups.values()]
