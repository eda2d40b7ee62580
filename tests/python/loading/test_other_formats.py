"""Parquet, JSON, workbooks and zip archives pass the same checks as CSV."""

import io
import zipfile
from datetime import datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pytest
from load_kit import counts, declare, deliver, landed, read, refusal
from pyarrow import parquet

from lake.loading import load
from lake.loading.add_source import add_source
from lake.loading.files import archives

COLUMNS = {"id": "bigint", "price": "decimal(30,3)", "note": "varchar"}


def as_parquet(int96=False, **columns):
    stream = io.BytesIO()
    parquet.write_table(pa.table(columns), stream, use_deprecated_int96_timestamps=int96)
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
        ("json", pa.array([[Decimal("1" * 40)]]), "more precise than"),
        ("json", pa.array([[1]], pa.list_(pa.timestamp("ns", "UTC"))), "more precise than"),
        ("json", pa.array([{"a": 1}], pa.struct({"a": pa.time64("ns")})), "more precise than"),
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


def test_parquet_keeps_every_digit_or_is_refused(project):
    def value(values, **options):
        return read(project, as_parquet(v=values, **options), {"v": "text"}, "t.parquet").rows[0][0]

    assert value([[Decimal("12345678901234567890.123")]]) == "[12345678901234567890.123]"
    assert "more precise" in refusal(value, pa.array([1], pa.timestamp("ns")), int96=True)
    assert value([datetime(2200, 1, 1, 0, 0, 0, 1)], int96=True) == "2200-01-01 00:00:00.000001"


def test_a_json_array(project):
    text = '\ufeff [\n {"id": 1, "price": 1.10,\n  "note": "]"},\n {"id": 2}\n]\n'
    assert read(project, text, COLUMNS, "t.json").rows == [("1", "1.100", "]"), ("2", None, None)]
    assert read(project, "[]", COLUMNS, "t.json").rows == []
    assert "line 4, column id" in refusal(
        read, project, text.replace("2", "2.5"), COLUMNS, "t.json"
    )
    for broken in (text[:-3], text + "[]", text.replace("},", "}")):
        assert "not one whole JSON array" in refusal(read, project, broken, COLUMNS, "t.json")


def as_workbook(**sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(stream)
    return stream.getvalue()


def test_a_workbook_s_cells_are_read_as_they_are_stored(project):
    columns = COLUMNS | {"day": "timestamp"}
    rows = [
        ["Sales"],
        [],
        [*columns],
        [1, 0.1 + 0.2, "two\nlines", datetime(2026, 3, 4, 9, 30)],
        [2, 1.125, 7, datetime(2026, 3, 5)],
        [3, "1,5", "007"],
        ["Total", 2.925],
    ]
    found = read(project, as_workbook(Sales=rows), columns, "t.xlsx", decimal_separator=",")
    assert found.rows == [
        ("1", "0.300", "two\nlines", "2026-03-04 09:30:00"),
        ("2", "1.125", "7", "2026-03-05 00:00:00"),
        ("3", "1.500", "007", None),
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([1.5], 'row 3, column id: "1.5" is not a whole number'),
        ([1, "#DIV/0!"], '"#DIV/0!" is not a number'),
        ([1, 1, 1234567890123456789], "row 3: Excel has rounded"),
        ([1, "=1+1"], "cell B3 has no saved result"),
    ],
)
def test_a_bad_cell_is_refused_with_its_row(project, row, message):
    content = as_workbook(Sales=[[*COLUMNS], [1, 1, "two\nlines"], row])
    assert message in refusal(read, project, content, COLUMNS, "t.xlsx")


def test_each_sheet_can_be_a_table(project):
    content = as_workbook(Costs=[["id"], [1]], **{"Head count": [["id"], [2]]})
    assert "Set `sheet`" in refusal(read, project, content, {"id": "int"}, "t.xlsx")
    assert "as a workbook" in refusal(read, project, content[:-30], {"id": "int"}, "t.xlsx")
    paths = [project.write("Budget 2026.xlsx", content)]
    add_source(project.settings, "new", paths)
    load(project.settings, paths)
    query = "from landing_new.budget_costs c, landing_new.budget_head_count h select c.id, h.id"
    assert project.rows(query) == [(1, 2)]


def as_zip(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def test_the_files_in_a_zip_are_deliveries(project, monkeypatch):
    declare(project)
    newer = as_zip({"t.csv": "id,name\n1,new\n", "notes.pdf": "", "__MACOSX/._t.csv": ""})
    older = as_zip({"export.parquet": as_parquet(id=[1, 2], name=["old", "b"])})
    assert deliver(project, {"all_2026-03-02.zip": newer}).unmatched == [
        "all_2026-03-02.zip/notes.pdf"
    ]
    deliver(project, {"t_2026-03-01.zip": older})
    assert landed(project, "name, _file") == [
        ("b", "t_2026-03-01.zip/export.parquet"),
        ("new", "all_2026-03-02.zip/t.csv"),
    ]
    assert "as a zip archive" in refusal(deliver, project, {"t_3.zip": newer[:-30]})
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED_BYTES", 0)
    assert "200 times" in refusal(deliver, project, {"t_4.zip": as_zip({"t.csv": "0" * 10**6})})


def test_another_format_is_named_as_unsupported(project):
    declare(project)
    assert "t.avro: it matches no table: its format is unsupported" in refusal(
        deliver, project, {"t.avro": ""}
    )
