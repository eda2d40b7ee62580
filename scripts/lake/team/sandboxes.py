"""Lists and drops sandboxes, on any kind of catalog."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from lake.ducklake import credentials, storage
from lake.ducklake.identity import MARKER
from lake.ducklake.locks import held_turn, writer_turn
from lake.errors import LakeError
from lake.settings import SANDBOXES, Lake, Settings

_NAME = re.compile(r"(dev|ci)_[a-z0-9_]+")


@dataclass(frozen=True)
class Sandbox:
    name: str
    last_used: datetime | None  # UTC; None if its catalog is gone, or is not ours to see
    files: int
    size: int


def sandboxes(settings: Settings) -> list[Sandbox]:
    """Every sandbox that has a catalog or files, by name."""
    used = _last_used(settings)
    sizes = defaultdict(list)
    for file in storage.list_files(settings, f"{settings.storage}/{SANDBOXES}/"):
        sizes[file.name.partition("/")[0]].append(file.size)
    return [
        Sandbox(name, used.get(name), len(sizes[name]), sum(sizes[name]))
        for name in sorted(used.keys() | sizes.keys())
        if _NAME.fullmatch(name)
    ]


def stale(settings: Settings, days: float) -> list[str]:
    """The CI sandboxes that nothing has written for that long."""
    cutoff = datetime.now(UTC) - timedelta(days=days)
    used = sorted(_last_used(settings).items())
    return [name for name, time in used if name.startswith("ci_") and time and time < cutoff]


def named(settings: Settings, name: str) -> Lake:
    if not _NAME.fullmatch(name):
        raise LakeError(
            f'"{name}" is not a sandbox. Give a name from `lake sandbox list`, such as dev_ann or '
            "ci_42. Nothing was dropped."
        )
    return settings.lake_named(name)


def drop(settings: Settings, name: str) -> bool:
    """Deletes a sandbox's files and then its catalog, so a rerun finishes an interrupted drop.

    False if there was no such sandbox.
    """
    lake = named(settings, name)
    if name not in _last_used(settings) and not storage.list_files(settings, lake.data_path):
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
        if turn := held_turn(lake):
            turn.drop_catalog()
        for file in _catalog_files(lake):
            file.unlink(missing_ok=True)
    return True


def _last_used(settings: Settings) -> dict[str, datetime | None]:
    """By the name of each sandbox that has a catalog."""
    if catalog := settings.prod.catalog_file:
        lakes = (
            settings.lake_named(each.stem) for each in catalog.parent.glob(f"*{catalog.suffix}")
        )
        return {lake.name: _modified(lake) for lake in lakes if _NAME.fullmatch(lake.name)}
    from lake.ducklake import postgres_schema

    with credentials.postgres_client(settings) as client:
        lakes = (settings.lake_named(name) for name in postgres_schema.sandbox_names(client))
        return {lake.name: postgres_schema.last_turn(client, lake) for lake in lakes}


def _catalog_files(lake: Lake) -> list[Path]:
    """An embedded catalog, and its write-ahead log."""
    file = lake.catalog_file
    return sorted(file.parent.glob(f"{file.name}*"), reverse=True) if file else []


def _modified(lake: Lake) -> datetime:
    return datetime.fromtimestamp(max(file.stat().st_mtime for file in _catalog_files(lake)), UTC)
