"""After any sequence of deliveries, the marts equal a full refresh."""

import csv
import os
import random
import uuid

import pytest
from marts import differences_from_full_refresh, methods

import lake
from lake.ducklake.locks import writer_turn
from lake.incremental.step import Method
from lake.upkeep.small_files import MOST_TINY_FILES
from support import SHOP_ORDERS

SEEDS = int(os.environ.get("PROPERTY_SEEDS", "1"))
LANDING = "datalake.landing_jaffle"
ORDER_COLUMNS = "id, customer, ordered_at, store_id, subtotal, tax_paid, order_total"


class Business:
    """Things that happen to the shop, drawn from a seed."""

    def __init__(self, shop, seed):
        self.shop = shop
        self.random = random.Random(seed)
        self.deliveries = self.days = 0
        self.awaited_orders = []

    def some(self, table, columns, count=1):
        order = f"hash({columns}, {self.random.randrange(10**6)})"
        query = f"select {columns} from {LANDING}.{table} order by {order} limit {count}"
        return [list(row) for row in self.shop.rows(query)]

    def new_id(self):
        return uuid.UUID(int=self.random.getrandbits(128))

    def deliver(self, table, columns, rows):
        self.deliveries += 1
        path = self.shop.write(f"in/{table}_{self.deliveries}.csv", "")
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([columns.split(", "), *rows])
        self.shop.lake("load", path)

    def edit(self, sql):
        with lake.connect(project=self.shop.root, write=True) as con:
            con.execute(sql)

    def next_day(self):
        self.days += 1
        self.shop.lake("generate", "days", "--orders", SHOP_ORDERS, "--day", self.days)
        self.shop.lake("load", "days")

    def late_orders(self):
        rows = [[self.new_id(), *row[1:]] for row in self.some("raw_orders", ORDER_COLUMNS, 150)]
        self.deliver("raw_orders", ORDER_COLUMNS, rows + self.awaited_orders)
        self.awaited_orders = []

    def early_item(self):
        [order] = self.some("raw_orders", ORDER_COLUMNS)
        self.awaited_orders.append([self.new_id(), *order[1:]])
        item = [self.new_id(), self.awaited_orders[-1][0], "JAF-001"]
        self.deliver("raw_items", "id, order_id, sku", [item])

    def order_moves(self):
        first, second, third = self.some("raw_orders", ORDER_COLUMNS, 3)
        first[1], second[2] = third[1], third[2]
        self.deliver("raw_orders", ORDER_COLUMNS, [first, second])

    def item_moves(self):
        first, second = self.some("raw_items", "id, order_id, sku", 2)
        self.deliver("raw_items", "id, order_id, sku", [[first[0], second[1], "BEV-002"]])

    def erased_keys(self):
        [[order, item]] = self.some("raw_items", "order_id, id")
        [[tweet]] = self.some("raw_tweets", "id")
        self.edit(f"""
            delete from {LANDING}.raw_orders where id = '{order}';
            delete from {LANDING}.raw_items where order_id = '{order}' or id = '{item}';
            delete from {LANDING}.raw_tweets where id = '{tweet}'
        """)

    def manual_edit(self):
        [[order, customer]] = self.some("raw_orders", "id, customer")
        for _ in range(2):
            self.edit(f"""
                update {LANDING}.raw_orders set subtotal = subtotal + 1 where id = '{order}';
                update {LANDING}.raw_orders set order_total = order_total + 1 where id = '{order}';
                update {LANDING}.raw_customers set name = name || '!' where id = '{customer}';
                update {LANDING}.raw_tweets set content = 'awful' where user_id = '{customer}'
            """)

    def edited_mart(self):
        self.edit("delete from datalake.marts.fct_orders where customer_order_number = 2")

    def replaced_supplies(self):
        columns = "id, name, cost, perishable, sku"
        self.deliver("raw_supplies", columns, self.some("raw_supplies", columns, 50))

    def price_change(self):
        columns = "sku, name, type, price, description"
        [product] = self.some("raw_products", columns)
        product[3] += 50
        self.deliver("raw_products", columns, [product])

    def failed_build(self):
        [order] = self.some("raw_orders", ORDER_COLUMNS)
        self.deliver("raw_orders", ORDER_COLUMNS, [[order[0], self.new_id(), *order[2:]]])
        self.shop.lake("build", "--target", "prod", ok=False)
        self.deliver("raw_orders", ORDER_COLUMNS, [order])

    def partial_run(self):
        self.order_moves()
        model = self.random.choice(["fct_order_items", "fct_orders", "dim_customers"])
        self.shop.dbt("run", "--target", "prod", "-s", model, "--exclude", "resource_type:test")

    def compaction(self):
        self.order_moves()
        self.shop.lake("maintain")

    def expired_history(self):
        self.order_moves()
        self.item_moves()
        self.shop.lake("maintain", "--keep-days", 0)

    def rolled_back(self):
        before = self.shop.snapshot()
        self.order_moves()
        self.shop.lake("build", "--target", "prod")
        self.shop.lake("rollback", before, "--yes")

    def changed_sql(self):
        model = self.shop.root / "models/staging/stg_orders.sql"
        shift = f"ordered_at + interval {self.random.randint(1, 40)} hour as ordered_at,"
        model.write_text(model.read_text().replace("ordered_at,", shift))


EVENTS = [
    "next_day",
    "late_orders",
    "early_item",
    "order_moves",
    "item_moves",
    "erased_keys",
    "manual_edit",
    "edited_mart",
    "replaced_supplies",
    "price_change",
    "failed_build",
    "partial_run",
    "compaction",
    "expired_history",
    "rolled_back",
    "changed_sql",
]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_marts_equal_a_full_refresh_after_any_deliveries(shop, seed):
    business = Business(shop, seed)
    events = business.random.sample(EVENTS, len(EVENTS)) + business.random.choices(EVENTS[:7], k=2)
    for position, event in enumerate(events):
        getattr(business, event)()
        if business.random.random() < 0.7 or position == len(events) - 1:
            shop.lake("build", "--target", "prod")
            assert differences_from_full_refresh(shop) == {}, events[: position + 1]

    marts = shop.rows("select table_name from duckdb_tables() where schema_name = 'marts'")
    before = {name: shop.rows(f"from marts.{name} order by all") for (name,) in marts}
    shop.lake("build", "--target", "prod", "--full-refresh")
    assert {name: shop.rows(f"from marts.{name} order by all") for (name,) in marts} == before


@pytest.mark.parametrize("program", ["lake", "dbt"])
def test_a_day_touches_only_its_rows(shop, program):
    shop.lake("generate", "day", "--orders", SHOP_ORDERS, "--day", 1)
    shop.lake("load", "day")
    shop.start(program, "build", "--target", "prod").wait()
    assert methods(shop)["fct_orders"] == Method.CHANGED_KEYS
    built = shop.snapshot()
    written = shop.value(f"""
        select count(*)
        from ducklake_table_insertions('datalake', 'marts', 'fct_orders', {built}, {built})
    """)
    assert 105 <= written < 200
    with writer_turn(shop.settings, shop.settings.prod):  # It has no need to open the lake.
        assert "Nothing new" in shop.lake("load", "day").output
    assert differences_from_full_refresh(shop) == {}


def test_a_ci_sandbox_is_refreshed_too(shop):
    shop.lake("build", "--target", "ci", "--no-slim")
    Business(shop, 1).order_moves()
    assert "Running with dbt" not in shop.lake("build", "--target", "ci", "--no-slim").output
    assert differences_from_full_refresh(shop, "ci") == {}
    assert "up to date" in shop.lake("build", "--target", "ci", "--no-slim").output


@pytest.mark.parametrize("target", ["dev", "ci"])
def test_a_slim_build_makes_only_what_changed_and_its_children(shop, target):
    model = shop.root / "models/marts/fct_store_days.sql"
    model.write_text(model.read_text() + "where order_count > 0\n")
    assert "Breaking change" not in shop.lake("build", "--target", target, "--slim").output
    built = shop.rows(
        "select table_name from information_schema.tables "
        "where table_catalog = 'sandbox' and table_schema != '_lake' "
        "and table_type = 'BASE TABLE' order by all",
        target,
    )
    assert built == [("dim_dates",), ("dim_stores",), ("fct_store_days",)]


def test_builds_merge_tiny_files_and_stay_incremental(shop):
    business, tweets = Business(shop, 1), f"{LANDING}.raw_tweets"
    copy = f"insert into {tweets} select * replace (uuid() as id) from {tweets} limit 1;"
    business.edit(copy * MOST_TINY_FILES)
    business.order_moves()
    assert "Merged" in shop.lake("build", "--target", "prod").output
    assert shop.value(f"select count(distinct filename) from {tweets}") == 1
    assert "fct_orders" in shop.lake("diff").output
    assert "up to date" in shop.lake("build", "--target", "prod").output
    business.order_moves()
    output = shop.lake("build", "--target", "prod").output
    assert "fct_orders  changed keys: +" in output and "Merged" not in output
    assert differences_from_full_refresh(shop) == {}
