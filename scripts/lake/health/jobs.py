"""Doubts about upkeep: a job that failed, an overdue backup, and a mirror that is behind."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import pairwise

from lake.ducklake.commit import Kind
from lake.ducklake.connection import Connection
from lake.ducklake.snapshots import Snapshot
from lake.health.deliveries import Dismissed
from lake.health.doubt import Cause, Doubt, Severity, safe_error, when
from lake.records.job_records import Job, JobRecord, job_record
from lake.settings import Settings

_SHORTEST_WAIT = timedelta(days=2)
_GAPS_TO_WAIT = 1.5
_CHANGES_MARTS = (Kind.BUILD, Kind.ROLLBACK, Kind.SQL)


def job_doubts(
    con: Connection, settings: Settings, history: list[Snapshot], dismissed: Dismissed
) -> Iterator[Doubt]:
    for job in Job:
        record = job_record(settings, job, con)
        last_run = record.failed_at or max(record.successes, default=None)
        if last_run is None or last_run < dismissed.get(job, datetime.min):
            continue
        if problem := _problem(job, record, history):
            text, since = problem
            remedy = f"Run `lake {job}`. If you no longer use it: `lake status --dismiss {job}`."
            yield Doubt(Cause(job), "", Severity.WARNING, text, remedy, since=since)


def _problem(
    job: Job, record: JobRecord, history: list[Snapshot]
) -> tuple[str, datetime | None] | None:
    """What is wrong, and from when if that time is yet to come."""
    if record.failed_at:
        cause = safe_error(record.error)
        return f"`lake {job}` failed at {when(record.failed_at)}: {cause}", None
    last = record.successes[-1]
    if job == Job.BACKUP:
        # The schedule is not known here, so the recent backups stand in for it.
        gaps = (_GAPS_TO_WAIT * (b - a) for a, b in pairwise(record.successes))
        due = last + max([_SHORTEST_WAIT, *gaps])
        return f"A backup is overdue. The last one was made at {when(last)}.", due
    if job == Job.MIRROR and record.snapshot is not None:
        later = (each.kind for each in history if each.id > record.snapshot)
        if any(kind in _CHANGES_MARTS for kind in later):
            return f"The mirror is behind prod. It was last refreshed at {when(last)}.", None
    return None
