"""`lake load`: one call is one transaction across all its tables."""

import hashlib
import uuid
from collections.abc import Sequence
from pathlib import Path

from lake import catalog, writing
from lake.errors import LakeError
from lake.loading.declarations import landing_tables
from lake.loading.report import Counts, Report, TableReport
from lake.settings import Settings
from lake.sql import ident, literal, literals


def load(
    settings: Settings,
    paths: Sequence[str | Path],
    *,
    source: str | None = None,
    target: str = "prod",
    force: bool = False,
    dry_run: bool = False,
    max_rejects: int = 0,
) -> Report:
    lake = settings.lake_for(target)
    tables = [t for t in landing_tables(settings.root) if source in (None, t.source)]
    files = [f for p in map(Path, paths) for f in (sorted(p.rglob("*.csv")) if p.is_dir() else [p])]
    report = Report(str(uuid.uuid4()), dry_run)
    reports = {table: TableReport(table) for table in tables}
    ledger = f"{lake.alias}._lake.ledger"
    note = writing.Commit("load", "Load files", {"load_id": report.load_id})
    with writing.writer(settings, lake, "load") as con:
        with writing.transaction(con, settings, lake, note):
            con.execute(f"""create table if not exists {ledger} (load_id uuid, loaded_at timestamp,
                source_name varchar, table_schema varchar, table_name varchar, path varchar,
                file_hash varchar, size_bytes bigint, rows_read bigint, rows_added bigint,
                rows_changed bigint, rows_unchanged bigint, rows_rejected bigint,
                rows_removed bigint, mode varchar, position integer, file_stamp varchar)""")
            con.execute(f"""create table if not exists {lake.alias}._lake.rejects (load_id uuid,
                loaded_at timestamp, table_schema varchar, table_name varchar, path varchar,
                line bigint, raw_text varchar, reason varchar)""")
            for file in files:
                named = [t for t in tables if file.name.startswith(t.name)]
                if not named:
                    report.unmatched.append(str(file))
                    continue
                table = max(named, key=lambda t: len(t.name))
                path, name = str(file.resolve()), table.relation(lake)
                with file.open("rb") as stream:
                    digest = hashlib.file_digest(stream, "sha256").hexdigest()
                seen = con.execute(
                    f"select path, file_hash from {ledger} where table_name = {literal(table.name)} "
                    "order by loaded_at"
                ).fetchall()
                last = dict(seen).get(path)
                copy = last is None and digest in [h for _, h in seen[-(table.mode == "replace") :]]
                if not force and (last == digest or copy):
                    reports[table].skipped[path] = "already loaded"
                    continue
                names = [ident(c.name) for c in table.columns]
                casts = ", ".join(
                    f"{ident(c.name)}::{c.data_type} as {ident(c.name)}" for c in table.columns
                )
                con.execute(f"""create or replace temp table incoming as select {casts},
                    '{report.load_id}'::uuid as _load_id, {literal(path)} as _file,
                    now()::timestamp as _loaded_at from read_csv({literal(path)}, all_varchar=true)""")
                con.execute(f"create schema if not exists {ident(lake.alias, table.schema)}")
                con.execute(f"create table if not exists {name} as from incoming limit 0")
                same = " and ".join(f"t.{n} is not distinct from s.{n}" for n in names)
                keyed = " and ".join(f"t.{ident(k)} = s.{ident(k)}" for k in table.key)
                [(read,)] = con.execute("select count(*) from incoming").fetchall()
                deleted = 0
                if table.mode != "append":
                    con.execute(f"""create or replace temp table differing as from incoming s
                        where not exists (from {name} t where {same})""")
                    gone = f"exists (from differing s where {keyed})"
                    if table.mode == "replace":
                        gone = f"not exists (from incoming s where {same})"
                    [(deleted,)] = con.execute(f"delete from {name} t where {gone}").fetchall()
                rows = "incoming" if table.mode == "append" else "differing"
                [(new,)] = con.execute(f"insert into {name} from {rows}").fetchall()
                changed = min(deleted, new)
                counts = Counts(read, new - changed, changed, read - new, 0, deleted - changed)
                reports[table].landed[path] = counts
                about = [table.source, table.schema, table.name, path, digest, file.stat().st_size]
                values = literals([*about, *vars(counts).values(), table.mode, 0, None])
                con.execute(f"insert into {ledger} values ('{report.load_id}', now(), {values})")
            if dry_run or max_rejects:
                raise LakeError("--dry-run and --max-rejects are not available.")
        report.snapshot = catalog.current_snapshot(con, lake)
    report.tables = [each for each in reports.values() if each.landed or each.skipped]
    return report
