import shutil
import sqlite3
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from lake_states import as_member, contents, failures, live_files, stored, write

from dev.local_servers import free_port
from lake.ducklake import storage
from lake.errors import LakeError
from lake.history.log import history
from lake.upkeep.backup import backup
from lake.upkeep.maintain import maintain
from lake.upkeep.restore import restore
from support import Project


def with_history(project):
    first = write(project, "create table t as from range(9); create view v as from t", "First")
    write(project, "delete from t where range = 1; comment on table t is 'Ann''s'", "Second")
    return first


def record(project, first):
    entries = [(entry.snapshot, entry.tables) for entry in history(project.settings)]
    return contents(project), contents(project, first), entries


def test_a_lost_lake_comes_back_with_its_history(any_catalog, postgres, tmp_path):
    first = with_history(any_catalog)
    before = record(any_catalog, first)
    any_catalog.lake("backup", tmp_path / "it's saved")
    shutil.rmtree(any_catalog.settings.home)
    if any_catalog.settings.catalog == "postgres":
        any_catalog.env |= postgres.new_database()
    any_catalog.lake("restore", tmp_path / "it's saved")
    assert record(any_catalog, first) == before
    write(any_catalog, "insert into t values (1)")
    assert any_catalog.value("select sum(range) from v") == 36
    assert failures(any_catalog) == ""


def test_a_team_backup_holds_the_keys_and_restores_anywhere(team, postgres, s3, tmp_path):
    first = with_history(team)
    before = record(team, first)
    backup(team.settings, tmp_path / "b")
    assert (tmp_path / "b").stat().st_mode & 0o077 == 0
    assert (tmp_path / "b/catalog.duckdb").stat().st_mode & 0o077 == 0
    assert all(path.read_bytes().endswith(b"PARE") for path in tmp_path.glob("b/**/*.parquet"))

    elsewhere = postgres.new_database() | {"LAKE_STORAGE": f"s3://{s3.new_bucket()}/new"}
    for number, env in enumerate([team.env | elsewhere, {}]):
        restored = Project.bare(tmp_path / str(number), env)
        restore(restored.settings, tmp_path / "b")
        assert record(restored, first) == before
        write(restored, "insert into t values (1)")


def test_members_keep_their_rights_through_a_restore(project, postgres, tmp_path):
    with_history(project)
    backup(project.settings, tmp_path / "b")
    admin = Project(project.root, postgres.new_team_database() | {"LAKE_STORAGE": "shared"})
    developer, deployer = (as_member(admin, role) for role in ("developer", "deployer"))
    for restorer in (admin, deployer):
        restore(restorer.settings, tmp_path / "b", replace=True)
        assert developer.rows("select count(*) from t") == [(8,)]
        write(deployer, "insert into t values (1)")
    with pytest.raises(LakeError, match="may not write prod"):
        restore(developer.settings, tmp_path / "b", replace=True)


def test_a_second_catalog_on_the_same_files_must_be_asked_for_and_fences_the_first(
    team, postgres, tmp_path
):
    with_history(team)
    backup(team.settings, tmp_path / "b")
    second = Project(team.root, team.env | postgres.new_database())
    assert "its catalog is not here" in failures(second)
    with pytest.raises(LakeError, match="may be in use elsewhere"):
        restore(second.settings, tmp_path / "b")
    restore(second.settings, tmp_path / "b", replace=True)
    write(second, "insert into t values (1)")
    with pytest.raises(LakeError, match=r"given .* to another catalog"):
        maintain(team.settings, team.settings.prod, 0)


def test_a_repeat_copies_only_new_files_and_drops_expired_ones(project, tmp_path):
    with_history(project)
    assert backup(project.settings, tmp_path / "b").files_copied == 2
    write(project, "insert into t values (20)")
    assert backup(project.settings, tmp_path / "b").files_copied == 1
    maintain(project.settings, project.settings.prod, 0)
    backup(project.settings, tmp_path / "b")
    saved = {file.name for file in storage.list_files(project.settings, f"{tmp_path}/b/data/")}
    assert saved == stored(project) - {"_lake.json"} and len(saved) == 1


@pytest.mark.parametrize("catalog", ["sqlite", "postgres"])
def test_a_backup_is_whole_though_a_writer_and_maintenance_run_meanwhile(
    project, catalog, request, tmp_path, monkeypatch
):
    if catalog == "postgres":
        project.env |= request.getfixturevalue("postgres").new_database()
    first = with_history(project)
    before, copy_files, running = record(project, first), storage.copy_files, []

    def copy_late(*args):
        last = project.lake("sql", "--write", "drop view v; drop table t").stderr.split()[-1][:-1]
        running.append(project.start("lake", "maintain", "--keep-days", 0))
        while project.lake("sql", "--at", int(last) - 1, "select 1", ok=None).code == 0:
            assert running[0].code is None
        copy_files(*args)

    with monkeypatch.context() as patch:
        patch.setattr(storage, "copy_files", copy_late)
        backup(project.settings, tmp_path / "b")
    running[0].wait()
    assert stored(project) == {"_lake.json"}
    restore(project.settings, tmp_path / "b", replace=True)
    assert record(project, first) == before


def test_restore_overwrites_nothing_unasked_and_no_other_lake(project, tmp_path):
    with_history(project)
    backup(project.settings, tmp_path / "old")
    write(project, "delete from t")
    backup(project.settings, tmp_path / "new")
    assert "--replace" in project.lake("restore", tmp_path / "old", ok=False).stderr
    assert project.rows("from t") == []

    other = Project.bare(tmp_path / "other")
    write(other, "create table theirs as select 1 as a")
    for place in ("", "/prod/inside"):
        env = {"LAKE_HOME": "elsewhere", "LAKE_STORAGE": other.settings.storage + place}
        with pytest.raises(LakeError, match="belongs to another lake"):
            restore(Project(project.root, env).settings, tmp_path / "old", replace=True)
    with pytest.raises(LakeError, match="backup of another lake"):
        backup(other.settings, tmp_path / "old")

    project.lake("restore", tmp_path / "old", "--replace")
    assert len(project.rows("from t")) == 8
    with pytest.raises(LakeError, match="newer copy is kept"):
        backup(project.settings, tmp_path / "new")


def test_unfit_folders_are_refused(project, tmp_path):
    with_history(project)
    with pytest.raises(LakeError, match="holds other files"):
        backup(project.settings, project.root)
    with pytest.raises(LakeError, match="inside the lake"):
        backup(project.settings, Path(project.settings.prod.data_path, "b"))
    with pytest.raises(LakeError, match="no finished backup"):
        restore(project.settings, tmp_path)


@pytest.mark.parametrize("damage", ["bytes", "rows"])
def test_a_damaged_catalog_is_reported_and_replaced(project, tmp_path, damage):
    with_history(project)
    before = contents(project)
    backup(project.settings, tmp_path / "b")
    if damage == "bytes":
        project.settings.prod.catalog_file.write_bytes(b"garbage" * 1000)
    else:
        db = sqlite3.connect(project.settings.prod.catalog_file, isolation_level=None)
        db.execute("insert into ducklake_column select * from ducklake_column")
        db.close()
    assert "lake restore DIR --replace" in failures(project)
    restore(project.settings, tmp_path / "b", replace=True)
    assert contents(project) == before


def test_check_names_each_missing_cut_or_unreadable_file(project):
    for name in ("missing", "cut", "garbled", "old"):
        write(project, f"create table {name} as select md5(range::text) as a from range(1000)")
    missing, cut, garbled, old = (
        live_files(project, name)[0] for name in ("missing", "cut", "garbled", "old")
    )
    write(project, "drop table old; insert into garbled values ('fine')")
    assert "FAILED" not in project.lake("check").stdout

    missing.unlink()
    old.unlink()
    cut.write_bytes(cut.read_bytes()[:100])
    garbled.write_bytes(b"PAR1" + b"\xff" * 200 + garbled.read_bytes()[204:])
    report = project.lake("check", ok=False).stdout
    assert f"{missing}, of main.missing, is missing" in report
    assert f"{cut}, of main.cut, has 100 bytes" in report
    assert f"{garbled}, of main.garbled, has changed" in report
    assert f"{old} is missing, so older snapshots" in report


def test_check_explains_settings_and_connections(team, s3):
    assert "lake load" in failures(team)
    with_history(team)
    assert failures(team) == ""
    assert "LAKE_CATALOG" in team.lake("check", env={"LAKE_CATALOG": "x"}, ok=False).stdout
    for change, remedy in [
        ({"PGPASSWORD": "not-the-one"}, "PGPASSWORD"),
        ({"PGPORT": str(free_port())}, "PGPORT"),
        ({"LAKE_STORAGE": "s3://no-such-bucket"}, "LAKE_STORAGE"),
        ({"LAKE_STORAGE": f"s3://{s3.new_bucket()}"}, "does not hold this lake's files"),
    ]:
        report = failures(Project(team.root, team.env | change))
        assert remedy in report and "not-the-one" not in report


def test_a_moved_or_copied_project_is_maintained_on_its_own_files(any_catalog, tmp_path):
    with_history(any_catalog)
    before = contents(any_catalog)
    moved = Project(any_catalog.root.rename(tmp_path / "moved"), any_catalog.env)
    write(moved, "select 1")
    copy = moved.copy(tmp_path / "copy")
    files = stored(copy)
    maintain(moved.settings, moved.settings.prod, 0)
    assert (contents(moved), failures(moved)) == (before, "")
    assert stored(copy) == files != stored(moved)
    if copy.settings.catalog == "postgres":  # The catalog was not copied, so there is one lake.
        with pytest.raises(LakeError, match="is a copy of"):
            write(copy, "insert into t values (1)")
    else:
        write(copy, "insert into t values (1)")
        assert (failures(copy), len(copy.rows("from t"))) == ("", 9)
    assert contents(moved) == before


@pytest.mark.parametrize("place", [".lake/data", ".lake/data/prod/main", "."])
def test_no_lake_is_created_at_in_or_around_another(project, place):
    project.env["LAKE_STORAGE"] = "prod/inner" if place == "." else ".lake/data"
    with_history(project)
    other = Project(project.root, {"LAKE_HOME": "second", "LAKE_STORAGE": place})
    with pytest.raises(LakeError, match="belongs to another lake"):
        write(other, "create table t (a int)")


def test_a_newer_format_is_refused(project):
    with_history(project)
    db = sqlite3.connect(project.settings.prod.catalog_file, isolation_level=None)
    db.execute("update ducklake_view set sql = replace(sql, '1 AS format', '2 AS format')")
    db.close()
    for command in (["sql", "select 1"], ["maintain"], ["check"]):
        assert "format version 2" in project.lake(*command, ok=False).output


def test_an_unencrypted_lakes_files_are_plain_parquet(built_shop):
    files = live_files(built_shop, "fct_orders", "marts")
    total = sum(sum(pq.read_table(file)["order_total"].to_pylist()) for file in files)
    assert total == built_shop.value("select sum(order_total) from marts.fct_orders") > 0
