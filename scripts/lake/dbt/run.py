"""One dbt command that writes. On prod it is one transaction; a sandbox keeps each good node."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import duckdb
from dbt.artifacts.schemas.results import NodeStatus, RunStatus
from dbt_common.invocation import get_invocation_id

from lake.dbt import external, patches, planning, reporting
from lake.dbt.borrower import Borrower
from lake.dbt.graph import builds_relation, is_test, runnable_nodes
from lake.dbt.nodes import Nodes
from lake.dbt.observer import Observer
from lake.dbt.owed_tests import OwedTests, owed_tests, run_tests
from lake.dbt.project_record import record_project, untested_marts
from lake.dbt.reporting import as_dbt_errors, result_for
from lake.dbt.request import Request
from lake.dbt.sources import Sources
from lake.dbt.stored_failures import StoredFailures
from lake.ducklake import transactions
from lake.errors import LakeError
from lake.incremental.link import Link
from lake.incremental.profile import Profile
from lake.incremental.refresh.context import Context
from lake.incremental.run.borrow import Borrow
from lake.incremental.run.plan import NOTHING_TO_DO, Plan
from lake.incremental.run.publish import describe_run, publish
from lake.incremental.step import Method
from lake.records import run_records
from lake.text import counted

BUILDS = ("build", "run", "seed", "snapshot")

log = logging.getLogger(__name__)


class Run:
    def __init__(
        self,
        link: Link,
        task: Any,
        flags: Any,
        request: Request,
        observer: Observer,
        sources: Sources,
    ) -> None:
        self._link, self._task, self._flags, self._request = link, task, flags, request
        self._observer, self._sources, self._con = observer, sources, link.con
        self._results: list[Any] = []
        self._problems: list[str] = []  # for the end of the log
        self._stored_failures = StoredFailures(link)
        self._owed = OwedTests()
        self._external: list[Any] = []
        self._is_aborted = self._is_finished = self._hooks_wrote = False
        self._outcome: str | None = None
        self._nodes: Nodes | None = None
        self._borrower: Borrower | None = None
        if link.lake.is_prod:
            self._con.execute("begin")
        if flags.WHICH in BUILDS:
            self._nodes = Nodes(Context(link), task, flags, observer)
            self._nodes.run_whole = request.run_whole
        if self._nodes and request.borrow != Borrow.NOTHING and not self._nodes.forcing_flag:
            self._borrower = Borrower(self._nodes, task, request.borrow)
            patches.extend_selection(task, self._borrower.with_needed_parents)

    def run_task(self, with_dbt: Callable[[], Any]) -> Any:
        task, error = self._task, None
        try:
            if self._flags.WHICH == "run-operation":
                result = with_dbt()
                self.finish(task.interpret_results(result))
                return result
            patches.around(task, "before_run", self._before_nodes)
            patches.around(task, "after_run", self._after_nodes)
            patches.show_only_loaded_seeds(task)
            result = with_dbt()
            if not self._is_finished:  # dbt takes neither of those steps if nothing is selected.
                self._outcome, self._request.release.succeeded = "Nothing was selected.", True
            return result
        except BaseException as raised:
            error = raised
            raise
        finally:
            self._close(error)

    def run_node(self, runner: Any, with_dbt: Callable[[], Any]) -> Any:
        node, nodes = runner.node, self._nodes
        # Once an error has ended prod's transaction, later errors would only echo it.
        runner.skip |= self._is_aborted
        is_tracked = builds_relation(node) or is_test(node) or node.is_ephemeral_model
        if nodes and is_tracked and not runner.skip:
            patches.intercept(runner, nodes.compile, self._pass_over, self._execute)
        result = with_dbt()
        self._results.append(result)
        if result.status in (NodeStatus.Error, NodeStatus.PartialSuccess):
            self._commit_views()
        elif node.resource_type == "test" and result.status in ("pass", "warn", "fail"):
            self._keep_rows(result)
        if self._link.lake.is_prod and result.status not in (NodeStatus.Success, NodeStatus.NoOp):
            self._is_aborted = self._link.is_aborted()
        has_run = not (runner.skip or node.is_ephemeral_model or result.status == NodeStatus.NoOp)
        if nodes and is_tracked and has_run and not self._is_aborted:
            nodes.finished(node, result)
        return result

    def finish(self, succeeded: bool) -> None:
        """Publishes a run that succeeded. A sandbox also keeps the good part of a failed one."""
        link, nodes, request = self._link, self._nodes, self._request
        self._is_finished = True
        if link.lake.is_prod and not succeeded:
            return
        if not link.lake.is_prod:
            self._con.execute("begin")
        changed = nodes is None or record_project(nodes, self._task, succeeded=succeeded)
        plan = self._plan(nodes) if nodes and request.plan_file and succeeded else None
        has_news = changed or self._hooks_wrote or (nodes and nodes.learned_something)
        if has_news or not request.plan_file:
            self._outcome = publish(
                link,
                self._record(),
                nodes.context if nodes else None,
                request.release,
                plan=plan,
                tests_left_out=self._owed.left_out,
            )
        else:
            self._con.execute("rollback")
            self._outcome = NOTHING_TO_DO if succeeded else None
        if plan and request.plan_file:
            request.plan_file.write(plan)
        request.release.succeeded = succeeded
        self._report_success()

    def _before_nodes(self, before_run: Callable[..., Any], adapter: Any, selected: Any) -> Any:
        for node in runnable_nodes(self._task.manifest).values():
            is_written = node.unique_id in selected and getattr(node, "is_relational", False)
            if is_written and node.database.lower() != self._link.lake.alias:
                raise LakeError(
                    f'{node.name} has the database "{node.database}", but this target writes only '
                    f'"{self._link.lake.alias}". Remove that config. Nothing was built.'
                )
        self._external = [
            m for m in external.as_tables(self._task.manifest) if m.unique_id in selected
        ]
        status = before_run(adapter, selected)
        self._note_hook_writes()
        self._is_aborted = self._link.is_aborted()
        return status

    def _after_nodes(self, after_run: Callable[..., Any], adapter: Any, results: Any) -> None:
        """It publishes here, so that dbt does not report success for a commit that then fails."""
        task, nodes = self._task, self._nodes
        self._commit_views()
        if nodes and self._link.lake.is_prod and task.interpret_results(task.node_results):
            ran = {result.node.unique_id for result in self._results}
            self._owed = owed_tests(task, self._flags, ran, nodes.context.changes.existing)
            run_tests(task, self._owed.to_run)
        if not self._is_aborted:
            after_run(adapter, results)
            self._note_hook_writes()
        with as_dbt_errors(self._link.settings):
            # A stale source is no reason to lose what the hooks wrote, and is no failed build.
            is_freshness = self._flags.WHICH == "freshness" and not self._is_aborted
            self.finish(is_freshness or task.interpret_results(task.node_results))

    def _note_hook_writes(self) -> None:
        writes = self._observer.take_hook_writes()
        # Without hooks, it is only dbt's own `create schema if not exists`.
        has_hooks = any(r.node.resource_type == "operation" for r in self._task.node_results)
        self._hooks_wrote |= has_hooks and bool(writes)
        if self._nodes:
            self._nodes.record_side_writes(writes)

    def _pass_over(self, node: Any) -> Any:
        """The result of a compiled node that need not run or be logged, or else None."""
        nodes, borrower = self._nodes, self._borrower
        assert nodes is not None
        self._hooks_wrote |= bool(nodes.compiled[node.unique_id].usage.writes)
        if borrower and (prods := borrower.counterpart(node)):
            with as_dbt_errors(self._link.settings):
                borrower.take(node, prods)
            return result_for(node, RunStatus.NoOp, Method.AS_IN_PROD.value)
        may_skip = self._request.plan_file or any(node is test for test in self._owed.to_run)
        if may_skip and nodes.is_up_to_date(node):
            return result_for(node, RunStatus.NoOp, run_records.UP_TO_DATE)
        return None

    def _execute(self, node: Any, with_dbt: Callable[[], Any]) -> Any:
        nodes = self._nodes
        assert nodes is not None
        with as_dbt_errors(self._link.settings):
            if self._link.lake.is_prod:
                return nodes.execute(node, with_dbt)
            self._commit_views()
            self._con.execute("begin")
            cache = nodes.context.cache.copy()
            try:
                result = nodes.execute(node, with_dbt)
                if result.status in (NodeStatus.Error, NodeStatus.PartialSuccess):
                    raise LakeError("A batch failed; see above. None of the batches was kept.")
                self._con.execute("commit")
            except BaseException:
                transactions.roll_back(self._con)
                nodes.context.cache = cache  # The rollback has dropped what the node added.
                raise
            return result

    def _commit_views(self) -> None:
        if self._borrower:
            self._borrower.views.commit()

    def _keep_rows(self, result: Any) -> None:
        link = self._link
        if link.lake.is_prod and result.node.is_relational:
            self._stored_failures.copy(result.node)
        if result.status == NodeStatus.Fail:
            self._problems.append(reporting.failing_rows(self._con, link.settings, result.node))

    def _warnings(self) -> list[str]:
        is_prod = self._link.lake.is_prod
        return [*self._owed.warnings(), *(untested_marts(self._task.manifest) if is_prod else [])]

    def _report_success(self) -> None:
        link = self._link
        if self._borrower and (taken := self._borrower.taken):
            tests = [*taken.values()].count(None)
            models = len(taken) - tests
            log.info(f"As in prod: {counted(models, 'model')} and {counted(tests, 'test')}.")
        for warning in self._warnings() if self._nodes else []:
            log.warning(warning)
        if link.lake.is_prod and self._flags.WHICH in (*BUILDS, "test"):
            results, known = self._record().results, runnable_nodes(self._task.manifest)
            run_records.record_success(link.settings, results, known, self._con)
        if link.lake.is_prod and self._nodes:
            external.write_files(self._task, self._external)

    def _plan(self, nodes: Nodes) -> Plan:
        task, taken = self._task, self._borrower.taken if self._borrower else {}
        needs_dbt = planning.why_dbt_is_needed(task, self._flags, nodes)
        if self._external and self._link.lake.is_prod:
            needs_dbt = f"{self._external[0].name} is an external model"
        if self._request.borrow == Borrow.UNCHANGED:
            needs_dbt = "the build is slim"
        return Plan(
            nodes=planning.planned_nodes(nodes, taken),
            places=planning.places_read(task.config, self._flags),
            env_vars=sorted(planning.env_vars_read(task) | self._observer.env_vars),
            sources=self._sources.looked_for,
            profile=Profile() if needs_dbt else self._link.profile,  # It may hold secrets.
            tests_left_out=self._owed.left_out,
            warnings=self._warnings(),
            needs_dbt=needs_dbt,
        )

    def _close(self, error: BaseException | None) -> None:
        """Undoes whatever was not published, and says how things stand."""
        link = self._link
        transactions.roll_back(self._con)
        failed = (result.node for result in self._results if result.status == NodeStatus.Error)
        notes: list[str | None] = [*self._problems]
        is_unpublished = self._outcome is None and link.lake.is_prod
        if is_unpublished:
            run_records.record_failed(link.settings, self._record(error), self._con)
        # The catalog or the storage may be the very thing that failed.
        with suppress(duckdb.Error, LakeError, OSError):
            notes.append(self._sources.advice(failed))
            notes.append(self._stored_failures.commit() if is_unpublished else None)
        reporting.conclude(link.lake, [note for note in notes if note], self._outcome)

    def _record(self, error: BaseException | None = None) -> run_records.RunRecord:
        hooks = getattr(self._task, "node_results", [])
        failed_hooks = [r for r in hooks if r.thread_id == "main" and r.status == NodeStatus.Error]
        results = [
            run_records.NodeResult(
                node_id=result.node.unique_id,
                status=str(result.status),
                message=run_records.without_values(result.message or ""),
                failures=result.failures,
                seconds=round(result.execution_time, 3),
            )
            for result in (*self._results, *failed_hooks)
            if not result.node.is_ephemeral_model or result.status == NodeStatus.Error
        ]
        cause = "Interrupted" if isinstance(error, KeyboardInterrupt) else str(error or "")
        return describe_run(
            self._link.settings,
            get_invocation_id(),
            f"dbt {self._flags.WHICH}",
            results,
            run_records.without_values(cause),
        )
