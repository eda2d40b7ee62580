"""When each of prod's upkeep jobs last succeeded, and why it failed if it has since."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING

from lake.errors import NoLakeError, describe
from lake.records import side_files
from lake.records.run_records import without_values
from lake.settings import Settings

if TYPE_CHECKING:
    from lake.ducklake.connection import Connection

_SUCCESSES_KEPT = 8


class Job(StrEnum):
    """The values name files and commands, so they never change."""

    BACKUP = "backup"
    MAINTAIN = "maintain"
    MIRROR = "mirror"


@dataclass
class JobRecord:
    successes: list[datetime] = field(default_factory=list)  # the latest few, oldest first
    snapshot: int | None = None  # of prod, which the last success copied
    failed_at: datetime | None = None  # None once it has succeeded again
    error: str = ""


@contextmanager
def recording(settings: Settings, job: Job) -> Iterator[JobRecord]:
    """Records how the block ends. A job that copies prod sets `snapshot` on what this yields."""
    outcome = JobRecord()
    try:
        yield outcome
    except NoLakeError:
        raise
    except Exception as error:
        if side_files.is_writer(settings):
            outcome.failed_at = side_files.now()
            outcome.error = without_values(describe(error, settings))
            _store(settings, job, outcome)
        raise
    _store(settings, job, outcome)


def job_record(settings: Settings, job: Job, con: "Connection | None" = None) -> JobRecord:
    form = side_files.read(settings, side_files.place(settings, job), con)
    if form is None:
        return JobRecord()
    return JobRecord(
        successes=[datetime.fromisoformat(time) for time in form["successes"]],
        snapshot=form["snapshot"],
        failed_at=form["failed_at"] and datetime.fromisoformat(form["failed_at"]),
        error=form["error"],
    )


def _store(settings: Settings, job: Job, outcome: JobRecord) -> None:
    with side_files.best_effort(settings, f"`lake {job}`"):
        earlier = job_record(settings, job)
        succeeded = [] if outcome.failed_at else [side_files.now()]
        form = {
            "successes": [*earlier.successes, *succeeded][-_SUCCESSES_KEPT:],
            "snapshot": earlier.snapshot if outcome.failed_at else outcome.snapshot,
            "failed_at": outcome.failed_at,
            "error": outcome.error,
        }
        side_files.write(settings, side_files.place(settings, job), form)
