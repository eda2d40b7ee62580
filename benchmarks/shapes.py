"""Files of other shapes than the shop's, and the cost of a query in this process."""

import time
from collections.abc import Callable
from pathlib import Path

import duckdb

from harness import Cost, median
from lake.ducklake.connection import Connection
from lake.sql.quoting import literal

_EVENTS = """
    select range as id, 'user ' || hash(range) % 9973 as name,
        ((hash(range, 1) % 100000) * 0.01)::decimal(9, 2) as amount,
        timestamp '2026-01-01' + to_seconds(range) as seen_at
    from range({}, {})
"""


def _write(folder: Path, queries: dict[str, str]) -> Path:
    folder.mkdir()
    with duckdb.connect() as con:
        con.execute("set enable_progress_bar = false")
        for name, query in queries.items():
            con.execute(f"copy ({query}) to {literal(folder / name)} (header)")
    return folder


def _small(folder: Path) -> Path:
    names = {f"events_{n:04}.csv": _EVENTS.format(n * 50, n * 50 + 50) for n in range(2000)}
    return _write(folder, names)


def _wide(folder: Path) -> Path:
    columns = ", ".join(f"hash(range, {n}) % 1000 as c{n}" for n in range(499))
    return _write(folder, {"wide.csv": f"select range as id, {columns} from range(100000)"})


def _long(folder: Path) -> Path:
    return _write(folder, {"events.csv": _EVENTS.format(0, 7_000_000)})


SHAPES: dict[str, Callable[[Path], Path]] = {
    "2,000 files of 50 rows": _small,
    "500 columns, 100,000 rows": _wide,
    "4 columns, 7 million rows": _long,
}


def query_cost(con: Connection, query: str) -> Cost:
    def once() -> Cost:
        started = time.perf_counter()
        con.execute(query).fetchall()
        return Cost(time.perf_counter() - started)

    return median(once() for _ in range(3))
