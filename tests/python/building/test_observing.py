"""What a hook's statement may write, and when a plan still holds."""

import os

import duckdb
import pytest

from lake.dbt.statements import Effect, effect_of, targets_of
from lake.ducklake.guard import Guard
from lake.incremental.profile import Profile
from lake.incremental.run.plan import NeedsDbt, Plan, PlanFile, PlannedNode, Probe
from lake.sql.parsing import Relation

TABLES = [Relation("datalake", "s", name) for name in "abc"]


class Heard(Exception):
    pass


def words_of(sql):
    def listener(text, words):
        raise Heard(words)

    guard = Guard(duckdb.default_connection())
    guard.listener = listener
    with pytest.raises(Heard) as heard:
        guard.execute(sql)
    return heard.value.args[0]


@pytest.mark.parametrize(
    ("sql", "written"),
    [
        ("/* insert into b */ insert or replace into s.a from b", "a"),
        ('UPDATE "datalake"."s"."A" set n = 1 from b', "a"),
        ("delete from datalake.b using a", "b"),
        ("insert into other.a values (1)", ""),
        ("merge into c using a on true when matched then delete", "c"),
        ("with x as (select 1 from a) insert into b from x", "b"),
        ("with x as (select 1) select 'insert' from a", ""),
        ("copy a (n) from 'a.csv'", "a"),
        ("copy a to 'a.csv'", ""),
        ("copy (from a) to 'a.csv'", ""),
        ("truncate table c", "c"),
        ("create or replace view s.b as from a", "b"),
        ("create temp table a as from b", ""),
        ("alter table if exists a rename to c", "ac"),
        ("create schema if not exists a", ""),
        ("create or replace macro f() as table from a", ""),
        ("drop schema s cascade", "abc"),
        ("call anything()", "abc"),
    ],
)
def test_a_statement_marks_the_tables_that_it_may_write(sql, written):
    words = words_of(sql)
    targets = targets_of(words) if effect_of(words) == Effect.WRITE else []
    found = (table.name for table in TABLES if any(each.matches(table) for each in targets))
    assert "".join(found) == written


@pytest.mark.parametrize(
    "edit",
    [
        lambda root: (root / "kit/macros/m.sql").write_text("other"),
        lambda root: (root / "kit/macros/NEW.SQL").touch(),
        lambda root: (root / "dbt_project.yml").write_text(": not YAML ["),
        lambda root: (root / "dbt_project.yml").unlink(),
        lambda root: (root / "selectors.yml").touch(),
        lambda root: (root / "packages/second").mkdir(),
        lambda root: os.environ.update(SEEN=""),
        lambda root: (root / "plan.json").write_text('{"key": "x", "plan": {}}'),
    ],
)
def test_a_plan_holds_until_anything_that_dbt_read_changes(tmp_path, monkeypatch, edit):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    (tmp_path / "kit/macros").mkdir(parents=True)
    (tmp_path / "packages").mkdir()
    (tmp_path / "packages/kit").symlink_to(tmp_path / "kit")
    for name in ("dbt_project.yml", "kit/macros/m.sql"):
        (tmp_path / name).write_text("text")
    places = ["dbt_project.yml", "selectors.yml", "packages/*", "packages/kit/macros"]
    nodes = [PlannedNode("model.p.m", "code", [Probe("from t", "rows")], "logic")]
    plan = Plan(nodes, places, ["SEEN"], {("a", "b", "c"): True}, Profile({"TimeZone": "CET"}, []))
    plan = Plan(**vars(plan) | {"tests_left_out": [], "warnings": []})
    file = PlanFile(tmp_path, tmp_path / "plan.json", [])
    file.write(plan)
    os.environ["UNSEEN"] = "1"
    assert file.read() == plan
    edit(tmp_path)
    with pytest.raises(NeedsDbt):
        file.read()
