"""Finds the files that nothing needs.

DuckLake's own functions are not used: they delete any Parquet file under the data path, and any
file of the user's that was ever added to a table.
"""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from lake.ducklake.connection import Connection
from lake.ducklake.inventory import LakeFile, base_name, below
from lake.ducklake.marker import MARKER
from lake.ducklake.metadata import metadata
from lake.ducklake.storage import StoredFile, list_files
from lake.settings import Lake, Settings

_WRITTEN_BY_DUCKLAKE = re.compile(r"ducklake-[0-9a-f-]{36}(-delete)?\.(parquet|puffin)")
_PARTITION_FOLDERS = re.compile(r"(?<=/)([^/=]+=[^/]*/)+$")
_RUN_RECORD = re.compile(r"_runs/[^/]+\.json")
_SCRATCH = re.compile(r"[0-9a-f]{32}|duckdb_temp_[\w-]+\.(tmp|block)")
YOUNGEST_ORPHAN = timedelta(hours=1)
_YOUNGEST_SCRATCH = timedelta(days=1)


@dataclass
class Leftovers:
    retired: list[StoredFile] = field(default_factory=list)  # once part of a table
    orphans: list[StoredFile] = field(default_factory=list)  # from writes that never committed
    records: list[StoredFile] = field(default_factory=list)  # of failed runs
    spared: list[StoredFile] = field(default_factory=list)  # perhaps orphans, perhaps not ours


def retired_files(con: Connection, lake: Lake) -> dict[str, datetime]:
    """The paths that DuckLake has scheduled for deletion, and since when."""
    found = con.execute(f"""
        select path, path_is_relative, schedule_start::timestamptz::timestamp
        from {metadata(lake, "files_scheduled_for_deletion")}
    """).fetchall()
    return {
        below(lake.data_path, path, is_relative): since.replace(tzinfo=UTC)
        for path, is_relative, since in found
    }


def sort_out(
    lake: Lake,
    stored: list[StoredFile],
    needed: list[LakeFile],
    retired: set[str],
    folders: set[str],
    cutoff: datetime,
) -> Leftovers:
    """Sorts the files that no snapshot reads by whether they are safe to delete.

    One that the catalog has never listed counts as ours only if it has the kind of name that
    DuckLake gives, and lies in the folder of one of our tables.
    """
    # By name alone, so that no difference in how a path is written can cost a live file.
    needed_names = {base_name(file.path) for file in needed}
    other_lakes = tuple(
        file.name.removesuffix(MARKER) for file in stored if file.name.endswith(f"/{MARKER}")
    )
    orphans_before = min(cutoff, datetime.now(UTC) - YOUNGEST_ORPHAN)
    found = Leftovers()
    for file in stored:
        path, name = lake.data_path + file.name, base_name(file.name)
        folder = _PARTITION_FOLDERS.sub("", "/" + file.name.removesuffix(name))[1:]
        may_be_ours = _WRITTEN_BY_DUCKLAKE.fullmatch(name) and not file.name.startswith(other_lakes)
        if _RUN_RECORD.fullmatch(file.name) and file.modified < cutoff:
            found.records.append(file)
        elif name in needed_names or not may_be_ours:
            continue
        elif path in retired:
            found.retired.append(file)
        elif lake.data_path + folder in folders and (
            file.modified < orphans_before or (not lake.on_s3 and _is_cut_short(path))
        ):
            found.orphans.append(file)
        else:
            found.spared.append(file)
    return found


def scratch(settings: Settings) -> list[StoredFile]:
    """The working files that killed commands left in LAKE_HOME. They hold copies of rows."""
    before, found = datetime.now(UTC) - _YOUNGEST_SCRATCH, []
    for folder in settings.home.glob("spill-*"):
        files = list_files(settings, f"{folder.as_posix()}/")
        if all(_SCRATCH.fullmatch(file.name) and file.modified < before for file in files):
            found += [replace(file, name=f"{folder.name}/{file.name}") for file in files]
    return found


def _is_cut_short(path: str) -> bool:
    """A full disk leaves such a file. Nobody can have committed it, so it can go at once."""
    with suppress(FileNotFoundError), Path(path).open("rb") as stream:
        stream.seek(max(stream.seek(0, os.SEEK_END) - 4, 4))  # The first four are the same.
        return path.endswith(".parquet") and stream.read() not in (b"PAR1", b"PARE")
    return False
