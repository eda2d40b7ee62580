"""The Parquet files that a lake's catalog names, for the present and for every kept snapshot."""

from dataclasses import dataclass, field

from lake.ducklake.connection import Connection
from lake.ducklake.metadata import metadata
from lake.settings import Lake
from lake.sql.quoting import literal, literals


@dataclass(frozen=True)
class LakeFile:
    """A data file, or a delete file, which masks rows of the data file `data_file_id`."""

    data_file_id: int
    is_delete_file: bool
    table_id: int
    path: str  # absolute
    size: int
    rows: int
    begin: int  # the first snapshot that reads it
    end: int | None  # the first snapshot that no longer does
    newest: int  # later than `begin` when the file holds the work of several snapshots
    encryption_key: str | None = field(default=None, repr=False)

    @property
    def checksum_key(self) -> tuple[str, int]:
        return base_name(self.path), self.size

    def is_read_at(self, snapshot: int) -> bool:
        return self.begin <= snapshot and (self.end is None or snapshot < self.end)


def table_folders(con: Connection, lake: Lake) -> dict[int, str]:
    """The folder of each table that any kept snapshot has, by the table's id."""
    found = con.execute(f"""
        select t.table_id, s.path, s.path_is_relative, t.path, t.path_is_relative
        from {metadata(lake, "table")} t join {metadata(lake, "schema")} s using (schema_id)
    """).fetchall()
    return {
        table_id: below(below(lake.data_path, schema, schema_is_relative), table, is_relative)
        for table_id, schema, schema_is_relative, table, is_relative in found
    }


def lake_files(con: Connection, lake: Lake) -> list[LakeFile]:
    """Oldest first."""
    shared = """
        table_id, path, path_is_relative, file_size_bytes, begin_snapshot, end_snapshot,
        greatest(begin_snapshot, partial_max), encryption_key"""
    found = con.execute(f"""
        select data_file_id, false, record_count, {shared} from {metadata(lake, "data_file")}
        union all
        select data_file_id, true, delete_count, {shared} from {metadata(lake, "delete_file")}
        order by begin_snapshot, data_file_id
    """).fetchall()
    folders = table_folders(con, lake)
    return [
        LakeFile(id_, is_delete, table, below(folders[table], path, relative), size, rows, *rest)
        for id_, is_delete, rows, table, path, relative, size, *rest in found
        if table in folders
    ]


def scan_names(
    con: Connection, alias: str, schema: str, table: str, snapshot: int | None = None
) -> dict[str, str]:
    """What the `filename` column says for each of a table's data files, by the file's base name.

    It need not equal the path that we build: on Windows, for one, it has backslashes.
    """
    at = "" if snapshot is None else f", snapshot_version => {snapshot}"
    found = con.execute(f"""
        select data_file
        from ducklake_list_files({literals([alias, table])}, schema => {literal(schema)}{at})
    """).fetchall()
    return {base_name(path): path for (path,) in found}


def base_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def below(folder: str, path: str | None, is_relative: bool) -> str:
    """A path from the catalog, made absolute. Most are stored relative to the folder above."""
    return path if path and not is_relative else folder + (path or "")


def name_in(lake: Lake, path: str) -> str | None:
    """A file's name as `storage` gives it, or None if it is outside the lake's data path."""
    return path.removeprefix(lake.data_path) if path.startswith(lake.data_path) else None
