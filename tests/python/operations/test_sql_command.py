import csv
import io
import json
import signal
import socket
import subprocess
import sys
from datetime import timedelta, timezone
from decimal import Decimal

import duckdb
import pandas as pd
import psutil
import pytest
from lake_states import change, write

import lake
from dev.local_servers import free_port
from lake.ducklake.connection import extension_file
from lake.errors import LakeError
from lake.query.connect import reader
from lake.upkeep.maintain import maintain


@pytest.fixture
def small(project):
    write(project, "create table t as select range as id from range(3)")
    return project


def test_json_keeps_every_digit_and_is_valid(small):
    query = """
        select 12345678901234567890.123456789 as d, 2 as d, -0.5::decimal(3, 3) z,
            9007199254740993::hugeint as big, 'nan'::double as nan, null as nothing, 'é"' as text,
            {'prices': [1234567890123456789.01, null]} as nested, date '2026-03-02' as day
    """
    printed = small.lake("sql", query, "--format", "json").stdout
    assert json.loads(printed, parse_float=Decimal, parse_constant=pytest.fail) == [
        {
            "d": Decimal("12345678901234567890.123456789"),
            "d_1": 2,
            "z": Decimal("-0.5"),
            "big": 9007199254740993,
            "nan": "nan",
            "nothing": None,
            "text": 'é"',
            "nested": {"prices": [Decimal("1234567890123456789.01"), None]},
            "day": "2026-03-02",
        }
    ]
    many = small.lake("sql", "from range(20000)", "--format", "json").stdout
    assert [row["range"] for row in json.loads(many)] == list(range(20000))
    assert json.loads(small.lake("sql", "from t where false", "--format", "json").stdout) == []


def test_csv_defuses_formulas_and_leaves_numbers_alone(small):
    query = """select '=1+1' as "@a", ' +A1', '-2+3', e'\\tx', '-5', -1.50, 'a,"b"\n', '', null"""
    printed = small.lake("sql", query, "--format", "csv").stdout
    header, row = csv.reader(io.StringIO(printed))
    assert header[0] == "'@a"
    assert row == ["'=1+1", "' +A1", "'-2+3", "'\tx", "-5", "-1.50", 'a,"b"\n', "", ""]
    assert printed.endswith(',"",\n')


def test_a_table_cannot_steer_the_terminal(small):
    printed = small.lake("sql", "select chr(27) || '[2J' as a, null as b").stdout
    assert printed.splitlines()[-1].split() == ["\\x1b[2J", "NULL"]


@pytest.mark.parametrize("style", ["table", "csv"])
def test_a_huge_result_streams_and_a_closed_pipe_is_quiet(small, style):
    command = ["lake", "sql", "from range(1000000000000)", "--format", style]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=small.root, **pipes) as process:
        assert process.stdout.readline().strip() == b"range"
        process.stdout.close()
        assert process.stderr.read() == b""


def test_changes_need_write(small):
    assert "--write" in small.lake("sql", "select 1; delete from t", ok=False).stderr
    assert small.value("select count(*) from t") == 3
    assert "sql does not exist" in small.lake("sql", "from sql", ok=False).stderr


def test_a_script_is_one_snapshot_even_with_a_commit_in_it(any_catalog):
    start = write(any_catalog, "create table t (id int)")
    script = "\ufeffbegin; insert into t values (1); commit; create table u as from t;"
    failed = any_catalog.lake("sql", "--write", stdin=script + "from nope", ok=False)
    assert "nope" in failed.stderr and "Nothing was changed" in failed.stderr
    assert any_catalog.snapshot() == start

    any_catalog.lake("sql", "--write", "-m", "Ann's fix", stdin=script)
    assert any_catalog.rows(
        f"select author, commit_message from snapshots() where snapshot_id > {start}"
    ) == [("tester", "Ann's fix")]
    assert any_catalog.value("from u") == 1


def test_connect_reads_by_default_and_writes_in_a_block(small):
    frame = pd.DataFrame({"id": [7]})
    with lake.connect(project=small.root) as con:
        assert con.sql("from frame").fetchall() == [(7,)]
        assert con.sql("from t").df()["id"].tolist() == [0, 1, 2]
        with pytest.raises(duckdb.Error, match="read-only"):
            con.execute("delete from t")
    with pytest.raises(KeyError), lake.connect(write=True, project=small.root) as con:
        con.execute("delete from t")
        frame["absent"]
    with lake.connect(write=True, message="Add one", project=small.root) as con:
        con.execute("insert into t from frame where id = ?", [7])
    assert small.rows("from t order by id") == [(0,), (1,), (2,), (7,)]
    with pytest.raises(LakeError, match="inside its block"):
        lake.connect(write=True, project=small.root).execute("delete from t")


def test_writing_to_a_sandbox_reads_prod_and_cannot_change_it(small):
    change(small, "create table copy as from datalake.main.t", target="dev")
    assert small.lake("sql", "-t", "dev", "select sum(id) from copy").stdout.split()[-1] == "3"
    with pytest.raises(duckdb.Error, match="read-only"):
        change(small, "delete from datalake.main.t", target="dev")


def test_time_travel_shows_the_rows_and_columns_of_that_moment(any_catalog):
    first = write(any_catalog, "create table t as select 1 as a; create view v as from t")
    write(any_catalog, "alter table t add b int; update t set a = 2")
    time = any_catalog.value(f"select snapshot_time from snapshots() where snapshot_id = {first}")
    for moment in (first, time.astimezone(timezone(timedelta(hours=5))).isoformat()):
        assert (
            any_catalog.lake("sql", "from v", "--at", moment, "--format", "csv").stdout == "a\n1\n"
        )

    settings = any_catalog.settings
    maintain(settings, settings.prod, 0)
    for moment in (first, "2020-01-01"):
        with pytest.raises(LakeError, match=f"oldest one kept is {any_catalog.snapshot()}, of 20"):
            reader(settings, at=moment)


@pytest.mark.parametrize(("moment", "cause"), [(99, "newest is 2"), ("last week", "neither")])
def test_a_moment_that_is_none_is_explained(small, moment, cause):
    with pytest.raises(LakeError, match=cause):
        lake.connect(at=moment, project=small.root)


def test_time_travel_is_right_after_another_client_rewrote_files(project):
    first = write(project, "create table t as from (values (1, null), (2, 'b'), (3, 'c')) v(id, x)")
    write(project, "delete from t where id = 1")
    with lake.connect(write=True, project=project.root) as con:
        con.connection.execute("call ducklake_rewrite_data_files('datalake', delete_threshold=>0)")
    with lake.connect(at=first, project=project.root) as con:
        assert con.execute("select id from t where x is null").fetchall() == [(1,)]


def test_the_shell_opens_read_only_at_a_snapshot(any_catalog):
    first = write(any_catalog, "create table t as select 4711 as id")
    write(any_catalog, "delete from t")
    shell = any_catalog.lake("sql", "--at", first, stdin="from t;\ndrop table t;\n", ok=None)
    assert "4711" in shell.stdout and "read-only" in shell.stderr


def test_team_secrets_reach_other_clients_only_through_the_environment(team):
    write(team, "create table t as select 4711 as id")
    secrets = {name: team.env[name] for name in ("PGPASSWORD", "AWS_SECRET_ACCESS_KEY")}
    saved = "".join(f"{name}={team.env.pop(name)}\n" for name in secrets)
    team.write(".env", saved)

    shell = team.lake("sql", stdin="from t;\n.shell ps -ww -o args -p $PPID\n").output
    assert "4711" in shell and "lake_catalog" in shell
    script = team.lake("sql", "--attach").stdout
    assert not any(secret in shell + script for secret in secrets.values())

    for name in ("ducklake", "postgres_scanner", "httpfs"):
        script = script.replace(f"install {name}; load {name}", f"load '{extension_file(name)}'")
    client = "import duckdb, sys; print(duckdb.execute(sys.stdin.read() + 'from t').fetchall())"
    env = secrets | {"AWS_ACCESS_KEY_ID": team.env["AWS_ACCESS_KEY_ID"]}
    printed = subprocess.check_output(
        [sys.executable, "-c", client], input=script.encode(), env=env
    )
    assert printed.strip() == b"[(4711,)]"


def test_the_ui_listens_on_loopback_until_interrupted(small):
    # No page is requested: the UI would fetch it from the internet.
    port = free_port()
    process = small.start("lake", "sql", "--ui", "--port", port, env={"HOME": str(small.root)})
    try:
        process.wait_for(f"http://localhost:{port}/")
        socket.create_connection(("localhost", port)).close()
        listening = [c for c in psutil.net_connections() if c.laddr and c.laddr.port == port]
        assert {c.laddr.ip for c in listening} <= {"127.0.0.1", "::1"}
        assert "another --port" in small.lake("sql", "--ui", "--port", port, ok=False).stderr
    finally:
        process.send(signal.SIGINT)
    process.wait()
