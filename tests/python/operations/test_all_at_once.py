"""Every kind of command at the same time, with kills, beside a reader.

The lake carries its own proof. Its ledger says which days were loaded, and `main.edits` which
edits were made, and from those two `expected` works out every row. A read that mixed two snapshots,
or saw half a commit, would not agree with it.
"""

import os
import random
import re
import signal
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext

import mishaps
import pytest
from lake_states import failures, write
from mishaps import COMMIT, FILE_DELETION, WRITE, Impatient, Kill

from lake.ducklake import tears
from lake.ducklake.catalog_copy import Tables
from lake.ducklake.catalogs import catalog_of
from lake.ducklake.locks import writer_turn
from lake.loading import load
from lake.upkeep.restore import restore
from support import Project

SEEDS = int(os.environ.get("PROPERTY_SEEDS", "1"))
ROUNDS = int(os.environ.get("PROPERTY_ROUNDS", "2"))
TABLES = ("sales", "payments")
# What a command may answer when another one is in its way.
IN_THE_WAY = "has expired|may remain|serves one process at a time"


def set_up(project):
    landing = {
        "config": {"meta": {"landing": {"mode": "merge", "key": ["id"]}}},
        "columns": [{"name": name, "data_type": "integer"} for name in ("id", "day")],
    }
    tables = [{"name": name, **landing} for name in TABLES]
    sources = [
        {"name": "s", "database": "datalake", "schema": "landing_s", "tables": tables},
        {
            "name": "by_hand",
            "database": "datalake",
            "schema": "main",
            "tables": [{"name": "edits"}],
        },
    ]
    project.write("models/_sources.yml", {"sources": sources})
    for name in TABLES:
        project.write(
            f"models/marts/{name}.sql", f"select id, day from {{{{ source('s', '{name}') }}}}"
        )
    project.write("models/marts/edits.sql", "select n from {{ source('by_hand', 'edits') }}")
    load(project.settings, deliver(project, 1))
    write(project, "create table edits (n integer)")
    project.lake("build", "--target", "prod")


def ids(day):
    """Half of them correct the day before, and one corrects the first day's file again."""
    return [day, *range(1000 + day * 10, 1020 + day * 10)] if day > 1 else range(1030)


def deliver(project, day):
    rows = "".join(f"{id_},{day}\n" for id_ in ids(day))
    return [project.write(f"in/{name}_{day}.csv", f"id,day\n{rows}") for name in TABLES]


def edit(n):
    changes = (
        f"insert into landing_s.{name} (id, day) values (-{n}, 0); "
        f"delete from landing_s.{name} where id = 2 - {n} and id < 0"
        for name in TABLES
    )
    return f"insert into main.edits values ({n}); {'; '.join(changes)}"


def expected(days, edits):
    rows = {id_: day for day in sorted(days) for id_ in ids(day)}
    return sorted([*rows.items(), *((-n, 0) for n in edits if n + 2 not in edits)])


def read(con):
    """Checks what the open transaction sees. Returns its snapshot, and a summary of its rows."""

    def column(query):
        return {value for (value,) in con.execute(query).fetchall()}

    loaded = column(r"select regexp_extract(path, '(\d+)\.csv', 1)::int from _lake.ledger")
    built = column("select day from marts.sales where day > 0")
    state = {
        "landing_s": (loaded, column("from main.edits")),
        "marts": (built, column("from marts.edits")),
    }
    for schema, (days, edits) in state.items():
        for name in TABLES:
            rows = con.execute(f"select id, day from {schema}.{name} order by all").fetchall()
            assert rows == expected(days, edits), f"{schema}.{name}"
    [snapshot] = column("from current_snapshot()")
    return snapshot, state


def read_until_done(project, running, seen):
    catalog = catalog_of(project.settings)
    alone = catalog.readers_block_writers
    is_done = False
    while not is_done:
        is_done = not wait(running, timeout=0.5).not_done
        turn = writer_turn(project.settings, catalog.lake) if alone else nullcontext()
        with turn, project.attached() as con:
            con.execute("begin")
            snapshot, state = first = read(con)
            if not (alone or is_done):
                wait([each for each in running if not each.done()], None, "FIRST_COMPLETED")
                assert read(con) == first
        assert seen.setdefault(snapshot, state) == state
        if alone:  # A command that is still starting would fail beside another read.
            wait(running)


def rehearse(project, backup, folder, day, seen):
    drill = Project(project.root, {"LAKE_HOME": str(folder)})
    restore(drill.settings, backup)
    with drill.attached() as con:
        assert tears.examine(con, Tables.of(drill.settings.prod)) == tears.Tears(False, [])
        snapshot, state = read(con)
    assert seen.setdefault(snapshot, state) == state
    for later in (day + 1, day + 2):
        load(drill.settings, deliver(project, later))
    with drill.attached() as con:
        assert read(con)[1]["landing_s"][0] == state["landing_s"][0] | {day + 1, day + 2}


def random_kill(choose):
    step, nth = choose.choice([(WRITE, 3), (WRITE, 12), (COMMIT, 1), (FILE_DELETION, 3), ("", 60)])
    return Kill(step, choose.randint(1, nth), choose.choice([0, choose.uniform(0, 0.02)]))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_read_and_every_backup_is_a_committed_snapshot(
    any_catalog, seed, tmp_path, record_property
):
    project, backup, seen, kills = any_catalog, tmp_path / "backup", {}, 0
    choose = random.Random(f"{seed} {project.settings.catalog}")
    set_up(project)
    read_until_done(project, [], seen)
    for day in range(2, ROUNDS + 2):
        commands = [
            ["load", *deliver(project, day)],
            ["build", "--target", "prod"],
            ["sql", "--write", edit(day)],
            ["rollback", choose.choice(sorted(seen)[-4:]), "--yes"],
            ["maintain", "--keep-days", choose.choice([0, 30, 30])],
            ["backup", backup],
        ]
        choose.shuffle(commands)
        is_last = day == ROUNDS + 1
        with ThreadPoolExecutor(len(commands)) as pool:
            running = {}
            for args in commands:
                spared = choose.random() < 0.15 or (is_last and args[0] == "backup")
                mishap = Impatient(None if spared else random_kill(choose))
                running[pool.submit(mishaps.run, project, mishap, *args)] = args
            read_until_done(project, list(running), seen)
        for finished, args in running.items():
            code, output = finished.result()
            assert code in (0, -signal.SIGKILL) or re.search(IN_THE_WAY, output), (args, output)
            assert "Traceback" not in output, output
            kills += code == -signal.SIGKILL
        if is_last and not (backup / "catalog.duckdb").exists():
            project.lake("backup", backup)
        if (backup / "catalog.duckdb").exists() and (is_last or choose.random() < 0.3):
            rehearse(project, backup, tmp_path / f"drill {day}", day, seen)
    load(project.settings, deliver(project, ROUNDS + 2))
    read_until_done(project, [], seen)
    assert ROUNDS + 2 in seen[max(seen)]["landing_s"][0]
    assert kills or catalog_of(project.settings).readers_block_writers
    assert failures(project) == ""
    record_property("kills", kills)
