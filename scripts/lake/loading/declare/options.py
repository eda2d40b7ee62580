"""Reads and checks the values in a `landing` block."""

import codecs
import re
from typing import Any

from lake.errors import LakeError
from lake.loading.declare.tables import DATE_ORDERS, EPOCHS, Spelling
from lake.project.yaml_files import Node

# The settings that say how to read a file. `lake add-source --set` takes these too.
READING = ("delimiter", "encoding", "quote", "escape", "header", "extra_rows", "sheet")
CHOICES = {
    "changed_file": ("correction", "new_delivery"),
    "file_date_order": DATE_ORDERS,
    "extra_rows": ("keep", "skip"),
}
_DIRECTIVE = re.compile("%(-[dmyHIMS]|[aAbBdmyYHIpMSfgnzZT%])")


class Invalid(LakeError):
    """What is wrong with a declaration. The caller adds where it is."""


def reading_of(options: Node) -> dict[str, Any]:
    """The READING settings, as LandingTable takes them."""
    delimiter, quote, escape = (text(options, name) for name in ("delimiter", "quote", "escape"))
    delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter
    quote = "" if quote == "none" else quote
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise Invalid(f'the delimiter "{delimiter}" must be one character, or the word tab.')
    if quote not in (None, "", '"', "'"):
        raise Invalid("""quote must be '"', "'" or none.""")
    if escape not in (None, "\\", '"'):
        raise Invalid("""escape must be '\\' or '"'.""")
    return {
        "delimiter": delimiter,
        "encoding": _encoding(text(options, "encoding") or "utf-8"),
        "quote": quote,
        "escape": escape if escape == "\\" else None,
        "header": flag(options, "header", default=True),
        "extra_rows": choice(options, "extra_rows"),
        "sheet": text(options, "sheet"),
    }


def choice(options: Node, name: str) -> str | None:
    if (value := text(options, name)) not in (None, *CHOICES[name]):
        raise Invalid(f'{name} is "{value}". Use one of: {", ".join(CHOICES[name])}.')
    return value


def flag(options: Node, name: str, *, default: bool) -> bool:
    if not isinstance(value := options.get(name, default), bool):
        raise Invalid(f"{name} must be true or false.")
    return value


def spelling_of(options: Node) -> Spelling:
    spelling = Spelling(
        date_format=text(options, "date_format"),
        timestamp_format=text(options, "timestamp_format"),
        decimal_separator=text(options, "decimal_separator"),
        thousands_separator=text(options, "thousands_separator"),
        null_values=texts(options, "null_values"),
        time_zones=_time_zones(options.get("time_zones", {})),
    )
    if spelling.decimal_separator not in (None, ".", ","):
        raise Invalid('decimal_separator must be "." or ",".')
    if spelling.thousands_separator not in (None, "", ".", ",", " ", "'", "_"):
        raise Invalid("""thousands_separator must be ",", ".", " ", "'", "_" or "".""")
    if spelling.decimal_separator and spelling.decimal_separator == spelling.thousands_separator:
        raise Invalid("decimal_separator and thousands_separator must differ.")
    moments = None if spelling.timestamp_format in EPOCHS else spelling.timestamp_format
    for pattern in (spelling.date_format, moments):
        if pattern is not None and ("%" not in pattern or "%" in _DIRECTIVE.sub("", pattern)):
            raise Invalid(f'"{pattern}" is not a strptime format, such as "%d/%m/%Y".')
    return spelling


def _time_zones(zones: object) -> tuple[tuple[str, str], ...]:
    if not isinstance(zones, dict) or not all(
        re.fullmatch(r"[A-Z]{2,5} [-+][01]\d:[0-5]\d", f"{name} {offset}")
        for name, offset in zones.items()
    ):
        raise Invalid('time_zones must give offsets in quotes, as in {BST: "+01:00"}.')
    return tuple(zones.items())


def _encoding(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except LookupError:
        raise Invalid(
            f'There is no encoding "{name}". Use a Python name, such as utf-8, cp1252 or utf-16.'
        ) from None


def name_of(value: object, what: str) -> str:
    if not isinstance(value, str) or not value:
        raise Invalid(f"{what} must be text; put it in quotes.")
    if "{{" in value or "{%" in value:
        raise Invalid(f"{what} must be written out: the loader does not render Jinja.")
    return value


def text(options: Node, name: str) -> str | None:
    value = options.get(name)
    if value is not None and not isinstance(value, str):
        raise Invalid(f"{name} must be text; put it in quotes.")
    return value


def texts(options: Node, name: str) -> tuple[str, ...]:
    value = options.get(name)
    values = [] if value is None else value if isinstance(value, list) else [value]
    if not all(isinstance(each, str) for each in values):
        raise Invalid(f"every entry of {name} must be text; put each in quotes.")
    return tuple(values)
