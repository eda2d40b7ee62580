"""Runs one dbt node with as little work as gives the same result."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from dbt.adapters.factory import get_adapter
from dbt.artifacts.schemas.results import NodeStatus, RunStatus, TestStatus

from lake.dbt import recipes
from lake.dbt.code import Code, Hasher
from lake.dbt.ducklake_limits import fitted_to_ducklake, keep_big_integers_exact, view_sql
from lake.dbt.graph import builds_relation, is_test, relation_of
from lake.dbt.observer import Observer, Usage
from lake.dbt.reporting import result_for
from lake.dbt.statements import Target
from lake.incremental.data_tests import shortcuts
from lake.incremental.data_tests.view_copies import over_copies
from lake.incremental.refresh import table_refresh
from lake.incremental.refresh.context import Context
from lake.incremental.run.steps import choose_step, run_refresh
from lake.incremental.staleness.node_state import NodeState, Recipe
from lake.incremental.staleness.timeline import Level
from lake.incremental.step import Method, Step
from lake.records.run_records import UP_TO_DATE
from lake.sql.parsing import Relation
from lake.sql.quoting import ident


@dataclass
class Compiled:
    node: Any  # for a unit test, the node that dbt made from its definition
    usage: Usage
    code: Code | None  # None for an ephemeral model
    running: Usage = field(default_factory=Usage)  # what dbt did as it ran the node
    in_place: bool = False  # whether its table was updated without dbt


class Nodes:
    def __init__(self, context: Context, task: Any, flags: Any, observer: Observer) -> None:
        self.context = context
        self.compiled: dict[str, Compiled] = {}  # in the order that they ran
        self.learned_something = False
        # For each table that Spark has built, the hidden table with its new rows.
        self.staged: dict[Relation, Relation] = {}
        self.run_whole: str | None = None  # a node that must take no shortcut
        self._task, self._observer = task, observer
        self._hasher = Hasher(task, observer)
        # These change what a node reads or writes, though its code is the same.
        unusual = ("DEFER", "EMPTY", "SAMPLE", "STORE_FAILURES")
        self._unusual = next((name for name in unusual if getattr(flags, name, None)), None)
        self.forcing_flag = "FULL_REFRESH" if getattr(flags, "FULL_REFRESH", 0) else self._unusual

    def compile(self, node: Any, with_dbt: Callable[[], Any]) -> Any:
        with self._observer.watching(compiling=True) as usage:
            compiled = with_dbt()
            code = None if node.is_ephemeral_model else self._hasher.code_of(node, compiled)
        self.compiled[node.unique_id] = Compiled(compiled, usage, code)
        self.record_side_writes(usage.writes)
        return compiled

    def code(self, node: Any) -> Code:
        code = self.compiled[node.unique_id].code
        assert code is not None
        return code

    def is_up_to_date(self, node: Any) -> bool:
        level = self.context.nodes.staleness(node.unique_id, self.code(node).code).level
        return not (level or self.forcing_flag)

    def step(self, node: Any) -> Step:
        if self.forcing_flag:
            return Step(Method.WITH_DBT, f"--{self.forcing_flag.lower().replace('_', '-')}")
        if node.unique_id == self.run_whole:
            return Step(Method.WITH_DBT, "its update in place failed")
        return choose_step(self.context, node.unique_id, self.code(node).code)

    def execute(self, node: Any, with_dbt: Callable[[], Any]) -> Any:
        """Runs a compiled node, by a shortcut if there is one."""

        def watched() -> Any:
            with self._observer.watching(compiling=False) as usage:
                self.compiled[node.unique_id].running = usage
                return with_dbt()

        if node.resource_type == "test":
            return self._test(node, watched)
        return watched() if is_test(node) else self._model(node, watched)

    def finished(self, node: Any, result: Any) -> None:
        nodes, compiled = self.context.nodes, self.compiled.get(node.unique_id)
        if result.message == UP_TO_DATE:
            return
        if not compiled or result.status not in (NodeStatus.Success, NodeStatus.Pass, "warn"):
            self.learned_something = True
            nodes.failed(node.unique_id)
            return
        before, warned = nodes.states.get(node.unique_id), result.status == NodeStatus.Warn
        state = before if before and compiled.in_place else self._state(node, compiled, before)
        warned_again = warned and before and before.warned and before.code == state.code
        self.learned_something |= not warned_again
        if state.relation and not compiled.in_place:
            self.context.wrote(state.relation, self._level(state, compiled.running.writes))
        nodes.finished(replace(state, warned=warned))
        own = relation_of(node) if getattr(node, "is_relational", False) else None
        self.record_side_writes(compiled.running.writes, apart_from=own)

    def record_side_writes(
        self, writes: Iterable[Target], apart_from: Relation | None = None
    ) -> None:
        """For what a hook or a macro wrote. The nodes that read it must not be skipped."""
        changes, database = self.context.changes, self.context.link.lake.alias
        for target in writes:
            for relation in filter(target.matches, {*changes.existing, *changes.written}):
                if relation.database == database and relation != apart_from:
                    self.context.wrote(relation, target.level)
                    self.context.nodes.side_writes.add(relation)

    def drop(self, node: Any) -> None:
        """Drops the relation that a node had when the run began, if it had one."""
        if statement := self.dropping(node):
            self.context.con.execute(statement)

    def dropping(self, node: Any) -> str | None:
        """The statement that does so. dbt's cache of relations forgets it now."""
        relation, changes = relation_of(node), self.context.changes
        if relation not in changes.existing:
            return None
        adapter = get_adapter(self._task.config)
        adapter.cache_dropped(adapter.Relation.create_from(self._task.config, node))
        return f"drop {'view' if changes.was_view(relation) else 'table'} {relation.sql}"

    def _model(self, node: Any, with_dbt: Callable[[], Any]) -> Any:
        if self.is_up_to_date(node):
            return result_for(node, RunStatus.Success, UP_TO_DATE)
        if hidden := self.staged.get(relation_of(node)):
            self.drop(node)
            self.context.con.execute(f"alter table {hidden.sql} rename to {ident(node.identifier)}")
            return result_for(node, RunStatus.Success, "from Spark")
        step, recipe = self.step(node), recipes.model_recipe(node)
        if step.method != Method.WITH_DBT:
            self.compiled[node.unique_id].in_place = True
            outcome = run_refresh(self.context, node.unique_id, step)
            return result_for(node, RunStatus.Success, outcome)
        # Checked in dev too, so that a wrong key shows long before prod meets it.
        split = table_refresh.declared_split(self.context, recipe)
        if recipe.sql and node.config.materialized in ("table", "incremental"):
            keep_big_integers_exact(self.context.inspector, node)
        elif recipe.kind == "view":
            node.compiled_code = view_sql(self.context.inspector, recipe.sql)
        before = self.context.nodes.states.get(node.unique_id)
        # dbt would keep a seed's old column types, and refuses to replace a view with either.
        is_fresh_seed = node.resource_type == "seed" and node.config.full_refresh is not False
        if is_fresh_seed or (before and before.borrowed):
            self.drop(node)
        with (
            table_refresh.spilling_early(self.context, split if recipe.kind == "table" else None),
            fitted_to_ducklake(self.context.con, node),
        ):
            result = with_dbt()
        if result.status == RunStatus.Success:
            result.message = step.describe("" if result.message == "OK" else result.message)
        return result

    def _test(self, test: Any, with_dbt: Callable[[], Any]) -> Any:
        recipe, only_rows = self._recipe(test), self.step(test).method == Method.TEST_CHANGES
        if recipe.kind != "test" or test.unique_id == self.run_whole:
            return with_dbt()
        if shortcuts.passes(self.context, test.unique_id, recipe, only_rows_changed=only_rows):
            return result_for(test, TestStatus.Pass, None)
        test.compiled_code = over_copies(self.context, recipe.sql)
        try:
            return with_dbt()
        finally:
            test.compiled_code = recipe.sql

    def _recipe(self, node: Any) -> Recipe:
        if node.resource_type == "unit_test":
            return Recipe("other", node.name)
        if node.resource_type != "test":
            return recipes.model_recipe(node)
        return recipes.test_recipe(
            self._task.manifest,
            node,
            is_plain=not (self._unusual or self._hasher.runs_tests_its_own_way),
            is_built_in=not self.compiled[node.unique_id].usage.macros,
        )

    def _state(self, node: Any, compiled: Compiled, before: NodeState | None) -> NodeState:
        code, relation = self.code(node), relation_of(node) if builds_relation(node) else None
        was_pure = bool(before and before.pure and before.code == code.code)
        reads, impurity = recipes.reads_and_impurity(
            self._task.manifest, self.context.inspector, compiled.node, was_pure=was_pure
        )
        if macro := self._hasher.own_macro_among(compiled.running.macros):
            impurity = impurity or f"dbt runs it with the macro {macro}"
        if self._unusual:
            impurity = f"it last ran with --{self._unusual.lower().replace('_', '-')}"
        return NodeState(
            node_id=node.unique_id,
            code=code.code,
            recipe=self._recipe(node),
            relation=relation,
            reads=tuple(read for read in reads if read != relation),
            pure=not impurity,
            logic=code.logic,
            materialized=node.config.materialized if relation else "",
            impurity=impurity,
        )

    def _level(self, state: NodeState, writes: list[Target]) -> Level:
        """An incremental model or a snapshot mostly changes only rows, and its children gain."""
        assert state.relation is not None
        if state.materialized not in ("incremental", "snapshot"):
            return Level.SHAPE
        levels = [target.level for target in writes if target.matches(state.relation)]
        is_known = state.relation in self.context.changes.existing and state.recipe.sql
        return max(levels, default=Level.SHAPE) if is_known else Level.SHAPE
