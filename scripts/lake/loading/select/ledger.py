"""The lake's record of landed files, of files that were moved since, and of rejected rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from lake.ducklake.connection import Connection
from lake.ducklake.identity import INTERNAL_SCHEMA
from lake.loading.files.workspace import Workspace
from lake.settings import Lake
from lake.sql.quoting import ident, literal

_LOAD = {"load_id": "uuid", "loaded_at": "timestamp"}
_PLACE = dict.fromkeys(("table_schema", "table_name", "path"), "varchar")
_ROWS = ("read", "added", "changed", "unchanged", "rejected", "removed", "before")
# Release 0.1.0 did not have these. They are added at the next load, and are null in its entries.
_ADDED = {"delivery": "bigint", "currencies": "varchar"}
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
        **_ADDED,
    },
    # `same_as` is the ledger entry of the file that is now at `path`.
    "moves": {**_LOAD, **_PLACE, "entry": "bigint", "same_as": "bigint", "file_stamp": "varchar"},
    "rejects": {**_LOAD, **_PLACE, "line": "bigint", "raw_text": "varchar", "reason": "varchar"},
}
# Each load adds a Parquet file to the ledger and reads them all, so past this many we merge them.
_MAX_DATA_FILES = 32
_TABLE = "lower(table_schema || '.' || table_name)"


class Entry(NamedTuple):
    """One version of one file."""

    number: int
    delivery: int  # The versions of a file that grew, was edited or was moved share this.
    load_id: str
    path: str
    file_hash: str
    unzipped_bytes: int
    file_stamp: str
    rows: int  # in the whole file
    table_key: str
    currencies: str | None  # JSON: the sign in each column that had one.
    is_move: bool = False

    @property
    def is_from_first_release(self) -> bool:
        return self.currencies is None


@dataclass
class Ledger:
    # By lower-case `schema.table`, oldest first, since the table was last created.
    entries: dict[str, list[Entry]] = field(default_factory=dict)
    last_number: int = 0  # of any entry or delivery
    data_files: int = 0
    lacks: tuple[str, ...] = ()  # columns that are yet to be added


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


def read(con: Connection, lake: Lake, stored: Mapping[str, Mapping[str, str]]) -> Ledger:
    """`stored` is the result of `stored_columns`."""
    if not (columns := stored.get(f"{INTERNAL_SCHEMA}.ledger")):
        return Ledger()
    ledger = Ledger(lacks=tuple(name for name in _ADDED if name not in columns))
    delivery, currencies = ("null" if name in ledger.lacks else name for name in _ADDED)
    rows = con.execute(f"""
        select {_TABLE}, created_table, filename, rows_before, entry, {delivery},
            load_id::varchar, path, file_hash, unzipped_bytes, file_stamp,
            rows_before + rows_read, table_key, {currencies}
        from {_relation(lake, "ledger")} order by entry
    """).fetchall()
    at_path: dict[tuple[str, str], int] = {}
    for table, created_table, _, rows_before, number, delivery, load_id, path, *rest in rows:
        if created_table or table not in ledger.entries:
            ledger.entries[table] = []
        # In release 0.1.0 each entry was a new delivery, unless its file had only grown.
        at_path[table, path] = delivery or (rows_before and at_path.get((table, path))) or number
        ledger.entries[table].append(Entry(number, at_path[table, path], load_id, path, *rest))
        ledger.last_number = max(ledger.last_number, number, at_path[table, path])
    ledger.data_files = len({row[2] for row in rows})
    if f"{INTERNAL_SCHEMA}.moves" in stored:
        _add_moves(con, lake, ledger)
    return ledger


def _add_moves(con: Connection, lake: Lake, ledger: Ledger) -> None:
    known = {entry.number: entry for own in ledger.entries.values() for entry in own}
    found = con.execute(f"""
        select {_TABLE}, entry, same_as, path, file_stamp
        from {_relation(lake, "moves")} order by entry""")
    for table, number, same_as, path, stamp in found.fetchall():
        ledger.last_number = max(ledger.last_number, number)
        if same_as in known:
            moved = known[same_as]._replace(number=number, path=path, file_stamp=stamp)
            known[number] = moved._replace(is_move=True)
            ledger.entries[table].append(known[number])
    for entries in ledger.entries.values():
        entries.sort()


def write(
    con: Connection,
    lake: Lake,
    workspace: Workspace,
    before: Ledger,
    records: Mapping[str, Sequence[Mapping[str, Any]]],
) -> None:
    """`records` has the new rows of `moves`, `ledger` and `rejects`. They are numbered here."""
    numbers = count(before.last_number + 1)
    for name in ("moves", "ledger", "rejects"):
        table, columns = _relation(lake, name), _COLUMNS[name]
        # Other commands expect `rejects` wherever there is a ledger.
        if records[name] or name != "moves":
            listed = ", ".join(f"{column} {data_type}" for column, data_type in columns.items())
            con.execute(f"create table if not exists {table} ({listed})")
        if not records[name]:
            continue
        numbered = ({**row, "entry": next(numbers)} for row in records[name])
        rows = (
            f"from {workspace.relation(columns, numbered if 'entry' in columns else records[name])}"
        )
        if name == "ledger":
            if before.data_files >= _MAX_DATA_FILES:
                con.execute(f"create or replace temp table earlier as from {table} order by entry")
                con.execute(f"delete from {table}")
                rows = f"from temp.earlier union all by name {rows}"
            for column in before.lacks:
                con.execute(f"alter table {table} add column {column} {_ADDED[column]}")
        con.execute(f"insert into {table} by name {rows}")


def _relation(lake: Lake, name: str) -> str:
    return ident(lake.alias, INTERNAL_SCHEMA, name)
