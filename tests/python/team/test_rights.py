"""What an analyst can read, in plain psql, in plain DuckDB, and with their S3 key."""

import json
import re
from types import SimpleNamespace

import duckdb
import pytest
from botocore.exceptions import ClientError
from crew import Crew, change, grant, psql, raw_duckdb, sales, url

from lake.ducklake import credentials
from lake.history.rollback import rollback
from lake.loading import load
from lake.team import members
from lake.upkeep.backup import backup
from lake.upkeep.maintain import maintain
from lake.upkeep.restore import restore
from support import REPOSITORY

MARTS = {"marts.dim_ids", "marts.fct_sales", "marts.fct_total", "marts.recent"}
FOR_ALL = MARTS | {"staging.stg_open"}
FOR_FAY = FOR_ALL | {"marts.fct_pay"}
MODELS = {
    "marts/fct_pay.sql": "{{ config(grants={'select': ['Fay', 'payroll']}) }} select 'PAY-1' pay",
    "marts/fct_closed.sql": "{{ config(grants={'select': []}) }} select 'SECRET-1' as code",
    "marts/recent.sql": "{{ config(materialized='view') }} from {{ ref('stg_sales') }}",
    "marts/_closed.yml": {"models": [{"name": "fct_closed", "description": "SECRET-2"}]},
    "staging/stg_open.sql": "{{config(grants={'select': 'analyst'})}} from {{ ref('fct_total') }}",
    "staging/stg_closed.sql": "select 'SECRET-3' as code",
}
ROLES = {"bot": "deployer", "ann": "developer", "pr": "ci", "eve": "analyst", "fay": "analyst"}


@pytest.fixture(scope="module")
def people(tmp_path_factory, postgres, s3):
    crew = Crew(tmp_path_factory.mktemp("crew"), postgres, s3)
    crew.add_mirror()
    people = SimpleNamespace(**{name: crew.add(name, role) for name, role in ROLES.items()})
    for name, content in MODELS.items():
        people.bot.write(f"models/{name}", content)
    load(people.bot.settings, [sales(people.bot, 1)])
    change(people.bot, "create schema marts; create table marts.by_hand as select 'SECRET-4' as x")
    people.log, people.admin = people.bot.lake("build", "--target", "prod").output, crew.admin
    return people


def visible(member):
    with raw_duckdb(member) as con:
        found = con.execute("""
            select table_schema || '.' || table_name from information_schema.tables
            where table_catalog = 'lake'
        """).fetchall()
    return {name for (name,) in found} - {"_lake.about"}


def whole_catalog(member):
    """Every row of every table of the database that the member's psql can read."""
    return psql(
        url(member.settings.env),
        """
        select format('table %I.%I', schemaname, tablename) from pg_tables
        where schemaname like 'lake%' \\gexec
        select * from pg_stats where schemaname like 'lake%';
        """,
    )


def test_each_member_sees_the_tables_of_their_role_and_their_name(people):
    assert (visible(people.eve), visible(people.fay)) == (FOR_ALL, FOR_FAY)
    everything = visible(people.bot)
    assert everything > FOR_FAY | {"marts.by_hand", "landing_shop.sales", "_lake.ledger"}
    assert visible(people.ann) == visible(people.pr) == everything
    assert people.eve.value("from staging.stg_open") == 60
    assert people.fay.value("from marts.fct_pay") == "PAY-1"


def test_the_catalog_gives_an_analyst_nothing_of_a_hidden_table(people):
    with credentials.postgres_client(people.bot.settings) as client:
        client.execute("analyze")
        keys = client.execute("""
            select encryption_key
            from lake_prod.ducklake_data_file join lake_prod.ducklake_table using (table_id)
            where table_name in ('fct_closed', 'fct_pay', 'sales', 'ledger')
        """).fetchall()
    hidden = [f"SECRET-{n}" for n in (1, 2, 3, 4)] + ["PAY-1", "landing_shop", "sales_1"]
    hidden += [key for (key,) in keys]
    developers, analysts = whole_catalog(people.ann), whole_catalog(people.eve)
    assert len(keys) == 4
    assert [each for each in hidden if each not in developers] == []
    assert [each for each in hidden if each in analysts] == []


def test_an_analysts_s3_key_lists_nothing_and_a_hidden_file_is_useless(people):
    file = people.bot.value("select filename from marts.fct_closed")
    bucket, _, key = file.removeprefix("s3://").partition("/")
    client = credentials.s3_client(people.eve.settings)
    assert b"SECRET" not in client.get_object(Bucket=bucket, Key=key)["Body"].read()
    with raw_duckdb(people.eve) as con, pytest.raises(duckdb.Error, match="encrypted"):
        con.execute(f"from '{file}'")
    with pytest.raises(ClientError, match="AccessDenied"):
        client.list_objects_v2(Bucket=bucket)
    with pytest.raises(ClientError, match="AccessDenied"):
        client.get_object(Bucket=bucket, Key="lake/prod/_lake.json")


def test_the_build_reports_grants_that_will_not_work(people):
    assert "view marts.recent is granted to analyst, but it reads staging.stg_sales" in people.log
    assert "marts.fct_pay is granted to payroll, which is neither" in people.log
    assert "view staging.stg_open is granted" not in people.log


def test_the_list_shows_who_reads_what(people):
    listed = json.loads(people.admin.lake("team", "list", "--format", "json").stdout)
    reads = {each["name"]: set(each["reads"]) for each in listed}
    assert reads == {"eve": FOR_ALL, "fay": FOR_FAY, "ann": {"*"}, "bot": {"*"}, "pr": {"*"}}


def test_members_have_the_same_rights_in_the_mirror(people):
    readable = """
        select table_schema || '.' || table_name from information_schema.tables
        where table_schema in ('marts', 'staging')
    """
    for name, expected in {"eve": FOR_ALL, "fay": FOR_FAY, "ann": FOR_FAY}.items():
        address = getattr(people, name).settings.env["LAKE_MIRROR"]
        assert set(psql(address, readable).split()) == expected
        assert psql(address, "select sum(amount) from marts.recent") == "60"
        assert "permission denied" in psql(address, "delete from marts.fct_sales")
    members.revoke(people.admin.settings, "fay")
    assert "failed" in psql(people.fay.settings.env["LAKE_MIRROR"], "select 1")


def test_the_notebook_examples_of_the_analysts_page_work(people, monkeypatch):
    page = (REPOSITORY / "docs/analysts.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    monkeypatch.chdir(people.eve.root)
    for example in examples:
        names = {}
        exec(re.sub(r"select [^\"]*", "from marts.fct_total", example), names)
        assert names["stores"].to_dict("records") == [{"total": 60}]
    assert len(examples) == 2


def test_an_analyst_gets_the_verdict(people):
    people.admin.lake("team", "add", "gil", "--role", "analyst")  # The command stores the first.
    assert "cannot" not in people.eve.lake("status").stdout
    members.revoke(people.admin.settings, "gil")


def test_new_grants_wait_for_the_release_that_builds_their_model(people):
    bot = people.bot
    bot.write("models/marts/fct_closed.sql", "select 'harmless' as code")
    bot.write("models/marts/dim_ids.sql", "{{ config(grants={'select': []}) }} select 1 as id")
    bot.lake("build", "--target", "prod", "--select", "dim_ids")
    assert visible(people.eve) == FOR_ALL - {"marts.dim_ids"}
    was_secret = bot.snapshot()
    bot.dbt("build", "--target", "prod")
    assert people.eve.value("from marts.fct_closed") == "harmless"
    with pytest.raises(duckdb.CatalogException):
        people.eve.rows(f"from marts.fct_closed at (version => {was_secret})")
    assert "SECRET-1" not in whole_catalog(people.eve)


def test_rights_follow_rebuilds_renames_rollback_restore_and_maintenance(crew, tmp_path):
    bot, eve = crew.add("bot", "deployer"), crew.add("eve", "analyst")
    change(bot, "create table people as select 1 as id, 'a@example.com' as email")
    change(bot, "create table hidden as select 1 as id")
    grant(bot, people=["analyst"])
    with_email = bot.snapshot()
    backup(bot.settings, tmp_path / "backup")

    # As Spark does it: a hidden table is filled first, and then takes the model's name.
    change(bot, "create table _lake_stage_1 as select 2 as id")
    assert visible(eve) == {"main.people"}
    change(bot, "drop table people; alter table _lake_stage_1 rename to people")
    without_email = bot.snapshot()
    change(bot, "create or replace table people as select 3 as id; alter table hidden rename to h2")
    assert visible(eve) == {"main.people"}
    assert eve.value(f"from people at (version => {without_email})") == 2
    assert "example.com" not in whole_catalog(eve)

    grant(bot, h2=["eve"])
    assert visible(eve) == {"main.h2"}
    rollback(bot.settings, with_email)
    assert (visible(eve), eve.value("select email from people")) == (
        {"main.people"},
        "a@example.com",
    )
    maintain(bot.settings, bot.settings.prod, keep_days=0)
    assert (visible(eve), eve.value("select id from people")) == ({"main.people"}, 1)

    grant(bot, hidden=["analyst"])
    restore(bot.settings, tmp_path / "backup", replace=True)
    assert (visible(eve), eve.value("select id from people")) == ({"main.people"}, 1)


def test_one_command_upgrades_a_team_whose_analysts_read_everything(crew):
    bot, eve = crew.add("bot", "deployer"), crew.add("eve", "analyst")
    change(
        bot,
        """
        create schema marts; create table marts.t as select 1 as i;
        create table secret as select 1 as i; create table _lake.nodes (node_id varchar)
        """,
    )
    with credentials.postgres_client(
        crew.admin.settings
    ) as client:  # As the first release left it.
        client.execute("""
            drop function lake_team.after_commit, lake_team.protect_catalog cascade;
            drop table lake_team.readable cascade
        """)
        protected = "select tablename from pg_tables where rowsecurity"
        for (table,) in client.execute(protected).fetchall():
            client.execute(f"""
                alter table lake_prod.{table} disable row level security;
                drop policy everybody on lake_prod.{table};
                drop policy if exists analysts on lake_prod.{table}
            """)
    assert "main.secret" in visible(eve)
    assert "lake team upgrade" in eve.lake("team", "list").stderr
    assert "S3 policy of eve" in crew.admin.lake("team", "upgrade").stderr
    assert visible(eve) == {"marts.t"}
