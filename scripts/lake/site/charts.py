"""Turns a query's rows into what a chart shows."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, Literal

from lake.errors import LakeError

TYPES = ("line", "bar", "stacked", "ranking", "heatmap", "figures")
FORMATS = {"number": ",.2f", "money": ",.2f", "percent": ",.1%"}
MAX_ROWS = 5000
MAX_SERIES = 36
MAX_RANKED = 300

NONE, BLANK = "(none)", "(blank)"
_DATE_LENGTHS = {"year": 4, "month": 7, "day": 10, "second": 26}

Number = int | float | Decimal


@dataclass(frozen=True)
class Chart:
    title: str
    type: str
    format: str | dict[str, str] = "number"  # for every series, or by column
    series: str | None = None  # a column whose values each become a series
    description: str = ""
    wide: bool = False

    def format_of(self, name: str) -> str:
        return self.format if isinstance(self.format, str) else self.format.get(name, "number")


@dataclass(frozen=True)
class Series:
    name: str
    format: str
    values: list[Number | None]

    @property
    def texts(self) -> list[str]:
        return [_text(value, self.format) for value in self.values]


@dataclass(frozen=True)
class Plot:
    chart: Chart
    axis: str
    labels: list[str]
    series: list[Series]
    # "names" must each be shown. A "sequence", such as hours, can do with a few of its labels.
    scale: Literal["names", "sequence", "time"] = "names"
    time_unit: str | None = None  # the finest step, when the labels are dates

    @property
    def has_undated_row(self) -> bool:
        """A null has no place on a time axis, so its row is the last, and is told in words."""
        return self.scale == "time" and self.labels[-1] == NONE

    @property
    def largest(self) -> float:
        return max((abs(float(v)) for each in self.series for v in each.values if v), default=1)

    def for_script(self) -> dict[str, Any]:
        drawn = slice(-1 if self.has_undated_row else None)
        series = [
            {
                "name": each.name,
                "format": each.format,
                "values": [None if value is None else float(value) for value in each.values[drawn]],
                "texts": each.texts[drawn],
            }
            for each in self.series
        ]
        return {
            "type": self.chart.type,
            "scale": self.scale,
            "timeUnit": self.time_unit,
            "legend": len(series) > 1 or self.chart.series is not None,
            "labels": self.labels[drawn],
            "series": series,
        }


def plot(chart: Chart, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> Plot:
    """The first column labels the rows and the others hold numbers. Figures have no labels."""
    if len(rows) > MAX_ROWS:
        raise LakeError(f"It returns more than {MAX_ROWS:,} rows. Group them more coarsely.")
    if len(set(columns)) < len(columns):
        raise LakeError("Two of its columns have the same name. Rename one.")
    if isinstance(chart.format, dict) and (unknown := chart.format.keys() - set(columns)):
        raise LakeError(f'It has no column "{min(unknown)}", which `format` names.')
    if chart.type == "figures":
        if len(rows) > 1:
            raise LakeError("Figures take one row, and it returns more.")
        columns, rows = ["", *columns], [["", *row] for row in rows]
    if len(columns) < 2:
        raise LakeError("It needs a column of labels and then a column of numbers.")

    names, cells = _pivot(chart, columns, rows)
    if len(names) > MAX_SERIES:
        raise LakeError(f"It makes {len(names)} series; a chart holds {MAX_SERIES}. Group some.")
    is_ranking = chart.type == "ranking"
    labels, unit = _labels(columns[0], [key for key, _ in cells], sort_dates=not is_ranking)
    if is_ranking and len(labels) > MAX_RANKED:
        raise LakeError(f"A ranking holds {MAX_RANKED} bars. Give the query a `limit`.")
    series = [
        Series(shown, chart.format_of(column), [cells.get((key, name)) for key in labels])
        for name, (shown, column) in names.items()
    ]
    if chart.type in ("stacked", "heatmap") and len({each.format for each in series}) > 1:
        raise LakeError(f"A {chart.type} chart has one scale. Give all its columns one format.")
    found = Plot(chart, _heading(columns[0]), list(labels.values()), series)
    if unit and not is_ranking and len(labels.keys() - {None}) > 1:
        return replace(found, scale="time", time_unit=unit)
    is_sequence = not is_ranking and all(isinstance(key, Number | time | None) for key in labels)
    return replace(found, scale="sequence") if is_sequence else found


def _pivot(
    chart: Chart, columns: Sequence[str], rows: Sequence[Sequence[Any]]
) -> tuple[dict[Any, tuple[str, str]], dict[tuple[Any, Any], Number | None]]:
    """Each series' heading and column, and the number for each label and series."""
    if chart.series is None:
        names = {column: (_heading(column), column) for column in columns[1:]}
        triples = [(row[0], *cell) for row in rows for cell in zip(names, row[1:], strict=True)]
    elif len(columns) == 3 and columns[1] == chart.series:
        triples = [tuple(row) for row in rows]
    else:
        raise LakeError(f"With `series`, select three columns: a label, {chart.series}, a number.")
    if any(isinstance(part, list | dict) for triple in triples for part in triple):
        raise LakeError("It returns a list or a struct. Select plain values.")
    if chart.series is not None:
        shown, _ = _labels(chart.series, [name for _, name, _ in triples], sort_dates=True)
        names = {name: (label, columns[2]) for name, label in shown.items()}
    cells: dict[tuple[Any, Any], Number | None] = {}
    for key, name, value in triples:
        if (key, name) in cells:
            raise LakeError(f"It returns several rows for one {columns[0]}. Group by that column.")
        if not isinstance(value, Number | None):
            raise LakeError(
                f"Its column {names[name][1]} does not hold numbers. Leave it out, or make it the "
                "second of three columns and name it under `series`."
            )
        # DuckDB gives infinity for a division by zero.
        cells[key, name] = value if value is not None and math.isfinite(value) else None
    return names, cells


def _labels(
    column: str, values: Sequence[Any], *, sort_dates: bool
) -> tuple[dict[Any, str], str | None]:
    """The text of each distinct value, in the order to show them; for dates, also their unit."""
    keys = list(dict.fromkeys(values))
    known = [key for key in keys if key is not None]
    if not (known and all(isinstance(key, date) for key in known)):
        return {key: _label(key) for key in keys}, None
    unit = _time_unit(column, known)
    if sort_dates:
        keys = sorted(known) + [None] * (None in keys)
    length = _DATE_LENGTHS[unit]
    return {k: NONE if k is None else str(k)[:length].partition("+")[0] for k in keys}, unit


def _time_unit(column: str, moments: Sequence[date]) -> str:
    """1 January may stand for a day, a month or a year. The column's name or other dates say."""
    if any(isinstance(each, datetime) and each.time() != time() for each in moments):
        return "second"
    fitting = ["day"]
    if all(each.day == 1 for each in moments):
        fitting += ["month", "year"] if all(each.month == 1 for each in moments) else ["month"]
    named = [unit for unit in fitting if unit in re.split(r"[^a-z]+", column.lower())]
    return named[0] if named else fitting[-1] if len(moments) > 1 else "day"


def _label(key: Any) -> str:
    if isinstance(key, float | Decimal):
        return format(Decimal(str(key)), "f")
    return NONE if key is None else str(key) if str(key).strip() else BLANK


def _heading(column: str) -> str:
    return (column[:1].upper() + column[1:]).replace("_", " ")


def _text(value: Number | None, style: str) -> str:
    """Never in exponent form. A small number keeps three digits, so that it does not read as 0."""
    if value is None:
        return ""
    if style == "number" and not isinstance(value, float):
        return format(Decimal(value), "z,f")
    text = format(value, "z" + FORMATS[style])
    is_small = -1 < value < 1 if style == "number" else value and not re.search("[1-9]", text)
    if is_small:
        return format(Decimal(f"{float(value):.3g}"), "z%" if style == "percent" else "zf")
    return text
