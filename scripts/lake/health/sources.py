"""Whether each source is fresh, by the rule that was deployed with prod's latest release."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

import duckdb

from lake.ducklake.connection import Connection
from lake.health.doubt import Cause, Doubt, Severity, when
from lake.health.graph import Graph, table_label
from lake.records.outline import DeclaredSource
from lake.sql.parsing import Relation
from lake.sql.quoting import ident
from lake.text import counted

NOT_LANDED, EMPTY, UNKNOWN = "not landed", "empty", "unknown"


@dataclass(frozen=True)
class Freshness:
    source: DeclaredSource
    newest_row: datetime | None
    obstacle: str | None = None  # NOT_LANDED, EMPTY or UNKNOWN, if the rule cannot be applied

    @property
    def limits(self) -> dict[str, timedelta]:
        given = {"late": self.source.warn_after, "stale": self.source.error_after}
        limits = {status: limit for status, limit in given.items() if limit is not None}
        return limits if self.source.newest_row else {}

    @property
    def rule(self) -> str:
        return ", ".join(f"{status} after {_span(limit)}" for status, limit in self.limits.items())

    def status_at(self, time: datetime) -> str:
        if self.obstacle or not (self.newest_row and self.limits):
            return self.obstacle or "no rule"
        passed = [
            status for status, limit in self.limits.items() if time - self.newest_row >= limit
        ]
        return passed[-1] if passed else "fresh"


def freshness(con: Connection, source: DeclaredSource) -> Freshness:
    """The rule of `dbt source freshness`, which itself stops at a table that has not landed."""
    relation = ident(*source.relation)
    query = source.newest_row or f"select null from {relation} limit 0"
    query = re.sub(r"\{\{\s*this\s*\}\}", lambda _: relation, query).strip().removesuffix(";")
    try:
        with con.cursor() as own:  # An error would abort the caller's transaction.
            [(newest,)] = own.execute(f"select ({query}\n)::timestamp").fetchall()
    except duckdb.Error as error:
        if isinstance(error, duckdb.CatalogException) and source.landing_mode:
            return Freshness(source, None, NOT_LANDED)
        return Freshness(source, None, UNKNOWN if source.newest_row else None)
    return Freshness(source, newest, EMPTY if source.newest_row and newest is None else None)


def freshness_doubts(state: Freshness, graph: Graph) -> Iterator[Doubt]:
    name, limits = state.source.name, state.limits
    affects = graph.affected_by(table_label(Relation.of(*state.source.relation)))
    remedy = "Find out why no new rows have come, and load them."
    if limits and state.obstacle:
        text = {
            NOT_LANDED: f"Nothing has landed in the source {name}.",
            EMPTY: f"The source {name} is empty.",
            UNKNOWN: f"The freshness of the source {name} could not be read.",
        }[state.obstacle]
        if state.obstacle == UNKNOWN:
            remedy = "Run `dbt source freshness --target prod` to see why."
        yield Doubt(Cause.LATE, name, Severity.WARNING, text, remedy, affects)
    elif state.newest_row:
        starts = {status: state.newest_row + limit for status, limit in limits.items()}
        for status, limit in limits.items():
            text = f"The source {name} is {status}: it has no row from the last {_span(limit)}."
            text += f" Its newest is from {when(state.newest_row)}."
            is_late = status == "late"
            severity = Severity.WARNING if is_late else Severity.ERROR
            until = starts.get("stale") if is_late else None
            # One cause for both, so that going from late to stale does not clear a problem.
            yield Doubt(Cause.LATE, name, severity, text, remedy, affects, starts[status], until)


def _span(limit: timedelta) -> str:
    minutes = int(limit.total_seconds() // 60)
    size, unit = next(
        each for each in ((1440, "day"), (60, "hour"), (1, "minute")) if minutes % each[0] == 0
    )
    return counted(minutes // size, unit)
