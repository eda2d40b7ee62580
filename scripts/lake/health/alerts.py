"""Tells each endpoint in `LAKE_NOTIFY` once when a problem appears, and once when it clears.

Every prod job imports this module, so it imports the rest only when there is someone to tell.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from lake.ducklake.catalogs import catalog_of
from lake.errors import describe
from lake.records import side_files
from lake.settings import Lake, Settings

if TYPE_CHECKING:
    from lake.health.verdict import Verdict

log = logging.getLogger(__name__)
_is_inside_job: ContextVar[bool] = ContextVar("is_inside_job", default=False)


@contextmanager
def alerting(settings: Settings, lake: Lake, *, after_load: bool = False) -> Iterator[None]:
    """Announces the verdict when the block ends, however it ends, unless by Ctrl-C.

    Only the outermost of nested blocks does, so a load and a build in one job send one message.
    """
    if not lake.is_prod or _is_inside_job.get():
        yield
        return

    def announce_safely() -> None:
        try:
            announce(settings, after_load=after_load)
        except Exception as error:  # The job's own outcome matters more, even than a bug here.
            log.warning(f"No alert could be sent: {describe(error, settings)}")

    token = _is_inside_job.set(True)
    try:
        yield
    except Exception:
        announce_safely()
        raise
    else:
        announce_safely()
    finally:
        _is_inside_job.reset(token)


def announce(
    settings: Settings, found: "Verdict | None" = None, *, after_load: bool = False
) -> None:
    """Renews the analysts' verdict, and sends each endpoint what is new to it."""
    has_endpoints, has_analysts = "LAKE_NOTIFY" in settings.env, False
    if catalog_of(settings).is_server:
        with side_files.best_effort(settings, "the latest verdict"):
            shared = side_files.place(settings, side_files.SHARED_VERDICT)
            has_analysts = bool(side_files.read(settings, shared))
    if not (has_endpoints or has_analysts):
        return

    from lake.health.messages import send_news
    from lake.health.verdict import share_verdict, verdict

    found = found or verdict(settings)
    if has_analysts and side_files.is_writer(settings):
        with side_files.best_effort(settings, "the latest verdict"):
            share_verdict(settings, found)
    if has_endpoints:
        send_news(settings, found, after_load=after_load)
