"""The marts' figures, computed from the CSV files in plain Python."""

import csv
from collections import Counter, defaultdict
from datetime import datetime
from decimal import Decimal


def assert_marts_match_files(project, folder):
    for query, expected in _expected(folder).items():
        assert expected
        assert Counter(project.rows(f"select {query}")) == Counter(expected), query


def _expected(folder):
    def read(name):
        with (folder / f"raw_{name}.csv").open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def money(cents):
        return Decimal(int(cents)) / 100

    prices = {row["sku"]: money(row["price"]) for row in read("products")}
    unit_costs = Counter()
    for supply in read("supplies"):
        unit_costs[supply["sku"]] += money(supply["cost"])
    baskets = defaultdict(list)
    for item in read("items"):
        baskets[item["order_id"]].append(item)

    orders, items, days, histories = [], [], defaultdict(list), defaultdict(list)
    for order in sorted(read("orders"), key=lambda row: (row["ordered_at"], row["id"])):
        at, basket = datetime.fromisoformat(order["ordered_at"]), baskets[order["id"]]
        amounts = [money(order[name]) for name in ("subtotal", "tax_paid", "order_total")]
        cost = sum(unit_costs[item["sku"]] for item in basket)
        history = histories[order["customer"]]
        history.append((at, amounts[2]))
        ids = order["id"], order["customer"], order["store_id"]
        orders.append((*ids, at, *amounts, len(basket), cost, amounts[0] - cost, len(history)))
        days[order["store_id"], at.date()].append((amounts[0], amounts[0] - cost))
        items += (
            (item["id"], order["id"], item["sku"], at, prices[item["sku"]], unit_costs[item["sku"]])
            for item in basket
        )

    def customer(row):
        times = [at for at, _ in histories[row["id"]]]
        spend = sum(paid for _, paid in histories[row["id"]])
        first, last = min(times, default=None), max(times, default=None)
        return row["id"], row["name"], len(times), spend, first, last

    return {
        """order_id::text, customer_id::text, store_id::text, ordered_at, subtotal, tax_paid,
        order_total, item_count, supply_cost, gross_profit, customer_order_number
        from marts.fct_orders""": orders,
        """order_item_id::text, order_id::text, product_id, ordered_at, product_price, supply_cost
        from marts.fct_order_items""": items,
        """store_id::text, order_date, order_count, revenue, gross_profit
        from marts.fct_store_days""": [
            (*key, len(rows), *map(sum, zip(*rows, strict=True))) for key, rows in days.items()
        ],
        """customer_id::text, customer_name, order_count, lifetime_spend, first_ordered_at,
        last_ordered_at from marts.dim_customers""": list(map(customer, read("customers"))),
        """product_id, product_name, product_type, product_description, product_price
        from marts.dim_products""": [
            (row["sku"], row["name"], row["type"], row["description"], money(row["price"]))
            for row in read("products")
        ],
        "store_id::text, order_count from marts.dim_stores": [
            (row["id"], sum(len(rows) for key, rows in days.items() if key[0] == row["id"]))
            for row in read("stores")
        ],
        "tweet_id::text, tweet_text from marts.fct_tweets": [
            (row["id"], row["content"]) for row in read("tweets")
        ],
    }
