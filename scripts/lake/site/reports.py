"""A project's reports: `reports/NAME.yml` lists charts, and `reports/NAME/` holds their queries."""

import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import duckdb
import jinja2
from jinja2.sandbox import SandboxedEnvironment

from lake.ducklake.connection import Connection
from lake.errors import LakeError
from lake.project import yaml_files
from lake.records.outline import Outline
from lake.site import charts
from lake.site.charts import Chart, Plot
from lake.sql.quoting import ident

_BUILT_IN_PAGES = ("index", "lineage", "health")
_CHART_KEYS = ("query", *(field.name for field in fields(Chart)))
_JINJA = SandboxedEnvironment(undefined=jinja2.StrictUndefined)


class NotBuiltError(LakeError):
    """A query needs a table that prod does not have yet."""


@dataclass(frozen=True)
class Query:
    file: str
    sql: str
    chart: Chart


@dataclass(frozen=True)
class Report:
    name: str
    title: str
    description: str
    queries: list[Query]
    fault: str | None = None  # why its YAML cannot be used; it then has no queries


def read_reports(root: Path) -> tuple[list[Report], list[str]]:
    """The reports, and what is wrong with each faulty file. One of those stops no other page."""
    reports: dict[str, Report] = {}
    faults = []
    for path in sorted((root / "reports").glob("[!.]*.y*ml")):
        name, file = path.stem, f"reports/{path.name}"
        if name.lower() in (*_BUILT_IN_PAGES, *reports):
            faults.append(f"{file}: The site already has a page named {name}. Rename the file.")
        elif not re.fullmatch(r"[\w -]+", name):
            faults.append(f"{file}: Name the file with letters, digits, spaces, - and _ only.")
        else:
            try:
                reports[name.lower()] = _report(root, path)
            except LakeError as error:
                faults.append(f"{file}: {error}")
                notice = (
                    f"This report could not be built. Run lake docs to see the fault in {file}."
                )
                reports[name.lower()] = Report(name, name, "", [], notice)
    return list(reports.values()), faults


def run_query(con: Connection, outline: Outline, query: Query) -> Plot:
    try:
        statements = con.extract_statements(_compile(con, outline, query.sql))
        if [each.type for each in statements] != [duckdb.StatementType.SELECT]:
            raise LakeError("It must be one select statement.")
        found = con.sql(statements[0]).limit(charts.MAX_ROWS + 1)
        return charts.plot(query.chart, found.columns, found.fetchall())
    except duckdb.Error as error:
        raise LakeError(str(error)) from None


def _compile(con: Connection, outline: Outline, sql: str) -> str:
    """Fills in `ref()` and `source()`, as dbt would."""
    models = {node.name: node.relation for node in outline.nodes.values() if node.kind != "test"}
    sources = {source.name: source.relation for source in outline.sources.values()}

    def find(known: dict[str, tuple[str, str, str]], name: str) -> str:
        if name not in known:
            raise LakeError(f'The project has no model or source named "{name}".')
        try:
            con.sql(f"from {ident(*known[name])}")
        except duckdb.CatalogException:
            raise NotBuiltError(f"{name} is not in prod yet.") from None
        return ident(*known[name])

    try:
        return _JINJA.from_string(sql).render(
            ref=lambda name: find(models, name),
            source=lambda source, name: find(sources, f"{source}.{name}"),
        )
    except (jinja2.TemplateError, TypeError) as error:
        raise LakeError(f"{error}. Use plain SQL with ref('model') and source().") from None


def _report(root: Path, path: Path) -> Report:
    node = _mapping(yaml_files.read_yaml(root, path), ("title", "description", "charts"))
    if not isinstance(node.get("charts"), list):
        raise LakeError("It needs a list named `charts`.")
    queries = []
    for number, entry in enumerate(node["charts"], 1):
        try:
            queries.append(_query(root, f"reports/{path.stem}", _mapping(entry, _CHART_KEYS)))
        except LakeError as error:
            raise LakeError(f"chart {number}: {error}") from None
    title = str(node.get("title", path.stem))
    return Report(path.stem, title, str(node.get("description", "")), queries)


def _query(root: Path, folder: str, node: dict[str, Any]) -> Query:
    if "query" not in node:
        raise LakeError(f"It needs `query`, the name of a file in {folder}/.")
    name = str(node.pop("query")).removesuffix(".sql")
    file = f"{folder}/{name}.sql"
    chart = Chart(**{"title": name, "type": "bar", **node})
    _one_of(chart.type, "type", charts.TYPES)
    for style in chart.format.values() if isinstance(chart.format, dict) else [chart.format]:
        _one_of(style, "format", tuple(charts.FORMATS))
    try:
        return Query(file, (root / file).read_text(encoding="utf-8-sig"), chart)
    except FileNotFoundError:
        raise LakeError(f"There is no file {file}. Write the query there.") from None
    except UnicodeDecodeError:
        raise LakeError(f"{file} is not UTF-8 text. Save it again as UTF-8.") from None


def _mapping(node: object, keys: tuple[str, ...]) -> dict[str, Any]:
    if not isinstance(node, dict):
        raise LakeError(f"Write it as lines of `key: value`, with the keys {', '.join(keys)}.")
    for key in node:
        _one_of(key, "key", keys)
    return {key: value for key, value in node.items() if value is not None}


def _one_of(value: object, what: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise LakeError(f'There is no {what} "{value}". Use one of: {", ".join(choices)}.')
