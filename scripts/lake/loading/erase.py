"""`lake erase`: removes keys from a merge table."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lake.ducklake import connection, metadata, transactions
from lake.ducklake.commit import Commit, Kind
from lake.ducklake.connection import Connection
from lake.errors import LakeError
from lake.loading.check.rows import check
from lake.loading.check.verdict import judge
from lake.loading.declare import types
from lake.loading.declare.declarations import landing_tables, of_source
from lake.loading.declare.tables import LandingTable
from lake.loading.faults import ending_with
from lake.loading.files.file import File
from lake.loading.files.labels import label_of
from lake.loading.files.search import find_files
from lake.loading.files.workspace import Workspace, new_workspace
from lake.loading.formats.layouts import Delivery
from lake.loading.select import ledger
from lake.loading.select.ranks import rank
from lake.loading.write import key_marks
from lake.settings import Lake, Settings
from lake.sql.quoting import ident
from lake.text import counted


@dataclass
class Erased:
    table: LandingTable
    rows: int
    not_found: int  # keys
    snapshot: int | None = None  # None when nothing was committed


def erase(
    settings: Settings,
    name: str,
    keys: Sequence[str] = (),
    *,
    files: Sequence[str | Path] = (),
    target: str = "prod",
    dry_run: bool = False,
) -> Erased:
    """`keys` are written as in a file, with commas between the parts of a compound key.

    Each key is marked as erased, so that no file delivered so far can bring it back, even if
    that file is edited. Nor can an older file that comes late.
    """
    lake, table = settings.lake_for(target), _find(settings, name)
    if not keys and not files:
        raise LakeError("Give the keys to erase, as arguments or with --from FILE.")
    with new_workspace(settings) as workspace, ending_with("Nothing was erased."):
        with connection.new_connection(settings) as con:
            connection.attach(con, settings, lake)
            _check_landed(con, lake, table)
            wanted = _read_keys(con, settings, workspace, table, keys, files)
            if dry_run:
                return _count(con, lake, table, wanted)
        with transactions.writer(settings, lake, "load") as con:
            erased = _count(con, lake, table, wanted)
            if erased.rows:
                # The keys stay out of the message, which outlives the rows.
                note = Commit(Kind.ERASE, f"Erase {counted(erased.rows, 'row')} from {table}")
                with transactions.transaction(con, settings, lake, note):
                    _mark(con, lake, table, wanted)
                    con.execute(f"delete from {_matching(lake, table, wanted)}")
                erased.snapshot = metadata.current_snapshot(con, lake)
            return erased


def _find(settings: Settings, name: str) -> LandingTable:
    tables = of_source(landing_tables(settings.root), None)
    found = [
        table
        for table in tables
        if name.lower() in map(str.lower, (table.name, str(table), f"{table.source}.{table.name}"))
    ]
    if len(found) != 1:
        cause = "Several landing tables are" if found else "No landing table is"
        choices = ", ".join(map(str, found or tables))
        raise LakeError(f'{cause} named "{name}". Use one of: {choices}.')
    if found[0].mode != "merge":
        raise LakeError(
            f"{found[0]} has mode {found[0].mode}, and only merge tables are erased by key. "
            "Delete the rows with `lake sql --write`."
        )
    return found[0]


def _check_landed(con: Connection, lake: Lake, table: LandingTable) -> None:
    stored = ledger.stored_columns(con, lake).get(str(table).lower(), {})
    kinds = {name.lower(): types.canonical(kind) for name, kind in stored.items()}
    for column in table.columns:
        if column.name in table.key and kinds.get(column.name.lower()) != column.data_type:
            raise LakeError(
                f"{table} has not been loaded with its declared key. Run `lake load` first. "
                "Nothing was erased."
            )


def _read_keys(
    con: Connection,
    settings: Settings,
    workspace: Workspace,
    table: LandingTable,
    keys: Sequence[str],
    paths: Sequence[str | Path],
) -> str:
    """A query for the distinct keys, which pass the same checks as any file."""
    columns = tuple(column for column in table.columns if column.name in table.key)
    # The keys' files are not deliveries, so the table's settings for those do not apply.
    shape = replace(table, mode="append", columns=columns, header=True, sheet=None)
    offers = [(shape, find_files(settings, paths))]
    if keys:
        typed_in = _as_file(settings, workspace, table, keys)
        offers.append(
            (
                replace(
                    shape,
                    delimiter=",",
                    encoding="utf-8",
                    quote='"',
                    escape=None,
                    extra_rows="keep",
                ),
                [typed_in],
            )
        )
    checks = [
        check(con, workspace, own, [Delivery(file, at) for at, file in enumerate(files)])
        for own, files in offers
    ]
    workspace.check_unchanged()
    judge(checks, max_rejects=None)
    kinds = {column.name: column.data_type for column in columns}
    rows = " union all ".join(checked.rows(kinds) for checked in checks if checked.parts)
    return f"(select distinct {', '.join(map(ident, table.key))} from ({rows}))"


def _as_file(
    settings: Settings, workspace: Workspace, table: LandingTable, keys: Sequence[str]
) -> File:
    if not all(key.strip(", ") for key in keys):
        raise LakeError("A key is empty. Nothing was erased.")
    rows = csv.reader(keys) if len(table.key) > 1 else ([key] for key in keys)
    path = workspace.new_path()
    with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as stream:
        csv.writer(stream, quoting=csv.QUOTE_ALL).writerows([table.key, *rows])
    return replace(find_files(settings, [path])[0], path="the keys given")


def _matching(lake: Lake, table: LandingTable, wanted: str) -> str:
    same = " and ".join(f"t.{name} = s.{name}" for name in map(ident, table.key))
    return f"{table.relation(lake)} t where exists (from {wanted} s where {same})"


def _mark(con: Connection, lake: Lake, table: LandingTable, wanted: str) -> None:
    """Marks the keys with the newest delivery so far. Only a newer one can bring them back."""
    known = ledger.read(con, lake, ledger.stored_columns(con, lake)).entries
    paths = {entry.delivery: entry.path for entry in reversed(known.get(str(table).lower(), []))}
    if ranks := rank(table, {n: (path, label_of(path, table.name)) for n, path in paths.items()}):
        key = ", ".join(map(ident, table.key))
        rows = f"{wanted} left join {table.relation(lake)} using ({key})"
        marks = key_marks.marks_for(
            table, rows, str(max(ranks, key=ranks.__getitem__)), erased=True
        )
        key_marks.write(con, lake, table, marks)


def _count(con: Connection, lake: Lake, table: LandingTable, wanted: str) -> Erased:
    key = ", ".join(map(ident, table.key))
    [(rows, not_found)] = con.execute(f"""
        select count(*), (select count(*) from {wanted}) - count(distinct row({key}))
        from {_matching(lake, table, wanted)}""").fetchall()
    return Erased(table, rows, not_found)
