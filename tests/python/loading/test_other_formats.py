"""Parquet and JSON Lines pass the same checks as CSV."""

import io
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from load_kit import counts, declare, deliver, landed, read, refusal
from pyarrow import parquet

COLUMNS = {"id": "bigint", "price": "decimal(30,3)", "note": "varchar"}


def as_parquet(**columns):
    stream = io.BytesIO()
    parquet.write_table(pa.table(columns), stream)
    return stream.getvalue()


def test_json_numbers_keep_every_digit(project):
    lines = '{"ID": 9007199254740993, "price": 12345678901234567890.125, "note": ""}\n\n'
    lines += '{"note": {"a": [1.10, null]}, "price": 1.200, "ID": 2}\n{"ID": 3}\n'
    assert read(project, lines, COLUMNS, "t.jsonl").rows == [
        ("9007199254740993", "12345678901234567890.125", ""),
        ("2", "1.200", '{"a":[1.10,null]}'),
        ("3", None, None),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"id": 1.5}', '"1.5" is not a whole number'),
        ('{"id": 1, "id": 2}', "a key comes twice"),
        ('{"id": 1', "is not a JSON Lines row"),
        ("[1]", "it is not an object"),
        ('{"note": "\\ud800"}', "half of a Unicode character"),
    ],
)
def test_a_bad_json_line_is_refused(project, line, message):
    lines = f'{{"id": 1, "price": 1, "note": "a"}}\n{line}\n'
    found = refusal(read, project, lines, COLUMNS, "t.jsonl")
    assert "t.jsonl, line 2" in found
    assert message in found


def test_parquet_columns_are_matched_by_name_and_converted_exactly(project):
    content = as_parquet(Note=["", None], price=[Decimal("1.200"), None], id=[1.0, 2.0])
    assert read(project, content, COLUMNS, "t.parquet").rows == [
        ("1", "1.200", ""),
        ("2", None, None),
    ]


@pytest.mark.parametrize(
    ("kind", "values", "message"),
    [
        ("integer", [1.0, 1.5], 'row 2, column v: "1.5" is not a whole number'),
        ("date", [datetime(2025, 1, 1, 9)], "has a time of day"),
        ("timestamp", pa.array([1], pa.timestamp("ns")), "more precise than"),
        ("timestamp", pa.array([1], pa.timestamp("ns", "UTC")), "more precise than"),
        ("double", pa.array([Decimal("1" * 40)]), "more precise than"),
    ],
)
def test_a_lossy_parquet_value_is_refused(project, kind, values, message):
    assert message in refusal(read, project, as_parquet(v=values), {"v": kind}, "t.parquet")


def test_a_broken_parquet_file_is_refused(project):
    content = as_parquet(v=[1])[:-9]
    assert "cannot be read as Parquet" in refusal(read, project, content, {"v": "int"}, "t.parquet")


def test_all_formats_merge_into_one_table(project):
    declare(project)
    files = {
        "t_1.tsv": "id\tname\n1\ta\n2\tb\n",
        "t_2.jsonl": '{"id": 2, "name": "B"}\n{"id": 3, "name": "c"}\n',
        "t_3.parquet": as_parquet(id=[3, 4], name=["c", "d"]),
    }
    assert counts(deliver(project, files)) == {"read": 6, "added": 4, "changed": 1, "unchanged": 1}
    assert landed(project) == [(1, "a"), (2, "B"), (3, "c"), (4, "d")]


def test_columns_may_have_the_names_that_duckdb_and_our_queries_use(project):
    names = ["file_index", "filename", "file_row_number", "rowid", "position", "t", "s", "n", "o"]
    names += ["stored", "temp", "hash", "c0", "f0", "w", "snapshot_id"]
    declare(project, dict.fromkeys(["id", *names], "integer"))

    def file(key, value):
        return as_parquet(id=[key], **{name: [value] for name in names})

    deliver(project, {"t1.parquet": file(1, 7), "t2.parquet": file(2, 7)})
    report = deliver(project, {"t3.parquet": file(1, 8), "t4.parquet": file(3, 9)})
    assert counts(report) == {"read": 2, "added": 1, "changed": 1}
    assert landed(project, "id, file_index, rowid, t, _file") == [
        (1, 8, 8, 8, "t3.parquet"),
        (2, 7, 7, 7, "t2.parquet"),
        (3, 9, 9, 9, "t4.parquet"),
    ]
