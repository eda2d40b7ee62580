"""Large files are split by Arrow, and must give the rows that the careful reader gives."""

import csv
import io
import random
import uuid

import duckdb
import pytest
from load_kit import counts, declare, deliver, landed, read, refusal
from xxhash import xxh3_128_hexdigest

from lake.loading import landing_tables
from lake.loading.add_source import add_source
from lake.loading.check.batches import Batch, NotClean, reading
from lake.loading.files.search import find_files
from lake.loading.files.workspace import new_workspace
from lake.loading.formats import opening
from lake.loading.formats.csv import blocks
from lake.loading.formats.layouts import Delivery
from lake.loading.formats.opening import Opener

COLUMNS = {"note": "varchar", "id": "uuid", "other": "uuid", "n": "integer"}
HEAD = "note,id,other,n\n"
ID = "0123abcd-ef01-4567-89ab-cdef01234567"
GOOD = f"a,{ID},{ID},1\n" * 3
PIECES = [*'ab é😀,"\ufeff', "\n", "\r\n", "\r", '" "']


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 150)
    monkeypatch.setattr(opening, "LARGE_BYTES", 0)


def read_in_blocks(project, content, columns=COLUMNS, **options):
    """The rows as text, or None if they are left to another reader."""
    declare(project, columns, mode="append", **options)
    [table], path = landing_tables(project.root), project.write("t.csv", content)
    [file] = find_files(project.settings, [path])
    with duckdb.connect() as con, new_workspace(project.settings) as workspace:
        opener = Opener(con, workspace, table, rushed={file})
        opened = opener.quickly(Delivery(file))
        if opened.layout.reader != "blocks":
            return None
        rows = Batch(table, (opened,)).streaming(opener).clean_rows()
        query = f"select columns('^c')::varchar from ({rows})"
        try:
            with reading():
                return con.execute(query).fetchall()
        except NotClean:
            return None


@pytest.mark.parametrize("seed", range(8))
def test_strict_csv_is_read_back_equal_wherever_blocks_end(project, seed):
    rng, text, rows = random.Random(seed), io.StringIO(), []
    writer = csv.writer(text, quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    writer.writerow(COLUMNS)
    for number in range(200):
        ids = [uuid.UUID(int=rng.getrandbits(128)) if rng.random() < 0.9 else None for _ in "ab"]
        spell = rng.choice([str] * 8 + [lambda id: str(id).upper(), lambda id: id.hex])
        note = "".join(rng.choices(PIECES, k=rng.randint(1, 30)))
        writer.writerow([note, *(id and spell(id) for id in ids), number])
        text.write(rng.choice([""] * 9 + ["\n", ",,,\r\n", "  \n", ",\n"]))
        rows.append((note, *(id and str(id) for id in ids), str(number)))
    content = "\ufeff" * (seed % 2) + text.getvalue().rstrip("\r\n" * (seed % 3))
    assert read_in_blocks(project, content) == rows


@pytest.mark.parametrize(
    "row",
    [
        f'5" nail,{ID},,1\n6" nail,{ID},,1\n',
        f'"a"b,{ID},,1\n',
        f' "a",{ID},,1\n',
        f'"never closed,{ID},,1\n',
        f"a\0,{ID},,1\n",
        f"a,{ID},\n",
        f"a,{ID},,1,\n",
        f"a,{ID},,1.5\n",
        f"a,{ID[:-1]}g,,1\n",
        f"a,{ID.replace('-', '0')},,1\n",
        f"a,{ID[:-1]},{ID}0,1\n",
        b"caf\xe9,,,1\n",
    ],
)
def test_anything_else_is_left_to_the_careful_reader(project, row):
    row = row if isinstance(row, bytes) else row.encode()
    before = (HEAD + GOOD * 100).encode()  # More than is looked at with the header.
    assert len(read_in_blocks(project, before)) == 300
    assert read_in_blocks(project, before + row + GOOD.encode()) is None


@pytest.mark.parametrize(
    ("kind", "usual", "odd"),
    [
        ("integer", "7", ["0x1F", "0X1F", "1e3", "1.5", " 7", "007", "+7", "-", " ", "NaN", "NA"]),
        ("utinyint", "7", ["256", "-1", "-0"]),
        ("date", "2026-03-02", ["0026-03-02", "2026-3-2", " 2026-03-02", "2026-02-29", "N/A"]),
        ("boolean", "yes", ["Y", "2", "\u0130", " no", "null"]),
    ],
)
def test_arrow_reads_no_value_that_a_small_file_would_not_give(project, kind, usual, odd):
    columns = {"n": kind, "m": "integer"}
    for text in odd:
        content = "n,m\n" + f"{usual},1\n" * 300 + f"{text},1\n"
        if (rows := read_in_blocks(project, content, columns)) is not None:
            assert rows == read(project, content, columns, quote="none").rows
    assert read_in_blocks(project, f"n,m\n{usual},1\n", columns)


def test_a_block_without_quotes_is_read_in_pieces(project, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(blocks, "_PIECE_BYTES", 37)
    rows = [(f"\ufeffé{'a' * (n % 9)}", str(n)) for n in range(500)]
    content = "note,n\r\n" + "".join(f"{note},{n}\r\n" for note, n in rows)
    assert read_in_blocks(project, content, {"note": "varchar", "n": "integer"}) == rows


def test_a_uuid_can_stand_for_no_value(project):
    content = f"id\n{ID}\n"
    options = {"columns": {"id": "uuid"}, "null_values": [ID]}
    assert read_in_blocks(project, content, **options) == [(None,)]


def test_a_large_file_is_hashed_as_it_lands_and_its_copy_is_skipped(project):
    declare(project, COLUMNS, mode="append")
    content = HEAD + GOOD * 9 + "\x1a"
    assert counts(deliver(project, {"t.csv": content}))["added"] == 27
    recorded = project.rows("select file_hash, unzipped_bytes from _lake.ledger")
    assert recorded == [(xxh3_128_hexdigest(content.encode()), len(content))]
    assert deliver(project, {"t_copy.csv": content}).snapshot is None

    deliver(project, {"t.csv": HEAD + GOOD * 9 + '5" nail,,,2\n'})
    assert landed(project, "distinct note") == [('5" nail',), ("a",)]
    assert "line 29" in refusal(deliver, project, {"t_2.csv": HEAD + GOOD * 9 + "a,b,,1\n"})


@pytest.mark.parametrize("n", ["2", "2.0"])
def test_a_large_file_corrects_a_table_in_any_spelling(project, n):
    declare(project, COLUMNS)
    deliver(project, {"t.csv": HEAD + GOOD})
    assert counts(deliver(project, {"t_2.csv": f"{HEAD}b,{ID},,{n}\n"})) == {
        "read": 1,
        "changed": 1,
    }
    assert landed(project) == [("b", uuid.UUID(ID), None, 2)]


def test_ctrl_c_while_a_block_is_read_is_not_taken_for_a_bad_row(project, monkeypatch):
    def interrupted(self):
        yield from ()
        raise KeyboardInterrupt

    monkeypatch.setattr(blocks.Blocks, "_batches", interrupted)
    with pytest.raises(KeyboardInterrupt):
        read_in_blocks(project, HEAD + GOOD)


def test_a_large_file_can_be_declared_and_tried(project):
    project.write("in/t.csv", HEAD + GOOD)
    add_source(project.settings, "s", [project.root / "in"])
    report = deliver(project, {"in/t.csv": HEAD + GOOD}, dry_run=True)
    assert counts(report)["read"] == 3
