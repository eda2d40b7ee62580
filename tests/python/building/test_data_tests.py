"""A test's shortcut passes only if the whole test would, and reads only what has changed."""

import random
from dataclasses import replace

import pytest
import random_sql
from small_lake import SmallLake, shrink_limits, table, view

from lake.incremental.data_tests.all_rows import all_rows_pass
from lake.incremental.data_tests.shortcuts import Proof, proof
from lake.incremental.refresh.context import Context
from lake.incremental.staleness.node_state import Recipe
from lake.sql.parsing import Relation

# What dbt's own tests compile to.
BUILT_IN = {
    "unique": "select {column} as unique_field, count(*) as n_records from {model} "
    "where {column} is not null group by {column} having count(*) > 1",
    "not_null": "select {column} from {model} where {column} is null",
    "accepted_values": "with all_values as (select {column} as value_field, count(*) as n_records "
    "from {model} group by {column}) select * from all_values where value_field not in (0, 1, 2)",
    "relationships": "with child as (select {column} as from_field from {model} "
    "where {column} is not null), parent as (select {field} as to_field from {parent}) "
    "select from_field from child left join parent on child.from_field = parent.to_field "
    "where parent.to_field is null",
}


def built_in(name, kind, model, column, parent="s.shops", field="shop"):
    sql = BUILT_IN[kind].format(model=model, column=column, parent=parent, field=field)
    return Recipe("test", name, sql, built_in_test=kind, columns=[column, field])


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
        built_in("has a total", "relationships", "s.facts", "shop", "s.totals"),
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


@pytest.mark.parametrize(
    ("child", "parent", "holds"),
    [
        ("select l.shop from s.sales l join s.few r on l.shop = r.shop", "from s.few", True),
        ("from s.sales where id > 3", "select distinct shop from s.sales", True),
        ("from s.sales", "from s.sales left join s.few using (shop)", True),
        ("from s.sales left join s.few using (shop)", "from s.few", False),
        ("from s.sales anti join s.few using (shop)", "from s.few", False),
        ("from s.sales", "from s.sales join s.few using (shop)", False),
        ("from s.sales", "select l.shop from s.sales l right join s.few r on l.id = r.shop", False),
        ("from s.sales", "from s.sales where shop > 0", False),
        ("from s.sales", "from s.sales limit 1", False),
        ("from s.sales", "select distinct on (amount) shop from s.sales", False),
        ("from s.sales", "select shop from s.sales group by 1 having count(*) > 6", False),
        ("from s.sales", "from s.sales qualify rank() over (order by id) = 1", False),
        ("from s.sales", "select shop, unnest(range(shop)) from s.sales", False),
        ("from s.sales", "select shop from s.sales, range(shop) _(n)", False),
        ("from s.sales", "select amount as shop from s.sales", False),
        ("select shop + 1 as shop from s.sales", "from s.sales", False),
    ],
)
def test_a_relationship_is_proven_from_the_sql_only_if_it_holds(lake, child, parent, holds):
    lake.add([table("few", "select 0 as shop"), table("child", child), table("parent", parent)])
    test = built_in("link", "relationships", "s.child", "shop", "s.parent")
    assert (not lake.con.execute(test.sql).fetchall()) == holds
    assert proof(Context(lake.link), test, None) == (Proof.SQL if holds else None)


def test_a_relationship_is_not_proven_from_a_table_that_is_out_of_date(lake):
    lake.edit("insert into s.sales values (20, 7, 1)")
    test = built_in("link", "relationships", "s.sales", "shop", "s.totals")
    assert proof(Context(lake.link), test, None) is None


def test_no_random_model_gets_a_wrong_verdict(lake):
    rng, models, proofs = random.Random(0), [f"s.m{n}" for n in range(12)], []
    lake.edit(*random_sql.tables(rng))
    for at, name in enumerate(models):
        sql = random_sql.query(rng, [*random_sql.TABLES[:2], *models[:at][-2:]], depth=1)
        lake.add([rng.choice([table, view])(name[2:], sql)])
    context = Context(lake.link)
    for _ in range(150):
        child, parent = rng.sample([*models, *random_sql.TABLES[:2]], 2)
        test = built_in("link", "relationships", child, rng.choice("ab"), parent, rng.choice("ab"))
        proofs.append(proof(context, test, None))
        assert bool(proofs[-1]) == (not lake.con.execute(test.sql).fetchall()), test.sql
    assert Proof.SQL in proofs


@pytest.mark.parametrize("kind", ["bigint", "varchar"])
@pytest.mark.parametrize(
    ("parents", "holds"),
    [([0, 1, 2], True), ([0, 1, 2, 9], True), ([1, 2], False), ([0, 1], False), ([0, 2, 2], False)],
)
def test_few_parents_are_checked_without_a_lookup_for_each_row(lake, kind, parents, holds):
    lake.edit(
        f"create table s.child as select (n % 3)::{kind} as shop from range(99) _(n)",
        "insert into s.child values (null)",
        f"create table s.parent as select unnest({parents} || [null])::{kind} as shop",
    )
    sides = [Relation("datalake", "s", name) for name in ("child", "parent")]
    test = built_in("link", "relationships", "s.child", "shop", "s.parent")
    test = replace(test, tested=sides[0], parent=sides[1])
    assert all_rows_pass(Context(lake.link), test, sides) == holds
