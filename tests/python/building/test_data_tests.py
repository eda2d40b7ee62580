"""A test's shortcut passes only if the whole test would, and reads only what has changed."""

from dataclasses import replace

import pytest
from small_lake import SmallLake, shrink_limits, table, view

from lake.incremental.data_tests.shortcuts import Proof
from lake.incremental.staleness.node_state import Recipe

# What dbt's own tests compile to.
BUILT_IN = {
    "unique": "select {column} as unique_field, count(*) as n_records from {model} "
    "where {column} is not null group by {column} having count(*) > 1",
    "not_null": "select {column} from {model} where {column} is null",
    "accepted_values": "with all_values as (select {column} as value_field, count(*) as n_records "
    "from {model} group by {column}) select * from all_values where value_field not in (0, 1, 2)",
    "relationships": "with child as (select {column} as from_field from {model} "
    "where {column} is not null), parent as (select shop as to_field from s.shops) "
    "select from_field from child left join parent on child.from_field = parent.to_field "
    "where parent.to_field is null",
}


def built_in(name, kind, model, column):
    sql = BUILT_IN[kind].format(model=model, column=column)
    return Recipe("test", name, sql, built_in_test=kind, columns=[column])


EPHEMERAL = "with __dbt__cte__one as (select distinct shop from s.sales) "
ONE_PER_SHOP = built_in("ephemeral", "unique", "__dbt__cte__one", "shop")
TESTS = {
    Proof.CHANGED_KEYS: [
        built_in("source key", "unique", "s.sales", "id"),
        built_in("shop key", "unique", "s.shops", "shop"),
        Recipe("test", "pairs", "select id, shop from s.facts group by all having count(*) > 1"),
        replace(ONE_PER_SHOP, sql=EPHEMERAL + ONE_PER_SHOP.sql),
    ],
    Proof.SQL: [
        built_in("joined key", "unique", "s.facts", "id"),
        built_in("grouped key", "unique", "s.totals", "shop"),
    ],
    Proof.NEW_ROWS: [
        built_in("amount given", "not_null", "s.facts", "amount"),
        Recipe("test", "positive", "from s.sales where amount < 0"),
    ],
    Proof.CHANGED_VALUES: [
        built_in("amount in view", "not_null", "s.joined", "amount"),
        built_in("known shop", "accepted_values", "s.facts", "shop"),
        built_in("shop exists", "relationships", "s.sales", "shop"),
    ],
}


@pytest.fixture
def lake(project, monkeypatch):
    shrink_limits(monkeypatch)
    lake = SmallLake(project)
    lake.edit(
        "create table s.sales as select id, id % 3 as shop, 1 as amount from range(20) _(id)",
        "create table s.shops as select shop, 'a name' as name from range(3) _(shop)",
    )
    models = [
        view("joined", "from s.sales left join s.shops using (shop)"),
        table("facts", "from s.joined"),
        table("totals", "select shop, count(*) from s.facts group by shop"),
    ]
    lake.add([*models, *(test for tests in TESTS.values() for test in tests)])
    yield lake
    lake.con.close()


def test_each_test_takes_its_shortcut(lake):
    lake.edit(
        "insert into s.sales values (20, 1, 5)", "update s.shops set name = 'b' where shop = 0"
    )
    proofs = lake.refresh()
    expected = {test.name: proof for proof, tests in TESTS.items() for test in tests}
    assert {name: proofs[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("edit", "failing"),
    [
        ("insert into s.sales values (3, 0, 1)", {"source key", "joined key", "pairs"}),
        ("insert into s.shops values (1, 'twice')", {"shop key", "joined key", "pairs"}),
        ("update s.sales set amount = null where id = 4", {"amount given", "amount in view"}),
        ("insert into s.sales values (20, 7, -1)", {"positive", "known shop", "shop exists"}),
        ("delete from s.shops where shop = 2", {"shop exists"}),
    ],
)
def test_no_shortcut_passes_a_failing_test(lake, edit, failing):
    lake.edit(edit)
    assert {name for name, proof in lake.refresh().items() if proof is None} == failing
