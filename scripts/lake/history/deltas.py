"""Narrows two versions of a table to the rows that may differ, so that work follows the change.

Stored rows never change: an update marks one as deleted and writes another.
So if both snapshots read a row from the same place in the same file, it has not changed. DuckLake's
change feed is not used, because compaction alters what it reports.
"""

from dataclasses import dataclass

from lake.ducklake.connection import Connection
from lake.ducklake.inventory import LakeFile, base_name, scan_names
from lake.errors import LakeError
from lake.history.shapes import Relation
from lake.sql.quoting import literals

PLACE = "_lake_file, _lake_row"


@dataclass(frozen=True)
class Version:
    """A relation as one snapshot of one attached lake has it; by default the newest."""

    relation: Relation
    alias: str
    snapshot: int | None = None

    @property
    def sql(self) -> str:
        return self.relation.sql(self.alias, self.snapshot)


def unshared_files(files: list[LakeFile], one: Version, other: Version) -> list[str] | None:
    """The data files whose rows may differ between the two versions.

    None if all rows must be compared: for a view, another lake, or a table that was made again.
    """
    if one.snapshot is None or other.snapshot is None or one.relation.is_view:
        return None
    if (one.relation.id, one.relation.fields) != (other.relation.id, other.relation.fields):
        return None
    first, last = sorted((one.snapshot, other.snapshot))
    own = [file for file in files if file.table_id == one.relation.id]
    touched = {
        file.data_file_id
        for file in own
        if (file.newest > first and file.begin <= last) or first < (file.end or 0) <= last
    }
    read = (file for file in own if file.is_read_at(first) or file.is_read_at(last))
    return [file.path for file in read if file.data_file_id in touched and not file.is_delete_file]


def has_places(relation: Relation) -> bool:
    """Whether a query can ask where a row is stored. Not if the table uses those column names."""
    return not {each.name.lower() for each in relation.fields} & {"filename", "file_row_number"}


def as_scanned(con: Connection, paths: list[str], *versions: Version) -> list[str]:
    """The paths as the `filename` column spells them. Each must be a file of one of `versions`."""
    spelled: dict[str, str] = {}
    for each in versions:
        relation = each.relation
        spelled |= scan_names(con, each.alias, relation.schema, relation.name, each.snapshot)
    if unknown := [path for path in paths if base_name(path) not in spelled]:
        raise no_match(versions[0].relation, unknown[0])
    return [spelled[base_name(path)] for path in paths]


def no_match(relation: Relation, path: str) -> LakeError:
    """Going on would report no differences, or leave deleted rows in their files."""
    return LakeError(
        f"The catalog lists {path} for {relation}, but a scan of the table finds no such file. "
        "Run `lake check`. Nothing was changed."
    )


def placed(version: Version, paths: list[str] | None) -> str:
    """A subquery of the rows in those files, or in all, with `PLACE` after their columns."""
    where = "" if paths is None else f"where filename in ({literals(paths)})"
    place = "filename as _lake_file, file_row_number as _lake_row"
    return f"(select *, {place} from {version.sql} {where})"


def rows_only_in(con: Connection, name: str, one: Version, other: Version, paths: list[str]) -> str:
    """Makes a temporary table of the `placed` rows that `other` does not read, and names it."""
    paths = as_scanned(con, paths, one, other)
    if not any(
        con.execute(f"from {placed(each, paths)} limit 1").fetchall() for each in (one, other)
    ):
        raise no_match(one.relation, paths[0])
    # A number for each file joins faster than its path, and in far less memory.
    number = f"try_cast(_lake_file as enum({literals(dict.fromkeys(paths))}))"
    # One bit for each row, 64 to a block, so that no join needs a hash table of every row.
    block, bit = "_lake_row >> 6", "(1::ubigint << (_lake_row & 63)::ubigint)"
    ours, theirs = (
        f"(select {number} as file, {block} as block, bit_or({bit}) as bits "
        f"from {placed(each, paths)} group by all)"
        for each in (one, other)
    )
    con.execute(f"""
        create or replace temp table {name} as
        select found.*
        from (select * replace ({number} as _lake_file) from {placed(one, paths)}) as found
        join (
            select file, block, ours.bits & ~coalesce(theirs.bits, 0) as unshared
            from {ours} as ours left join {theirs} as theirs using (file, block)
            where unshared != 0
        ) as blocks on _lake_file = blocks.file and {block} = blocks.block
        where blocks.unshared & {bit} != 0
    """)
    return f"temp.main.{name}"
