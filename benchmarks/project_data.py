"""Files for the projects in projects/: a history, some days, and a change to two dimensions."""

from collections.abc import Callable, Mapping
from pathlib import Path

import duckdb

from lake.ducklake.connection import Connection, load_extension
from lake.sql.quoting import literal

DAYS = 3
DELIVERIES = ["history", *(f"day_{n + 1}" for n in range(DAYS)), "dimensions"]
Deliveries = Mapping[str, Mapping[str, str]]  # by delivery and table, a query

_DAY_SHARE = 0.0005
_CORRECTIONS = 5
_SALES_AT_SCALE_1 = 2_880_404
_DAYS_IN_TPCDS = 1826
_TPCH_LINES_AT_SCALE_1 = 6_000_000


def retail(con: Connection, rows: int) -> Deliveries:
    """TPC-DS's store sales. Past scale 1, its five years repeat with later dates and tickets."""
    load_extension(con, "tpcds")
    con.execute(f"call dsdgen(sf = {min(1, rows / _SALES_AT_SCALE_1)})")
    [(lines, tickets)] = con.execute(
        "select count(*), max(ss_ticket_number) from store_sales"
    ).fetchall()
    history, per_day = rows * tickets // lines, max(1, int(rows * _DAY_SHARE * tickets / lines))
    con.execute(f"""
        create table numbered as
        select ss_ticket_number as ticket,
            row_number() over (order by max(ss_sold_date_sk), ss_ticket_number) as number
        from store_sales group by 1;
        create view tickets as
        select ticket, round, number + round * {tickets} as number
        from numbered, range({(history + DAYS * per_day) // tickets + 1}) _(round)
    """)

    def sales(where: str, extra_quantity: int = 0) -> str:
        return f"""
            select store_sales.* replace (
                number as ss_ticket_number,
                ss_sold_date_sk + round * {_DAYS_IN_TPCDS} as ss_sold_date_sk,
                ss_quantity + {extra_quantity} as ss_quantity
            )
            from store_sales join tickets on ss_ticket_number = ticket where {where}"""

    def returns(where: str) -> str:
        return f"""
            select number as sr_ticket_number, sr_item_sk, sr_return_quantity, sr_return_amt
            from store_returns join tickets on sr_ticket_number = ticket
            where {where} order by number"""

    customers = (
        "select c_customer_sk, c_current_addr_sk, c_first_name, c_last_name, c_email_address"
    )
    items = "select i_item_sk, i_product_name, i_brand, i_category, i_current_price"
    found = {
        "history": {
            "store_sales": sales(f"number <= {history}") + " order by number",
            "store_returns": returns(f"number <= {history}"),
            "customer": f"{customers} from customer",
            "customer_address": "select ca_address_sk, ca_city, ca_state from customer_address",
            "item": f"{items} from item",
            "store": "select s_store_sk, s_store_name, s_state from store",
            "date_dim": "select d_date_sk, d_date from date_dim",
        },
        "dimensions": {
            "customer": f"{customers} from (select * replace ('Li' as c_last_name) from customer)"
            " where c_customer_sk = 42",
            "item": f"{items} from (select * replace ('Renamed' as i_brand) from item)"
            " where i_item_sk = 43",
        },
    }
    for day in range(1, DAYS + 1):
        new = f"number - {history} between {(day - 1) * per_day + 1} and {day * per_day}"
        old = f"number in (select hash({day}, range) % {history} from range({_CORRECTIONS}))"
        found[f"day_{day}"] = {
            "store_sales": f"{sales(new)} union all {sales(old, day)}",
            "store_returns": returns(new),
        }
    return found


def wholesale(con: Connection, rows: int) -> Deliveries:
    """TPC-H's orders. A day's are copies of earlier ones, with later dates and higher keys."""
    load_extension(con, "tpch")
    con.execute(f"call dbgen(sf = {rows / _TPCH_LINES_AT_SCALE_1})")
    [(count, highest)] = con.execute("select count(*), max(o_orderkey) from orders").fetchall()
    per_day = max(1, int(count * _DAY_SHARE))
    con.execute(f"""
        create table copied as
        select key, key + {highest} as new_key, (n // {per_day} + 1)::int as day,
            (date '1998-08-02' + day - o_orderdate)::int as later
        from (select *, o_orderkey as key, row_number() over (order by key) - 1 as n from orders)
        where day <= {DAYS}
    """)
    found = {
        "history": {
            **{name: f"from {name}" for name in ("lineitem", "orders", "customer", "part")},
            "supplier": "select s_suppkey, s_name, s_nationkey from supplier",
            "nation": "select n_nationkey, n_name from nation",
        },
        "dimensions": {
            "customer": "select * replace (7 as c_nationkey) from customer where c_custkey = 43",
            "part": "select * replace ('Brand#11' as p_brand) from part where p_partkey = 43",
        },
    }
    dates = ", ".join(f"l_{d}date + later as l_{d}date" for d in ("ship", "commit", "receipt"))
    for day in range(1, DAYS + 1):
        # TPC-H uses the first 8 of each 32 keys.
        old = f"select hash({day}, range) % {highest} // 32 * 32 + 1 from range({_CORRECTIONS})"
        found[f"day_{day}"] = {
            "orders": f"""
                select orders.* replace (new_key as o_orderkey, o_orderdate + later as o_orderdate)
                from orders join copied on o_orderkey = key where day = {day}
                union all
                select * replace ('P' as o_orderstatus) from orders where o_orderkey in ({old})""",
            "lineitem": f"""
                select lineitem.* replace (new_key as l_orderkey, {dates})
                from lineitem join copied on l_orderkey = key where day = {day}
                union all
                select * replace (0.15 as l_discount) from lineitem where l_orderkey in ({old})""",
        }
    return found


def web(con: Connection, rows: int) -> Deliveries:
    """Page views and purchases in time order, in visits of eight events, with random text ids."""
    users, per_day = max(100, rows // 50), max(8, int(rows * _DAY_SHARE))
    con.execute("create macro pick(options, n) as options[(hash(n) % len(options))::int + 1]")

    def events(numbers: str, late_minutes: int = 0) -> str:
        return f"""
            select md5('event' || n) as event_id,
                'u_' || md5('user' || hash(n // 8) % {users})[:16] as user_id,
                pick(['page_view', 'page_view', 'page_view', 'page_view', 'page_view', 'Search',
                    'search', 'add_to_cart', 'add_to_cart', 'purchase'], 'name' || n) as event_name,
                '/products/' || hash('page' || n) % 5000 || '?ref=' || n % 7 as page,
                if(n // 8 % 3 = 0, 'cmp-' || hash('ad' || n // 8) % 2000, null) as campaign_id,
                timestamp '2021-01-01' + to_seconds(n // 8 * 8 * 86400 // {per_day} + n % 8 * 40)
                    + to_minutes({late_minutes}) as occurred_at,
                if(event_name = 'purchase', hash(n) % 20000 * 0.01, null)::decimal(9, 2) as amount
            from ({numbers}) _(n)"""

    people = f"""
        select 'u_' || md5('user' || n)[:16] as user_id,
            pick(['US', 'US', 'US', 'GB', 'DE', 'FR', 'BR', 'IN', 'JP', 'CA'], n) as country,
            pick(['free', 'free', 'plus', 'team'], -n) as plan,
            timestamp '2019-01-01' + to_minutes((hash('joined' || n) % 1000000)::int) signed_up_at
        from range({users}) _(n)"""
    campaigns = """
        select 'cmp-' || n as campaign_id, 'Campaign ' || n as campaign_name,
            pick(['email', 'search', 'social', 'affiliate'], n) as channel
        from range(2000) _(n)"""
    found = {
        "history": {
            "events": events(f"from range({rows})"),
            "users": people,
            "campaigns": campaigns,
        },
        "dimensions": {
            "users": f"select * replace ('NZ' as country) from ({people}) limit 1",
            "campaigns": f"select * replace ('podcast' as channel) from ({campaigns}) limit 1",
        },
    }
    for day in range(1, DAYS + 1):
        new = f"from range({rows + (day - 1) * per_day}, {rows + day * per_day})"
        old = f"select distinct (hash({day}, range) % {rows})::bigint from range({_CORRECTIONS})"
        found[f"day_{day}"] = {"events": f"{events(new)} union all {events(old, 45 * day)}"}
    return found


PROJECTS: dict[str, Callable[[Connection, int], Deliveries]] = {
    each.__name__: each for each in (wholesale, retail, web)
}


def deliveries(cache: Path, project: str, rows: int) -> list[Path]:
    """A folder for each of DELIVERIES, kept between runs."""
    folder = cache / f"{project}_{rows}"
    if not (folder / "complete").exists():
        folder.mkdir(parents=True, exist_ok=True)
        with duckdb.connect(config={"temp_directory": str(folder / "spill")}) as con:
            con.execute("set enable_progress_bar = false")
            for name, tables in PROJECTS[project](con, rows).items():
                (folder / name).mkdir(exist_ok=True)
                for table, query in tables.items():
                    file = folder / name / f"{table}_{DELIVERIES.index(name)}.csv"
                    con.execute(f"copy ({query}) to {literal(file)} (header)")
        (folder / "complete").touch()
    return [folder / name for name in DELIVERIES]
