"""Merges the tiny files that daily runs leave, since every scan opens each of them."""

import logging

import duckdb

from lake.ducklake.commit import Kind
from lake.ducklake.connection import Connection
from lake.ducklake.metadata import metadata
from lake.ducklake.transactions import writer
from lake.errors import LakeError, describe
from lake.settings import Lake, Settings

# A merged file is seldom this small, so rows are not written again and again.
_TINY_FILE = 2_000_000
MOST_TINY_FILES = 16

log = logging.getLogger(__name__)


def is_due(con: Connection, lake: Lake) -> bool:
    crowded = con.execute(f"""
        select 1 from {metadata(lake, "data_file")}
        where end_snapshot is null and file_size_bytes < {_TINY_FILE}
        group by table_id, parse_dirpath(path) having count(*) > {MOST_TINY_FILES}
    """)
    return bool(crowded.fetchall())


def tidy(settings: Settings) -> None:
    """Follows a build that has published, so it only warns if it cannot finish."""
    from lake.ducklake.snapshots import snapshots
    from lake.upkeep import compaction

    lake = settings.prod
    try:
        with writer(settings, lake) as con:
            # If a load has come first, merging would hide from the next build what it changed.
            if [each for each in snapshots(con, lake) if not each.is_hidden][-1].kind == Kind.BUILD:
                work = compaction.plan(con, lake, purge=False, only_under=_TINY_FILE)
                compaction.compact(con, settings, lake, work)
                log.info("Merged %d small files.", len(work.files))
    except (duckdb.Error, LakeError, OSError) as error:
        log.warning("Small files were not merged. %s", describe(error, settings))
