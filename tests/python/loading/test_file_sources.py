"""Where files come from, which table they are for, and Parquet that stays outside the lake."""

import gzip
import io
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from load_kit import SIMPLE, counts, declaration, declare, declare_tables, deliver, landed, refusal
from pyarrow import parquet

from lake.loading import landing_tables, load
from lake.loading.files.search import find_files
from lake.loading.files.workspace import new_workspace
from lake.loading.select.matching import match_files


def test_the_longest_name_or_pattern_wins(project):
    declare_tables(
        project,
        declaration(SIMPLE, "orders"),
        declaration(SIMPLE, "orders_items"),
        declaration(SIMPLE, "stock", files="erp/INV*.csv"),
    )
    names = ["Orders 2025.csv", "orders-items.tsv.gz", "erp/inv1.csv", "inv1.csv", "orders.csv.bak"]
    files = find_files(project.settings, [project.write(name, "") for name in names])
    matched, unmatched = match_files(landing_tables(project.root), files)
    assert {table.name: [file.path for file in own] for table, own in matched.items()} == {
        "orders": ["Orders 2025.csv"],
        "orders_items": ["orders-items.tsv.gz"],
        "stock": ["erp/inv1.csv"],
    }
    assert [file.path for file in unmatched] == ["inv1.csv", "orders.csv.bak"]


def test_a_path_is_never_read_as_a_pattern_or_as_sql(project):
    declare(project)
    project.write("day=1/t1.csv", "id,name\n9,not asked for\n")
    deliver(project, {"day=1/t[1].csv": "id,name\n1,a\n", "id=5/t'); --.csv": "id,name\n2,b\n"})
    assert landed(project, "id, _file") == [(1, "day=1/t[1].csv"), (2, "id=5/t'); --.csv")]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        (SIMPLE, {"mode": "upsert"}, "Use one of: merge, replace, append"),
        (SIMPLE, {"key": []}, "mode merge needs a key"),
        (SIMPLE, {"key": ["nope"]}, "is not among its columns"),
        (SIMPLE, {"dateformat": "%d"}, 'no option "dateformat"'),
        (SIMPLE, {"date_format": "DD/MM/YYYY"}, "is not a strptime format"),
        (SIMPLE, {"date_format": "%Q"}, "is not a strptime format"),
        (SIMPLE, {"encoding": "klingon"}, "There is no encoding"),
        ({"id": "hugeint"}, {}, "cannot be landed exactly"),
        ({"id": "int); drop table x; --"}, {}, "cannot be landed exactly"),
        (SIMPLE | {"Name ": "text"}, {}, "two columns answer to the name"),
    ],
)
def test_a_bad_declaration_is_refused(project, columns, options, message):
    declare(project, columns, **options)
    assert message in refusal(landing_tables, project.root)


def test_many_small_files(project):
    declare(project)
    files = {f"t_{n}.csv": f"id,name\n{n},a\n0,v{n}\n" for n in range(1, 301)}
    assert counts(deliver(project, files)) == {"read": 600, "added": 301, "changed": 299}
    assert landed(project)[:2] == [(0, "v300"), (1, "a")]


@pytest.fixture
def bucket(project, s3):
    project.env |= s3.env
    name, client = s3.new_bucket(), s3.client()

    def put(key, body):
        client.put_object(Bucket=name, Key=key, Body=body)

    return f"s3://{name}", put


def test_s3_past_the_first_page_of_a_listing(project, bucket):
    url, put = bucket
    declare(project)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: put(f"in/a{n}.log", b""), range(1001)))
    put("in/t 1.csv", b"id,name\n1,a\n")
    put("in/t+2.csv.gz", gzip.compress(b"id,name\n2,b\n"))
    put("inner/t.csv", b"id,name\n3,another folder\n")
    assert len(load(project.settings, [f"{url}/in"]).unmatched) == 1001
    assert landed(project, "id, _file") == [(1, f"{url}/in/t 1.csv"), (2, f"{url}/in/t+2.csv.gz")]
    assert load(project.settings, [f"{url}/in/t*"]).snapshot is None


def test_a_zip_on_s3(project, bucket):
    url, put = bucket
    declare(project)
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("t.csv", "id,name\n1,a\n")
    put("day.zip", stream.getvalue())
    load(project.settings, [url])
    assert landed(project, "id, _file") == [(1, f"{url}/day.zip/t.csv")]


def test_an_s3_object_that_is_replaced_or_missing_is_refused(project, bucket):
    url, put = bucket
    put("t.csv", b"old")
    [file] = find_files(project.settings, [f"{url}/t.csv"])
    put("t.csv", b"new")
    with new_workspace(project.settings) as workspace:
        assert "changed while it was being read" in refusal(workspace.fetch, file)
    assert "There is no file at" in refusal(find_files, project.settings, [f"{url}/u.csv"])
    assert "Cannot list" in refusal(find_files, project.settings, [f"{url}-gone/t.csv"])


def test_parquet_outside_the_lake_joins_lake_tables(project, bucket):
    url, put = bucket

    def rates(rate):
        stream = io.BytesIO()
        parquet.write_table(pa.table({"id": [1], "rate": [rate]}), stream)
        return stream.getvalue()

    declare(project)
    deliver(project, {"t.csv": "id,name\n1,a\n"})
    put("rates/1.parquet", rates(10))
    # dbt-duckdb puts the path into SQL as it is, and the project's own has a quote in it.
    local = project.write("../outside/rates.parquet", rates(1)).resolve()
    places = {"near": str(local), "far": f"{url}/rates/*.parquet"}
    tables = [
        {"name": name, "config": {"meta": {"external_location": place}}}
        for name, place in places.items()
    ]
    project.write("models/_outside.yml", {"sources": [{"name": "outside", "tables": tables}]})
    project.write(
        "models/marts/joined.sql",
        """select name, near.rate + far.rate as rate from {{ source('s', 't') }}
        join {{ source('outside', 'near') }} as near using (id)
        join {{ source('outside', 'far') }} as far using (id)""",
    )
    project.lake("build", "--target", "prod")
    assert project.rows("from marts.joined") == [("a", 11)]
    put("rates/1.parquet", rates(20))
    project.lake("build", "--target", "prod")
    assert project.rows("from marts.joined") == [("a", 21)]
