"""Totals, more headers and footers are passed over or refused, and never land as rows."""

import pytest
from load_kit import declare, deliver, landed, read, refusal

from lake.loading.check import rows as row_checks
from lake.loading.formats import opening

COLUMNS = {"shop": "varchar", "item": "varchar", "amount": "decimal(9,2)"}
TEXTS = dict.fromkeys(COLUMNS, "varchar")
HEAD = "shop,item,amount\n"
# Long enough that its middle is far from the first rows and from the last kilobytes.
HALF = "north,tea,2.50\nnorth,bun,(0.50)\n" * 400
ROWS = 1600


@pytest.fixture(autouse=True, params=["small", "large"])
def size(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(opening, "LARGE_BYTES", 0)
        monkeypatch.setattr(row_checks, "_SMALL_BYTES", 0)


CLEAR = {
    "total": (HALF * 2 + 'Total, --,"1,600.00"\n', "the totals on line 1602"),
    "total above": ("Grand total,,1600\n" + HALF * 2, "the totals on line 2"),
    "unlabelled": (HALF * 2 + ",,1600.00\n", "the totals on line 1602"),
    "subtotal alone": (f"{HALF}north Total,,800\n{HALF}", "the totals on line 802"),
    "subtotals": (f"{HALF}Total for a,,800\n{HALF},Subtotal,800\nTOTAL,,1600\n", "and 2 more"),
    "header again": (f"{HALF}\ufeff{HEAD}{HALF}", "an extra header on line 802"),
    "underline": ("----,----,------\n" + HALF * 2, "an extra header on line 2"),
    "footer": (HALF * 2 + '\n"Open deals"\n"Do not share"\n', "a footer on line 1603 and 1"),
    "row count": (HALF * 2 + "(1600 rows)\n", "a footer on line 1602"),
    "padded footer": (HALF * 2 + ",,\nSource: the till,,\n", "a footer on line 1603"),
}


@pytest.mark.parametrize("kind", CLEAR)
def test_a_clear_extra_row_is_passed_over(project, kind):
    body, notice = CLEAR[kind]
    for columns in (COLUMNS, TEXTS) if kind == "header again" else (COLUMNS,):
        found = read(project, HEAD + body, columns)
        assert len(found.rows) == ROWS
        assert notice in found.checked.notices[0]


@pytest.mark.parametrize("last", ["Total,,7\n", "Total,all,1600\n", "\nAnn Lee,,\n"])
def test_a_doubtful_row_needs_a_setting(project, last):
    content = HEAD + HALF * 2 + last
    assert "`extra_rows: skip`" in refusal(read, project, content, COLUMNS, max_rejects=9)
    assert len(read(project, content, COLUMNS, extra_rows="skip").rows) == ROWS
    assert len(read(project, content, COLUMNS, extra_rows="keep").rows) == ROWS + 1


def test_a_name_that_starts_with_total_is_data(project):
    body = f"{HALF}Total Wine,tea,3\nTotal,oil,5\n{HALF}"
    assert len(read(project, HEAD + body, COLUMNS).rows) == ROWS + 2


def test_a_label_beside_its_amount_and_an_average_below_it(project):
    columns = dict.fromkeys("abcd", "text") | {"n": "integer"}
    content = "a,b,c,d,n\nw,x,y,z,2\nw,x,y,z,4\n,,,Total,6\n"
    assert len(read(project, content, columns).rows) == 2
    assert "line 5" in refusal(read, project, content + "Average,,,,3\n", columns)


@pytest.mark.parametrize("above", ["shop,item\n\n", "south,cake\n"])
def test_a_line_of_data_is_not_a_title(project, above):
    assert "looks like a row" in refusal(read, project, above + HEAD + HALF, TEXTS)


def test_stray_quotes_around_rows_need_a_setting(project):
    content = f'{HEAD}{HALF}a,"Open road,1\nb,plain,2\nc,Vinyl 12",3\n{HALF}'
    assert "line 802: a quoted value runs" in refusal(read, project, content, COLUMNS)
    assert read(project, content, COLUMNS, quote="none").rows[800] == ("a", '"Open road', "1.00")
    assert len(read(project, content, COLUMNS, quote='"').rows) == ROWS + 1


@pytest.mark.parametrize(
    ("content", "settings", "item"),
    [
        (HEAD + 'a,"3\\" \\\\ pipe",1\n', {"escape": "\\"}, '3" \\ pipe'),
        (HEAD + "a,'b, c',1\n", {"quote": "'"}, "b, c"),
        ("a,b,1\n", {"header": False}, "b"),
        (HEAD + 'a,="0012",="1"\n', {}, "0012"),
    ],
)
def test_dialects(project, content, settings, item):
    assert read(project, content, COLUMNS, **settings).rows == [("a", item, "1.00")]


@pytest.mark.parametrize("head", ['"","item"', '"item"'], ids=["write.csv", "write.table"])
def test_r_s_row_numbers_load(project, head):
    found = read(project, head + '\n"1","a"\n"2","b"\n', {"unnamed_1": "integer", "item": "text"})
    assert found.rows == [("1", "a"), ("2", "b")]


@pytest.mark.parametrize(
    ("bad", "message"),
    [("1,a,x", "not a number"), ("1,a,1,", "has 4 fields"), ("7,b,1", "different values")],
)
def test_a_few_bad_rows_in_a_large_file_are_found_without_copying_it(
    project, monkeypatch, bad, message
):
    monkeypatch.setattr(row_checks, "_SMALL_BYTES", 0)
    monkeypatch.delattr(row_checks._Checker, "_look_closer")
    good = "".join(f'{n},"two\nlines",1\n\n' for n in range(2, 300))
    found = refusal(read, project, f"{HEAD}{good}{bad}\n", COLUMNS, mode="merge", key=["shop"])
    assert any("line 896" in line and message in line for line in found.splitlines())


@pytest.mark.parametrize("ending", [",3,30\n", ",,30\n9,4,40\n"])
def test_rows_of_numbers_with_an_empty_first_field_need_no_slow_search(
    project, monkeypatch, ending
):
    monkeypatch.delattr("lake.loading.formats.csv.extra_rows.find_extra_rows")
    columns = {"day": "integer", "id": "integer", "n": "integer"}
    # The first ending has its key. The second has none, but the file does not end with it.
    declare(project, columns, mode="merge" if ending[1] == "3" else "append")
    deliver(project, {"t.csv": "day,id,n\n7,1,10\n8,2,20\n" + ending})
    assert len(landed(project)) == 2 + ending.count("\n")
