"""Renders pages: our own from templates, and dbt's and Colibri's with our navigation added."""

import json
import logging
import re
import tempfile
from dataclasses import dataclass
from datetime import datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from dbt.task.docs import DOCS_INDEX_FILE_PATH
from dbt_colibri.lineage_extractor.extractor import DbtColumnLineageExtractor
from dbt_colibri.report.generator import DbtColibriReportGenerator
from jinja2.utils import htmlsafe_json_dumps

from lake.errors import LakeError
from lake.site.artifacts import Artifacts, Json
from lake.site.health import node_name

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("lake.site"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["node_name"] = node_name

_DEFAULT_OVERVIEW = "doc.dbt.__overview__"
_DBT_REPAIRS = {
    # Browsers request these two addresses before their templates are filled in.
    r'<link rel="shortcut icon" href="\$\{[^>]*>': "",
    r'<use xlink:href="(\{\{.*?\}\})"': r'<use ng-attr-href="\1"',
    # Search results would show names and descriptions as HTML, and a file's header gives names.
    r'ng-bind-html="highlight\((.*?)\)"': r'ng-bind="\1"',
}


@dataclass(frozen=True)
class Pages:
    artifacts: Artifacts
    titles: dict[str, str]  # by file name, in the order of the navigation bar
    built_at: datetime

    def render(self, template: str, page: str, **values: Any) -> str:
        shared = {"project": self.artifacts.project_name, "built_at": self.built_at}
        return _TEMPLATES.get_template(template).render(
            titles=self.titles, page=page, **shared, **values
        )

    def dbt_docs(self, page: str) -> str:
        html = Path(DOCS_INDEX_FILE_PATH).read_text(encoding="utf-8")
        for fault, repair in _DBT_REPAIRS.items():
            html = re.sub(fault, repair, html)
        html = self._framed(html, page, "dbt")
        # As `dbt docs generate --static` does, but there `</script>` in a text ends the page.
        data = {"MANIFEST": self._manifest_with_overview(), "CATALOG": self.artifacts.catalog}
        return re.sub(
            r'"(MANIFEST|CATALOG)\.JSON INLINE DATA"',
            lambda found: str(htmlsafe_json_dumps(data[found[1]], separators=(",", ":"))),
            html,
        )

    def lineage(self, page: str) -> str:
        # It logs an error for each model that is not built, which is no fault here.
        logging.getLogger("colibri").setLevel(logging.CRITICAL)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            manifest, catalog = folder / "manifest.json", folder / "catalog.json"
            manifest.write_text(json.dumps(self.artifacts.manifest))
            catalog.write_text(json.dumps(self.artifacts.catalog))
            extractor = DbtColumnLineageExtractor(str(manifest), str(catalog))
            DbtColibriReportGenerator(extractor, disable_telemetry=True).generate_report(name)
            html = (folder / "index.html").read_text(encoding="utf-8")
        return self._framed(html, page, "colibri")

    def _manifest_with_overview(self) -> Json:
        """A project without an overview gets a list of its tables, in place of dbt's welcome."""
        manifest = self.artifacts.manifest
        text = self.render("overview.md", "", manifest=manifest)
        default = manifest["docs"][_DEFAULT_OVERVIEW] | {"block_contents": text}
        return manifest | {"docs": manifest["docs"] | {_DEFAULT_OVERVIEW: default}}

    def _framed(self, html: str, page: str, tool: str) -> str:
        # The tags also occur inside these pages' scripts: the real ones are the first and the last.
        start, head, rest = html.partition("<head>")
        middle, body, end = rest.rpartition("</body>")
        if not head or not body:
            raise LakeError(f"This version of {tool} makes a page that `lake docs` does not know.")
        first, last = self.render("_head.html", page), self.render("_frame.html", page, tool=tool)
        return start + head + first + middle + last + body + end


def assets() -> dict[str, bytes]:
    """Scripts and styles. Chart.js comes from Chartkick's wheel."""
    found = {file.name: file for file in files("lake.site").joinpath("static").iterdir()}
    found["chart.js"] = files("chartkick").joinpath("django/static/chartkick/Chart.bundle.js")
    return {f"static/{name}": file.read_bytes() for name, file in found.items()}
