"""Opens Excel and OpenDocument workbooks. A sheet is read as the CSV that Excel should have saved:
with every digit, and with ISO dates. Titles, totals and footers are then found as in any CSV file.
"""

import re
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from lake.loading.declare import types
from lake.loading.declare.tables import Column, LandingTable, plain_name
from lake.loading.faults import Refusal, quoted, refuse
from lake.loading.files.archives import DAMAGED
from lake.loading.files.file import File
from lake.loading.files.workspace import Workspace
from lake.loading.formats.csv.delimited import number_rows
from lake.loading.formats.csv.headers import find_header
from lake.loading.formats.layouts import Delivery, Opened
from lake.loading.formats.opening import Opener
from lake.loading.formats.text import Text

# A sheet is held in memory, with room for every cell up to its last row and column.
MAX_UNPACKED_BYTES = 1_000_000_000
MAX_CELLS = 50_000_000
_DIGITS = 15  # Excel keeps no more of what was typed. Any others are noise from binary arithmetic.
_LAST_CELL = re.compile(rb'<dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
_NO_RESULT = re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f>[^<]*</f>(?:<v ?/>|<v></v>|</c>)')


@dataclass(frozen=True)
class _Sheet(Text):
    """Gives one line for each row, so that a line number is the row's number in Excel."""

    rows: Sequence[Sequence[Any]] = ()
    header_row: int = 0
    columns: Mapping[int, Column] = field(default_factory=dict)  # by field

    def lines(self, first: int = 1) -> Iterator[str]:
        for number, row in enumerate(self.rows[first - 1 :], first):
            columns = self.columns if number > self.header_row else {}
            fields = (self._field(cell, columns.get(at), number) for at, cell in enumerate(row))
            yield ",".join(fields) + "\n"

    def _field(self, cell: Any, column: Column | None, row: int) -> str:
        if isinstance(cell, bool):
            return str(cell).lower()
        if isinstance(cell, int | float):
            if abs(cell) >= 10**_DIGITS and column and column.data_type not in types.FLOATS:
                cause = f"Excel has rounded the {column.name} {quoted(cell)} to {_DIGITS} digits."
                raise refuse(
                    self.path, cause, "Format the column as text, and enter it again.", row
                )
            cell = _number(cell, column)
        elif isinstance(cell, date | time):
            cell = cell.isoformat()
        text = cell.value if isinstance(cell, CellError) else str(cell)
        return '"' + text.replace('"', '""') + '"' if text else ""


def open_numbered(opener: Opener, delivery: Delivery, only: Collection[int] = ()) -> Opened:
    file = delivery.file
    table = replace(opener.table, delimiter=",", quote='"', escape=None)
    with _workbook(opener.workspace, file) as book:
        found = book.get_sheet_by_name(_sheet_name(book, file, table), load_merged_cells=False)
        rows = found.to_python(skip_empty_area=False, preserve_errors=True)
    sheet = _Sheet(Path(), file.path, table, "row", rows)
    try:
        header = find_header(sheet, opener.names)
        declared = {column.name: column for column in table.columns}
        columns = {at: declared.get(n) or Column(n) for at, n in enumerate(header.fields) if n}
        sheet = replace(sheet, header_row=header.line, columns=columns)
        return number_rows(opener, delivery, sheet, header)
    except Refusal as refusal:
        raise Refusal([replace(fault, unit="row") for fault in refusal.faults]) from None


open_quickly = open_numbered


def sheet_names(workspace: Workspace, file: File) -> list[str]:
    with _workbook(workspace, file) as book:
        return _filled_sheets(book)


def _number(cell: float, column: Column | None) -> str:
    """Spelled so that the column's settings, which are meant for text, cannot misread it."""
    is_double = column is not None and column.data_type == "double"
    text = format(Decimal(repr(cell) if is_double else f"{cell:.{_DIGITS}g}"), "f")
    if not column or not types.is_number(column.data_type) or "." not in text:
        return text
    spelling = column.spelling
    uses_comma = spelling.decimal_separator == "," or spelling.thousands_separator == "."
    # 1.125 could be a thousand and more, but 1.1250 cannot.
    text += "0" * (len(text.partition(".")[2]) == 3)
    return text.replace(".", ",") if uses_comma else text


def _filled_sheets(book: CalamineWorkbook) -> list[str]:
    names = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
    return [
        name
        for name in names
        if not names[1:] or book.get_sheet_by_name(name, load_merged_cells=False).height
    ]


def _sheet_name(book: CalamineWorkbook, file: File, table: LandingTable) -> str:
    if table.sheet:
        # By plain name too, because `lake add-source` writes no other text into YAML.
        names = [name for name in book.sheet_names if name == table.sheet] or [
            name for name in book.sheet_names if plain_name(name) == plain_name(table.sheet)
        ]
    else:
        names = _filled_sheets(book)
    if len(names) != 1:
        lack = f"no sheet {quoted(table.sheet)}" if table.sheet else "no single sheet with data"
        cause = f"it has {lack}. Its sheets are {', '.join(map(quoted, book.sheet_names))}."
        raise refuse(file.path, cause, f"Set `sheet` to one of them in {table.declared_in}.")
    return names[0]


@contextmanager
def _workbook(workspace: Workspace, file: File) -> Iterator[CalamineWorkbook]:
    path = workspace.fetch(file)
    try:
        if zipfile.is_zipfile(path):
            _check_parts(path, file.path)
        with path.open("rb") as stream:
            yield CalamineWorkbook.from_filelike(stream)
    except (CalamineError, *DAMAGED) as error:
        remedy = "Save it again from Excel, without a password."
        raise refuse(file.path, f"it cannot be read as a workbook ({error}).", remedy) from None


def _check_parts(path: Path, shown: str) -> None:
    with zipfile.ZipFile(path) as parts:
        if sum(part.file_size for part in parts.infolist()) > MAX_UNPACKED_BYTES:
            cause = f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES // 10**6:,} MB."
            raise refuse(shown, cause, "Save the sheet as CSV.")
        for name in parts.namelist():
            xml = parts.read(name) if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name) else b""
            if last := _LAST_CELL.search(xml[:4096]):
                width = sum((char - 64) * 26**at for at, char in enumerate(reversed(last[1])))
                if width * int(last[2]) > MAX_CELLS:
                    cell = (last[1] + last[2]).decode()
                    cause = f"a sheet reaches {cell}, past the limit of {MAX_CELLS:,} cells."
                    raise refuse(shown, cause, "Delete its unused rows, or save it as CSV.")
            # Libraries that write formulas cannot work them out, and the cells would read as empty.
            if b"</f>" in xml and (found := _NO_RESULT.search(xml)):
                cause = f"the formula in cell {found[1].decode()} has no saved result."
                raise refuse(shown, cause, "Open the workbook in Excel, and save it.")
