import duckdb
import pytest
from lake_states import change, contents, write

from lake.ducklake.guard import Guard
from lake.errors import LakeError

TABLES = """
    create table t as select range as id from range(3); create view v as from t;
    create schema other; create table other.n as from t
"""
DAMAGING = {
    'alter table t add b int; /* é */ alter table main."T" rename to u': "corrupts",
    "comment on column t.id is 'x'; alter table t rename to u": "corrupts",
    "comment on view v is 'x'; alter view v rename to u": "corrupts",
    "alter table t rename to u; alter table u add b int; alter table u rename to w": "corrupts",
    "explain analyze alter table t add b int; alter table if exists t rename to u": "corrupts",
    "create table if not exists t (a int); alter table t add b int; alter table t rename to u": (
        "corrupts"
    ),
    "create table n (a int); use other; alter table n add b int; alter table n rename to u": (
        "corrupts"
    ),
    "delete from t;\u00a0commit; select 'é;' as é; checkpoint": "lake maintain",
    "delete from t; rollback; create table u (a int)": "ROLLBACK",
    "alter table main.t set partitioned by (bucket(2, id))": "would miss",
    "checkpoint": "lake maintain",
    "force checkpoint datalake": "lake maintain",
    "call datalake.merge_adjacent_files()": "lake maintain",
    "from ducklake_delete_orphaned_files('datalake', cleanup_all => true)": "lake maintain",
}
DAMAGING_RESULTS = {
    "create table u as select sum(9007199254740993) as total": "HUGEINT",
    "drop view _lake.about": "must stay",
}


def test_statements_that_would_damage_the_lake_are_refused(project):
    write(project, TABLES)
    before = contents(project)
    for script, cause in DAMAGING.items():
        with project.attached(writable=True) as con, pytest.raises(LakeError, match=cause):
            Guard(con.begin()).execute(script)
    for script, cause in DAMAGING_RESULTS.items():
        with pytest.raises(LakeError, match=cause):
            change(project, script)
    with pytest.raises(duckdb.ParserException):
        change(project, "delete from t; 'unclosed")
    assert contents(project) == before


def test_their_harmless_likenesses_run(project):
    write(project, TABLES)
    change(
        project,
        """
        alter table t rename to u; alter table u add checkpoint text default 'rename to';
        create table fresh (a int); alter table fresh set partitioned by (bucket(2, a));
        alter table fresh rename to newer; alter table newer add b int;
        alter table newer rename to newest; insert into newest values (1, 2);
        create table wide as pivot u on id using count(*)
        """,
    )
    assert project.rows("from u where id = 0") == [(0, "rename to")]
    assert project.rows("from newest") == [(1, 2)]
    assert project.rows("from wide") == [("rename to", 1, 1, 1)]


def test_a_guard_follows_its_connections_transactions(project):
    write(project, TABLES)
    with project.attached(writable=True) as con:
        guard = Guard(con, skip_rollback=True)
        guard.execute("use datalake; alter table t add b int; alter table t rename to u")
        guard.execute("create table x (a int)")
        con.execute("begin")
        guard.execute("insert into x values (?); rollback", [1])
        with pytest.raises(duckdb.CatalogException):
            guard.execute("create table x (a int)")
        with pytest.raises(LakeError, match="corrupts"):
            guard.execute("alter table x add b int; alter table x rename to y")
        con.execute("commit")
    assert project.rows("from x") == [(1, None)]


def test_no_plain_file_is_added_to_an_encrypted_lake(project):
    project.env["LAKE_ENCRYPTED"] = "true"
    write(project, TABLES)
    with pytest.raises(LakeError, match="unreadable"):
        change(project, "call ducklake_add_data_files('datalake', 't', 'mine.parquet')")
