"""Charts and lineage in Chromium, for a bicycle hire whose SQL and data are awkward to show."""

import pytest
from browsing import LAPTOP, PHONE, card, is_wider_than_window, painted_share, rows, visit
from playwright.sync_api import expect

from lake.loading import load
from support import Project

RIDES = "{{ ref('fct_rides') }}"
FILES = {
    "models/staging/_sources.yml": """
sources:
  - name: hire
    database: datalake
    schema: landing_hire
    tables:
      - name: rides
        config: {meta: {landing: {mode: merge, key: [id]}}}
        columns: &columns
          - {name: id, data_type: bigint}
          - {name: day, data_type: date}
          - {name: dock, data_type: varchar}
          - {name: fare, data_type: "decimal(9,2)"}
      - name: tours
        config: {meta: {landing: {mode: merge, key: [id]}}}
        columns: *columns
""",
    "models/staging/stg_rides.sql": """
select id, day, dock, fare, 'ride' as kind from {{ source('hire', 'rides') }}
union all by name select 'tour' as kind, fare, dock, day, id from {{ source('hire', 'tours') }}
""",
    "models/marts/int_priced.sql": """{{ config(materialized='ephemeral') }}
select *, id as "Payment ID" from {{ ref('stg_rides') }}""",
    "models/marts/fct_rides.sql": """{{ config(materialized='incremental') }}
select day, dock, kind, "Payment ID", fare, fare
    {% if is_incremental() %} + (select max(running_fare) from {{ this }}) {% endif %}
    as running_fare
from {{ ref('int_priced') }}
{% if is_incremental() %} where day > (select max(day) from {{ this }}) {% endif %}
""",
    "models/marts/fct_rides.yml": """
models:
  - name: fct_rides
    description: One row per ride or tour.
    columns: [{name: '"Payment ID"', description: The card machine's number.}]
""",
    "models/marts/fct_rides_by_kind.sql": f"""-- fct_rides fct_rides fct_rides fct_rides fct_rides
pivot {RIDES} on kind in ('ride', 'tour') using sum(fare) group by dock""",
    "models/marts/scored.py": "def model(dbt, session):\n    return dbt.ref('fct_rides')\n",
}
CHARTS = {
    "Weekdays": (
        f"select day, dayname(day) as weekday, sum(fare) from {RIDES} group by all",
        {"type": "line", "series": "weekday"},
    ),
    "Null month": (
        f"""select nullif(date_trunc('month', day), '2026-01-01') as month, count(*) as rides
        from {RIDES} group by 1 order by hash(month)""",
        {"type": "line"},
    ),
    "Signs": ("select 'a' as k, -0.5 as down, 0.5 as up, 0 as level", {"type": "heatmap"}),
    "Totals": (f"select count(*) as rides from {RIDES}", {"type": "figures", "description": "All"}),
    "Two formats": (
        f"""select date_trunc('month', day) as month, 0.3 + month(min(day)) / 50 as margin,
        sum(fare) * 100 as revenue from {RIDES} group by all""",
        {"type": "line", "format": {"margin": "percent", "revenue": "money"}},
    ),
    "Years": ("select make_date(2019 + range::int, 1, 1) as y, range + 1 as n from range(3)", {}),
    "Best days": (
        f"select day, sum(fare) as fares from {RIDES} group by all order by 2 desc limit 5",
        {"type": "ranking"},
    ),
    "Docks": (f"select dock, count(*) as rides from {RIDES} group by all order by dock", {}),
    "Many series": (
        f"select date_trunc('month', day) as month, dock, sum(fare) from {RIDES} group by all",
        {"type": "stacked", "series": "dock"},
    ),
    "Named line": (
        f"select dock[-7:] as dock, 1e-5 * sum(fare) as tiny from {RIDES} group by 1 order by 1",
        {"type": "line"},
    ),
}
DOCKS = [f"Riverside promenade by the old harbour crane, dock {n:02}" for n in range(20)]


@pytest.fixture(scope="module")
def hire(tmp_path_factory):
    project = Project.bare(tmp_path_factory.mktemp("site") / "hire")
    for name, text in FILES.items():
        project.write(name, text)
    for table, ids in {"rides": range(112), "tours": range(112, 140)}.items():
        lines = (
            f'{n},2026-{n // 28 + 1:02}-{n % 28 + 1:02},"{DOCKS[n % 20]}",{n * 37 % 139 + 1}\n'
            for n in ids
        )
        project.write(f"data/{table}.csv", "id,day,dock,fare\n" + "".join(lines))
    for title, (sql, _) in CHARTS.items():
        project.write(f"reports/hire/{title}.sql", sql)
    charts = [{"query": title, **options} for title, (_, options) in CHARTS.items()]
    project.write("reports/hire.yml", {"charts": charts})
    project.write("reports/typo.yml", "charts: [{qeury: a}]")
    load(project.settings, [project.root / "data"])
    project.lake("build", "--target", "prod")
    project.write("models/marts/planned.sql", f"select fare * 2 as doubled from {RIDES}")
    project.docs = project.lake("docs", ok=False)
    return project


@pytest.fixture
def base(hire):
    return (hire.root / "site").as_uri() + "/"


def drawn(page, title, expression):
    """What Chart.js laid out, with `chart` in scope."""
    script = f"canvas => {{ const chart = Chart.getChart(canvas); return {expression} }}"
    return card(page, title).locator("canvas").evaluate(script)


def path(page):
    """The columns on the graph, by table."""
    script = """cards => cards.map(card => [card.dataset.table,
        [...card.children].slice(1).map(column => column.firstChild.textContent)])"""
    return dict(page.locator("#graph .table").evaluate_all(script))


@pytest.mark.parametrize("viewport", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_charts_draw_what_the_query_returned(browser, base, hire, viewport):
    with visit(browser, base, "hire.html", viewport) as page:
        assert not is_wider_than_window(page)
        assert painted_share(card(page, "Weekdays").locator("canvas")) > 0.002
        dots = """chart.getSortedVisibleDatasetMetas().flatMap(meta => meta.data)
            .filter(point => !point.skip && point.options.radius).length"""
        assert drawn(page, "Weekdays", dots) == 140

        months = ["2026-02", "2026-03", "2026-04", "2026-05"]
        assert drawn(page, "Null month", "chart.data.labels") == months
        expect(card(page, "Null month")).to_contain_text("With no month: Rides 28.")

        script = "cells => cells.map(cell => getComputedStyle(cell).backgroundColor)"
        assert len(set(card(page, "Signs").locator("td").evaluate_all(script))) == 3
        assert card(page, "Totals").inner_text().split() == ["Totals", "All", "Rides", "140"]

        tops = drawn(page, "Two formats", "[chart.scales.percent.max, chart.scales.money.max]")
        assert tops[0] < 1 and tops[1] > 100_000
        ticks = "chart.scales.{}.ticks.map(tick => [tick.label].flat().join(' '))"
        assert drawn(page, "Years", ticks.format("x")) == ["2019", "2020", "2021"]

        best = hire.rows("select day::text from marts.fct_rides order by fare desc limit 5")
        assert drawn(page, "Best days", ticks.format("y")) == [day for (day,) in best]
        assert [row[0] for row in rows(card(page, "Best days"))] == [day for (day,) in best]
        endings = [dock[-7:] for dock in DOCKS]
        assert [label[-7:] for label in drawn(page, "Docks", ticks.format("y"))] == endings
        assert drawn(page, "Docks", "chart.scales.y.height") / 20 > 28  # two lines of text each
        assert drawn(page, "Named line", ticks.format("x")) == endings

        colours = drawn(page, "Many series", "chart.data.datasets.map(d => d.backgroundColor)")
        assert len(set(colours)) == 20
        assert drawn(page, "Many series", "chart.chartArea.height") > 150
        card(page, "Many series").get_by_role("button", name=DOCKS[3]).click()
        assert drawn(page, "Many series", "chart.getVisibleDatasetCount()") == 19


def test_a_click_shows_a_columns_whole_path_and_the_address_repeats_it(browser, base):
    whole = {
        "rides": ["fare"],
        "tours": ["fare"],
        "stg_rides": ["fare"],
        "fct_rides": ["fare"],
        "fct_rides_by_kind": ["ride", "tour"],
        "planned": ["doubled"],
    }
    with visit(browser, base, "lineage.html") as page:
        page.keyboard.press("Tab")
        expect(page.get_by_role("link", name="Docs")).to_be_focused()
        page.locator("#search").fill("marts.fct_rides")
        page.keyboard.press("Enter")
        page.get_by_label("Columns").get_by_role("link", name="fare", exact=True).click()
        expect(page.locator("#graph path")).to_have_count(6)
        assert path(page) == whole
        expect(page.locator("#view")).to_contain_text("It may also feed marts.scored")
        address = page.url.removeprefix(base)
        page.locator("#search").fill("running_fare")
        page.locator("#results").get_by_role("link", name="marts.fct_rides.running_fare").click()
        page.wait_for_url("**running_fare")
        assert path(page)["stg_rides"] == path(page)["tours"] == ["fare"]
        page.get_by_label("Columns").get_by_role("link", name="Payment ID").click()
        expect(page.locator("#view")).to_contain_text("The card machine's number.")
        assert path(page)["tours"] == ["id"]

    with visit(browser, base, address, PHONE) as page:
        assert path(page) == whole
        assert not is_wider_than_window(page)
        staged = page.locator("[data-table=stg_rides]")
        assert staged.bounding_box()["width"] > 300
        expect(staged.get_by_text("from rides.fare, tours.fare")).to_be_visible()


def test_what_is_missing_is_said_on_the_page_and_by_the_command(browser, base, hire):
    gaps = [line for line in hire.docs.stderr.splitlines() if " lineage" in line]
    assert gaps == ["scored has no column lineage: it is a Python model."]
    assert 'reports/typo.yml: chart 1: There is no key "qeury"' in hire.docs.stderr
    with visit(browser, base, "typo.html") as page:
        for address, notice in {
            "typo.html": "This report could not be built.",
            "lineage.html?model=model.datalake.scored&column=fare": "it is a Python model",
            "lineage.html?model=model.datalake.planned": "not in prod yet",
            "lineage.html?model=model.datalake.gone": "No such model",
            "lineage.html?model=model.datalake.fct_rides&column=gone": "No such column",
        }.items():
            page.goto(base + address)
            expect(page.locator(".notice:visible")).to_contain_text(notice)


def test_the_docs_find_a_model_by_its_name_and_show_each_column_once(browser, base):
    with visit(browser, base, "index.html#!/model/model.datalake.planned") as page:
        expect(page.locator("[marked]").first).to_contain_text("Not in prod yet")
        for query in ("marts.fct_rides", "fct_rides"):
            page.locator("#search").fill(query)
            expect(page.locator(".search-result h4").first).to_have_text("fct_rides model")
        page.locator(".search-result h4").first.click()
        expect(page.locator(".column-row")).to_have_count(6)
        expect(page.locator(".column-row", has_text="Payment ID")).to_contain_text("card machine")
        other = page.context.new_page()  # dbt's script logs an error before it is sent on.
        other.goto(base + "index.html#!/model/model.datalake.gone")
        expect(other.locator(".notice:visible")).to_contain_text("No such model")
