"""Repeats the queries that Jinja ran while compiling, to see if it would compile the same SQL."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import duckdb

from lake.ducklake.connection import Connection
from lake.incremental.run.plan import Plan, Probe, digest

# What dbt-duckdb runs to list a relation's columns, and what `existence` runs.
_COLUMNS = re.compile(
    r"""\s*(/\*.*?\*/)?[\s\w,()]*describe\ "(datalake|sandbox)"(\."[^"]+"){2}[\s)]*""",
    re.DOTALL,
)


def probe_of(sql: str, rows: Sequence[Any]) -> Probe:
    return Probe(sql, digest(repr(rows)))


def ask(con: Connection, sql: str) -> Probe:
    """A query that names something absent has an answer too, and leaves the transaction usable."""
    try:
        return probe_of(sql, con.execute(sql).fetchall())
    except (duckdb.BinderException, duckdb.CatalogException):
        return Probe(sql, "absent")


def existence(con: Connection, relation: str) -> Probe:
    """Stands for a look-up in dbt's cache of relations, as by `is_incremental()`."""
    return ask(con, f"describe {relation}")


def all_hold(con: Connection, probes: Iterable[Probe]) -> bool:
    return all(ask(con, probe.sql) == probe for probe in dict.fromkeys(probes))


def asks_only_for_columns(probe: Probe) -> bool:
    """Whether its answer can change only with a commit that alters, makes or drops a relation."""
    return bool(_COLUMNS.fullmatch(probe.sql))


def hold_until_next_commit(con: Connection, plan: Plan) -> bool:
    probes = [probe for node in plan.nodes for probe in node.probes]
    return all(map(asks_only_for_columns, probes)) and all_hold(con, probes)
