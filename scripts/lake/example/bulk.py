"""Data in jafgen's shape at any size. Each row is a function of the seed and its number."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from pathlib import Path

import duckdb
from faker.providers.person.en_US import Provider as People

from lake.example.simulated import reference_tables, write_reference_tables
from lake.sql.quoting import literal, literals

ORDERS_PER_DAY = 5_000
CORRECTIONS_PER_DAY = 5
_MIN_DAYS = 30
_FIRST_DAY = date(2021, 9, 13)  # Every store is open by then.
# The proportions below are those of a jafgen year.
_ORDERS_PER_CUSTOMER = 80
_TWEETS_PER_100_ORDERS = 30
_BASKETS = 10_000
_ITEM_COUNTS = [0] * 7 + [1] * 713 + [2] * 170 + [3] * 60 + [4] * 30 + [5] * 14 + [6] * 6
_OPINIONS = [
    "Jaffles from the Jaffle Shop are " + praise + "! {}."
    for praise in ("the best", "awesome", "delicious", "amazing", "fantastic", "my favorite")
]
_OPINIONS += [
    "Jaffle Shop again. {}. This place is " + blame + "."
    for blame in ("terrible", "the worst", "awful", "gross", "inedible", "my least favorite")
]
_OPINIONS += ["Jaffle shop is " + shrug + ". {}." for shrug in ("okay", "fine", "not bad")]


def write_orders(folder: Path, orders: int, seed: int, day: int | None = None) -> None:
    """Writes a history of `orders`, or only the `day`-th day after it, with a few corrections."""
    per_day = min(ORDERS_PER_DAY, -(-orders // _MIN_DAYS))
    if day is None:
        write_reference_tables(folder, seed)
        start, stop, corrected, suffix = 0, orders, 0, ""
    else:
        days_before = -(-orders // per_day) + day - 1
        start, stop = days_before * per_day, (days_before + 1) * per_day
        corrected = min(CORRECTIONS_PER_DAY, orders)
        suffix = f"_{_FIRST_DAY + timedelta(days_before)}"
    known_customers = 0 if day is None else _customers(orders if day == 1 else start)
    corrections = f"select distinct (draw(9, {start} + range) % {orders})::bigint as n"
    queries = {
        "customers": f"""
            select new_id(1, range) as id,
                pick([{literals(People.first_names)}], 2, range) || ' '
                || pick([{literals(People.last_names)}], 3, range) as name
            from range({known_customers}, {_customers(stop)})""",
        "orders": f"""
            select id, customer, strftime(ordered_at, '%Y-%m-%dT%H:%M:%S') as ordered_at, store_id,
                subtotal, tax_paid, subtotal + tax_paid as order_total
            from (
                from orders
                union all
                select * replace (ordered_at + interval {day or 0} day as ordered_at)
                from orders_numbered('corrected')
            )""",
        "items": """
            select new_id(4, n * 8 + position) as id, order_id, sku
            from (
                select n, id as order_id, unnest(range(len(skus))) as position, unnest(skus) as sku
                from orders
            )""",
        "tweets": f"""
            select new_id(5, n) as id, customer as user_id,
                strftime(
                    ordered_at + to_microseconds((draw(6, n) % 1200000000)::bigint),
                    '%Y-%m-%dT%H:%M:%S.%f'
                ) as tweeted_at,
                replace(pick([{literals(_OPINIONS)}], 7, n), '{{}}', 'Ordered a ' || names)
                    as content
            from orders
            where draw(8, n) % 100 < {_TWEETS_PER_100_ORDERS} and len(skus) > 0""",
    }
    # One thread for each file, with joins as written, keeps the rows in the same order every time.
    with duckdb.connect() as con, ThreadPoolExecutor(len(queries)) as pool:
        con.execute("set threads = 1; set disabled_optimizers = 'join_order,build_side_probe_side'")
        con.execute(_definitions(seed, per_day))
        con.execute(f"create view numbers as select range as n from range({start}, {stop})")
        con.execute("create view orders as from orders_numbered('numbers')")
        con.execute(f"create view corrected as {corrections} from range({corrected}) order by n")

        def write(name: str) -> None:
            file = literal(folder / f"raw_{name}{suffix}.csv")
            con.cursor().execute(
                f"set enable_progress_bar = false; copy ({queries[name]}) to {file} (header)"
            )

        list(pool.map(write, queries))


def _customers(orders: int) -> int:
    return orders // _ORDERS_PER_CUSTOMER + 10


def _definitions(seed: int, per_day: int) -> str:
    tables = reference_tables(seed)

    def column(table: str, name: str) -> str:
        return f"[{literals(row[name] for row in tables[table])}]"

    return f"""
        create macro draw(stream, n) as hash(xor(hash({seed}::bigint * 100 + stream), n::ubigint));
        create macro pick(choices, stream, n) as
            choices[(draw(stream, n) % len(choices))::bigint + 1];
        create macro new_id(stream, n) as
            (lpad(hex(draw(stream + 20, n)), 16, '0') || lpad(hex(draw(stream + 40, n)), 16, '0'))
            ::uuid;
        create table baskets as
            select
                number,
                list_select({column("products", "sku")}, products) as skus,
                array_to_string(list_select({column("products", "name")}, products), ' and a ')
                    as names,
                coalesce(list_sum(list_select({column("products", "price")}, products)), 0)::bigint
                    as subtotal
            from (
                select range::ubigint as number, list_transform(
                    range(pick({_ITEM_COUNTS}, 14, number)),
                    lambda k: (draw(15, number * 8 + k) % {len(tables["products"])})::bigint + 1
                ) as products
                from range({_BASKETS})
            );
        create macro orders_numbered(numbers) as table
            select
                n,
                new_id(10, n) as id,
                (draw(11, n) % (n // {_ORDERS_PER_CUSTOMER} + 10))::bigint as buyer,
                new_id(1, buyer) as customer,
                date '{_FIRST_DAY}' + to_days((n // {per_day})::integer)
                    + to_minutes(420 + (draw(12, n) % 780)::bigint) as ordered_at,
                pick({column("stores", "id")}, 13, buyer) as store_id,
                skus,
                names,
                subtotal,
                floor(subtotal * pick({column("stores", "tax_rate")}::double[], 13, buyer))::bigint
                    as tax_paid
            from query_table(numbers) join baskets on number = draw(16, n) % {_BASKETS};
    """
