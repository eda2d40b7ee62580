"""dbt's manifest and catalog of prod, with paths and secrets taken out."""

import json
import re
from dataclasses import dataclass
from typing import Any

from lake.build.command import run_dbt
from lake.ducklake.connection import Connection
from lake.health.privacy import Redactor
from lake.settings import PROD, Settings
from lake.sql.quoting import ident, literal

Json = dict[str, Any]
_ENV_VAR = re.compile(r"""env_var\(\s*\\?["'](\w+)""")


@dataclass(frozen=True)
class Artifacts:
    manifest: Json
    catalog: Json

    def in_prod(self, node_id: str) -> Json | None:
        """The catalog's entry for a node, if prod has its table or view."""
        found: Json | None = self.catalog["nodes"].get(node_id)
        return found or self.catalog["sources"].get(node_id)


def generate(settings: Settings) -> Artifacts | None:
    """None if dbt could not document the project. Its log then says why."""
    folder = settings.root / "target" / PROD  # `lake build` keeps its parse cache here.
    options = ["--target", PROD, "--target-path", str(folder), "--write-json", "--quiet"]
    if not run_dbt(settings, "docs", "generate", *options, "--no-send-anonymous-usage-stats"):
        return None
    text = (folder / "manifest.json").read_text(encoding="utf-8")
    redact = Redactor(settings, _ENV_VAR.findall(text))
    manifest = redact(json.loads(text))
    catalog = redact(json.loads((folder / "catalog.json").read_bytes()))
    for artifact in (manifest, catalog):
        artifact["metadata"]["env"] = {}
    # dbt's page reports its visitors unless this is false.
    manifest["metadata"] |= {"send_anonymous_usage_stats": False, "user_id": None}
    for node in (*manifest["nodes"].values(), *manifest["sources"].values()):
        _unquote_columns(node)
    return Artifacts(manifest, catalog)


def add_sizes(con: Connection, settings: Settings, artifacts: Artifacts) -> None:
    """Gives the catalog each table's rows and bytes, which dbt-duckdb leaves out."""
    lake = settings.prod.alias
    for table in (artifacts.catalog["nodes"] | artifacts.catalog["sources"]).values():
        about = table["metadata"]
        if about["type"] != "BASE TABLE" or about["database"] != lake:
            continue
        where = f"{literal(lake)}, {literal(about['name'])}, schema => {literal(about['schema'])}"
        [(rows, size)] = con.execute(f"""
            select (select count(*) from {ident(lake, about["schema"], about["name"])}),
                coalesce(sum(data_file_size_bytes + coalesce(delete_file_size_bytes, 0)), 0)
            from ducklake_list_files({where})
        """).fetchall()
        table["stats"] = {
            name: {"id": name, "label": label, "value": value, "include": True, "description": ""}
            for name, label, value in (("row_count", "Rows", rows), ("bytes", "Size", size))
        }


def _unquote_columns(node: Json) -> None:
    """YAML may name a column with its quotes, as `'"Payment ID"'`. The catalog never does."""

    def unquoted(name: str) -> str:
        return name[1:-1].replace('""', '"') if name[:1] == name[-1:] == '"' else name

    node["columns"] = {
        unquoted(name): column | {"name": unquoted(name)}
        for name, column in node["columns"].items()
    }
    if node.get("column_name"):  # A test, which dbt's page shows beside its column.
        node["column_name"] = unquoted(node["column_name"])
