"""Each doubt appears with its cause, outlasts other work, and ends when its own cause does."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest
from lending import BRANCHES, LOANS, SOURCES, deliver, doubts, loans, try_load

import lake
from lake.errors import LakeError
from lake.health.deliveries import latest_rejects
from lake.health.verdict import dismiss, verdict
from lake.history.rollback import rollback
from lake.records import side_files
from lake.records.job_records import Job, recording
from lake.records.load_records import general_reason
from lake.site import output
from lake.upkeep.backup import backup
from lake.upkeep.maintain import maintain

MARTS = ("marts.fct_loans", "marts.totals")
BUILD = ("build", "--target", "prod")
OF_BUILDS = ("behind", "untested")


def later(project, **span):
    found = verdict(project.settings)
    return {d.id: d for d in replace(found, time=found.time + timedelta(**span)).doubts}


def test_lake_run_sums_up_and_lake_status_agrees(built_library, library):
    summary = built_library.first_run.stdout.splitlines()
    assert summary[:2] == ["Load   2 files, 101 rows added", "Build  prod is up to date"]
    assert summary[2].startswith("All is well.") and len(summary) == 3

    library.write("in/notes.csv", "a\n1\n")
    try_load(library, "in")
    assert "No table matches in/notes.csv" in library.lake("status").stdout
    library.lake("status", "--strict", ok=False)

    library.write("in/loans_2.csv", loans([], "200,soon"))
    output.write(library.settings, library.root / "site", {"health.html": b"All is well."})
    run = library.lake("run", "in", ok=False)
    assert "Build  skipped\nSite   written to" in run.stdout
    for text in (run.stdout, (library.root / "site/health.html").read_text()):
        assert "The data cannot be trusted." in text
    (library.root / "models").rename(library.root / "elsewhere")  # It needs only the lake.
    told = json.loads(library.lake("status", "--format", "json", ok=False).stdout)
    assert (told["trusted"], told["snapshot"]) == (False, library.snapshot())
    assert [(d["id"], d["severity"], d["affects"]) for d in told["doubts"]] == [
        (f"refused:{LOANS}", "error", [LOANS, *MARTS]),
        ("unmatched", "warning", []),
    ]


def test_a_refused_load_stands_until_each_of_its_files_has_landed_or_gone(library):
    library.write("in/loans_2.csv", loans([200], "201,Private Ryan"))
    library.write("in/loans_3.csv", loans([300]))
    try_load(library, "in")
    [doubt] = doubts(library).values()
    assert "lacks the rows of in/loans_2.csv and in/loans_3.csv." in doubt.text
    assert "line 3, column days: the value is not" in doubt.text and "Ryan" not in doubt.text

    deliver(library, "other/loans_4.csv", loans([400]))
    try_load(library, "in", dry_run=True)
    deliver(library, "in/loans_2.csv", loans([200, 201]))
    assert "rows of in/loans_3.csv." in doubts(library)[f"refused:{LOANS}"].text
    (library.root / "in/loans_3.csv").unlink()
    try_load(library, "in/*.csv")
    assert doubts(library, but=OF_BUILDS) == {}

    try_load(library, "no such folder")
    deliver(library, "monday/branches.csv", "id\nx\n")
    assert list(doubts(library, but=OF_BUILDS)) == [f"refused:{BRANCHES}"]
    deliver(library, "tuesday/branches.csv", "id\n2\n")  # It replaces the whole table.
    assert doubts(library, but=OF_BUILDS) == {}


def test_a_dismissed_doubt_returns_only_with_new_trouble(library):
    library.write("in/notes.csv", "a\n1\n")
    try_load(library, "in")
    deliver(library, "late/loans_2.csv", loans([], "x,1"))
    with pytest.raises(LakeError, match=f"These can be: refused:{LOANS}, unmatched"):
        dismiss(library.settings, ["behind"])
    dismiss(library.settings, [f"refused:{LOANS}", "unmatched"])
    try_load(library, "in")
    assert doubts(library) == {}
    library.write("in/more notes.csv", "a\n1\n")
    try_load(library, "in")
    assert doubts(library)["unmatched"].text.startswith("No table matches in/more notes.csv.")


def test_rejects_stand_until_their_file_is_loaded_clean(library):
    repeats = [f"{n},{days}" for n in range(500, 550) for days in (1, 2)]
    text = loans([200], *repeats, *(f"{n},x{n}" for n in range(600, 606)))
    deliver(library, "in/loans_2.csv", text, max_rejects=200)
    deliver(library, "in/loans_3.csv", loans([300]))
    doubt = doubts(library)[f"rejects:{LOANS}"]
    assert doubt.text == f"{LOANS} lacks 106 rejected rows of in/loans_2.csv."
    with library.attached() as con:
        [file] = latest_rejects(con, library.settings.prod)
    assert file.reasons == [
        ("column id: the key has different values on another line.", 100),
        ("column days: the value is not a number.", 6),
    ]
    deliver(library, "in/loans_2.csv", loans([200, 500]))
    assert doubts(library, but=OF_BUILDS) == {}


@pytest.mark.parametrize(
    ("reason", "shown"),
    [
        ('column a: "x" is not a UUID. column b: "y" is not a date.', "the value is not a UUID."),
        ('column a: "Ann "B" is\nill" is not a number.', "the value is not a number."),
        ('column a: "x" is not in the format "%d".', "the value is not in the format ...."),
        ('column a: a stray quote in "1,"Ann" is ill".', "a stray quote in ...."),
        ('column a: "Ann. column b: "" is not a date.', "..."),
    ],
)
def test_a_reason_keeps_its_meaning_and_loses_its_values(reason, shown):
    assert general_reason(reason) == f"column a: {shown}"


def test_a_delivery_far_from_the_usual_size_is_doubted(library):
    def day(number, rows, files=1):
        for part in range(files):
            start = number * 100_000 + part * 10_000
            library.write(f"{number}/loans_{number}_{part}.csv", loans(range(start, start + rows)))
        try_load(library, str(number))
        return doubts(library).get(f"size:{LOANS}")

    assert [day(n, rows) for n, rows in enumerate([5000, 90, 120, 110], 2)] == [None] * 4
    assert "had 9 rows. It usually has about 110." in day(6, 9).text
    assert day(7, 100, files=7) is None  # a week's files at once
    assert day(8, 4000)


def test_marts_are_behind_after_any_change_to_what_they_read(library):
    built = library.snapshot()
    library.lake("erase", "loans", "5")
    [doubt] = doubts(library).values()
    assert (doubt.id, doubt.affects) == ("behind", MARTS) and LOANS in doubt.text
    library.lake(*BUILD, "--select", "dim_branches")
    assert doubts(library) == {"behind": doubt}
    library.dbt(*BUILD, "--select", "fct_loans", "--exclude", "resource_type:test")
    assert {name: each.affects for name, each in doubts(library).items()} == {
        "behind": ("marts.totals",),
        "untested": ("marts.fct_loans",),
    }

    rollback(library.settings, built)
    maintain(library.settings, library.settings.prod, 30)
    assert doubts(library) == {}
    library.lake(*BUILD)
    with lake.connect(write=True, project=library.root) as con:
        con.execute("delete from marts.dim_branches")
    assert doubts(library)["behind"].affects == ("marts.dim_branches",)
    maintain(library.settings, library.settings.prod, 0)
    assert "marts.dim_branches" in doubts(library)["behind"].affects


def test_a_failed_build_stands_until_its_own_node_passes_or_is_removed(library):
    failing = library.write("tests/data/no_weeks.sql", "from {{ ref('fct_loans') }} where days = 7")
    library.lake(*BUILD, ok=False)
    doubt = doubts(library)["failed:no_weeks"]
    assert doubt.text.endswith("The test no_weeks found 100 bad rows.")
    assert doubt.affects == ("marts.dim_branches", *MARTS)
    library.lake(*BUILD, "--select", "dim_branches")
    assert doubts(library)["failed:no_weeks"] == replace(doubt, affects=MARTS)

    failing.write_text("from {{ unclosed")
    library.lake(*BUILD, ok=False)
    assert list(doubts(library, but=OF_BUILDS)) == ["failed", "failed:no_weeks"]
    failing.unlink()
    library.write("models/staging/_sources.yml", SOURCES.replace("count: 36", "count: 2"))
    library.lake(*BUILD)
    assert doubts(library) == {}
    assert "the last 2 hours" in later(library, hours=3)["late:desk.loans"].text


def test_a_failure_that_the_first_release_recorded_still_shows(library):
    (library.root / ".lake/data/prod/_health/builds.json").unlink()
    result = {"node_id": "model.datalake.totals", "status": "error", "failures": None, "seconds": 0}
    result["message"] = "Runtime Error in model totals: Conversion Error: 123456 is out of range"
    run = {"invocation_id": "i", "author": "a", "git_commit": None, "command": "dbt build"}
    run |= {"finished_at": str(side_files.now()), "results": [result], "error": None}
    library.write(".lake/data/prod/_runs/20990101T000000-i.json", json.dumps(run))
    assert doubts(library)["failed:totals"].text.endswith("could not run: Conversion Error.")


def test_time_alone_makes_a_source_late_and_a_backup_overdue(library, tmp_path):
    assert later(library, hours=35) == {}
    assert [(d.id, d.severity) for d in later(library, days=6).values()] == [
        ("late:desk.loans", "warning")
    ]
    [stale] = later(library, days=8).values()
    assert (stale.severity, stale.affects) == ("error", (LOANS, *MARTS))

    backup(library.settings, tmp_path / "backup")
    assert "backup" not in later(library, hours=47) and "backup" in later(library, hours=49)
    with pytest.raises(LakeError):
        backup(library.settings, library.root)
    assert "`lake backup` failed" in doubts(library)["backup"].text
    backup(library.settings, tmp_path / "backup")
    assert doubts(library) == {}


def test_a_mirror_is_behind_after_a_change_to_the_marts_and_not_after_a_load(library):
    with recording(library.settings, Job.MIRROR) as job:
        job.snapshot = library.snapshot()
    deliver(library, "in/loans_2.csv", loans([200]))
    assert "mirror" not in doubts(library)
    rollback(library.settings, job.snapshot)
    assert list(doubts(library)) == ["mirror"]
