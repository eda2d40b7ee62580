"""Recognises a catalog that mixes two moments, and repairs it where nothing is missing.

Release 0.1.0 copied a SQLite catalog's tables one after another, outside any transaction. A commit
that landed meanwhile left part of itself in the backup: for example "this file ends at snapshot 8"
in a catalog whose last snapshot is 7. Restored, such a lake reads correctly until it reaches its
own snapshot 8, and then loses or doubles rows.
"""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import count, pairwise
from typing import NamedTuple

from lake.ducklake.catalog_copy import Tables
from lake.ducklake.connection import Connection

_WITH_SPANS = (
    *("schema", "table", "view", "column", "tag", "column_tag", "macro"),
    *("partition_info", "sort_info", "data_file", "delete_file"),
)
_ABOUT_FILES = ("file_column_stats", "file_variant_stats", "file_partition_value")
_CHANGE = re.compile(r"(\w+):(\d+)(?:,|$)")


@dataclass(frozen=True)
class Tears:
    has_later_rows: bool  # from commits after the last snapshot, which `remove_later_rows` undoes
    beyond_repair: list[str]  # the tables whose rows may be wrong already


class _File(NamedTuple):
    id: int
    is_delete_file: bool
    table_id: int
    begin: int
    newest: int  # the last snapshot whose work it holds
    end: int | None


def examine(con: Connection, tables: Tables) -> Tears:
    last, next_id = _head(con, tables)
    later = [f"select 1 from {tables.sql(name)} where {_is_later(last)}" for name in _WITH_SPANS]
    later.append(f"select 1 from {tables.sql('delete_file')} where {_masks_later_rows(last)}")
    has_later_rows = bool(con.execute(f"{' union all '.join(later)} limit 1").fetchall())
    wrong = _wrong_tables(con, tables, last, next_id)
    names = con.execute(f"""
        select table_id, schema_name || '.' || table_name
        from {tables.sql("table")} t join {tables.sql("schema")} using (schema_id)
        where coalesce(t.end_snapshot > {last}, true)
    """).fetchall()
    return Tears(has_later_rows, sorted({name for id_, name in names if id_ in wrong}))


def remove_later_rows(con: Connection, tables: Tables) -> None:
    """In the open transaction. Afterwards, rewrite the `files_to_rewrite`."""
    last, next_id = _head(con, tables)
    for table in map(tables.sql, _WITH_SPANS):
        con.execute(f"delete from {table} where begin_snapshot > {last}")
        con.execute(f"update {table} set end_snapshot = null where end_snapshot > {last}")
    for table in map(tables.sql, _ABOUT_FILES):
        con.execute(f"delete from {table} where data_file_id >= {next_id}")
    # The next commit will give out the ids from `next_id` on, so these files take unused ones.
    used = {file.id for file in _files(con, tables)}
    unused = (id_ for id_ in count(next_id - 1, -1) if id_ not in used)
    for id_ in (each for each in used if each >= next_id):
        con.execute(f"""
            update {tables.sql("delete_file")} set delete_file_id = {next(unused)}
            where delete_file_id = {id_}
        """)


def files_to_rewrite(con: Connection, tables: Tables) -> set[int]:
    """The data files whose delete file also lists rows that a later commit deleted."""
    last, _ = _head(con, tables)
    found = con.execute(
        f"select data_file_id from {tables.sql('delete_file')} where {_masks_later_rows(last)}"
    )
    return {id_ for (id_,) in found.fetchall()}


def _is_later(last: int) -> str:
    return f"begin_snapshot > {last} or end_snapshot > {last}"


def _masks_later_rows(last: int) -> str:
    return f"partial_max > {last} and end_snapshot is null"


def _head(con: Connection, tables: Tables) -> tuple[int, int]:
    """The last snapshot, and the id that the next new file will get."""
    [(last, next_id)] = con.execute(
        f"select max(snapshot_id), max(next_file_id) from {tables.sql('snapshot')}"
    ).fetchall()
    return last, next_id


def _files(con: Connection, tables: Tables) -> list[_File]:
    shared = "table_id, begin_snapshot, greatest(begin_snapshot, partial_max), end_snapshot"
    found = con.execute(f"""
        select data_file_id, false, {shared} from {tables.sql("data_file")}
        union all select delete_file_id, true, {shared} from {tables.sql("delete_file")}
    """)
    return [_File(*row) for row in found.fetchall()]


def _wrong_tables(con: Connection, tables: Tables, last: int, next_id: int) -> set[int]:
    """Compares the files with what each snapshot says that it did."""
    kept = con.execute(f"""
        select snapshot_id, next_file_id, changes_made
        from {tables.sql("snapshot")} join {tables.sql("snapshot_changes")} using (snapshot_id)
        order by snapshot_id
    """).fetchall()
    touched = {
        number: {int(id_) for _, id_ in _CHANGE.findall(changes or "")}
        for number, _, changes in kept
    }
    files = [file for file in _files(con, tables) if file.begin <= last]
    ids = Counter(file.id for file in files)
    wrong = {
        file.table_id
        for file in files
        if ids[file.id] > 1
        or (file.id >= next_id and not file.is_delete_file)
        # The lake has gone on past the tear, and a snapshot has had an effect that it never meant.
        or (file.end in touched and file.table_id not in touched[file.end])
    }

    # A snapshot gives its new files consecutive ids. Where one of them is missing, a later file
    # must have taken over its work: a merged data file, or a longer list of deleted rows.
    mappings = con.execute(f"select mapping_id from {tables.sql('column_mapping')}").fetchall()
    present = sorted({*ids, *(id_ for (id_,) in mappings)})
    heirs = defaultdict(list)
    for file in (each for each in files if each.newest > each.begin):
        heirs[file.table_id].append(file)
    for (before, first_id, _), (number, end_id, changes) in pairwise(kept):
        if before != number - 1 or "merge_adjacent:" in (changes or ""):
            continue
        there = bisect_right(present, end_id - 1) - bisect_right(present, first_id - 1)
        if missing := end_id - first_id - there:
            found = [f for id_ in touched[number] for f in heirs[id_] if f.begin <= number]
            merged = any(number <= f.newest for f in found if not f.is_delete_file)
            if not merged and missing > sum(number < f.newest for f in found if f.is_delete_file):
                wrong |= touched[number]
    return wrong
