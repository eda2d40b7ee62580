"""Lists and drops sandboxes, on any kind of catalog."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from lake.ducklake import storage
from lake.ducklake.catalogs import catalog_of
from lake.ducklake.locks import writer_turn
from lake.ducklake.marker import MARKER
from lake.errors import LakeError
from lake.settings import SANDBOX_NAME, SANDBOXES, Lake, Settings


@dataclass(frozen=True)
class Sandbox:
    name: str
    last_used: datetime | None  # UTC; None if its catalog is gone, or this login may not read it
    files: int
    size: int


def sandboxes(settings: Settings) -> list[Sandbox]:
    """Every sandbox that has a catalog or files, by name."""
    used = catalog_of(settings).sandboxes()
    sizes = defaultdict(list)
    for file in storage.list_files(settings, f"{settings.storage}/{SANDBOXES}/"):
        sizes[file.name.partition("/")[0]].append(file.size)
    return [
        Sandbox(name, used.get(name), len(sizes[name]), sum(sizes[name]))
        for name in sorted(used.keys() | sizes.keys())
        if SANDBOX_NAME.fullmatch(name)
    ]


def stale(settings: Settings, days: float) -> list[str]:
    """The CI sandboxes that have not been written for that many days."""
    cutoff = datetime.now(UTC) - timedelta(days=days)
    used = sorted(catalog_of(settings).sandboxes().items())
    return [name for name, time in used if name.startswith("ci_") and time and time < cutoff]


def named(settings: Settings, name: str) -> Lake:
    if not SANDBOX_NAME.fullmatch(name):
        raise LakeError(
            f'"{name}" is not a sandbox. Give a name from `lake sandbox list`, such as dev_ann or '
            "ci_42. Nothing was dropped."
        )
    return settings.lake_named(name)


def drop(settings: Settings, name: str) -> bool:
    """Deletes a sandbox's files and then its catalog, so a rerun finishes an interrupted drop.

    Returns False if there was no such sandbox.
    """
    lake = named(settings, name)
    has_catalog = name in catalog_of(settings).sandboxes()
    if not (has_catalog or storage.list_files(settings, lake.data_path)):
        return False
    with writer_turn(settings, lake):
        names = [file.name for file in storage.list_files(settings, lake.data_path)]
        if inner := next((each for each in names if each.endswith(f"/{MARKER}")), None):
            raise LakeError(
                f"{lake.data_path}{inner} belongs to another lake. Move that lake out of the "
                f"sandbox's folder. {name} was not dropped."
            )
        ours = (each for each in names if each.rpartition("/")[2].startswith((MARKER, "ducklake-")))
        storage.delete_files(settings, lake.data_path, ours)
        catalog_of(settings, lake).drop()
    return True
