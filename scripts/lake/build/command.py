"""`lake build`: dbt build, less whatever is up to date.

There are three ways to finish: with nothing to do, without dbt, and with dbt. Each is imported
only when the quicker one before it cannot be taken.
"""

import contextlib
import gc
import logging
import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from lake.dbt.after_release import record_early_failure, releasing
from lake.dbt.request import Request
from lake.ducklake.locks import require_writer
from lake.ducklake.receipts import Receipt
from lake.errors import LakeError
from lake.incremental.run.borrow import Borrow
from lake.incremental.run.plan import NOTHING_TO_DO, NeedsDbt, PlanFile
from lake.incremental.run.release import Release
from lake.incremental.step import Step
from lake.records.run_records import has_open_failures
from lake.settings import Lake, Settings

log = logging.getLogger(__name__)


def build(
    settings: Settings,
    target: str = "dev",
    args: Sequence[str] = (),
    *,
    slim: bool | None = None,
    verify: bool = False,
    spark: str | None = None,
) -> bool:
    """Builds and tests what has changed. Returns whether it succeeded.

    `args` go to dbt, which prints its own log.
    A sandbox takes from prod what it would only compute again. With `slim` it takes all that has
    prod's code, and with `slim=False` nothing.
    `verify` compares each table that is updated in place with a full refresh.
    `spark` is the master of a cluster that builds the models that have a `split_by`.
    """
    lake = settings.lake_for(target)
    _prepare(lake, slim)
    plan_file = PlanFile(settings.root, _folder(settings, lake) / "plan.json", [slim, *args])
    receipt = Receipt(settings, f"build-{lake.name}", (settings.prod, lake), None)
    with releasing(settings, lake, tidy=True) as release:
        try:
            if spark is not None:
                raise NeedsDbt("the build is on Spark")
            log.info(_without_dbt(settings, lake, plan_file, receipt, release, verify=verify))
            release.succeeded, run_whole = True, None
        except NeedsDbt as need:
            require_writer(settings, lake)  # Before dbt takes its time to start.
            log.info(f"Starting dbt: {need}.")
            run_whole = need.run_whole
        if not release.succeeded:
            request = Request(release, plan_file, Borrow.for_build(lake, slim), verify, run_whole)
            release.succeeded = _with_dbt(settings, target, args, request, spark)
        if not release.succeeded:
            cause = "dbt could not use dbt_project.yml or the profile."
            record_early_failure(settings, lake, release, cause)
        elif release.is_idle and plan_file.key:
            receipt.write(plan_file.key, release.run_id)
    return release.succeeded


def planned_steps(
    settings: Settings, target: str = "dev", args: Sequence[str] = (), *, slim: bool | None = None
) -> list[tuple[str, Step]] | None:
    """Each node's name, and what `build` would do for it. None if dbt cannot read the project."""
    from lake.dbt.dry_run import DryRun

    lake = settings.lake_for(target)
    _prepare(lake, slim)
    steps: list[tuple[str, Step]] = []
    request = Request(borrow=Borrow.for_build(lake, slim), new_run=partial(DryRun, steps=steps))
    return steps if _run_as(settings, target, request, "compile", "--quiet", *args) else None


def _prepare(lake: Lake, slim: bool | None) -> None:
    if slim and lake.is_prod:
        raise LakeError("--slim compares a sandbox with prod. Use it with --target dev or ci.")
    if slim:
        os.environ["LAKE_SLIM"] = "1"  # For dbt_project.yml.


def _without_dbt(
    settings: Settings,
    lake: Lake,
    plan_file: PlanFile,
    receipt: Receipt,
    release: Release,
    *,
    verify: bool,
) -> str:
    plan = plan_file.read()
    if receipt.read() == plan_file.key and not (lake.is_prod and has_open_failures(settings)):
        return NOTHING_TO_DO

    from lake.incremental.link import Link
    from lake.incremental.run.without_dbt import without_dbt

    link = Link(settings, lake, writable=False, profile=plan.profile, verify=verify)
    return without_dbt(link, plan, release)


def _with_dbt(
    settings: Settings, target: str, args: Sequence[str], request: Request, spark: str | None
) -> bool:
    def dbt_build(request: Request, *more: str) -> bool:
        return _run_as(settings, target, request, "build", *args, *more)

    if spark is None:
        return dbt_build(request)
    from lake.spark.build import build_on_spark

    return build_on_spark(settings, settings.lake_for(target), spark, request, dbt_build)


def _run_as(settings: Settings, target: str, request: Request, *args: str) -> bool:
    """Runs a dbt command, given as `args`, on one of the lake's targets."""
    folder = _folder(settings, settings.lake_for(target))
    options = ["--target", target, "--target-path", str(folder), "--no-write-json"]
    # dbt makes millions of objects that live to the end, and tracing them is a fifth of its time.
    gc.disable()
    try:
        from mashumaro.config import BaseConfig

        from lake.ducklake.connection import prepare_databases

        prepare_databases(settings, 1)  # Importing dbt leaves every other core idle.
        BaseConfig.lazy_compilation = True  # dbt never uses most serializers of its classes.
        from lake.dbt.command import requesting

        with requesting(request):
            return run_dbt(settings, args[0], *options, *args[1:])
    finally:
        gc.freeze()
        gc.enable()


def run_dbt(settings: Settings, *args: str) -> bool:
    """Runs a dbt command on the project, in this process. Returns whether it succeeded."""
    from dbt.cli.exceptions import DbtUsageException
    from dbt.cli.main import dbtRunner

    from lake.dbt import patches

    with contextlib.chdir(settings.root), patches.quick_start():
        colors = [] if sys.stderr.isatty() else ["--no-use-colors"]
        result = dbtRunner().invoke([*args, *colors])
    if isinstance(result.exception, DbtUsageException):  # The one error that dbt has not logged.
        raise LakeError(f"{result.exception} See `dbt {args[0]} --help`.")
    return bool(result.success)


def _folder(settings: Settings, lake: Lake) -> Path:
    """One for each lake, because dbt parses the whole project again when the target changes."""
    return settings.root / "target" / lake.name
