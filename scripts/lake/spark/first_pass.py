"""The first of a Spark build's two runs. It fills a hidden table for each large model.

A transaction cannot see what executors commit after it began. So this run builds only what the
large models need, and is rolled back. The second is an ordinary run that adopts their tables.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from dbt.artifacts.schemas.results import RunStatus

from lake.dbt.ducklake_limits import constraint_checks, keep_big_integers_exact, storable
from lake.dbt.graph import ancestors, relation_of
from lake.dbt.nodes import Nodes
from lake.dbt.recipes import model_recipe
from lake.dbt.reporting import result_for
from lake.dbt.run import Run
from lake.ducklake import stages
from lake.ducklake.commit import Commit, Kind
from lake.ducklake.connection import Connection, attach, new_connection
from lake.ducklake.metadata import current_snapshot
from lake.ducklake.transactions import transaction
from lake.errors import LakeError
from lake.incremental.refresh import table_refresh
from lake.incremental.refresh.split import Split
from lake.spark import models
from lake.spark.cluster import Cluster
from lake.spark.shuffle import TaskCost
from lake.sql.parsing import Relation
from lake.sql.quoting import ident

log = logging.getLogger(__name__)


class FirstPass(Run):
    def __init__(self, *args: Any, cluster: Cluster, staged: dict[Relation, Relation]) -> None:
        super().__init__(*args)
        assert self._nodes is not None
        if self._link.profile.settings:
            raise LakeError(
                "Spark's executors would not have the profile's settings, and could give other "
                "rows. Remove them from profiles.yml, or build without --spark. Nothing was built."
            )
        self._nodes = _StagingNodes(self._nodes.context, self._task, self._flags, self._observer)
        self._nodes.cluster, self._nodes.staged = cluster, staged
        manifest = self._task.manifest
        large = [key for key, node in manifest.nodes.items() if _opts_in(node)]
        self._needed = {*large, *ancestors(manifest, large)}

    def run_node(self, runner: Any, with_dbt: Callable[[], Any]) -> Any:
        if runner.node.unique_id in self._needed or runner.node.is_ephemeral_model:
            return super().run_node(runner, with_dbt)
        return result_for(runner.node, RunStatus.NoOp, None)

    def _after_nodes(self, after_run: Callable[..., Any], adapter: Any, results: Any) -> None:
        self._is_finished = True
        if self._task.interpret_results(results):
            self._outcome = "The large models are staged."


class SecondPass(Run):
    def __init__(self, *args: Any, staged: dict[Relation, Relation]) -> None:
        super().__init__(*args)
        assert self._nodes is not None
        self._nodes.staged = staged


class _StagingNodes(Nodes):
    cluster: Cluster

    def _model(self, node: Any, with_dbt: Callable[[], Any]) -> Any:
        if not _opts_in(node) or self.is_up_to_date(node):
            return super()._model(node, with_dbt)
        context, link = self.context, self.context.link
        keep_big_integers_exact(context.inspector, node)
        split = table_refresh.declared_split(context, model_recipe(node))
        assert split is not None
        table = relation_of(node)
        hidden = table._replace(name=stages.new_name())
        with new_connection(link.settings) as outside:
            attach(outside, link.settings, link.lake, writable=True)
            note = Commit(Kind.STAGE, f"Stage {node.name}")
            with transaction(outside, link.settings, link.lake, note):
                outside.execute(f"create schema if not exists {ident(node.database, node.schema)}")
                with self._as_empty_table(node, hidden.name, outside):
                    result = with_dbt()
            costs = self._fill(outside, split, hidden)
            snapshot = current_snapshot(outside, link.lake)
        self.staged[table] = hidden
        # For the models that follow. A new attachment is not bound by this transaction's start.
        attach(link.con, link.settings, link.lake, snapshot=snapshot, alias=hidden.name)
        self.drop(node)
        rows = hidden._replace(database=hidden.name)
        link.con.execute(f"create view {table.sql} as from {rows.sql}")
        log.info(f"Spark built {node.name}: {_summary(costs)}")
        return result

    def _fill(self, outside: Connection, split: Split, hidden: Relation) -> list[TaskCost]:
        """An input that is a view with a key of its own gets a hidden table first."""
        context, link, staged = self.context, self.context.link, dict(self.staged)
        for view in dict(split.leaves):
            recipe = context.nodes.view(view)
            if recipe and (own := table_refresh.declared_split(context, recipe)):
                staged[view] = hidden._replace(name=stages.new_name())
                note = Commit(Kind.STAGE, f"Stage {recipe.name}")
                with transaction(outside, link.settings, link.lake, note):
                    outside.execute(f"create table {staged[view].sql} as {self._no_rows(view.sql)}")
                self._fill(outside, own, staged[view])
        return models.fill(self.cluster, context, outside, split, hidden, staged)

    def _no_rows(self, source: str) -> str:
        """A select with the columns of `source`, for a connection that cannot see it."""
        types = self.context.inspector.columns(source)
        columns = (f"null::{storable(kind)} as {ident(name)}" for name, kind in types.items())
        return f"select {', '.join(columns)} limit 0"

    @contextmanager
    def _as_empty_table(self, node: Any, name: str, con: Connection) -> Iterator[None]:
        """Has dbt make the hidden table, with the model's contract, comments and partitions."""
        link = self.context.link
        before = node.alias, node.compiled_code, link.guard
        node.alias, node.compiled_code = name, self._no_rows(f"(\n{node.compiled_code}\n)")
        link.use(con)
        try:
            yield
        finally:
            node.alias, node.compiled_code, link.guard = before


def _summary(costs: list[TaskCost]) -> str:
    rows, largest = sum(cost.rows_out for cost in costs), max(costs, key=lambda cost: cost.rows_in)
    return (
        f"{rows:,} rows in {len(costs)} parts. The largest read {largest.rows_in:,} rows "
        f"({largest.bytes_in / 1e6:,.1f} MB) and peaked at {largest.peak_bytes / 1e6:,.0f} MB."
    )


def _opts_in(node: Any) -> bool:
    """A model with hooks, a header or constraints stays on the driver, where they run."""
    config = node.config
    return bool(
        node.resource_type == "model"
        and node.language == "sql"
        and config.materialized == "table"
        and config.meta.get("split_by")
        and not (config.pre_hook or config.post_hook or config.get("sql_header"))
        and not constraint_checks(node)
    )
