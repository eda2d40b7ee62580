"""A refresh reads only the columns, keys and parts of a table that it needs."""

import random
from datetime import date

import duckdb
import pytest
from small_lake import SmallLake, shrink_limits, table

from lake.incremental.refresh import deltas, row_lookup
from lake.incremental.refresh.context import Context
from lake.incremental.step import Method
from lake.loading import load
from lake.sql.key_ranges import key_ranges, within
from lake.sql.plan import Scan, operators

SALES = """
    create table s.sales as
    select id, id % 500 as product, date '2026-01-01' + (id // 20)::int as day, 'x' as note
    from range(5000) _(id)"""
ALL = ["id", "product", "day", "note"]


@pytest.fixture
def lake(project, monkeypatch):
    shrink_limits(monkeypatch, small=100, share=0.25)
    made = SmallLake(project)
    made.edit(SALES, "create table s.products as select range product, 'a' brand from range(500)")
    yield made
    made.con.close()


def key_of(step):
    return [name for each in step.changed.expressions for name in each.name]


def test_a_scan_has_every_column_that_its_reader_can_see(lake):
    planner = Context(lake.link).planner
    for sql, expected in {
        "select count(*) from s.sales": ["id"],
        "select day, max(ID) from s.sales where note = 'x' group by all": ["id", "day", "note"],
        "select p.*, day from s.sales join s.products p using (product)": ["product", "day"],
        "select note.upper(), t.day.year() from s.sales t": ["day", "note"],
        "select brand from s.products p where exists "
        "(select 1 from s.sales where id = p.product)": ["id", "product"],
        "select T.*, 1 from s.sales t": ALL,
        "select to_json(sales) from s.sales": ALL,
        "select max(columns('d')) from s.sales": ALL,
        "select #3 from s.sales": ALL,
        "select b from s.sales t(a, b)": ALL,
        "select brand from s.sales natural join s.products": ALL,
    }.items():
        scans = (each for each in operators(planner.plan(sql)) if isinstance(each, Scan))
        assert [list(s.columns) for s in scans if s.relation.name == "sales"] == [expected], sql


def test_a_change_to_a_column_that_a_model_does_not_read_gives_it_no_work(lake):
    days = "select day, count(*) as n, max({}) as m from s.sales group by day"
    lake.add([table("blind", days.format("id")), table("seeing", days.format("note"))])
    lake.edit("update s.sales set note = 'y' where id in (7, 700)")
    assert {name: len(step.changed.keys) for name, step in lake.refresh().items()} == {
        "blind": 0,
        "seeing": 2,
    }
    assert lake.wrong_tables() == []


def test_the_key_follows_what_has_changed(lake):
    lake.add([table("facts", "from s.sales join s.products using (product)")])
    rename = "update s.products set brand = brand || 'b' where product = 7"
    add = "insert into s.sales select id + 9000, product, day, note from s.sales where id < 200"
    for edits, key in ([rename], "product"), ([add], "id"), ([rename, add], "id"):
        lake.edit(*edits)
        assert key_of(lake.refresh()["facts"]) == [key]
        assert lake.wrong_tables() == []


def test_a_changed_month_is_looked_up_by_its_dates(lake, monkeypatch):
    looked_up, places = [], row_lookup._places

    def spy(context, table, wanted):
        looked_up.append((table.name, wanted.expressions[0].name, len(wanted.keys)))
        return places(context, table, wanted)

    monkeypatch.setattr(row_lookup, "_places", spy)
    sql = "select date_trunc('month', day)::date as m, id, count(*) from s.sales group by all"
    lake.add([table("months", f"select m, count(*) as n from ({sql}) group by m")])
    shrink_limits(monkeypatch, small=100)
    lake.edit("delete from s.sales where id = 700", "insert into s.sales (id) values (-1)")
    assert lake.refresh()["months"].method == Method.CHANGED_KEYS
    assert ("sales", ("day",), 28 + 1) in looked_up  # February, and null
    assert lake.wrong_tables() == []


def test_the_rows_that_a_load_replaced_are_read_from_their_places(lake, project, monkeypatch):
    def deliver(number, *rows):
        load(project.settings, [project.write(f"t_{number}.csv", "\n".join(["id,op", *rows]))])

    asked, gone_from = [], deltas._gone_from
    monkeypatch.setattr(deltas, "_gone_from", lambda *a: asked.append(a[2]) or gone_from(*a))
    landing = {"mode": "merge", "key": ["id"], "delete_when": "op = 'D'"}
    columns = [{"name": "id", "data_type": "integer"}, {"name": "op"}]
    declared = {"name": "t", "config": {"meta": {"landing": landing}}, "columns": columns}
    source = {"name": "in", "database": "datalake", "schema": "landing_in", "tables": [declared]}
    project.write("models/_sources.yml", {"sources": [source]})
    deliver(1, *(f"{n},I" for n in range(200)))
    deliver(2, "300,I", "301,I")
    lake.add([table("m", "select id, op from landing_in.t")])
    # 300 has the same row number as 0, in another file. 5 is delivered as it was.
    deliver(3, "300,U", "5,I", "7,D", "400,I")
    assert lake.refresh()["m"].method == Method.CHANGED_KEYS
    assert asked == [[0, 5, 7]] and lake.wrong_tables() == []
    deliver(4, "8,U")
    deliver(5, "9,U")
    assert lake.refresh()["m"].method == Method.CHANGED_KEYS
    assert len(asked) == 1 and lake.wrong_tables() == []


@pytest.mark.parametrize(
    ("keys", "kind", "expected"),
    [
        ([7, 40, None, *range(9000, 9200)], "bigint", ["= '7'", "= '40'", ">= '9000'"]),
        ([date(2020, 1, 1), date(2026, 1, 1)], "DATE", ["= '2020-01-01'", ">= '2026-01-01'"]),
        (["2020-01-01", "infinity"], "DATE", []),
        (random.Random(0).sample(range(9000), 200), "bigint", []),
        (["7", "9000"], "varchar", []),
        ([None], "bigint", []),
    ],
)
def test_ranges_hold_every_key_and_are_given_only_if_most_keys_are_high(keys, kind, expected):
    with duckdb.connect() as con:
        con.execute(f"create table t as select unnest(?)::{kind} as value", [keys])
        ranges = key_ranges(con, "t", "value", kind)
        assert ranges == [f"{each}::{kind}" for each in expected]
        assert con.execute(f"from t where not {within('value', ranges)}").fetchall() == []
