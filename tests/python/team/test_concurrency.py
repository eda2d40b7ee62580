"""Members on different machines, at the same time, with servers that stop."""

import re
import time
from contextlib import contextmanager

import duckdb
import pytest
from crew import change, sales

from dev.relay import Relay
from lake.ducklake import credentials
from lake.ducklake.catalogs.postgres import held_turn
from lake.ducklake.commit import Commit, Kind
from lake.ducklake.connection import attach, new_connection
from lake.ducklake.locks import writer_turn
from lake.ducklake.transactions import transaction, writer
from lake.errors import describe
from lake.loading import load

LANDED = "select count(*) from landing_shop.sales"
WAITING = "Waiting for another writer"
BUILD = ("build", "--target", "prod")


def builds(project):
    return project.value(
        """select count(*) from snapshots() where commit_extra_info ^@ '{"kind": "build"'"""
    )


@contextmanager
def commits_held(project):
    """Yields a function that waits until somebody's commit to prod is being held up."""
    with credentials.postgres_client(project.settings) as client:
        client.execute("begin; lock lake_prod.ducklake_snapshot in exclusive mode")

        def wait_for_commit(process, commits=1):
            blocked = """
                select from pg_locks
                where relation = 'lake_prod.ducklake_snapshot'::regclass and not granted
            """
            while client.execute(blocked).rowcount < commits:
                assert process.code is None, process.output
                time.sleep(0.05)

        try:
            yield wait_for_commit
        finally:
            client.close()


def test_a_whole_team_works_at_once_and_twins_take_turns(crew):
    bot, twin = crew.add("bot", "deployer"), crew.add("twin", "deployer")
    ann, bob, eve = (
        crew.add("ann", "developer"),
        crew.add("bob", "developer"),
        crew.add("eve", "ci"),
    )
    with writer_turn(bot.settings, bot.settings.prod):
        sales(bot, 1), sales(twin, 1)
        loads = [each.start("lake", "load", "in").wait_for(WAITING) for each in (bot, twin)]
    for each in loads:
        each.wait()
    assert eve.value(LANDED) == 3

    with commits_held(bot) as wait_for_commit:
        running = [bot.start("lake", *BUILD), ann.start("lake", "build"), bob.start("dbt", "build")]
        wait_for_commit(running[0])
        running.append(twin.start("lake", *BUILD).wait_for(WAITING))
        running.append(loader := twin.start("lake", "load", sales(twin, 2)))
        wait_for_commit(loader, 2)
        assert eve.value(LANDED) == 3
        assert eve.rows("from duckdb_tables() where schema_name = 'marts'") == []
    for each in running:
        each.wait()
    assert WAITING not in loader.output
    bot.lake(*BUILD)
    assert eve.rows("from marts.fct_total, (select count(*) from marts.fct_sales)") == [(120, 6)]
    assert builds(eve) == 2  # One for each delivery, whichever twin made it.
    for name, member in {"ann": ann, "bob": bob}.items():
        assert member.value(f"from sandbox.dev_{name}.fct_total", "dev") == 120


def test_a_writer_that_lost_its_turn_cannot_commit(crew):
    bot = crew.add("bot", "deployer")
    settings, prod = bot.settings, bot.settings.prod
    change(bot, "create table datalake.t (i int)")
    with writer(settings, prod) as con:
        held_turn(prod).client.close()
        change(bot, "insert into t values (1)")
        with (
            pytest.raises(duckdb.Error) as caught,
            transaction(con, settings, prod, Commit(Kind.SQL, "Late")),
        ):
            con.execute("insert into datalake.t values (1)")
    assert "another writer took its turn" in describe(caught.value)
    assert bot.rows("from t") == [(1,)]


def test_executors_write_without_a_turn_of_their_own(crew):
    bot = crew.add("bot", "deployer")
    change(bot, "create table datalake.t (i int)")
    with new_connection(bot.settings) as executor:
        attach(executor, bot.settings, bot.settings.prod, writable=True)
        with writer_turn(bot.settings, bot.settings.prod):
            executor.execute("insert into datalake.t values (1)")
    assert bot.rows("from t") == [(1,)]


def stop_postgres_during_the_commit(postgres, bot, command):
    with commits_held(bot) as wait_for_commit:
        wait_for_commit(process := bot.start("lake", *command))
        postgres.stop()
    try:
        return process.wait(ok=False).output
    finally:
        postgres.start()


def stop_s3_at_the_second_upload(s3, bot, command):
    uploads = []

    def watch(data):
        uploads.extend(re.findall(rb"^PUT ", data))
        if len(uploads) > 1:
            relay.cut()

    with Relay(s3.port, watch) as relay:
        env = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{relay.port}"}
        return bot.lake(*command, env=env, ok=False).output


def test_a_server_that_stops_in_the_middle_of_a_write_loses_nothing(crew, postgres, s3):
    bot = crew.add("bot", "deployer")
    first = load(bot.settings, [sales(bot, 1)]).snapshot
    for command in (("load", sales(bot, 2)), BUILD):
        for message, output in {
            "PostgreSQL cannot be reached": stop_postgres_during_the_commit(postgres, bot, command),
            "S3 cannot be reached": stop_s3_at_the_second_upload(s3, bot, command),
        }.items():
            assert message in output
            assert "INSERT INTO" not in output  # DuckLake's SQL holds file keys.
        assert "up to date." not in bot.lake(*command).output.splitlines()[-1]
    state = f"from marts.fct_total, ({LANDED}), (select max(snapshot_id) from snapshots())"
    assert bot.rows(state) == [(120, 6, first + 2)]
