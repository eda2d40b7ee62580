"""dbt's manifest and catalog of prod, made fit to publish."""

import json
from dataclasses import dataclass
from typing import Any

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from lake.build.command import run_dbt
from lake.ducklake.connection import Connection
from lake.errors import LakeError
from lake.health.privacy import Redactor
from lake.incremental.run.selection import env_vars_in
from lake.settings import PROD, Settings
from lake.sql.quoting import ident, literal

Json = dict[str, Any]
_JINJA = SandboxedEnvironment(undefined=jinja2.StrictUndefined)


class NotBuiltError(LakeError):
    """A query needs a table that prod does not have yet."""


@dataclass(frozen=True)
class Artifacts:
    manifest: Json
    catalog: Json
    redact: Redactor

    @property
    def project_name(self) -> str:
        return str(self.manifest["metadata"]["project_name"])

    def relation(self, node_id: str) -> str | None:
        """A node's name in SQL, if it exists in prod."""
        table = self.catalog["nodes"].get(node_id) or self.catalog["sources"].get(node_id)
        if table is None:
            return None
        return ident(*(table["metadata"][part] for part in ("database", "schema", "name")))

    def compile(self, sql: str, **names: str) -> str:
        """Fills in `ref()` and `source()`, as dbt would."""

        def find(kind: str, **wanted: str) -> str:
            called = ".".join(wanted.values())
            found = [
                node
                for node in self.manifest[kind].values()
                if wanted.items() <= node.items()
                and node.get("version") == node.get("latest_version")
            ]
            if not found:
                raise LakeError(f'The project has no model or source named "{called}".')
            if relation := self.relation(found[0]["unique_id"]):
                return relation
            raise NotBuiltError(f"{called} is not in prod yet. Run `lake build --target prod`.")

        try:
            return _JINJA.from_string(sql).render(
                ref=lambda name: find("nodes", name=name),
                source=lambda source, name: find("sources", source_name=source, name=name),
                **names,
            )
        except (jinja2.TemplateError, TypeError) as error:
            raise LakeError(f"{error}. Use plain SQL with ref('model') and source().") from None


def generate(settings: Settings) -> Artifacts:
    folder = settings.root / "target" / PROD  # `lake build` keeps its parse cache here.
    options = ["--target", PROD, "--target-path", str(folder), "--write-json", "--quiet"]
    if not run_dbt(settings, "docs", "generate", *options, "--no-send-anonymous-usage-stats"):
        raise LakeError("dbt could not document the project; see above. No site was written.")
    text = (folder / "manifest.json").read_text(encoding="utf-8")
    redact = Redactor(settings, env_vars_in(text, settings.env))
    manifest = redact(json.loads(text))
    catalog = redact(json.loads((folder / "catalog.json").read_bytes()))
    for artifact in (manifest, catalog):
        artifact["metadata"]["env"] = {}
    # dbt's page reports its visitors unless this is false.
    manifest["metadata"] |= {"send_anonymous_usage_stats": False, "user_id": None}
    return Artifacts(manifest, catalog, redact)


def add_sizes(con: Connection, settings: Settings, artifacts: Artifacts) -> None:
    """Gives the catalog each table's rows and bytes, which dbt-duckdb leaves out."""
    lake = settings.prod.alias
    for node_id, table in (artifacts.catalog["nodes"] | artifacts.catalog["sources"]).items():
        about = table["metadata"]
        if about["type"] != "BASE TABLE" or about["database"] != lake:
            continue
        where = f"{literal(lake)}, {literal(about['name'])}, schema => {literal(about['schema'])}"
        [(rows, size)] = con.execute(f"""
            select (select count(*) from {artifacts.relation(node_id)}),
                coalesce(sum(data_file_size_bytes + coalesce(delete_file_size_bytes, 0)), 0)
            from ducklake_list_files({where})
        """).fetchall()
        table["stats"] = {
            name: {"id": name, "label": label, "value": value, "include": True, "description": ""}
            for name, label, value in (("row_count", "Rows", rows), ("bytes", "Size", size))
        }
