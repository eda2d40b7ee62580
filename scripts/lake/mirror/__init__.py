"""A copy of the granted tables in a plain PostgreSQL database, for BI tools.

Every build imports this module, so it imports the rest only when there is a mirror.
"""

import logging

from lake.errors import NoLakeError, describe, is_expected
from lake.settings import Settings

log = logging.getLogger(__name__)


def follow(settings: Settings) -> None:
    """Updates the mirror, if there is one, after a change to prod. A failure is only a warning.

    Close every connection to the lake first.
    """
    if "LAKE_MIRROR" not in settings.env:
        return
    from lake.mirror.update import update

    try:
        log.info(update(settings))
    except NoLakeError:
        pass
    except Exception as error:
        if not is_expected(error):
            raise
        log.warning(
            f"The mirror is behind prod. {describe(error, settings)}\n"
            "Prod is not affected. The next build, or `lake mirror`, catches up."
        )


def purge(settings: Settings) -> list[str]:
    """Removes erased rows from the mirror's files. Returns each place where some may remain."""
    if "LAKE_MIRROR" not in settings.env:
        return []
    from lake.mirror.dead_rows import remove_dead_rows
    from lake.mirror.update import update

    try:
        update(settings)
        return remove_dead_rows(settings)
    except Exception as error:
        if not is_expected(error):
            raise
        return [f"The mirror, which could not be updated. {describe(error, settings)}"]
