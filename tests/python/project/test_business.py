"""The marts are right, and ordinary events neither block a release nor restate revenue."""

from decimal import Decimal
from uuid import UUID

from figures import assert_marts_match_files

REVENUE = "select sum(revenue) from marts.fct_store_days"
ORDERS = "id,customer,ordered_at,store_id,subtotal,tax_paid,order_total"
NEW = UUID(int=1)


def deliver(shop, **files):
    shop.lake("load", *(shop.write(f"in/{name}.csv", text) for name, text in files.items()))
    return shop.lake("build", "--target", "prod").output


def new_order(shop, cents):
    [(customer, store)] = shop.rows("select customer_id, store_id from marts.fct_orders limit 1")
    return f"{ORDERS}\n{NEW},{customer},2021-10-01T10:00:00,{store},{cents},0,{cents}\n"


def test_marts_equal_figures_from_the_files(built_shop):
    assert_marts_match_files(built_shop, built_shop.root / "data")


def test_a_price_change_is_kept_as_history_and_leaves_revenue_alone(shop):
    before = shop.value(REVENUE)
    deliver(shop, raw_products="sku,name,type,price,description\nJAF-001,x,jaffle,9900,y\n")
    assert shop.value(REVENUE) == before
    assert shop.rows("""
        select product_price, dbt_valid_to is null from snapshots.product_price_history
        where product_id = 'JAF-001' order by dbt_valid_from
    """) == [(Decimal("11.00"), False), (Decimal("99.00"), True)]


def test_an_order_without_items_and_a_store_without_orders_count_as_zero(shop):
    store = f"id,name,opened_at,tax_rate\n{NEW},Leeds,2030-01-01T00:00:00,0.2\n"
    deliver(shop, raw_orders=new_order(shop, 0), raw_stores=store)
    order = f"select item_count, supply_cost from marts.fct_orders where order_id = '{NEW}'"
    assert shop.rows(order) == [(0, 0)]
    stores = "select order_count, revenue from marts.dim_stores where store_name = 'Leeds'"
    assert shop.rows(stores) == [(0, 0)]


def test_an_early_item_warns_and_heals_when_its_order_comes(shop):
    before = shop.value(REVENUE)
    output = deliver(shop, raw_items=f"id,order_id,sku\n{NEW},{NEW},JAF-001\n")
    assert "WARN" in output and "items_wait_for_their_order" in output
    assert shop.value(REVENUE) == before

    assert "WARN" not in deliver(shop, raw_orders=new_order(shop, 1100))
    assert shop.value(REVENUE) == before + 11
    assert shop.value(f"select item_count from marts.fct_orders where order_id = '{NEW}'") == 1
