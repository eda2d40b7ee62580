"""Each column's sources are right, or its lineage says that it has a gap."""

import duckdb
import pytest

from lake.site.column_lineage import UntraceableError, trace_model
from lake.sql.parsing import Relation

TABLES = {
    Relation("datalake", "s", "a"): ["id", "Payment ID", "method", "amount", "tags", "place"],
    Relation("datalake", "s", "b"): ["amount", "id", "fee"],
}
GAP = "?"


@pytest.fixture(scope="module")
def trace():
    with duckdb.connect() as con:
        con.execute("""
            attach ':memory:' as datalake; use datalake; create schema s;
            create table s.a as select 1 id, 2 "Payment ID", unnest(['card', 'cash']) as method,
                3 amount, [4] tags, {'x': 5} place;
            create table s.b as select 1 amount, 2 id, 3 fee
        """)

        def traced(sql):
            con.sql(sql)  # Only SQL that DuckDB takes is of interest.
            found = trace_model(sql, TABLES, lambda query: con.sql(query).columns)
            return {
                name: GAP
                if each.gap
                else " ".join(sorted(f"{t.name}.{c}" for t, c in each.sources))
                for name, each in found.items()
            }

        yield traced


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        (
            "select id, amount from s.a union all select id, fee from s.b",
            {"id": "a.id b.id", "amount": "a.amount b.fee"},
        ),
        (
            """with t as (select id, amount from s.a), u as (
                from t union all by name from s.b union by name select method from s.a
            ) select * from u""",
            {
                "id": "a.id b.id",
                "amount": "a.amount b.amount",
                "fee": "b.fee",
                "method": "a.method",
            },
        ),
        (
            'select "Payment ID", "payment id" + 1 as "Next ""ID""" from "datalake"."s"."a"',
            {"payment id": "a.payment id", 'next "id"': "a.payment id"},
        ),
        (
            "pivot s.a on method using sum(amount) group by id",
            {"id": "a.id", "card": "a.amount a.method", "cash": "a.amount a.method"},
        ),
        (
            """with t as (select id, method, amount from s.a)
            pivot t on method in ('card') using sum(amount)""",
            {"id": "a.id", "card": "a.amount a.method"},
        ),
        (
            """with t as (select id, method from s.a), p as (pivot t on method)
            select id, card + cash as n from p""",
            {"id": "a.id", "n": "a.method"},
        ),
        (
            "from (select id, method, amount from s.a) pivot (sum(amount) for method in ('card'))",
            {"id": "a.id", "card": "a.amount"},
        ),
        (
            "select * from (unpivot s.b on amount, fee into name kind value n)",
            {"id": "b.id", "kind": "b.amount b.fee", "n": "b.amount b.fee"},
        ),
        (
            "select * exclude (id) replace (amount + fee as amount) from s.b",
            {"amount": "b.amount b.fee", "fee": "b.fee"},
        ),
        (
            "select sum(amount) over w as total from s.b window w as (partition by id)",
            {"total": "b.amount b.id"},
        ),
        (
            "select place.x, unnest(tags) as tag, count(*) over () as n, 1 as one from s.a",
            {"x": "a.place", "tag": "a.tags", "n": "", "one": ""},
        ),
        ("select i from range(3) as t (i)", {"i": ""}),
        ("select id, to_json(b) as doc from s.b", {"id": "b.id", "doc": GAP}),
        ("select x from (select unnest(place) from s.a)", {"x": GAP}),
        ("select table_name from duckdb_tables()", {"table_name": GAP}),
        (
            """with recursive r (n, m) as (select id, fee from s.b union select m, n from r)
            select n from r""",
            {"n": GAP},
        ),
    ],
)
def test_a_column_has_its_sources_or_a_gap(trace, sql, expected):
    assert trace(sql) == expected


@pytest.mark.parametrize(
    "sql", ["select id from (select columns('i.*') from s.b)", "select #1 as first from s.b"]
)
def test_columns_chosen_by_pattern_or_position_are_not_guessed(trace, sql):
    with pytest.raises(UntraceableError, match="by pattern or by position"):
        trace(sql)
