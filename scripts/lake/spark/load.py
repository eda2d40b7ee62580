"""`lake load --spark`: executors hash and check the files, and stage their good rows."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from lake.ducklake import stages
from lake.ducklake.commit import Commit, Kind
from lake.ducklake.connection import Connection
from lake.ducklake.transactions import transaction
from lake.loading.check.checked import Checked
from lake.loading.check.rows import check
from lake.loading.declare.tables import LandingTable, Stamp
from lake.loading.files.file import File
from lake.loading.files.workspace import Workspace, new_workspace
from lake.loading.formats.layouts import Delivery
from lake.loading.memory import limit_memory
from lake.loading.reader import Reader, gathered, packed, packed_columns
from lake.settings import Lake, Settings
from lake.spark import cluster, tasks
from lake.sql.quoting import ident

_BYTES_PER_TASK = 1_000_000_000

log = logging.getLogger(__name__)


@contextmanager
def spark_reader(
    settings: Settings, lake: Lake, master: str, *, dry_run: bool
) -> Iterator[Reader | None]:
    if dry_run:
        log.info("A dry run stages nothing in the lake, so it reads the files on this machine.")
        yield None
        return
    with cluster.connect(settings, lake, master) as spark, stages.cleared_after(settings):
        yield _SparkReader(spark)


class _SparkReader(Reader):
    is_local = False

    def __init__(self, spark: cluster.Cluster) -> None:
        self._spark = spark

    def digests(self, workspace: Workspace, files: Sequence[File]) -> list[tuple[str, int]]:
        return self._run(partial(_digests, self._spark.settings), files, files)

    def check(
        self,
        con: Connection,
        workspace: Workspace,
        table: LandingTable,
        deliveries: Sequence[Delivery],
        max_rejects: int,
        stamp: Stamp,
    ) -> Checked:
        settings = self._spark.settings
        hidden = ident(settings.prod.alias, table.schema, stages.new_name())
        with transaction(con, settings, settings.prod, Commit(Kind.STAGE, f"Stage {table}")):
            con.execute(f"create schema if not exists {ident(settings.prod.alias, table.schema)}")
            con.execute(f"create table {hidden} ({packed_columns(table)})")
        work = partial(_check, settings, table, max_rejects, stamp, hidden)
        results = self._run(work, deliveries, [each.file for each in deliveries])
        tasks.verify(con, hidden, sum(rows for _, rows in results))
        return gathered(table, (checked for checked, _ in results), hidden)

    def _run(self, work: Any, items: Sequence[Any], files: Sequence[File]) -> list[Any]:
        """Gives each task some consecutive files, and returns the results in their order."""
        if not items:
            return []
        context = self._spark.context
        count = max(context.defaultParallelism, sum(f.size for f in files) // _BYTES_PER_TASK)
        shares = context.parallelize(items, min(count, len(items)))
        return self._spark.collect(
            shares.mapPartitionsWithIndex(tasks.task(self._spark.settings, work))
        )


def _digests(settings: Settings, part: int, files: Iterator[File]) -> Iterator[Any]:
    for file in files:
        with new_workspace(settings) as workspace:
            yield workspace.digest(file)
            workspace.check_unchanged()


def _check(
    settings: Settings,
    table: LandingTable,
    max_rejects: int,
    stamp: Stamp,
    hidden: str,
    part: int,
    deliveries: Iterator[Delivery],
) -> Iterator[Any]:
    with new_workspace(settings) as workspace, tasks.connection(settings, writable=True) as con:
        limit_memory(con, settings, len(table.columns))
        share = list(deliveries)
        checked = check(con, workspace, table, share, max_rejects)
        workspace.check_unchanged()
        queries = packed(table, share, checked, stamp)
        yield checked, tasks.insert_once(con, settings, hidden, part, queries)
