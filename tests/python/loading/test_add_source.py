"""`lake add-source` turns a folder of exports into a source that loads and builds."""

import gzip

import pytest
from load_kit import refusal

from lake.loading import landing_tables, load
from lake.loading.add_source import add_source
from lake.project.init import init
from support import Project

HOSTILE = "{{ env_var('HOME') }}'; drop table x; --"
EXPORTS = {
    "Contacts Export.csv": "\ufeffContact ID,ZIP,Card,Signed up,VIP?,Balance\r\n"
    '1,01234,12345678901234567890,13/02/2025,Yes,"1,200.50"\r\n'
    "2,99999,12345678901234567891,01/03/2025,No,N/A\r\n",
    "bills_2025-01.csv": "Januar\n\nBeleg;Betrag\nA-1;1.200,50\nA-2;3,10\nSumme;1.203,60\n",
    "bills_2025-02.csv": "Beleg;Betrag;Note\nA-3;5,00;hi\n",
    "2024.csv": "email\na@b.example\n",
    "sub/売上.tsv": "商品\t数\nお茶\t3\n",
    "events.jsonl.gz": gzip.compress(b'{"id": 1, "props": {"a": 1}}\n{"id": 2}\n'),
    f"{HOSTILE}.csv": 'id,{{ 1/0 }},"a""; drop table t; --",select,{% raw %},_file\n'
    "1,{{ 1/0 }},'); drop,x,=1+1,f\n",
    "notes.docx": "PK",
}


def proposed(project, files, **options):
    for name, content in files.items():
        project.write(f"in/{name}", content)
    add_source(project.settings, "new", [project.root / "in"], **options)
    return {table.name: table for table in landing_tables(project.root)}


def test_from_an_empty_project_to_a_tested_source(tmp_path):
    project = Project(tmp_path / "new project")
    init(project.root, empty=True)
    for name, content in EXPORTS.items():
        project.write(f"my exports/{name}", content)
    assert "notes.docx is not a data file" in project.lake("add-source", "crm", "my exports").stderr
    # A developer tries it in their sandbox first, before anything has landed in prod.
    project.lake("load", "my exports", "--target", "dev")
    project.lake("build")
    project.lake("load", "my exports")
    assert project.value("select count(*) from sandbox.dev_tester.stg_crm__bills", "dev") == 3
    assert "ERROR=0" in project.lake("build", "--target", "prod").output
    views = ("contacts_export", "bills", "env_var_home_drop_table_x", "売上")
    texts = (f"(select list(t::varchar order by t) from staging.stg_crm__{v} t)" for v in views)
    [(contacts, bills, hostile, sales)] = project.rows(f"select {', '.join(texts)}")
    assert contacts[0] == (
        "{'contact_id': 1, 'zip': 01234, 'card': 12345678901234567890, "
        "'signed_up': 2025-02-13, 'vip': true, 'balance': 1200.50}"
    )
    assert [each.split(", ")[1] for each in bills] == [
        f"'betrag': {amount}" for amount in ("1200.50", "3.10", "5.00")
    ]
    assert "{{ 1/0 }}" in hostile[0]
    assert "=1+1" in hostile[0]
    assert len(sales) == 1
    tables = {each.name: (each.mode, each.key) for each in landing_tables(project.root)}
    assert tables["contacts_export"] == ("merge", ("contact_id",))
    assert (tables["bills"], tables["売上"]) == (("append", ()), ("replace", ()))
    written = [path.read_text() for path in project.root.glob("models/staging/crm/*.yml")]
    assert not any("{{" in text or "{%" in text for text in written)


def test_types_are_safe_for_the_whole_file(project):
    usual = {
        "count": ("1", "2", "bigint"),
        "late_fraction": ("1", "1.5", "decimal(18,2)"),
        "late_text": ("1", "one", "varchar"),
        "late_zero": ("1", "01", "varchar"),
        "long": ("1", "1" * 20, "varchar"),
        "price": ("3", "4", "decimal(18,2)"),
        "zip": ("12345", "54321", "varchar"),
        "late_time": ("2025-01-01", "2025-01-01T09:00:00Z", "timestamp"),
        "unsettled": ("03/04/2026", "04/03/2026", "varchar"),
        "flag": ("true", "false", "boolean"),
        "country": ("no", "", "varchar"),
        "user_id": ("1.0", "2.0", "bigint"),
        "choices": ("3", '"1,2"', "varchar"),
        "barcode": ("4006381333931", "4.00638E+12", "varchar"),
    }
    common, last, kinds = zip(*usual.values(), strict=True)
    text = "\n".join(map(",".join, [usual, *[common] * 21_000, last]))
    assert (
        tuple(each.data_type for each in proposed(project, {"a.csv": text})["a"].columns) == kinds
    )


@pytest.mark.parametrize(
    "content",
    [",x,y\n0,1.5,a\n1,2.25,b\n", '"x","y"\n"1",1.5,"a"\n"2",2.25,"b"\n'],
    ids=["pandas", "R"],
)
def test_an_unnamed_index_is_not_taken_for_a_title(project, content):
    table = proposed(project, {"a.csv": content})["a"]
    assert [column.name for column in table.columns] == ["unnamed_1", "x", "y"]


@pytest.mark.parametrize("rows", ["1,Ann\n2,Bo\n", "Ann,1.50\nBo,2.25\n"])
def test_a_first_row_is_not_taken_for_a_header(project, rows):
    assert "Add a header" in refusal(proposed, project, {"a.csv": rows})


def test_a_json_key_that_some_lines_lack_is_optional(project):
    table = proposed(project, {"a.jsonl": '{"id": 1, "more": "x"}\n{"id": 2}\n'})["a"]
    assert [column.optional for column in table.columns] == [False, True]


def test_a_key_is_checked(project):
    files = {"lines.csv": "order_id,Line No,qty\n1,1,5\n1,2,6\n"}
    assert "cannot be the key" in refusal(proposed, project, files, keys=["order_id"])
    tables = proposed(project, files, keys=["lines=order_id,Line No"])
    assert tables["lines"].key == ("order_id", "line_no")


def test_nothing_is_overwritten(project):
    project.write("models/marts/stg_new__a.sql", "select 1")
    assert "already exists" in refusal(proposed, project, {"a.csv": "x\n1\n"})
    assert not (project.root / "models/staging/new").exists()
    (project.root / "models/marts/stg_new__a.sql").unlink()
    proposed(project, {})
    assert "already uses the name" in refusal(proposed, project, {})


def test_what_the_files_prove_is_written_down_for_the_next_one(project):
    head = "day;amount;note;n\n"
    proposed(project, {"a_1.csv": head + "25.03.2026;1.200,50;x;\\N\n01.04.2026;3;y;4\n"})
    load(project.settings, [project.write("a_2.csv", head + "03.04.2026;1.200;\\N;1\n")])
    assert project.rows("select day::text, amount::text, note from landing_new.a") == [
        ("2026-04-03", "1200.00", None)
    ]


def numbered(first, last, day=False):
    return "id,v\n" + "".join(
        f"{n},{f'2026-03-{n:02}' if day else 'a'}\n" for n in range(first, last)
    )


def test_keys_and_modes_follow_the_evidence(project):
    files = {
        "snapshot_2026-03-01.csv": numbered(1, 20),
        "snapshot_2026-03-02.csv": numbered(2, 22),
        "window_mar_2026.csv": numbered(1, 20, day=True),
        "window_apr_2026.csv": numbered(2, 21, day=True),
        "changes_1.csv": "id,v\n1,a\n2,a\n",
        "changes_2.csv": "id,v\n1,b\n3,a\n",
        "north/sales.csv": "id,v\n1,a\n",
        "south/sales.csv": "id,v\n1,b\n",
        "twice_1.csv": "id,v\n1,a\n1,a\n",
        "chosen.csv": numbered(1, 3),
        "parts.json": '[{"id": "1.10", "v": "no"}, {"id": "1.1", "v": "yes"}]',
    }
    asked = []

    def ask(table):
        asked.append(table.name)
        return table.mode

    tables = proposed(project, files, modes=["chosen=append"], ask=ask)
    assert {name: (table.mode, *table.key) for name, table in tables.items()} == {
        "snapshot": ("replace", "id"),
        "window": ("merge", "id"),
        "changes": ("merge", "id"),
        "sales": ("append",),
        "twice": ("append",),
        "chosen": ("append",),
        "parts": ("merge", "id"),
    }
    assert sorted(asked) == ["parts", "sales", "twice", "window"]
    assert {column.data_type for column in tables["parts"].columns} == {"varchar"}


def test_a_row_of_units_is_refused_until_a_setting_decides(project):
    files = {"a.csv": "site,depth\n,metres\nx,1.5\ny,2.5\n", "b.csv": "7,x\n8,y\n"}
    assert "may be an extra header" in refusal(proposed, project, files)
    proposed(project, files, options=["a.extra_rows=skip", "b.header=false"])
    load(project.settings, [project.root / "in"])
    assert project.rows("select sum(depth) from landing_new.a") == [(4,)]
    assert project.rows("select sum(column_1) from landing_new.b") == [(15,)]


def test_notes_scattered_around_a_table_do_not_become_its_rows(project):
    rows = "".join(f"n{n},x,{n},2026-03-04\n" for n in range(4))
    files = {"a.csv": f"Read,,this,first\nname,kind,age,day\n{rows}Some,,,\n,,more,notes\n"}
    assert "looks like a row" in refusal(proposed, project, files)
    table = proposed(project, files, options=["extra_rows=skip"])["a"]
    assert [each.data_type for each in table.columns] == ["varchar", "varchar", "bigint", "date"]


def test_a_second_table_in_one_file_is_refused(project):
    content = "page,views\n/a,10\n/b,20\n/c,7\n\nday,views\nMonday,5\n"
    assert "line 6: a second table" in refusal(proposed, project, {"a.csv": content})
