"""One dbt command that writes. On prod it is one transaction; a sandbox keeps each good node."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from dbt.artifacts.schemas.results import NodeStatus, RunStatus
from dbt_common.invocation import get_invocation_id

from lake.dbt import reporting
from lake.dbt.code import Code
from lake.dbt.nodes import Nodes, result_for
from lake.ducklake import transactions
from lake.incremental.link import Link
from lake.incremental.refresh.context import Context
from lake.incremental.run.publish import describe_run, publish
from lake.incremental.run.selection import NOTHING_TO_DO, Plan, PlanFile, digest
from lake.records import run_records
from lake.sql.parsing import Relation

_BUILDS = ("build", "run", "seed", "snapshot")


class Run:
    """With a `plan`, it passes over nodes that are up to date, tests included.

    `staged` has a hidden table, with the new rows, for each table that Spark has built.
    """

    def __init__(
        self,
        link: Link,
        task: Any,
        flags: Any,
        plan: PlanFile | None = None,
        staged: Mapping[Relation, Relation] | None = None,
    ) -> None:
        self._plan_file = plan
        self._link = link
        self._task = task
        self._flags = flags
        self._con = link.con
        self._results: list[Any] = []
        self._failing_rows: list[str] = []
        self._doomed = False
        self._outcome: str | None = None
        self._nodes: Nodes | None = None
        if link.lake.is_prod:
            self._con.execute("begin")
        if flags.WHICH in _BUILDS:
            context = Context(link)
            self._nodes = Nodes(
                context, Code(task.manifest, task.config), flags, dict(staged or {})
            )

    def run_node(self, runner: Any, with_dbt: Callable[[], Any]) -> Any:
        node, nodes = runner.node, self._nodes
        # After an SQL error nothing will be published, and later errors would only echo it.
        runner.skip |= self._doomed
        if runner.skip or nodes is None or node.unique_id not in nodes.code.hashes:
            result = with_dbt()
        elif self._plan_file and nodes.is_up_to_date(node):
            result = result_for(node, RunStatus.NoOp, run_records.UP_TO_DATE)
        else:
            result = self._build_node(runner, nodes, with_dbt)
        if result.status == NodeStatus.Error:
            self._doomed = self._link.lake.is_prod
        if result.status == NodeStatus.Fail and node.resource_type == "test":
            self._failing_rows.append(reporting.failing_rows(self._con, result.node))
        self._results.append(result)
        return result

    def finish(self, succeeded: bool) -> None:
        """Publishes a run that succeeded. A sandbox also keeps the good part of a failed one."""
        lake, nodes = self._link.lake, self._nodes
        if lake.is_prod and not succeeded:
            return
        new_code, plan = self._new_manifest(), None
        if nodes and self._plan_file:
            if succeeded and self._selection_is_repeatable():
                self._plan_file.write(nodes.context.changes.existing, plan := self._plan(nodes))
            if not (new_code or nodes.learned_something):
                self._outcome = NOTHING_TO_DO if succeeded else None
                return
        if not lake.is_prod:
            self._con.execute("begin")
        if new_code:
            manifest = self._task.manifest.writable_manifest().to_dict(context={"artifact": True})
            run_records.save_manifest(self._con, lake, new_code, json.dumps(manifest, default=str))
        tracking = (nodes.context, nodes.code.hashes) if nodes else (None, None)
        self._outcome = publish(self._link, self._record(), *tracking, plan=plan)

    def close(self, error: BaseException | None) -> None:
        """Undoes whatever was not published, and says how things stand."""
        transactions.roll_back(self._con)
        lake = self._link.lake
        if self._outcome is None and lake.is_prod:
            run_records.record_failed(self._link.settings, self._record(error), self._con)
        reporting.conclude(lake, self._failing_rows, self._outcome)

    def _build_node(self, runner: Any, nodes: Nodes, with_dbt: Callable[[], Any]) -> Any:
        execute = runner.execute
        runner.execute = lambda node, manifest: nodes.execute(node, lambda: execute(node, manifest))
        if self._link.lake.is_prod:
            result = with_dbt()
        else:
            self._con.execute("begin")
            cache = nodes.context.cache.copy()
            result = with_dbt()
            self._con.execute("rollback" if result.status == NodeStatus.Error else "commit")
            if result.status == NodeStatus.Error:
                nodes.context.cache = cache  # The rollback has dropped what the node added.
        nodes.finished(runner.node, result)
        return result

    def _plan(self, nodes: Nodes) -> Plan:
        ran = (result.node.unique_id for result in self._results)
        has_hooks = any(n.resource_type == "operation" for n in self._task.manifest.nodes.values())
        options = self._flags.WARN_ERROR_OPTIONS
        warnings_fail = self._flags.WARN_ERROR or (options and options.error)
        return Plan(
            codes={name: nodes.code.hashes[name] for name in ran if name in nodes.code.hashes},
            can_replay=not (has_hooks or warnings_fail or self._flags.WRITE_JSON),
        )

    def _selection_is_repeatable(self) -> bool:
        """Whether the same files and flags always select the same nodes."""
        outside = ("STATE", "DEFER", "EMPTY", "SAMPLE", "FULL_REFRESH", "STORE_FAILURES")
        return not any(getattr(self._flags, name, None) for name in outside)

    def _new_manifest(self) -> str | None:
        """A hash of the project's code, if prod now reflects all of it and did not before."""
        if self._nodes is None or not self._link.lake.is_prod:
            return None
        hashes, states = self._nodes.code.hashes, self._nodes.context.nodes.states
        built = (name for name in hashes if not name.startswith(("test.", "unit_test.")))
        if any(name not in states or states[name].code != hashes[name] for name in built):
            return None
        code = digest(hashes)
        return (
            None if code == run_records.saved_manifest(self._con, self._link.lake, "code") else code
        )

    def _record(self, error: BaseException | None = None) -> run_records.RunRecord:
        results = [
            run_records.NodeResult(
                node_id=result.node.unique_id,
                status=str(result.status),
                message=run_records.without_values(result.message or ""),
                failures=result.failures,
                seconds=round(result.execution_time, 3),
            )
            for result in self._results
        ]
        cause = "Interrupted" if isinstance(error, KeyboardInterrupt) else str(error or "")
        command = f"dbt {self._flags.WHICH}"
        return describe_run(
            self._link.settings,
            get_invocation_id(),
            command,
            results,
            run_records.without_values(cause),
        )
