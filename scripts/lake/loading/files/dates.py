"""Finds the date in a file's name or folders.

A date is text that sorts, as exact as the name: "2026", "2026-03", "2026-03-04T0930". Since
`01-03-26` can be read in several ways, each function gives one reading for each of DATE_ORDERS.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache

Readings = tuple[str | None, str | None, str | None]  # None where that order gives no date

MONTH_NAME = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_PARTS = {
    "Y": r"(?P<y>199\d|20\d\d)",
    "M": r"(?P<m>\d\d?)",
    "D": r"(?P<d>\d\d?)(?:st|nd|rd|th)?",
    "B": f"(?<![a-z])(?P<m>{MONTH_NAME})(?![a-z])",
    "-": "[-_., ]+",
    "~": "[-_., ]*",
    "T": r"(?:[-_. t]*(?P<t>\d\d[-_.:h]?\d\d(?:[-_.:m]?\d\d)?)(?![-_.\d]* ?[ap]m))?",
}
_HIVE_KEY = re.compile(r"^(year|month|day|hour|date|dt)=")


def _day(year: int, month: int, day: int, time: str | None) -> str | None:
    with suppress(ValueError):
        return date(year, month, day).isoformat() + ("T" + re.sub(r"\D", "", time) if time else "")
    return None


def _same(reading: str | None) -> Readings:
    return reading, reading, reading


def _month(text: str) -> int:
    return int(text) if text.isdigit() else _MONTHS.index(text[:3]) + 1


def _whole_day(found: re.Match[str]) -> Readings:
    return _same(_day(int(found["y"]), _month(found["m"]), int(found["d"]), found["t"]))


def _any_order(found: re.Match[str]) -> Readings:
    (a, b, c), time = (int(found[part]) for part in "abc"), found["t"]
    year = c if c > 99 else 2000 + c
    return _day(year, b, a, time), _day(year, a, b, time), _day(2000 + a, b, c, time)


def _whole_month(found: re.Match[str]) -> Readings:
    day = _day(int(found["y"]), _month(found["m"]), 1, None)
    return _same(day and day[:7])


def _quarter(found: re.Match[str]) -> Readings:
    return _same(f"{found['y']}-{int(found['q']) * 3:02}")


def _week(found: re.Match[str]) -> Readings:
    with suppress(ValueError):
        return _same(date.fromisocalendar(int(found["y"]), int(found["w"]), 7).isoformat())
    return _same(None)


def _epoch(found: re.Match[str]) -> Readings:
    return _same(f"{datetime.fromtimestamp(int(found['s']), UTC):%Y-%m-%dT%H%M%S}")


# The first shape that gives a date is used. Capitals, - and ~ stand for _PARTS.
_SHAPES: list[tuple[str, Callable[[re.Match[str]], Readings]]] = [
    ("Y-M-DT", _whole_day),
    (r"Y(?P<m>\d\d)(?P<d>\d\d)T", _whole_day),
    (r"(?P<a>\d\d?)-(?P<b>\d\d?)-(?P<c>199\d|20\d\d)T", _any_order),
    (r"(?P<a>\d\d)(?P<b>\d\d)(?P<c>199\d|20\d\d)T", _any_order),
    ("D~B~YT", _whole_day),
    ("B~D-YT", _whole_day),
    ("Y~B~DT", _whole_day),
    (r"(?P<s>1[456789]\d{8})(?:\d{3})?(?!\d).*", _epoch),  # Any later number is a random id.
    (r"(?P<a>\d\d)-(?P<b>\d\d)-(?P<c>\d\d)T", _any_order),
    ("Y-M", _whole_month),
    (r"Y(?P<m>\d\d)", _whole_month),
    (r"(?<!q)(?P<m>\d\d)-Y", _whole_month),
    ("B~Y", _whole_month),
    ("Y~B", _whole_month),
    ("Y~q(?P<q>[1234])", _quarter),
    ("q(?P<q>[1234])~Y", _quarter),
    (r"Y~w(?:eek)?~(?P<w>\d\d?)", _week),
    ("Y", lambda found: _same(found["y"])),
]


@lru_cache(1)
def _patterns() -> list[tuple[re.Pattern[str], Callable[[re.Match[str]], Readings]]]:
    table = str.maketrans(_PARTS)
    # Not inside a longer number, nor inside a random id such as `3f2026ab`.
    start, end = r"(?<!\d)(?<!\d[a-f])", r"(?!\d|[a-f]+\d)"
    return [(re.compile(start + shape.translate(table) + end), read) for shape, read in _SHAPES]


def name_date(name: str) -> Readings | None:
    """The last date in a name, which is the end of a range such as `03-01_to_03-07`."""
    name = re.sub(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", "", name.lower())
    for pattern, read in _patterns() if re.search(r"\d\d", name) else ():
        for found in reversed(list(pattern.finditer(name))):
            if any(readings := read(found)):
                return readings
    return None


@lru_cache(1024)
def folder_date(folder: str) -> Readings | None:
    """The nearest dated folder. `2026/03/04` and `year=2026/month=3` each count as one."""
    names = [_HIVE_KEY.sub("", name) for name in folder.lower().split("/")]
    for at in reversed(range(len(names))):
        if re.fullmatch(_PARTS["Y"], names[at]):
            below = re.match(rf"(/(\d\d?|{MONTH_NAME})\b){{0,2}}", "/".join(["", *names[at + 1 :]]))
            return name_date(names[at] + (below[0] if below else "").replace("/", "-"))
        # A lone number in a longer name, as in `project-2024`, says nothing about a delivery.
        if (readings := name_date(names[at])) and len(readings[0] or "dated") > 4:
            return readings
    return None
