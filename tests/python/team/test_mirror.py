"""The mirror of an embedded lake, read as BI tools read it."""

import logging
import os
import random
from collections import Counter

import psycopg
import pytest
import sqlalchemy
from crew import change, psql, sales, small_project, url
from dotenv import dotenv_values

from dev.local_servers import Postgres
from lake import mirror
from lake.errors import LakeError
from lake.history.rollback import rollback
from lake.loading import load
from lake.mirror import update as updating
from lake.mirror.update import update
from lake.query.edit import Edit
from lake.team import members, shared_tables
from lake.team.shared_tables import SharedTable
from lake.upkeep.backup import backup
from lake.upkeep.maintain import maintain
from lake.upkeep.restore import restore


@pytest.fixture
def lake(project, postgres):
    """`project`, with a mirror whose login owns its database."""
    project.env["LAKE_MIRROR"] = url(postgres.new_team_database())
    return project


def release(project, statements, **keys):
    """Changes prod and updates the mirror. `keys` names the tables to share, with their keys."""
    settings = project.settings
    with Edit(settings, settings.prod, None) as con:
        con.execute(statements)
        if keys:
            tables = [SharedTable("main", name, ["analyst"], key) for name, key in keys.items()]
            shared_tables.write(con, settings.prod, tables)
    return update(settings)


def ask(project, query):
    return psql(project.env["LAKE_MIRROR"], query)


def rows(project, query):
    with psycopg.connect(project.env["LAKE_MIRROR"]) as client:
        return client.execute(query).fetchall()


def inspect(address):
    address = address.replace("postgresql:", "postgresql+psycopg:")
    return sqlalchemy.inspect(sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool))


def test_builds_fill_it_and_an_analysts_tool_finds_keys_and_descriptions(tmp_path, postgres):
    address = url(postgres.new_team_database())
    project = small_project(tmp_path / "shop", {"LAKE_MIRROR": address})
    described = {"name": "id", "description": "The sale's id", "data_tests": ["unique"]}
    model = {"name": "fct_sales", "description": "One row per sale, 100%", "columns": [described]}
    project.write("models/marts/_marts.yml", {"models": [model]})
    build = ("build", "--target", "prod")
    load(project.settings, [sales(project, 1)])
    project.dbt(*build)
    assert ask(project, "table marts.fct_total") == "60"

    eve = dotenv_values(project.lake("team", "add", "eve", "--role", "analyst").stdout.strip())
    tool = inspect(eve["LAKE_MIRROR"])
    assert sorted(tool.get_table_names("marts")) == ["dim_ids", "fct_sales", "fct_total"]
    assert tool.get_pk_constraint("fct_sales", "marts")["constrained_columns"] == ["id"]
    assert tool.get_table_comment("fct_sales", "marts") == {"text": "One row per sale, 100%"}
    columns = [
        (c["name"], str(c["type"]), c["comment"]) for c in tool.get_columns("fct_sales", "marts")
    ]
    assert columns == [("id", "INTEGER", "The sale's id"), ("amount", "INTEGER", None)]
    assert psql(eve["LAKE_MIRROR"], "table marts.fct_total") == "60"

    first_day = project.snapshot()
    load(project.settings, [sales(project, 2)])
    password = psycopg.conninfo.conninfo_to_dict(address)["password"]
    down = {"LAKE_MIRROR": address.replace(f":{postgres.port}/", f":{postgres.port}/no_")}
    output = project.lake(*build, env=down).output
    assert "The mirror is behind prod" in output and password not in output
    assert (project.value("from marts.fct_total"), ask(project, "table marts.fct_total")) == (
        120,
        "60",
    )
    assert "mirror" in project.lake("status", ok=None).stdout
    assert "7 rows sent, 1 deleted" in project.lake(*build).output
    assert "mirror" not in project.lake("status", ok=None).stdout

    (project.root / "models/marts/dim_ids.sql").unlink()
    load(project.settings, [repeated := project.write("in/sales_3.csv", "id,amount\n11,5\n")])
    project.lake(*build, ok=False)
    assert (
        ask(project, "select total, (select count(*) from marts.dim_ids) from marts.fct_total")
        == "120|6"
    )

    repeated.unlink()
    project.lake("rollback", first_day, "--yes")
    assert ask(project, "table marts.fct_total") == "60"
    project.lake(*build)
    assert sorted(inspect(address).get_table_names("marts")) == ["fct_sales", "fct_total"]


LOCAL = "timestamp without time zone"
TYPES = {
    "true": "boolean|true",
    "(-128)::tinyint": "smallint|-128",
    "65535::usmallint": "integer|65535",
    "9007199254740993": "bigint|9007199254740993",
    "18446744073709551615::ubigint": "numeric(20,0)|18446744073709551615",
    "-0.05::decimal(4,2)": "numeric(4,2)|-0.05",
    "'-1234567890123456789012345678.0000000001'::decimal(38,10)": (
        "numeric(38,10)|-1234567890123456789012345678.0000000001"
    ),
    "0.1::float": "real|0.1",
    "0.1::double + 0.2::double": "double precision|0.30000000000000004",
    "'nan'::double": "double precision|NaN",
    "'é\t\\N \"x\" 😀'": 'text|é\t\\N "x" 😀',
    "''": "text|",
    "'\\x00\\xFF'::blob": "bytea|\\x00ff",
    "'f0000000-0000-0000-0000-000000000001'::uuid": "uuid|f0000000-0000-0000-0000-000000000001",
    "date '0001-01-01'": "date|0001-01-01",
    "'infinity'::date": "date|infinity",
    "time '23:59:59.999999'": "time without time zone|23:59:59.999999",
    "'10:00:00+00'::timetz": "time with time zone|10:00:00+00",
    "timestamp '1969-12-31 23:59:59.999999'": f"{LOCAL}|1969-12-31 23:59:59.999999",
    "timestamp_ns '2026-03-02 01:02:03.000004'": f"{LOCAL}|2026-03-02 01:02:03.000004",
    "timestamptz '2026-03-02 01:00:00+05'": "timestamp with time zone|2026-03-01 20:00:00+00",
    "interval '1 month 2 days 3 seconds'": "interval|1 mon 2 days 00:00:03",
    "[1.5, null]": "jsonb|[1.5, null]",
    "[1, null]": "integer[]|{1,NULL}",
    "['a,b']": 'character varying[]|{"a,b"}',
    "[date '2026-03-02']": "date[]|{2026-03-02}",
    "[0.5::double]": "double precision[]|{0.5}",
    "[]::int[]": "integer[]|{}",
    "[[1], [2, 3]]": "jsonb|[[1], [2, 3]]",
    "{'a': 12345678901234567890.123}": 'jsonb|{"a": 12345678901234567890.123}',
    "map {'k': 1}": 'jsonb|{"k": 1}',
    "'{\"a\": [1]}'::json": 'jsonb|{"a": [1]}',
}


def test_every_type_arrives_exactly_and_a_row_of_them_can_be_found_again(lake):
    values = ", ".join(f'{value} as "C {n}%"' for n, value in enumerate(TYPES))
    release(lake, f"create table t as select {values}; insert into t default values", t=[])
    found = ask(
        lake,
        "set timezone = 'UTC';"
        + "".join(
            f"""select format_type(atttypid, atttypmod), "C {n}%"::text from main.t, pg_attribute
            where attrelid = 'main.t'::regclass and attnum = {n + 1} and "C 0%";"""
            for n in range(len(TYPES))
        ),
    )
    assert found.split("\n") == list(TYPES.values())
    assert ask(lake, "select count(*) from main.t where t is null") == "1"
    report = release(lake, "delete from t")
    assert (report.deleted, report.sent_whole, ask(lake, "table main.t")) == (2, [], "")


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("timestamp_ns '2026-03-02 01:02:03.000000004' as c", "c has nanoseconds"),
        ("'a' || chr(0) as c", "Cannot copy main.u"),
        (f"1 as {'c' * 64}", "would cut the name"),
    ],
)
def test_what_postgresql_cannot_hold_is_refused_and_changes_nothing(lake, column, message):
    release(lake, "create table t as select 1 as i", t=[], u=[])
    with pytest.raises(LakeError, match=message):
        release(lake, f"insert into t values (2); create table u as select {column}")
    assert ask(lake, "table main.t") == "1"


@pytest.mark.parametrize("seed", range(int(os.environ.get("PROPERTY_SEEDS", 1))))
def test_random_changes_send_only_the_rows_that_differ(lake, seed):
    choose, settings = random.Random(seed), lake.settings
    start = """
        create table keyed as select i as id, i % 7 as v from range(200) r(i);
        create table bag as select nullif(i % 5, 0) id, nullif(i % 3, 0) v from range(60) r(i);
        create view totals as select v as id, count(*) as v from keyed group by 1
    """
    release(lake, start, keyed=["id"], bag=[], totals=["id"])
    query = " union all ".join(
        f"select '{t}', id, v from main.{t}" for t in ("keyed", "bag", "totals")
    )
    before, past = Counter(lake.rows(query)), [lake.snapshot()]
    for step in range(10):
        n, table = choose.randrange(5), choose.choice(["keyed", "bag"])
        edits = [
            f"update {table} set v = coalesce(v, 0) + 1 where id % 5 = {n}",
            f"delete from {table} where rowid % 11 = {n}",
            f"insert into keyed select {1000 + step}, {n}; insert into bag from bag limit {n}",
            f"create or replace table {table} as from {table} where v is distinct from {n}",
        ]
        change(lake, ";".join(choose.sample(edits[:3], 2) if step % 3 else edits[3:]))
        if step % 4 == 3:
            maintain(settings, settings.prod, keep_days=1)
            rollback(settings, choose.choice(past))
        past.append(lake.snapshot())
        report, after = update(settings), Counter(lake.rows(query))
        assert Counter(rows(lake, query)) == after
        sent = (after - before).total(), (before - after).total(), []
        assert (report.inserted, report.deleted, report.sent_whole) == sent
        before = after


def test_it_catches_up_after_expiry_a_restore_or_an_edit_of_its_own(lake, tmp_path):
    settings, total = lake.settings, "select sum(i) from main.t"
    release(lake, "create table t as from range(3) r(i)", t=["i"])
    backup(settings, tmp_path / "backup")
    release(lake, "insert into t values (10)")
    restore(settings, tmp_path / "backup", replace=True)
    assert release(lake, "insert into t values (20)").sent_whole == ["main.t"]  # The same number.
    assert ask(lake, total) == "23"

    change(lake, "delete from t where i = 1")
    maintain(settings, settings.prod, keep_days=0)
    assert (update(settings).sent_whole, ask(lake, total)) == (["main.t"], "22")

    ask(lake, "delete from main.t where i > 0")
    release(lake, "delete from t where i = 2")
    assert ask(lake, total) == "20"
    ask(lake, "drop table main.t")
    update(settings)
    assert ask(lake, total) == "20"


def test_a_view_that_gives_other_rows_each_time_is_sent_whole(lake):
    release(lake, "create view v as select uuid() as id", v=[])
    report = release(lake, "create table other (i int)")
    assert (report.sent_whole, ask(lake, "select count(*) from main.v")) == (["main.v"], "1")


def test_an_open_transaction_keeps_its_release_and_does_not_hold_up_rows(lake, monkeypatch):
    monkeypatch.setattr(updating, "LOCK_TIMEOUT", "50ms")
    release(lake, "create table a as select 1 as i; create table b as from a", a=["i"], b=[])
    with psycopg.connect(lake.env["LAKE_MIRROR"]) as reader:
        reader.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        assert reader.execute("table main.a").fetchall() == [(1,)]
        release(lake, "update a set i = 2; update b set i = 2")
        update(lake.settings, replace=True)
        with pytest.raises(LakeError, match="a reader's transaction kept it locked"):
            release(lake, "create or replace table b as select 3 as j")
        assert reader.execute("table main.b").fetchall() == [(1,)]
    update(lake.settings)
    assert ask(lake, "select i, j from main.a, main.b") == "2|3"


def test_users_views_and_tables_are_left_alone(lake, caplog):
    release(lake, "create table t as select 1 as a, 2 as b, 3 as c", t=["a"], mine=[])
    ask(lake, "create view public.v as select a, b from main.t; create table main.mine (x int)")
    release(lake, "create or replace table t as select 5 as a, 6 as b, 'x' as c, 8 as d")
    assert ask(lake, "table public.v; select c, d from main.t") == "5|6\nx|8"
    with pytest.raises(LakeError, match=r"main\.t\.b, and in the mirror view public\.v depends"):
        release(lake, "alter table t drop column b")
    with pytest.raises(LakeError, match=r"already has main\.mine, which the mirror did not make"):
        release(lake, "create table mine as select 1 as x", mine=[])
    assert ask(lake, "table public.v; table main.mine") == "5|6"

    with caplog.at_level(logging.WARNING, "lake"):
        release(lake, "create table u as select 1 as i", u=[])
    assert "emptied but not dropped, because view public.v" in caplog.text
    assert ask(lake, "select count(*) from public.v") == "0"
    ask(lake, "drop view public.v")
    update(lake.settings)
    assert sorted(inspect(lake.env["LAKE_MIRROR"]).get_table_names("main")) == ["mine", "u"]


def test_a_key_that_an_untested_change_broke_is_dropped_until_it_holds_again(lake):
    def key():
        return inspect(lake.env["LAKE_MIRROR"]).get_pk_constraint("t", "main")[
            "constrained_columns"
        ]

    release(lake, 'create table t as select 1 as "Id"', t=["id"])
    assert key() == ["Id"]
    for bad in ("1", "null"):
        release(lake, f"insert into t values ({bad})")
        assert (key(), ask(lake, "select count(*) from main.t")) == ([], "2")
        release(lake, "delete from t; insert into t values (1)")
        assert key() == ["Id"]


def test_a_copy_of_the_project_cannot_overwrite_it(lake, tmp_path):
    release(lake, "create table t as select 1 as i", t=[])
    copy = lake.copy(tmp_path / "copy")
    with pytest.raises(LakeError, match="holds another lake"):
        release(copy, "update t set i = 2")
    assert ask(lake, "table main.t") == "1"
    copy.lake("mirror", "--replace")
    assert ask(lake, "table main.t") == "2"


def test_a_purge_leaves_no_erased_value_in_its_files(lake, postgres):
    people = "select i as id, 'person-' || i || '@example.com' as email from range(9) r(i)"
    release(lake, f"create table t as {people}", t=["email"])
    ask(lake, "analyze main.t")
    change(lake, "delete from t where id = 7")

    def holders():
        with postgres.client() as client:
            client.execute("checkpoint")
        database = ask(lake, "select oid from pg_database where datname = current_database()")
        files = (postgres.folder / "data/base" / database).iterdir()
        return [file for file in files if b"person-7@" in file.read_bytes()]

    assert holders()
    assert (mirror.purge(lake.settings), holders()) == ([], [])


def test_members_get_logins_on_a_mirror_that_has_its_own_server(crew):
    early = crew.add("early", "analyst")
    with Postgres() as other:
        crew.admin.env["LAKE_MIRROR"] = url(other.new_team_database())
        admin, bot = crew.admin.settings, crew.add("bot", "deployer")
        release(bot, "create table t as select 1 as i", t=[])
        assert "LAKE_MIRROR" not in early.settings.env
        file = members.env_file(admin, members.reset(admin, "early"))
        address = dotenv_values(file)["LAKE_MIRROR"]
        assert psql(address, "table main.t") == "1"
        other.stop()
        with pytest.raises(LakeError, match="can no longer log in to the lake"):
            members.revoke(admin, "early")
        assert "not permitted to log in" in psql(url(dotenv_values(file)), "select 1")
        other.start()
        members.revoke(admin, "early")
        assert "failed" in psql(address, "table main.t")


@pytest.mark.parametrize(
    "address",
    ["postgresql://u:pa@ss-word@127.0.0.1/db", "postgresql://u:pa%ss-word@127.0.0.1/db", "ss-word"],
)
def test_a_malformed_url_is_refused_without_its_password(project, address):
    project.env["LAKE_MIRROR"] = address
    with pytest.raises(LakeError, match="is not a URL like") as raised:
        update(project.settings)
    assert "ss-word" not in str(raised.value)
