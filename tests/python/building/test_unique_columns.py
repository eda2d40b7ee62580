"""A column is called unique only when it is so."""

import duckdb
import pytest

from lake.sql.binder import Binder
from lake.sql.parsing import Inspector
from lake.sql.plan import Scan
from lake.sql.planner import Planner
from lake.sql.unique_columns import is_unique

# `id` is unique in each table, and `x` with `y` in `pairs` and `words`. Nothing else is.
UNIQUE = [
    "select id as k, v from a where v > 0",
    "with t as (select id as k from a), u as (select * from t) select * from u",
    "select t.k from (select id as k, row_number() over () from a) as t",
    "select a.id as k from a left join b on a.v = b.id and a.id > 2",
    "select a.id as k, b.v from a join b on b.id = a.v left join b as c on b.v = c.id",
    "select a.id as k from a semi join b using (v)",
    "with g as (select v, count(*) from b group by v) select id as k from a left join g using (v)",
    "with t as (select unnest([v, v]) as k from a) select k from t group by k",
    "with t as (select id as k from a) select t.* from t left join b on k = b.id",
    "select x || '-' || y as k from pairs",
    "select 'line ' || y::varchar || '/' || x as k from pairs left join b on x = b.id",
    "select v || '-' || id as k from a group by v, id",
    "select id as k from a left join pairs on x = v and y = id",
]
REPEATING = [
    "select v as k from a",
    "select v as k, id % 2, count(*) from a group by all",
    "select a.id as k from a right join b on a.id = b.v",
    "select id % 2 as k from a",
    "select id as k from a, b as c(x, y)",
    "select id as k, unnest([1, 2]) from a",
    "select id as k from a union all select id from a",
    "select a.id as k from a left join b on a.v = b.v",
    "select a.id as k from a left join b on a.v = b.id or b.v = 1",
    "select a.id as k from a left join b on a.v >= b.id",
    "select a.id as k from a left join b on a.id = a.id",
    "select a.id as k from a left join b on b.id = b.id",
    "select b.id as k from a left join b on a.v = b.id",
    "select a.id as k from a left join padded on a.id = padded.id",
    "select a.id as k from a join (select id // 2 as half from b) on a.v = half",
    "select a.id as k from a join (select null::int as id from b) n on a.id is distinct from n.id",
    "select c.id as k from a as c(v, id)",
    "with a(v, id) as (from a) select id as k from a",
    "with a as (select v as id from a) select id as k from a",
    "with t as (select id as k, v from a) select * replace (v as k) from t",
    "with t as (select id as k, v from a) select v as k, * from t",
    "with t as (select id as k, v from a) select * exclude (k), v as k from t",
    "select id as k from a group by grouping sets ((id), (id, v))",
    "select v as k, id from a group by v, id",
    "select count(*) * 0 as k from a group by id",
    "select x || '' || y as k from pairs",
    "select x::varchar || y::varchar as k from pairs",
    "select x || '1' || y as k from pairs",
    "select x || '-' || x as k from pairs",
    "select x || '-' || y % 10 as k from pairs",
    "select x || '-' || y as k from pairs, b",
    "select p.x || '-' || q.y as k from pairs p join pairs q on p.x = q.x",
    "select x || '-' || y as k from words",
    "select id as k from a left join pairs on x = v",
    "select s.id as k from (select id, {'id': v} as s from a)",
]


@pytest.fixture(scope="module")
def con():
    with duckdb.connect() as con:
        con.execute("""
            create schema s;
            create table s.a as select i::int as id, (i % 3)::int as v from range(9) t(i);
            create table s.b as from s.a limit 6;
            create table s.padded as select unnest(['1', '01']) as id;
            create table s.pairs as from (values (1, 11), (11, 1), (1, 1)) _(x, y);
            create table s.words as from (values ('a-', 'b'), ('a', '-b')) _(x, y);
        """)
        yield con


@pytest.mark.parametrize("query", UNIQUE + REPEATING)
def test_a_column_is_unique_only_if_it_cannot_repeat(con, query):
    sql = "with a as (from s.a), b as (from s.b), padded as (from s.padded), "
    sql += f"pairs as (from s.pairs), words as (from s.words) from ({query})"
    [(has_no_repeats,)] = con.execute(
        f"select count(k) = count(distinct k) from ({sql})"
    ).fetchall()
    inspector = Inspector(con, "memory")
    plan = Planner(Binder(inspector), lambda table: inspector.columns(table.sql)).plan(sql)

    def known(each, names):
        return isinstance(each, Scan) and ("id" in names or names >= {"x", "y"})

    proven = is_unique(plan, {"k"}, known)
    assert proven == has_no_repeats == (query in UNIQUE)
