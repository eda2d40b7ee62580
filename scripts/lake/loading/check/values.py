"""SQL that turns a field's text into its column's type, and gives null where that is not exact."""

from dataclasses import dataclass, replace

from lake.loading.check import numbers, times
from lake.loading.declare import types
from lake.loading.declare.tables import EPOCHS, FALSE, TRUE, Column, Spelling
from lake.sql.quoting import literals


@dataclass(frozen=True)
class Style:
    """How one file writes one column, according to the declaration or the file's own values."""

    mark: str = "."  # the decimal separator
    sure: bool = False  # whether the mark is known, so that 1.200 can be read
    currency: str = ""
    first: str | None = None  # whether the "day" or the "month" comes first in 03/04/2026


def natively_typed(column: Column) -> Column:
    """For a field that the file holds as a number or time. DuckDB spelled it, not the sender."""
    declared = column.spelling.timestamp_format
    epoch = declared if declared in EPOCHS else None
    return replace(
        column, spelling=Spelling(None, epoch, decimal_separator=".", thousands_separator="")
    )


def without_nulls(field: str, column: Column, is_csv: bool) -> str:
    """The field's text, or null if it stands for no value."""
    if is_csv and column.data_type == "varchar":
        # The usual text is under `else`, where DuckDB passes it on without a copy.
        field = f"""case when {field} = '' then null
            when {field} like '="%"' then nullif({_without_formula(field)}, '') else {field} end"""
    if column.spelling.null_values:
        listed = literals(value.strip() for value in column.spelling.null_values)
        field = f"case when trim({field}) not in ({listed}) then {field} end"
    return field


def _without_formula(text: str) -> str:
    """Exports write 0012 as `="0012"`, so that Excel will keep its zeros."""
    return rf"""regexp_replace({text}, '^="([^"]*)"$', '\1')"""


def is_empty(text: str) -> str:
    return f"case when {text} >= '!' then false else coalesce({_trimmed(text)}, '') = '' end"


def usual(text: str, column: Column, style: Style) -> str:
    """Reads the type's usual spelling quickly, and no other."""
    data_type, spelling = column.data_type, column.spelling
    if types.is_number(data_type):
        if style.mark == "," and data_type not in types.INTEGERS:
            return f"null::{data_type}"
        return numbers.usual(text, data_type, style.sure)
    if data_type in ("date", "time", *types.TIMESTAMPS):
        is_declared = data_type != "time" and (spelling.date_format or spelling.timestamp_format)
        return f"null::{data_type}" if is_declared else times.usual(text, data_type)
    if data_type == "boolean":
        return f"""case when lower({text}) in ({literals(TRUE)}) then true
            when lower({text}) in ({literals(FALSE)}) then false end"""
    if data_type == "json":
        return f"case when json_valid({text}) then {text}::json end"
    return text if data_type == "varchar" else f"try_cast({text} as {data_type})"


def any_spelling(text: str, column: Column, style: Style) -> str:
    data_type, spelling, text = column.data_type, column.spelling, _without_formula(_trimmed(text))
    if types.is_number(data_type):
        bare = numbers.bare(text, style.currency)
        separator = spelling.thousands_separator
        value = numbers.any_spelling(bare, data_type, style.mark, separator, style.sure)
        if data_type in types.FLOATS:
            return value
        is_changed = numbers.matches(text, numbers.rounded(data_type))
        if column.is_key and numbers.is_whole(data_type):
            is_changed += f" or {numbers.matches(text, numbers.LEADING_ZERO)}"
        return f"case when not ({is_changed}) then {value} end"
    if data_type in ("date", "time", *types.TIMESTAMPS):
        return times.any_spelling(text, data_type, spelling, style.first)
    return usual(text, column, style)


def converted(
    text: str, column: Column, style: Style, *, thorough: bool = True, otherwise: str = "null"
) -> str:
    """The value of `text`, null if that is empty, or `otherwise` if it cannot be read."""
    if column.data_type == "varchar":
        return text
    rest = f"coalesce({any_spelling(text, column, style)}, {otherwise})" if thorough else otherwise
    rest = f"case when {is_empty(text)} then null else {rest} end"
    return f"coalesce({usual(text, column, style)}, {rest})"


def _trimmed(text: str) -> str:
    return rf"regexp_replace({text}, '^[\s\pZ]+|[\s\pZ]+$', '', 'g')"
