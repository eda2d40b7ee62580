"""Makes writers take turns. A turn ends with its process, so a crash leaves no lock behind."""

import logging
from contextlib import AbstractContextManager

from lake.ducklake.catalogs import Turn, catalog_of
from lake.ducklake.catalogs.postgres import held_turn
from lake.settings import Lake, Settings

__all__ = ["Turn", "held_turn", "require_writer", "writer_turn"]

log = logging.getLogger(__name__)


def writer_turn(
    settings: Settings, lake: Lake, turn: Turn = "all"
) -> AbstractContextManager[object]:
    """Holds the right to write to a lake, waiting for it if need be. Not re-entrant."""

    def on_wait() -> None:
        log.info(f"Waiting for another writer to finish with {lake.name}...")

    return catalog_of(settings, lake).turn(turn, on_wait)


def require_writer(settings: Settings, lake: Lake) -> None:
    catalog_of(settings, lake).require_writer()
