import json

import psycopg
import pytest
from crew import change
from dotenv import dotenv_values

from lake.ducklake import credentials
from lake.errors import LakeError
from lake.team import members, policies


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
        {"name": "jean_luc", "role": "developer", "login": env["PGUSER"], "writes": "dev_jean_luc"}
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
    bot, eve = crew.add("bot", "deployer"), crew.add("eve", "analyst")
    change(crew.admin, "create table if not exists datalake.t as select 1 as i")
    change(bot, "insert into datalake.t values (2)")
    assert eve.value("select sum(i) from t") == 3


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
    assert json.loads(printed)["Statement"] == [
        {"Principal": {"AWS": [f"arn:aws:iam:::user/{member.name}"]}, **statement}
        for member in team
        for statement in policies.user_policy(admin, member)["Statement"]
    ]
    printed = crew.admin.lake("team", "policy", "ann").stdout
    assert json.loads(printed) == policies.user_policy(admin, team[0])
    for principal in ("*", "arn:aws:iam:::user/everybody"):
        with pytest.raises(LakeError, match="tell members apart"):
            policies.bucket_policy(admin, team, principal)
