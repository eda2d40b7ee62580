"""Files that are checked in separate shares, as Spark's executors do, land as they would here."""

import pickle

import pytest
from load_kit import counts, declare, deliver, landed, refusal

from lake.ducklake import stages
from lake.ducklake.connection import open_lakes
from lake.loading.check.rows import check
from lake.loading.reader import Reader, gathered, packed, packed_columns


class OneFileAtATime(Reader):
    is_local = False

    def check(self, con, workspace, table, deliveries, max_rejects, stamp):
        hidden = f"datalake.{table.schema}.{stages.new_name()}"
        con.execute(f"create schema if not exists datalake.{table.schema}")
        con.execute(f"create table {hidden} ({packed_columns(table)})")
        results = []
        for delivery in pickle.loads(pickle.dumps(deliveries)):
            results.append(check(con, workspace, table, [delivery], max_rejects))
            for query in packed(table, [delivery], results[-1], stamp):
                con.execute(f"insert into {hidden} {query}")
        return gathered(table, pickle.loads(pickle.dumps(results)), hidden)


def stages_left(project):
    with open_lakes(project.settings) as con:
        return len(stages.find(con, project.settings.prod))


def test_a_first_load_renames_the_staged_table_into_place(any_catalog):
    declare(any_catalog)
    files = {"t_1.csv": "id,name\n1,a\n1,a\nx,b\n", "t_2.csv": "name,id\nb,2\n"}
    report = deliver(any_catalog, files, reader=OneFileAtATime(), max_rejects=1)
    assert counts(report) == {"read": 4, "added": 2, "unchanged": 1, "rejected": 1}
    assert stages_left(any_catalog) == 0
    later = deliver(any_catalog, {"t_3.csv": "id,name,more\n1,A,x\n"})
    assert landed(any_catalog, "* exclude (_loaded_at) replace (_load_id::text as _load_id)") == [
        (1, "A", later.load_id, "t_3.csv", "x"),
        (2, "b", report.load_id, "t_2.csv", None),
    ]


@pytest.mark.parametrize(
    ("mode", "second", "rows"),
    [
        ("merge", "id,name\n1,b\n", [(1, "b")]),
        ("replace", "id,name\n2,b\n", [(2, "b")]),
        ("append", "id,name,position\n2,b,x\n", [(1, "a", None), (2, "b", "x")]),
    ],
)
def test_rows_that_are_not_simply_added_are_copied(project, mode, second, rows):
    declare(project, mode=mode)
    deliver(project, {"t_1.csv": "id,name\n1,a\n", "t_2.csv": second}, reader=OneFileAtATime())
    assert landed(project) == rows


def test_late_files_deletions_and_currencies_follow_the_same_rules(project):
    def send(files):
        named = {f"t_2026-03-0{day}.csv": f"id,name\n{rows}" for day, rows in files.items()}
        return deliver(project, named, reader=OneFileAtATime())

    declare(project, {"id": "integer", "name": "integer"}, delete_when="name = 0")
    send({3: "1,$3\n2,$0\n", 2: "1,$2\n"})
    send({1: "1,$1\n2,$1\n3,$1\n"})
    assert landed(project) == [(1, 3), (3, 1)]
    assert "an earlier file's was in" in refusal(send, {4: "1,€4\n"})
