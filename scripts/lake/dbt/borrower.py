"""In a sandbox: a model that is as in prod becomes a view of prod's, and its tests pass."""

from collections.abc import Set
from typing import Any

from dbt.adapters.factory import get_adapter

from lake.dbt.ducklake_limits import view_sql
from lake.dbt.graph import ancestors, builders, builds_relation, inputs, relation_of
from lake.dbt.nodes import Nodes
from lake.incremental.run.borrow import Borrow
from lake.incremental.run.lender import Lender, ViewBatch
from lake.incremental.run.plan import digest
from lake.incremental.staleness.node_state import NodeState, Recipe
from lake.incremental.staleness.timeline import Level
from lake.sql.parsing import relations_read


class Borrower:
    def __init__(self, nodes: Nodes, task: Any, borrow: Borrow) -> None:
        self.taken: dict[str, str | None] = {}  # for each model its view's code; None for a test
        self.views = ViewBatch(nodes.context.link)
        self._nodes, self._task = nodes, task
        self._lender = Lender(nodes.context.link, borrow)
        self._builders = builders(task.manifest)

    def with_needed_parents(self, selected: Set[str]) -> Set[str]:
        """Adds the ancestors that the sandbox has not built itself, so that `-s model` works."""
        context = self._nodes.context

        def is_needed(node: Any) -> bool:
            state = context.nodes.states.get(node.unique_id)
            return (
                bool(state and state.borrowed) or relation_of(node) not in context.changes.existing
            )

        found = ancestors(self._task.manifest, selected)
        return selected | {
            k for k, node in found.items() if builds_relation(node) and is_needed(node)
        }

    def counterpart(self, node: Any) -> NodeState | None:
        """Prod's node, if this one has the same logic and the same inputs."""
        # A unit test's inputs are its fixtures, which are part of its logic.
        read = [] if node.resource_type == "unit_test" else inputs(self._task.manifest, node)
        if not all(map(self._is_prods, read)):
            return None
        return self._lender.counterpart(node.unique_id, self._nodes.code(node).logic)

    def take(self, node: Any, prods: NodeState) -> None:
        if prods.relation is None:
            self.taken[node.unique_id] = None
            return
        context, relation = self._nodes.context, relation_of(node)
        # A view keeps its own SQL, so that the refresh of its children can see what it reads.
        is_own = bool(prods.view_sql and prods.pure)
        sql = node.compiled_code if is_own else f"select * from {prods.relation.sql}"
        code = digest(self._nodes.code(node).code, sql)
        if context.nodes.staleness(node.unique_id, code).level:
            sql = view_sql(context.inspector, sql) if is_own else sql
            drop = self._nodes.dropping(node)
            self.views.execute(f"{drop or ''};\ncreate view {relation.sql} as (\n{sql}\n)")
            adapter, config = get_adapter(self._task.config), self._task.config
            adapter.cache_added(adapter.Relation.create_from(config, node, type="view"))
            context.wrote(relation, Level.SHAPE)
            context.nodes.finished(
                NodeState(
                    node_id=node.unique_id,
                    code=code,
                    recipe=Recipe(
                        "view", node.name, sql, prods.recipe.split_by if is_own else None
                    ),
                    relation=relation,
                    reads=tuple(relations_read(context.inspector.parse(sql) or {})),
                    pure=True,
                    materialized="view",
                    borrowed=True,
                )
            )
            self._nodes.learned_something = True
        self.taken[node.unique_id] = code

    def _is_prods(self, parent: Any) -> bool:
        if parent.resource_type != "source":
            return parent.unique_id in self.taken
        relation = relation_of(parent)
        if relation in self._builders:
            return self._builders[relation] in self.taken
        is_in_sandbox = relation in self._nodes.context.changes.existing
        return relation.database != "sandbox" or not is_in_sandbox
