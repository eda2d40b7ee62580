"""What a backup's folder holds. It is itself a DuckLake, whatever kind of catalog prod has.

    backup.json       {"version": 1, "lake_id": ...}
    catalog.duckdb    the latest state: DuckLake's tables, and two of ours
    previous.duckdb   the state before it, in the same form
    data/             the files of both states

Our tables are `backup_files (name, size, sha256)` and `backup_about (version)`. They are in the
catalog's file so that one rename replaces them together. Version 1, which release 0.1.0 wrote, has
no `backup_about`, and may be torn.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import duckdb

from lake.ducklake import identity, storage
from lake.ducklake.catalog_copy import Tables
from lake.ducklake.connection import Connection
from lake.errors import LakeError, check_version
from lake.history import reshape
from lake.sql.quoting import literal, literals
from lake.upkeep.erasures import LAST_PURGE

LATEST = "catalog.duckdb"
PREVIOUS = "previous.duckdb"
LOCK = "backup.lock"
SAVED = "lake_saved"  # the name under which a backup is attached as a lake
TABLES = Tables("backup")  # and its catalog's tables
_LABEL = "backup.json"
_LABEL_VERSION = 1
_STATE_VERSION = 2


class SavedFile(NamedTuple):
    size: int
    sha256: str


@dataclass(frozen=True)
class State:
    """Prod at one snapshot, with its history."""

    catalog: Path
    version: int
    snapshot: int
    time: str  # of that snapshot
    last_purge: str | None
    files: dict[str, SavedFile]  # by name below `data/`


class UnreadableStateError(LakeError):
    pass


def data_folder(folder: Path) -> str:
    return f"{folder.as_posix()}/data/"


def claim(folder: Path, lake_id: str | None) -> None:
    """Makes the folder this lake's backup, unless it holds something else."""
    label = folder / _LABEL
    if label.exists():
        try:
            stored = json.loads(label.read_bytes())
            check_version(str(label), stored.get("version", 1), _LABEL_VERSION)
            owner = stored["lake_id"]
        except (AttributeError, KeyError, TypeError, ValueError):
            raise LakeError(
                f"{label}, which says whose backup this is, is damaged. Choose another folder. "
                "`lake restore` does not need that file. No backup was made."
            ) from None
        if owner != lake_id:
            raise LakeError(f"{folder} holds the backup of another lake. Choose another folder.")
    elif folder.exists() and any(not each.name.startswith(_LABEL) for each in folder.iterdir()):
        raise LakeError(f"{folder} holds other files. Choose a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)  # The catalog holds the key to every encrypted file.
    with storage.replacing(label) as partial:
        partial.write_text(json.dumps({"version": _LABEL_VERSION, "lake_id": lake_id}), "utf-8")


def write_records(con: Connection, files: Mapping[str, SavedFile]) -> None:
    """Adds our tables to the catalog that is attached as `TABLES`."""
    con.execute(f"""
        create table backup.backup_about as select {_STATE_VERSION} as version;
        create table backup.backup_files (name varchar, size bigint, sha256 varchar)
    """)
    if rows := [f"({literals([name, file.size, file.sha256])})" for name, file in files.items()]:
        con.execute(f"insert into backup.backup_files values {', '.join(rows)}")


def read_state(catalog: Path) -> State:
    """Reads every row, since DuckDB verifies a block of its file only when it reads it."""
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as con:
            con.execute(f"attach {literal(catalog)} as backup (type duckdb, read_only); use backup")
            names = [name for (name,) in con.execute("show tables").fetchall()]
            about = "select version from backup_about" if "backup_about" in names else "select 1"
            [(version,)] = con.execute(about).fetchall()
            check_version(str(catalog), version, _STATE_VERSION)
            for name in TABLES.names(con):
                reshape.checksum(con, TABLES.sql(name))
            [(snapshot, time, last_purge)] = con.execute(f"""
                select max(snapshot_id), arg_max(snapshot_time, snapshot_id)::varchar,
                    (select value from ducklake_metadata where key = '{LAST_PURGE}')
                from ducklake_snapshot
            """).fetchall()
            rows = con.execute("select name, size, sha256 from backup_files").fetchall()
    except duckdb.Error as error:
        raise UnreadableStateError(
            f"{catalog} is damaged ({str(error).splitlines()[0]})."
        ) from None
    files = {name: SavedFile(size, sha256) for name, size, sha256 in rows}
    return State(catalog, version, snapshot, time, last_purge, files)


def attach_as_lake(con: Connection, catalog: Path) -> str:
    """Attaches a state as `SAVED` and its catalog as `TABLES`, and returns the lake's id."""
    uri = literal(f"ducklake:duckdb:{catalog}")
    con.execute(f"attach {uri} as {SAVED} (read_only, metadata_catalog '{TABLES.database}')")
    if lake_id := identity.read(con, SAVED):
        return lake_id
    raise LakeError(f"{catalog} is not a whole backup. Nothing was changed.")
