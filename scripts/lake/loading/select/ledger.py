"""The lake's record of landed files and rejected rows."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lake.ducklake.connection import Connection
from lake.ducklake.identity import INTERNAL_SCHEMA
from lake.loading.files.workspace import Workspace, file_list
from lake.settings import Lake
from lake.sql.quoting import ident, literal

_LOAD = {"load_id": "uuid", "loaded_at": "timestamp"}
_PLACE = dict.fromkeys(("table_schema", "table_name", "path"), "varchar")
_ROWS = ("read", "added", "changed", "unchanged", "rejected", "removed", "before")
_COLUMNS = {
    "ledger": {
        **_LOAD,
        "source_name": "varchar",
        **_PLACE,
        "file_hash": "varchar",
        "size_bytes": "bigint",
        **{f"rows_{what}": "bigint" for what in _ROWS},
        "entry": "bigint",
        "unzipped_bytes": "bigint",
        "file_stamp": "varchar",
        "table_key": "varchar",
        "created_table": "boolean",
    },
    "rejects": {**_LOAD, **_PLACE, "line": "bigint", "raw_text": "varchar", "reason": "varchar"},
}
# Each load adds a data file, and every load reads them all.
_MAX_DATA_FILES = 32


class Entry(NamedTuple):
    path: str
    file_hash: str
    unzipped_bytes: int
    file_stamp: str = ""
    rows: int = 0  # in the whole file
    table_key: str = ""


@dataclass
class Ledger:
    # By lower-case `schema.table`, oldest first, since the table was last created.
    entries: dict[str, list[Entry]]
    last_entry: int = 0
    data_files: int = 0


def stored_columns(con: Connection, lake: Lake) -> dict[str, dict[str, str]]:
    """The names and types of each table's columns, by lower-case `schema.table`."""
    tables: dict[str, dict[str, str]] = {}
    found = con.execute(f"""
        select lower(schema_name || '.' || table_name), column_name, data_type
        from duckdb_columns() where database_name = {literal(lake.alias)} order by column_index
    """)
    for table, column, data_type in found.fetchall():
        tables.setdefault(table, {})[column] = data_type
    return tables


def read(con: Connection, lake: Lake) -> Ledger:
    rows = con.execute(f"""
        select lower(table_schema || '.' || table_name), created_table, entry, filename,
            path, file_hash, unzipped_bytes, file_stamp, rows_before + rows_read, table_key
        from {_relation(lake, "ledger")} order by entry
    """).fetchall()
    entries: dict[str, list[Entry]] = {}
    for table, created_table, _, _, *entry in rows:
        if created_table or table not in entries:
            entries[table] = []
        entries[table].append(Entry(*entry))
    return Ledger(entries, rows[-1][2] if rows else 0, len({row[3] for row in rows}))


def write(
    con: Connection,
    lake: Lake,
    workspace: Workspace,
    before: Ledger,
    files: Sequence[Mapping[str, Any]],
    rejects: Sequence[Mapping[str, Any]],
) -> None:
    for name, columns in _COLUMNS.items():
        listed = ", ".join(f"{column} {data_type}" for column, data_type in columns.items())
        con.execute(f"create table if not exists {_relation(lake, name)} ({listed})")
    ledger = _relation(lake, "ledger")
    numbered = ({**row, "entry": at} for at, row in enumerate(files, before.last_entry + 1))
    rows = _as_query(workspace, "ledger", numbered)
    if before.data_files >= _MAX_DATA_FILES:
        con.execute(f"create or replace temp table earlier as from {ledger} order by entry")
        con.execute(f"delete from {ledger}")
        rows = f"from temp.earlier union all {rows}"
    con.execute(f"insert into {ledger} {rows}")
    if rejects:
        rows = _as_query(workspace, "rejects", rejects)
        con.execute(f"insert into {_relation(lake, 'rejects')} {rows}")


def _relation(lake: Lake, name: str) -> str:
    return ident(lake.alias, INTERNAL_SCHEMA, name)


def _as_query(workspace: Workspace, name: str, rows: Iterable[Mapping[str, Any]]) -> str:
    # Through a file, because DuckDB is slow to plan thousands of literals.
    path, longest = workspace.new_path(), 0
    with path.open("w") as stream:
        for row in rows:
            longest = max(longest, stream.write(json.dumps(row) + "\n"))
    return (
        f"from read_ndjson({file_list([path])}, columns = {_COLUMNS[name]}, "
        f"maximum_object_size = {2 * longest})"
    )
