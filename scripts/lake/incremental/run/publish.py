"""Commits a run, with its record and its nodes' state, as one snapshot."""

import subprocess
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

from lake.ducklake import transactions
from lake.ducklake.commit import Commit, Kind
from lake.incremental.link import Link
from lake.incremental.refresh.context import Context
from lake.incremental.run import probes
from lake.incremental.run.plan import Plan
from lake.incremental.run.release import Release
from lake.records.run_records import UP_TO_DATE, NodeResult, RunRecord, record_published
from lake.settings import Settings
from lake.upkeep import small_files


def describe_run(
    settings: Settings, run_id: str, command: str, results: list[NodeResult], error: str = ""
) -> RunRecord:
    return RunRecord(
        invocation_id=run_id,
        finished_at=datetime.now(UTC).replace(tzinfo=None),
        author=settings.user,
        git_commit=_git_commit(settings),
        command=command,
        results=results,
        error=error or None,
    )


def publish(
    link: Link,
    run: RunRecord,
    context: Context | None,
    release: Release,
    *,
    plan: Plan | None,
    tests_left_out: Sequence[str],
) -> str:
    """Commits the open transaction, and says where the result is.

    `context` is None for a command that builds no nodes, such as `dbt run-operation`.
    """
    con, lake = link.con, link.lake
    if context:
        context.nodes.save(run.invocation_id)
        if lake.is_prod:
            record_published(con, lake, run)
    details: dict[str, object] = {"invocation_id": run.invocation_id, "git_commit": run.git_commit}
    if tests_left_out:
        details["tests_left_out"] = tests_left_out
    # A command that records no node's state must count as an edit in later builds.
    note = Commit(Kind.BUILD if context else Kind.DBT, _message(run, len(tests_left_out)), details)
    transactions.commit(con, link.settings, lake, note)
    if not lake.is_prod:
        return f"What was built is in sandbox.{lake.name}."
    [(snapshot,)] = con.execute(f"from {lake.alias}.last_committed_snapshot()").fetchall()
    # Only SQLite catalogs use this. There, no load can have committed while this run was open.
    release.run_id = run.invocation_id
    if context and plan and not plan.needs_dbt and context.nodes.is_settled(plan.codes):
        release.is_idle = probes.hold_until_next_commit(con, plan)
    release.has_many_small_files = small_files.is_due(con, lake)
    return f"Published snapshot {snapshot} to prod." if snapshot else "Nothing changed."


def _message(run: RunRecord, tests_left_out: int) -> str:
    statuses = Counter(result.status for result in run.results if result.message != UP_TO_DATE)
    names = {"success": "built", "pass": "tests passed", "warn": "warned"}
    counts = [f"{statuses[status]} {name}" for status, name in names.items() if statuses[status]]
    if tests_left_out:
        counts.append(f"{tests_left_out} tests left out")
    source = f", git {run.git_commit}" if run.git_commit else ""
    return f"{run.command}: {', '.join(counts) or 'done'} (invocation {run.invocation_id}{source})"


def _git_commit(settings: Settings) -> str | None:
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        found = subprocess.run(command, cwd=settings.root, capture_output=True)
    except FileNotFoundError:
        return None
    return found.stdout.decode().strip() or None
