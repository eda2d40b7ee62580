"""A changed declaration alters the landing table in place, or is refused."""

from datetime import date
from decimal import Decimal

from load_kit import SIMPLE, counts, declare, deliver, landed, refusal

from lake.ducklake.connection import open_lakes


def test_add_widen_and_rename_keep_files_and_history(any_catalog):
    project = any_catalog
    declare(project, SIMPLE | {"price": "decimal(5,1)"})
    before = deliver(project, {"t_1.csv": "id,name,price\n1,a,1.5\n"}).snapshot
    files = set(project.root.glob(".lake/data/prod/landing_s/t/*"))
    declare(
        project,
        {
            "id": "bigint",
            "title": ("varchar", {"renamed_from": "name"}),
            "price": "decimal(9,2)",
            "day": ("date", {"optional": True}),
        },
    )
    later = {
        "t_2.csv": "id,name,price\n2,old header,2.25\n",
        "t_3.csv": "id,title,price,day\n5000000000,new,3,2025-01-02\n",
    }
    assert len(deliver(project, later).notices) == 4
    with open_lakes(project.settings) as con:
        con.execute("use datalake.landing_s")
        assert con.execute("select id, title, price, day from t order by id").fetchall() == [
            (1, "a", Decimal("1.50"), None),
            (2, "old header", Decimal("2.25"), None),
            (5_000_000_000, "new", Decimal("3.00"), date(2025, 1, 2)),
        ]
        assert con.execute(f"select name from t at (version => {before})").fetchall() == [("a",)]
        assert con.execute("select filename from t where id = 1").fetchall() == [(str(*files),)]


def test_an_undeclared_column_lands_as_text_and_can_be_typed_later(project):
    declare(project)
    report = deliver(project, {"t_1.csv": "id,name,Unit Price\n1,a,1.50\n2,b,2\n"})
    assert "landed as text, because not declared: unit_price" in report.notices[0]
    # A file without the column says nothing about it.
    later = {"t_2.csv": "id,name\n1,A\n2,b\n"}
    assert counts(deliver(project, later)) == {"read": 2, "changed": 1, "unchanged": 1}
    declare(project, SIMPLE | {"unit_price": "integer"})
    assert '"1.50" does not convert exactly' in refusal(deliver, project, later)
    declare(project, SIMPLE | {"unit_price": "decimal(9,2)"})
    deliver(project, later)
    assert landed(project) == [(1, "A", Decimal("1.50")), (2, "b", Decimal("2.00"))]


def test_a_type_change_and_a_correction_in_one_load(any_catalog):
    declare(any_catalog, {"id": "varchar", "name": "varchar"})
    deliver(any_catalog, {"t_1.csv": "id,name\n1,a\n2,b\n"})
    declare(any_catalog, {"id": "integer", "title": ("varchar", {"renamed_from": "name"})})
    deliver(any_catalog, {"t_2.csv": "id,title,more\n2,B,x\n"})
    assert landed(any_catalog, "id, title, more") == [(1, "a", None), (2, "B", "x")]


def test_a_widened_key_still_finds_its_rows(project):
    declare(project)
    deliver(project, {"t_1.csv": "id,name\n1,a\n2,b\n"})
    declare(project, {"id": "bigint", "title": ("varchar", {"renamed_from": "name"})})
    deliver(project, {"t_2.csv": "id,title\n2,B\n"})
    assert landed(project) == [(1, "a"), (2, "B")]


def test_leading_zeros_and_narrowing_are_refused(project):
    declare(project, {"id": "integer", "name": "varchar"})
    files = {"t.csv": "id,name\n300,007\n"}
    deliver(project, files)
    declare(project, {"id": "integer", "name": "integer"})
    assert '"007" does not convert' in refusal(deliver, project, files)
    declare(project, {"id": "tinyint", "name": "varchar"})
    assert '"300" does not convert' in refusal(deliver, project, files)


def test_a_new_key_that_the_stored_rows_repeat_is_refused(project):
    declare(project)
    deliver(project, {"t_1.csv": "id,name\n1,a\n2,a\n"})
    declare(project, key=["name"])
    message = refusal(deliver, project, {"t_2.csv": "id,name\n3,a\n"})
    assert 'several of its rows have the key "a"' in message
