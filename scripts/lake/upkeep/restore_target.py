"""Looks at what a restore would overwrite, and refuses what it must never overwrite."""

from dataclasses import dataclass, field

import duckdb

from lake.ducklake import identity, marker
from lake.ducklake.catalogs import Catalog
from lake.ducklake.connection import Connection, attach
from lake.ducklake.inventory import name_in
from lake.ducklake.snapshots import Snapshot, snapshots
from lake.errors import LakeError, NoLakeError
from lake.upkeep.backup_folder import SAVED, State

_REHEARSE = "To try a backup without touching any lake, use `lake restore DIR --into FOLDER`."
UNCHANGED = "Nothing was changed."


@dataclass
class Target:
    """The catalog and data path that the settings name."""

    catalog: str
    data_path: str
    is_occupied: bool = False  # by a catalog, or by the files of one
    is_working: bool = False  # it is a lake that opens
    is_unreadable: bool = False  # its database cannot even be opened
    is_another_lake: bool = False
    newer_snapshots: list[Snapshot] = field(default_factory=list)  # that the backup lacks
    newer_files: int = 0  # counted only where there is no catalog to list snapshots

    @property
    def loses_work(self) -> bool:
        return bool(self.is_another_lake or self.newer_snapshots or self.newer_files)


def inspect(
    con: Connection, catalog: Catalog, lake_id: str, state: State, *, replace: bool
) -> Target:
    """The backup, whose lake has `lake_id`, must be attached as `SAVED`."""
    lake = catalog.lake
    target = Target(str(catalog), lake.data_path)
    has_catalog, present_id = _read_catalog(con, catalog, lake_id, target)
    own = marker.read(con, lake.data_path)
    files = marker.files_of_lakes(con, lake)
    markers = [path for path in files if path.endswith(marker.MARKER)]
    unknown = [p for p in files if p not in markers and name_in(lake, p) not in state.files]
    foreign = [path for path in markers if path != lake.data_path + marker.MARKER]
    if own and own.lake_id not in (lake_id, present_id):
        foreign += markers
    elif not (own or has_catalog):
        foreign += unknown
    if foreign:
        raise LakeError(
            f"Cannot restore to {lake.data_path}: {foreign[0]} belongs to another lake. "
            f"Point LAKE_STORAGE at an empty place. {UNCHANGED}"
        )
    if own and (owner := marker.other_catalog_file(catalog, own)):
        raise LakeError(
            f"Cannot restore to {lake.data_path}: those are the files of the catalog {owner}, "
            f"and the settings name {catalog}. {_REHEARSE} To give the files a new catalog, move "
            f"the old one away first. {UNCHANGED}"
        )
    if has_catalog and not replace:
        raise LakeError(
            f"There is a lake in {catalog} already. {_REHEARSE} To overwrite this lake, and lose "
            f"every change that the backup lacks, add --replace. {UNCHANGED}"
        )
    if own and not replace:
        raise LakeError(
            f"{lake.data_path} still holds this lake's files, and its catalog may be in use "
            f"elsewhere. {_REHEARSE} If that catalog is lost, add --replace. {UNCHANGED}"
        )
    target.is_occupied = has_catalog or own is not None
    target.newer_files = 0 if present_id else len(unknown)
    return target


def _read_catalog(
    con: Connection, catalog: Catalog, lake_id: str, target: Target
) -> tuple[bool, str | None]:
    """Whether there is a catalog, and its lake's id if that can be read."""
    lake, present_id = catalog.lake, None
    has_catalog = catalog.exists(con)
    try:
        attach(con, catalog.settings, lake)
        present_id = identity.read(con, lake.alias)
        saved = snapshots(con, lake, alias=SAVED)
        known = {(each.id, each.time) for each in saved}
        target.is_working = True
        target.is_another_lake = present_id != lake_id
        target.newer_snapshots = [
            each
            for each in snapshots(con, lake)
            if each.id >= saved[0].id and (each.id, each.time) not in known and not each.is_hidden
        ]
        if files := marker.other_data_path(con, catalog, present_id or ""):
            raise LakeError(
                f"The lake in {catalog} has its files in {files}, and the settings name "
                f"{lake.data_path}. {_REHEARSE} To overwrite that lake, run this with its own "
                f"LAKE_HOME and LAKE_STORAGE. {UNCHANGED}"
            )
    except NoLakeError:
        has_catalog = False
    except duckdb.Error:
        target.is_unreadable = True
    except identity.DamagedCatalogError:
        pass  # Its database works, so its rows can be replaced.
    con.execute(f"detach database if exists {lake.alias}")
    return has_catalog, present_id
