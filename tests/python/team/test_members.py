import json
import re
from contextlib import ExitStack

import duckdb
import psycopg
import pytest
from crew import Crew, change, raw_duckdb
from dotenv import dotenv_values

from lake.ducklake import credentials
from lake.errors import LakeError
from lake.team import members, policies
from lake.team.roles import Member


def test_a_member_is_added_listed_and_revoked(crew, postgres):
    with postgres.client() as client:
        client.execute(f"alter database {crew.admin.env['PGDATABASE']} set log_statement = 'all'")
    added = crew.admin.lake("team", "add", "Jean-Luc", "--role", "developer")
    file = crew.admin.root / ".lake/members/jean_luc.env"
    env = dotenv_values(file)
    assert (added.stdout, file.stat().st_mode & 0o777) == (f"{file}\n", 0o600)
    assert env["PGPASSWORD"] not in added.output + (postgres.folder / "log").read_text()
    for name in ("PGPASSWORD", "AWS_SECRET_ACCESS_KEY"):
        assert crew.admin.env[name] not in file.read_text()

    listed = crew.admin.lake("team", "list", "--format", "json", env=env).stdout
    assert json.loads(listed) == [
        {"name": "jean_luc", "role": "developer", "login": env["PGUSER"]}
        | {"writes": "dev_jean_luc", "reads": ["*"]}
    ]
    assert "S3 key" in crew.admin.lake("team", "revoke", "Jean-Luc").stderr
    assert "refused the login" in crew.admin.lake("team", "list", env=env, ok=False).stderr
    assert (members.members(crew.admin.settings), file.exists()) == ([], False)


@pytest.mark.parametrize("operation", [members.revoke, members.reset])
def test_the_old_password_and_its_open_sessions_stop_working(crew, operation):
    eve = crew.add("eve", "analyst").settings
    session = credentials.postgres_client(eve)
    operation(crew.admin.settings, "eve")
    with pytest.raises(psycopg.OperationalError):
        session.execute("select 1")
    with pytest.raises(LakeError, match="refused the login"):
        credentials.postgres_client(eve)


def test_a_new_password_works(crew):
    eve, admin = crew.add("eve", "analyst"), crew.admin.settings
    eve.env |= dotenv_values(members.env_file(admin, members.reset(admin, "eve")))
    assert [member.name for member in members.members(eve.settings)] == ["eve"]


def test_revoking_loses_no_data_and_a_returning_developer_has_their_sandbox(crew, tmp_path):
    bot, ann, admin = crew.add("bot", "deployer"), crew.add("ann", "developer"), crew.admin.settings
    change(bot, "create table datalake.t as select 1 as i")
    change(ann, "create table sandbox.main.t as select 2 as i", "dev")
    for name in ("bot", "ann"):
        members.revoke(admin, name)
    crew.folder = tmp_path / "later"
    change(crew.add("new_bot", "deployer"), "insert into datalake.t values (3)")
    ann = crew.add("ann", "developer")
    change(ann, "insert into sandbox.main.t from datalake.t", "dev")
    assert ann.value("select sum(i) from sandbox.main.t", "dev") == 6


@pytest.mark.parametrize("lake_comes_first", [True, False])
def test_members_can_use_a_lake_that_the_administrator_made(crew, lake_comes_first):
    if lake_comes_first:
        change(crew.admin, "create table datalake.t as select 1 as i")
    bot, ann = crew.add("bot", "deployer"), crew.add("ann", "developer")
    eve = crew.add("eve", "analyst")
    change(crew.admin, "create table if not exists datalake.t as select 1 as i")
    change(bot, "insert into datalake.t values (2)")
    assert ann.value("select sum(i) from t") == 3
    assert eve.rows("select table_name from duckdb_tables() where database_name = 'datalake'") == []


def test_bad_requests_change_nothing(crew, postgres, project):
    ann, admin = crew.add("ann", "developer").settings, crew.admin.settings
    with postgres.client() as client:
        client.execute(f"create role {admin.env['PGDATABASE']}_taken")
    for attempt, message in {
        lambda: members.add(ann, "me", "deployer"): "may not manage members",
        lambda: members.revoke(ann, "ann"): "may not manage members",
        lambda: members.add(admin, "Ann", "deployer"): "a member already",
        lambda: members.add(admin, "taken", "analyst"): "is not a member",
        lambda: members.add(admin, "a" * 48, "analyst"): "shorter name",
        lambda: members.add(admin, " ", "analyst"): "letter or digit",
        lambda: members.revoke(admin, "zed"): "no member",
        lambda: members.add(project.settings, "ann", "analyst"): "LAKE_CATALOG=postgres",
    }.items():
        with pytest.raises(LakeError, match=message):
            attempt()
    assert [(each.name, each.role) for each in members.members(admin)] == [("ann", "developer")]


def test_the_bucket_policy_gives_each_principal_that_members_rights(crew):
    admin = crew.admin.settings
    team = [members.add(admin, "ann", "developer"), members.add(admin, "eve", "analyst")]
    printed = crew.admin.lake("team", "policy", "--principal", "arn:aws:iam:::user/{name}").stdout
    for member in team:
        theirs = [
            statement
            for statement in json.loads(printed)["Statement"]
            if f"arn:aws:iam:::user/{member.name}" in statement.pop("Principal")["AWS"]
        ]
        assert theirs == policies.user_policy(admin, member)["Statement"]
    printed = crew.admin.lake("team", "policy", "ann").stdout
    assert json.loads(printed) == policies.user_policy(admin, team[0])
    for principal in ("*", "arn:aws:iam:::user/everybody"):
        with pytest.raises(LakeError, match="tell members apart"):
            policies.bucket_policy(admin, team, principal)


def test_a_bucket_policy_holds_forty_developers_and_refuses_to_outgrow_its_limit(crew):
    arn = "arn:aws:iam::123456789012:user/{name}"
    team = [Member(f"developer_{n}", "developer", "") for n in range(100)]
    text = policies.as_text(policies.bucket_policy(crew.admin.settings, team[:40], arn))
    assert len(json.loads(text)["Statement"]) == 3 + 40
    with pytest.raises(LakeError, match="Attach `lake team policy NAME`"):
        policies.bucket_policy(crew.admin.settings, team, arn)


def test_one_analyst_cannot_use_up_the_deployers_connections(crew):
    eve, bot = crew.add("eve", "analyst"), crew.add("bot", "deployer")
    with ExitStack() as sessions:
        with pytest.raises(LakeError, match="too many connections for role"):
            for _ in range(100):
                sessions.enter_context(credentials.postgres_client(eve.settings))
        change(bot, "create table datalake.t as select 1 as i")


def test_the_administrator_has_the_admin_option_and_is_granted_roles_by_name(crew, postgres):
    admin = crew.admin.settings
    with postgres.client() as client:
        client.execute(f"alter database {admin.env['PGDATABASE']} set log_statement = 'all'")
        member = members.add(admin, "ann", "developer")
        roles = client.execute(
            "select rolname, pg_has_role(%s, oid, 'member with admin option') from pg_roles "
            "where starts_with(rolname, %s)",
            [admin.env["PGUSER"], admin.env["PGDATABASE"]],
        ).fetchall()
    assert (member.login, True) in roles
    assert [has_option for _, has_option in roles] == [True] * 6
    assert not re.search("(to|for role) current_user", (postgres.folder / "log").read_text())


def test_a_server_that_refuses_a_hashed_password_gets_the_password(crew, monkeypatch):
    execute, refused = psycopg.Connection.execute, []

    def as_neon_does(client, query, *args):
        if "SCRAM-SHA-256$" in query:
            refused.append(query)
            query = "do $$ begin raise 'Neon only supports being given plaintext passwords'; end $$"
        return execute(client, query, *args)

    monkeypatch.setattr(psycopg.Connection, "execute", as_neon_does)
    eve = crew.add("eve", "analyst")
    assert (len(refused), len(members.members(eve.settings))) == (1, 1)


def test_an_unencrypted_lake_gives_analysts_the_mirror_or_nothing(tmp_path, postgres, s3):
    crew = Crew(tmp_path, postgres, s3)
    crew.admin.env["LAKE_ENCRYPTED"] = "false"
    change(crew.admin, "create table datalake.t as select 1 as i")
    del crew.admin.env["LAKE_ENCRYPTED"]  # What counts is how the lake was made.
    with pytest.raises(LakeError, match="not encrypted"):
        crew.add("eve", "analyst")
    assert members.members(crew.admin.settings) == []
    crew.add_mirror()
    file = crew.admin.value("select filename from t")
    with raw_duckdb(crew.add("eve", "analyst")) as con, pytest.raises(duckdb.Error, match="403"):
        con.execute(f"select content from read_blob('{file}')").fetchall()
