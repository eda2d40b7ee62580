"""Copies prod's catalog and files to a folder.

The folder is itself a DuckLake, whatever kind of catalog prod has: `catalog.duckdb` and `data/`.
"""

import hashlib
import json
import logging
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from lake.ducklake import catalog_copy, identity, storage
from lake.ducklake.catalogs import catalog_of
from lake.ducklake.connection import Connection, attach, new_connection
from lake.ducklake.inventory import lake_files, name_in
from lake.ducklake.locks import writer_turn
from lake.ducklake.metadata import metadata
from lake.errors import LakeError
from lake.settings import Lake, Settings
from lake.sql.quoting import literal

CATALOG = "catalog.duckdb"
CHECKSUMS = "backup_files"  # a table beside DuckLake's own, so that both are replaced at once
SAVED = "lake_saved"
_LABEL = "backup.json"
_LOCK = "backup.lock"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Copied:
    snapshot: int
    files: int
    files_copied: int
    bytes_copied: int


def backup(settings: Settings, folder: Path) -> Copied:
    """Makes `folder` a copy of prod at one snapshot, with its history.

    An earlier backup there stays whole until the new one is.
    """
    lake, folder = settings.prod, folder.resolve()
    if (folder.as_posix() + "/").startswith(settings.storage + "/"):
        raise LakeError(f"{folder} is inside the lake's own storage. Choose a folder elsewhere.")
    with ExitStack() as stack:
        if catalog_of(settings).readers_block_writers:  # They then wait, rather than fail.
            stack.enter_context(writer_turn(settings, lake))
        con = stack.enter_context(new_connection(settings))
        attach(con, settings, lake)
        _claim(folder, identity.read(con, lake.alias))
        try:
            stack.enter_context(FileLock(folder / _LOCK, blocking=False))
        except Timeout:
            raise LakeError(f"Another backup to {folder} is running. Let it finish.") from None
        return _back_up(con, settings, folder)


def data_folder(folder: Path) -> str:
    return f"{folder.as_posix()}/data/"


def digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def attach_backup(con: Connection, catalog: Path) -> str:
    """Attaches a backup as `SAVED` and its catalog as `backup`, and returns the lake's id."""
    uri = literal(f"ducklake:duckdb:{catalog}")
    con.execute(f"attach {uri} as {SAVED} (read_only, metadata_catalog 'backup')")
    if lake_id := identity.read(con, SAVED):
        return lake_id
    raise LakeError(f"{catalog} is not a whole backup. Nothing was changed.")


def _claim(folder: Path, lake_id: str | None) -> None:
    label = folder / _LABEL
    if label.exists():
        if json.loads(label.read_text("utf-8"))["lake_id"] != lake_id:
            raise LakeError(f"{folder} holds the backup of another lake. Choose another folder.")
    elif folder.exists() and any(not each.name.startswith(_LABEL) for each in folder.iterdir()):
        raise LakeError(f"{folder} holds other files. Choose a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)  # The catalog holds the key to every encrypted file.
    with storage.replacing(label) as partial:
        partial.write_text(json.dumps({"lake_id": lake_id}), "utf-8")


def _back_up(con: Connection, settings: Settings, folder: Path) -> Copied:
    lake, data = settings.prod, data_folder(folder)
    previous, checksums = _previous(con, folder)
    source = catalog_copy.attach_with_tables(con, settings, writable=False)
    with storage.replacing(folder / CATALOG) as partial:
        partial.with_name(partial.name + ".wal").unlink(missing_ok=True)
        catalog_copy.create_empty(con, partial)
        partial.chmod(0o600)
        con.execute(f"attach {literal(partial)} as backup")
        # One transaction sees one state, and while it is open `lake maintain` deletes no file.
        con.execute("begin")
        [(snapshot,)] = con.execute(
            f"select max(snapshot_id) from {metadata(lake, 'snapshot')}"
        ).fetchall()
        if snapshot < previous:
            raise LakeError(
                f"The backup in {folder} reaches snapshot {previous}, and this lake only "
                f"{snapshot}. Choose another folder, so that the newer copy is kept."
            )
        catalog_copy.copy_rows(con, source.names(con), source, catalog_copy.Tables("backup"), data)
        sizes = _sizes(con, lake)
        there = {file.name: file.size for file in storage.list_files(settings, data)}
        new = [name for name in sizes if name not in checksums or there.get(name) != sizes[name]]
        _copy(settings, data, {name: sizes[name] for name in new})
        checksums |= {name: digest(Path(data, name)) for name in new}
        con.execute(f"create table backup.{CHECKSUMS} (name varchar, size bigint, sha256 varchar)")
        rows = (f"({literal(name)}, {size}, '{checksums[name]}')" for name, size in sizes.items())
        if sizes:
            con.execute(f"insert into backup.{CHECKSUMS} values {', '.join(rows)}")
        con.execute("commit; checkpoint backup; detach backup")
        attach_backup(con, partial)  # A backup that does not open must not replace one that does.
        con.execute(f"detach {SAVED}")
    # What the lake has expired or erased goes from the backup too.
    gone = there.keys() - sizes.keys()
    storage.delete_files(settings, data, (n for n in gone if "ducklake-" in n or n in checksums))
    return Copied(snapshot, len(sizes), len(new), sum(sizes[name] for name in new))


def _previous(con: Connection, folder: Path) -> tuple[int, dict[str, str]]:
    """The earlier backup's newest snapshot, and the checksums of its files."""
    if not (folder / CATALOG).exists():
        return 0, {}
    con.execute(f"attach {literal(folder / CATALOG)} as previous (read_only)")
    [(snapshot,)] = con.execute(
        "select max(snapshot_id) from previous.ducklake_snapshot"
    ).fetchall()
    checksums = dict(con.execute(f"select name, sha256 from previous.{CHECKSUMS}").fetchall())
    con.execute("detach previous")
    return snapshot, checksums


def _sizes(con: Connection, lake: Lake) -> dict[str, int]:
    sizes = {}
    for file in lake_files(con, lake):
        if name := name_in(lake, file.path):
            sizes[name] = file.size
        else:
            log.warning(f"{file.path} is outside the lake's data path. Back it up yourself.")
    return sizes


def _copy(settings: Settings, data: str, sizes: dict[str, int]) -> None:
    source = settings.prod.data_path
    there = {file.name: file.size for file in storage.list_files(settings, source)} if sizes else {}
    if damaged := [name for name, size in sizes.items() if there.get(name) != size]:
        raise LakeError(
            f"{source}{damaged[0]} is missing or has the wrong size. Run `lake check`. "
            "No backup was made, and an earlier one is as it was."
        )
    storage.copy_files(settings, source, data, sizes)
