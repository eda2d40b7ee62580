"""Builds only what differs from prod, and reads the rest from there."""

import logging
from pathlib import Path

from lake.ducklake.connection import open_lakes
from lake.errors import NoLakeError
from lake.records.run_records import saved_manifest
from lake.settings import Settings

log = logging.getLogger(__name__)


def deferral_flags(settings: Settings, folder: Path, *, select: bool) -> list[str]:
    """dbt's flags for comparing with the manifest that prod keeps, which is written to `folder`."""
    try:
        with open_lakes(settings) as con:
            manifest = saved_manifest(con, settings.prod)
    except NoLakeError:
        manifest = None
    if manifest is None:
        log.info("Prod has not been built yet, so there is nothing to defer to. Building it all.")
        return []
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "manifest.json").write_text(manifest, encoding="utf-8")
    flags = ["--state", str(folder), "--defer"]
    # With --favor-state, a model left in the sandbox by an earlier run cannot stand in for prod's.
    return [*flags, "--favor-state", "--select", "state:modified+"] if select else flags
