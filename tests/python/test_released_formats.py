"""A lake, a sandbox and a backup that an earlier release wrote open whole, and go on working.

Each archive in `released/` was written by `make_archive.sh` with the release that it is named for.
Never write one again, and never delete one.
"""

import json
import shutil
import tarfile
from decimal import Decimal
from pathlib import Path

import pytest

from support import Project

ARCHIVES = sorted(Path(__file__).with_name("released").glob("*.tar.xz"))
FIRST_BUILD, LAST_BUILD = 3, 6  # snapshots
MEMBERS = [("a", Decimal("3.75")), ("b", Decimal("4.00")), ("c", Decimal("8.00"))]


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name)
def released(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return Project(tmp_path)


def members(project):
    return project.rows("from marts.members order by all")


def assert_whole(project):
    assert members(project) == MEMBERS
    assert project.rows("select id from landing_club.visits order by 1") == [(1,), (2,), (3,), (4,)]
    assert project.rows("select note from landing_club.notes order by 1") == [
        ("busy",),
        ("opened",),
    ]
    assert project.rows("select seats from snapshots.room_history order by 1") == [(20,), (25,)]
    assert project.rows("from seeds.plans") == [("basic", 5)]
    assert project.value("select count(*) from _lake.rejects") == 1
    assert (
        project.value(f"select sum(paid) from marts.members at (version => {FIRST_BUILD})") == 16.5
    )
    history = json.loads(project.lake("history", "--format", "json").stdout)
    kinds = ["create", "load", "build", "load", "erase", "build"]
    assert [entry["kind"] for entry in reversed(history)][: len(kinds)] == kinds
    project.lake("check")


def take_another_day(project):
    before = project.snapshot()
    assert "Nothing new" in project.lake("load", "files").output
    assert project.snapshot() == before
    project.write("files/visits_2026-03-03.csv", "id,member,paid\n3,b,4.50\n6,d,1.00\n")
    project.write("files/notes_2026-03-03.csv", "note\nquiet\n")
    project.lake("load", "files")
    project.lake("build", "--target", "prod")
    assert members(project) == [MEMBERS[0], ("b", 4.5), MEMBERS[2], ("d", 1)]
    assert project.value("select count(*) from landing_club.notes") == 3


def test_the_lake_and_the_sandbox_open_take_a_day_and_roll_back(released):
    assert_whole(released)
    in_sandbox = "from sandbox.dev_tester.members order by all"
    assert released.rows(in_sandbox, "dev") == MEMBERS

    take_another_day(released)
    released.lake("build")
    assert released.rows(in_sandbox, "dev") == members(released)

    released.lake("rollback", LAST_BUILD, "--yes")
    assert_whole(released)
    released.lake("backup", "backup")  # It adds to the backup that the release began.


def test_the_backup_restores_and_takes_a_day(released):
    shutil.rmtree(released.root / ".lake")
    released.lake("restore", "backup")
    assert_whole(released)
    take_another_day(released)
