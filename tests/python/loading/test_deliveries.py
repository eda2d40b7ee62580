"""However files arrive, and are moved, edited or sent again, older data never replaces newer."""

import os
import random
from collections import Counter

import pytest
from load_kit import SIMPLE, counts, declaration, declare, declare_tables, deliver, landed, refusal

from lake.loading import landing_tables, load
from lake.loading.erase import erase
from lake.loading.files.file import File
from lake.loading.files.labels import label_of
from lake.loading.formats import opening
from lake.loading.select.matching import match_files

HEAD = "id,name\n"
FEED = {"id": "integer", "name": "varchar", "seq": "integer"}
FEEDS = {
    "merge": {},
    "deletions": {"delete_when": "name = 'gone'"},
    "change log": {"delete_when": "name = 'gone'", "order_by": "seq"},
    "snapshots": {"mode": "replace"},
    "periods": {"mode": "replace", "replace_by": ["id"]},
    "new rows": {"mode": "append"},
}


def expected(feed, days):
    """The table, worked out from all the files in the order of their dates."""
    rows = [row for day in sorted(days) for row in days[day]]
    if feed == "snapshots":
        return days[max(days)]
    if feed == "periods":
        last = {row[0]: day for day in sorted(days) for row in days[day]}
        return [row for day in days for row in days[day] if last[row[0]] == day]
    if feed == "new rows":
        return rows
    rows = sorted(rows, key=lambda row: row[2]) if feed == "change log" else rows
    newest = {row[0]: row for row in rows}.values()
    return [row for row in newest if feed == "merge" or row[1] != "gone"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("PROPERTY_SEEDS", 1))))
def test_shuffled_arrivals_give_the_table_of_ordered_ones(project, seed):
    rng, feeds = (
        random.Random(seed),
        {f"t{at}": feed for at, feed in zip("abcdef", FEEDS, strict=True)},
    )
    declare_tables(project, *(declaration(FEED, t, **FEEDS[feed]) for t, feed in feeds.items()))
    spelling = rng.choice(["2026-03-{:02}", "{:02}-03-2026", "202603{:02}", "{} Mar 2026"])
    sent, paths, waiting = {table: {} for table in feeds}, {}, rng.sample(range(1, 28), 10)

    def some_rows(feed):
        # Few values, so that files often repeat what the table has, or return to what it had.
        ids = (
            rng.choices(range(6), k=4)
            if feed in ("periods", "new rows")
            else rng.sample(range(6), 4)
        )
        rows = [
            (id, rng.choice(["a", "b", "gone"]), rng.randrange(3) * (feed == "change log"))
            for id in ids
        ]
        return [*rows, (ids[0], "b", 3 + rng.randrange(2))] if feed == "change log" else rows

    def write(table, day):
        lines = "".join(",".join(map(str, row)) + "\n" for row in sent[table][day])
        return project.write(paths[table, day], "id,name,seq\n" + lines)

    while waiting:
        days, waiting = waiting[: (size := rng.randint(1, 3))], waiting[size:]
        for table, feed in feeds.items():
            if sent[table]:
                day, event = rng.choice([*sent[table]]), rng.choice(["move", "copy", "edit"])
                path = project.root / paths[table, day]
                if event == "move":
                    paths[table, day] = f"in/moved_{len(waiting)}/{path.name}"
                    os.renames(path, project.root / paths[table, day])
                elif event == "copy":
                    project.write(f"in/{path.stem} ({len(waiting)}).csv", path.read_bytes())
                elif feed != "change log":
                    sent[table][day][0] = (sent[table][day][0][0], f"edit {len(waiting)}", 0)
                    write(table, day)
            for day in days:
                paths[table, day] = f"in/{table}_{spelling.format(day)}.csv"
                sent[table][day] = some_rows(feed)
                write(table, day)
        load(project.settings, [project.root / "in"])
        for table, feed in feeds.items():
            found = project.rows(f"select id, name, seq from landing_s.{table}")
            assert Counter(found) == Counter(expected(feed, sent[table])), feed
    assert load(project.settings, [project.root / "in"]).snapshot is None


@pytest.mark.parametrize(
    ("path", "date"),
    [
        ("t_2026-03-04.csv", "2026-03-04~"),
        ("t20260304T093000Z.csv", "2026-03-04T093000~"),
        ("t 4.3.2026 (2).csv", "2026-03-04~"),
        ("t_March 4th, 2026.csv", "2026-03-04~"),
        ("t_2026-02-01_to_2026-03-04.csv", "2026-03-04~"),
        ("t_1772618400000.csv", "2026-03-04T100000~"),
        ("t_2026-Q1.csv", "2026-03~"),
        ("t_2026-W10.csv", "2026-03-08~"),
        ("year=2026/month=3/day=4/t.csv", "2026-03-04~"),
        ("in/2026-04-02/t_feb_2026.csv", "2026-02~2026-04-02~"),
        ("project-2024/t_17.csv", ""),
        ("t_3f2026ab.csv", ""),
    ],
)
def test_the_date_in_a_path(path, date):
    assert label_of(path, "t").date(0) == date


def test_dates_that_can_be_ordered_two_ways_need_a_setting(project):
    files = {"t_01-03-2026.csv": HEAD + "1,march\n", "t_02-02-2026.csv": HEAD + "1,february\n"}
    declare(project)
    assert "`file_date_order`" in refusal(deliver, project, files)
    declare(project, file_date_order="dmy")
    deliver(project, files)
    assert landed(project) == [(1, "march")]


def test_undated_files_rank_by_arrival_and_keep_their_rank_when_edited(project):
    declare(project)
    deliver(project, {"t_2.csv": HEAD + "1,first\n2,b\n"})
    deliver(project, {"t_1.csv": HEAD + "1,second\n"})
    edit = {"t_2.csv": HEAD + "1,first\n2,B\n"}
    assert "`changed_file: new_delivery`" in deliver(project, edit).notices[0]
    assert landed(project) == [(1, "second"), (2, "B")]
    declare(project, changed_file="new_delivery")
    deliver(project, {"t_2.csv": HEAD + "1,third\n"})
    deliver(project, {"t_3.csv": HEAD + "1,second\n"})  # the bytes of t_1.csv
    assert landed(project) == [(1, "second"), (2, "B")]
    assert "counts as newer" in deliver(project, {"t_2026-03-01.csv": HEAD + "1,z\n"}).notices[0]


@pytest.mark.parametrize("large", [0, 2**30], ids=["large", "small"])
def test_an_erased_key_returns_only_in_a_newer_file(project, monkeypatch, large):
    monkeypatch.setattr(opening, "LARGE_BYTES", large)
    declare(project)
    deliver(project, {"t_2026-03-02.csv": HEAD + "1,a\n"})
    erase(project.settings, "t", ["1"])
    deliver(project, {"t_2026-03-01.csv": HEAD + "1,late\n2,b\n"})
    deliver(project, {"t_2026-03-02.csv": HEAD + "1,edited\n"})
    assert landed(project) == [(2, "b")]
    deliver(project, {"t_2026-03-03.csv": HEAD + "1,back\n"})
    assert landed(project) == [(1, "back"), (2, "b")]


def test_a_late_snapshot_is_skipped_unless_it_is_forced(project):
    declare(project, mode="replace")
    deliver(project, {"2026-03-02/t.csv": HEAD + "1,new\n"})
    late = {"2026-03-01/t.csv": HEAD + "1,old\n"}
    assert "holds the newer 2026-03-02/t.csv" in str(deliver(project, late).tables[0].skipped)
    assert landed(project) == [(1, "new")]
    deliver(project, late, force=True)
    assert landed(project) == [(1, "old")]


def test_a_rotated_file_lands_only_its_new_rows(any_catalog):
    project = any_catalog
    declare(project, mode="append")
    deliver(project, {"in/t.csv": HEAD + "1,a\n", "in/t_2026-02-28.csv": HEAD})
    for day, more, fresh in (("01", "2,a\n", "3,a\n"), ("02", "", "4,a\n")):
        current = project.root / "in/t.csv"
        with current.open("a") as stream:
            stream.write(more)
        current.rename(project.root / f"in/t_2026-03-{day}.csv")
        project.write("in/t.csv", HEAD + fresh)
        load(project.settings, [project.root / "in"])
    assert landed(project, "id") == [(1,), (2,), (3,), (4,)]
    (project.root / "in/t_2026-03-01.csv").rename(project.root / "in/t_7.csv")
    assert not load(project.settings, [project.root / "in"]).tables[0].landed


def test_latest_beside_its_dated_twin_lands_once(project):
    declare(project, mode="append")
    for day in "12":
        rows = f"{HEAD}{day},a\n"
        deliver(project, {"t.csv": rows, f"t_2026-03-0{day}.csv": rows})
    assert landed(project, "id") == [(1,), (2,)]


def test_an_undated_file_with_other_rows_needs_a_setting(project):
    declare(project, mode="append")
    deliver(project, {"t.csv": HEAD + "1,a\n2,b\n3,un"})
    deliver(project, {"t.csv": HEAD + "1,a\n2,b\n3,unfinished\n"})
    assert counts(deliver(project, {"t.csv": HEAD + "1,a\n3,unfinished\n"}))["removed"] == 1
    assert "`changed_file: new_delivery`" in refusal(deliver, project, {"t.csv": HEAD + "4,d\n"})
    declare(project, mode="append", changed_file="new_delivery")
    deliver(project, {"t.csv": HEAD + "4,d\n"})
    assert landed(project) == [(1, "a"), (3, "unfinished"), (4, "d")]


def test_a_second_download_corrects_the_first_but_a_sibling_does_not(project):
    declare(project, mode="append")
    files = {"north/t_1.csv": "1,a\n2,b\n", "north/t_1 (1).csv": "1,a\n2,B\n"}
    deliver(project, {name: HEAD + rows for name, rows in files.items()})
    deliver(project, {"south/t_1.csv": HEAD + "1,a\n3,c\n"})
    assert landed(project) == [(1, "a"), (1, "a"), (2, "B"), (3, "c")]


def test_a_snapshot_that_is_cut_short_is_refused_unless_forced(project):
    declare(project, mode="replace")
    whole, short = (HEAD + "".join(f"{n},a\n" for n in range(size)) for size in (100, 49))
    assert "from 100 rows to 49" in refusal(deliver, project, {"t_1.csv": whole, "t_2.csv": short})
    deliver(project, {"t_1.csv": whole})
    assert "--force" in refusal(deliver, project, {"t_2.csv": short}, dry_run=True)
    deliver(project, {"t_2.csv": short}, force=True)
    assert "from 49 rows to 0" in refusal(deliver, project, {"t_3.csv": HEAD})


@pytest.mark.parametrize(
    ("names", "is_taken"),
    [
        (["t", "T 2026-03 (1)", "2026-03-04_t", "t_part_7", "Copy of t", "t_4th_May_2026"], True),
        (
            ["t_20260304T0930Z", "t_q1_2026", "t_1772618400.12_ab34cd56ef", "t - Copy", "t_may"],
            True,
        ),
        (["t_stats", "t_days_2026", "t_page", "t_b2b", "t_2026_old", "tt", "old_t"], False),
    ],
)
def test_the_names_that_a_table_takes(project, names, is_taken):
    declare(project)
    files = [File(f"/{name}.csv", f"{name}.csv", 0, "") for name in names]
    assert match_files(landing_tables(project.root), files)[1] == ([] if is_taken else files)


def test_a_name_with_more_words_needs_a_files_pattern(project):
    files = {"t.csv": HEAD + "1,a\n", "t_refunds.csv": HEAD + "1,b\n"}
    declare(project)
    assert "set `files:" in refusal(deliver, project, files)
    declare(project, files=["t*"])
    deliver(project, files)
    assert landed(project) == [(1, "b")]


def test_a_later_file_cannot_change_the_currency(project):
    declare(project, SIMPLE | {"name": "decimal(9,2)"})
    deliver(project, {"t_1.csv": HEAD + "1,$5.00\n"})
    assert 'earlier file\'s was in "$"' in refusal(deliver, project, {"t_2.csv": HEAD + "2,¥500\n"})


def test_a_change_log_needs_an_order_and_a_condition_that_runs(project):
    declare(project, FEED, order_by="seq", delete_when="op = 'D'")
    head = "id,name,seq\n"
    assert "different values" in refusal(deliver, project, {"t.csv": head + "1,a,1\n1,b,1\n"})
    assert "value is empty" in refusal(deliver, project, {"t.csv": head + "1,a,\n"})
    assert "`delete_when`" in refusal(deliver, project, {"t.csv": head + "1,a,1\n"})


def as_first_release(project):
    with project.attached(writable=True) as con:
        con.execute("""
            alter table _lake.ledger drop column delivery;
            alter table _lake.ledger drop column currencies;
            drop table if exists _lake.key_marks""")


def test_a_late_file_yields_to_a_row_that_was_repeated_before_there_were_marks(project):
    declare(project)
    deliver(project, {f"t_2026-03-0{day}.csv": HEAD + "1,a\n" for day in (1, 3)})
    as_first_release(project)
    deliver(project, {"t_2026-03-02.csv": HEAD + "1,b\n2,b\n"})
    assert landed(project) == [(1, "a"), (2, "b")]


def test_a_ledger_without_delivery_numbers_needs_no_reload(project):
    """Release 0.1.0 wrote such ledgers, and skipped t_3.csv for its repeated bytes."""
    declare(project)
    files = {f"t_{n}.csv": f"{HEAD}1,{name}\n" for n, name in enumerate("abac", 1)}
    deliver(project, {name: rows for name, rows in files.items() if name != "t_3.csv"})
    as_first_release(project)
    assert deliver(project, files).snapshot is None
    deliver(project, files | {"t_2.csv": HEAD + "1,edited\n2,b\n"})
    assert (
        deliver(project, {"t_3.csv": files["t_3.csv"], "t_4.csv": files["t_4.csv"]}).snapshot
        is None
    )
    assert landed(project) == [(1, "c"), (2, "b")]
