"""What the servers let each member do, whatever client they use."""

from types import SimpleNamespace

import duckdb
import psycopg
import pytest
from botocore.exceptions import ClientError
from crew import Crew, change, grant, raw_attach, raw_duckdb, sales

from lake.ducklake import credentials, storage
from lake.upkeep.maintain import maintain

DENIED = "permission denied|403|AccessDenied"
ROLES = {"bot": "deployer", "ann": "developer", "bob": "developer", "eve": "analyst", "pr": "ci"}


@pytest.fixture(scope="module")
def people(tmp_path_factory, postgres, s3):
    crew = Crew(tmp_path_factory.mktemp("crew"), postgres, s3)
    people = SimpleNamespace(
        crew=crew, **{name: crew.add(name, role) for name, role in ROLES.items()}
    )
    change(people.bot, "create table datalake.t as from range(3) r(i)")
    grant(people.bot, t=["analyst"], later=["analyst"])
    change(people.bob, "create table sandbox.main.t as from range(3) r(i)", "dev")
    return people


def refuse(con, *statements):
    for statement in statements:
        with pytest.raises(duckdb.Error, match=DENIED):
            con.execute(statement).fetchall()


def test_only_a_deployer_changes_prods_tables_or_files(people):
    state = "select sum(i), (select max(snapshot_id) from snapshots()) from t"
    before, folder = people.bot.rows(state), people.bot.settings.prod.data_path
    for member in (people.ann, people.eve, people.pr):
        with raw_duckdb(member) as con:
            [(file,)] = con.execute("select distinct filename from lake.t").fetchall()
            refuse(
                con,
                "insert into lake.t values (9)",
                "delete from lake.t",
                "drop table lake.t",
                "comment on table lake.t is 'mine'",
                "alter table lake.t add column j int",
                "create view lake.v as select 1",
                "call ducklake_expire_snapshots('lake', older_than => now())",
                f"copy (select 9 as i) to '{file}'",
            )
        with pytest.raises(ClientError, match=DENIED):
            storage.delete_files(member.settings, folder, [file.removeprefix(folder)])
    assert people.bot.rows(state) == before


def test_a_sandbox_is_closed_to_everybody_else(people):
    file = people.bob.value("select distinct filename from sandbox.main.t", "dev")
    for member in (people.ann, people.eve, people.pr, people.bot):
        with raw_duckdb(member) as con:
            refuse(
                con,
                f"{raw_attach(member, 'dev_bob', 'theirs')}; drop table theirs.t",
                f"copy (select 9) to '{file}'",
                f"select content from read_blob('{file}')",
            )
    assert people.bob.value("select sum(i) from sandbox.main.t", "dev") == 3


def test_a_developer_writes_their_own_sandbox_from_any_client(people):
    with raw_duckdb(people.bob, "dev_bob") as con:
        con.execute("create table lake.own as select 7 as i")
    assert people.bob.value("select i from sandbox.main.own", "dev") == 7


def test_rows_that_another_client_keeps_in_the_catalog_follow_their_tables_rights(people):
    with raw_duckdb(people.bot) as con:  # Inlined rows make a new table in PostgreSQL too.
        for name, value in {"later": 5, "secret": 6}.items():
            con.execute(f"""
                create table lake.{name} (i int);
                call lake.set_option('data_inlining_row_limit', 10, table_name => '{name}');
                insert into lake.{name} values ({value})
            """)
    with credentials.postgres_client(people.eve.settings) as client:
        inlined = "select tablename from pg_tables where tablename ~ '^ducklake_inlined_data_\\d'"
        inlined += " and schemaname = 'lake_prod' order by 1"
        names = client.execute(inlined).fetchall()
        found = [client.execute(f"select i from lake_prod.{name}").fetchall() for (name,) in names]
    assert sorted(found) == [[], [(5,)]]
    with raw_duckdb(people.eve) as con:
        assert con.execute("from lake.later").fetchall() == [(5,)]


@pytest.mark.parametrize("name", ["ann", "eve", "pr"])
def test_nobody_else_can_take_prods_turn_or_make_a_schema(people, name):
    with credentials.postgres_client(getattr(people, name).settings) as client:
        for statement in (
            "update lake_prod.lake_turns set holder = 'me'",
            "lock lake_prod.ducklake_snapshot in exclusive mode",
            "create table lake_prod.mine ()",
            "create table public.mine ()",
            "create schema mine",
            "select lake_team.drop_ci_sandbox('prod')",
            "select lake_team.drop_ci_sandbox('dev_bob')",
        ):
            with pytest.raises(psycopg.errors.InsufficientPrivilege), client.transaction():
                client.execute(statement)


def test_a_second_deployer_maintains_what_the_first_made(people):
    second = people.crew.add("night", "deployer")
    change(second, "create table datalake.gone as select 1; drop table if exists datalake.later")
    change(people.bot, "drop table datalake.gone")
    report = maintain(second.settings, second.settings.prod, keep_days=0)
    assert (report.files_deleted, report.catalog_in_use) == (1, False)
    assert people.eve.value("select sum(i) from t") == 3


@pytest.mark.parametrize(
    "command",
    [
        ("lake", "build", "--target", "prod"),
        ("dbt", "build", "--target", "prod"),
        ("lake", "load", "in"),
        ("lake", "maintain"),
    ],
)
def test_a_developer_who_aims_at_prod_is_refused_at_once(people, command):
    sales(people.ann, 1)
    output = people.ann.start(*command).wait(ok=False).output
    assert "Only a deployer writes prod" in output
    assert "START" not in output


@pytest.mark.parametrize(
    ("name", "env", "target", "remedy"),
    [
        ("ann", {"LAKE_USER": "bob"}, "dev", "only their own sandbox"),
        ("eve", {}, "dev", "only their own sandbox"),
        ("ann", {}, "ci", "Only a ci member"),
    ],
)
def test_another_sandbox_is_refused_with_a_remedy(people, name, env, target, remedy):
    args = ("sql", "--write", "--target", target, "create table mine as select 1")
    assert remedy in getattr(people, name).lake(*args, env=env, ok=False).stderr
