"""The site of a team's own project on PostgreSQL and S3, built by a reader on a bad day."""

import json
import re
import signal
from urllib.request import urlopen

import psycopg
import pytest
from browsing import MARKUP, all_text, painted_share, rows, visit
from playwright.sync_api import expect

from lake.loading.load import load
from lake.project.init import init
from support import Project

PASSWORD = "the-readers-password"
TOKEN = "s4lt"
SOURCES = """
sources:
  - name: clinic
    database: datalake
    schema: landing_clinic
    config: {loaded_at_field: _loaded_at, freshness: {warn_after: {count: 1, period: day}}}
    tables:
      - name: visits
        config: {meta: {landing: {mode: merge, key: [id], files: ["visits*"]}}}
        columns:
          - {name: id, data_type: bigint}
          - {name: ward, data_type: varchar}
          - {name: minutes, data_type: bigint}
      - name: rosters
        config:
          loaded_at_field: day
          freshness: {error_after: {count: 2, period: day}}
          meta: {landing: {mode: append}}
        columns: [{name: day, data_type: date}]
      - name: invoices
        config: {meta: {landing: {mode: append}}}
        columns: [{name: id, data_type: bigint}]
"""
MODEL = """
select id, ward, minutes, md5(ward || '{{ env_var("HASH_TOKEN") }}') as "</script><b>x"
from {{ source('clinic', 'visits') }}
"""
TESTS = f"""
models:
  - name: fct_visits
    description: A patient's visit {MARKUP}
    columns:
      - {{name: minutes, data_tests: [not_null]}}
      - {{name: ward, data_tests: [{{unique: {{config: {{severity: warn}}}}}}]}}
"""
REPORT = """
title: Wards
charts:
  - {query: minutes, title: Minutes, type: stacked, series: ward}
  - {query: broken, title: Broken}
  - {query: unbuilt, title: Unbuilt}
"""


@pytest.fixture(scope="module")
def clinic(tmp_path_factory, postgres, s3):
    bucket = s3.new_bucket()
    env = postgres.new_database() | s3.env | {"LAKE_STORAGE": f"s3://{bucket}/lake"}
    project = Project(tmp_path_factory.mktemp("site") / "ann's clinic", env | {"HASH_TOKEN": TOKEN})
    init(project.root, empty=True)
    for name, text in {
        "models/staging/_sources.yml": SOURCES,
        "models/marts/fct_visits.sql": MODEL,
        "models/marts/fct_visits.yml": TESTS,
        "reports/wards.yml": REPORT,
        "reports/wards/minutes.sql": (
            "select 'All', ward, sum(minutes) from {{ ref('fct_visits') }} group by all order by 2"
        ),
        "reports/wards/broken.sql": "select ward, ward::int from {{ ref('fct_visits') }}",
        "reports/wards/unbuilt.sql": "from {{ source('clinic', 'invoices') }}",
        "monday/visits.csv": f"id,ward,minutes\n1,{MARKUP},10\n2,east,20\n3,east,30\n",
        "monday/rosters.csv": "day\n2020-01-01\n",
        "tuesday/visits <b>x.csv": "id,ward,minutes\n3,east,35\n4,west,\n5,west,Private O'Hara\n",
    }.items():
        project.write(name, text)
    load(project.settings, [project.root / "monday"])
    project.lake("build", "--target", "prod")
    load(project.settings, [project.root / "tuesday"], max_rejects=1)
    project.lake("build", "--target", "prod", ok=False)

    role = f"reader_{env['PGDATABASE']}"
    names = {"host": "PGHOST", "port": "PGPORT", "user": "PGUSER", "dbname": "PGDATABASE"}
    address = {key: env[name] for key, name in names.items()}
    with psycopg.connect(**address, password=env["PGPASSWORD"]) as admin:
        admin.execute(f"create role {role} login password '{PASSWORD}' in role pg_read_all_data")
    project.env |= {"PGUSER": role, "PGPASSWORD": PASSWORD}

    stored = s3.client().list_objects_v2(Bucket=bucket)["Contents"]
    project.status = project.lake("status", "--format", "json", ok=False)
    project.docs = project.lake("docs", "--out", "public", ok=False)
    assert s3.client().list_objects_v2(Bucket=bucket)["Contents"] == stored
    return project


@pytest.fixture
def base(clinic):
    return (clinic.root / "public").as_uri().replace("%27", "'") + "/"


def test_health_gives_the_verdict_of_lake_status(browser, base, clinic):
    with visit(browser, base, "health.html") as page:
        told = json.loads(clinic.status.stdout)
        assert [doubt["id"] for doubt in told["doubts"]] == [
            "failed:not_null_fct_visits_minutes",
            "behind",
            "late:clinic.rosters",
            "late:clinic.invoices",
            "rejects:landing_clinic.visits",
            "warned:unique_fct_visits_ward",
        ]
        expect(page.locator("#verdict h2")).to_have_text(told["summary"])
        shown = page.locator("#verdict strong").all_text_contents()
        assert shown == [doubt["text"] for doubt in told["doubts"]]
        assert shown[0].endswith("The test not_null_fct_visits_minutes found 1 bad row.")
        expect(page.locator("#published")).to_contain_text("1 warned, 1 passed.")
        assert [(row[0], row[1], row[4]) for row in rows(page.locator("#sources"))] == [
            ("not landed", "clinic.invoices", "\N{EN DASH}"),
            ("stale", "clinic.rosters", "1"),
            ("fresh", "clinic.visits", "4"),
        ]
        [(_, *rejected, reason)] = rows(page.locator("#rejects"))
        assert rejected == ["landing_clinic.visits", "tuesday/visits <b>x.csv", "1", "4"]
        assert "column minutes: the value is not" in reason
        loads = page.locator("figure", has_text="landing_clinic.visits")
        assert [row[1:] for row in rows(loads)] == [["3", "0", "0", "0"], ["1", "1", "0", "1"]]
        assert painted_share(loads.locator("canvas")) > 0.01


def test_a_report_shows_published_figures_and_survives_a_broken_chart(browser, base, clinic):
    assert "reports/wards/broken.sql: Conversion Error" in clinic.docs.stderr
    assert "unbuilt" not in clinic.docs.stderr
    with visit(browser, base, "wards.html") as page:
        good, broken, unbuilt = page.locator("figure").all()
        assert good.locator("th[scope=col]").all_text_contents()[1:] == [MARKUP, "east"]
        assert rows(good) == [["All", "10", "50"]]
        assert painted_share(good.locator("canvas")) > 0.01
        expect(broken).to_contain_text("could not be drawn")
        expect(unbuilt).to_contain_text("clinic.invoices is not in prod yet")
        expect(page.locator("#banner")).to_contain_text(
            re.compile("cannot be trusted.*failed", re.S)
        )


def test_names_and_descriptions_stay_text_in_docs_search_and_lineage(browser, base):
    with visit(browser, base, "index.html") as page:
        listed = page.locator("[marked] li", has_text="fct_visits")
        expect(listed).to_contain_text(f"A patient's visit {MARKUP}")
        listed.get_by_role("link").click()
        expect(page.locator(".column-row").last).to_contain_text(MARKUP)
        page.locator("#search").fill("patient")
        expect(page.locator("p:visible", has_text="...A patient")).to_contain_text(MARKUP)
        page.get_by_role("link", name="Lineage", exact=True).click()
        expect(page.locator(".chips")).to_contain_text(MARKUP)


def test_the_site_holds_no_secret_address_or_rejected_value(clinic):
    text = all_text(clinic.root / "public").replace(r"\u0027", "'")
    assert "md5(ward || '*****')" in text
    private = [clinic.env[name] for name in ("AWS_SECRET_ACCESS_KEY", "LAKE_STORAGE", "PGDATABASE")]
    private += [PASSWORD, f"'{TOKEN}'", "Private O", "Hara&", str(clinic.root.parent)]
    assert [value for value in private if value in text] == []


def test_a_project_that_dbt_cannot_read_still_gets_its_verdict_and_reports(clinic, tmp_path):
    broken = clinic.copy(tmp_path / "clinic")
    broken.write("models/marts/typo.sql", "from {{ ref('nothing') }}")
    assert "Docs and Lineage are empty" in broken.lake("docs", ok=False).stderr
    assert "The data cannot be trusted." in (broken.root / "site/health.html").read_text()
    assert '"values":[50.0]' in (broken.root / "site/wards.html").read_text()


def test_serve_shows_a_new_project_before_anything_has_landed(tmp_path):
    init(tmp_path, empty=True)
    server = Project(tmp_path).start("lake", "docs", "--serve", "--port", 0)
    try:
        [address] = re.findall(r"http://127.0.0.1:\d+/", server.wait_for("until Ctrl-C").stdout)
        with urlopen(address + "health.html") as answer:
            assert b"Nothing has landed yet" in answer.read()
    finally:
        server.send(signal.SIGINT)
    server.wait()
    assert not list(tmp_path.glob(".lake/**/*.sqlite"))
