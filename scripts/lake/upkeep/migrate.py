"""Copies an embedded lake's present state into the lake that the settings name.

Rows are written anew, so they are encrypted if the new lake is. History stays with the old lake.
"""

import logging
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from lake.ducklake.catalogs import catalog_of
from lake.ducklake.commit import Commit, Kind
from lake.ducklake.connection import attach, enable_catalog, enable_s3, new_connection, open_lakes
from lake.ducklake.identity import INTERNAL_SCHEMA
from lake.ducklake.locks import writer_turn
from lake.ducklake.metadata import current_snapshot
from lake.ducklake.transactions import transaction
from lake.errors import LakeError
from lake.history import reshape
from lake.history.shapes import columns_of, shape_at
from lake.settings import Settings, load_settings

# It refers to the old lake's snapshots. Without it, the first build starts afresh.
_BUILD_STATE = (INTERNAL_SCHEMA, "nodes")
_OLD = "lake_old"

log = logging.getLogger(__name__)


def embedded_settings(settings: Settings, home: Path | None, storage: str | None) -> Settings:
    """The settings of the embedded lake in `home`, by default this project's LAKE_HOME."""
    home = (home or settings.home).resolve()
    place = {"LAKE_HOME": str(home), "LAKE_STORAGE": storage or str(home / "data")}
    for catalog in ("sqlite", "duckdb"):
        old = load_settings(settings.root, {**settings.env, **place, "LAKE_CATALOG": catalog})
        found = catalog_of(old)
        if Path(str(found)).exists() and str(found) != str(catalog_of(settings)):
            return old
    raise LakeError(
        f"{home} holds no embedded lake, other than the one that the settings name. Point .env at "
        "the new lake first, and use --from if the old one is in another folder."
    )


def migrate(old: Settings, settings: Settings) -> dict[str, int]:
    """Commits only if every table reads back the same. Returns each table's number of rows."""
    lake = settings.prod
    # Two embedded catalogs in one folder share a lock.
    same_lock = catalog_of(old).folders == catalog_of(settings).folders
    with writer_turn(old, old.prod), nullcontext() if same_lock else writer_turn(settings, lake):
        with open_lakes(old) as con:
            wanted = shape_at(con, old.prod, current_snapshot(con, old.prod))
        wanted.relations.pop(_BUILD_STATE, None)
        tables = {name: each for name, each in wanted.relations.items() if not each.is_view}
        with new_connection(settings) as con:
            enable_catalog(con, old)
            if old.prod.on_s3:
                enable_s3(con, old)
            attach(con, old, old.prod, alias=_OLD)
            attach(con, settings, lake, writable=True)
            present = shape_at(con, lake, current_snapshot(con, lake))
            if present.relations:
                raise LakeError(
                    f"The new lake already has tables, such as {'.'.join(min(present.relations))}, "
                    "and a migration needs an empty one. Nothing was changed."
                )
            columns = {name: columns_of(con, each.sql(_OLD)) for name, each in tables.items()}
            con.execute(f"use {lake.alias}")
            counts = {}
            with transaction(con, settings, lake, Commit(Kind.MIGRATE, "Copy in an embedded lake")):
                keep = replace(present, schemas=present.schemas & wanted.schemas, macros={})
                reshape.reshape(con, lake.alias, keep, wanted, columns)
                for table in tables.values():
                    log.info(f"Copying {table}...")
                    source, copy = table.sql(_OLD), table.sql(lake.alias)
                    con.execute(f"insert into {copy} from {source}")
                    if (found := reshape.checksum(con, copy)) != reshape.checksum(con, source):
                        raise LakeError(f"The copy of {table} differs. Nothing was copied.")
                    counts[str(table)] = found[0]
    return counts
