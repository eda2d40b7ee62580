"""A project that was not shaped for the lake is never left stale, and never passes falsely.

Each dbt start takes seconds, so one project holds many cases, and each test edits several at once.
"""

import re
from datetime import date

import duckdb
import pytest
import yaml

from lake.ducklake.connection import open_lakes
from lake.query.edit import Edit
from lake.records.built import built_relations
from lake.records.run_records import has_open_failures
from support import REPOSITORY, Project

PROJECT = {
    "name": "theirs",
    "profile": "datalake",
    "models": {"+materialized": "table", "+persist_docs": {"relation": True, "columns": True}},
}
SOURCES = {
    "sources": [
        {"name": "raw", "tables": [{"name": "sales"}, {"name": "refunds"}]},
        {"name": "old", "database": "warehouse", "schema": "raw", "tables": [{"name": "rates"}]},
    ],
    "models": [
        {"name": "stg_sales", "columns": [{"name": "n", "description": "How many."}]},
        {"name": "gross", "columns": [{"name": "n", "data_tests": ["not_null"]}]},
    ],
}
VIEW = "{{ config(materialized='view') }}"
SALES = "{{ ref('stg_sales') }}"
FILES = {
    "dbt_project.yml": PROJECT,
    "models/schema.yml": SOURCES,
    "dbt_packages/kit/dbt_project.yml": {"name": "kit", "vars": {"kit": {"fee": 1}}},
    "dbt_packages/kit/models/fees.sql": "select {{ var('fee') }} as fee",
    "macros/vat.sql": "{% macro vat() %}2{% endmacro %}",
    "seeds/zones.csv": "zone,rate\n" + f"{'z' * 2000},1\n" * 600,  # over 1 MiB
    "models/stg_sales.sql": VIEW + "from {{ source('raw', 'sales') }}",
    "models/gross.sql": "select n {% if execute %} * {{ vat() }} {% endif %} as n from " + SALES,
    "models/off.sql": "{{ config(enabled=false) }} select 1",
    "tests/of_off.sql": "from {{ ref('off') }}, " + SALES,
    "models/zoned.sql": "select sum(rate) as total from {{ ref('zones') }}",
    "models/rated.sql": "from {{ source('old', 'rates') }}",
    "models/bonus.sql": "select {{ env_var('BON' ~ 'US', 0) }} as bonus",
    "models/local_day.sql": "select to_timestamp(7200)::date as day from " + SALES,
    "models/optional.sql": """
        {% set refunds = source('raw', 'refunds') %}
        {% if load_relation(refunds) %} from {{ refunds }} {% else %} select 0 as id {% endif %}""",
    "models/starred.sql": """
        select {{ adapter.get_columns_in_relation(ref('stg_sales')) | length }} as width""",
    "models/pivoted.sql": """
        {% set kinds = run_query('select count(distinct kind) from ' ~ ref('stg_sales')) %}
        select {{ kinds[0][0] if execute }} as kinds""",
    "snapshots/history.sql": """
        {% snapshot history %} {{ config(unique_key='id', strategy='check', check_cols='all') }}
        select * from {{ ref('stg_sales') }} {% endsnapshot %}""",
}
NO_DBT = "Everything is up to date.\n"


def change(project, sql):
    with Edit(project.settings, project.settings.prod, "By hand") as con:
        con.execute(sql)


def build(project, *flags, **options):
    return project.lake("build", "--target", "prod", *flags, **options).output


def names(project):
    return {name for (name,) in project.rows("select name from (show all) where schema = 'main'")}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("any") / "theirs")
    profiles = yaml.safe_load((REPOSITORY / "profiles.yml").read_text())
    for target in profiles["datalake"]["outputs"].values():
        target["settings"] = {"TimeZone": "America/New_York"}
    for name, content in (FILES | {"profiles.yml": profiles}).items():
        project.write(name, content)
    change(project, "create schema raw; create table raw.rates as select 5 as rate")
    change(project, "create table raw.sales as select 1 as id, 'a' as kind, 10 as n")
    build(project)
    return project


@pytest.fixture
def theirs(built, tmp_path):
    return built.copy(tmp_path / "theirs")


def test_new_rows_need_dbt_only_when_they_change_what_jinja_sees(theirs):
    assert build(theirs) == NO_DBT
    flags = ("--exclude", "history")  # Only dbt can run a snapshot.
    assert "PASS=0" in build(theirs, *flags)
    change(theirs, "insert into raw.sales values (2, 'a', 20)")
    assert "dbt" not in build(theirs, *flags, "--verify")
    assert theirs.rows("select day::varchar from local_day") == [("1969-12-31",)] * 2

    change(theirs, "insert into raw.sales values (3, 'b', 30)")
    assert "a query in the Jinja of pivoted has another answer" in build(theirs, *flags)
    assert theirs.value("from pivoted") == 2
    change(theirs, "create table raw.refunds as select 7 as id")
    build(theirs, *flags)
    assert theirs.value("from optional") == 7
    assert "an environment variable changed" in build(theirs, *flags, env={"BONUS": "4"})
    assert theirs.value("from bonus") == 4


def test_edits_that_parsing_does_not_show_are_built_and_nothing_else_is(theirs):
    theirs.write("macros/vat.sql", "{% macro vat() %}3{% endmacro %}")
    theirs.write("seeds/zones.csv", FILES["seeds/zones.csv"].replace(",1\n", ",1.5\n"))
    theirs.write("dbt_packages/kit/dbt_project.yml", {"name": "kit", "vars": {"kit": {"fee": 7}}})
    before = theirs.snapshot()
    plan = theirs.lake("build", "--target", "prod", "--dry-run").stdout.splitlines()[2:]
    stale = {"gross", "not_null_gross_n", "zones", "zoned", "fees"}
    assert ({line.split()[0] for line in plan}, theirs.snapshot()) == (stale, before)

    output = build(theirs)
    assert f"PASS={len(stale)} " in output and "run by dbt (its code has changed)" in output
    assert theirs.rows("from gross, zoned, fees") == [(30, 900, 7)]


def test_what_hooks_write_is_seen_and_kept(theirs):
    start = "insert into raw.sales select max(id) + 1, 'a', 1 from raw.sales"
    end = "create or replace table main.audit as select count(*) as n from main.gross"
    theirs.write("dbt_project.yml", PROJECT | {"on-run-start": [start], "on-run-end": [end]})
    for rows in (2, 3):
        build(theirs, "--select", "gross")
        assert theirs.rows("select count(*), any_value(audit.n) from gross, audit") == [
            (rows, rows)
        ]


def test_a_whole_build_drops_only_what_it_can_make_again(theirs):
    for name in ("models/rated.sql", "models/zoned.sql", "snapshots/history.sql"):
        (theirs.root / name).unlink()
    theirs.write("models/bonus.sql", "{{ config(alias='reward') }} select 1 as bonus")
    theirs.write("models/starred.sql", "{{ config(enabled=false) }} select 1")
    change(theirs, "drop table zoned; create table zoned as select 'mine' as owner")
    before = names(theirs)
    build(theirs, "--select", "bonus")
    assert names(theirs) == before | {"reward"}
    assert "Dropping the table main.rated" in build(theirs)
    assert names(theirs) == before - {"rated", "bonus"} | {"reward"}
    with open_lakes(theirs.settings) as con:
        made = built_relations(con, theirs.settings.prod)
    assert {each.relation.name for each in made if not each.in_project} == {"history", "starred"}


def test_a_failed_run_reports_all_it_can_and_writes_no_file(theirs):
    file = theirs.root / "out.csv"
    config = f"{{{{ config(materialized='external', location='{file.name}') }}}}"
    theirs.write("models/exported.sql", config + "select 'released' as state")
    theirs.write("models/marts/live.sql", VIEW + "from " + SALES)
    assert "before it is tested: live." in build(theirs)
    assert file.read_text().split() == ["state", "released"]

    theirs.write("models/exported.sql", config + "select 'untested' as state")
    theirs.write("models/a_typo.sql", "select nonsense")
    theirs.write("tests/stored.sql", "{{ config(store_failures=true) }} from {{ ref('exported') }}")
    output = build(theirs, ok=False, env={"CI": "true"})
    assert "FAIL 1 stored" in output and "ERROR=2" in output and "untested" not in output
    assert theirs.rows("from exported, main_dbt_test__audit.stored") == [("released", "untested")]
    theirs.lake("build", "--select", "exported", "--exclude", "stored")
    assert file.read_text().split() == ["state", "released"]


def test_dbt_run_and_seed_test_what_they_would_publish(theirs):
    theirs.write("models/zone_view.sql", VIEW + "from {{ ref('zones') }}")
    theirs.write("tests/cheap.sql", "from {{ ref('zone_view') }} where rate > 5")
    change(theirs, "insert into raw.sales values (2, 'a', null)")
    run = theirs.dbt("run", "--target", "prod", "--select", "gross", ok=False)
    assert "FAIL 1 not_null_gross_n" in run.output
    theirs.dbt("run", "--target", "prod", "--select", "zone_view")
    theirs.write("seeds/zones.csv", "zone,rate\nz,9\n")
    assert "FAIL 1 cheap" in theirs.dbt("seed", "--target", "prod", "--show", ok=False).output
    assert theirs.rows("select count(*), max(rate) from gross, zone_view") == [(600, 1)]


def test_constraints_that_ducklake_lacks_are_still_enforced(theirs):
    key = {"name": "id", "data_type": "int", "constraints": [{"type": "primary_key"}]}
    rule = {"type": "check", "expression": "id < 10"}
    config = {"contract": {"enforced": True}, "indexes": [{"columns": ["id"]}]}
    model = {"name": "keyed", "config": config, "columns": [key], "constraints": [rule]}
    theirs.write("models/keyed.yml", {"models": [model]})
    theirs.write("models/keyed.sql", "select id from " + SALES)
    build(theirs, "--select", "keyed")
    change(theirs, "insert into raw.sales from raw.sales")
    assert "its constraint primary key (id)" in build(theirs, "--select", "keyed", ok=False)


def test_each_kind_of_constraint_refuses_the_rows_that_duckdb_refuses(theirs):
    rates = {"to": "source('old', 'rates')", "to_columns": ["rate"]}
    kinds = {
        "unique": ({}, "(1), (null), (null)", "(1), (1)"),
        "primary_key": ({}, "(1), (2)", "(1), (null)"),
        "not_null": ({}, "(1), (1)", "(1), (null)"),
        "check": ({"expression": "id < 10"}, "(9), (null)", "(10)"),
        "foreign_key": (rates, "(5), (null)", "(5), (6)"),
    }
    models = []
    for kind, (options, good, bad) in kinds.items():
        for name, rows in ((f"good_{kind}", good), (f"bad_{kind}", bad)):
            theirs.write(f"models/held/{name}.sql", f"from (values {rows}) as t(id)")
            models.append(
                {
                    "name": name,
                    "config": {"contract": {"enforced": True}},
                    "columns": [{"name": "id", "data_type": "int"}],
                    "constraints": [{"type": kind, "columns": ["id"], **options}],
                }
            )
    theirs.write("models/held/_models.yml", {"models": models})
    output = build(theirs, "--select", "held", ok=False)
    refused = set(re.findall(r"(\w+) has rows that break its constraint", output))
    assert refused == {f"bad_{kind}" for kind in kinds}
    assert "PASS=5 " in output


def test_the_profiles_secrets_and_databases_are_there_in_every_build(theirs):
    profiles = yaml.safe_load((theirs.root / "profiles.yml").read_text())
    prod = profiles["datalake"]["outputs"]["prod"]
    prod["attach"].append({"path": "crm.duckdb", "alias": "warehouse", "read_only": True})
    prod["secrets"] = [{"type": "http", "name": "api", "bearer_token": "hunter22"}]
    prod["settings"]["http_proxy_password"] = "hunter22"
    theirs.write("profiles.yml", profiles)
    theirs.write("tests/has_secret.sql", "select 'api' except select name from duckdb_secrets()")
    for rate in (6, 7):
        with duckdb.connect(theirs.root / "crm.duckdb") as con:
            con.execute("create schema if not exists raw")
            con.execute(f"create or replace table raw.rates as select {rate} as rate")
        build(theirs, "--select", "rated", "has_secret")
        assert theirs.value("from rated") == rate
    assert "hunter22" not in (theirs.root / "target/prod/plan.json").read_text()


def test_an_input_that_only_an_incremental_run_reads_is_followed(theirs):
    theirs.write(
        "models/kept.sql",
        """{{ config(materialized='incremental', unique_key='id') }} select 0 as id
        {% if is_incremental() %} union select rate from datalake.raw.rates {% endif %}""",
    )
    build(theirs, "--select", "kept")
    build(theirs, "--select", "kept")
    change(theirs, "insert into raw.rates values (6)")
    build(theirs, "--select", "kept")
    assert theirs.rows("from kept order by id") == [(0,), (5,), (6,)]


def test_a_sandbox_builds_only_what_differs_from_prod(theirs):
    def own():
        with open_lakes(theirs.settings, "dev") as con:
            made = built_relations(con, theirs.settings.lake_for("dev"))
        return {each.relation.name for each in made if not each.borrowed}

    theirs.write("models/zoned.sql", "select max(rate) as total from {{ ref('zones') }}")
    theirs.write(
        "models/daily.sql",
        """{{ config(materialized='incremental', incremental_strategy='microbatch',
        begin=var('day'), event_time='day', batch_size='year') }} select current_date as day""",
    )
    flags = ("--vars", f"{{day: '{date.today().year - 1}-01-01'}}")
    theirs.lake("build", "--select", "zoned", *flags)
    assert (own(), theirs.value("from sandbox.dev_tester.zoned", "dev")) == ({"zoned"}, 1)
    assert "models and 1 test." in theirs.lake("build", *flags).output
    assert own() == {"zoned", "daily", "history"}
    assert theirs.rows("from sandbox.dev_tester.gross, sandbox.dev_tester.rated", "dev") == [
        (20, 5)
    ]

    # Prod's table no longer has the rows that a build would give. A seed and a source change.
    change(theirs, "update raw.sales set n = null")
    theirs.write("seeds/zones.csv", "zone,rate\nz,9\n")
    change(theirs, "create table raw.new_rates as select 8 as rate")
    declared = theirs.root / "models/schema.yml"
    declared.write_text(declared.read_text().replace("rates", "rates\n    identifier: new_rates"))
    assert "FAIL 1 not_null_gross_n" in theirs.lake("build", *flags, ok=False).output
    assert theirs.value("from sandbox.dev_tester.rated", "dev") == 8
    assert theirs.value("from sandbox.dev_tester.zoned", "dev") == 9


def test_watch_builds_each_save_and_compares_it_with_prod(theirs):
    watch = theirs.start("lake", "build", "--watch").wait_for("Built and tested")
    try:
        theirs.write("models/gross.sql", "select null::int as n from " + SALES)
        assert "not_null_gross_n" in watch.wait_for("gross.sql: Failed").output
        theirs.write("models/gross.sql", "select n from " + SALES)
        watch.wait_for("gross.sql: Built and tested").wait_for("rows before")
    finally:
        watch.send(2)
    assert "START" not in watch.wait().output


def test_another_profile_gets_dbt_as_it_is_and_no_lake_build(theirs):
    stock = {"target": "prod", "outputs": {"prod": {"type": "duckdb", "path": "old.duckdb"}}}
    theirs.write("profiles.yml", {"datalake": stock})
    assert "does not use the lake" in build(theirs, ok=False)
    assert not (theirs.root / "old.duckdb").exists()
    assert has_open_failures(theirs.settings)

    theirs.write(
        "models/patched.py",
        """def model(dbt, session):
    from dbt.task.base import BaseRunner
    from dbt_common.clients.jinja import MacroFuzzEnvironment as Jinja
    from mashumaro.jsonschema import schema
    owners = [f.__module__ for f in (BaseRunner.run_with_hooks, Jinja.parse, schema._default)]
    assert not any(name.startswith(("lake", "functools")) for name in owners), owners
    return session.sql("select 1")
""",
    )
    assert "PASS=1" in theirs.dbt("run", "--select", "patched").output
