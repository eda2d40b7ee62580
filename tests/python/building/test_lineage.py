"""A column is called unique, or a query is said to keep its input's rows, only when it is so."""

import duckdb
import pytest

from lake.sql.column_trace import as_input, trace
from lake.sql.parsing import Inspector

# `id` is unique in each table, and nothing else is.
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
]
REPEATING = [
    "select v as k from a",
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
    "select s.id as k from (select id, {'id': v} as s from a)",
]
WHOLE = {
    "select *, row_number() over (partition by v order by id) from a": True,
    "with t as (select id, v from a) select * from (from t)": True,
    "from a where v > 0": False,
    "from a qualify row_number() over (partition by v) = 1": False,
    "select distinct on (v) * from a": False,
    "from a limit 3": False,
    "select v from a group by all": False,
    "from a semi join (from b limit 1) using (v)": False,
    "select a.* from a join b using (id)": False,
    "select a.id, b.v from a left join b on a.v = b.v": True,
    "select a.id from a left join b on a.id = b.id join b as c on a.id = c.id": False,
    "select a.id from b left join a on a.id = b.id": False,
    "select count(*) from a": False,
}


@pytest.fixture(scope="module")
def con():
    with duckdb.connect() as con:
        con.execute("""
            create table a as select i::int as id, (i % 3)::int as v from range(9) t(i);
            create table b as from a limit 6;
            create table padded as select unnest(['1', '01']) as id;
        """)
        yield con


def traced(con, query):
    inspector = Inspector(con)
    return trace(
        inspector.parse(query), lambda table: as_input(table, inspector.columns(table.name), ["id"])
    )


@pytest.mark.parametrize("query", UNIQUE + REPEATING)
def test_a_column_is_unique_only_if_it_cannot_repeat(con, query):
    [(is_unique,)] = con.execute(f"select count(k) = count(distinct k) from ({query})").fetchall()
    assert traced(con, query)["k"].is_unique == is_unique == (query in UNIQUE)


@pytest.mark.parametrize("query", WHOLE)
def test_a_query_is_whole_only_if_it_keeps_every_row(con, query):
    is_whole = len({row[0] for row in con.execute(query).fetchall()}) == 9
    assert (traced(con, query).keeps == ("", "", "a")) == is_whole == WHOLE[query]
