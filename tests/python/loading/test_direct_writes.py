"""A large first load is written by Arrow, and must leave the table that DuckDB would."""

import csv
import io
import random
import uuid

import pyarrow as pa
import pytest
from load_kit import counts, declaration, declare, declare_tables, deliver, landed, refusal

from lake.ducklake import arrow_files
from lake.ducklake.connection import open_lakes
from lake.loading.check.sorted_keys import SortedKeys
from lake.loading.formats import opening
from lake.loading.formats.csv import blocks
from lake.loading.write import streams

HEAD = "id,name\n"
BY_ARROW = "ducklake-________-____-4%"  # DuckLake names its own files with a UUID of version 7.
VALUES = {
    "varchar": lambda r: r.choice(["a", "b c", "é😀", "x,y", 'a "b"', " ", "it's", "NULL x"]),
    "boolean": lambda r: r.choice(["true", "F", "Yes", "0"]),
    "tinyint": lambda r: r.choice([-128, 127, 0]),
    "uinteger": lambda r: r.choice([0, 7, 2**32 - 1]),
    "bigint": lambda r: r.choice([-(2**63), 2**63 - 1, r.randrange(99)]),
    "ubigint": lambda r: r.choice([1, 2**64 - 1]),
    "decimal(9,2)": lambda r: r.choice(["-9999999.99", "0.5", "12", "-0.07"]),
    "decimal(18,4)": lambda r: r.choice(["-1234567890123.4567", "3.25", "0"]),
    "decimal(30,2)": lambda r: r.choice(["-1.10", "9999999999999.99"]),
    "double": lambda r: r.choice(["0.1", "-2.5", "1000000"]),
    "date": lambda r: r.choice(["1000-01-01", "2024-02-29", "9999-12-31"]),
    "timestamp": lambda r: r.choice(["1969-12-31 23:59:59.5", "2026-03-02T14:30:00"]),
    "timestamptz": lambda r: r.choice(["1999-01-01 00:00:00Z", "1999-01-01 00:00:00.25Z"]),
    "uuid": lambda r: uuid.UUID(int=r.getrandbits(128)),
}
FOR_SQL = ['="007"', "two\nlines", "Toyota", " NULL ", "z" * (arrow_files.LONGEST_TEXT + 200)]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 600)
    monkeypatch.setattr(opening, "LARGE_BYTES", 0)
    monkeypatch.setattr(arrow_files, "GROUP_ROWS", 5)


def written_by_arrow(project, table="t"):
    where = f"parse_filename(filename) like '{BY_ARROW}'"
    return project.value(f"select count(*) from landing_s.{table} where {where}")


def numbered(numbers, name="a"):
    return HEAD + "".join(f"{n},{name}\n" for n in numbers)


def random_file(rng, columns, keys):
    text = io.StringIO()
    writer = csv.writer(text, lineterminator=rng.choice(["\n", "\r\n"]))
    writer.writerow(columns)
    for key in keys:
        row = {name: VALUES[kind](rng) for name, kind in columns.items()}
        row |= {name: rng.choice(["", "NULL"]) for name in columns if rng.random() < 0.1}
        row |= {"c0": rng.choice(FOR_SQL)} if rng.random() < 0.1 else {}
        writer.writerow((row | {"id": key}).values())
        text.write(rng.choice([""] * 20 + ["\n", "," * (len(columns) - 1) + "\n"]))
    return text.getvalue()


@pytest.mark.parametrize("seed", range(4))
def test_files_land_as_they_would_if_they_were_small(project, monkeypatch, seed):
    rng = random.Random(seed)
    columns = {"id": "bigint"} | {f"c{at}": kind for at, kind in enumerate(VALUES)}
    mode = ["merge", "append"][seed % 2]
    options = {"mode": mode, "null_values": ["NULL"], "extra_rows": "keep"}
    optional = {name: (kind, {"optional": name != "id"}) for name, kind in columns.items()}
    declare_tables(project, *(declaration(optional, name, **options) for name in "tu"))
    contents = [random_file(rng, columns, rng.sample(range(300), 60)) for _ in range(3)]
    contents.append(random_file(rng, dict([*columns.items()][:4]), rng.sample(range(300), 20)))
    again = random_file(rng, columns, range(300, 305))
    contents += [again, again + "\n"]

    large = deliver(project, {f"t_{at}.csv": each for at, each in enumerate(contents)})
    monkeypatch.setattr(opening, "LARGE_BYTES", 2**30)
    small = deliver(project, {f"u_{at}.csv": each for at, each in enumerate(contents)})

    assert written_by_arrow(project) > 15
    assert written_by_arrow(project, "u") == 0
    assert [*large.tables[0].landed.values()] == [*small.tables[0].landed.values()]
    shown = "select columns('^(id|c)')::varchar, _file[2:] from landing_s.{} order by all"
    assert project.rows(shown.format("t")) == project.rows(shown.format("u"))
    marks = "select key_hash from _lake.key_marks where landing_table = 'landing_s.{}' order by 1"
    assert mode == "append" or project.rows(marks.format("t")) == project.rows(marks.format("u"))


@pytest.mark.parametrize("seed", range(2))
def test_a_filter_finds_each_value_after_later_loads(project, seed):
    """DuckLake trusts its statistics, and runs of nulls or long texts could spoil them."""
    rng = random.Random(seed)
    columns = {"id": "bigint"} | {f"c{at}": kind for at, kind in enumerate(VALUES)}
    declare(project, columns, null_values=["NULL"], extra_rows="keep")
    empty = "".join(f"{n}{',' * len(VALUES)}\n" for n in range(100, 250))
    deliver(project, {"t_1.csv": random_file(rng, columns, range(60)) + empty})
    assert written_by_arrow(project) > 180
    for number in (2, 3):
        deliver(project, {f"t_{number}.csv": random_file(rng, columns, [1000 + number])})

    with open_lakes(project.settings) as con:
        con.execute("use datalake; create temp table copied as from landing_s.t")
        for name, kind in columns.items():
            ends = f"select min({name})::varchar, max({name})::varchar from copied"
            for value in con.execute(ends).fetchone():
                count = f"select count(*) filter ({name} is null) from {{0}} union all "
                count += f"select count(*) from {{0}} where {name} = ?::{kind}"
                found, expected = (
                    con.execute(count.format(rows), [value]).fetchall()
                    for rows in ("landing_s.t", "copied")
                )
                assert found == expected, name


@pytest.mark.parametrize("first", ["true", "false"])
def test_a_flag_that_comes_later_is_found(project, first):
    declare(project, {"id": "integer", "name": "boolean"})
    deliver(project, {"t_1.csv": numbered(range(9), first)})
    deliver(project, {"t_2.csv": numbered([10], "true"), "t_3.csv": numbered([11], first)})
    deliver(project, {"t_4.csv": numbered([12], "false")})
    assert written_by_arrow(project) == 9
    for value in ("true", "false"):
        found = project.value(f"select count(*) from landing_s.t where name = {value}")
        assert found == (11 if value == first else 1)


def test_a_long_text_is_found_after_a_later_load(project):
    long = "z" * 5000
    declare(project)
    deliver(project, {"t_1.csv": numbered(range(300)) + f"300,{long}\n"})
    deliver(project, {"t_2.csv": numbered([301], "m")})
    count = "select count(*) from landing_s.t where name = '{}'"
    assert [project.value(count.format(name)) for name in ("a", "m", long)] == [300, 1, 1]
    assert written_by_arrow(project) == 300


def test_zero_keeps_its_sign(project):
    declare(project, {"id": "integer", "name": "double"})
    deliver(project, {"t.csv": HEAD + "1,0.0\n2,-0.0\n3,0.0\n"})
    assert landed(project, "id, name::varchar") == [(1, "0.0"), (2, "-0.0"), (3, "0.0")]


@pytest.mark.parametrize(
    ("keys", "is_looked_at"),
    [
        ([(n // 3, n % 3) for n in range(300)], False),
        ([(n // 3, -n) for n in range(300)], False),
        ([(n % 3, n) for n in range(300)], True),
    ],
    ids=["sorted", "sorted by the first column", "not sorted"],
)
def test_sorted_keys_need_no_second_look(project, monkeypatch, keys, is_looked_at):
    looks = []
    monkeypatch.setattr(streams, "repeated_hashes", lambda *args: looks.append(args))
    declare(project, {"id": "integer", "name": "integer"}, key=["id", "name"])
    deliver(project, {"t.csv": HEAD + "".join(f"{a},{b}\n" for a, b in keys)})
    assert (written_by_arrow(project), bool(looks)) == (300, is_looked_at)


@pytest.mark.parametrize("name", ["b", "Toyota"], ids=["plain", "left to SQL"])
def test_a_repeated_key_is_refused_wherever_a_block_ends(project, monkeypatch, name):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 6)
    declare(project)
    for at in range(1, 4):
        content = numbered(range(at + 1)) + f"{at},{name}\n9,a\n"
        assert f"line {at + 3}" in refusal(deliver, project, {"t.csv": content})


def test_a_key_repeated_in_one_of_many_files_is_refused(project):
    declare(project)
    files = {"t_1.csv": numbered(range(200)), "t_2.csv": numbered(range(200, 400)) + "205,b\n"}
    assert "line 202" in refusal(deliver, project, files)


def test_sorted_keys_are_called_distinct_only_if_they_are():
    rng, proven = random.Random(0), 0
    for _ in range(300):
        rows = [{"a": rng.randrange(4), "b": rng.choice("uvwxyz")} for _ in range(6)]
        rows.sort(key=rng.choice([lambda row: row["a"]] * 3 + [lambda row: row["b"]]))
        keys, cut = SortedKeys(), rng.randint(1, 3)
        for part in (rows[:cut], rows[cut:4], rows[4:]):
            keys.add(pa.RecordBatch.from_pylist(part))
        is_sorted = rows == sorted(rows, key=lambda row: row["a"])
        assert keys.are_distinct == (is_sorted and len({str(row) for row in rows}) == 6)
        proven += keys.are_distinct
    assert proven > 50


@pytest.mark.parametrize("row", [",a", " ,a", "1.5,a", "7", '7,a"b"c,'])
@pytest.mark.parametrize("key", ["integer", "varchar"])
def test_a_refused_load_leaves_no_file(project, row, key):
    declare(project, {"id": key, "name": "varchar", "n": "integer"})
    good = "".join(f"{n},a,1\n" for n in range(300))
    bad = f"{row},{'x' if key == 'varchar' and row == '1.5,a' else 1}\n"
    assert "line 302" in refusal(deliver, project, {"t.csv": f"id,name,n\n{good}{bad}"})
    assert not list(project.root.rglob("*.parquet"))


def test_a_total_in_the_middle_is_passed_over(project):
    declare(project, {"name": "varchar", "id": "integer"}, mode="append")
    rows = "a,1\n" * 3000
    report = deliver(project, {"t.csv": f"name,id\n{rows}Subtotal,3000\n{rows}"})
    assert counts(report)["added"] == 6000


def test_later_files_correct_earlier_ones_without_a_second_start(any_catalog):
    declare(any_catalog)
    files = [numbered(range(200)), numbered([5, 200], "b"), numbered([5, 6], "b")]
    report = deliver(any_catalog, {f"t_{at}.csv": each for at, each in enumerate(files)})
    assert counts(report) == {"read": 204, "added": 201, "changed": 2, "unchanged": 1}
    assert written_by_arrow(any_catalog) == 199
    assert landed(any_catalog, "id, name, _file")[4:7] == [
        (4, "a", "t_0.csv"),
        (5, "b", "t_1.csv"),
        (6, "b", "t_2.csv"),
    ]


def test_many_files_are_streamed_if_they_are_large_together(project, monkeypatch):
    monkeypatch.setattr(opening, "LARGE_BYTES", 3200)
    declare(project)
    files = {f"t_{n:02}.csv": numbered(range(n * 100, n * 100 + 50)) for n in range(20)}
    deliver(project, files | {"t_99.csv": HEAD + "9999.0,a\n"})
    assert (written_by_arrow(project), len(landed(project))) == (1000, 1001)


def test_the_table_can_be_altered_merged_moved_and_backed_up(project, monkeypatch, tmp_path):
    monkeypatch.setattr(arrow_files, "_FILE_BYTES", 1)
    declare(project)
    deliver(project, {"t_1.csv": numbered(range(400))})
    assert project.value("select count(distinct filename) from landing_s.t") > 2
    declare(project, {"id": "bigint", "label": ("varchar", {"renamed_from": ["name"]})})
    deliver(project, {"t_2.csv": "id,label\n0,b\n"})
    rows = [(n, "a" if n else "b") for n in range(400)]
    project.lake("backup", tmp_path / "backup")

    moved = project.copy(tmp_path / "moved")
    project.root.rename(tmp_path / "gone")
    assert (landed(moved), written_by_arrow(moved)) == (rows, 399)
    moved.lake("maintain")
    moved.lake("check")
    assert landed(moved) == rows and written_by_arrow(moved) < 200
    moved.lake("restore", tmp_path / "backup", "--replace", "--yes")
    assert (landed(moved), written_by_arrow(moved)) == (rows, 399)


@pytest.mark.parametrize(
    ("table", "env"), [("größe", {}), ("t", {"LAKE_ENCRYPTED": "true"})], ids=["name", "encrypted"]
)
def test_duckdb_writes_where_an_added_file_would_be_lost(project, table, env):
    project.env |= env
    declare_tables(project, declaration({"id": "integer", "name": "varchar"}, table))
    deliver(project, {f"{table}.csv": numbered(range(9))})
    assert written_by_arrow(project, table) == 0
    assert project.value(f"select sum(id) from landing_s.{table}") == 36
