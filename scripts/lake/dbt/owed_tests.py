"""Runs the tests that a command did not select, but that guard what it would publish to prod."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from dbt.adapters.factory import get_adapter
from dbt.graph import NodeSelector, parse_difference
from dbt.task.test import TestRunner

from lake.dbt.graph import builders, inputs, is_test, relation_of, runnable_nodes
from lake.sql.parsing import Relation
from lake.text import counted


@dataclass
class OwedTests:
    to_run: list[Any] = field(default_factory=list)
    excluded: list[str] = field(default_factory=list)  # by the command's flags
    premature: list[str] = field(default_factory=list)  # They read a table that is not built yet.

    @property
    def left_out(self) -> list[str]:
        return [*self.excluded, *self.premature]

    def warnings(self) -> list[str]:
        causes = {
            "the command excludes them": self.excluded,
            "they also read models that are not selected and not up to date": self.premature,
        }
        return [
            f"Left out {counted(len(ids), 'test')}: {why}." for why, ids in causes.items() if ids
        ]


def owed_tests(task: Any, flags: Any, ran: Collection[str], existing: set[Relation]) -> OwedTests:
    """The tests of the nodes in `ran`, and of the views that show those nodes' rows."""
    manifest, nodes = task.manifest, runnable_nodes(task.manifest)
    built_by = builders(manifest)

    def read_by(node_id: str) -> list[str]:
        """A source may name the table of a seed or a model."""
        found = inputs(manifest, manifest.expect(node_id))
        return [built_by.get(relation_of(each), each.unique_id) for each in found]

    @cache
    def is_affected(node_id: str) -> bool:
        return node_id in ran or any(map(is_affected, read_by(node_id)))

    @cache
    def is_ready(node_id: str) -> bool:
        node = manifest.expect(node_id)
        if node_id in ran or node_id not in nodes:
            return True
        if relation_of(node) not in existing:
            return False
        is_view = node.config.materialized == "view"
        return not is_affected(node_id) or (is_view and all(map(is_ready, read_by(node_id))))

    owed, excluded = OwedTests(), None
    for node_id, test in nodes.items():
        if not is_test(test) or node_id in ran:
            continue
        tested = read_by(node_id) if test.resource_type == "test" else test.depends_on.nodes[:1]
        if not any(is_affected(each) and is_ready(each) for each in tested):
            continue
        if test.resource_type == "unit_test" and tested[0] not in ran:
            continue
        excluded = _excluded(task, flags) if excluded is None else excluded
        if node_id in excluded:
            owed.excluded.append(node_id)
        elif all(map(is_ready, tested)):
            owed.to_run.append(test)
        else:
            owed.premature.append(node_id)
    return owed


def run_tests(task: Any, tests: list[Any]) -> None:
    """Adds their results to the task's."""
    adapter = get_adapter(task.config)
    for number, test in enumerate(tests, 1):
        if test.resource_type == "test" and test.is_relational:  # It stores its failures.
            with adapter.connection_named("master"):
                adapter.create_schema(adapter.Relation.create_from(task.config, test))
        runner = TestRunner(task.config, adapter, test, number, len(tests))
        task.node_results.append(task.call_runner(runner))


def _excluded(task: Any, flags: Any) -> set[str]:
    excluded = set()
    if flags.EXCLUDE:
        selector = NodeSelector(task.graph, task.manifest, task.previous_state)
        named = parse_difference(flags.EXCLUDE, None)
        excluded = selector.get_selected(named, warn_on_no_nodes=False)
    if flags.WHICH == "build":  # It has --resource-type and --exclude-resource-type.
        kinds, nodes = task.resource_types(), runnable_nodes(task.manifest)
        excluded |= {key for key, node in nodes.items() if node.resource_type not in kinds}
    return excluded
