"""Seeded properties: any table in any dialect loads back equal, and the modes match a model."""

import csv
import gzip
import io
import json
import random
import uuid
from collections import Counter
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import pytest
from load_kit import counts, declare, deliver, landed, read

PIECES = [*"ab é€中😀,;|\t\"'\\#%{}=-0", "\n", "\r\n", "\r", "NULL", '""', '" "', "sep=", "\0"]


def moment(rng):
    return datetime(1950, 1, 1) + timedelta(seconds=rng.randrange(100 * 365 * 86400))


VALUES = {
    "varchar": lambda rng: "".join(rng.choices(PIECES, k=rng.randint(1, 5))),
    "bigint": lambda rng: rng.randint(-(2**63), 2**63 - 1) // 10 ** rng.randint(0, 18),
    "decimal(18,2)": lambda rng: Decimal(rng.randrange(-(10**9), 10**9)).scaleb(-2),
    "double": lambda rng: rng.random() * 10 ** rng.randint(-20, 20),
    "boolean": lambda rng: rng.random() < 0.5,
    "uuid": lambda rng: uuid.UUID(int=rng.getrandbits(128)),
    "date": lambda rng: moment(rng).date(),
    "timestamp": moment,
}


class Dialect:
    def __init__(self, rng):
        self.rng = rng
        self.mark, self.group = rng.choice([(".", ""), (".", ","), (",", "."), (",", " ")])
        self.date = rng.choice(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y"])
        self.zone = rng.choice([None, timezone(timedelta(minutes=rng.randrange(-720, 720, 15)))])
        self.truths = rng.choice([("false", "true"), ("N", "Y"), ("0", "1")])
        self.encoding = rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16"])

    def spell(self, kind, value):
        if value is None:
            return ""
        if kind in ("bigint", "decimal(18,2)", "double"):
            text = repr(value) if kind == "double" else f"{value:,}"
            return text.translate({ord(","): self.group, ord("."): self.mark})
        if kind == "timestamp" and self.zone:
            return (value + self.zone.utcoffset(None)).replace(tzinfo=self.zone).isoformat()
        if kind in ("date", "timestamp"):
            return value.strftime(self.date + ("" if kind == "date" else " %I:%M:%S %p"))
        return self.truths[value] if kind == "boolean" else str(value)

    def file(self, columns, rows):
        rng, text = self.rng, io.StringIO()
        order = rng.sample(range(len(columns)), len(columns))
        names, kinds = list(columns), list(columns.values())
        if rng.random() < 0.2:
            objects = (
                {names[at]: self.spell(kinds[at], row[at]) or None for at in order} for row in rows
            )
            return "t.jsonl", "\n".join(map(json.dumps, objects)).encode(self.encoding)
        end, delimiter = rng.choice(["\n", "\r\n", "\r"]), rng.choice(",;\t|")
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        case = rng.choice([str, str.upper, lambda name: name.replace("_", " ")])
        lines = [[case(names[at]) for at in order]]
        lines += ([self.spell(kinds[at], row[at]) for at in order] for row in rows)
        text.write(rng.choice(["", "", f"A report{end}{end}"]))
        for fields in lines:
            # Written with CRLF, so that the csv module quotes both characters.
            line = io.StringIO()
            csv.writer(line, delimiter=delimiter, quoting=quoting).writerow(fields)
            text.write(line.getvalue()[:-2] + end * rng.choice([1, 1, 1, 2]))
        content = text.getvalue().encode(self.encoding)
        return ("t.csv.gz", gzip.compress(content)) if rng.random() < 0.2 else ("t.csv", content)


def as_text(value):
    return None if value is None else str(value).lower() if type(value) is bool else str(value)


@pytest.mark.parametrize("seed", range(40))
def test_any_table_in_any_dialect_loads_back_equal(project, seed):
    rng = random.Random(seed)
    kinds = rng.choices([*VALUES, "varchar", "varchar"], k=rng.randint(1, 5))
    columns = {"id": "bigint"} | {f"col_{at}": kind for at, kind in enumerate(kinds)}
    rows = [
        (n, *(VALUES[kind](rng) if rng.random() < 0.85 else None for kind in kinds))
        for n in range(rng.randint(1, 40))
    ]
    dialect = Dialect(rng)
    name, content = dialect.file(columns, rows)
    settings = {"encoding": dialect.encoding, "decimal_separator": dialect.mark}
    settings |= {"date_format": dialect.date} if "/" in dialect.date else {}
    found = read(project, content, columns, name, **settings).rows
    assert found == [tuple(map(as_text, row)) for row in rows]


@pytest.mark.parametrize("mode", ["merge", "replace", "append"])
def test_deliveries_give_the_same_table_however_they_are_batched(project, mode):
    rng, table = random.Random(mode), []
    declare(project, mode=mode)
    for call in range(3):
        files, expected = {}, Counter()
        for number in range(rng.randint(1, 4)):
            rows = [(key, rng.choice(["a", "b", None])) for key in rng.sample(range(8), 5)]
            lines = "".join(f"{key},{name or ''}\n" for key, name in rows)
            # Blank lines make each file's bytes its own, so that none is skipped as a copy.
            files[f"t_{call}_{number}.csv"] = f"id,name\n{lines}" + "\n" * (4 * call + number)
            for row in rows:
                is_held = mode != "append" and row in table
                is_known = mode == "merge" and row[0] in dict(table)
                expected.update(
                    ["read", "unchanged" if is_held else "changed" if is_known else "added"]
                )
            if mode == "replace":
                expected += Counter(removed=len({*table} - {*rows}))
            merged = [*(dict(table) | dict(rows)).items()]
            table = {"merge": merged, "replace": rows, "append": table + rows}[mode]
        assert counts(deliver(project, files)) == expected
    assert Counter(landed(project)) == Counter(table)
