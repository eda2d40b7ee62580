import os
import shutil
import subprocess
import uuid
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest
from lake_states import age_files, age_snapshots, contents, live_files, stored, write

from lake.ducklake import stages
from lake.ducklake.catalogs import base as catalogs
from lake.ducklake.connection import attach, extension_file, new_connection
from lake.upkeep import compaction
from lake.upkeep.maintain import MaintenanceReport, maintain, preview
from support import clean_environment


def tidy(project, keep_days=30):
    return maintain(project.settings, project.settings.prod, keep_days)


def daily_inserts(project, days=4):
    write(project, "create table t (id bigint)")
    insert = "insert into t from range({0} * 1000, {0} * 1000 + 900 - {0} * 100)"
    return [write(project, insert.format(day)) for day in range(days)]


def stray_name():
    return f"ducklake-{uuid.uuid4()}.parquet"


@pytest.fixture(params=["sqlite", "duckdb", "team"])
def anywhere(request, project):
    if request.param == "team":
        return request.getfixturevalue("team")
    project.env["LAKE_CATALOG"] = request.param
    return project


def test_small_files_are_merged_in_order_and_history_stays(anywhere):
    first, *_ = daily_inserts(anywhere)
    now, then, files = contents(anywhere), contents(anywhere, first), stored(anywhere)
    planned = preview(anywhere.settings, anywhere.settings.prod, 30)
    assert stored(anywhere) == files

    done = tidy(anywhere)
    assert (done.files_compacted, done.files_written, done.files_deleted) == (4, 1, 4)
    assert (planned.files_compacted, planned.bytes_deleted) == (4, done.bytes_deleted)
    assert len(stored(anywhere)) == 2
    assert (contents(anywhere), contents(anywhere, first)) == (now, then)
    assert anywhere.rows("from t") == anywhere.rows("from t order by id")

    last = anywhere.snapshot()
    assert tidy(anywhere) == MaintenanceReport()
    assert anywhere.snapshot() == last


def test_files_with_deleted_rows_are_rewritten_in_order_as_a_compaction(project):
    daily_inserts(project)
    write(project, "delete from t where id in (1, 1001, 3001)")
    before = contents(project)
    tidy(project)
    assert contents(project) == before
    [file] = live_files(project, "t")
    ids = pq.read_table(file)["id"].to_pylist()
    assert ids == sorted(ids) and 1001 not in ids
    changes = project.value("select changes from snapshots() order by snapshot_id desc limit 1")
    assert list(changes) == ["rewrite_delete"]


def test_a_large_file_is_rewritten_only_when_it_is_wasteful_or_after_an_erasure(
    project, monkeypatch
):
    monkeypatch.setattr(compaction, "SMALL_FILE", 1)
    daily_inserts(project, days=2)
    write(project, "delete from t where id = 1 or id > 1100")
    assert tidy(project).files_compacted == 1
    write(project, "delete from t where id = 2", kind="erase")
    age_snapshots(project, write(project, "create table later (a int)"), days=40)
    assert tidy(project).files_compacted == 1
    assert project.rows("from snapshots() where commit_extra_info like '%erase%'") == []


def test_filters_still_find_old_rows_after_a_rewrite_beside_an_all_null_file(project, monkeypatch):
    monkeypatch.setattr(compaction, "SMALL_FILE", 1)
    write(project, "create table t as select range as id, 'a' || range as x from range(3)")
    write(project, "insert into t values (5, null)")
    write(project, "delete from t where id = 2")
    assert tidy(project, 0).files_compacted == 1
    write(project, "insert into t values (6, 'z')")
    assert project.rows("select id from t where x = 'a1'") == [(1,)]


def test_expiry_keeps_the_snapshot_that_recent_changes_started_from(project):
    *_, old, recent = daily_inserts(project)
    age_snapshots(project, old, days=40)
    assert preview(project.settings, project.settings.prod, 30).snapshots_expired == old
    assert f"Expired {old} snapshots" in project.lake("maintain").stdout
    assert project.value("select min(snapshot_id) from snapshots()") == old == recent - 1


def test_only_this_lakes_own_leftovers_are_deleted(project, tmp_path):
    write(project, "create table t as select 1 as a; create table added (a int)")
    [live] = live_files(project, "t")
    data = Path(project.settings.prod.data_path)
    others = [
        "export.parquet",
        "main/t/export.parquet",
        "main/added/mine.parquet",
        f"saved/{stray_name()}",
        f"main/t/day=1/{stray_name()}",
        "main/t/day=1/_lake.json",
        "_runs/notes.txt",
    ]
    ours = [f"main/t/{stray_name()}", f"main/t/day=2/{stray_name()}", "_runs/old.json"]
    for name in others + ours:
        (data / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(live, data / name)
    outside = shutil.copy(live, tmp_path / stray_name())
    for path in (outside, data / "main/added/mine.parquet"):
        quoted = str(path).replace("'", "''")
        write(project, f"call ducklake_add_data_files('datalake', 'added', '{quoted}')")
    write(project, "drop table added")
    with duckdb.connect() as raw:
        raw.execute(f"load '{extension_file('ducklake')}'")
        quoted = str(data).replace("'", "''")
        raw.execute(f"""
            attach 'ducklake:{tmp_path}/raw.db' as raw (data_path '{quoted}');
            create table raw.theirs as from range(1000)
        """)
    age_files(project, days=10)
    fresh = shutil.copy(live, live.with_name(stray_name()))
    before = stored(project)

    tidy(project)
    assert stored(project) == before
    assert len(tidy(project, 0).files_spared) == 3
    assert before - stored(project) == set(ours)
    assert outside.exists() and fresh.exists()


@pytest.mark.parametrize("catalog", ["sqlite", "postgres"])
def test_a_reader_keeps_the_files_that_it_started_with(project, catalog, request, monkeypatch):
    if catalog == "postgres":
        project.env |= request.getfixturevalue("postgres").new_database()
    monkeypatch.setattr(catalogs, "PATIENCE", 0.2)
    daily_inserts(project)
    command = ["lake", "sql", "select id from range(100), t", "--format", "csv"]
    env = clean_environment() | project.env
    with subprocess.Popen(command, cwd=project.root, env=env, stdout=subprocess.PIPE) as reading:
        reading.stdout.readline()  # It now waits, mid-query, for us to read on.
        done = tidy(project, 0)
        assert (done.files_deleted, done.files_in_use, done.catalog_in_use) == (0, 4, True)
        assert len(reading.stdout.readlines()) == 100 * 3000
    assert tidy(project, 0).files_deleted == 4


def test_another_clients_uncommitted_files_stay(project, postgres, monkeypatch):
    project.env |= postgres.new_database()
    monkeypatch.setattr(catalogs, "PATIENCE", 0.2)
    write(project, "create table t (a int)")
    settings = project.settings
    with new_connection(settings) as con:
        attach(con, settings, settings.prod, writable=True)  # without the writer's turn
        con.execute("begin; insert into datalake.t values (1)")
        age_files(project, days=10)
        assert tidy(project, 0).files_in_use == 1
        con.execute("commit")
    assert project.rows("from t") == [(1,)]


def test_what_killed_commands_left_is_cleared(project):
    write(project, f"create table {stages.new_name()} as select 1 as a")
    names = [f"spill-old/{uuid.uuid4().hex}", "spill-sql/duckdb_temp_storage_S32K-0.tmp"]
    kept = [f"spill-busy/{uuid.uuid4().hex}", "spill-response/plan.txt"]
    for name in names + kept:
        os.utime(project.write(f".lake/{name}", "rows"), None if "busy" in name else (0, 0))
    planned = preview(project.settings, project.settings.prod, 0)
    assert tidy(project, 0) == planned
    assert (planned.stages_dropped, planned.files_deleted) == (1, 3)
    assert stored(project) == {"_lake.json"}
    home = project.settings.home
    assert set(home.glob("spill-*/*")) == {home / name for name in kept}
