"""A refresh gives exactly the rows of a full one, whatever the SQL and whatever has changed."""

import os
import random
from contextlib import nullcontext

import pytest
import random_sql
from random_sql import OPERATORS, TABLES, WHOLE
from small_lake import SmallLake, shrink_limits, table, view

from lake.errors import LakeError
from lake.history.shapes import shape_at
from lake.incremental.refresh import narrowing
from lake.incremental.refresh.changed_keys import ChangedKeys
from lake.incremental.refresh.context import Context
from lake.incremental.refresh.key_set import Keys
from lake.incremental.refresh.verify import verify
from lake.incremental.step import Method

SEEDS = int(os.environ.get("PROPERTY_SEEDS", "1"))
FIRST_SEED = int(os.environ.get("PROPERTY_FIRST_SEED", "0"))


@pytest.fixture
def lake(project, monkeypatch):
    shrink_limits(monkeypatch)
    made = SmallLake(project)
    yield made
    made.con.close()


def test_each_operator_takes_its_method_or_says_why_not(lake):
    rng, templates = random.Random(0), list((OPERATORS | WHOLE).items())
    lake.edit(*random_sql.tables(rng))
    lake.add(
        table(f"m{number}", random_sql.filled(rng, sql, TABLES))
        for number, (_, sql) in enumerate(templates)
    )
    lake.edit(*(random_sql.edit(rng, name) for name in TABLES * 3))
    steps = lake.refresh()
    assert lake.wrong_tables() == []
    for number, (name, _) in enumerate(templates):
        step = steps[f"m{number}"]
        if name in OPERATORS:
            assert (name, step.method, step.reason) == (name, Method.CHANGED_KEYS, "")
        else:
            assert step.method == Method.COMPARED_ROWS and name in step.reason


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + SEEDS))
def test_random_sql_equals_a_full_refresh_after_random_edits(lake, monkeypatch, seed):
    rng, relations, recipes = random.Random(seed), list(TABLES), []
    shrink_limits(monkeypatch, small=[0, 0, 14][seed % 3], share=[100, 100, 100, 0.6][seed % 4])
    lake.edit(*random_sql.tables(rng))
    for number in range(24):
        kind, depth = (view, 1) if number < 2 else (table, 1 if number < 4 else rng.randint(1, 3))
        recipes.append(kind(f"m{number}", random_sql.query(rng, relations, depth)))
        relations += [f"s.m{number}"] * (number < 4)
    lake.add(recipes)
    methods = []
    for _ in range(3):
        for _ in range(rng.randint(1, 2)):
            lake.edit(*(random_sql.edit(rng, rng.choice(TABLES)) for _ in range(rng.randint(1, 3))))
        steps = lake.refresh()
        assert not [name for name, step in steps.items() if "apart from the rest" in step.reason]
        methods += [step.method for step in steps.values()]
        assert lake.wrong_tables() == []
    # Other seeds may draw limits, or much SQL, that rule this method out.
    least = len(methods) / 3 if seed == 0 else 0
    assert methods.count(Method.CHANGED_KEYS) > least or seed % 4 == 3


@pytest.mark.parametrize("reads", ["s.t", "s.t limit 9"])
def test_a_value_that_changes_to_an_equal_one_is_refreshed(lake, reads):
    lake.edit("create table s.t as select 1 as id, 0e0 as f, interval 30 day as i")
    child = "select id, f::varchar, i::varchar as i from s.copy"
    lake.add([table("copy", f"from {reads}"), table("child", child)])
    for change in ("f = -f", "i = '1 month'"):
        lake.edit(f"update s.t set {change}")
        assert lake.refresh()["child"].method == Method.CHANGED_KEYS
    assert lake.con.execute("from s.child").fetchall() == [(1, "-0.0", "1 month")]


@pytest.mark.parametrize("edits", [1, 2])
def test_a_negative_zero_keeps_its_sign_when_changes_cancel_out(lake, edits):
    lake.edit("create table s.t as select 1 as id, 0e0 as f, 0 as unread")
    lake.add([table("m", "select f::varchar as shown from s.t")])
    for change in ["f = -f", "unread = 1"][:edits]:
        lake.edit(f"update s.t set {change}")
    assert lake.refresh()["m"].method == Method.CHANGED_KEYS
    assert lake.con.execute("from s.m").fetchall() == [("-0.0",)]


@pytest.mark.parametrize("zero", ["0.0", "-0.0"])
def test_a_key_of_two_columns_tells_zero_from_negative_zero(lake, zero):
    lake.con.execute("create temp table t as select null::int id, unnest(['0', '-0'])::double f")
    wanted = Keys(lake.con, f"select null::int, '{zero}'", 2).include(["id", "try(f::varchar)"])
    assert lake.con.execute(f"select f::varchar from t where {wanted}").fetchall() == [(zero,)]


def test_a_view_is_read_as_the_lake_keeps_it(lake):
    lake.edit("create table s.t as select 1 as id")
    lake.add([view("v", "select id, (id * 15e-1 * 1e-1)::text x from s.t"), table("m", "from s.v")])
    lake.edit("insert into s.t values (2)")
    assert lake.refresh()["m"].reason == "the SQL of the view v is not understood"
    assert lake.wrong_tables() == []


def test_a_bad_row_that_came_and_went_does_not_fail_the_model(lake):
    lake.edit("create table s.t as select range::varchar as id from range(9)")
    lake.add([table("m", "select id::int as id, count(*) from s.t where id != '?' group by 1")])
    lake.edit("insert into s.t values ('bad'), ('?'), ('3')")
    lake.edit("delete from s.t where id = 'bad'")
    assert lake.refresh()["m"].method == Method.CHANGED_KEYS
    assert lake.wrong_tables() == []


@pytest.mark.parametrize(("second", "reason"), [(2, ""), (1, "rows are tied")])
def test_a_tie_between_two_keys_is_not_settled_key_by_key(lake, second, reason):
    lake.edit(f"create table s.t as from (values (1, 1, 7), (1, {second}, 8)) _(id, version, day)")
    latest = "from s.t qualify row_number() over (partition by id order by version) = 1"
    lake.add([table("days", f"select day, count(*) as n from ({latest}) group by day")])
    lake.edit("insert into s.t values (2, 1, 8)")
    step = lake.refresh()["days"]
    assert step.method == (Method.COMPARED_ROWS if reason else Method.CHANGED_KEYS)
    assert step.reason.startswith(reason)
    assert lake.con.execute("select sum(n) from s.days").fetchall() == [(2,)]


def test_the_method_follows_the_cost(lake, monkeypatch):
    shrink_limits(monkeypatch, small=100, share=0.25)
    lake.edit(
        "create table s.sales as select id, id % 50 product, id % 2 shop from range(5000) _(id)",
        "create table s.products as select range as product, 1 as price from range(50)",
    )
    priced = "from s.sales join s.products using (product)"
    lake.add(
        [
            view("priced", priced),
            table("facts", "from s.priced"),
            table("shops", "select shop, sum(price)::int from s.facts group by shop"),
            table("few", "from s.products"),
        ]
    )
    lake.edit("update s.products set price = 2 where product = 7")
    assert {name: step.describe() for name, step in lake.refresh().items()} == {
        "facts": "changed keys",
        "shops": "compared all rows (the changes touch many of its rows, by shop)",
        "few": "compared all rows (it is small)",
    }
    written = "ducklake_table_insertions('datalake', 's', 'facts', {0}, {0})"
    [(last,)] = lake.con.execute("from datalake.current_snapshot()").fetchall()
    assert len(lake.con.execute(f"from {written.format(last)}").fetchall()) == 100
    assert lake.wrong_tables() == []


def test_a_refilled_table_keeps_its_definition_and_is_refreshed_next_time(lake, monkeypatch):
    shrink_limits(monkeypatch, small=10, share=0.25)
    lake.edit("create table s.t as select id, id % 2 as part from range(100) _(id)")
    lake.add([table("m", "from s.t"), table("child", "from s.m")])
    with lake.run() as context:  # As a contract and persist_docs would.
        lake.con.execute("""
            alter table s.m alter id set not null; alter table s.m set partitioned by (part);
            comment on table s.m is 'It''s m'; comment on column s.m.id is 'The id'
        """)
        context.nodes.finished(context.nodes.states["model.m"])

    def definition():
        [(snapshot,)] = lake.con.execute("from datalake.current_snapshot()").fetchall()
        found = shape_at(lake.con, lake.settings.prod, snapshot).relations["s", "m"]
        return found.definition, found.comments

    before = definition()
    lake.edit("update s.t set id = -id")
    assert lake.refresh()["m"].describe() == "all rows (much of t has changed)"
    assert definition() == before
    lake.edit("delete from s.t where id = -5")
    assert {step.method for step in lake.refresh().values()} == {Method.CHANGED_KEYS}
    assert lake.wrong_tables() == []


FAULTS = {
    "old rows are not looked at": (
        ChangedKeys,
        "_then_and_now",
        lambda self, select, keys, touched: [self._now.keys(select, keys, [touched])],
    ),
    "null keys narrow a left join": (
        narrowing,
        "_usable",
        lambda select, filters: {key for each in filters for key in each.expressions},
    ),
}


@pytest.mark.parametrize("fault", [None, *FAULTS])
def test_verify_finds_a_planted_fault(lake, monkeypatch, fault):
    lake.edit(
        "create table s.lines as select range % 4 as id, range as amount from range(8)",
        "create table s.orders as select range as id, range as day from range(3)",
    )
    sql = "select day, sum(amount)::int from s.lines left join s.orders using (id) group by day"
    lake.add([table("days", sql)])
    lake.edit("delete from s.orders where id = 1")
    if fault:
        monkeypatch.setattr(*FAULTS[fault])
    assert lake.refresh()["days"].method == Method.CHANGED_KEYS
    context = Context(lake.link)
    with pytest.raises(LakeError, match="differs from a full refresh") if fault else nullcontext():
        verify(context, context.nodes.states["model.days"])
