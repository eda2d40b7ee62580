"""Loads and builds on two executor processes, with PostgreSQL and encrypted S3."""

import shutil
import signal
import time
from pathlib import Path

import psutil
import pyspark
import pytest

from lake.ducklake import stages
from lake.ducklake.commit import Kind
from lake.ducklake.connection import attach, open_lakes
from lake.ducklake.metadata import metadata
from lake.project.init import init
from support import SHOP_ORDERS, Project

CLUSTER = "local-cluster[2,1,512]"
QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
WORKER_LOGS = Path(pyspark.__file__).with_name("work")
HIDDEN = f"from duckdb_tables() where starts_with(table_name, '{stages.PREFIX}')"
FACTS = ("--select", "+fct_order_items", "--full-refresh")


def on_spark(project, command, *args, master=CLUSTER):
    return project.start("lake", command, "--target", "prod", "--spark", master, *args)


def processes(run, marker):
    own = set(psutil.Process(run.pid).children(recursive=True))
    found = (each for each in psutil.process_iter(["cmdline"]) if each in own)
    return [each for each in found if marker in " ".join(each.info["cmdline"] or [])]


def wait_until(run, condition):
    while not condition():
        assert run.code is None, run.output
        time.sleep(0.1)


def staged_parts(project):
    return project.value(
        "select count(*) from snapshots() where commit_message like 'Stage part %'"
    )


def differences(project, local, schema="marts", columns="*"):
    """By table, the rows that only one of two lakes has."""
    with open_lakes(project.settings) as con, open_lakes(local.settings) as other:
        found = other.execute(
            f"select table_name from duckdb_tables() where schema_name = '{schema}'"
        )
        tables = [name for (name,) in found.fetchall()]
        assert tables
        other.execute("set arrow_lossless_conversion = true")
        different = {}
        for name in tables:
            rows = f"select {columns} from datalake.{schema}.{name}"
            con.register("local", other.execute(rows).to_arrow_table())
            both_ways = f"({rows} except all from local) union all (from local except all {rows})"
            if extra := con.execute(both_ways).fetchall():
                different[name] = extra[:3]
        return different


def shapes(project):
    return project.rows("""
        select table_name, tables.comment, column_name, data_type, is_nullable, columns.comment
        from duckdb_columns() as columns
        join duckdb_tables() as tables using (table_oid, table_name)
        where tables.schema_name = 'marts' order by table_name, column_index
    """)


@pytest.fixture(scope="module")
def pair(tmp_path_factory, built_shop, postgres, s3):
    """The shop with two more days, on Spark and on one machine. An executor dies in the build."""
    folder = tmp_path_factory.mktemp("spark")
    local = built_shop.copy(folder / "local")
    for day in (1, 2):
        local.lake("generate", "data", "--orders", SHOP_ORDERS, "--day", day)
    local.lake("load", "data")
    local.lake("build", "--target", "prod")

    storage = {"LAKE_STORAGE": f"s3://{s3.new_bucket()}/lake", "SPARK_CONF_DIR": str(folder)}
    project = Project(folder / "on spark", postgres.new_database() | s3.env | storage)
    init(project.root)
    (folder / "events").mkdir()
    (folder / "spark-defaults.conf").write_text(f"""
        spark.ui.enabled false
        spark.eventLog.enabled true
        spark.eventLog.compress false
        spark.eventLog.dir {folder / "events"}
        spark.executor.memory 512m
        spark.driver.extraJavaOptions {QUICK_START}
        spark.executor.extraJavaOptions {QUICK_START}
        spark.default.parallelism 3
    """)
    load = on_spark(project, "load", local.root / "data").wait()
    before, parts = project.snapshot(), staged_parts(project)
    build = on_spark(project, "build")
    wait_until(build, lambda: staged_parts(project) > parts)
    processes(build, "CoarseGrainedExecutorBackend")[0].kill()
    build.wait()
    yield project, local, load.output + build.output, before
    shutil.rmtree(WORKER_LOGS, ignore_errors=True)


def test_spark_gives_the_tables_of_one_machine_though_an_executor_dies(pair):
    project, local, output, _ = pair
    assert "Lost executor" in output
    assert "Spark built fct_order_items" in output and "Spark built fct_orders" in output
    assert differences(project, local) == {}
    assert shapes(project) == shapes(local)
    values = "* exclude (_load_id, _file, _loaded_at)"
    assert differences(project, local, "landing_jaffle", values) == {}
    counts = "select table_name, file_hash, rows_read, rows_added, rows_changed from _lake.ledger"
    assert sorted(project.rows(counts)) == sorted(local.rows(counts))


def test_readers_see_all_of_it_in_one_snapshot(pair):
    project, _, _, before = pair
    [(published,)] = project.rows(f"""
        select snapshot_id from snapshots()
        where snapshot_id > {before} and (commit_extra_info ->> 'kind') != '{Kind.STAGE}'
    """)
    with open_lakes(project.settings) as con:
        attach(con, project.settings, project.settings.prod, snapshot=published - 1, alias="old")
        found = con.execute(
            "select table_name from information_schema.tables "
            "where table_catalog = 'old' and table_schema = 'marts'"
        )
        assert {name.startswith(stages.PREFIX) for (name,) in found.fetchall()} == {True}
    assert project.rows(HIDDEN) == []


def test_files_are_encrypted_and_no_secret_is_logged(pair):
    project, _, output, _ = pair
    keys = f"select encryption_key is not null from {metadata(project.settings.prod, 'data_file')}"
    assert set(project.rows(keys)) == {(True,)}
    # The event log is all that Spark's UI shows.
    files = [*(project.root.parent / "events").rglob("events*"), *WORKER_LOGS.rglob("std*")]
    logs = output + "".join(file.read_text(errors="replace") for file in files)
    assert "SparkListenerTaskEnd" in logs and "CoarseGrainedExecutorBackend" in logs
    for name in ("PGPASSWORD", "AWS_SECRET_ACCESS_KEY"):
        assert project.env[name] not in logs


def test_local_and_spark_builds_follow_each_other(pair):
    project, local, _, _ = pair
    for day, build in (
        (3, lambda: project.start("lake", "build", "--target", "prod")),
        (4, lambda: on_spark(project, "build", master="local[2]")),
    ):
        local.lake("generate", "data", "--orders", SHOP_ORDERS, "--day", day)
        local.lake("load", "data")
        local.lake("build", "--target", "prod")
        project.lake("load", local.root / "data")
        output = build().wait().output
        assert ("fct_orders  changed keys: +" if day == 3 else "Spark built fct_orders") in output
        assert differences(project, local) == {}


def test_a_bad_file_is_refused_in_the_same_words(pair):
    project, local, _, _ = pair
    good = project.write("in/raw_products_1.csv", "sku,name,type,price,description\nA,a,b,1,c\n")
    bad = project.write("in/raw_products_2.csv", "sku,name,type,price,description\nB,a,b,1.5,c\n")
    run = on_spark(project, "load", good, bad, master="local[2]").wait(ok=False)
    message = project.lake("load", good, bad, ok=False).stderr.partition("Error: ")[2]
    assert "line 2, column price" in message and message in run.stderr
    assert differences(project, local) == {}
    assert project.rows("from landing_jaffle.raw_products where sku = 'A'") == []
    assert project.rows(HIDDEN) == []


def test_a_failed_test_or_a_killed_driver_publishes_nothing(pair):
    project, local, _, _ = pair
    model = project.root / "models/marts/fct_order_items.sql"
    model.write_text(model.read_text() + "where product_id != 'JAF-001'\n")
    project.write("tests/data/fails.sql", "select * from {{ ref('fct_order_items') }}")
    run = on_spark(project, "build", *FACTS, master="local[2]").wait(ok=False)
    assert "Spark built fct_order_items" in run.output and "Nothing was published" in run.output
    assert (differences(project, local), project.rows(HIDDEN)) == ({}, [])

    parts = staged_parts(project)
    run = on_spark(project, "build", *FACTS, master="local[2]")
    wait_until(run, lambda: staged_parts(project) > parts)
    java = processes(run, "SparkSubmit")
    run.send(signal.SIGKILL)
    psutil.wait_procs(java, timeout=60)
    assert differences(project, local) == {}
    assert project.rows(HIDDEN) != []
    project.lake("maintain")
    assert (differences(project, local), project.rows(HIDDEN)) == ({}, [])


@pytest.mark.parametrize("command", [("load", "."), ("build",)])
def test_spark_needs_the_team_catalog(project, command):
    assert "needs the PostgreSQL catalog" in on_spark(project, *command).wait(ok=False).output
