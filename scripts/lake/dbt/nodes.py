"""Runs one dbt node with as little work as gives the same result."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from dbt.artifacts.schemas.results import NodeStatus, RunStatus, TestStatus
from dbt.artifacts.schemas.run import RunResult

from lake.dbt.code import Code, relation_of
from lake.dbt.reporting import as_dbt_errors
from lake.incremental.data_tests import shortcuts
from lake.incremental.data_tests.view_copies import over_copies
from lake.incremental.refresh import table_refresh
from lake.incremental.refresh.context import Context
from lake.incremental.run.steps import choose_step, run_refresh
from lake.incremental.staleness.node_state import NodeState, Recipe
from lake.incremental.staleness.timeline import Level
from lake.incremental.step import Method, Step
from lake.records.run_records import UP_TO_DATE
from lake.sql.parsing import Relation, relations_read
from lake.sql.quoting import ident


def result_for(node: Any, status: Any, message: str | None) -> Any:
    return RunResult(
        node=node,
        status=status,
        timing=[],
        thread_id="lake",
        execution_time=0,
        message=message,
        adapter_response={"_message": message or "OK"},
        failures=0 if status == TestStatus.Pass else None,
    )


def storable(kind: str) -> str:
    """DuckLake stores HUGEINT, which sum() of integers returns, as a double."""
    return "decimal(38, 0)" if kind.endswith("HUGEINT") else kind


class Nodes:
    def __init__(
        self, context: Context, code: Code, flags: Any, staged: dict[Relation, Relation]
    ) -> None:
        self.staged = staged
        self.context = context
        self.code = code
        self.learned_something = False
        self._full_refresh = getattr(flags, "FULL_REFRESH", False)
        # These change what a node reads or writes, though its code is the same.
        self._unusual = any(
            getattr(flags, name, None) for name in ("DEFER", "EMPTY", "SAMPLE", "STORE_FAILURES")
        )
        self._in_place: set[str] = set()

    def is_up_to_date(self, node: Any) -> bool:
        code = self.code.hashes[node.unique_id]
        is_forced = self._unusual or self._full_refresh
        return not (is_forced or self.context.nodes.staleness(node.unique_id, code).level)

    def _step(self, node: Any) -> Step:
        if self._unusual or self._full_refresh:
            return Step(Method.WITH_DBT, "the command's flags ask for it")
        return choose_step(self.context, node.unique_id, self.code.hashes[node.unique_id])

    def execute(self, node: Any, with_dbt: Callable[[], Any]) -> Any:
        """Runs a compiled node, by a shortcut if there is one."""
        with as_dbt_errors(self.context.link.settings):
            if node.resource_type == "test":
                return self._test(node, with_dbt)
            return with_dbt() if node.resource_type == "unit_test" else self._model(node, with_dbt)

    def finished(self, node: Any, result: Any) -> None:
        if result.message == UP_TO_DATE:
            return
        before = self.context.nodes.states.get(node.unique_id)
        warned = result.status == NodeStatus.Warn
        code = self.code.hashes[node.unique_id]
        self.learned_something |= not (warned and before and before.warned and before.code == code)
        if result.status not in (NodeStatus.Success, NodeStatus.Pass, NodeStatus.Warn):
            self.context.nodes.forget(node.unique_id)
            return
        state = replace(self._state(node, before), warned=warned)
        if state.relation and node.unique_id not in self._in_place:
            self.context.wrote(state.relation, Level.SHAPE)
        self.context.nodes.finished(state)

    def _model(self, node: Any, with_dbt: Callable[[], Any]) -> Any:
        if self.is_up_to_date(node):
            return result_for(node, RunStatus.Success, UP_TO_DATE)
        if hidden := self.staged.get(relation_of(node)):
            self._drop(relation_of(node))
            self.context.con.execute(f"alter table {hidden.sql} rename to {ident(node.identifier)}")
            return result_for(node, RunStatus.Success, "from Spark")
        step, recipe = self._step(node), self._recipe(node)
        if step.method != Method.WITH_DBT:
            self._in_place.add(node.unique_id)
            outcome = run_refresh(self.context, node.unique_id, step)
            return result_for(node, RunStatus.Success, outcome)
        # Checked in dev too, so that a wrong key shows long before prod meets it.
        split = table_refresh.declared_split(self.context, recipe)
        if recipe.sql and node.config.materialized in ("table", "incremental"):
            self._keep_big_integers_exact(node)
        with table_refresh.spilling_early(self.context, split if recipe.kind == "table" else None):
            return with_dbt()

    def _test(self, test: Any, with_dbt: Callable[[], Any]) -> Any:
        recipe, only_rows = self._recipe(test), self._step(test).method == Method.TEST_CHANGES
        if recipe.kind == "test" and shortcuts.passes(
            self.context, test.unique_id, recipe, only_rows_changed=only_rows
        ):
            return result_for(test, TestStatus.Pass, None)
        if recipe.kind != "test":
            return with_dbt()
        test.compiled_code = over_copies(self.context, recipe.sql)
        try:
            return with_dbt()
        finally:
            test.compiled_code = recipe.sql

    def _drop(self, relation: Relation) -> None:
        if relation in self.context.changes.existing:
            kind = "view" if self.context.changes.was_view(relation) else "table"
            self.context.con.execute(f"drop {kind} {relation.sql}")

    def _keep_big_integers_exact(self, node: Any) -> None:
        if node.config.get("sql_header") or node.config.pre_hook:
            return  # They may define what the query needs, and have not run yet.
        sql = node.compiled_code
        types = self.context.inspector.columns(f"(\n{sql}\n)")
        wide = {ident(name): kind for name, kind in types.items() if storable(kind) != kind}
        if casts := ", ".join(f"{name}::{storable(wide[name])} as {name}" for name in wide):
            node.compiled_code = f"select * replace ({casts}) from (\n{sql}\n)"

    def _state(self, node: Any, before: NodeState | None) -> NodeState:
        inspector, code = self.context.inspector, self.code.hashes[node.unique_id]
        recipe = self._recipe(node)
        relation = None
        if node.resource_type in ("model", "seed", "snapshot"):
            relation = relation_of(node)
        pure = self.code.is_repeatable(node) and not self._unusual
        reads: list[Relation] = []
        if recipe.sql:
            tree = inspector.parse(recipe.sql)
            reads = [read for read in relations_read(tree or {}) if read != relation]
            known = before is not None and before.pure and before.recipe.sql == recipe.sql
            pure = pure and tree is not None and (known or inspector.is_pure(tree))
        return NodeState(node.unique_id, code, recipe, relation, tuple(reads), pure)

    def _recipe(self, node: Any) -> Recipe:
        if node.resource_type in ("seed", "unit_test") or node.language != "sql":
            return Recipe("other", node.name)
        config = node.config
        recipe = Recipe("other", node.name, node.compiled_code)
        key = config.meta.get("split_by")
        recipe = replace(recipe, split_by=None if key is None else str(key))
        if config.materialized in ("table", "view"):
            return replace(recipe, kind=config.materialized)
        if node.resource_type != "test":
            return replace(recipe, split_by=None)
        thresholds = (config.fail_calc, config.warn_if, config.error_if)
        if thresholds != ("count(*)", "!= 0", "!= 0") or config.store_failures or self._unusual:
            return recipe
        recipe = replace(recipe, kind="test", only_warns=config.severity.lower() == "warn")
        metadata = getattr(node, "test_metadata", None)
        if not (metadata and self.code.uses_only_built_in_macros(node)):
            return recipe
        columns = [metadata.kwargs[k] for k in ("column_name", "field") if k in metadata.kwargs]
        if not all(str(column).strip('"').isidentifier() for column in columns):
            return recipe
        parent = self.code.other_parent(node) if metadata.name == "relationships" else None
        return replace(recipe, built_in_test=metadata.name, columns=columns, parent=parent)
