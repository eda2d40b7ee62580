"""What follows a command that may have changed prod, with dbt or without it.

A build with nothing to do imports this module, so it imports neither dbt nor DuckDB.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from lake import mirror
from lake.errors import describe
from lake.health.alerts import alerting
from lake.incremental.run.release import Release
from lake.records import run_records, side_files
from lake.settings import Lake, Settings


@contextmanager
def releasing(settings: Settings, lake: Lake, *, tidy: bool) -> Iterator[Release]:
    """Wraps a whole command. The block must give up its write lock and close its connection."""
    release = Release()
    with alerting(settings, lake):
        yield release
        if not (release.succeeded and lake.is_prod):
            return
        mirror.follow(settings)
        if tidy and release.has_many_small_files:
            from lake.upkeep import small_files

            small_files.tidy(settings)


def record_early_failure(
    settings: Settings, lake: Lake, release: Release, error: BaseException | str
) -> None:
    """Records a build of prod that failed before its run began, as on a parse error."""
    if release.is_recorded or not (lake.is_prod and side_files.is_writer(settings)):
        return
    from lake.incremental.run.publish import describe_run

    release.is_recorded = True
    cause = run_records.without_values(describe(error, settings))
    run = describe_run(settings, str(uuid.uuid4()), "dbt build", [], cause)
    run_records.record_failed(settings, run)
