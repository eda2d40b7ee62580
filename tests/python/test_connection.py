import sqlite3
from contextlib import closing

import duckdb
import pytest

from lake.ducklake import identity, storage
from lake.ducklake.commit import Commit, Kind
from lake.ducklake.connection import open_lakes
from lake.ducklake.transactions import transaction, writer
from lake.errors import LakeError
from lake.query.edit import Edit


def put(project, value):
    settings = project.settings
    note = Commit(Kind.SQL, f"Put {value}")
    with writer(settings, settings.prod) as con, transaction(con, settings, settings.prod, note):
        con.execute(f"create or replace table datalake.t as select {value} as value")


def test_a_commit_is_read_back_with_its_author_and_message(any_catalog):
    put(any_catalog, 1)
    assert any_catalog.value("from t") == 1
    latest = "select author, commit_message from snapshots() order by snapshot_id desc limit 1"
    assert any_catalog.rows(latest) == [("tester", "Put 1")]


def test_readers_cannot_write(any_catalog):
    put(any_catalog, 1)
    with pytest.raises(duckdb.Error, match="read-only"):
        any_catalog.rows("delete from t")


def test_a_reader_of_no_lake_is_told_what_to_run(any_catalog):
    with pytest.raises(LakeError, match="lake load"):
        any_catalog.rows("select 1")


@pytest.mark.parametrize("catalog", ["sqlite", "duckdb"])
@pytest.mark.parametrize("has_header", [False, True])
def test_a_catalog_whose_creation_was_cut_short_is_no_lake(project, catalog, has_header):
    project.env |= {"LAKE_CATALOG": catalog, "LAKE_ENCRYPTED": "true"}
    file = project.write(project.settings.prod.catalog_file, "")
    if has_header:
        file.unlink()
        with closing({"sqlite": sqlite3, "duckdb": duckdb}[catalog].connect(file)) as db:
            db.execute("pragma journal_mode = wal" if catalog == "sqlite" else "checkpoint")
    with pytest.raises(LakeError, match="lake load"):
        project.rows("select 1")
    put(project, 1)
    with open_lakes(project.settings) as con:
        assert identity.is_encrypted(con, "datalake")


def test_a_sandbox_can_be_read_before_there_is_a_prod(project):
    project.lake("sql", "--write", "--target", "dev", "create table t as select 7 as i")
    assert "7" in project.lake("sql", "--target", "dev", "from t").stdout


def test_results_are_utf_8_in_any_locale(project):
    put(project, "'李'")
    assert "李" in project.lake("sql", "from t", env={"PYTHONIOENCODING": "cp1252"}).stdout


def test_files_on_s3_are_encrypted(team, s3):
    put(team, 1)
    put(team, 2)
    assert team.value("from t") == 2
    bucket, key = team.value("select data_file from ducklake_list_files('datalake', 't')")[
        len("s3://") :
    ].split("/", 1)
    assert s3.client().get_object(Bucket=bucket, Key=key)["Body"].read()[-4:] == b"PARE"


def test_a_copied_project_uses_its_own_files(project, tmp_path):
    put(project, 1)
    copy = project.copy(tmp_path / "copy")
    before = sorted(project.root.rglob("*.parquet"))
    put(copy, 2)
    assert (project.value("from t"), copy.value("from t")) == (1, 2)
    assert sorted(project.root.rglob("*.parquet")) == before


def test_new_files_are_flushed_before_their_commit(project, monkeypatch):
    settings, flushed = project.settings, {}
    with Edit(settings, settings.prod, "One") as con:
        con.execute("create table t as from range(10)")
    before = project.snapshot()
    monkeypatch.setattr(storage, "flush", lambda path: flushed.update({path: project.snapshot()}))
    with Edit(settings, settings.prod, "Two") as con:
        con.execute("insert into t values (10); delete from t where range = 3")
    files = set(settings.home.rglob("*.parquet"))
    assert len(files) == 3 and flushed.keys() >= files - {min(files)}
    assert set(flushed.values()) == {before}
