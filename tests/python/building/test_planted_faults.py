"""A test that is scoped to changed rows, or skipped, catches what the whole test would."""

import pytest

import lake
from support import SHOP_ORDERS

ORDER = "(select min(id) from landing_jaffle.raw_orders where subtotal > 0)"
FAULTS = {
    "unique_stg_orders_order_id": (
        f"insert into landing_jaffle.raw_orders from landing_jaffle.raw_orders where id = {ORDER}"
    ),
    "unique_stg_order_items_order_item_id": f"""
        update landing_jaffle.raw_items set id = (select max(id) from landing_jaffle.raw_items)
        where order_id = {ORDER}""",
    "not_null_stg_orders_ordered_at": (
        f"update landing_jaffle.raw_orders set ordered_at = null where id = {ORDER}"
    ),
    "order_total_is_subtotal_plus_tax": (
        f"update landing_jaffle.raw_orders set tax_paid = tax_paid + 1 where id = {ORDER}"
    ),
    # A changed child, and a parent that goes while its children stay as they were.
    "relationships_fct_order_items_product_id": (
        f"update landing_jaffle.raw_items set sku = 'NEW-1' where order_id = {ORDER}"
    ),
    "relationships_fct_orders_customer_id": """
        delete from landing_jaffle.raw_customers
        where id = (select min(customer) from landing_jaffle.raw_orders)""",
}


@pytest.mark.parametrize("test", FAULTS)
def test_a_planted_fault_blocks_the_release(shop, test):
    with lake.connect(project=shop.root, write=True) as con:
        con.execute(FAULTS[test])
    before = shop.snapshot()
    output = shop.lake("build", "--target", "prod", ok=False).output
    assert "Starting dbt" in output  # The quick run found it first.
    assert f"Rows that fail {test}" in output
    assert shop.snapshot() == before


def test_a_later_load_does_not_vouch_for_a_key_that_was_repeated_by_hand(shop):
    with lake.connect(project=shop.root, write=True) as con:
        con.execute(FAULTS["unique_stg_orders_order_id"])
    shop.lake("generate", "day", "--orders", SHOP_ORDERS, "--day", 1)
    shop.lake("load", "day")
    for flags in ([], ["--full-refresh"]):
        run = shop.lake("build", "--target", "prod", "--select", "stg_orders", *flags, ok=False)
        assert "Rows that fail unique_stg_orders_order_id" in run.output


@pytest.mark.parametrize(
    "change",
    [
        ("id as order_id", "customer as order_id"),
        ("from source", "from source, range(2)"),
        ("store_id,", "store_id, unnest([1, 2]) as twice,"),
    ],
)
def test_a_merge_key_does_not_vouch_for_a_view_that_repeats_it(shop, change):
    model = shop.root / "models/staging/stg_orders.sql"
    model.write_text(model.read_text().replace(*change))
    run = shop.lake("build", "--target", "prod", "--select", "stg_orders", ok=False)
    assert "Rows that fail unique_stg_orders_order_id" in run.output


@pytest.mark.parametrize("target", ["prod", "dev"])
def test_rows_that_a_model_lost_fail_the_reconciliation(shop, target):
    model = shop.root / "models/marts/fct_store_days.sql"
    model.write_text(model.read_text() + "where order_count > 12\n")
    output = shop.lake("build", "--target", target, ok=False).output
    assert "figure=revenue" in output


def test_a_model_built_without_its_tests_is_tested_by_the_next_build(shop):
    with lake.connect(project=shop.root, write=True) as con:
        con.execute(FAULTS["order_total_is_subtotal_plus_tax"])
    shop.dbt("run", "--target", "prod", "--exclude", "resource_type:test")
    output = shop.lake("build", "--target", "prod", ok=False).output
    assert "Rows that fail order_total_is_subtotal_plus_tax" in output


@pytest.mark.parametrize("is_tested", [True, False], ids=["tested in part", "not selected"])
def test_an_input_vouches_for_a_join_only_if_all_its_rows_have_passed(shop, is_tested):
    with lake.connect(project=shop.root, write=True) as con:
        con.execute("insert into landing_jaffle.raw_products from landing_jaffle.raw_products")
    if is_tested:
        tests = shop.root / "models/staging/stg_products.yml"
        in_part = "[{unique: {config: {where: product_price < 0}}},"
        tests.write_text(tests.read_text().replace("[unique,", in_part))
    models = ["stg_products", "fct_order_items"][not is_tested :]
    run = shop.lake("build", "--target", "prod", "--select", *models, ok=False)
    assert "Rows that fail unique_fct_order_items_order_item_id" in run.output


def test_a_new_row_is_caught_by_a_test_that_reads_only_new_rows(shop):
    shop.write("in/raw_products_2.csv", "sku,name,type,price,description\nX,x,soup,100,x\n")
    shop.lake("load", "in")
    output = shop.lake("build", "--target", "prod").output
    assert "WARN 1 accepted_values_dim_products_product_type" in output
