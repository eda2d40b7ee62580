"""`lake build`: dbt build, less whatever is up to date."""

import contextlib
import gc
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from lake.building.deferral import deferral_flags
from lake.building.plan import PlanFile, project_digest
from lake.building.timeline import Level
from lake.building.tracker import Tracker
from lake.connection import open_lakes
from lake.errors import LakeError, NoLakeError
from lake.settings import PROD, Settings

_SELECTORS = ("-s", "--select", "-m", "--models", "--selector")


@dataclass(frozen=True)
class Outcome:
    succeeded: bool
    started_dbt: bool


def build(
    settings: Settings, target: str = "dev", args: Sequence[str] = (), *, slim: bool = False
) -> Outcome:
    """Builds and tests what has changed. `args` go to dbt, which prints its own log.

    A `slim` build makes only the models that differ from prod's, and their children.
    """
    # A folder per lake, because dbt parses the whole project again when the target changes.
    folder = settings.root / "target" / settings.lake_for(target).name
    if slim and target == PROD:
        raise LakeError("--slim compares a sandbox with prod. Use it with --target dev or ci.")
    if slim:
        select = not any(arg.partition("=")[0] in _SELECTORS for arg in args)
        args = [*deferral_flags(settings, folder / "prod", select=select), *args]
    plan = PlanFile(folder / "plan.json", project_digest(settings, args))
    if plan.path.exists() and _is_up_to_date(settings, target, plan):
        return Outcome(succeeded=True, started_dbt=False)

    # dbt makes millions of objects that live to the end, and tracing them is a fifth of its time.
    gc.disable()
    from lake.dbt.run import Run

    Run.plan = plan
    try:
        options = ["--target", target, "--target-path", str(folder), "--no-write-json", *args]
        return Outcome(succeeded=run_dbt(settings, "build", *options), started_dbt=True)
    finally:
        Run.plan = None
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


def _is_up_to_date(settings: Settings, target: str, plan: PlanFile) -> bool:
    lake = settings.lake_for(target)
    try:
        con = open_lakes(settings, target)
    except NoLakeError:
        return False
    with con:
        con.execute("begin")
        tracker = Tracker(con, lake, list({settings.prod, lake}))
        codes = plan.read(tracker.relations)
        return codes is not None and all(
            tracker.staleness(node_id, code) == Level.NONE for node_id, code in codes.items()
        )
