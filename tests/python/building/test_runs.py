"""A prod run is one transaction, and no other run can change prod."""

import json
import signal
import subprocess
import time

import pytest

import lake
from lake.ducklake.locks import writer_turn
from lake.query.edit import Edit
from support import Project

SOURCE = {
    "sources": [
        {
            "name": "in",
            "database": "datalake",
            "schema": "landing_in",
            "tables": [{"name": "numbers", "columns": [{"name": "n", "data_type": "bigint"}]}],
        }
    ]
}
FIRST = "select n, {version} as version from {{{{ source('in', 'numbers') }}}}"
SLOW = "select max(hash(range)) as n from range(20_000_000_000) -- after {{ ref('first') }}"
BOTH = "select (select max(version) from marts.first), (select max(version) from marts.second)"


def set_up(project):
    project.write("models/staging/_sources.yml", SOURCE)
    project.write("models/marts/first.sql", FIRST.format(version=1))
    project.write("models/marts/second.sql", "select * from {{ ref('first') }}")
    project.write("tests/data/is_small.sql", "select * from {{ ref('second') }} where version > 50")
    with Edit(project.settings, project.settings.prod, "Set up") as con:
        con.execute("create schema landing_in; create table landing_in.numbers as select 1 as n")
    return project


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = set_up(Project.bare(tmp_path_factory.mktemp("runs") / "project"))
    project.dbt("build", "--target", "prod")
    return project


@pytest.fixture
def prod(built, tmp_path):
    """Version 1 is published, and version 2 is in the files."""
    project = built.copy(tmp_path / "my project")
    project.write("models/marts/first.sql", FIRST.format(version=2))
    return project


def assert_unpublished(project, run, before):
    assert "Nothing was published" in run.output
    assert (project.snapshot(), project.rows(BOTH)) == (before, [(1, 1)])


def test_a_run_is_one_snapshot_that_names_its_origin(any_catalog):
    project = set_up(any_catalog)
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run([*git, "init", "-q"], cwd=project.root, check=True)
    subprocess.run([*git, "commit", "-qm", "x", "--allow-empty"], cwd=project.root, check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], cwd=project.root, text=True)
    before = project.snapshot()

    run = project.dbt("build", "--target", "prod", "--threads", 4)

    assert "Concurrency: 1 threads" in run.output
    results = json.loads((project.root / "target/run_results.json").read_text())
    [(author, extra)] = project.rows(
        f"select author, commit_extra_info from snapshots() where snapshot_id > {before}"
    )
    assert author == "tester"
    assert json.loads(extra) == {
        "kind": "build",
        "invocation_id": results["metadata"]["invocation_id"],
        "git_commit": commit.strip(),
    }


@pytest.mark.parametrize("flags", [(), ("--fail-fast",)])
def test_a_failed_test_publishes_nothing_and_shows_its_rows(prod, flags):
    prod.write("models/marts/first.sql", FIRST.format(version=99))
    prod.write("models/marts/third.sql", "{{ config(schema='new') }} select 1 as n")
    before = prod.snapshot()
    run = prod.dbt("build", "--target", "prod", *flags, ok=False)
    assert "n=1, version=99" in run.output
    assert_unpublished(prod, run, before)
    assert prod.rows("from duckdb_schemas() where schema_name = 'new'") == []


def test_an_sql_error_is_shown_without_its_echoes(prod):
    prod.write("models/marts/broken.sql", "select ('secret' || n)::int from {{ ref('first') }}")
    before = prod.snapshot()
    run = prod.dbt("build", "--target", "prod", ok=False)
    assert "Could not convert string 'secret1'" in run.output
    assert "aborted" not in run.output
    assert_unpublished(prod, run, before)
    [record] = (prod.root / ".lake/data/prod/_runs").iterdir()
    [error] = [r for r in json.loads(record.read_text())["results"] if r["status"] == "error"]
    assert "Could not convert" in error["message"]
    assert "secret1" not in record.read_text()


def test_hooks_and_python_models_are_inside_the_transaction(prod):
    prod.write(
        "models/marts/frame.py",
        "def model(dbt, session):\n"
        "    dbt.config(materialized='table')\n"
        "    session.commit()\n"
        "    return dbt.ref('first').df()\n",
    )
    hook = "{{ config(post_hook='select 1; COMMIT; select 2') }}"
    prod.write("models/marts/second.sql", hook + "select * from {{ ref('frame') }}")
    prod.write("tests/data/fails.sql", "select * from {{ ref('second') }}")
    before = prod.snapshot()
    assert_unpublished(prod, prod.dbt("build", "--target", "prod", ok=False), before)

    prod.dbt("run", "--target", "prod", "--exclude", "fails")
    assert (prod.snapshot(), prod.rows(BOTH)) == (before + 1, [(2, 2)])
    note = prod.value(f"select commit_extra_info from snapshots() where snapshot_id > {before}")
    assert json.loads(note)["tests_left_out"] == ["test.datalake.fails"]


@pytest.mark.parametrize(
    ("program", "number"),
    [("dbt", signal.SIGINT), ("lake", signal.SIGINT), ("dbt", signal.SIGKILL)],
)
def test_an_interrupted_run_changes_nothing(prod, program, number):
    slow = prod.write("models/marts/slow.sql", SLOW)
    before = prod.snapshot()
    run = prod.start(program, "build", "--target", "prod", "--select", "+slow")
    run.wait_for("START sql table model marts.slow")
    assert prod.rows(BOTH) == [(1, 1)]
    run.send(number)
    run.wait(ok=False)
    assert (prod.snapshot(), prod.rows(BOTH)) == (before, [(1, 1)])
    assert number == signal.SIGKILL or "Nothing was published" in run.output

    slow.unlink()
    prod.dbt("build", "--target", "prod")
    assert prod.rows(BOTH) == [(2, 2)]


def test_two_developers_a_prod_build_and_a_reader_run_at_once(prod):
    runs = [
        prod.start("dbt", "build", env={"LAKE_USER": "Jean-Luc.Picard"}),
        prod.start("lake", "build", env={"LAKE_USER": "ann"}),
        prod.start("dbt", "build", "--target", "prod"),
    ]
    with lake.connect(project=prod.root) as reader:
        seen = set(reader.execute(BOTH).fetchall())
        while any(run.code is None for run in runs):
            seen.update(reader.execute(BOTH).fetchall())
            time.sleep(0.02)
        seen.update(reader.execute(BOTH).fetchall())
    assert [run.wait().code for run in runs] == [0, 0, 0]
    assert seen == {(1, 1), (2, 2)}
    prod.env["LAKE_USER"] = "Jean-Luc.Picard"
    views = "select schema_name, view_name from duckdb_views() where view_name = 'second'"
    assert prod.rows(views, "dev") == [("dev_jean_luc_picard", "second")]


def test_a_second_writer_waits_and_says_so(prod):
    with writer_turn(prod.settings, prod.settings.prod):
        run = prod.start("dbt", "build", "--target", "prod").wait_for("Waiting for another writer")
        assert prod.rows(BOTH) == [(1, 1)]
    run.wait()
    assert prod.rows(BOTH) == [(2, 2)]


@pytest.mark.parametrize("target", ["dev", "ci"])
def test_a_sandbox_run_cannot_change_prod_and_keeps_what_it_built(prod, target):
    prod.write(".env", "LAKE_CI_ID=42\n")
    hook = "{{ config(post_hook='delete from datalake.marts.first') }}"
    prod.write("models/marts/second.sql", hook + "select * from {{ ref('first') }}")
    before = prod.snapshot()
    assert "read-only" in prod.dbt("build", "--target", target, ok=False).output
    assert (prod.snapshot(), prod.rows(BOTH)) == (before, [(1, 1)])
    schema = {"dev": "dev_tester", "ci": "ci_42"}[target]
    assert prod.value(f"select version from sandbox.{schema}.first", target) == 2


def test_with_nothing_landed_the_message_says_what_to_run(project):
    project.write("models/staging/_sources.yml", SOURCE)
    project.write("models/marts/first.sql", FIRST.format(version=1))
    assert "Run `lake load" in project.dbt("build", ok=False).output


def test_runs_that_would_publish_part_of_a_build_are_refused(prod):
    before = prod.snapshot()
    assert "--target dev" in prod.dbt("build", "--target", "prod", "--empty", ok=False).output
    assert "lake build" in prod.dbt("retry", "--target", "prod", ok=False).output
    assert prod.snapshot() == before


def test_an_operation_is_one_transaction(prod):
    edit = "{% do run_query('update datalake.marts.first set version = 7') %}"
    prod.write("macros/ops.sql", f"{{% macro edit(n) %}}{edit}{{{{ 1 // n }}}}{{% endmacro %}}")
    before = prod.snapshot()
    arguments = ("run-operation", "edit", "--target", "prod", "--args")
    assert_unpublished(prod, prod.dbt(*arguments, "{n: 0}", ok=False), before)
    prod.dbt(*arguments, "{n: 1}")
    assert prod.rows(BOTH) == [(7, 1)]


def test_commands_that_only_read_need_no_turn(prod):
    before = prod.snapshot()
    with writer_turn(prod.settings, prod.settings.prod):
        prod.dbt("test", "--target", "prod")
        prod.dbt("docs", "generate")
        prod.dbt("debug")
        assert "version" in prod.dbt("show", "--select", "second", "--target", "prod").output
    assert prod.snapshot() == before


def test_sums_of_big_integers_and_a_views_doubles_stay_exact(prod):
    prod.write("models/staging/tenth.sql", "select 3 * 1e-1 as n")
    prod.write("models/marts/total.sql", "select sum(9007199254740993) as total")
    prod.dbt("run", "--target", "prod", "--select", "total", "tenth")
    assert prod.value("from staging.tenth") == 3 * 1e-1
    assert prod.value("from marts.total") == 9007199254740993


def test_dbts_own_incremental_models_work(prod):
    config = "{{ config(materialized='incremental', unique_key='n', sorted_by='n') }}"
    prod.write("models/marts/kept.sql", config + "select * from {{ ref('first') }}")
    for version in (2, 3):
        prod.write("models/marts/first.sql", FIRST.format(version=version))
        prod.lake("build", "--target", "prod")
    assert prod.rows("from marts.kept") == [(1, 3)]


def test_a_wrong_split_key_is_refused_with_the_reason(prod):
    config = "{{ config(meta={'split_by': 'n'}) }}"
    query = "select n, rank() over (order by version) as version from {{ ref('first') }}"
    prod.write("models/marts/second.sql", config + query)
    output = prod.lake("build", ok=False).output
    assert "second cannot be split by n: rank() is not partitioned by the key" in output


def test_lake_build_skips_until_something_changes(prod):
    def build(**options):
        return prod.lake("build", "--target", "prod", **options).output

    prod.write("macros/bonus.sql", "{% macro bonus() %}{{ env_var('BONUS', 0) }}{% endmacro %}")
    query = "select version + {{ bonus() }} as version from {{ ref('first') }}"
    prod.write("models/marts/second.sql", query)
    build()
    before = prod.snapshot()
    assert [build(folder="models"), build()] == ["Everything is up to date.\n"] * 2
    assert prod.snapshot() == before
    prod.lake("sql", "--write", "insert into landing_in.numbers values (2)")
    assert "first  compared all rows: +1 -0 rows" in build()

    assert "NO-OP=1" in build(env={"BONUS": "5"})
    assert prod.rows(BOTH) == [(2, 7)]
    prod.write("macros/bonus.sql", "{% macro bonus() %}10{% endmacro %}")
    build()
    assert prod.rows(BOTH) == [(2, 12)]


@pytest.mark.parametrize("value", ["uuid()", "'{{ invocation_id }}'"])
def test_a_model_that_reads_the_world_is_never_skipped(prod, value):
    prod.write("models/staging/moving.sql", f"select {value} as value")
    prod.write("models/marts/kept.sql", "select * from {{ ref('moving') }}")
    values = set()
    for _ in range(2):
        prod.lake("build", "--target", "prod", "--select", "+kept")
        values.add(prod.value("from marts.kept"))
    assert len(values) == 2
