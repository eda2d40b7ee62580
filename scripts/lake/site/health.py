"""Whether today's data can be trusted: the sources, the published run, and failures since."""

import json
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from lake.ducklake import storage
from lake.ducklake.connection import Connection
from lake.ducklake.identity import INTERNAL_SCHEMA
from lake.records.run_records import FAILED_RUNS, NodeResult, RunRecord
from lake.settings import Settings
from lake.site import landing
from lake.site.artifacts import Artifacts, Json
from lake.site.charts import Plot
from lake.sql.quoting import literals

_FAILURES_SHOWN = 5
_OUTCOMES = {"warn": "warned", None: "not run", "pass": "passed", "no-op": "passed earlier"}
_SOURCE_PROBLEMS = {
    "stale": ("bad", "Stale"),
    "late": ("warn", "Late"),
    "not landed": ("warn", "Not landed yet"),
    "empty": ("warn", "Empty"),
    "unknown": ("warn", "Freshness could not be read"),
}


@dataclass(frozen=True)
class TestResult:
    name: str
    outcome: str
    failures: int | None


@dataclass(frozen=True)
class Health:
    sources: list[landing.Source]
    loads: list[Plot]
    rejects: list[landing.Rejects]
    last_change: datetime | None
    published: RunRecord | None
    tests: list[TestResult]
    failed: list[RunRecord]  # since the published run, newest first

    @property
    def outcomes(self) -> Counter[str]:
        return Counter(test.outcome for test in self.tests)

    @property
    def concerns(self) -> list[tuple[str, str]]:
        """Each reason for doubt with its level, `bad` or `warn`."""
        found = []
        if self.failed:
            found.append(("bad", "A run failed, and nothing has been published since."))
        if self.published is None:
            found.append(("warn", "No run has been published yet."))
        elif self.last_change and self.last_change > self.published.finished_at:
            found.append(("warn", "Data has landed since the published run."))
        for status, (level, text) in _SOURCE_PROBLEMS.items():
            if names := [source.name for source in self.sources if source.status == status]:
                found.append((level, f"{text}: {', '.join(names)}."))
        if count := self.outcomes["warned"]:
            found.append(("warn", f"Tests that warned in the published run: {count}."))
        if count := self.outcomes["not run"]:
            found.append(("warn", f"Tests that were not part of the published run: {count}."))
        if rejected := [load.chart.title for load in self.loads if load.series[-1].values[-1]]:
            found.append(("warn", f"The latest load rejected rows: {', '.join(rejected)}."))
        return sorted(found, key=lambda concern: concern[0])


def health(con: Connection, settings: Settings, artifacts: Artifacts, now: datetime) -> Health:
    published = _published(con)
    return Health(
        sources=landing.sources(con, artifacts, now),
        loads=landing.loads(con),
        rejects=landing.rejects(con),
        last_change=landing.last_change(con),
        published=published,
        tests=_tests(artifacts.manifest, published) if published else [],
        failed=_failed_since(con, settings, artifacts, published),
    )


def _published(con: Connection) -> RunRecord | None:
    query = f"""
        select to_json(runs) from datalake.{INTERNAL_SCHEMA}.runs order by finished_at desc limit 1
    """
    for (text,) in landing.records(con, query):
        run = json.loads(text)
        return RunRecord.from_stored(run | {"results": json.loads(run["results"])})
    return None


def _failed_since(
    con: Connection, settings: Settings, artifacts: Artifacts, published: RunRecord | None
) -> list[RunRecord]:
    folder = f"{settings.prod.data_path}{FAILED_RUNS}/"
    # Their names start with the time.
    names = [file.name for file in storage.list_files(settings, folder)]
    paths = [folder + name for name in names if name.endswith(".json")][-_FAILURES_SHOWN:]
    if not paths:
        return []
    texts = con.execute(f"select content from read_text([{literals(paths)}])").fetchall()
    runs = [RunRecord.from_stored(artifacts.redact(json.loads(text))) for (text,) in texts if text]
    later = [run for run in runs if not published or run.finished_at > published.finished_at]
    return sorted(later, key=lambda run: run.finished_at, reverse=True)


def _record(run: dict[str, Any]) -> RunRecord:
    parsed = {
        "finished_at": datetime.fromisoformat(run["finished_at"]),
        "results": [NodeResult(**result) for result in run["results"]],
    }
    return RunRecord(**(run | parsed))


def _tests(manifest: Json, run: RunRecord) -> list[TestResult]:
    """The tests that the run reported and those that the project has now, doubtful ones first."""
    results = {result.node_id: result for result in run.results}
    tests = []
    for node_id in sorted({*results, *manifest["nodes"]}):
        if node_id.startswith(("test.", "unit_test.")):
            result = results.get(node_id)
            outcome = _OUTCOMES.get(result.status if result else None, "not run")
            failures = result.failures if result else None
            tests.append(TestResult(node_name(node_id), outcome, failures))
    return sorted(tests, key=lambda test: list(_OUTCOMES.values()).index(test.outcome))


def node_name(node_id: str) -> str:
    """`test.shop.unique_orders_id.5f3a` gives `unique_orders_id`."""
    kind, _, *name = node_id.split(".")
    return name[0] if kind == "test" else ".".join(name)
