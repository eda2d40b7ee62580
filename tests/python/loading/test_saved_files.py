"""Files as people save them give the rows of a clean file, or a refusal that names the cause."""

import gzip

import pytest
from load_kit import read, refusal

from lake.loading.declare.tables import MAX_COLUMNS, MAX_LINE_LENGTH

COLUMNS = {
    "id": "varchar",
    "shop_name": "varchar",
    "qty": "integer",
    "price": "decimal(9,2)",
    "day": "date",
}
ROWS = [
    ("0042", "Café €", "2", "2500.25", "2025-02-03"),
    ("#7", 'Ng; "Bo", Jr', "1100", "-0.50", "2025-10-31"),
    ("98765432109876543210", None, None, None, None),
]
HEADER = "id,shop_name,qty,price,day\n"
BODY = '0042,Café €,2,2500.25,2025-02-03\n#7,"Ng; ""Bo"", Jr",1100,-0.50,2025-10-31\n'
BODY += "98765432109876543210,,,,\n"
CLEAN = HEADER + BODY


def with_delimiter(mark):
    return CLEAN.replace(",", mark).replace(f'"{mark} Jr', '", Jr')


SAME = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": HEADER + BODY.replace("\n", "\r\n", 1),
    "no last line end": CLEAN.rstrip(),
    "ctrl-z": CLEAN + "\x1a",
    "header spelling": " ID ,Shop Name,QTY,  Price,Day\n" + BODY,
    "camel case": "Id,ShopName,Qty,Price,Day\n" + BODY,
    "header on two lines": 'id,"Shop\nname",qty,price,day\n' + BODY,
    "titles and gaps": f"Sales, by shop\n\n,,,,\n{HEADER}\n" + BODY.replace("\n", "\n,,,,\n  \n"),
    "tabs": with_delimiter("\t"),
    "bars": with_delimiter("|"),
    "sep line": "sep=;\n" + with_delimiter(";"),
    "decimal commas": with_delimiter(";").replace("2500.25", "2.500,25").replace("0.50", "0,5"),
    "grouped": CLEAN.replace("2500.25", '"2,500.25"').replace("1100", '"1,100"'),
    "zeros after the point": CLEAN.replace(",2,", ",2.00,").replace("-0.50", "-0.5000"),
    "accounting": CLEAN.replace("2500.25", "$2500.25").replace("-0.50", "($0.50)"),
    "day first": CLEAN.replace("2025-02-03", "03/02/2025").replace("2025-10-31", "31/10/2025"),
    "month first": CLEAN.replace("2025-02-03", "2/3/2025").replace("2025-10-31", "10/31/2025"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "padded": CLEAN.replace(",", ", ").replace(",  Jr", ", Jr"),
    "totals": CLEAN + 'Total,,1102,"2,499.75",\n\n',
    "reordered": "day,price,qty,shop_name,id\n2025-02-03,2500.25,2,Café €,0042\n"
    '2025-10-31,-0.50,1100,"Ng; ""Bo"", Jr",#7\n,,,,98765432109876543210\n',
}


@pytest.mark.parametrize("kind", SAME)
def test_same_rows(project, kind):
    assert read(project, SAME[kind], COLUMNS).rows == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_encoding_is_declared_and_never_guessed(project, encoding):
    content = SAME["totals"].encode(encoding)
    assert read(project, content, COLUMNS, encoding=encoding).rows == ROWS
    assert "set `encoding`" in refusal(read, project, content, COLUMNS)


def test_gzip_is_read_and_its_checksum_verified(project):
    zipped = gzip.compress(CLEAN.encode())
    assert read(project, zipped, COLUMNS, "t.csv.gz").rows == ROWS
    for damaged in (zipped[:-12], zipped[:-8] + bytes(4) + zipped[-4:]):
        assert "not a whole gzip file" in refusal(read, project, damaged, COLUMNS, "t.csv.gz")


def test_what_is_passed_over_is_reported(project):
    notices = read(project, "Sales\n" + SAME["totals"], COLUMNS).checked.notices
    assert notices == [
        "t.csv: passed over 1 title line above the header.",
        "t.csv: passed over the totals on line 6.",
    ]


def test_a_row_named_total_is_data_unless_it_sums_the_others(project):
    rows = read(project, "id,qty\nShell,5\nBP,4\nTotal,7\n", {"id": "text", "qty": "int"}).rows
    assert rows[-1] == ("Total", "7")


FAULTS = {
    "fraction": ("9,x,2.5,1,2025-01-01", 'column qty: "2.5" is not a whole number'),
    "decimals": ("9,x,1,3.14159,2025-01-01", '"3.14159" has more than 2 decimals'),
    "overflow": ("9,x,3000000000,1,2025-01-01", "out of range for integer"),
    "time": ("9,x,1,1,2025-01-01 07:15", "has a time of day"),
    "stray delimiter": ("9,x,y,1,1,2025-01-01", "has 6 fields, and the header 5"),
    "stray delimiter, last field empty": ("9,1,1,1,,", "has 6 fields"),
    "short": ("9,x", "has 2 fields"),
    "open quote": ('9,"x,1,1,2025-01-01', "hides later rows"),
    "misplaced quote": ('9,"x" "y",1,1,2025-01-01', "a quote is out of place"),
    "empty key": (" ,x,1,1,2025-01-01", "column id: the key is empty"),
    "conflict": ("k1,other,1,1,2025-01-01", 'the key "k1" has different values on line 3'),
    "not utf-8": ("9,\udce9,1,1,2025-01-01", "is not utf-8 text"),
}


@pytest.mark.parametrize("before", [3, 21_000], ids=["near", "deep"])
@pytest.mark.parametrize("kind", FAULTS)
def test_a_fault_is_refused_with_its_line(project, kind, before):
    """21,000 rows are past what DuckDB samples, and past our own look at the header."""
    row, message = FAULTS[kind]
    good = [f"k{n},shop,1,1.50,2025-01-01\n" for n in range(before + 5)]
    text = "".join([HEADER, *good[:before], row, "\n", *good[before:]])
    content = text.encode(errors="surrogateescape")
    lines = refusal(read, project, content, COLUMNS, mode="merge").splitlines()
    assert any(f"t.csv, line {before + 2}" in line and message in line for line in lines), lines


def test_an_unusual_spelling_deep_in_a_file_is_read(project):
    rows = "a,x,1,1.50,2025-01-01\n" * 30_000 + 'b,x,"1,000",1 200.5,13 Feb 2025\n'
    found = read(project, HEADER + rows, COLUMNS).rows
    assert (len(found), found[-1]) == (30_001, ("b", "x", "1000", "1200.50", "2025-02-13"))


def test_one_date_deep_in_a_file_settles_the_order_of_all(project):
    rows = "01/02/2025\n" * 25_000 + "13/02/2025\n"
    assert read(project, "day\n" + rows, {"day": "date"}).rows[0] == ("2025-02-01",)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("stray", ["\n", "\r\n", "\r"])
def test_a_stray_line_end_loses_no_character(project, end, stray):
    content = f"x{end}a{end}b{stray}cd{end}"
    assert read(project, content, {"x": "varchar"}).rows == [("a",), ("b",), ("cd",)]


def test_lines_are_counted_past_quoted_line_ends(project):
    content = HEADER + 'a,"two\nlines",1,1,2025-01-01\n\nb,x,oops,1,2025-01-01\n'
    assert "line 5, column qty" in refusal(read, project, content, COLUMNS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("\n \n", "the file is empty"),
        (BODY, "has a header"),
        ("id,shop_name,price,day\n", "there is no column qty"),
        ("id,shop_name,qty,QTY,price,day\n", "all name the column qty"),
        ("1,x,1,1,2025-01-01\n" + CLEAN, "looks like a row"),
        (HEADER.strip() + ",c" * MAX_COLUMNS + "\n", "the limit is 2,000"),
        (CLEAN + "a," + "x" * MAX_LINE_LENGTH + ",,,\n", "line 5: the line is longer than"),
    ],
    ids=range(8),
)
def test_a_whole_file_is_refused(project, content, message):
    assert message in refusal(read, project, content, COLUMNS)


def test_a_long_value_within_the_limit_lands(project):
    long = "x" * 3_000_000
    assert read(project, f"{CLEAN}a,{long},,,\n", COLUMNS).rows[-1][1] == long


def test_the_first_faults_are_listed_and_the_rest_counted(project):
    message = refusal(read, project, "qty\n" + "x\n" * 25, {"qty": "integer"})
    assert message.count("is not a number") == 10
    assert "... and 15 more." in message
    assert "--max-rejects 25 would" in message


@pytest.mark.parametrize("rows", ['1,"a\n2,b\n3,c\n', '1,"a\n2,b\n3,"c"\n', '"1,a\n2",b\n'])
def test_a_quote_that_hides_rows_is_never_one_reject(project, rows):
    columns = {"id": "integer", "name": "varchar"}
    message = refusal(read, project, "id,name\n" + rows, columns, max_rejects=100)
    assert "quote" in message
    assert "--max-rejects does not cover" in message


def test_a_message_cannot_steer_the_terminal(project):
    message = refusal(read, project, "qty\n\x1b[2Jx\n", {"qty": "integer"})
    assert '"\\x1b[2Jx"' in message
