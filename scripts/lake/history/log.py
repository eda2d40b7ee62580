"""Who changed what, when and why."""

import re
from dataclasses import dataclass, field
from typing import Any

from lake.ducklake import stages
from lake.ducklake.commit import Kind
from lake.ducklake.connection import Connection, open_lakes
from lake.ducklake.identity import INTERNAL_SCHEMA
from lake.ducklake.metadata import metadata
from lake.ducklake.snapshots import Snapshot, snapshots
from lake.ducklake.transactions import reading
from lake.history.shapes import check_names, is_named
from lake.settings import Lake, Settings
from lake.sql.quoting import literals

# For each table or view id, the snapshots that named it and the names they gave, oldest first.
Names = dict[str, list[tuple[int, str]]]

_ROW_COUNTS = ("rows_read", "rows_added", "rows_changed", "rows_unchanged", "rows_rejected")
_SCRATCH = re.compile(rf"(__dbt_tmp|__dbt_backup|\.{stages.PREFIX})\w*$")


@dataclass
class Entry:
    snapshot: Snapshot
    tables: list[str]  # the tables and views that it changed
    files: list[dict[str, Any]] = field(default_factory=list)  # what a load landed, from the ledger


def history(
    settings: Settings, target: str = "prod", table: str | None = None, limit: int | None = None
) -> list[Entry]:
    """Newest first. With `table`, only the snapshots that changed it."""
    lake = settings.lake_for(target)
    with open_lakes(settings, target) as con, reading(con, lake):
        names = relation_names(con, lake)
        entries = [
            Entry(snapshot, _changed(snapshot, names))
            for snapshot in reversed(snapshots(con, lake))
            if not snapshot.is_hidden
        ]
        if table:
            check_names((name for spans in names.values() for _, name in spans), [table])
            entries = [e for e in entries if any(is_named(name, table) for name in e.tables)]
        entries = entries[:limit]
        _add_files(con, lake, [entry for entry in entries if entry.snapshot.kind == Kind.LOAD])
    for entry in entries:
        entry.tables = [name for name in entry.tables if name.partition(".")[0] != INTERNAL_SCHEMA]
        entry.files = [file for file in entry.files if not table or is_named(file["table"], table)]
    return entries


def relation_names(con: Connection, lake: Lake) -> Names:
    names: Names = {}
    for kind in ("table", "view"):
        for id_, begin, name in con.execute(f"""
            select {kind}_id::varchar, r.begin_snapshot, schema_name || '.' || {kind}_name
            from {metadata(lake, kind)} r join {metadata(lake, "schema")} using (schema_id)
            order by 2
        """).fetchall():
            names.setdefault(id_, []).append((begin, name))
    return names


def name_at(names: Names, relation_id: str, snapshot: int) -> str | None:
    given = [name for begin, name in names.get(relation_id, []) if begin <= snapshot]
    return given[-1] if given else None


def _changed(snapshot: Snapshot, names: Names) -> list[str]:
    changed = {name for spans in names.values() for begin, name in spans if begin == snapshot.id}
    for change, subjects in snapshot.changes.items():
        for subject in subjects if not change.startswith("schemas_") else ():
            if name := name_at(names, subject, snapshot.id):
                changed.add(name)
    return sorted(name for name in changed if not _SCRATCH.search(name))


def _add_files(con: Connection, lake: Lake, loads: list[Entry]) -> None:
    ledger = f"{INTERNAL_SCHEMA}.ledger"
    pending = {e.snapshot.commit.details.get("load_id"): e for e in loads if ledger in e.tables}
    # A rollback takes loads out of the ledger, so each is read from a snapshot that has it.
    while pending:
        newest = next(iter(pending))
        found = con.execute(f"""
            select load_id::varchar, path, table_schema || '.' || table_name,
                {", ".join(_ROW_COUNTS)}
            from {lake.alias}.{ledger} at (version => {pending[newest].snapshot.id})
            where load_id::varchar in ({literals(pending)}) order by all
        """).fetchall()
        for load_id, *values in found:
            file = dict(zip(("path", "table", *_ROW_COUNTS), values, strict=True))
            pending[load_id].files.append(file)
        pending = {id_: e for id_, e in pending.items() if not e.files and id_ != newest}
