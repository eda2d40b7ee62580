"""What a large file's decoder accepts, the SQL that checks a small file reads as the same value."""

import random
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

from lake.loading.check import styles, values
from lake.loading.declare.tables import Column, Spelling
from lake.loading.formats.csv.decoding import decoder_for

TYPES = ["tinyint", "uinteger", "bigint", "ubigint", "double", "decimal(5,0)", "decimal(4,2)"]
TYPES += ["decimal(18,3)", "decimal(38,9)", "decimal(2,2)"]
ZONES = ["", "Z", "z", "+01", "+05:30", "+23:00", "+01Z"]
ODD = ["0x1F", "1e3", "4.00638E+12", "nan", " 1", "+1", "-", ".", "1.", ".5", "-.5", "1.2.3", "1/2"]
ODD += ["007", "-007", "-0", "-0.00", "1-", ".-5", "1.200", "128", "-128", "-9223372036854775808"]
ODD += ["-922337203685477.808", "0.1000000000000000001", "18446744073709551615", "99999", ""]


def decoded(column, texts, delimiter=","):
    decoder = decoder_for(column, delimiter)
    left, found = decoder.split(pa.array(texts)) if decoder else (None, None)
    return found if decoder and left.null_count == len(texts) else None


def number(rng):
    whole = str(rng.randrange(10 ** rng.choice([1, 1, 1, 2, 2, 4, 9, 16])))
    fraction = "".join(rng.choices("0059", k=rng.choice([0, 0, 0, 1, 2, 2, 3, 4])))
    return rng.choice(["", "", "-"]) + whole + "." * bool(fraction) + fraction


@pytest.mark.parametrize("data_type", TYPES)
@pytest.mark.parametrize(
    ("delimiter", "is_key", "spelling"),
    [
        (",", True, Spelling()),
        (";", False, Spelling()),
        (",", False, Spelling(None, None, None, ".")),
    ],
)
def test_a_decoded_value_is_the_one_that_sql_reads(data_type, delimiter, is_key, spelling):
    rng, column = random.Random(0), Column("n", data_type, spelling=spelling, is_key=is_key)
    blocks = [[odd, "0"] for odd in ODD] + [["0", odd] for odd in ODD]
    blocks += [[number(rng) for _ in range(rng.randint(1, 3))] for _ in range(400)]
    is_declined = data_type == "double" and delimiter == ";"
    is_declined |= spelling.declared_mark == "," and "int" not in data_type
    assert_same_as_sql(column, blocks, delimiter, least=0 if is_declined else 5)


@pytest.mark.parametrize("data_type", ["date", "timestamp", "timestamptz"])
def test_a_decoded_time_is_the_one_that_sql_reads(data_type):
    days = ["2024-02-29", "9999-12-31", "1000-01-01", "1582-10-10", "1969-12-31", "1900-01-01"]
    days += ["2026-02-29", "0000-01-01", "0026-03-02", "2026-3-2", "2026/03/02", "20260302"]
    clocks = ["", " 14", " 14:30", "T14:30:59", " 00:00:00.5", " 23:59:59.123456", " 24:00:00"]
    clocks += [" 14:30:60", " 14:30:00.", " 14:30:00.1234567", " 14:30:00,5", "_14:30:00"]
    texts = [day + clock + zone for day in days for clock in clocks for zone in ZONES]
    blocks = [[text, ""] for text in texts] + [["2026-03-02 14:30:00Z", text] for text in texts]
    assert_same_as_sql(Column("n", data_type), blocks, ",", least=6)


def assert_same_as_sql(column, blocks, delimiter, least):
    """`least` is how many of the blocks must be decoded; if it is 0, none may be."""
    pairs = [
        pa.table({"text": texts, "found": found})
        for texts in blocks
        if (found := decoded(column, texts, delimiter)) is not None
    ]
    assert len(pairs) >= least if least else not pairs
    [style] = styles.settle([(column, {})], delimiter)
    with duckdb.connect() as con:
        con.execute("set TimeZone = 'UTC'; set Calendar = 'gregorian'")
        for rows in [pa.concat_tables(pairs)] if pairs else []:
            differs = f"""found::{column.data_type}::varchar
                is distinct from ({values.converted("text", column, style)})::varchar"""
            assert con.from_arrow(rows).filter(differs).fetchall() == []


def test_amounts_are_decoded_with_or_without_their_last_zeros():
    column = Column("n", "decimal(9,2)")
    for texts in (["12.50", "", "-0.07"], ["12.5", "", "-0.07"], ["3", "", "-1234567.1"]):
        assert decoded(column, texts).to_pylist() == [Decimal(t) if t else None for t in texts]
    assert decoded(column, ["12.50", "1.005"]) is None
