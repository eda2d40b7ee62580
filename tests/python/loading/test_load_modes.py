"""The modes, the ledger, the skip rules and rejects, on a real lake."""

import shutil

import pytest
from load_kit import (
    SIMPLE,
    counts,
    declaration,
    declare,
    declare_tables,
    deliver,
    landed,
    refusal,
)
from xxhash import xxh3_128_hexdigest

from lake.ducklake.connection import open_lakes
from lake.loading import load
from lake.loading.files.workspace import Workspace
from lake.loading.formats import opening
from lake.loading.select import ledger

HEAD = "id,name\n"


def test_one_load_is_one_snapshot_across_all_modes(any_catalog):
    project = any_catalog
    declare_tables(
        project,
        declaration(SIMPLE),
        declaration(SIMPLE, "t_list", mode="replace", key=["id"]),
        declaration(SIMPLE, "log", mode="append"),
    )
    rows = HEAD + "1,a\n2,b\n2,b\n"
    first = deliver(project, {"t.csv": rows, "t_list.csv": rows, "log.csv": rows})
    later = {"t_2.csv": HEAD + "2,B\n3,c\n", "t_list_2.csv": HEAD + "2,B\n3,c\n"}
    message = refusal(deliver, project, later | {"log_2.csv": HEAD + "x,y\n"})
    assert message.endswith("Nothing was loaded.")
    second = deliver(project, later | {"log_2.csv": HEAD + "1,a\n", "other.csv": HEAD})
    assert second.snapshot == first.snapshot + 1
    assert second.unmatched == ["other.csv"]
    assert load(project.settings, [project.root / "*.csv"]).snapshot is None
    with open_lakes(project.settings) as con:

        def rows_of(query):
            return con.execute(f"use datalake; {query} order by all").fetchall()

        assert rows_of("select id, name, _file, _load_id::text from landing_s.t") == [
            (1, "a", "t.csv", first.load_id),
            (2, "B", "t_2.csv", second.load_id),
            (3, "c", "t_2.csv", second.load_id),
        ]
        assert rows_of("select id, name from landing_s.t_list") == [(2, "B"), (3, "c")]
        assert rows_of("select id from landing_s.log") == [(1,), (1,), (2,), (2,)]
        assert rows_of("""select path, rows_read, rows_added, rows_changed, rows_unchanged,
            rows_removed from _lake.ledger""") == [
            ("log.csv", 3, 3, 0, 0, 0),
            ("log_2.csv", 1, 1, 0, 0, 0),
            ("t.csv", 3, 2, 0, 1, 0),
            ("t_2.csv", 2, 1, 1, 0, 0),
            ("t_list.csv", 3, 2, 0, 1, 0),
            ("t_list_2.csv", 2, 1, 1, 0, 1),
        ]
        assert rows_of("select file_hash from _lake.ledger where path = 't.csv'") == [
            (xxh3_128_hexdigest(rows.encode()),)
        ]


def test_a_refused_first_load_or_a_dry_run_makes_no_lake(project):
    declare(project)
    refusal(deliver, project, {"t.csv": HEAD + "x,a\n"})
    assert counts(deliver(project, {"t.csv": HEAD + "1,a\n"}, dry_run=True))["added"] == 1
    assert not project.settings.prod.catalog_file.exists()


def test_a_dry_run_counts_as_the_load_would(project):
    declare(project)
    snapshot = deliver(project, {"t.csv": HEAD + "1,a\n2,b\n"}).snapshot
    later = {"t_2.csv": "id,name,more\n1,a,\n2,B,\n3,c,x\n"}
    preview, real = deliver(project, later, dry_run=True), deliver(project, later)
    assert counts(preview) == counts(real) == {"read": 3, "added": 1, "changed": 1, "unchanged": 1}
    assert real.snapshot == snapshot + 1


def test_a_folder_lands_in_the_order_of_its_numbers(project):
    declare(project)
    for number in (10, 9, 2):
        project.write(f"in/t-{number}.csv", f"{HEAD}1,v{number}\n")
    project.write("in/.t-11.csv", HEAD + "1,hidden\n")
    load(project.settings, [project.root / "in"])
    assert landed(project) == [(1, "v10")]


def test_skip_rules(project):
    declare(project)
    old, new = HEAD + "1,old\n", HEAD + "1,new\n"
    deliver(project, {"t_1.csv": old, "t_2.csv": new})
    again = deliver(project, {"t_1.csv": old, "t_copy.csv": old})
    assert again.snapshot is None
    assert again.tables[0].skipped == {
        "t_1.csv": "already loaded",
        "t_copy.csv": "a copy of t_1.csv",
    }
    assert counts(deliver(project, {"t_2.csv": old})) == {"read": 1, "changed": 1}
    assert counts(deliver(project, {"t_2.csv": old}, force=True)) == {"read": 1, "unchanged": 1}


def test_a_replace_table_can_return_to_earlier_bytes(project):
    declare(project, mode="replace")
    old, new = HEAD + "1,a\n1,a\n", HEAD + "1,a\n2,b\n"
    deliver(project, {"t_1.csv": old, "t_2.csv": new})
    assert counts(deliver(project, {"t_3.csv": old})) == {
        "read": 2,
        "added": 1,
        "unchanged": 1,
        "removed": 1,
    }
    assert landed(project) == [(1, "a"), (1, "a")]


def test_an_append_file_that_grew_lands_only_its_new_rows(project):
    declare(project, mode="append")
    text = HEAD + '1,"a\nb"\n\nx,bad\n2,b'
    deliver(project, {"t.csv": text}, max_rejects=1)
    assert counts(deliver(project, {"t.csv": text + "\n2,b\n"})) == {"read": 1, "added": 1}
    deliver(project, {"t.csv": text + "\n2,b\n3,c\n"})
    assert landed(project) == [(1, "a\nb"), (2, "b"), (2, "b"), (3, "c")]


def test_rejects_are_kept_with_their_text_and_reason(any_catalog):
    declare(any_catalog)
    files = {"t.csv": HEAD + "1,a\n1,a\n1.5,'); --\n2,b,c\n3,c\n"}
    assert "--max-rejects 2 would" in refusal(deliver, any_catalog, files, max_rejects=1)
    report = deliver(any_catalog, files, max_rejects=2)
    assert counts(report) == {"read": 5, "added": 2, "unchanged": 1, "rejected": 2}
    assert any_catalog.rows(
        "select path, line, raw_text, reason from _lake.rejects order by 2"
    ) == [
        ("t.csv", 4, "1.5,'); --", 'column id: "1.5" is not a whole number.'),
        ("t.csv", 5, "2,b,c", '"2,b,c" has 3 fields, and the header 2.'),
    ]


def test_a_file_that_changes_while_it_is_read_does_not_land(project):
    declare(project)
    snapshot = deliver(project, {"t.csv": HEAD + "1,a\n"}).snapshot

    def rewrite(step):
        project.write("t_2.csv", HEAD + "2,B\n")

    message = refusal(deliver, project, {"t_2.csv": HEAD + "2,b\n"}, progress=rewrite)
    assert "changed while it was being read" in message
    assert project.snapshot() == snapshot


def test_nothing_new_reads_no_file_and_then_opens_no_lake(project, monkeypatch):
    project.env["LAKE_CATALOG"] = "sqlite"
    declare(project)
    deliver(project, {"t.csv": HEAD + "1,a\n"})
    paths = [project.root / "t.csv"]
    with monkeypatch.context() as patch:
        patch.delattr(Workspace, "digest")
        first = load(project.settings, paths)
        patch.delattr("lake.ducklake.connection.new_connection")
        assert load(project.settings, paths).tables == first.tables
    project.lake("sql", "--write", "drop table landing_s.t")
    assert counts(load(project.settings, paths)) == {"read": 1, "added": 1}


def test_what_is_remembered_follows_files_declarations_and_the_lake(project):
    declare(project)
    paths = [project.write("t.csv", HEAD + "1,a\n")]
    for change in (
        lambda: None,
        lambda: project.write("t.csv", HEAD + "1,b\n"),
        lambda: declare(project, SIMPLE | {"id": "bigint"}),
        lambda: [shutil.rmtree(project.root / ".lake" / each) for each in ("catalogs", "data")],
    ):
        change()
        assert load(project.settings, paths).snapshot is not None
        assert load(project.settings, paths).snapshot is None


@pytest.mark.parametrize(
    ("second", "rows"),
    [
        ("3,c\n", [(1, "a"), (2, "b"), (3, "c")]),
        ("2,B\n", [(1, "a"), (2, "B")]),
        ("3.0,c\n", [(1, "a"), (2, "b"), (3, "c")]),
    ],
    ids=["clean", "repeats a key", "unusual spelling"],
)
def test_large_first_files_go_straight_in_or_start_again(project, monkeypatch, second, rows):
    monkeypatch.setattr(opening, "LARGE_BYTES", 0)
    declare(project)
    report = deliver(project, {"t_1.csv": f"Title\n{HEAD}1,a\n2,b\n", "t_2.csv": HEAD + second})
    assert (landed(project), counts(report)["read"]) == (rows, 3)
    assert report.notices == ["t_1.csv: passed over 1 title line above the header."]


def test_a_small_file_corrects_a_large_one_in_the_same_load(any_catalog, monkeypatch):
    monkeypatch.setattr(opening, "LARGE_BYTES", 15)
    declare(any_catalog)
    deliver(any_catalog, {"t_1.csv": HEAD + "1,a\n2,b\n3,c\n", "t_2.csv": HEAD + "2,B\n"})
    assert landed(any_catalog) == [(1, "a"), (2, "B"), (3, "c")]


def test_a_conflict_deep_in_a_large_file_is_refused(project, monkeypatch):
    monkeypatch.setattr(opening, "LARGE_BYTES", 0)
    monkeypatch.setattr("lake.sql.duplicates._SMALL", 0)
    monkeypatch.setattr("lake.sql.duplicates._HASHES_PER_PASS", 8_000)
    declare(project)
    rows = "".join(f"{n},a\n" for n in range(20_000)) + "7,b\n"
    assert "line 20002" in refusal(deliver, project, {"t.csv": HEAD + rows})
    assert project.value("select count(*) from duckdb_tables() where table_name = 't'") == 0


def test_the_ledger_is_gathered_into_one_file_and_loses_nothing(project, monkeypatch):
    monkeypatch.setattr(ledger, "_MAX_DATA_FILES", 2)
    declare(project)
    for number in range(3):
        deliver(project, {f"t_{number}.csv": f"{HEAD}{number},a\n"})
    query = "select list(entry order by entry), count(distinct filename) from _lake.ledger"
    assert project.rows(query) == [([1, 2, 3], 1)]


def test_a_developer_lands_in_their_own_sandbox(any_catalog):
    declare(any_catalog)
    deliver(any_catalog, {"t.csv": HEAD + "1,prod\n"})
    deliver(any_catalog, {"t_2.csv": HEAD + "2,dev\n"}, target="dev")
    query = "select (from datalake.landing_s.t select name), name from sandbox.landing_s.t"
    assert any_catalog.rows(query, "dev") == [("prod", "dev")]


def test_the_command_reports_each_table_in_any_zone_and_locale(project):
    declare(project, {"id": "integer", "name": "varchar", "at": "timestamptz"})
    project.write("in/t.csv", "id,name,at\n1,Zoë,2025-06-01 12:00\nx,é,\n")
    project.write("in/notes.md", "")
    env = {"TZ": "Asia/Tokyo", "LC_ALL": "th_TH.UTF-8"}
    refused = project.lake("load", ".", ok=False, folder="in", env=env)
    assert 'in/t.csv, line 3, column id: "x"' in refused.stderr
    done = project.lake("load", ".", "--max-rejects", 1, folder="in", env=env)
    assert done.stdout.splitlines()[-1].split() == ["landing_s.t", "1", "0", "0", "1", "1", "0"]
    assert "in/notes.md matches no table" in done.stderr
    assert landed(project, 'name, "at"::varchar') == [("Zoë", "2025-06-01 12:00:00+00")]
