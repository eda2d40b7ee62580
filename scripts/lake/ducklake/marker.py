"""The marker file that says which lake a data path belongs to.

Maintenance deletes files that its catalog does not list. So two catalogs must never write to one
data path, and the marker lets a writer find out before it does.
"""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection as Connection

from lake.ducklake import metadata
from lake.ducklake.catalogs import Catalog
from lake.errors import LakeError, check_version
from lake.settings import Lake
from lake.sql.quoting import literal

MARKER = "_lake.json"
# A restore puts one random token in both the catalog, under this name, and the marker. Any other
# catalog of the same files lacks the token, and can no longer write.
CLAIM = "lake_claim"
_VERSION = 1


@dataclass(frozen=True)
class Marker:
    """Stored as `{"version": 1, "lake_id": ..., "catalog": ..., "claim": ...}`."""

    lake_id: str
    catalog: str  # a catalog's `name_in_marker`
    claim: str | None = None


def read(con: Connection, folder: str) -> Marker | None:
    content = _content(con, folder + MARKER)
    if content is None:
        return None
    try:
        stored = json.loads(content)
        check_version(folder + MARKER, stored.get("version", 1), _VERSION)
        return Marker(stored["lake_id"], stored["catalog"], stored.get("claim"))
    except (AttributeError, KeyError, TypeError, ValueError):
        raise LakeError(
            f"{folder}{MARKER}, which says whose files these are, is damaged. "
            "Delete it and use `lake restore DIR --replace`. Nothing was changed."
        ) from None


def write(con: Connection, lake: Lake, marker: Marker) -> None:
    if not lake.on_s3:
        Path(lake.data_path).mkdir(parents=True, exist_ok=True)
    con.execute(f"""
        copy (
            select {_VERSION} as version, {literal(marker.lake_id)} as lake_id,
                {literal(marker.catalog)} as catalog, {literal(marker.claim)}::varchar as claim
        ) to {literal(lake.data_path + MARKER)} (format json, use_tmp_file {not lake.on_s3})
    """)


def files_of_lakes(con: Connection, lake: Lake) -> list[str]:
    """Every marker and DuckLake file under the data path, and every marker above it."""
    files = _files_under(con, lake)
    found = [file for file in files if file.rpartition("/")[2].startswith((MARKER, "ducklake-"))]
    folder = lake.data_path.rstrip("/")
    while (folder := folder.rpartition("/")[0]) not in ("", "s3:/"):
        if _content(con, f"{folder}/{MARKER}") is not None:
            found.append(f"{folder}/{MARKER}")
    return [file for file in found if file.endswith((MARKER, ".parquet", ".puffin"))]


def check_path_is_free(con: Connection, catalog: Catalog) -> None:
    """Refuses a data path at, inside or around another lake's, whose files it could delete."""
    lake = catalog.lake
    taken = files_of_lakes(con, lake)
    if taken == [lake.data_path + MARKER]:
        marker = read(con, lake.data_path)
        if marker and marker.catalog == catalog.name_in_marker:
            taken = []  # An earlier attempt to create this same lake was cut short.
    if taken:
        raise LakeError(
            f"Cannot create a lake at {lake.data_path}: {taken[0]} belongs to another lake. "
            "Point LAKE_STORAGE elsewhere, or check LAKE_HOME and LAKE_CATALOG if you meant to "
            "open that lake. If its catalog is lost, use `lake restore`."
        )


def check_and_update(con: Connection, catalog: Catalog, lake_id: str) -> None:
    """Like `check`. If the catalog or the files have been moved, it records their new place."""
    lake = catalog.lake
    marker = check(con, catalog, lake_id)
    if not catalog.is_server and marker.catalog != catalog.name_in_marker:
        write(con, lake, replace(marker, catalog=catalog.name_in_marker))
    if _former_folder(con, catalog):
        metadata.write_option(con, lake, "data_path", lake.data_path)


def check(con: Connection, catalog: Catalog, lake_id: str) -> Marker:
    """Refuses a data path that is not the attached catalog's own."""
    lake = catalog.lake
    marker = read(con, lake.data_path)
    if marker is None or marker.lake_id != lake_id:
        raise LakeError(
            f"{lake.data_path} does not hold this lake's files: its {MARKER} is missing or names "
            "another lake. Point LAKE_STORAGE at the files, or use `lake restore`."
        )
    if marker.claim and marker.claim != metadata.read_option(con, lake.alias, CLAIM):
        raise LakeError(
            f"`lake restore` has given {lake.data_path} to another catalog, and this one is out of "
            "date. Check LAKE_HOME, LAKE_CATALOG and PGDATABASE, or run the restore again."
        )
    if former := other_data_path(con, catalog, lake_id):
        raise LakeError(
            f"{lake.data_path} is a copy of {former}, and both belong to one PostgreSQL catalog. "
            f"Point LAKE_STORAGE at the original, or delete its {MARKER} if the files have moved."
        )
    if not catalog.is_server and (original := other_catalog_file(catalog, marker)):
        raise LakeError(
            f"This catalog is a copy of {original}, and both point at {lake.data_path}. "
            "Copy the data too, and point LAKE_STORAGE at the copy."
        )
    return marker


def other_catalog_file(catalog: Catalog, marker: Marker) -> Path | None:
    """The catalog that the marker names, if that is a file which exists and is not this one."""
    lake = catalog.lake
    named = Path("" if lake.on_s3 else lake.data_path, marker.catalog).resolve()
    return named if marker.catalog != catalog.name_in_marker and named.exists() else None


def other_data_path(con: Connection, catalog: Catalog, lake_id: str) -> str | None:
    """The folder that the attached catalog last wrote to, if it is still there and is not ours."""
    former, ours = _former_folder(con, catalog), Path(catalog.lake.data_path)
    if former is None or (ours.exists() and Path(former).exists() and ours.samefile(former)):
        return None
    marker = read(con, former)
    is_its_own = marker and (marker.lake_id, marker.catalog) == (lake_id, catalog.name_in_marker)
    claim = metadata.read_option(con, catalog.lake.alias, CLAIM)
    return former if marker and is_its_own and marker.claim == claim else None


def _former_folder(con: Connection, catalog: Catalog) -> str | None:
    """Where a server's catalog last wrote, if not here. Copying a project does not copy it."""
    lake = catalog.lake
    if not catalog.is_server or lake.on_s3:
        return None
    folder = metadata.read_option(con, lake.alias, "data_path") or lake.data_path
    return None if folder == lake.data_path or folder.startswith("s3://") else folder


def _content(con: Connection, path: str) -> bytes | None:
    if not path.startswith("s3://"):
        return Path(path).read_bytes() if Path(path).is_file() else None
    try:
        found = con.execute(f"select content from read_blob({literal(path)})").fetchall()
    except duckdb.HTTPException as error:
        if error.status_code == 404:
            return None
        raise
    return found[0][0] if found else None


def _files_under(con: Connection, lake: Lake) -> list[str]:
    if lake.on_s3:
        found = con.execute(f"from glob({literal(lake.data_path + '**')})").fetchall()
        return [file for (file,) in found]
    return [file.as_posix() for file in Path(lake.data_path).rglob("*")]
