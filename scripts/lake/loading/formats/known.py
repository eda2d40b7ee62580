"""The list of file formats. No other module asks which format a file has by name."""

from dataclasses import dataclass

from lake.loading.files.file import File


@dataclass(frozen=True)
class Format:
    name: str
    extensions: tuple[str, ...]
    module: str  # Imported when a file is opened, so that a load with nothing new stays quick.
    unit: str = "line"  # what a message counts to say where a fault is
    can_grow: bool = False  # Writers add rows to the end of a file, and leave the rest as it is.
    can_stream: bool = False  # DuckDB reads it in place, so a large file can go straight in.
    is_typed: bool = False  # The writer chose between text and numbers, so "12" is text.
    has_sheets: bool = False  # One file can hold several tables.
    omits_nulls: bool = False  # Writers leave out a column that has no value.


CSV = Format(
    "CSV", ("csv", "tsv", "tab", "psv", "txt"), "csv.delimited", can_grow=True, can_stream=True
)
FORMATS = (
    CSV,
    Format(
        "JSON",
        ("jsonl", "ndjson", "json"),
        "json_rows",
        can_grow=True,
        is_typed=True,
        omits_nulls=True,
    ),
    Format(
        "Excel", ("xlsx", "xlsm", "xlsb", "xls", "ods"), "workbook", unit="row", has_sheets=True
    ),
    Format("Parquet", ("parquet",), "parquet", unit="row", can_stream=True, is_typed=True),
)
_BY_EXTENSION = {extension: each for each in FORMATS for extension in each.extensions}


def is_supported(file: File) -> bool:
    return file.extension in _BY_EXTENSION


def format_of(file: File) -> Format:
    """A file that a `files` pattern names in full is read as CSV, whatever its extension."""
    return _BY_EXTENSION.get(file.extension, CSV)


def format_names() -> str:
    return f"{', '.join(each.name for each in FORMATS)}, each also in gzip or zip"
