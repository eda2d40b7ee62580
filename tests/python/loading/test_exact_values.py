"""No cast is lossy, and an ambiguous value names the setting that decides it."""

import csv
import io

import pytest
from load_kit import read, refusal

UUID = "0e8b6c21-9ce0-4574-6923-bb7c5e2176b3"


def column_of(values, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("n", "v"), *enumerate(values)])
    return text.getvalue()


def values_read(project, kind, values, delimiter=",", **options):
    found = read(project, column_of(values, delimiter), {"n": "int", "v": kind}, **options)
    return [value for _, value in found.rows]


EXACT = {
    "bigint": {
        "9007199254740993": "9007199254740993",
        "-9223372036854775808": "-9223372036854775808",
        " +7 ": "7",
        "007": "7",
        "1.2e3": "1200",
        "1e+05": "100000",
        "1.2345E+04": "12345",
        "3.00": "3",
        "1,234,567": "1234567",
        "12,34,567": "1234567",
        "1\u202f000": "1000",
        "5-": "-5",
        "\uff11\uff12": "12",
        "": None,
    },
    "decimal(38,2)": {
        "9" * 36 + ".99": "9" * 36 + ".99",
        ".5": "0.50",
        "1.2500": "1.25",
        "1'000.1": "1000.10",
        "\u22123": "-3.00",
        "125e-2": "1.25",
    },
    "double": {"0.1": "0.1", "1e-7": "1e-07", "0.30000000000000004": "0.30000000000000004"},
    "boolean": {"TRUE": "true", "no": "false", " Y": "true", "0": "false"},
    "uuid": {UUID.upper(): UUID, f"{{{UUID}}}": UUID, UUID.replace("-", ""): UUID},
    "date": {
        "2025/2/3": "2025-02-03",
        "20250203": "2025-02-03",
        "Monday, February 3rd, 2025": "2025-02-03",
        "03-FEB-2025": "2025-02-03",
        "2025-02-03 00:00:00": "2025-02-03",
        "05/05/2025": "2025-05-05",
    },
    "time": {"7:05": "07:05:00", "12:30 AM": "00:30:00", "23:59:59.5": "23:59:59.5"},
    "timestamp": {
        "2025-02-03T04:05:06+05:30": "2025-02-02 22:35:06",
        "2025-02-03 04:05:06 -0800": "2025-02-03 12:05:06",
        "2025-02-03T04:05:06Z": "2025-02-03 04:05:06",
        "2025-02-03 04:05+01": "2025-02-03 03:05:00",
        "2025-02-03 04:05:06.123456000": "2025-02-03 04:05:06.123456",
        "Feb 3, 2025 4:05 PM": "2025-02-03 16:05:00",
        "2025-02-03": "2025-02-03 00:00:00",
    },
    "timestamptz": {"2025-02-03T04:05:06+01:00": "2025-02-03 03:05:06+00"},
    "varchar": {" a ": " a ", "NULL": "NULL", "\\N": "\\N", "a\r\nb": "a\r\nb", "": None},
}
LOSSY = {
    "integer": ["1.75", "2147483648", "1e-1", "0x1F", "1_000", "12,34", "1 2", "true", "NaN", "-"],
    "bigint": ["4.00638E+12", "4E+12", "1.23E+05", "4.00638e+12"],
    "utinyint": ["-1", "256"],
    "decimal(5,2)": ["1.0051", "1000.00", "1e-3", "5%", "1.2.3", "inf"],
    "double": ["9007199254740993", "0.12345678901234567890", "1e999"],
    "float": ["16777217"],
    "boolean": ["2", "maybe"],
    "uuid": ["123", UUID[:-1], UUID + "0"],
    "date": ["2025-02-30", "2025-02-03 00:00:01", "2025-02-03T00:00+02:00", "45000", "infinity"],
    "time": ["24:00:01", "10:00:00+02", "10:00:00.1234567"],
    "timestamp": [
        "2025-02-03 04:05:06.1234567",
        "2025-02-03 04:05:06 EST",
        "2025-02-03 04:05:06 Europe/Oslo",
        "2025-02-03 25:00:00",
        "1738555506",
        "epoch",
    ],
    "json": ["{a}"],
}


@pytest.mark.parametrize("kind", EXACT)
def test_spellings(project, kind):
    assert values_read(project, kind, EXACT[kind]) == list(EXACT[kind].values())


@pytest.mark.parametrize("kind", LOSSY)
def test_every_lossy_value_is_set_aside(project, kind):
    found = read(project, column_of(LOSSY[kind]), {"n": "int", "v": kind}, max_rejects=99)
    assert found.rows == []
    assert found.checked.bad_rows == len(LOSSY[kind])


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("integer", "1.75"),
        ("decimal(5,2)", "1.005"),
        ("double", "9007199254740993"),
        ("date", "2025-02-03 00:00:01"),
        ("timestamp", "2025-02-03 04:05:06.1234567"),
        ("timestamp", "2025-02-03 04:05:06 EST"),
    ],
)
def test_a_lossy_value_alone_does_not_slip_through_the_quick_reading(project, kind, value):
    assert f'"{value}"' in refusal(values_read, project, kind, [value])


@pytest.mark.parametrize(
    ("kind", "value", "setting", "choice", "result"),
    [
        ("date", "03/04/2026", "date_format", "%d/%m/%Y", "2026-04-03"),
        ("date", "13/04/19", "date_format", "%d/%m/%y", "2019-04-13"),
        ("timestamp", "3/4/2026 5:06", "timestamp_format", "%m/%d/%Y %H:%M", "2026-03-04 05:06:00"),
        ("decimal(9,2)", "1.200", "decimal_separator", ",", "1200.00"),
        ("decimal(9,3)", "1,200", "decimal_separator", ",", "1.200"),
        ("integer", "1.000", "thousands_separator", ".", "1000"),
    ],
)
def test_an_ambiguous_value_needs_its_setting(project, kind, value, setting, choice, result):
    message = refusal(values_read, project, kind, [value], ";", max_rejects=9)
    assert "ambiguous" in message
    assert f"`{setting}`" in message
    assert values_read(project, kind, [value], ";", **{setting: choice}) == [result]


def test_another_value_settles_an_ambiguous_one(project):
    assert values_read(project, "decimal(9,2)", ["1.200", "3,5"], ";") == ["1200.00", "3.50"]


def test_dates_in_both_orders_are_refused(project):
    message = refusal(values_read, project, "date", ["13/01/2025", "01/13/2025"], max_rejects=9)
    assert "day first and the month first" in message


def test_two_currencies_are_not_one_column(project):
    assert "is not a number" in refusal(values_read, project, "decimal(9,2)", ["$1", "€2"])


def test_a_word_for_null_is_declared(project):
    assert "`null_values`" in refusal(values_read, project, "integer", ["N/A"])
    assert values_read(project, "integer", ["N/A", "1"], null_values=["N/A"]) == [None, "1"]


def test_a_leading_zero_in_an_integer_key_is_refused(project):
    assert "leading zero" in refusal(read, project, "id\n012\n", {"id": "integer"}, mode="merge")


def test_a_zone_abbreviation_is_read_only_if_it_has_one_meaning(project):
    def moment(zone, **options):
        pattern, value = "%Y-%m-%d %H:%M %Z", f"2026-07-04 10:00 {zone}"
        return values_read(project, "timestamp", [value], timestamp_format=pattern, **options)[0]

    assert "`time_zones: {BST" in refusal(moment, "BST", max_rejects=1)
    assert moment("BST", time_zones={"BST": "+01:00"}) == "2026-07-04 09:00:00"
    assert moment("Europe/London") == "2026-07-04 09:00:00"
    assert moment("EST") == "2026-07-04 15:00:00"


def test_epochs(project):
    def moments(unit, *values):
        return values_read(project, "timestamp", values, timestamp_format=unit)

    assert moments("epoch_s", "1772618400.5", "-1") == [
        "2026-03-04 10:00:00.5",
        "1969-12-31 23:59:59",
    ]
    assert moments("epoch_ms", "1772618400123") == ["2026-03-04 10:00:00.123"]
    assert "epoch_s" in refusal(moments, "epoch_s", "1772618400123")
    found = read(
        project, '{"v": 1772618400}', {"v": "timestamp"}, "t.json", timestamp_format="epoch_s"
    )
    assert found.rows == [("2026-03-04 10:00:00",)]
