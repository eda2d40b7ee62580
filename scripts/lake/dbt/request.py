"""What `lake build` asks of the dbt command that it starts, beyond what plain dbt does."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from lake.incremental.run.borrow import Borrow
from lake.incremental.run.plan import PlanFile
from lake.incremental.run.release import Release


@dataclass(frozen=True)
class Request:
    """The defaults are those of plain dbt."""

    release: Release = field(default_factory=Release)
    # With one, the run passes over all that is up to date, tests too, and then writes its plan.
    plan_file: PlanFile | None = None
    borrow: Borrow = Borrow.NOTHING
    verify: bool = False
    run_whole: str | None = None  # a node whose shortcut failed in the run without dbt
    new_run: Callable[..., Any] | None = None  # makes the run, in place of `Run`
