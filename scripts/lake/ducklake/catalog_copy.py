"""Copies DuckLake's own tables from one catalog to another, whatever their kinds."""

from pathlib import Path
from typing import NamedTuple

import duckdb

from lake.ducklake.connection import Connection, lake_secret
from lake.ducklake.metadata import database_of
from lake.settings import Lake, Settings
from lake.sql.quoting import ident, literal


class Tables(NamedTuple):
    """The attached database and the schema that hold a catalog's tables."""

    database: str
    schema: str = "main"

    @classmethod
    def of(cls, lake: Lake) -> "Tables":
        """Those of an attached lake."""
        return cls(database_of(lake), lake.metadata_schema)

    def sql(self, table: str) -> str:
        """The SQL name of one of them, such as `snapshot`."""
        return ident(*self, f"ducklake_{table}")

    def names(self, con: Connection) -> list[str]:
        found = con.execute(f"show tables from {ident(*self)}").fetchall()
        return [name.removeprefix("ducklake_") for (name,) in found if name.startswith("ducklake_")]


def create_empty(con: Connection, path: Path) -> None:
    """Has DuckLake create its tables in a new file, so that they get their types and keys."""
    con.execute(f"attach {literal(f'ducklake:duckdb:{path}')} as lake_empty; detach lake_empty")


def attach_with_tables(con: Connection, settings: Settings, *, writable: bool) -> Tables:
    """Attaches prod so that its catalog's tables can be listed, which DuckLake usually hides."""
    lake = settings.prod
    con.execute(f"detach database if exists {lake.alias}")
    con.execute(lake_secret(settings, lake, lake.alias))
    con.execute(f"""
        attach 'ducklake:{lake.alias}' as {lake.alias} (
            override_data_path true, metadata_catalog '{database_of(lake)}'
            {"" if writable else ", read_only"})
    """)
    return Tables.of(lake)


def copy_rows(
    con: Connection, names: list[str], source: Tables, destination: Tables, data_path: str
) -> None:
    """Replaces one catalog's rows with another's, in the open transaction."""
    for name in names:
        old, new = source.sql(name), destination.sql(name)
        try:
            con.execute(f"delete from {new}")
        except duckdb.CatalogException:  # Another client has inlined rows in a table of their own.
            con.execute(f"create table {new} as from {old} limit 0")
        if name != "files_scheduled_for_deletion":  # Those files are not copied.
            con.execute(f"insert into {new} by name from {old}")
    con.execute(f"""
        update {destination.sql("metadata")} set value = {literal(data_path)}
        where key = 'data_path'
    """)
