"""Whatever stops a command, the lake is as before it or as after it, and a rerun finishes it."""

import os
import random
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import mishaps
import pytest
from lake_states import contents, failures, stored, write
from mishaps import COMMIT, FILE_DELETION, WRITE, Kill, NoRoom

from lake.ducklake.connection import open_lakes
from lake.loading import load

SEEDS = int(os.environ.get("PROPERTY_SEEDS", "1"))
ROWS = 3000
TABLES = ("sales", "payments")
COLUMNS = {"id": "integer", "day": "integer", "note": "varchar"}
LANDING = {
    "config": {"meta": {"landing": {"mode": "merge", "key": ["id"]}}},
    "columns": [{"name": name, "data_type": kind} for name, kind in COLUMNS.items()],
}
# A day's files give both tables the same rows, so any part of a change makes two of these differ.
SUMS = "select " + ", ".join(
    f"(select sum(id * day) from datalake.{table})"
    for table in ("landing_s.sales", "landing_s.payments", "marts.sales", "marts.payments")
)


def set_up(project):
    tables = [{"name": name, **LANDING} for name in TABLES]
    source = {"name": "s", "database": "datalake", "schema": "landing_s", "tables": tables}
    project.write("models/_sources.yml", {"sources": [source]})
    for name in TABLES:
        query = f"select id, day, note from {{{{ source('s', '{name}') }}}}"
        project.write(f"models/marts/{name}.sql", query)
    load(project.settings, [deliver(project, 1)])
    project.lake("build", "--target", "prod")


def ids(day):
    """Half of them correct the day before."""
    return range(day * ROWS // 2, day * ROWS // 2 + ROWS)


def deliver(project, day):
    notes = random.Random(day)
    rows = "".join(f"{id_},{day},{notes.randbytes(40).hex()}\n" for id_ in ids(day))
    for name in TABLES:
        project.write(f"in/{name}_{day}.csv", f"id,day,note\n{rows}")
    return project.root / "in"


def total(last_day):
    latest = {id_: day for day in range(1, last_day + 1) for id_ in ids(day)}
    return sum(id_ * day for id_, day in latest.items())


def sums(landed, built):
    return (total(landed), total(landed), total(built), total(built))


@contextmanager
def reading_throughout(project):
    """Yields the set of all that a reader sees. A duckdb catalog admits none beside a writer."""
    seen, done = set(), threading.Event()

    def read():
        with open_lakes(project.settings) as con:
            while not done.wait(0.1):
                seen.update(con.execute(SUMS).fetchall())

    with ThreadPoolExecutor() as pool:
        reader = pool.submit(read if project.settings.catalog != "duckdb" else done.wait)
        try:
            yield seen
        finally:
            done.set()
        reader.result()


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_command_killed_or_out_of_room_leaves_all_of_its_change_or_none(any_catalog, seed):
    project, catalog = any_catalog, any_catalog.settings.catalog
    choose = random.Random(f"{seed} {catalog}")
    set_up(project)
    first, deaths = project.snapshot(), 0
    steps = [
        (["load", deliver(project, 2)], COMMIT, sums(2, 1)),
        (["build", "--target", "prod"], COMMIT, sums(2, 2)),
        (["rollback", first, "--yes"], COMMIT, sums(1, 1)),
        (["maintain", "--keep-days", 0], choose.choice([COMMIT, FILE_DELETION]), sums(1, 1)),
    ]
    with reading_throughout(project) as seen:
        for args, last_step, expected in steps:
            before, meanwhile = contents(project), []
            kills = [
                Kill(WRITE, choose.randint(1, 10), choose.choice([0, choose.uniform(0, 0.01)])),
                Kill(last_step, 1, choose.uniform(0, 0.03)),
            ]
            if catalog == "sqlite":
                code, output = mishaps.run(project, NoRoom(50_000), *args)
                assert code == 1 and re.search("File too large|disk I/O error", output), output
                assert "Traceback" not in output
                assert contents(project) == before
            for kill in kills if SEEDS > 1 else [choose.choice(kills)]:
                code, output = mishaps.run(project, kill, *args)
                assert code in (0, -signal.SIGKILL), output
                deaths += code != 0
                meanwhile.append(contents(project))
            project.lake(*args)
            assert project.rows(SUMS) == [expected]
            after = contents(project)
            assert all(state in (before, after) for state in meanwhile), args
    assert deaths >= 2
    assert seen <= {expected for *_, expected in steps}
    assert seen or catalog == "duckdb"
    assert failures(project) == ""


def test_maintain_makes_room_on_a_full_disk(project):
    rows = "select md5(range::text) as a from range(20000)"
    write(project, f"create table t as {rows}; insert into t {rows}")
    needed = stored(project)
    write(project, f"create table gone as {rows}")
    write(project, "drop table gone")
    full = NoRoom(200_000)
    assert mishaps.run(project, full, "sql", "--write", f"insert into t {rows}")[0] == 1
    left = stored(project) - needed
    assert len(left) == 2
    code, output = mishaps.run(project, full, "maintain", "--keep-days", 0)
    assert code == 1 and "File too large" in output  # Its compaction needs room too.
    assert stored(project) >= needed and not stored(project) & left
