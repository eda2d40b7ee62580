"""Runs one dbt node with as little work as gives the same result."""

from collections.abc import Callable
from typing import Any

import duckdb
from dbt.artifacts.schemas.results import RunStatus, TestStatus
from dbt.artifacts.schemas.run import RunResult
from dbt_common.exceptions import DbtRuntimeError

from lake.building import refreshing
from lake.building.proof import NotSplittable
from lake.building.queries import Relation, relations_read
from lake.building.splitting import Split
from lake.building.state import NodeState
from lake.building.timeline import Level
from lake.building.tracker import Tracker
from lake.dbt.code import Code
from lake.duplicates import may_repeat
from lake.errors import LakeError
from lake.sql import ident

# Other built-in tests read one column's statistics or dictionary, which is quicker than scoping.
_SCOPED_TESTS = ("unique", "relationships")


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


def relation_of(node: Any) -> Relation:
    return Relation.of(node.database, node.schema, node.identifier)


class Nodes:
    def __init__(self, tracker: Tracker, code: Code, flags: Any) -> None:
        self.tracker = tracker
        self.code = code
        self._flags = flags
        # These change what a node reads or writes, though its code is the same.
        self._unusual = any(
            getattr(flags, name, None) for name in ("DEFER", "EMPTY", "SAMPLE", "STORE_FAILURES")
        )
        self._untouched: set[str] = set()
        self._patched: set[str] = set()

    def staleness(self, node: Any) -> Level:
        if self._unusual or getattr(self._flags, "FULL_REFRESH", False):
            return Level.SHAPE
        if node.config.get("full_refresh") or node.config.get("store_failures"):
            return Level.SHAPE
        return self.tracker.staleness(node.unique_id, self.code.hashes[node.unique_id])

    def execute(self, node: Any, with_dbt: Callable[[], Any]) -> Any:
        """Runs a compiled node, by a shortcut if there is one."""
        try:
            shortcut = self._test(node) if node.resource_type == "test" else self._model(node)
        except (duckdb.Error, LakeError) as error:
            raise DbtRuntimeError(str(error)) from None
        return shortcut or with_dbt()

    def finished(self, node: Any, result: Any) -> None:
        node_id = node.unique_id
        if node_id in self._untouched:
            return
        is_test = node.resource_type in ("test", "unit_test")
        relation = None if is_test or not node.is_relational else relation_of(node)
        if result.status not in (RunStatus.Success, TestStatus.Pass):
            self.tracker.forget(node_id)
            return
        if relation and node_id not in self._patched:
            self.tracker.wrote(relation)
        self.tracker.finished(self._state(result.node if is_test else node, relation))

    def _state(self, node: Any, relation: Relation | None) -> NodeState:
        inspector, code = self.tracker.inspector, self.code.hashes[node.unique_id]
        pure = self.code.is_repeatable(node) and not self._unusual
        reads: list[Relation] = []
        kind = node.config.get("materialized")
        if node.resource_type not in ("seed", "unit_test"):
            tree = inspector.parse(node.compiled_code)
            reads = [read for read in relations_read(tree or {}) if read != relation]
            before = self.tracker.states.get(node.unique_id)
            known_pure = before and before.pure and before.code == code and kind != "incremental"
            pure = pure and tree is not None and (known_pure or inspector.is_pure(tree))
        view_sql = node.compiled_code if relation and kind == "view" else None
        return NodeState(node.unique_id, code, relation, view_sql, tuple(reads), pure, "", {})

    def _model(self, node: Any) -> Any:
        if node.resource_type == "unit_test":
            return None
        staleness = self.staleness(node)
        if staleness == Level.NONE:
            self._untouched.add(node.unique_id)
            return result_for(node, RunStatus.Success, "up to date")
        kind = node.config.materialized
        if getattr(node, "language", None) != "sql" or kind not in ("table", "incremental"):
            return None
        # Checked on every build, so that a wrong key shows at once rather than tomorrow.
        split = self.declared_split(node) if kind == "table" else None
        if staleness == Level.ROWS and kind == "table":
            patch = refreshing.refresh(self.tracker, node.unique_id, node.compiled_code, split)
            if patch:
                self._patched.add(node.unique_id)
                return result_for(node, RunStatus.Success, f"+{patch.added} -{patch.removed} rows")
        self._keep_big_integers_exact(node)
        return None

    def declared_split(self, node: Any) -> Split | None:
        key = node.config.meta.get("split_by")
        if key is None:
            return None
        try:
            return self.tracker.splitter.split(node.compiled_code, [str(key)], str(key))
        except NotSplittable as reason:
            raise LakeError(
                f"{node.name} cannot be split by {key}: {reason}. "
                "Choose a key that every group, window and join uses, or remove split_by."
            ) from None

    def _keep_big_integers_exact(self, node: Any) -> None:
        """DuckLake stores HUGEINT, which sum() of integers returns, as a double."""
        if node.config.get("sql_header") or node.config.pre_hook:
            return  # They may define what the query needs, and have not run yet.
        sql = node.compiled_code
        types = self.tracker.inspector.columns(f"(\n{sql}\n)")
        wide = [ident(name) for name, kind in types.items() if kind.endswith("HUGEINT")]
        if wide:
            casts = ", ".join(f"{name}::decimal(38, 0) as {name}" for name in wide)
            node.compiled_code = f"select * replace ({casts}) from (\n{sql}\n)"

    def _test(self, test: Any) -> Any:
        config = test.config
        defaults = (config.fail_calc, config.warn_if, config.error_if) == (
            "count(*)",
            *["!= 0"] * 2,
        )
        if not defaults or self._unusual or config.store_failures:
            return None
        built_in = self.code.uses_only_built_in_macros(test)
        metadata = getattr(test, "test_metadata", None)
        name = metadata.name if metadata and built_in else None
        split = self.declared_split(test)
        passed = False
        if self.staleness(test) == Level.ROWS:
            if split is None and name in _SCOPED_TESTS:
                split = self._natural_split(test)
            if split:
                passed = refreshing.passes_on_changed_keys(self.tracker, test.unique_id, split)
        if name == "unique" and not passed:
            passed = self._is_unique(test)
        # Anything short of a clear pass is left to dbt, which runs the whole test and counts.
        return result_for(test, TestStatus.Pass, None) if passed else None

    def _natural_split(self, test: Any) -> Split | None:
        arguments = test.test_metadata.kwargs
        keys = [
            arguments[name].strip('"') for name in ("column_name", "field") if name in arguments
        ]
        try:
            return self.tracker.splitter.split(test.compiled_code, keys)
        except NotSplittable:
            return None

    def _is_unique(self, test: Any) -> bool:
        reads = relations_read(self.tracker.inspector.parse(test.compiled_code) or {})
        if len(reads) != 1 or not reads[0].database:
            return False
        con, column = self.tracker.con, test.test_metadata.kwargs["column_name"]
        return not may_repeat(con, reads[0].sql, column, self.tracker.size_hint(reads[0]))
