"""The example's site, as an analyst uses it."""

import json
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from browsing import (
    MARKUP,
    PHONE,
    all_text,
    card,
    hosted,
    is_wider_than_window,
    painted_share,
    rows,
    visit,
)
from playwright.sync_api import expect

from lake.loading.load import load
from support import REPOSITORY, SHOP_ORDERS

# dbt draws its graph on a canvas, with Cytoscape.
GRAPH = "document.querySelector('.__________cytoscape_container')?._cyreg.cy"


@pytest.fixture(scope="module")
def documented(built_shop, tmp_path_factory):
    shop = built_shop.copy(tmp_path_factory.mktemp("site") / "shop")
    menu = f"sku,name,type,price,description\nJAF-001,{MARKUP},jaffle,1100,renamed\n"
    stores = shop.rows(
        "select * exclude (_load_id, _file, _loaded_at) from landing_jaffle.raw_stores"
    )
    twins = "".join(f"{id_},Twin,{opened},{tax}\n" for id_, _, opened, tax in stores)
    shop.write("later/raw_stores.csv", "id,name,opened_at,tax_rate\n" + twins)
    load(shop.settings, [shop.write("later/raw_products.csv", menu).parent])
    shop.lake("build", "--target", "prod")
    assert str(shop.root / "site/index.html") in shop.lake("docs", folder="models").stdout
    return shop


@pytest.fixture(scope="module")
def base(documented):
    with hosted(documented.root / "site") as address:
        yield address


def test_search_finds_a_model_with_its_columns_size_and_graph(browser, base):
    with visit(browser, base, "") as page:
        diagram = page.get_by_alt_text("The marts")
        expect(diagram).to_have_js_property("naturalWidth", 664)
        page.locator("#search").fill("fct_orders")
        page.get_by_role("heading", name="fct_orders model", exact=True).click()

        details = page.locator("table-details")
        expect(details).to_contain_text(re.compile(rf"Rows\s+{SHOP_ORDERS:,}\s+Size\s+\d+ KB"))
        column = page.locator(".column-row", has_text="customer_order_number")
        expect(column).to_contain_text("BIGINT")
        column.click()
        expect(page.locator("column-details [marked]:visible")).to_contain_text("first order")

        page.locator(".launcher-btn").click()
        page.wait_for_function(f"{GRAPH}?.nodes(':visible').length > 1")
        shown = page.evaluate(f"{GRAPH}.nodes(':visible').map(node => node.id())")
        assert {"model.datalake.int_costed_orders", "exposure.datalake.sales_report"} < set(shown)
        expect(page.get_by_role("link", name="Lineage", exact=True)).to_have_attribute(
            "href", "lineage.html?model=model.datalake.fct_orders"
        )


def test_every_link_of_the_overview_leads_somewhere_on_a_phone(browser, documented):
    site = documented.root / "site"
    with visit(browser, site.as_uri() + "/", "index.html", PHONE) as page:
        expect(page.get_by_role("heading", name="Example queries")).to_be_visible()
        assert not is_wider_than_window(page)
        links = page.locator("[marked] a").evaluate_all(
            "all => all.map(a => a.attributes.href.value)"
        )
        assert {link for link in links if (site / link).is_file()} == {
            link for link in links if not link.startswith("#!/")
        }
        assert {"sales.html", "health.html", "lineage.html"} < set(links)
        manifest = (documented.root / "target/prod/manifest.json").read_text()
        nodes = [link.rpartition("/")[2] for link in links if link.startswith("#!/")]
        assert [node for node in nodes if f'"{node}":' not in manifest] == []
        page.get_by_role("link", name="gross margin").click()
        expect(page.get_by_text("Gross profit as a share of revenue.")).to_be_visible()


def test_lineage_follows_every_column_of_the_marts_to_landing(browser, base):
    view = "?model=model.datalake.fct_orders&column=gross_profit"
    with visit(browser, base, "lineage.html" + view) as page:
        for table in ("raw_supplies", "raw_orders", "fct_store_days"):
            expect(page.locator(f"[data-table={table}]")).to_be_visible()
        assert page.locator("#gaps").count() == 0
        tables = json.loads(page.locator("#tables").text_content())

    def origins(node, name):
        if not node.startswith("model."):
            return {f"{node.rpartition('.')[2]}.{name}"}
        [column] = [each for each in tables[node]["columns"] if each["name"] == name]
        return {found for source in column["sources"] for found in origins(*source)}

    marts = {
        f"{table['name']}.{column['name']}": origins(node_id, column["name"])
        for node_id, table in tables.items()
        if table["schema"] == "marts"
        for column in table["columns"]
    }
    assert marts["fct_store_days.gross_profit"] == {"raw_orders.subtotal", "raw_supplies.cost"}
    assert marts["dim_customers.lifetime_spend"] == {"raw_orders.order_total"}
    # `count(*)` reads no column.
    assert [name for name, found in marts.items() if not found and "_count" not in name] == []


def test_the_report_draws_each_chart_with_the_figures_of_the_marts(browser, base, documented):
    orders = documented.rows("""
        select customer_id, year(ordered_at) * 12 + month(ordered_at) - 1, subtotal, gross_profit
        from marts.fct_orders
    """)
    revenue, profit, visitors = Counter(), Counter(), defaultdict(set)
    for customer, month, subtotal, gross_profit in orders:
        revenue[month] += subtotal
        profit[month] += gross_profit
        visitors[month].add(customer)
    months = {month: f"{month // 12}-{month % 12 + 1:02}" for month in sorted(revenue)}
    new = {m: visitors[m].difference(*(visitors[e] for e in months if e < m)) for m in months}

    with visit(browser, base, "sales.html") as page:
        shares = [painted_share(canvas) for canvas in page.locator("canvas").all()]
        assert len(shares) == 7 and min(shares) > 0.001, shares
        assert page.locator(".notice:visible").count() == 0
        totals = page.locator(".figures dd").all_text_contents()
        assert totals[0] == f"{revenue.total():,.2f}"
        assert totals[3] == f"{SHOP_ORDERS:,}"
        assert rows(card(page, "Revenue and gross profit")) == [
            [name, f"{revenue[m]:,.2f}", f"{profit[m]:,.2f}"] for m, name in months.items()
        ]
        assert rows(card(page, "Gross margin")) == [
            [name, f"{profit[m] / revenue[m]:.1%}"] for m, name in months.items()
        ]
        assert [
            sum(float(cell.replace(",", "") or 0) for cell in cells)
            for _, *cells in rows(card(page, "Revenue by store"))
        ] == pytest.approx([float(revenue[m]) for m in months])
        # Every store has been given one name.
        stores = documented.value("select count(distinct store_id) from marts.fct_orders")
        assert len(rows(card(page, "Gross margin by store"))) == stores > 1
        assert len(rows(card(page, "Revenue by store"))[0]) == 1 + stores
        assert rows(card(page, "New and returning customers")) == [
            [name, f"{len(visitors[m] - new[m]):,}", f"{len(new[m]):,}"]
            for m, name in months.items()
        ]
        cohorts = [m for m in months if new[m]][-18:]
        assert [[cell for cell in row if cell] for row in rows(card(page, "Cohort retention"))] == [
            [months[m], *(f"{len(new[m] & visitors[n]) / len(new[m]):.1%}" for n in later)]
            for m in cohorts
            if (later := range(m + 1, min(m + 12, max(months)) + 1))
        ]

        products = card(page, "Product mix")
        assert MARKUP in [name for name, _ in rows(products)]
        assert MARKUP in products.locator("canvas").evaluate("c => Chart.getChart(c).data.labels")

        page.set_viewport_size(PHONE)
        page.wait_for_function("document.documentElement.scrollWidth <= innerWidth")


def test_health_says_all_is_well_until_the_page_itself_is_old(browser, base):
    with visit(browser, base, "health.html", PHONE) as page:
        expect(page.locator("#verdict")).to_contain_text("All is well")
        assert {row[0] for row in rows(page.locator("#sources"))} == {"fresh"}
        assert not is_wider_than_window(page)
        expect(page.locator("#old")).to_be_hidden()
        page.clock.set_fixed_time(page.evaluate("Date.now()") / 1000 + 3.5 * 24 * 3600)
        page.reload()
        expect(page.locator("#old")).to_contain_text("built 3 days ago")


def test_the_site_holds_no_path_and_no_row_of_data(documented):
    site = documented.root / "site"
    text = all_text(site)
    for path in (documented.root.parent, REPOSITORY, Path(sys.prefix)):
        assert f"{path}/" not in text
    people = documented.rows("select customer_id::text, customer_name from marts.dim_customers")
    assert [value for person in people[:10] for value in person if value in text] == []
    assert (site / "sales.html").stat().st_size < 100_000
