"""A query that the proof accepts must give the same rows key by key as it does whole."""

import duckdb
import pytest

from lake.incremental.refresh.key_set import Keys
from lake.incremental.refresh.split import Splitter
from lake.sql.binder import Binder, NotUnderstood
from lake.sql.parsing import Inspector
from lake.sql.planner import Planner

TABLES = {name: f'"datalake"."main"."{name}"' for name in ("a", "b", "w")}

SPLITTABLE = [
    "select * from {a}",
    "select k from datalake.main.a",
    "select k, '{a}' as origin, {a}.v * 1e0, typeof(1e0) from {a}",
    "select a.k, v + 1 as v from {a} where v > 2 order by v",
    "select k, sum(v) from {a} group by k having count(*) > 1",
    "select k, v, count(*) from {a} group by all",
    "select distinct k, v from {a}",
    "select distinct on (k) k, v from {a} order by k, v desc",
    "select *, rank() over (partition by k, v order by v) from {a}",
    "select k, v from {a} qualify rank() over (partition by k order by v) = 1",
    "select k, v, u from {a} left join {b} using (k)",
    "select x.k, y.u from {a} x join {b} y on y.k = x.k and x.v < y.u",
    "select x.k, y.u from {a} x join {b} y on x.k is not distinct from y.k",
    "select y.k, x.v from {a} x right join {b} y on x.k = y.k",
    "select * from {a} anti join {b} using (k)",
    "select x.*, label from {a} x left join {w} using (v)",
    "select x.k, label from {w} join {a} x using (v)",
    "select k, v, (select max(v) from {w}) from {a}",
    "select k, v from {a} union all by name select u as v, k from {b}",
    "with a as (select k as key, v from {a}) select key as k, max(v) from a group by key",
    "select k, unnest([v, v]) from (from {a}) -- a closing comment",
    # In these, an input that is not joined by the key is read whole.
    "select k, v / (select sum(v) from {a}) from {a}",
    "select k from {a} where v in (select u from {b})",
    "select x.k, y.u from {a} x join {b} y on x.v = y.u",
    "select x.k, y.u from {a} x join {b} y on x.k = y.k or x.v = y.u",
    "select x.k, y.u from {a} x, {b} y",
    "select k, v from {a} union all select u, k from {b}",
    "select k, v from {a} join (select max(v) as v from {a}) using (v)",
]
NOT_SPLITTABLE = [
    "select *, rank() over (order by v) from {a}",
    "select *, sum(v) over (partition by v) from {a}",
    "select k from {a} qualify rank() over (partition by k % 2 order by v) = 1",
    "select max(k) as k from {a}",
    "select k % 2 as k, sum(v) from {a} group by 1",
    "select * replace (k + 1 as k) from {a}",
    "select k, sum(v) from {a} group by rollup (k)",
    "select * from {a} order by v, k limit 3",
    "with top as (from {a} order by v, k limit 3) select * from top",
    "select distinct on (v) k, v from {a} order by v, k",
    "select y.k, x.v from {a} x left join {b} y on x.k = y.k",
    "select x.k, label from {w} left join {a} x using (v)",
    "select x.k, label from {a} x full join {w} using (v)",
    "select x.k, label from {w} w asof join {a} x on w.v >= x.v",
    "select k, v from {a} union all by name select 1 as k, v from {w}",
    "select k from {a} t(v, k)",
]


@pytest.fixture(scope="module")
def con():
    with duckdb.connect() as con:
        con.execute("""
            attach ':memory:' as datalake;
            use datalake;
            create table a as select nullif(hash(i) % 7, 0)::int k, (hash(i, 1) % 6)::int v
                from range(40) t(i);
            create table b as select nullif(hash(i, 2) % 9, 3)::int k, (hash(i, 3) % 6)::int u
                from range(12) t(i);
            create table w as select i::int v, 'label ' || i as label from range(2, 9) t(i);
        """)
        yield con


def split(con, query):
    inspector = Inspector(con)
    planner = Planner(Binder(inspector), lambda table: inspector.columns(table.sql))
    return Splitter(planner, lambda view: None).split(query.format(**TABLES), "k")


@pytest.mark.parametrize("query", SPLITTABLE)
def test_slices_add_up_to_the_whole(con, query):
    plan = split(con, query)
    rows = []
    for keys in ("1, 4", "2, null", "0, 3, 5, 6, 7, 8"):
        some = Keys(con, f"select unnest([{keys}])")
        part = plan.render(
            lambda table, key, some=some: f"from {table.sql} where {some.include([key])}"
        )
        rows += con.execute(part).fetchall()
    whole = con.execute(query.format(**TABLES)).fetchall()
    assert whole
    assert sorted(rows, key=repr) == sorted(whole, key=repr)


@pytest.mark.parametrize("query", NOT_SPLITTABLE)
def test_queries_that_mix_keys_are_refused(con, query):
    con.execute(query.format(**TABLES))
    with pytest.raises(NotUnderstood):
        split(con, query)


@pytest.mark.parametrize(
    ("query", "pure"),
    [
        ("select k, upper('x'), count(*), date_trunc('day', date '2020-01-01') from {a}", True),
        ("with t as (from range(3)) select * from t, {a}", True),
        ("with recursive t as (select 1 n union select n + 1 from t where n < 3) from t", True),
        ("with a as (from a) from a", False),
        ("from marts.a", True),
        ("from memory.a", False),
        ("select now()", False),
        ("select current_date - 1", False),
        ("select k from {a} where random() < 0.5", False),
        ("select age(timestamp '2020-01-01')", False),
        ("from read_parquet('outside.parquet')", False),
        ("from 'outside.csv'", False),
        ("from {a} using sample 3", False),
        ("select my_own_macro(k) from {a}", False),
    ],
)
def test_queries_that_read_the_world_are_not_pure(con, query, pure):
    inspector = Inspector(con, "datalake")
    assert inspector.is_pure(inspector.parse(query.format(**TABLES))) == pure
