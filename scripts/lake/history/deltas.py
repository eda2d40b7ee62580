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
# One bit for each row, 64 to a block, so that no join needs a hash table of every row.
_BLOCK, _BIT = "_lake_row >> 6", "(1::ubigint << (_lake_row & 63)::ubigint)"
_FEW_ROWS = 500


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


def unshared_rows(con: Connection, old: Version, new: Version, paths: list[str]) -> list[str]:
    """Two temporary tables of `placed` rows: those that only `old` reads, and only `new`."""
    paths = as_scanned(con, paths, old, new)
    # A number for each file joins faster than its path, and in far less memory.
    number = f"try_cast(_lake_file as enum({literals(dict.fromkeys(paths))}))"
    before, after = (
        f"(select {number} as file, {_BLOCK} as block, bit_or({_BIT}) as bits "
        f"from {placed(each, paths)} group by all)"
        for each in (old, new)
    )
    [(blocks,)] = con.execute(f"""
        create or replace temp table _lake_blocks as
        select file, block, coalesce(old.bits, 0) & ~coalesce(new.bits, 0) as lost,
            coalesce(new.bits, 0) & ~coalesce(old.bits, 0) as gained
        from {before} as old full join {after} as new using (file, block)
    """).fetchall()
    if not blocks:
        raise no_match(old.relation, paths[0])
    return [_marked(con, old, "lost", number), _marked(con, new, "gained", number)]


def _marked(con: Connection, version: Version, bits: str, number: str) -> str:
    """Keeps the rows whose bit is set in that column of `_lake_blocks`."""
    blocks = f"(select file, block, {bits} as bits from temp._lake_blocks where {bits} != 0)"
    [(paths, count)] = con.execute(
        f"select list(distinct file::varchar), sum(bit_count(bits)) from {blocks}"
    ).fetchall()
    rows = placed(version, paths) if count else f"(from {placed(version, None)} limit 0)"
    if count and count <= _FEW_ROWS:  # DuckLake skips the row groups that have none of a list.
        found = con.execute(f"""
            select distinct _lake_row
            from (select bits, block * 64 + unnest(range(64)) as _lake_row from {blocks})
            where bits & {_BIT} != 0
        """).fetchall()
        rows = f"(from {rows} where _lake_row in ({literals(row for (row,) in found)}))"
    con.execute(f"""
        create or replace temp table _lake_{bits} as
        select found.*
        from (select * replace ({number} as _lake_file) from {rows}) as found
        join {blocks} as blocks on _lake_file = blocks.file and {_BLOCK} = blocks.block
        where blocks.bits & {_BIT} != 0
    """)
    return f"temp.main._lake_{bits}"
