"""Opens JSON Lines and JSON arrays. Python parses them, because DuckDB rounds their numbers."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from lake.loading.faults import quoted, refuse
from lake.loading.formats.layouts import Delivery, Layout, Numbered, Opened, write_numbered
from lake.loading.formats.names import check_width
from lake.loading.formats.opening import Opener
from lake.loading.formats.text import Text

MAX_ARRAY_BYTES = 500_000_000  # An array is held in memory. JSON Lines has no limit.
_SPACE = re.compile(r"\s*")
_SURROGATE = re.compile("[\ud800-\udfff]")


class _Number(str):
    """A number, as it was written."""


def open_numbered(opener: Opener, delivery: Delivery, only: Collection[int] = ()) -> Opened:
    text, workspace, names = opener.text(delivery), opener.workspace, opener.names
    keep_raw = opener.keep_raw
    keys: dict[str, int] = {}
    with_strings: set[int] = set()
    path = workspace.new_path()
    longest = write_numbered(path, _rows(text, keys, with_strings, keep_raw))
    if not longest and text.start().startswith("[") and text.table.columns:  # `[]`: no rows
        keys = dict.fromkeys((column.name for column in text.table.columns), 0)
    elif not longest:
        raise refuse(text.path, "the file is empty.", "Export it again, or leave it out.")
    if not keys:
        raise refuse(text.path, "no line holds a JSON object.", "Write one object on each line.")
    fields = [
        name or f"unnamed_{at}" for at, name in enumerate(names.checked(text.path, [*keys]), 1)
    ]
    typed = tuple((name, "") for at, name in enumerate(fields) if at not in with_strings)
    return Opened(delivery, path, Layout("numbered", tuple(fields), typed=typed), longest)


open_quickly = open_numbered


def _rows(
    text: Text, keys: dict[str, int], with_strings: set[int], keep_raw: bool
) -> Iterator[Numbered]:
    """Also notes each key's place, and the places that hold strings."""
    decode = json.JSONDecoder(
        parse_float=_Number, parse_int=_Number, parse_constant=_Number, object_pairs_hook=_object
    ).decode
    for line, raw in (
        _elements(text) if text.start().startswith("[") else enumerate(text.lines(), 1)
    ):
        if not (raw := raw.strip()):
            continue
        try:
            row = decode(raw)
            if not isinstance(row, dict):
                raise ValueError("it is not an object")
            if "\\u" in raw and _SURROGATE.search(_dump(row)):
                raise ValueError("it holds half of a Unicode character")
            if not row.keys() <= keys.keys():
                for key in row:
                    keys.setdefault(key, len(keys))
                check_width(text.path, len(keys), line)
            fields = [row.get(key) for key in keys]
            for at, value in enumerate(fields):
                if type(value) is str:
                    with_strings.add(at)
                elif value is not None and type(value) is not _Number:
                    fields[at] = _dump(value)
        except (ValueError, RecursionError) as error:
            why = error.msg.lower() if isinstance(error, json.JSONDecodeError) else error
            problem = f"{quoted(raw)} is not a JSON Lines row ({why})."
            yield line, raw if keep_raw else "", problem, ()
        else:
            yield line, raw if keep_raw else "", None, fields


def _elements(text: Text) -> Iterator[tuple[int, str]]:
    """The text of each element of an array, with the line that it starts on."""
    if text.local.stat().st_size > MAX_ARRAY_BYTES:
        cause = f"it is a JSON array over the limit of {MAX_ARRAY_BYTES // 10**6} MB."
        raise refuse(text.path, cause, "Export it as JSON Lines, with one object on each line.")
    whole, skim = text.whole().rstrip(), json.JSONDecoder(parse_int=str).raw_decode

    def after_space(at: int) -> int:
        space = _SPACE.match(whole, at)
        return space.end() if space else at

    at, line, counted, mark = after_space(whole.index("[") + 1), 1, 0, ","
    try:
        while mark == "," and whole[at : at + 2] != "]":
            line, counted = line + whole.count("\n", counted, at), at
            end = skim(whole, at)[1]
            yield line, whole[at:end]
            mark = whole[(end := after_space(end)) : end + 1]
            at = after_space(end + 1) if mark == "," else end
        if whole[at:] != "]":
            raise json.JSONDecodeError("Expecting a comma, or ] and the file's end", whole, at)
    except (json.JSONDecodeError, RecursionError) as error:
        cause = f"it is not one whole JSON array ({getattr(error, 'msg', 'too deep').lower()})."
        raise refuse(text.path, cause, "Export it again.", getattr(error, "lineno", line)) from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a key comes twice")
    return members


def _dump(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_dump(key)}:{_dump(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_dump, value)) + "]"
    return value if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)
