"""A day's run without dbt: when only rows have changed, the SQL that dbt compiled still holds."""

import logging
import time
import uuid
from collections.abc import Mapping
from dataclasses import replace

import duckdb

from lake.ducklake import transactions
from lake.ducklake.locks import writer_turn
from lake.ducklake.receipts import Receipt
from lake.errors import LakeError
from lake.incremental.data_tests import shortcuts
from lake.incremental.data_tests.view_copies import over_copies
from lake.incremental.link import Link
from lake.incremental.refresh.context import Context
from lake.incremental.run.publish import describe_run, publish
from lake.incremental.run.selection import NOTHING_TO_DO, Plan, PlanFile
from lake.incremental.run.steps import choose_step, needs_dbt, run_refresh
from lake.incremental.staleness.node_state import NodeState
from lake.incremental.staleness.timeline import Level
from lake.incremental.step import Method
from lake.records.run_records import UP_TO_DATE, NodeResult

log = logging.getLogger(__name__)


def without_dbt(link: Link, plan: PlanFile, receipt: Receipt) -> str | None:
    """Does the whole build and says how it went, if no code and no table's shape has changed."""
    with duckdb.connect() as con:
        link.connect(con)
        con.execute("begin")
        context = Context(link)
        known = plan.read(context.changes.existing)
        stale = known and _stale_nodes(context, known.codes)
        con.execute("rollback")
        if stale == []:
            receipt.write(NOTHING_TO_DO)
            return NOTHING_TO_DO
        if not (known and stale and known.can_replay):
            return None
        with writer_turn(link.settings, link.lake, "build"):
            try:
                link.reopen_to_write()
                return _replay(link, known)
            finally:
                con.close()  # Before the turn ends: a duckdb catalog is locked until then.


def _stale_nodes(context: Context, codes: Mapping[str, str]) -> list[NodeState] | None:
    """The nodes that may have to run, or None if any needs dbt. It uses up the context."""
    stale = []
    for node_id, code in codes.items():
        level = context.nodes.staleness(node_id, code).level
        if level == Level.NONE:
            continue
        if needs_dbt(context, node_id, level):
            return None
        stale.append(state := context.nodes.states[node_id])
        if state.relation:
            context.wrote(state.relation, Level.ROWS)
    return stale


def _replay(link: Link, plan: Plan) -> str | None:
    """Runs the stale nodes and publishes. None means that nothing was done, and dbt should run."""
    # Only the lake's files are read here, and they never change. DuckDB would ask S3 for each scan.
    link.con.execute("set global validate_external_file_cache = 'NO_VALIDATION'")
    link.con.execute("begin")
    try:
        context = Context(link)
        try:
            results = [_run(context, node_id, code) for node_id, code in plan.codes.items()]
        except (duckdb.Error, LakeError):
            log.info("That did not go through. Starting dbt, for its full report.")
            return None
        done = [result for result in results if result.status != "no-op"]
        log.info("%d ran, %d were up to date.", len(done), len(results) - len(done))
        if all(result.status == "warn" for result in done):
            return NOTHING_TO_DO
        run = describe_run(link.settings, str(uuid.uuid4()), "lake build", results)
        return publish(link, run, context, plan=plan)
    finally:
        transactions.roll_back(link.con)


def _run(context: Context, node_id: str, code: str) -> NodeResult:
    started, step = time.perf_counter(), choose_step(context, node_id, code)
    if step.method == Method.SKIP:
        return NodeResult(node_id, "no-op", UP_TO_DATE, None, 0)
    if step.method == Method.WITH_DBT:
        raise LakeError("Another writer has changed more than rows.")
    state = context.nodes.states[node_id]
    recipe, failures = state.recipe, None
    if recipe.kind == "table":
        status, message = "success", run_refresh(context, node_id, step)
    else:
        failures = _failures(context, state)
        if failures and not recipe.only_warns:
            raise LakeError(f"The test {recipe.name} fails.")
        status, message = ("warn", f"{failures} rows") if failures else ("pass", "")
    context.nodes.finished(replace(state, warned=bool(failures)))
    seconds = round(time.perf_counter() - started, 3)
    label = {"success": "OK", "pass": "PASS", "warn": "WARN"}[status]
    log.info("%-4s %5.2fs  %s", label, seconds, f"{recipe.name}  {message}".rstrip())
    return NodeResult(node_id, status, message, failures, seconds)


def _failures(context: Context, test: NodeState) -> int:
    if shortcuts.passes(context, test.node_id, test.recipe, only_rows_changed=True):
        return 0
    whole = over_copies(context, test.recipe.sql)
    [(count,)] = context.con.execute(f"select count(*) from (\n{whole}\n)").fetchall()
    return int(count)
