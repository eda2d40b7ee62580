"""Turns a query's rows into what a chart shows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from lake.errors import LakeError

TYPES = ("line", "bar", "stacked", "ranking", "heatmap", "figures")
FORMATS = {"number": ",", "money": ",.2f", "percent": ",.1%"}
MAX_ROWS = 5000
MAX_SERIES = 36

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
    time_unit: str | None = None  # the finest step, when the labels are dates

    @property
    def largest(self) -> float:
        return max((abs(float(v)) for each in self.series for v in each.values if v), default=1)

    def for_script(self) -> dict[str, Any]:
        series = [
            {
                "name": each.name,
                "values": [None if value is None else float(value) for value in each.values],
                "texts": each.texts,
            }
            for each in self.series
        ]
        return {
            "type": self.chart.type,
            "format": self.series[0].format,
            "timeUnit": self.time_unit,
            "legend": len(series) > 1 or self.chart.series is not None,
            "labels": self.labels,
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
    keys = list(dict.fromkeys(key for key, _ in cells))
    is_time = bool(keys) and all(isinstance(key, date) for key in keys)
    if is_time:
        keys.sort()
    series = [
        Series(shown, chart.format_of(column), [cells.get((key, name)) for key in keys])
        for name, (shown, column) in names.items()
    ]
    unit = _time_unit(keys) if is_time else None
    return Plot(chart, _heading(columns[0]), [_label(key, unit) for key in keys], series, unit)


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
        names = {name: (_label(name, None), columns[2]) for _, name, _ in triples}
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


def _time_unit(moments: Sequence[date]) -> str:
    if any(isinstance(each, datetime) and each.time() != time() for each in moments):
        return "second"
    return "month" if all(each.day == 1 for each in moments) else "day"


def _label(key: Any, unit: str | None) -> str:
    if unit is None:
        return "(none)" if key is None else str(key)
    return str(key)[: {"month": 7, "day": 10, "second": 26}[unit]].partition("+")[0]


def _heading(column: str) -> str:
    return (column[:1].upper() + column[1:]).replace("_", " ")


def _text(value: Number | None, style: str) -> str:
    if value is None:
        return ""
    if style == "number" and isinstance(value, float):
        return f"{value:,.2f}" if abs(value) >= 1 else f"{value:.3g}"
    return format(value, FORMATS[style])
