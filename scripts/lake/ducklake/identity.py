"""A lake's id and format version, and the creation that gives it both."""

import uuid

import duckdb
from duckdb import DuckDBPyConnection as Connection

from lake.ducklake import marker
from lake.ducklake.catalogs import Catalog
from lake.ducklake.commit import Commit, Kind
from lake.ducklake.metadata import read_option
from lake.errors import LakeError, check_version

FORMAT_VERSION = 1
INTERNAL_SCHEMA = "_lake"
# By default DuckLake keeps small inserts in the catalog itself ("inlining"). They would be there in
# plain text, and in tables that read-only roles may not read.
_OPTIONS = {"data_inlining_row_limit": "0"}
_ON_DISK = {
    "parquet_compression": "lz4",
    "parquet_row_group_size": "61440",
    "target_file_size": "128MB",
}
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
    check_version("This lake", version, FORMAT_VERSION)
    return str(lake_id)


def is_encrypted(con: Connection, alias: str) -> bool:
    return read_option(con, alias, "encrypted") == "true"


def create(con: Connection, catalog: Catalog, alias: str) -> None:
    lake, author, lake_id = catalog.lake, catalog.settings.user, str(uuid.uuid4())
    marker.check_path_is_free(con, catalog)
    marker.write(con, lake, marker.Marker(lake_id, catalog.name_in_marker))
    for option, value in (_OPTIONS | (_ON_S3 if lake.on_s3 else _ON_DISK)).items():
        con.execute(f"call {alias}.set_option('{option}', '{value}')")
    # It is a view because a view needs no data file, and so can be read when the files are lost.
    con.execute(f"""
        begin;
        create schema if not exists {alias}.{INTERNAL_SCHEMA};
        create view {alias}.{INTERNAL_SCHEMA}.about as
            select {FORMAT_VERSION} as format_version, '{lake_id}' as lake_id;
        {Commit(Kind.CREATE, "Create the lake").statement(alias, author)};
        commit
    """)
