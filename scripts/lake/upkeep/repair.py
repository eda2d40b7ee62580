"""Repairs a prod that came from a torn backup. `ducklake.tears` says how those came about."""

from lake.ducklake import tears
from lake.ducklake.catalog_copy import Tables
from lake.ducklake.connection import Connection
from lake.ducklake.inventory import lake_files
from lake.ducklake.metadata import current_snapshot
from lake.ducklake.transactions import writer
from lake.history.shapes import shape_at
from lake.settings import Settings
from lake.upkeep import compaction


def repair(settings: Settings) -> None:
    """No row that the lake has now is changed."""
    with writer(settings, settings.prod) as con:
        con.execute("begin")
        tears.remove_later_rows(con, Tables.of(settings.prod))
        con.execute("commit")
        rewrite_torn_files(con, settings)


def rewrite_torn_files(con: Connection, settings: Settings) -> None:
    lake = settings.prod
    if torn := tears.files_to_rewrite(con, Tables.of(lake)):
        relations = shape_at(con, lake, current_snapshot(con, lake)).relations.values()
        tables = {each.id: each for each in relations}
        rewrites = [
            (tables[file.table_id], [file])
            for file in lake_files(con, lake)
            if file.data_file_id in torn and not file.is_delete_file
        ]
        compaction.compact(con, settings, lake, compaction.Plan(rewrites, [], 0))


def explain(tables: list[str]) -> str:
    return (
        "was copied by release 0.1.0 while a commit was landing, and mixes two snapshots. "
        f"Rows may be missing from, or doubled in: {', '.join(tables)}."
    )
