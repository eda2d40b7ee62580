"""What a lake remembers of dbt runs: published ones, failed ones, and prod's manifest."""

import json
import re
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path

import duckdb

from lake.ducklake.connection import Connection
from lake.ducklake.identity import INTERNAL_SCHEMA
from lake.settings import Lake
from lake.sql.quoting import literal, literals

FAILED_RUNS = "_runs"
UP_TO_DATE = "up to date"


@dataclass(frozen=True)
class NodeResult:
    node_id: str
    status: str  # dbt's; "no-op" for a node that was up to date
    message: str
    failures: int | None
    seconds: float


@dataclass(frozen=True)
class RunRecord:
    invocation_id: str
    finished_at: datetime  # UTC
    author: str
    git_commit: str | None
    command: str
    results: list[NodeResult]
    error: str | None = None  # why it failed, if no node did


def record_published(con: Connection, lake: Lake, run: RunRecord) -> None:
    table = f"{lake.alias}.{INTERNAL_SCHEMA}.runs"
    con.execute(f"""
        create table if not exists {table} (
            invocation_id varchar, finished_at timestamp, author varchar, git_commit varchar,
            command varchar, results varchar
        )
    """)
    results = json.dumps(asdict(run)["results"])
    values = run.invocation_id, run.finished_at, run.author, run.git_commit, run.command, results
    con.execute(f"insert into {table} values ({literals(values)})")


def record_failed(con: Connection, lake: Lake, run: RunRecord) -> None:
    """A failed run makes no snapshot, so its record is a file beside the data."""
    folder = lake.data_path + FAILED_RUNS
    if not lake.on_s3:
        Path(folder).mkdir(exist_ok=True)
    file = f"{folder}/{run.finished_at:%Y%m%dT%H%M%S}-{run.invocation_id}.json"
    text = json.dumps(asdict(run), default=str)
    con.execute(f"""
        copy (select {literal(text)}) to {literal(file)}
        (format csv, header false, quote '', escape '', delimiter '\t')
    """)


def without_values(message: str) -> str:
    """An error's first lines with quoted values left out, since records are not encrypted."""
    text = " ".join(message.split("\nLINE ")[0].split())
    # While a query is being bound, double quotes hold names; once it runs, they can hold values.
    quoted = "'.*'" if re.search("(Binder|Catalog|Compilation|Parser) Error", text) else "['\"].*"
    return re.sub(quoted, "...", text)[:500]


def save_manifest(con: Connection, lake: Lake, code: str, manifest: str) -> None:
    table = f"{lake.alias}.{INTERNAL_SCHEMA}.manifest"
    con.execute(f"create table if not exists {table} (code varchar, manifest blob)")
    con.execute(f"delete from {table}")
    con.execute(f"insert into {table} values ({literal(code)}, encode({literal(manifest)}))")


def saved_manifest(con: Connection, lake: Lake, column: str = "decode(manifest)") -> str | None:
    """The manifest.json of the code that prod was last wholly built from, or its `code` hash."""
    try:
        rows = con.execute(
            f"select {column} from {lake.alias}.{INTERNAL_SCHEMA}.manifest"
        ).fetchall()
    except duckdb.CatalogException:
        return None
    return rows[0][0] if rows else None
