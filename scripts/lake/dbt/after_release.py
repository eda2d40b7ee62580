"""What follows a command that may have changed prod, with dbt or without it.

A build with nothing to do imports this module, so it imports neither dbt nor DuckDB.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from lake import mirror
from lake.health.alerts import alerting
from lake.incremental.run.release import Release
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
