"""A day's run without dbt: when only rows have changed, the SQL that dbt compiled still holds."""

import logging
import time
import uuid
from dataclasses import replace

import duckdb

from lake.ducklake import transactions
from lake.ducklake.locks import writer_turn
from lake.errors import LakeError
from lake.incremental.data_tests import shortcuts
from lake.incremental.data_tests.view_copies import over_copies
from lake.incremental.link import Link
from lake.incremental.refresh.context import Context
from lake.incremental.run import probes
from lake.incremental.run.borrow import Borrow
from lake.incremental.run.lender import Lender
from lake.incremental.run.plan import NOTHING_TO_DO, NeedsDbt, Plan, PlannedNode
from lake.incremental.run.publish import describe_run, publish
from lake.incremental.run.release import Release
from lake.incremental.run.steps import choose_step, needs_dbt, run_refresh
from lake.incremental.staleness.node_state import NodeState
from lake.incremental.staleness.timeline import Level
from lake.incremental.step import Method
from lake.records.run_records import UP_TO_DATE, NodeResult, has_open_failures
from lake.sql.parsing import Relation

log = logging.getLogger(__name__)


def without_dbt(link: Link, plan: Plan, release: Release) -> str:
    """Does the whole build, and says how it went. If it raises NeedsDbt, it has changed nothing."""
    with duckdb.connect() as con:
        try:
            link.connect(con)
        except duckdb.Error:
            if not (plan.profile.extensions or plan.profile.settings):
                raise
            raise NeedsDbt("the profile's extensions or settings need it") from None
        if link.lake.is_prod and has_open_failures(link.settings, con):
            raise NeedsDbt("an earlier build failed")
        con.execute("begin")
        if _is_up_to_date(Context(link), plan, release):
            return NOTHING_TO_DO
        con.execute("rollback")
        with writer_turn(link.settings, link.lake, "build"):
            try:
                link.reopen_to_write()
                return _replay(link, plan, release)
            finally:
                con.close()  # Before the write lock goes: a duckdb catalog is locked until then.


def _is_up_to_date(context: Context, plan: Plan, release: Release) -> bool:
    """Looks ahead without the write lock. The context cannot be used for a run afterwards."""
    _check_inputs(context, plan)
    is_up_to_date = True
    for node_id, code in plan.codes.items():
        level, reason = context.nodes.staleness(node_id, code)
        if level == Level.NONE:
            continue
        if needs_dbt(context, node_id, level):
            raise NeedsDbt(f"{_name(node_id)} must run ({reason})")
        is_up_to_date = False
        if relation := context.nodes.states[node_id].relation:
            context.wrote(relation, Level.ROWS)
    if is_up_to_date:
        _check_probes(context, *plan.nodes, of_columns=True)
        _check_probes(context, *plan.nodes, of_columns=False)
        asked = (probe for node in plan.nodes for probe in node.probes)
        release.is_idle = all(map(probes.asks_only_for_columns, asked))
    return is_up_to_date


def _check_inputs(context: Context, plan: Plan) -> None:
    """Each source must mean the same table, and prod must still have what a sandbox took."""
    for name, existed in plan.sources.items():
        if (Relation(*name) in context.changes.existing) != existed:
            raise NeedsDbt(f"the source table {'.'.join(name)} has come or gone")
    if borrowed := {node.node_id: node.as_in_prod for node in plan.nodes if node.as_in_prod}:
        lender = Lender(context.link, Borrow.CURRENT)
        for node_id, logic in borrowed.items():
            if lender.counterpart(node_id, logic) is None:
                raise NeedsDbt(f"{_name(node_id)} is no longer as in prod")


def _check_probes(context: Context, *nodes: PlannedNode, of_columns: bool) -> None:
    """Columns need checking only once, since a run without dbt changes none. Rows it changes."""
    asked = {
        probe: node.node_id
        for node in nodes
        for probe in node.probes
        if probes.asks_only_for_columns(probe) == of_columns
    }
    for probe, node_id in asked.items():
        try:
            holds = probes.all_hold(context.con, [probe])
        except duckdb.Error:
            holds = False
        if not holds:
            raise NeedsDbt(f"a query in the Jinja of {_name(node_id)} has another answer")


def _replay(link: Link, plan: Plan, release: Release) -> str:
    """Runs the stale nodes, and publishes."""
    # Only the lake's files are read here, and they never change. DuckDB would ask S3 for each scan.
    link.con.execute("set global validate_external_file_cache = 'NO_VALIDATION'")
    link.con.execute("begin")
    try:
        context, results = Context(link), []
        _check_inputs(context, plan)
        _check_probes(context, *plan.nodes, of_columns=True)
        for node in plan.nodes:
            _check_probes(context, node, of_columns=False)
            try:
                results += [_run(context, node.node_id, node.code)] if node.code else []
            except (duckdb.Error, LakeError) as error:
                reason = f"{_name(node.node_id)} did not go through without it"
                whole = node.node_id if isinstance(error, duckdb.Error) else None
                raise NeedsDbt(reason, run_whole=whole) from None
        done = [result for result in results if result.status != "no-op"]
        log.info("%d ran, %d were up to date.", len(done), len(results) - len(done))
        for warning in plan.warnings:
            log.warning(warning)
        if all(result.status == "warn" for result in done):
            return NOTHING_TO_DO
        run = describe_run(link.settings, str(uuid.uuid4()), "lake build", results)
        return publish(link, run, context, release, plan=plan, tests_left_out=plan.tests_left_out)
    finally:
        transactions.roll_back(link.con)


def _name(node_id: str) -> str:
    return node_id.split(".")[2]


def _run(context: Context, node_id: str, code: str) -> NodeResult:
    started, step = time.perf_counter(), choose_step(context, node_id, code)
    if step.method == Method.SKIP:
        return NodeResult(node_id, "no-op", UP_TO_DATE, None, 0)
    if step.method == Method.WITH_DBT:
        raise NeedsDbt(f"{_name(node_id)} must run ({step.reason})")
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
