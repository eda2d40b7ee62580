"""Sorts files into tables by their names: `orders_2026-03.csv` belongs to `orders`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from lake.ducklake.connection import Connection
from lake.loading.declare.tables import LandingTable, plain_name
from lake.loading.files.dates import MONTH_NAME
from lake.loading.files.file import File
from lake.loading.files.labels import is_serial, without_copy_marks
from lake.loading.files.workspace import Workspace
from lake.loading.formats.known import format_of
from lake.loading.formats.layouts import Delivery
from lake.loading.formats.opening import Opener
from lake.loading.select.matching import is_named_for

_LONGEST_NAME = 60
_LEADING_DATE = re.compile(r"^\d{4}[\d_t]*(_|$)")
_TRAILING_NUMBERS = re.compile(r"(^|_|(?=\d{4}))(part_?|v)?\d[\dtz_]*$")
_STARTS_SERIAL = re.compile(rf"(part|v|q|w)?\d|({MONTH_NAME}|part)$")
_NAMELESS = re.compile(r"(part|data)_\d.*")  # as Spark and DuckDB name a table's pieces


def group_files(
    con: Connection,
    workspace: Workspace,
    files: Sequence[File],
    blank: Callable[[str], LandingTable],
) -> dict[LandingTable, list[File]]:
    """`blank` gives a table of some name, without columns."""
    series: dict[str, list[File]] = {}
    for file in files:
        series.setdefault(_series(file) or _folder(file), []).append(file)
    groups: dict[str, list[File]] = {}
    for name, own in series.items():
        tables = _tables(workspace, name, own, blank)
        is_one_table = len(own) == 1 or _are_alike(Opener(con, workspace, tables[0]), own)
        for file in own:
            groups.setdefault(name if is_one_table else _whole_name(file), []).append(file)
    return {
        replace(table, files=_patterns(name, own, always=table.name != name)): own
        for name, own in groups.items()
        for table in _tables(workspace, name, own, blank)
    }


def _tables(
    workspace: Workspace,
    name: str,
    files: Sequence[File],
    blank: Callable[[str], LandingTable],
) -> list[LandingTable]:
    """One table for each sheet, if the files are workbooks with several."""
    table = blank(name)
    if table.sheet or not format_of(files[0]).has_sheets:
        return [table]
    from lake.loading.formats.workbook import sheet_names

    sheets = [plain_name(sheet) for sheet in sheet_names(workspace, files[0])]
    each = [replace(blank(f"{table.name}_{sheet}"), sheet=sheet) for sheet in sheets]
    return each if sheets[1:] else [table]


def _whole_name(file: File) -> str:
    return plain_name(file.stem)[:_LONGEST_NAME] or "data"


def _series(file: File) -> str:
    words = plain_name(without_copy_marks(file.stem)).split("_")
    # The longest ending that starts with a number or a month, and has no other words.
    ends = (at for at, word in enumerate(words) if _STARTS_SERIAL.match(word))
    end = next((at for at in ends if is_serial("_".join(words[at:]))), None)
    name = _TRAILING_NUMBERS.sub("", _LEADING_DATE.sub("", "_".join(words[:end])), count=1)
    return "" if _NAMELESS.fullmatch(plain_name(file.stem)) else name[:_LONGEST_NAME]


def _folder(file: File) -> str:
    named = (
        plain_name(name) for name in reversed(file.full_path.split("/")[:-1]) if "=" not in name
    )
    return next((name[:_LONGEST_NAME] for name in named if re.search(r"[^\d_]", name)), "data")


def _are_alike(opener: Opener, files: Sequence[File]) -> bool:
    first, *others = ({*opener.quickly(Delivery(file)).layout.fields} - {None} for file in files)
    return all(len(first & other) * 2 > len(first | other) for other in others)


def _patterns(name: str, files: Sequence[File], always: bool) -> tuple[str, ...]:
    """The table's `files` setting, if it needs one. No character in it means anything to Jinja."""
    if not always and all(
        is_named_for(name, plain_name(without_copy_marks(file.stem))) for file in files
    ):
        return ()
    patterns = []
    for file in files:
        words = name.replace("_", "*")
        if name in plain_name(file.stem):
            start = "" if plain_name(file.stem).startswith(name) and file.stem[0].isalnum() else "*"
            patterns.append(f"{start}{words}*")
        else:
            folders = [
                plain_name(each)[:_LONGEST_NAME] for each in file.full_path.split("/")[-2::-1]
            ]
            depth = folders.index(name) if name in folders else 0
            words = re.sub(r"\W", "?", file.full_path.split("/")[-2 - depth])
            # Not the whole folder, which may hold other tables' files too.
            lead = re.match("[0-9]|part|data|", file.name.lower())
            own = re.sub("[0-9]", "[0-9]", lead[0] if lead else "")
            patterns.append(f"{words}/{'*/' * depth}{own}*")
    return tuple(dict.fromkeys(patterns))
