"""Makes prod, on any kind of catalog and storage, what a backup holds."""

import logging
import uuid
from collections.abc import Callable
from pathlib import Path

from lake.ducklake import catalog_copy, checksums, identity, marker, storage, tears
from lake.ducklake.catalogs import Catalog, catalog_of
from lake.ducklake.connection import Connection, attach, new_connection
from lake.ducklake.locks import writer_turn
from lake.ducklake.metadata import write_option
from lake.errors import LakeError
from lake.settings import Settings, load_settings
from lake.upkeep import backup_folder, file_faults, repair, restore_target
from lake.upkeep.backup import Copied
from lake.upkeep.backup_folder import LATEST, PREVIOUS, SAVED, TABLES, State
from lake.upkeep.restore_target import UNCHANGED, Target

log = logging.getLogger(__name__)


def restore(
    settings: Settings,
    folder: Path,
    *,
    replace: bool = False,
    previous: bool = False,
    confirm: Callable[[Target], None] = lambda target: None,
    accept_torn: bool = False,
) -> Copied:
    """Without `replace`, refuses if a catalog is there, or a data path that one may be using.

    With it, `confirm` is shown what will be overwritten, and can stop that by raising an error.
    """
    lake, folder, catalog = settings.prod, folder.resolve(), catalog_of(settings)
    state, data = _state(folder, previous), backup_folder.data_folder(folder)
    with writer_turn(settings, lake), new_connection(settings) as con:
        lake_id = backup_folder.attach_as_lake(con, state.catalog)
        if settings.encrypted and not identity.is_encrypted(con, SAVED):
            raise LakeError(
                "The backup's files are not encrypted, and this lake's should be. Restore it to a "
                f"local lake and run `lake migrate`, or set LAKE_ENCRYPTED=false. {UNCHANGED}"
            )
        torn = tears.examine(con, TABLES)
        if torn.beyond_repair and state.version == 1 and not accept_torn:
            raise LakeError(
                f"The backup in {folder} {repair.explain(torn.beyond_repair)} "
                f"{_alternative(state.catalog)} To get at what it holds, add --into FOLDER. "
                + UNCHANGED
            )
        target = restore_target.inspect(con, catalog, lake_id, state, replace=replace)
        for name, file in state.files.items():
            if fault := file_faults.by_checksum(Path(data, name), file.sha256):
                raise LakeError(f"{data}{name} {fault}. {_alternative(state.catalog)} {UNCHANGED}")
        if target.is_occupied:
            confirm(target)

        storage.copy_files(settings, data, lake.data_path, state.files)
        known = {(Path(name).name, file.size): file.sha256 for name, file in state.files.items()}
        checksums.replace_all(lake, checksums.read(lake) | known)
        if target.is_unreadable:
            catalog.set_aside()
        claim = str(uuid.uuid4())
        _install_catalog(con, catalog, claim, is_torn=torn.has_later_rows)
        marker.write(con, lake, marker.Marker(lake_id, catalog.name_in_marker, claim))
        con.execute(f"detach {lake.alias}")
        attach(con, settings, lake, writable=True)
        if torn.has_later_rows:
            repair.rewrite_torn_files(con, settings)
            log.warning("The backup held parts of a later commit, which have been taken out.")
    size = sum(file.size for file in state.files.values())
    return Copied(state.snapshot, len(state.files), len(state.files), size)


def rehearsal_settings(settings: Settings, folder: Path) -> Settings:
    """Settings for a lake that lies wholly in a new folder, and knows of none of prod's servers."""
    folder = folder.resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise LakeError(f"{folder} is not empty. Give --into a new folder. {UNCHANGED}")
    if (folder.as_posix() + "/").startswith(settings.storage + "/"):
        raise LakeError(f"{folder} is inside the lake's own storage. Choose a folder elsewhere.")
    return load_settings(settings.root, rehearsal_variables(folder), with_env_file=False)


def rehearsal_variables(folder: Path) -> dict[str, str]:
    """The three settings that together say where a lake is."""
    return {
        "LAKE_HOME": str(folder),
        "LAKE_CATALOG": "sqlite",
        "LAKE_STORAGE": str(folder / "data"),
    }


def _state(folder: Path, previous: bool) -> State:
    catalog = folder / (PREVIOUS if previous else LATEST)
    if previous and (folder / LATEST).is_file() and not catalog.is_file():
        raise LakeError(
            f"{folder} holds no previous state: the lake has not changed since its first backup "
            "there, or it has been purged since. Leave out --previous."
        )
    if not catalog.is_file():
        raise LakeError(f"{folder} holds no finished backup. Give the folder of `lake backup DIR`.")
    try:
        return backup_folder.read_state(catalog)
    except backup_folder.UnreadableStateError as error:
        raise LakeError(f"{error} {_alternative(catalog)} {UNCHANGED}") from None


def _alternative(catalog: Path) -> str:
    if catalog.name == LATEST and catalog.with_name(PREVIOUS).exists():
        return "Try --previous, or another backup."
    return "Use another backup."


def _install_catalog(con: Connection, catalog: Catalog, claim: str, *, is_torn: bool) -> None:
    """One transaction that replaces the rows of the tables, and so keeps PostgreSQL's grants."""
    lake = catalog.lake
    catalog.before_create()
    names = TABLES.names(con)  # Listing them fails once a damaged lake is attached.
    destination = catalog_copy.attach_with_tables(con, catalog.settings, writable=True)
    catalog.after_attach_to_write()
    con.execute("begin")
    catalog_copy.copy_rows(con, names, TABLES, destination, lake.data_path)
    if is_torn:
        tears.remove_later_rows(con, destination)
    write_option(con, lake, marker.CLAIM, claim)
    con.execute("commit")
