"""Builds the site from the project and from prod, which it only reads."""

from dataclasses import dataclass, field
from pathlib import Path

from lake.ducklake.connection import Connection, attach, new_connection
from lake.ducklake.metadata import current_snapshot
from lake.errors import LakeError, NoLakeError
from lake.health.messages import project_name
from lake.health.verdict import Verdict, judge, judge_no_lake
from lake.project import yaml_files
from lake.records.outline import Outline, outline_of, read_outline
from lake.settings import Settings
from lake.site import lineage, output
from lake.site.artifacts import add_sizes, generate
from lake.site.charts import Plot
from lake.site.health_page import health_details
from lake.site.pages import Pages, assets
from lake.site.reports import NotBuiltError, Query, read_reports, run_query

_TITLES = {"index.html": "Docs", "lineage.html": "Lineage", "health.html": "Health"}


@dataclass
class Site:
    problems: list[str]  # the charts and pages that could not be made
    lineage_gaps: list[str] = field(default_factory=list)


def build_site(settings: Settings, out: Path) -> Site:
    """Writes the site to `out`.

    A broken chart, report or dbt project stops only its own pages. Otherwise the last site would
    stay up, and go on saying that all is well just when it is not.
    """
    reports, faults = read_reports(settings.root)
    site = Site(faults)
    titles = _TITLES | {f"{report.name}.html": report.title for report in reports}
    output.check(out, titles)
    artifacts = generate(settings)

    with new_connection(settings) as con:
        # DuckDB would take a Python variable for a missing table of the same name.
        con.execute("set python_enable_replacements = false")
        verdict = _attach_and_judge(con, settings)
        pages = Pages(project_name(settings), titles, verdict)
        details = health_details(con, settings, verdict)
        html = {"health.html": pages.render("health.html", "health.html", **details)}
        if artifacts:
            add_sizes(con, settings, artifacts)
            tables = lineage.project_lineage(con, artifacts)
            site.lineage_gaps = lineage.gaps(tables)
            html["index.html"] = pages.dbt_docs("index.html", artifacts)
            html["lineage.html"] = pages.render(
                "lineage.html", "lineage.html", tables=tables, gaps=site.lineage_gaps
            )
        else:
            site.problems.append("dbt could not read the project, so Docs and Lineage are empty.")
            html |= {p: pages.render("no_project.html", p) for p in ("index.html", "lineage.html")}
        outline = outline_of(artifacts.manifest) if artifacts else read_outline(con, settings.prod)
        for report in reports:
            cards = [(each.chart, _plot(con, outline, each, site)) for each in report.queries]
            page = f"{report.name}.html"
            html[page] = pages.render("report.html", page, report=report, cards=cards)

    files = (_project_assets(settings.root) if artifacts else {}) | assets()
    output.write(settings, out, files | {name: text.encode() for name, text in html.items()})
    return site


def _attach_and_judge(con: Connection, settings: Settings) -> Verdict:
    """Attaches prod at one snapshot, so that every figure on the site is of the same moment."""
    prod = settings.prod
    try:
        attach(con, settings, prod)
    except NoLakeError:
        con.execute(f"attach ':memory:' as {prod.alias}")
        return judge_no_lake(con, settings)
    snapshot = current_snapshot(con, prod)
    con.execute(f"detach {prod.alias}")
    attach(con, settings, prod, snapshot=snapshot)
    con.execute(f"use {prod.alias}")
    return judge(con, settings)


def _plot(con: Connection, outline: Outline, query: Query, site: Site) -> Plot | str:
    """The chart, or what to say in its place. An error may quote data, so it stays off the page."""
    try:
        return run_query(con, outline, query)
    except NotBuiltError as error:
        return str(error)
    except LakeError as error:
        site.problems.append(f"{query.file}: {error}")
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
