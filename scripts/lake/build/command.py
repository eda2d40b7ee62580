"""`lake build`: dbt build, less whatever is up to date.

Each way to finish is imported only when the quicker one before it cannot be taken.
"""

import contextlib
import gc
import logging
import os
import sys
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from lake.ducklake.locks import require_writer
from lake.ducklake.receipts import Receipt
from lake.errors import LakeError
from lake.incremental.run.selection import NOTHING_TO_DO, PlanFile, project_digest
from lake.settings import Settings

if TYPE_CHECKING:
    from lake.incremental.link import Link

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
    lake = settings.lake_for(target)
    # A folder per lake, because dbt parses the whole project again when the target changes.
    folder = settings.root / "target" / lake.name
    if slim and lake.is_prod:
        raise LakeError("--slim compares a sandbox with prod. Use it with --target dev or ci.")
    if slim:
        from lake.build.slim import deferral_flags

        os.environ["LAKE_SLIM"] = "1"  # For dbt_project.yml.
        select = not any(arg.partition("=")[0] in _SELECTORS for arg in args)
        args = [*deferral_flags(settings, folder / "prod", select=select), *args]
    plan = PlanFile(folder / "plan.json", project_digest(settings, args))
    options = ["--target", target, "--target-path", str(folder), "--no-write-json", *args]
    if spark is not None:
        from lake.spark.build import build_on_spark

        return build_on_spark(
            settings, lake, spark, plan, partial(run_dbt, settings, "build", *options)
        )

    receipt = Receipt(settings, f"build-{lake.name}", (settings.prod, lake), plan.project)
    if outcome := receipt.read():
        log.info(outcome)
        return True

    from lake.incremental.link import Link
    from lake.incremental.run.without_dbt import without_dbt
    from lake.upkeep.small_files import tidy

    links = [Link(settings, lake, writable=False)]
    if plan.path.exists() and (outcome := without_dbt(links[0], plan, receipt)):
        log.info(outcome)
    else:
        require_writer(settings, lake)  # Before dbt takes its time to start.
        if not _with_dbt(settings, options, plan, links):
            return False
    if links[-1].settled_by:
        receipt.write(NOTHING_TO_DO, links[-1].settled_by)
    if links[-1].needs_tidying:
        tidy(settings)
    return True


def _with_dbt(settings: Settings, options: list[str], plan: PlanFile, links: list["Link"]) -> bool:
    """Adds the run's link to `links`."""
    # dbt makes millions of objects that live to the end, and tracing them is a fifth of its time.
    gc.disable()
    try:
        from lake.dbt.hooks import running_as
        from lake.dbt.run import Run

        def new_run(link: "Link", task: Any, flags: Any) -> Run:
            links.append(link)
            return Run(link, task, flags, plan)

        with running_as(new_run):
            return run_dbt(settings, "build", *options)
    finally:
        gc.freeze()
        gc.enable()


def run_dbt(settings: Settings, *args: str) -> bool:
    """Runs a dbt command on the project, in this process. Returns whether it succeeded."""
    from dbt.cli.exceptions import DbtUsageException
    from dbt.cli.main import dbtRunner

    from lake.dbt import startup

    startup.shorten()
    with contextlib.chdir(settings.root):
        colors = [] if sys.stderr.isatty() else ["--no-use-colors"]
        result = dbtRunner().invoke([*args, *colors])
    if isinstance(result.exception, DbtUsageException):  # The one error that dbt has not logged.
        raise LakeError(f"{result.exception} See `dbt {args[0]} --help`.")
    return bool(result.success)
