"""A reader keeps its snapshot, and a backup that once did not is recognised."""

import duckdb
import mishaps
import pytest
from lake_states import change, contents, failures, write

from lake.ducklake import inventory, tears
from lake.ducklake.catalog_copy import Tables
from lake.ducklake.catalogs.embedded import SQLiteCatalog
from lake.errors import LakeError
from lake.history import deltas
from lake.history.diff import Options, diff_snapshots
from lake.history.rollback import rollback
from lake.query.connect import reader
from lake.upkeep import backup_folder
from lake.upkeep.backup import backup
from lake.upkeep.check import check_lake
from lake.upkeep.maintain import maintain
from lake.upkeep.restore import restore
from support import Project

# Each of these leaves another kind of tear when it lands in the middle of a copy.
ENDS_A_FILE = "delete from whole; alter table t drop column spare; drop view v"
LENGTHENS_A_DELETE_FILE = "delete from t where id = 2"
LOSES_A_DELETE_FILE = "delete from u where id = 2"


def fill(project):
    write(
        project,
        """
        create table t as select range as id, 0 as spare from range(100);
        create table u as from t; create table whole as select 1 as id; create view v as from whole
        """,
    )
    write(project, "delete from u where id = 1")
    write(project, "update t set id = -1 where id = 1")


@pytest.mark.parametrize("catalog", ["sqlite", "postgres"])
def test_a_reader_keeps_its_snapshot_or_gets_an_error(project, catalog, request):
    if catalog == "postgres":
        project.env |= request.getfixturevalue("postgres").new_database()
    fill(project)
    query = "select count(*), sum(id) from t"
    with reader(project.settings) as con, reader(project.settings, at=project.snapshot()) as past:
        con.begin()
        before = con.execute(query).fetchall()
        change(project, "delete from t where id > 50; delete from whole")
        assert past.execute(query).fetchall() == before
        code, output = mishaps.run(project, mishaps.Impatient(), "maintain", "--keep-days", 0)
        assert code == 1 and "has a transaction open" in output
        assert con.execute(query).fetchall() == before
        assert con.execute("from whole").fetchall() == [(1,)]
        with pytest.raises(duckdb.Error, match="No snapshot found"):
            past.execute(query)


def back_up_during(project, sql, folder, monkeypatch, *, as_released):
    """The statements commit once the backup has begun to copy the catalog."""
    name, pending = Tables.sql, [sql]

    def commit_first(tables, table):
        if table == "column" and pending:
            change(project, pending.pop())
        return name(tables, table)

    with monkeypatch.context() as patch:
        patch.setattr(Tables, "sql", commit_first)
        if as_released:
            patch.setattr(SQLiteCatalog, "duckdb_options", {})
            patch.setattr(backup_folder, "_STATE_VERSION", 1)
        backup(project.settings, folder)
    return Project(project.root, {"LAKE_HOME": str(folder.with_name("restored"))})


def go_on(project):
    for n in range(2):
        write(project, f"create table later_{n} as select 1 as a union all select 2")
        write(project, f"delete from later_{n} where a = 1")
    return {name: each for name, each in contents(project).items() if "later" not in name}


def restore_as_released(project, folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tears, "examine", lambda *_: tears.Tears(False, []))
        restore(project.settings, folder)


def test_a_commit_during_a_backup_is_left_out_of_it(project, tmp_path, monkeypatch):
    fill(project)
    before, sql = contents(project), f"{LOSES_A_DELETE_FILE}; {ENDS_A_FILE}"
    restored = back_up_during(project, sql, tmp_path / "b", monkeypatch, as_released=False)
    restore_as_released(restored, tmp_path / "b", monkeypatch)
    assert go_on(restored) == before


@pytest.mark.parametrize("by", ["restore", "check"])
def test_a_torn_backup_is_repaired(project, tmp_path, monkeypatch, by):
    fill(project)
    before, sql = contents(project), f"{LENGTHENS_A_DELETE_FILE}; {ENDS_A_FILE}"
    restored = back_up_during(project, sql, tmp_path / "b", monkeypatch, as_released=True)
    if by == "restore":
        restore(restored.settings, tmp_path / "b")
    else:
        restore_as_released(restored, tmp_path / "b", monkeypatch)
        assert "repaired" in list(check_lake(restored.settings, restored.settings.prod))[-1].detail
    assert go_on(restored) == before
    assert failures(restored) == ""


def test_a_lake_that_went_on_past_a_tear_is_recognised(project, tmp_path, monkeypatch):
    fill(project)
    restored = back_up_during(project, ENDS_A_FILE, tmp_path / "b", monkeypatch, as_released=True)
    restore_as_released(restored, tmp_path / "b", monkeypatch)
    write(restored, "create table later (a int)")
    assert restored.rows("from whole") == []
    assert "doubled in: main.whole." in failures(restored)


def test_a_torn_backup_that_lacks_a_file_goes_only_to_a_rehearsal(project, tmp_path, monkeypatch):
    fill(project)
    folder = tmp_path / "b"
    restored = back_up_during(project, LOSES_A_DELETE_FILE, folder, monkeypatch, as_released=True)
    with pytest.raises(LakeError, match=r"mixes two snapshots.*main\.u.*--into"):
        restore(restored.settings, folder)
    done = project.lake("restore", folder, "--into", tmp_path / "drill", ok=False)
    assert "Restored snapshot" in done.stdout and "mixes two snapshots" in done.stdout


def test_files_are_found_however_their_paths_are_spelled_and_never_missed(project, monkeypatch):
    """On Windows, DuckLake's paths have backslashes and ours do not. Here it is the other way."""
    fill(project)
    last, below = project.snapshot(), inventory.below

    def rows_changed():
        diff = diff_snapshots(project.settings, "prod", last - 2, last, Options(["u"]))
        return diff.tables[0].rows.removed

    with monkeypatch.context() as patch:
        patch.setattr(inventory, "below", lambda *args: below(*args).replace("/u/", "\\u\\"))
        assert rows_changed() == 1
    scan_names = deltas.scan_names
    for wrong in (lambda *_: {}, lambda *args: dict.fromkeys(scan_names(*args), "elsewhere")):
        monkeypatch.setattr(deltas, "scan_names", wrong)
        for operation in (
            rows_changed,
            lambda: rollback(project.settings, last - 2),
            lambda: maintain(project.settings, project.settings.prod, 30),
        ):
            write(project, "delete from u where id > 10")
            with pytest.raises(LakeError, match="finds no such file"):
                operation()
