"""Makes prod, on any kind of catalog and storage, what a backup holds."""

import logging
import uuid
from pathlib import Path

import duckdb

from lake.ducklake import catalog_copy, identity, storage
from lake.ducklake import marker as markers
from lake.ducklake.catalogs import catalog_of
from lake.ducklake.connection import Connection, attach, exists, new_connection
from lake.ducklake.locks import writer_turn
from lake.ducklake.metadata import write_option
from lake.errors import LakeError, NoLakeError
from lake.settings import Settings
from lake.upkeep.backup import (
    CATALOG,
    CHECKSUMS,
    SAVED,
    Copied,
    attach_backup,
    data_folder,
    digest,
)

_UNCHANGED = "Nothing was changed."

log = logging.getLogger(__name__)


def restore(settings: Settings, folder: Path, *, replace: bool = False) -> Copied:
    """Without `replace`, refuses if a catalog is there, or a data path that one may be using."""
    lake, folder = settings.prod, folder.resolve()
    if not (folder / CATALOG).is_file():
        raise LakeError(f"{folder} holds no finished backup. Give the folder of `lake backup DIR`.")
    with writer_turn(settings, lake), new_connection(settings) as con:
        lake_id = attach_backup(con, folder / CATALOG)
        if settings.encrypted and not identity.is_encrypted(con, SAVED):
            raise LakeError(
                "The backup's files are not encrypted, and this lake's should be. Restore it to a "
                f"local lake and run `lake migrate`, or set LAKE_ENCRYPTED=false. {_UNCHANGED}"
            )
        listed = con.execute(f"from backup.{CHECKSUMS}").fetchall()
        is_damaged = _check_destination(con, settings, lake_id, {n for n, *_ in listed}, replace)
        data = data_folder(folder)
        for name, _, checksum in listed:
            if not Path(data, name).is_file() or digest(Path(data, name)) != checksum:
                raise LakeError(
                    f"{data}{name} is missing or damaged. Use another backup. {_UNCHANGED}"
                )
        storage.copy_files(settings, data, lake.data_path, (name for name, *_ in listed))
        if is_damaged:
            catalog_of(settings).set_aside()
        claim = str(uuid.uuid4())
        _install_catalog(con, settings, claim)
        markers.write(
            con, lake, markers.Marker(lake_id, catalog_of(settings).name_in_marker, claim)
        )
        con.execute(f"detach {lake.alias}")
        attach(
            con, settings, lake, writable=True
        )  # On PostgreSQL, it hands new tables to the team.
        [(last,)] = con.execute("select max(snapshot_id) from backup.ducklake_snapshot").fetchall()
    return Copied(last, len(listed), len(listed), sum(size for _, size, _ in listed))


def _check_destination(
    con: Connection, settings: Settings, lake_id: str, names: set[str], replace: bool
) -> bool:
    """Returns whether a catalog file is there that cannot be opened."""
    lake = settings.prod
    present_id, is_damaged = None, False
    is_present = exists(con, settings, lake)
    try:
        attach(con, settings, lake)
        present_id = identity.read(con, lake.alias)
    except NoLakeError:
        is_present = False
    except duckdb.Error:
        is_damaged = True
    except identity.DamagedCatalogError:
        pass  # Its database works, so its rows can be replaced.
    con.execute(f"detach database if exists {lake.alias}")

    own_marker = lake.data_path + identity.MARKER
    marker = markers.read(con, lake.data_path)
    foreign = [
        path
        for path in markers.files_of_lakes(con, lake)
        if (path.endswith(identity.MARKER) and path != own_marker)
        or (marker is None and not is_present and path.removeprefix(lake.data_path) not in names)
        or (marker and marker.lake_id not in (lake_id, present_id))
    ]
    if foreign:
        raise LakeError(
            f"Cannot restore to {lake.data_path}: {foreign[0]} belongs to another lake. "
            f"Point LAKE_STORAGE at an empty place. {_UNCHANGED}"
        )
    if is_present and not replace:
        raise LakeError(
            "There is a lake here already. To overwrite it, and lose every change that the backup "
            f"lacks, add --replace. To restore beside it, change LAKE_HOME. {_UNCHANGED}"
        )
    if marker and not replace:
        raise LakeError(
            f"{lake.data_path} still holds this lake's files, and its catalog may be in use "
            f"elsewhere. If that catalog is lost, add --replace. {_UNCHANGED}"
        )
    return is_damaged


def _install_catalog(con: Connection, settings: Settings, claim: str) -> None:
    """One transaction on the catalog's own tables, which also keeps PostgreSQL's grants."""
    lake = settings.prod
    catalog_of(settings).before_create()
    source = catalog_copy.Tables("backup")
    names = source.names(con)
    destination = catalog_copy.attach_with_tables(con, settings, writable=True)
    con.execute("begin")
    catalog_copy.copy_rows(con, names, source, destination, lake.data_path)
    write_option(con, lake, markers.CLAIM, claim)
    con.execute("commit")
