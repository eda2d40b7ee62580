import pytest
from lake_states import contents, live_files, write

from building.marts import differences_from_full_refresh
from lake.errors import LakeError
from lake.history.rollback import rollback
from lake.history.shapes import shape_at
from support import SHOP_ORDERS

BEFORE = """
    create schema "odd's"; create schema doomed;
    create table split as select 1 as a;
    create table untouched as select 1 as a;
    create table edited as select range % 5 as id, 'x' as t, [range % 5] as d from range(10);
    create table with_filename as select 'a' as filename, 1 as n union all select 'b', 2;
    create table reshaped (id int not null, note text default 'it''s', day date, s struct(a int));
    alter table reshaped set partitioned by (year(day), bucket(2, id));
    alter table reshaped set sorted by (id desc);
    insert into reshaped values (1, 'a', '2026-03-02', {a: 1}), (2, null, null, null);
    comment on table reshaped is 'Ann''s'; comment on column reshaped.note is 'A note';
    create table "odd's"."re named" as select 1 as "a b";
    create table doomed.dropped as select 1.50 as price;
    create table now_a_view as select 1 as a;
    create macro plus(x, y := 2) as x + y;
    create view z_inner as select plus(id) as id from reshaped;
    create view a_outer (n) as from z_inner; comment on view a_outer is 'Outer';
"""
SINCE = [
    "delete from edited where rowid = 0; update edited set t = 'y' where id = 1",
    "insert into edited values (2, 'x', [2]); comment on table edited is 'New'",
    "alter table split set partitioned by (a); insert into split values (2)",
    "update with_filename set n = 3 where n = 2",
    "alter table reshaped add extra int; alter table reshaped rename note to remark",
    """alter table "odd's"."re named" rename to other""",
    "drop schema doomed cascade; create schema fresh; create table fresh.t as select 1 as a",
    "drop view a_outer; drop view z_inner; drop macro plus",
    "drop table now_a_view; create view now_a_view as select 2 as a",
]


def layout(project):
    now = project.snapshot()
    with project.attached() as con:
        shape = shape_at(con, project.settings.prod, now)
    return shape.schemas, {name: each.comments_and_layout for name, each in shape.relations.items()}


def test_rollback_undoes_every_kind_of_change_and_can_be_undone(any_catalog):
    first = write(any_catalog, BEFORE)
    before, shape = contents(any_catalog), layout(any_catalog)
    files = live_files(any_catalog, "untouched") + live_files(any_catalog, "edited")
    last = [write(any_catalog, sql) for sql in SINCE][-1]
    after = contents(any_catalog)

    assert rollback(any_catalog.settings, first) == (last, last + 1)
    assert (contents(any_catalog), layout(any_catalog)) == (before, shape)
    assert shape[1]["main", "reshaped"][1] == ['year("day")', 'bucket(2, "id")']
    assert set(files) < {*live_files(any_catalog, "untouched"), *live_files(any_catalog, "edited")}
    assert rollback(any_catalog.settings, first) == (last + 1, last + 1)

    rollback(any_catalog.settings, last)
    assert contents(any_catalog) == after


def test_only_rows_that_differ_are_touched(team):
    first = write(team, "create table t as select range as id, 0 as x from range(1000)")
    write(team, "update t set x = if(id = 7, 1, 0) where id < 100")
    _, new = rollback(team.settings, first)
    touched = f"select id, x from ducklake_table_{{}}('datalake', 'main', 't', {new}, {new})"
    assert team.rows(touched.format("insertions")) == [(7, 0)]
    assert team.rows(touched.format("deletions")) == [(7, 1)]


def test_it_shows_the_changes_and_asks(project):
    first = write(project, "create table t as from range(5)")
    last = write(project, "delete from t where range < 2", kind="erase")
    for answer in ("n\n", ""):
        refused = project.lake("rollback", first, stdin=answer, ok=False)
        assert refused.stdout.splitlines()[-1].split() == ["main.t", "changed", *"35200"]
        assert "--yes" in refused.stderr and f"erased in snapshot {last}" in refused.stderr
    project.lake("rollback", first, "--dry-run")
    assert project.snapshot() == last
    assert f"lake rollback {last}" in project.lake("rollback", first, stdin="y\n").stderr
    assert project.value("select count(*) from t") == 5


def test_a_commit_made_while_the_user_decides_is_not_undone_unseen(project):
    first = write(project, "create table t (a int)")
    seen = write(project, "insert into t values (1)")
    write(project, "insert into t values (2)")
    with pytest.raises(LakeError, match="while you were deciding"):
        rollback(project.settings, first, seen=seen)
    assert project.value("select count(*) from t") == 2


def test_loads_and_incremental_builds_are_right_after_a_rollback(shop):
    def deliver(day):
        shop.lake("generate", f"day{day}", "--orders", SHOP_ORDERS, "--day", day)
        shop.lake("load", f"day{day}")
        return shop.snapshot(), shop.value("select count(*) from landing_jaffle.raw_orders")

    def build():
        output = shop.lake("build", "--target", "prod").output
        assert differences_from_full_refresh(shop) == {}
        return output

    landed_but_not_built, _ = deliver(1)
    _, orders = deliver(2)
    build()
    rollback(shop.settings, landed_but_not_built)
    assert contents(shop) == contents(shop, landed_but_not_built)
    build()
    assert deliver(2)[1] == orders
    assert "Running with dbt" not in build()
    assert shop.value("select count(*) from marts.fct_orders") == orders
