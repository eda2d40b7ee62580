"""Says why a value was not read."""

import re

from lake.loading.check import numbers, times
from lake.loading.check.values import Style
from lake.loading.declare import types
from lake.loading.declare.tables import Column, LandingTable
from lake.loading.faults import Fault, quoted

_NULL_WORDS = ("null", "none", "nil", "na", "n/a", "#n/a", "nan", "\\n", "-", "?")
_KINDS = {
    "boolean": "true or false",
    "uuid": "a UUID",
    "json": "JSON",
    "date": "a date",
    "time": "a time of day",
}


def explain(
    table: LandingTable, path: str, line: int | None, column: Column, style: Style, text: str
) -> Fault:
    value = text.strip()
    change = f"change {column.name}'s data_type"
    # --max-rejects must not cover a fault that a setting would settle, or one that may hide rows.
    rejectable = True
    if not value or (column.name in table.never_empty and value in column.spelling.null_values):
        what = "key" if column.is_key else "`order_by` or `replace_by` value"
        return Fault(path, f"the {what} is empty.", "Give each row one.", line, column.name, True)
    if value.lower() in _NULL_WORDS:
        cause, change = f"is not {_kind(column)}", f"list {quoted(value)} under `null_values`"
    elif "\n" in value or "\r" in value:
        cause, rejectable = "spans lines, so a stray quote may be hiding rows", False
    elif types.is_number(column.data_type):
        cause, setting, rejectable = _number(value, column, style)
        change = setting or change
    elif column.data_type in ("date", *types.TIMESTAMPS):
        cause, setting, rejectable = _moment(value, column, style)
        change = setting or change
    else:
        cause = f"is not {_kind(column)}"
    remedy = f"Fix the file, or {change} in {table.declared_in}."
    return Fault(path, f"{quoted(text)} {cause}.", remedy, line, column.name, rejectable)


def _kind(column: Column) -> str:
    if types.is_number(column.data_type):
        return "a number"
    return _KINDS.get(column.data_type, "a timestamp")


def _number(value: str, column: Column, style: Style) -> tuple[str, str | None, bool]:
    setting = "set `decimal_separator` or `thousands_separator`"
    if column.data_type not in types.FLOATS and re.fullmatch(
        numbers.rounded(column.data_type), value
    ):
        cause = "has been rounded, as Excel does to long numbers"
        return cause, f"make {column.name}'s data_type double, if it is an estimate,", True
    if (
        column.is_key
        and numbers.is_whole(column.data_type)
        and re.fullmatch(numbers.LEADING_ZERO, value)
    ):
        return "has a leading zero, and as a number it would merge with another key", None, True
    bare = value.replace(style.currency, "").strip("-+() ")
    if not style.sure and re.fullmatch(numbers.AMBIGUOUS, bare):
        cause = f'is ambiguous: the "{bare[-4]}" may mark decimals or thousands'
        return cause, setting, False
    found = re.fullmatch(numbers.pattern(style.mark, column.spelling.thousands_separator), bare)
    if not found or not (found[2] or found[3]):
        if re.fullmatch(r"[\d.,' ]*\d", bare):
            return f'is not a number with "{style.mark}" before the decimals', setting, True
        return "is not a number", None, True
    if column.data_type in types.FLOATS:
        return f"cannot be held exactly by {column.data_type}", None, True
    fraction = found[3] or ""
    digits = re.sub(r"\D", "", found[2]) + fraction
    places = len(fraction) - int(found[4] or 0) - (len(digits) - len(digits.rstrip("0")))
    scale = (types.digits(column.data_type) or (0, 0))[1]
    if places <= scale:
        return f"is out of range for {column.data_type}", None, True
    return f"has more than {scale} decimals" if scale else "is not a whole number", None, True


def _moment(value: str, column: Column, style: Style) -> tuple[str, str | None, bool]:
    is_date, spelling = column.data_type == "date", column.spelling
    setting = "set `date_format`" + ("" if is_date else " or `timestamp_format`")
    setting += ' (such as "%d/%m/%Y")'
    declared = spelling.date_format if is_date else spelling.timestamp_format
    declared = declared or spelling.date_format or spelling.timestamp_format
    zone = re.search(r"\d ?(?:[AP]M )?(?![AP]M|UTC|GMT)([A-Z]{2,5})\b(?!-)", value)
    if zone and not is_date and zone[1] not in times.zones(spelling) and ":" in value:
        setting = f"""give its offset, as in `time_zones: {{{zone[1]}: "+01:00"}}`,"""
        cause = "has a time zone abbreviation, and those can stand for more than one zone"
        return cause, setting, "%Z" not in (declared or "")
    found = re.match(times.DAY_AND_MONTH, value)
    if not declared and found and style.first is None and min(int(found[1]), int(found[2])) <= 12:
        if max(int(found[1]), int(found[2])) <= 12:
            return "is ambiguous: the day or the month may come first", setting, False
        if re.fullmatch(r"(0?[1-9]|1\d|2[0-8])\D+(0?[1-9]|1\d|2[0-8])\D+\d+", found[0]):
            return "is among dates that put the day first and the month first", setting, False
    if not declared and re.match(r"\d\d?[-/. ]+(\d\d?|[A-Za-z]+)[-/. ]+\d\d\b", value):
        return "is ambiguous: its year has two digits", setting.replace("%Y", "%y"), False
    if is_date and re.search(r"\d:\d\d", value):
        return "has a time of day, which a date cannot hold", None, True
    if re.search(r":\d\d[.,]\d{6}0*[1-9]", value):
        return "is more precise than a microsecond", None, True
    if declared:
        return f"is not {_kind(column)} in the format {quoted(declared)}", setting, True
    return f"is not {_kind(column)}", setting, True
