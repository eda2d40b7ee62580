"""A lake's id and format version, and the marker that makes its data path its own."""

import json
import os
import uuid
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection as Connection

from lake.ducklake.commit import Commit, Kind
from lake.ducklake.metadata import metadata
from lake.errors import LakeError
from lake.settings import Lake
from lake.sql.quoting import literal

FORMAT_VERSION = 1
INTERNAL_SCHEMA = "_lake"
MARKER = "_lake.json"
CLAIM = "lake_claim"  # A restore puts one token in the catalog and the marker, to fence off others.
# Inlined rows would sit in the catalog in plain text, out of reach of read-only roles.
_OPTIONS = {"data_inlining_row_limit": "0"}
_ON_DISK = {"parquet_compression": "lz4", "parquet_row_group_size": "61440"}
_ON_S3 = {"parquet_compression": "zstd", "parquet_compression_level": "1"}


class DamagedCatalogError(LakeError):
    """The catalog's database opens, but DuckLake cannot make sense of its rows."""


def read(con: Connection, alias: str) -> str | None:
    """The attached lake's id, or None if its creation never finished. Refuses a newer format."""
    try:
        [(version, lake_id)] = con.execute(
            f"select format_version, lake_id from {alias}.{INTERNAL_SCHEMA}.about"
        ).fetchall()
    except duckdb.CatalogException as error:
        if "does not exist" in str(error):
            return None
        raise DamagedCatalogError(
            f"The lake's catalog is damaged. {error}\nUse `lake restore DIR --replace`."
        ) from None
    if version > FORMAT_VERSION:
        raise LakeError(
            f"This lake has format version {version}, and this release of datalake reads up to "
            f"{FORMAT_VERSION}. Upgrade datalake. Nothing was changed."
        )
    return str(lake_id)


def is_encrypted(con: Connection, alias: str) -> bool:
    return _option(con, alias, "encrypted") == "true"


def _option(con: Connection, alias: str, name: str) -> str | None:
    found = con.execute(f"select value from {alias}.options() where option_name = '{name}'")
    return next((str(value) for (value,) in found.fetchall()), None)


def create(con: Connection, lake: Lake, alias: str, author: str) -> None:
    check_path_is_free(con, lake)
    lake_id = str(uuid.uuid4())
    write_marker(con, lake, lake_id)
    for option, value in (_OPTIONS | (_ON_S3 if lake.on_s3 else _ON_DISK)).items():
        con.execute(f"call {alias}.set_option('{option}', '{value}')")
    # A view lives in the catalog alone, so it can be read when the files cannot.
    con.execute(f"""
        begin;
        create schema if not exists {alias}.{INTERNAL_SCHEMA};
        create view {alias}.{INTERNAL_SCHEMA}.about as
            select {FORMAT_VERSION} as format_version, '{lake_id}' as lake_id;
        {Commit(Kind.CREATE, "Create the lake").statement(alias, author)};
        commit
    """)


def files_of_lakes(con: Connection, lake: Lake) -> list[str]:
    """Every marker and DuckLake file under the data path, and every marker above it."""
    files = _files_under(con, lake)
    found = [file for file in files if file.rpartition("/")[2].startswith((MARKER, "ducklake-"))]
    folder = lake.data_path.rstrip("/")
    while (folder := folder.rpartition("/")[0]) not in ("", "s3:/"):
        if read_marker(con, folder + "/"):
            found.append(f"{folder}/{MARKER}")
    return [file for file in found if file.endswith((MARKER, ".parquet", ".puffin"))]


def check_path_is_free(con: Connection, lake: Lake) -> None:
    """Refuses a data path at, inside or around another lake's, whose files it could delete."""
    taken = files_of_lakes(con, lake)
    if taken == [lake.data_path + MARKER]:
        marker = read_marker(con, lake.data_path)
        if marker and marker["catalog"] == _catalog_name(lake):
            taken = []  # Left by a creation of this same lake that was cut short.
    if taken:
        raise LakeError(
            f"Cannot create a lake at {lake.data_path}: {taken[0]} belongs to another lake. "
            "Point LAKE_STORAGE elsewhere, or check LAKE_HOME and LAKE_CATALOG if you meant to "
            "open that lake. If its catalog is lost, use `lake restore`."
        )


def check_owner(con: Connection, lake: Lake, lake_id: str) -> None:
    """Refuses to write to a data path that is not this catalog's, and notes a move of either."""
    marker = check_marker(con, lake, lake_id)
    if lake.catalog_file and marker["catalog"] != _catalog_name(lake):
        write_marker(con, lake, lake_id, marker.get("claim"))
    if _former_folder(con, lake):
        con.execute(f"""
            update {metadata(lake, "metadata")} set value = {literal(lake.data_path)}
            where key = 'data_path'
        """)


def check_marker(con: Connection, lake: Lake, lake_id: str) -> dict[str, str]:
    marker = read_marker(con, lake.data_path)
    if marker is None or marker["lake_id"] != lake_id:
        raise LakeError(
            f"{lake.data_path} does not hold this lake's files: its {MARKER} is missing or names "
            "another lake. Point LAKE_STORAGE at the files, or use `lake restore`."
        )
    if marker.get("claim") and marker["claim"] != _option(con, lake.alias, CLAIM):
        raise LakeError(
            f"`lake restore` has given {lake.data_path} to another catalog, and this one is out of "
            "date. Check LAKE_HOME, LAKE_CATALOG and PGDATABASE, or run the restore again."
        )
    former = _former_folder(con, lake)
    if former and read_marker(con, former) == marker and not Path(former).samefile(lake.data_path):
        raise LakeError(
            f"{lake.data_path} is a copy of {former}, and both belong to one PostgreSQL catalog. "
            f"Point LAKE_STORAGE at the original, or delete its {MARKER} if the files have moved."
        )
    if lake.catalog_file is None or marker["catalog"] == _catalog_name(lake):
        return marker
    original = Path("" if lake.on_s3 else lake.data_path, marker["catalog"]).resolve()
    if original.exists():
        raise LakeError(
            f"This catalog is a copy of {original}, and both point at {lake.data_path}. "
            "Copy the data too, and point LAKE_STORAGE at the copy."
        )
    return marker


def read_marker(con: Connection, folder: str) -> dict[str, str] | None:
    if not folder.startswith("s3://"):
        file = Path(folder, MARKER)
        return json.loads(file.read_text("utf-8")) if file.is_file() else None
    try:
        found = con.execute(f"select content from read_text({literal(folder + MARKER)})").fetchall()
    except duckdb.HTTPException as error:
        if error.status_code == 404:
            return None
        raise
    return json.loads(found[0][0]) if found else None


def write_marker(con: Connection, lake: Lake, lake_id: str, claim: str | None = None) -> None:
    if not lake.on_s3:
        Path(lake.data_path).mkdir(parents=True, exist_ok=True)
    con.execute(f"""
        copy (
            select {literal(lake_id)} as lake_id, {literal(_catalog_name(lake))} as catalog,
                {literal(claim)}::varchar as claim
        ) to {literal(lake.data_path + MARKER)} (format json, use_tmp_file {not lake.on_s3})
    """)


def _former_folder(con: Connection, lake: Lake) -> str | None:
    """Where a PostgreSQL catalog, which is not copied with a project, last wrote if not here."""
    if lake.catalog_file or lake.on_s3:
        return None
    folder = _option(con, lake.alias, "data_path") or lake.data_path
    return None if folder == lake.data_path or folder.startswith("s3://") else folder


def _catalog_name(lake: Lake) -> str:
    if lake.catalog_file is None:
        return f"postgres:{lake.metadata_schema}"
    if lake.on_s3:
        return str(lake.catalog_file)
    # Relative, so that it stays true when a project is moved or copied whole.
    return os.path.relpath(lake.catalog_file, lake.data_path)


def _files_under(con: Connection, lake: Lake) -> list[str]:
    if lake.on_s3:
        found = con.execute(f"from glob({literal(lake.data_path + '**')})").fetchall()
        return [file for (file,) in found]
    return [file.as_posix() for file in Path(lake.data_path).rglob("*")]
