import json

import pytest
from lake_states import change, contents, write

from lake.ducklake import stages
from lake.ducklake.commit import Kind
from lake.ducklake.connection import open_lakes
from lake.errors import LakeError
from lake.history.diff import Options, diff_sandbox, diff_snapshots
from lake.history.log import history
from lake.history.rollback import rollback
from lake.loading import load

PEOPLE = {
    "name": "people",
    "config": {"meta": {"landing": {"mode": "merge", "key": ["id"]}}},
    "columns": [{"name": "id", "data_type": "integer"}, {"name": "name", "data_type": "varchar"}],
}
SOURCES = {"sources": [{"name": "crm", "schema": "landing_crm", "tables": [PEOPLE]}]}
MODELS = {"models": [{"name": "m", "columns": [{"name": "id", "data_tests": ["unique"]}]}]}


def two_loads(project):
    project.write("models/_sources.yml", SOURCES)
    load(project.settings, [project.write("people_1.csv", "id,name\n1,Ann\n2,Bo\n")])
    load(project.settings, [project.write("people_2.csv", "id,name\n2,Bob\n3,Cy\n")])
    return project.snapshot()


def changes(project, start=None, **options):
    return diff_snapshots(project.settings, "prod", start, None, Options(**options)).changed


def test_history_keeps_the_files_of_a_load_that_was_rolled_back(any_catalog):
    last = two_loads(any_catalog)
    rollback(any_catalog.settings, last - 1)
    write(any_catalog, "create table other (a int)", "Another table")
    entries = json.loads(any_catalog.lake("history", "--format", "json").stdout)
    assert [entry["kind"] for entry in entries] == ["sql", "rollback", "load", "load", "create"]
    assert entries[0] | {"time": None} == {
        "snapshot_id": last + 2,
        "time": None,
        "author": "tester",
        "message": "Another table",
        "kind": "sql",
        "tables": ["main.other"],
        "files": [],
    }
    [file] = entries[2]["files"]
    assert (file["path"][-12:], file["rows_added"], file["rows_changed"]) == ("people_2.csv", 1, 1)

    lines = any_catalog.lake("history", "people").stdout.splitlines()[2:]
    assert [int(line.split()[0]) for line in lines] == [last + 1, last, last - 1]
    assert lines[1].endswith("1 row added, 1 changed from people_2.csv")


def test_history_follows_a_table_through_a_rename_and_a_drop(project):
    for sql in ("create table a (x int)", "alter table a rename to b", "drop table b"):
        write(project, sql)
    assert [e.tables for e in history(project.settings, limit=3)] == [["main.b"]] * 2 + [["main.a"]]
    with pytest.raises(LakeError, match=r"Did you mean main\.b"):
        history(project.settings, table="main.bb")


def test_staged_work_is_hidden_and_no_rollback_brings_it_back(project):
    def stage(name):
        return write(project, f"create table {name} as select 2 as a", kind=Kind.STAGE)

    first = write(project, "create table t as select 1 as a")
    staged = stage(name := stages.new_name())
    write(project, f"drop table t; alter table {name} rename to t; create schema later")
    stage(f"later.{stages.new_name()}")
    entries = [(entry.snapshot.id, entry.tables) for entry in history(project.settings, limit=2)]
    assert entries == [(staged + 1, ["main.t"]), (first, ["main.t"])]
    assert [table.table for table in changes(project)] == ["main.t"]
    rollback(project.settings, staged)
    assert contents(project) == contents(project, at=first)


def test_diff_shows_the_last_change_by_the_sources_key(project):
    two_loads(project)
    [table] = json.loads(project.lake("diff", "--format", "json").stdout)
    counts = [table[f"rows_{word}"] for word in ("before", "after", "added", "removed", "changed")]
    assert (table["table"], table["key"], counts) == ("landing_crm.people", ["id"], [2, 3, 1, 0, 1])
    assert table["changed_columns"]["name"] == 1
    assert ["2", "name", "Bo", "Bob"] in map(str.split, project.lake("diff").stdout.splitlines())


def test_diff_of_columns_and_rows_by_a_models_unique_test(any_catalog):
    any_catalog.write("models/m.yml", MODELS)
    write(
        any_catalog,
        """create table m as from (values (1, 'a', 1, 0), (2, null, 2, 0), (3, 'c', 3, 0),
            (null, 'n', 4, 0)) v(id, x, price, gone)""",
    )
    write(
        any_catalog,
        """create or replace table m as from (values (1, 'a', 1.00, 0), (2, '', 2.50, 0),
            (4, 'd', 4.00, 0), (null, 'n', 4.00, 0)) v(id, x, price, new)""",
    )
    [table] = changes(any_catalog)
    assert (table.columns_added, table.columns_removed) == ({"new": "INTEGER"}, {"gone": "INTEGER"})
    assert table.columns_retyped == {"price": ("INTEGER", "DECIMAL(3,2)")}
    rows = table.rows
    assert (rows.added, rows.removed, rows.changed) == (1, 1, 1)
    assert rows.changed_columns == {"x": 1, "price": 1}
    ids = [(s.change, (s.before or s.after)["id"]) for s in rows.samples]
    assert ids == [("added", "4"), ("removed", "3"), ("changed", "2")]


def test_a_key_that_repeats_falls_back_to_whole_rows(project):
    write(project, "create table t as from (values (1, 'a'), (1, 'a'), (1, 'b')) v(id, x)")
    write(project, "update t set x = 'c' where x = 'a'")
    [table] = changes(project, key=["ID"])
    assert (table.rows.key, table.rows.added, table.rows.removed) == ([], 2, 2)
    assert "repeats" in table.notes[0]
    with pytest.raises(LakeError, match="Choose among: id, x"):
        changes(project, key=["nope"], tables=["t"])


def test_a_column_dropped_and_added_again_is_a_change_though_no_file_is(project):
    first = write(project, "create table t as select 1 as id, 5 as x")
    write(project, "alter table t drop x")
    write(project, "alter table t add x int")
    [table] = changes(project, first, key=["id"])
    assert table.rows.changed_columns == {"x": 1}


def test_views_are_compared_by_definition_and_by_rows_when_named(project):
    first = write(project, "create table t as select 1 as id; create view v as from t")
    write(project, "insert into t values (2)")
    assert [table.table for table in changes(project)] == ["main.t"]
    assert changes(project, tables=["v"])[0].rows.added == 1
    write(project, "create or replace view v as select id, 1 as one from t")
    assert changes(project, first)[1].columns_added == {"one": "INTEGER"}


def test_a_sandbox_is_matched_by_name_and_lacks_nothing(project):
    project.write("models/m.yml", MODELS)
    write(
        project,
        """create schema marts; create table marts.m as select 1 as id, 'a' as x;
        create table marts.same as select 1 as id; create table marts.unbuilt (id int)""",
    )
    change(
        project,
        """create view m as select id, '<b>|@ann `x`' as x from datalake.marts.m;
        create table same as select 1 as id; create table fresh as select 1 as id""",
        target="ci",
    )
    with open_lakes(project.settings, "ci") as con:
        found = diff_sandbox(con, project.settings, "ci", Options())
    assert {table.table: table.status for table in found.tables} == {
        "ci_local.fresh": "added",
        "marts.m": "changed",
        "marts.same": "unchanged",
    }
    markdown = project.lake("diff", "--target", "ci", "--format", "markdown").stdout
    assert "| marts.m | changed | 1 | 1 | 0 | 0 | 1 |" in markdown
    assert "| 1 | x | a | `` <b>\\|@ann `x` `` |" in markdown
