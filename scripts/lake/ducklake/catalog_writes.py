"""Changes to DuckLake's own tables that DuckLake has no function for."""

from collections.abc import Iterable

from lake.ducklake.commit import Kind, has_kind
from lake.ducklake.connection import Connection
from lake.ducklake.inventory import name_in
from lake.ducklake.metadata import metadata
from lake.settings import Lake
from lake.sql.quoting import literal, literals


def label_as_rewrite(con: Connection, lake: Lake, table_ids: Iterable[int]) -> None:
    """Labels our last commit as DuckLake labels its own rewrite of files.

    It deleted rows and inserted the same ones, and builds must not take that for a change.
    """
    label = ",".join(dict.fromkeys(f"rewrite_delete:{table_id}" for table_id in table_ids))
    [(committed,)] = con.execute(f"from {lake.alias}.last_committed_snapshot()").fetchall()
    con.execute(f"""
        update {metadata(lake, "snapshot_changes")} set changes_made = {literal(label)}
        where snapshot_id = {literal(committed)} and {has_kind(Kind.MAINTAIN)}
    """)


def forget_retired(con: Connection, lake: Lake, paths: list[str]) -> None:
    """Takes files that have been deleted off DuckLake's list of files to delete."""
    names = [*paths, *(name_in(lake, path) or path for path in paths)]
    table = metadata(lake, "files_scheduled_for_deletion")
    if names:
        con.execute(f"delete from {table} where path in ({literals(names)})")
