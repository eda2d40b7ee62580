"""`_lake.outline`: what the project behind prod's latest release declares.

With it, the verdict needs neither dbt nor the deployed checkout. It holds no model's SQL.
"""

import json
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from lake.ducklake.connection import Connection
from lake.errors import LakeError
from lake.records.run_records import saved_manifest
from lake.records.side_files import Json
from lake.records.tables import rows_of, table_name
from lake.settings import Lake
from lake.sql.quoting import literal

_VERSION = 1
_RUNNABLE = ("model", "seed", "snapshot", "test")


@dataclass(frozen=True)
class DeclaredSource:
    node_id: str
    name: str  # `source.table`, as dbt's source() has it
    relation: tuple[str, str, str]
    landing_mode: str | None  # None for a table that `lake load` does not fill
    newest_row: str | None  # a query, in which `{{ this }}` stands for the table
    warn_after: timedelta | None
    error_after: timedelta | None


@dataclass(frozen=True)
class DeclaredNode:
    node_id: str
    name: str  # with `.v1` after it for a version of a model other than the latest
    kind: str  # "test", or dbt's materialization, such as "view" or "ephemeral"
    relation: tuple[str, str, str]
    parents: tuple[str, ...]  # node ids
    tested: str | None  # for a generic test, the node under which it is written


@dataclass(frozen=True)
class Outline:
    sources: dict[str, DeclaredSource]
    nodes: dict[str, DeclaredNode]


def save_outline(con: Connection, lake: Lake, manifest: Any) -> bool:
    """Stores the outline of dbt's `Manifest`. Returns whether it differs from the stored one."""
    parts = {"sources": manifest.sources, "nodes": manifest.nodes}
    plain = {part: {k: node.to_dict() for k, node in parts[part].items()} for part in parts}
    text = json.dumps(_stored_form(plain), sort_keys=True, default=str)
    if text == _stored_text(con, lake):
        return False
    table = table_name(lake, "outline")
    con.execute(f"create table if not exists {table} (outline blob)")
    con.execute(f"delete from {table}")
    con.execute(f"insert into {table} values (encode({literal(text)}))")
    return True


def read_outline(con: Connection, lake: Lake) -> Outline:
    """An empty outline if nothing has been built."""
    if text := _stored_text(con, lake):
        form = json.loads(text)
    else:  # Release 0.1.0 stored only the manifest.
        form = _stored_form(json.loads(saved_manifest(con, lake) or "{}"))
    if form["version"] > _VERSION:
        raise LakeError("A later release of datalake built prod. Upgrade datalake.")
    return _outline(form)


def outline_of(manifest: Json) -> Outline:
    """The outline of a parsed manifest.json."""
    return _outline(_stored_form(manifest))


def _stored_text(con: Connection, lake: Lake) -> str | None:
    rows = rows_of(con, lake, "outline", "select decode(outline) from {}")
    return rows[0][0] if rows else None


def _outline(form: Json) -> Outline:
    def span(seconds: float | None) -> timedelta | None:
        return None if seconds is None else timedelta(seconds=seconds)

    sources = {
        key: DeclaredSource(
            key,
            each["name"],
            tuple(each["relation"]),
            each["landing_mode"],
            each["newest_row"],
            span(each["warn_after_seconds"]),
            span(each["error_after_seconds"]),
        )
        for key, each in form["sources"].items()
    }
    nodes = {
        key: DeclaredNode(
            key, n["name"], n["kind"], tuple(n["relation"]), tuple(n["parents"]), n["tested"]
        )
        for key, n in form["nodes"].items()
    }
    return Outline(sources, nodes)


def _stored_form(manifest: Json) -> Json:
    nodes = manifest.get("nodes", {})
    return {
        "version": _VERSION,
        "sources": {key: _source(node) for key, node in manifest.get("sources", {}).items()},
        "nodes": {
            k: _node(node) for k, node in nodes.items() if node["resource_type"] in _RUNNABLE
        },
    }


def _source(node: Json) -> Json:
    freshness = node.get("freshness") or {}
    newest_row = node.get("loaded_at_query")
    if not newest_row and node.get("loaded_at_field"):
        where = f" where {freshness['filter']}" if freshness.get("filter") else ""
        newest_row = f"select max({node['loaded_at_field']}) from {{{{ this }}}}{where}"
    landing = (node["meta"] | (node["config"].get("meta") or {})).get("landing")
    return {
        "name": f"{node['source_name']}.{node['name']}",
        "relation": [node["database"], node["schema"], node["identifier"]],
        "landing_mode": str(landing.get("mode")) if isinstance(landing, dict) else None,
        "newest_row": newest_row,
        "warn_after_seconds": _seconds(freshness.get("warn_after")),
        "error_after_seconds": _seconds(freshness.get("error_after")),
    }


def _seconds(limit: Json | None) -> float | None:
    if not limit or limit.get("count") is None or not limit.get("period"):
        return None
    return timedelta(**{f"{limit['period']}s": limit["count"]}).total_seconds()


def _node(node: Json) -> Json:
    is_test = node["resource_type"] == "test"
    is_latest = node.get("version") == node.get("latest_version")
    return {
        "name": node["name"] if is_latest else f"{node['name']}.v{node['version']}",
        "kind": "test" if is_test else node["config"]["materialized"],
        "relation": [node["database"], node["schema"], node["alias"]],
        "parents": sorted(node["depends_on"].get("nodes", [])),
        "tested": node.get("attached_node"),
    }
