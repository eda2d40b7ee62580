"""`lake build --dry-run`: compiles each node on read-only lakes, and says what a build would do."""

from collections.abc import Callable
from typing import Any

from dbt.adapters.factory import get_adapter
from dbt.artifacts.schemas.results import RunStatus
from dbt_common.exceptions import DbtBaseException

from lake.dbt import external, patches
from lake.dbt.borrower import Borrower
from lake.dbt.graph import builds_relation, relation_of, runnable_nodes
from lake.dbt.nodes import Nodes
from lake.dbt.observer import Observer
from lake.dbt.project_record import spared_relations
from lake.dbt.reporting import result_for
from lake.dbt.request import Request
from lake.dbt.sources import Sources
from lake.incremental.link import Link
from lake.incremental.refresh.context import Context
from lake.incremental.run.borrow import Borrow
from lake.incremental.run.orphans import droppable
from lake.incremental.run.steps import predict_step
from lake.incremental.staleness.timeline import Level
from lake.incremental.step import Method, Step


class DryRun:
    """Stands in for `Run` in a `dbt compile`. It adds each node's name and step to `steps`."""

    def __init__(
        self,
        link: Link,
        task: Any,
        flags: Any,
        request: Request,
        observer: Observer,
        sources: Sources,
        *,
        steps: list[tuple[str, Step]],
    ) -> None:
        self._task, self._steps = task, steps
        self._nodes = Nodes(Context(link), task, flags, observer)
        self._seen: set[str] = set()
        self._borrower = None
        if request.borrow != Borrow.NOTHING and not self._nodes.forcing_flag:
            self._borrower = Borrower(self._nodes, task, request.borrow)
            patches.extend_selection(task, self._borrower.with_needed_parents)

    def run_task(self, with_dbt: Callable[[], Any]) -> Any:
        def before_nodes(before_run: Callable[..., Any], *args: Any) -> Any:
            external.as_tables(self._task.manifest)
            return before_run(*args)

        patches.around(self._task, "before_run", before_nodes)
        patches.around(self._task, "task_end_messages", lambda *_: None)  # It would print the SQL.
        result = with_dbt()
        context, runnable = self._nodes.context, runnable_nodes(self._task.manifest)
        if {key for key, node in runnable.items() if builds_relation(node)} <= self._seen:
            context.nodes.keep_only(runnable)
            for relation in droppable(context, spared_relations(self._task.manifest)):
                self._steps.append((relation.name, Step(Method.DROP, "no model builds it")))
        return result

    def run_node(self, runner: Any, with_dbt: Callable[[], Any]) -> Any:
        node = runner.node
        if builds_relation(node) or node.resource_type == "test":
            self._seen.add(node.unique_id)
            step = self._step(runner)
            self._steps.append((node.name, step))
            if builds_relation(node) and step.method not in (Method.SKIP, Method.AS_IN_PROD):
                level = Level.SHAPE if step.method == Method.WITH_DBT else Level.ROWS
                self._nodes.context.wrote(relation_of(node), level)
        return result_for(node, RunStatus.Success, None)

    def _step(self, runner: Any) -> Step:
        node, nodes, manifest = runner.node, self._nodes, self._task.manifest
        try:
            with get_adapter(self._task.config).connection_named(node.unique_id):
                is_seed = node.resource_type == "seed"
                nodes.compile(node, lambda: node if is_seed else runner.compile(manifest))
        except DbtBaseException as error:  # Its Jinja may query a table that the build would make.
            cause = " ".join(getattr(error, "msg", str(error)).split())[:160]
            return Step(Method.WITH_DBT, f"it does not compile as things stand: {cause}")
        if self._borrower and self._borrower.counterpart(node):
            self._borrower.taken[node.unique_id] = None
            return Step(Method.AS_IN_PROD)
        if nodes.forcing_flag:
            return nodes.step(node)
        return predict_step(nodes.context, node.unique_id, nodes.code(node).code)
