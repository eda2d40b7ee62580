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
    pairs = [
        pa.table({"text": texts, "found": found})
        for texts in blocks
        if (found := decoded(column, texts, delimiter)) is not None
    ]
    is_declined = data_type == "double" and delimiter == ";"
    is_declined |= spelling.declared_mark == "," and "int" not in data_type
    assert not pairs if is_declined else len(pairs) > 5
    [style] = styles.settle([(column, {})], delimiter)
    with duckdb.connect() as con:
        for rows in [pa.concat_tables(pairs)] if pairs else []:
            differs = f"""found::{data_type}::varchar
                is distinct from ({values.converted("text", column, style)})::varchar"""
            assert con.from_arrow(rows).filter(differs).fetchall() == []


def test_amounts_are_decoded_with_or_without_their_last_zeros():
    column = Column("n", "decimal(9,2)")
    for texts in (["12.50", "", "-0.07"], ["12.5", "", "-0.07"], ["3", "", "-1234567.1"]):
        assert decoded(column, texts).to_pylist() == [Decimal(t) if t else None for t in texts]
    assert decoded(column, ["12.50", "1.005"]) is None
