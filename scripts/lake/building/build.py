"""`lake build`: dbt build, less whatever is up to date."""

import contextlib
import gc
import logging
import os
import sys
from collections.abc import Sequence
from functools import partial

import duckdb

from lake import stages
from lake.building.deferral import deferral_flags
from lake.building.link import Link
from lake.building.plan import PlanFile, project_digest
from lake.building.queries import Relation
from lake.building.replay import replay, stale_nodes
from lake.building.tracker import Tracker
from lake.errors import LakeError
from lake.locks import require_writer, writer_turn
from lake.settings import PROD, Settings

_SELECTORS = ("-s", "--select", "-m", "--models", "--selector")


log = logging.getLogger(__name__)


def build(
    settings: Settings,
    target: str = "dev",
    args: Sequence[str] = (),
    *,
    slim: bool = False,
    spark: str | None = None,
) -> bool:
    """Builds and tests what has changed. Returns whether it succeeded.

    `args` go to dbt, which prints its own log.
    A `slim` build makes only the models that differ from prod's, and their children.
    `spark` is the master of a cluster that builds the models that have a `split_by`.
    """
    # A folder per lake, because dbt parses the whole project again when the target changes.
    folder = settings.root / "target" / settings.lake_for(target).name
    if slim and target == PROD:
        raise LakeError("--slim compares a sandbox with prod. Use it with --target dev or ci.")
    if slim:
        os.environ["LAKE_SLIM"] = "1"  # For dbt_project.yml.
        select = not any(arg.partition("=")[0] in _SELECTORS for arg in args)
        args = [*deferral_flags(settings, folder / "prod", select=select), *args]
    plan = PlanFile(folder / "plan.json", project_digest(settings, args))
    options = ["--target", target, "--target-path", str(folder), "--no-write-json", *args]
    if spark is not None:
        return _on_spark(settings, target, spark, plan, options)
    if plan.path.exists() and (outcome := _without_dbt(settings, target, plan)):
        log.info(outcome)
        return True

    require_writer(settings, settings.lake_for(target))  # Before dbt takes its time to start.
    # dbt makes millions of objects that live to the end, and tracing them is a fifth of its time.
    gc.disable()
    try:
        from lake.dbt.hooks import running_as
        from lake.dbt.run import Run

        with running_as(partial(Run, plan=plan)):
            return run_dbt(settings, "build", *options)
    finally:
        gc.freeze()
        gc.enable()


def run_dbt(settings: Settings, *args: str) -> bool:
    """Runs a dbt command on the project, in this process. Returns whether it succeeded."""
    from dbt.cli.exceptions import DbtUsageException
    from dbt.cli.main import dbtRunner

    with contextlib.chdir(settings.root):
        colors = [] if sys.stderr.isatty() else ["--no-use-colors"]
        result = dbtRunner().invoke([*args, *colors])
    if isinstance(result.exception, DbtUsageException):  # The one error that dbt has not logged.
        raise LakeError(f"{result.exception} See `dbt {args[0]} --help`.")
    return bool(result.success)


def _on_spark(
    settings: Settings, target: str, master: str, plan: PlanFile, options: Sequence[str]
) -> bool:
    from lake.spark.cluster import connect

    lake = settings.lake_for(target)
    staged: dict[Relation, Relation] = {}
    # Loads wait too, so that both runs read the same rows.
    with (
        connect(settings, lake, master) as cluster,
        stages.cleared_after(settings),
        writer_turn(settings, lake, "all"),
    ):
        from lake.dbt.hooks import running_as
        from lake.dbt.rehearsal import Rehearsal
        from lake.dbt.run import Run

        with running_as(partial(Rehearsal, cluster=cluster, staged=staged)):
            if not run_dbt(settings, "build", *options, "--quiet"):
                return False
        with running_as(partial(Run, plan=plan, staged=staged)):
            return run_dbt(settings, "build", *options)


def _without_dbt(settings: Settings, target: str, plan: PlanFile) -> str | None:
    """Does the whole build and says how it went, if no code and no table's shape has changed."""
    link = Link(settings, settings.lake_for(target), writable=False)
    with duckdb.connect() as con:
        link.connect(con)
        con.execute("begin")
        tracker = Tracker(link)
        known = plan.read(tracker.relations)
        stale = known and stale_nodes(tracker, known.codes)
        con.execute("rollback")
        if stale == []:
            return "Everything is up to date."
        if not (known and stale and known.can_replay):
            return None
        with writer_turn(settings, link.lake, "build"):
            try:
                link.reopen_to_write()
                return replay(link, known.codes)
            finally:
                con.close()  # Before the turn ends: a duckdb catalog is locked until then.
