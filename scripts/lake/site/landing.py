"""How the sources stand: freshness, loads and rejects. Counts and names, never rows."""

import re
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import PureWindowsPath
from typing import Any

import duckdb

from lake.ducklake.connection import Connection
from lake.ducklake.identity import INTERNAL_SCHEMA
from lake.errors import LakeError
from lake.site import charts
from lake.site.artifacts import Artifacts, Json

_LOADS_SHOWN = 60
_REJECTS_SHOWN = 20
_REASONS_SHOWN = 3
_LEDGER = f"datalake.{INTERNAL_SCHEMA}.ledger"
_REJECTS = f"datalake.{INTERNAL_SCHEMA}.rejects"


@dataclass(frozen=True)
class Source:
    node_id: str
    name: str
    status: str  # fresh, late, stale, not landed, empty, unknown or no rule
    rule: str
    rows: int | None
    newest_row: datetime | None
    last_landed: datetime | None


@dataclass(frozen=True)
class Rejects:
    loaded_at: datetime
    table: str
    file: str
    rows: int
    first_line: int | None
    reasons: list[str]


def records(con: Connection, query: str) -> list[tuple[Any, ...]]:
    """Rows from a table of ours that may not have been created yet."""
    try:
        return con.execute(query).fetchall()
    except duckdb.CatalogException:
        return []


def sources(con: Connection, artifacts: Artifacts, now: datetime) -> list[Source]:
    query = f"select lower(table_schema || '.' || table_name), max(loaded_at) from {_LEDGER}"
    landed = dict(records(con, f"{query} group by all"))
    found = []
    for node_id, node in sorted(artifacts.manifest["sources"].items()):
        limits = _limits(node)
        status, newest = _freshness(con, artifacts, node, limits, now)
        stats = artifacts.catalog["sources"].get(node_id, {}).get("stats", {})
        found.append(
            Source(
                node_id=node_id,
                name=f"{node['source_name']}.{node['name']}",
                status=status,
                rule=", ".join(f"{name} after {text}" for name, (text, _) in limits.items()),
                rows=stats.get("row_count", {}).get("value"),
                newest_row=newest,
                last_landed=landed.get(f"{node['schema']}.{node['identifier']}".lower()),
            )
        )
    return found


def last_change(con: Connection) -> datetime | None:
    """When a load last changed a landing table."""
    changed = "rows_added + rows_changed + rows_removed > 0"
    found = records(con, f"select max(loaded_at) from {_LEDGER} where {changed}")
    return found[0][0] if found else None


def loads(con: Connection) -> list[charts.Plot]:
    """A chart of each table's latest loads."""
    outcomes = ["added", "changed", "unchanged", "rejected"]
    found = records(
        con,
        f"""select table_schema || '.' || table_name as name,
            date_trunc('second', loaded_at) as time,
            {", ".join(f"sum(rows_{outcome})" for outcome in outcomes)}
        from {_LEDGER} group by name, time
        qualify row_number() over (partition by name order by time desc) <= {_LOADS_SHOWN}
        order by name, time""",
    )
    by_table: dict[str, list[list[Any]]] = {}
    for name, time, *counts in found:
        # As text, so that each load gets a bar however unevenly they are spaced.
        by_table.setdefault(name, []).append([str(time), *counts])
    return [
        charts.plot(charts.Chart(name, "stacked"), ["load", *outcomes], rows)
        for name, rows in by_table.items()
    ]


def rejects(con: Connection) -> list[Rejects]:
    """The latest files with rejected rows."""
    found = records(
        con,
        f"""select loaded_at, table_schema || '.' || table_name, path, count(*), min(line),
            list(reason)[:1000]
        from {_REJECTS} group by all order by 1 desc, 2, 3 limit {_REJECTS_SHOWN}""",
    )
    return [
        # A Windows path splits at either kind of slash.
        Rejects(time, table, PureWindowsPath(path).name, rows, line, _commonest(reasons))
        for time, table, path, rows, line, reasons in found
    ]


def _commonest(reasons: list[str]) -> list[str]:
    without_values = (re.sub(r"""["'].*["']""", "the value", each, flags=re.S) for each in reasons)
    return [reason for reason, _ in Counter(without_values).most_common(_REASONS_SHOWN)]


def _limits(node: Json) -> dict[str, tuple[str, timedelta]]:
    limits = {}
    for status, key in (("late", "warn_after"), ("stale", "error_after")):
        limit = (node.get("freshness") or {}).get(key) or {}
        count, period = limit.get("count"), limit.get("period")
        if count is not None and period:
            text = f"{count} {period}{'' if count == 1 else 's'}"
            limits[status] = text, timedelta(**{f"{period}s": count})
    return limits


def _freshness(
    con: Connection,
    artifacts: Artifacts,
    node: Json,
    limits: dict[str, tuple[str, timedelta]],
    now: datetime,
) -> tuple[str, datetime | None]:
    """The rule of `dbt source freshness`, which itself stops at a table that has not landed."""
    relation = artifacts.relation(node["unique_id"])
    if relation is None:
        return "not landed" if "landing" in node["meta"] else "unknown", None
    if not node.get("loaded_at_query") and not node.get("loaded_at_field"):
        return "no rule", None
    condition = (node.get("freshness") or {}).get("filter") or "true"
    query = node.get("loaded_at_query") or (
        f"select max({node['loaded_at_field']}) from {relation} where {condition}"
    )
    try:
        sql = artifacts.compile(query, this=relation)
        [(newest,)] = con.execute(f"select ({sql}\n)::timestamp").fetchall()
    except (duckdb.Error, LakeError):
        return "unknown", None
    if newest is None:
        return "empty", None
    passed = [status for status, (_, limit) in limits.items() if now - newest > limit]
    return passed[-1] if passed else "fresh" if limits else "no rule", newest
