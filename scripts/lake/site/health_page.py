"""The tables and charts that the health page shows under the verdict."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any

import duckdb

from lake.ducklake.connection import Connection
from lake.health import deliveries
from lake.health.graph import node_name, table_label
from lake.health.releases import NOT_RUN, PASSED, WARNED
from lake.health.verdict import Verdict
from lake.settings import Settings
from lake.site import charts
from lake.sql.parsing import Relation

_LOADS_SHOWN = 60
_OUTCOMES = ("added", "changed", "unchanged", "rejected")


def health_details(con: Connection, settings: Settings, verdict: Verdict) -> dict[str, Any]:
    order = (WARNED, NOT_RUN, PASSED)
    tests = sorted((order.index(how), node_name(test)) for test, how in verdict.tests.items())
    sources = []
    for each in verdict.freshness:
        relation = Relation.of(*each.source.relation)
        files = verdict.ledger.get(table_label(relation))
        sources.append((each, files[-1].loaded_at if files else None, _row_count(con, relation)))
    return {
        "tests": [(order[rank], name) for rank, name in tests],
        "outcomes": Counter(order[rank] for rank, _ in tests),
        "sources": sources,
        "rejects": deliveries.latest_rejects(con, settings.prod),
        "loads": [_loads(table, files) for table, files in sorted(verdict.ledger.items())],
    }


def _row_count(con: Connection, relation: Relation) -> int | None:
    with suppress(duckdb.CatalogException, duckdb.BinderException):
        return int(con.execute(f"select count(*) from {relation.sql}").fetchall()[0][0])
    return None


def _loads(table: str, files: list[deliveries.LandedFile]) -> charts.Plot:
    rows = [
        [load[0].loaded_at, *(sum(getattr(file, kind) for file in load) for kind in _OUTCOMES)]
        for load in deliveries.by_load(files)[-_LOADS_SHOWN:]
    ]
    plot = charts.plot(charts.Chart(table, "stacked"), ["load", *_OUTCOMES], rows)
    # No time axis, so that each load gets a bar however unevenly they are spaced.
    return replace(plot, scale="sequence", labels=[label[:19] for label in plot.labels])
