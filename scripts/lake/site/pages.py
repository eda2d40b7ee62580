"""Renders pages: our own from templates, and dbt's with our navigation added."""

import re
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from dbt.task.docs import DOCS_INDEX_FILE_PATH
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from lake.errors import LakeError
from lake.health.verdict import Verdict
from lake.site.artifacts import Artifacts, Json

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("lake.site"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}  # and keys keep their order
_TEMPLATES.filters["with_code"] = lambda text: Markup().join(
    Markup("<code>{}</code>").format(part) if position % 2 else part
    for position, part in enumerate(text.split("`"))
)

_DEFAULT_OVERVIEW = "doc.dbt.__overview__"
_UNBUILT = "**Not in prod yet**, so only the columns in its YAML are listed.\n\n"
_DBT_REPAIRS = {
    # Browsers request these two addresses before their templates are filled in.
    r'<link rel="shortcut icon" href="\$\{[^>]*>': "",
    r'<use xlink:href="(\{\{.*?\}\})"': r'<use ng-attr-href="\1"',
    # Search results would show names as HTML, and a column's name can come from anyone's file.
    r'ng-bind-html="highlight\((.*?)\)"': r'ng-bind="\1"',
}


@dataclass(frozen=True)
class Pages:
    project: str
    titles: dict[str, str]  # by file name, in the order of the navigation bar
    verdict: Verdict

    def render(self, template: str, page: str, **values: Any) -> str:
        return _TEMPLATES.get_template(template).render(page=page, **vars(self), **values)

    def dbt_docs(self, page: str, artifacts: Artifacts) -> str:
        html = Path(DOCS_INDEX_FILE_PATH).read_text(encoding="utf-8")
        for fault, repair in _DBT_REPAIRS.items():
            html = re.sub(fault, repair, html)
        # The tags also occur inside the page's scripts: the real ones are the first and the last.
        start, head, rest = html.partition("<head>")
        middle, body, end = rest.rpartition("</body>")
        if not head or not body:
            raise LakeError("This version of dbt makes a page that `lake docs` does not know.")
        first, last = self.render("_head.html", page), self.render("_frame.html", page)
        # `dbt docs generate --static` does this too, but there a `</script>` in a description
        # ends the page.
        data = {"MANIFEST": self._manifest_to_show(artifacts), "CATALOG": artifacts.catalog}
        return re.sub(
            r'"(MANIFEST|CATALOG)\.JSON INLINE DATA"',
            lambda found: str(htmlsafe_json_dumps(data[found[1]], separators=(",", ":"))),
            start + head + first + middle + last + body + end,
        )

    def _manifest_to_show(self, artifacts: Artifacts) -> Json:
        """Marks the tables that prod lacks, and lists the project's in place of dbt's welcome."""
        manifest = dict(artifacts.manifest)
        text = self.render("overview.md", "", manifest=manifest)
        default = manifest["docs"][_DEFAULT_OVERVIEW] | {"block_contents": text}
        manifest["docs"] = manifest["docs"] | {_DEFAULT_OVERVIEW: default}
        for part in ("nodes", "sources"):
            manifest[part] = manifest[part] | {
                key: node | {"description": _UNBUILT + node["description"]}
                for key, node in manifest[part].items()
                if node.get("relation_name")
                and node["database"] == "datalake"
                and node["resource_type"] != "test"
                and not artifacts.in_prod(key)
            }
        return manifest


def assets() -> dict[str, bytes]:
    """Scripts and styles. Chart.js comes from Chartkick's wheel."""
    found = {file.name: file for file in files("lake.site").joinpath("static").iterdir()}
    found["chart.js"] = files("chartkick").joinpath("django/static/chartkick/Chart.bundle.js")
    return {f"static/{name}": file.read_bytes() for name, file in found.items()}
