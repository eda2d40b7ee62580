"""What prod stores about the tables and views that analysts may read.

A release commits this with its data, so a rollback or a restore brings back the matching rights.

- `_lake.grants (schema, name, readers)` is a view whose rows are written into its SQL, as JSON in
  base64. A view lives in the catalog, where PostgreSQL can read it: see `row_security`.
- `_lake.descriptions (schema, name, details)` is a table with the rest, which only the mirror
  needs. `details` is `{"key": [...], "description": "...", "columns": {"name": "..."}}`.
"""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass, field

import duckdb

from lake.ducklake.connection import Connection
from lake.ducklake.identity import INTERNAL_SCHEMA
from lake.settings import Lake
from lake.sql.quoting import ident, literals

GRANTS = "grants"
MARTS = "marts"
_DESCRIPTIONS = "descriptions"
_GRANTS_TYPE = '[{"schema": "varchar", "name": "varchar", "readers": ["varchar"]}]'


@dataclass(frozen=True)
class SharedTable:
    schema: str
    name: str
    readers: list[str]  # `analyst` for every analyst, or the names of members
    key: list[str] = field(default_factory=list)
    description: str = ""
    columns: dict[str, str] = field(default_factory=dict)  # descriptions, by lower-case name

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"

    @property
    def place(self) -> tuple[str, str]:
        """Its name as DuckDB compares names, which is without regard to case."""
        return self.schema.lower(), self.name.lower()


def read(con: Connection, lake: Lake, snapshot: int | None = None) -> list[SharedTable] | None:
    """The shared tables by name, or None if no release has recorded them yet."""
    at = "" if snapshot is None else f"at (version => {snapshot})"
    try:
        rows = con.execute(f"""
            select schema, name, readers, details
            from {_stored(lake, GRANTS)} {at}
            left join {_stored(lake, _DESCRIPTIONS)} {at} using (schema, name)
        """).fetchall()
    except duckdb.CatalogException:
        return None
    tables = []
    for schema, name, readers, text in rows:
        details = json.loads(text or "{}")
        described = details.get("description", ""), details.get("columns", {})
        tables.append(SharedTable(schema, name, readers, details.get("key", []), *described))
    return sorted(tables, key=str)


def write(con: Connection, lake: Lake, tables: Sequence[SharedTable]) -> None:
    """Replaces the record, in the open transaction."""
    grants = [{"schema": t.schema, "name": t.name, "readers": t.readers} for t in tables]
    encoded = base64.b64encode(json.dumps(grants).encode()).decode()
    descriptions = _stored(lake, _DESCRIPTIONS)
    # The encoded rows must stay the first quoted text in the view.
    con.execute(f"""
        create or replace view {_stored(lake, GRANTS)} as select unnest(
            from_json(decode(from_base64('{encoded}')), '{_GRANTS_TYPE}'), max_depth := 2
        );
        create table if not exists {descriptions} (schema varchar, name varchar, details varchar);
        delete from {descriptions}
    """)
    if rows := [f"({literals([each.schema, each.name, _details(each)])})" for each in tables]:
        con.execute(f"insert into {descriptions} values {', '.join(rows)}")


def _details(table: SharedTable) -> str:
    return json.dumps(
        {"key": table.key, "description": table.description, "columns": table.columns}
    )


def _stored(lake: Lake, name: str) -> str:
    return ident(lake.alias, INTERNAL_SCHEMA, name)
