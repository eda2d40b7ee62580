"""Merges small files, and rewrites files without their deleted rows. No table's rows change."""

from collections import defaultdict
from dataclasses import dataclass

from lake.ducklake.catalog_writes import label_as_rewrite
from lake.ducklake.commit import Commit, Kind
from lake.ducklake.connection import Connection
from lake.ducklake.inventory import LakeFile, lake_files
from lake.ducklake.snapshots import snapshots
from lake.ducklake.transactions import transaction
from lake.errors import LakeError
from lake.history.deltas import Version, as_scanned, has_places, no_match
from lake.history.shapes import Relation, shape_at
from lake.settings import Lake, Settings
from lake.sql.quoting import literals

SMALL_FILE = 16_000_000  # bytes; a larger file gains nothing from being merged
_WASTEFUL = 0.25  # the share of deleted rows that makes any file worth rewriting
# DuckLake's own merge skips files with deleted rows. We rewrite them once this many are small.
_CLUTTER = 3


@dataclass(frozen=True)
class Plan:
    rewrites: list[tuple[Relation, list[LakeFile]]]  # each list becomes one file
    merges: list[LakeFile]
    small: int  # the size under which files are merged

    @property
    def files(self) -> list[LakeFile]:
        return [*(file for _, files in self.rewrites for file in files), *self.merges]


def plan(con: Connection, lake: Lake, *, purge: bool, only_under: int | None = None) -> Plan:
    """Chooses the files to rewrite and to merge.

    A file with even one deleted row is rewritten in a `purge`, or if it is older than the last
    `lake erase`. With `only_under`, files of that size or more are left alone.
    """
    small = only_under or SMALL_FILE
    kept = snapshots(con, lake)
    now = kept[-1].id
    erased_at = max((each.id for each in kept if each.kind == Kind.ERASE), default=0)
    tables = {each.id: each for each in shape_at(con, lake, now).relations.values()}
    live = [f for f in lake_files(con, lake) if f.is_read_at(now) and f.table_id in tables]
    deleted = {file.data_file_id: file.rows for file in live if file.is_delete_file}

    def is_due(file: LakeFile) -> bool:
        rows = deleted.get(file.data_file_id, 0)
        return rows > 0 and (purge or file.begin <= erased_at or rows >= _WASTEFUL * file.rows)

    rewrites, merges = [], []
    small_by_partition = defaultdict(list)
    for file in (each for each in live if not each.is_delete_file):
        if file.size < small:
            small_by_partition[file.table_id, file.path.rpartition("/")[0]].append(file)
        elif is_due(file) and not only_under:
            rewrites.append((tables[file.table_id], [file]))
    for (table_id, _), files in small_by_partition.items():
        clean = [file for file in files if file.data_file_id not in deleted]
        # Files without deleted rows are rewritten along with the others, to keep the rows in order.
        if any(map(is_due, files)) or len(files) - len(clean) >= _CLUTTER:
            rewrites.append((tables[table_id], files))
        elif len(clean) > 1:
            merges += clean
    return Plan(rewrites, merges, small)


def compact(con: Connection, settings: Settings, lake: Lake, work: Plan) -> None:
    con.execute("set threads = 1")  # Several threads would shuffle the rows.
    if work.rewrites:
        _rewrite(con, settings, lake, work.rewrites)
    if work.merges:
        with transaction(con, settings, lake, Commit(Kind.MAINTAIN, "Merge small files")):
            con.execute(
                f"call ducklake_merge_adjacent_files('{lake.alias}', max_file_size => {work.small})"
            ).fetchall()
    con.execute("reset threads")


def _rewrite(
    con: Connection, settings: Settings, lake: Lake, rewrites: list[tuple[Relation, list[LakeFile]]]
) -> None:
    # Not ducklake_rewrite_data_files: when a file's column is all null, DuckLake 1.0 forgets that
    # column's range there, and after the next insert filters silently miss the older rows.
    done_whole: set[int] = set()
    with transaction(con, settings, lake, Commit(Kind.MAINTAIN, "Rewrite files with deleted rows")):
        for relation, files in rewrites:
            if relation.id in done_whole:
                continue
            table, where, order = relation.sql(lake.alias), "", ""
            if has_places(relation):
                version = Version(relation, lake.alias)
                paths = literals(as_scanned(con, [file.path for file in files], version))
                where = f"where filename in ({paths})"
                order = f"order by list_position([{paths}], filename), file_row_number"
            else:
                done_whole.add(relation.id)
            order = order if len(files) > 1 else ""
            con.execute(f"create or replace temp table _lake_rows as from {table} {where} {order}")
            removed = con.execute(f"delete from {table} {where}").fetchall()
            if removed == [(0,)]:  # DuckLake drops a file once all of its rows are deleted.
                raise no_match(relation, files[0].path)
            if con.execute(f"insert into {table} from temp.main._lake_rows").fetchall() != removed:
                raise LakeError(f"Rewriting {relation} would change its rows. Run `lake check`.")
    con.execute("drop table temp.main._lake_rows")
    label_as_rewrite(con, lake, (relation.id for relation, _ in rewrites))
