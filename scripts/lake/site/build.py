"""Builds the site from the project and from prod, which it only reads."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from lake.ducklake.connection import Connection, attach, new_connection
from lake.ducklake.metadata import current_snapshot
from lake.errors import LakeError, NoLakeError
from lake.project import yaml_files
from lake.settings import Settings
from lake.site import output
from lake.site.artifacts import Artifacts, NotBuiltError, add_sizes, generate
from lake.site.charts import Plot
from lake.site.health import health
from lake.site.pages import Pages, assets
from lake.site.reports import Query, read_reports, run_query

_TITLES = {"index.html": "Docs", "lineage.html": "Lineage", "health.html": "Health"}


@dataclass(frozen=True)
class Site:
    files: dict[str, bytes]
    problems: list[str]  # charts that could not be drawn


def build_site(settings: Settings, out: Path) -> Site:
    """Writes the site to `out`. A broken chart does not stop it: health matters most just then."""
    reports = read_reports(settings.root)
    titles = _TITLES | {f"{report.name}.html": report.title for report in reports}
    output.check(out, titles)
    artifacts = generate(settings)
    now = datetime.now(UTC).replace(tzinfo=None)
    pages = Pages(artifacts, titles, now)
    problems: list[str] = []

    with new_connection(settings) as con:
        # DuckDB would take a Python variable for a missing table of the same name.
        con.execute("set python_enable_replacements = false")
        _attach_prod(con, settings)
        add_sizes(con, settings, artifacts)
        state = health(con, settings, artifacts, now)
        html = {"health.html": pages.render("health.html", "health.html", health=state)}
        for report in reports:
            cards = [(each.chart, _plot(con, artifacts, each, problems)) for each in report.queries]
            page = f"{report.name}.html"
            html[page] = pages.render("report.html", page, report=report, cards=cards, health=state)
    html["index.html"] = pages.dbt_docs("index.html")
    html["lineage.html"] = pages.lineage("lineage.html")

    files = _project_assets(settings.root) | assets()
    files |= {name: text.encode() for name, text in html.items()}
    output.write(settings, out, files)
    return Site(files, problems)


def _attach_prod(con: Connection, settings: Settings) -> None:
    """At one snapshot, so that every figure on the site is of the same moment."""
    prod = settings.prod
    try:
        attach(con, settings, prod)
    except NoLakeError:
        con.execute(f"attach ':memory:' as {prod.alias}")
    else:
        snapshot = current_snapshot(con, prod)
        con.execute(f"detach {prod.alias}")
        attach(con, settings, prod, snapshot=snapshot)
    con.execute(f"use {prod.alias}")


def _plot(con: Connection, artifacts: Artifacts, query: Query, problems: list[str]) -> Plot | str:
    """The chart, or what to say in its place. An error may quote data, so it stays off the page."""
    try:
        return run_query(con, artifacts, query)
    except NotBuiltError as error:
        return str(error).replace("`", "")
    except LakeError as error:
        problems.append(f"{query.file}: {error}")
        return f"This chart could not be drawn. Run lake docs to see why {query.file} fails."


def _project_assets(root: Path) -> dict[str, bytes]:
    """The pictures in dbt's `asset-paths`, which descriptions may show."""
    project = yaml_files.project_config(root)
    return {
        file.relative_to(root).as_posix(): file.read_bytes()
        for folder in project.get("asset-paths") or []
        for file in (root / folder).rglob("[!.]*")
        if file.is_file()
    }
