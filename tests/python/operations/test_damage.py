"""Damaged files, in the lake and in its backups, and what a restore may overwrite."""

import shutil
import subprocess
from pathlib import Path

import pytest
from lake_states import contents, failures, live_files, write

from lake.ducklake import checksums, storage
from lake.errors import LakeError
from lake.upkeep.backup import backup
from lake.upkeep.maintain import maintain
from lake.upkeep.restore import restore
from support import Project

BILL = "create or replace table {} as select 'pay 1000 for the sofa' as note"


def change_a_byte(path):
    """The file still reads without an error."""
    path.write_bytes(path.read_bytes().replace(b"1000", b"9000"))


def restored(project, folder, name, **options):
    drill = Project(project.root, {"LAKE_HOME": str(folder.with_name(name))})
    restore(drill.settings, folder, **options)
    return drill


def test_every_file_has_a_checksum_from_its_commit_or_from_the_next_check(project):
    prod = project.settings.prod
    write(project, f"create table t as from range(9); {BILL.format('bill')}")
    for sql in ("delete from t where range = 1", "update t set range = 0 where range = 2"):
        write(project, sql)
    for step in (lambda: None, lambda: maintain(project.settings, prod, 0)):
        step()
        files = {file.name for file in project.root.rglob("*.parquet")}
        assert {name for name, _ in checksums.read(prod)} == files
    assert len(list(Path(prod.data_path, checksums.FOLDER).iterdir())) == 1

    shutil.rmtree(Path(prod.data_path, checksums.FOLDER))  # As release 0.1.0 left it.
    assert failures(project) == ""
    change_a_byte(file := live_files(project, "bill")[0])
    write(project, "insert into t values (20)")  # Its commit finds the file newly written.
    assert f"{file}, of main.bill, has changed since it was written" in failures(project)


@pytest.mark.parametrize("has_checksum", [True, False])
def test_a_damaged_file_never_reaches_a_backup(project, tmp_path, has_checksum):
    write(project, BILL.format("bill"))
    before = contents(project)
    backup(project.settings, tmp_path / "b")
    write(project, BILL.format("bill"))
    maintain(project.settings, project.settings.prod, 0)
    [file] = live_files(project, "bill")
    if has_checksum:
        change_a_byte(file)
    else:
        shutil.rmtree(Path(project.settings.prod.data_path, checksums.FOLDER))
        file.write_bytes(bytes(file.stat().st_size))
        assert f"{file}, of main.bill, cannot be read" in failures(project)
    with pytest.raises(LakeError, match="No backup was made"):
        backup(project.settings, tmp_path / "b")
    assert contents(restored(project, tmp_path / "b", "drill")) == before


def test_garbage_on_s3_never_reaches_a_backup(team, s3, tmp_path):
    write(team, BILL.format("bill"))
    _, file = storage.list_files(team.settings, team.settings.prod.data_path)
    bucket, key = (team.settings.prod.data_path + file.name).split("/", 3)[2:]
    s3.client().put_object(Bucket=bucket, Key=key, Body=bytes(file.size))
    with pytest.raises(LakeError, match=r"cannot be read.*No backup was made"):
        backup(team.settings, tmp_path / "b")


def test_a_backup_mends_itself_reports_the_lake_and_keeps_the_state_before(project, tmp_path):
    folder, states = tmp_path / "b", []
    for name in ("first", "second"):
        write(project, BILL.format(name))
        states.append(contents(project))
        backup(project.settings, folder)
    change_a_byte(next(folder.glob("data/main/second/*")))
    with pytest.raises(LakeError, match=r"has changed since it was written\. Try --previous"):
        restored(project, folder, "refused")
    assert backup(project.settings, folder).files_copied == 1

    (folder / "catalog.duckdb").write_bytes(b"garbage" * 2000)
    with pytest.raises(LakeError, match=r"is damaged.*Try --previous"):
        restored(project, folder, "refused")
    assert "is damaged" in project.lake("backup", folder).stderr
    change_a_byte(live_files(project, "first")[0])
    with pytest.raises(LakeError, match="is whole, but the lake has 1 damaged file"):
        backup(project.settings, folder)
    assert contents(restored(project, folder, "previous", previous=True)) == states[0]
    restore(project.settings, folder, replace=True)
    assert (contents(project), failures(project)) == (states[1], "")


@pytest.mark.parametrize("place", ["storage", "postgres", "both"])
def test_a_restore_with_another_home_does_not_take_prod(project, postgres, tmp_path, place):
    settings = postgres.new_database() if place != "storage" else {}
    settings |= {"LAKE_STORAGE": str(tmp_path / "files")} if place != "postgres" else {}
    project.write(".env", "".join(f"{name}={value}\n" for name, value in settings.items()))
    write(project, "create table t as select 1 as a")
    backup(project.settings, tmp_path / "b")
    write(project, "insert into t values (2)", "Tuesday's rows")

    for number, flags in enumerate([[], ["--replace"]]):
        home = {"LAKE_HOME": str(tmp_path / f"home {number}")}
        told = project.lake("restore", tmp_path / "b", *flags, env=home, ok=False).stderr
        assert "--into FOLDER" in told and "change LAKE_HOME" not in told
    drill = project.lake("restore", tmp_path / "b", "--into", tmp_path / "a drill")
    assert "read in full" in drill.stdout
    command = drill.stderr.partition("To query the copy: ")[2].splitlines()[0]
    rows = subprocess.check_output(f"{command} --format csv 'from t'", shell=True, cwd=project.root)
    assert rows.split() == [b"a", b"1"]
    write(project, "insert into t values (3)")
    assert project.value("select sum(a) from t") == 6

    told = project.lake("restore", tmp_path / "b", "--replace").stderr
    assert "2 snapshots that the backup lacks" in told and "Tuesday's rows" in told
    assert project.settings.prod.data_path in told


@pytest.mark.parametrize("storage", [".lake/data", "files"])
def test_git_clean_spares_the_lake_and_git_add_leaves_it_out(project, storage):
    def git(*args):
        return subprocess.check_output(["git", *args], cwd=project.root, text=True)

    project.env["LAKE_STORAGE"] = storage
    git("init", "-q")
    write(project, "create table t as select 1 as a")
    git("add", "-A")
    assert "prod" not in git("ls-files")
    git("clean", "-fdx")
    write(project, "insert into t values (2)")
    git("add", "-A")
    assert (project.value("select sum(a) from t"), failures(project)) == (3, "")
