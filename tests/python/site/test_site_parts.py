"""Report files, charts, the output folder, the server and redaction, without dbt."""

import threading
from http.client import HTTPConnection

import duckdb
import pytest

from lake.errors import LakeError
from lake.health.privacy import Redactor
from lake.site import output, serving
from lake.site.artifacts import Artifacts
from lake.site.charts import Chart
from lake.site.reports import Query, read_reports, run_query


def draw(sql, **options):
    chart = Chart(**{"title": "A chart", "type": "bar", **options})
    artifacts = Artifacts({"nodes": {}, "sources": {}}, {}, None)
    with duckdb.connect() as con:
        return run_query(con, artifacts, Query("chart.sql", sql, chart))


def test_dates_are_sorted_and_a_missing_cell_stays_blank():
    plot = draw(
        """from (values (date '2026-02-01', 'a', 1.50), ('2026-01-01', null, 2000))
        as t (month, kind, amount); -- the end""",
        series="kind",
        format="money",
    )
    assert (plot.labels, plot.time_unit) == (["2026-01", "2026-02"], "month")
    assert {each.name: each.texts for each in plot.series} == {
        "a": ["", "1.50"],
        "(none)": ["2,000.00", ""],
    }


def test_figures_are_exact_and_a_division_by_zero_is_blank():
    plot = draw("select 9007199254740993 as a, 1 / 0 as b, 0 / 0 as c", type="figures")
    assert [each.texts for each in plot.series] == [["9,007,199,254,740,993"], [""], [""]]


@pytest.mark.parametrize(
    ("sql", "options", "message"),
    [
        ("select range, 1 from range(1000000)", {}, "more than 5,000 rows"),
        ("select 1, range as k, 2 from range(40)", {"series": "k"}, "40 series"),
        ("select 'a' as day, 1 from range(2)", {}, "several rows for one day"),
        ("select 'a', 'b' as name", {}, "name does not hold numbers"),
        ("select 'a', [1]", {}, "a list or a struct"),
        ("select 1", {}, "a column of labels and then"),
        ("select 'a', 1", {"series": "kind"}, "select three columns"),
        ("select 'a', 1 as n", {"format": {"m": "money"}}, 'no column "m"'),
        ("from range(2)", {"type": "figures"}, "one row"),
        ("create table t (i int)", {}, "one select statement"),
        ("select 1, 2; select 3, 4", {}, "one select statement"),
        ("from {{ ref('nothing') }}", {}, 'no model or source named "nothing"'),
        ("select {{ var('x') }}", {}, "Use plain SQL"),
        ("selec 1", {}, "syntax error"),
    ],
)
def test_a_query_that_cannot_be_drawn_says_why(sql, options, message):
    with pytest.raises(LakeError, match=message):
        draw(sql, **options)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("health", "charts: []", "already has a page named health"),
        ("r", "", "a list named `charts`"),
        ("r", "title: [", "while parsing"),
        ("r", "title: A", "a list named `charts`"),
        ("r", "charts: [{title: A}]", "chart 1: It needs `query`"),
        (
            "r",
            "charts: [{query: q}, {query: gone}]",
            "chart 2: There is no file reports/r/gone.sql",
        ),
        ("r", "charts: [{query: q, type: pie}]", 'no type "pie". Use one of: line'),
        ("r", "charts: [{query: q, format: {a: euro}}]", 'no format "euro"'),
        ("r", "charts: [{query: q, titel: A}]", 'no key "titel"'),
    ],
)
def test_a_faulty_report_file_is_named_with_the_remedy(project, name, text, message):
    project.write(f"reports/{name}.yml", text)
    project.write("reports/r/q.sql", "select 'a', 1")
    with pytest.raises(LakeError, match=f"(?s)^reports/{name}.yml: .*{message}.*No site was"):
        read_reports(project.root)


def test_a_new_site_replaces_the_last_one_and_nothing_else(project):
    out = project.write("public/CNAME", "theirs").parent
    output.write(project.settings, out, {"index.html": b"1", "gone.html": b"1"})
    output.write(project.settings, out, {"index.html": b"2"})
    with pytest.raises(LakeError, match="CNAME exists, and `lake docs` did not write it"):
        output.write(project.settings, out, {"index.html": b"3", "CNAME": b"3"})
    with pytest.raises(LakeError, match="is a file"):
        output.write(project.settings, out / "CNAME", {})
    left = {file.name: file.read_text() for file in out.glob("[!.]*")}
    assert left == {"CNAME": "theirs", "index.html": "2"}


def test_the_server_answers_only_for_the_site_and_only_by_a_local_name():
    def status(path, host):
        client = HTTPConnection(*server.server_address)
        client.request("GET", path, headers={"Host": host})
        with client.getresponse() as answer:
            return answer.status

    with serving.server({"index.html": b"hello"}, 0) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            assert server.server_address[0] == "127.0.0.1"
            assert status("/?model=a", "localhost:80") == 200
            assert status("/../.env", "localhost") == 404
            assert status("/", "elsewhere.invalid") == 421
            with pytest.raises(LakeError, match="Choose another with --port"):
                serving.server({}, server.server_port)
        finally:
            server.shutdown()


def test_redaction_hides_secrets_and_paths_but_leaves_ordinary_words(project):
    project.env |= {"PGPASSWORD": "postgres", "API_KEY": "a-long-secret-value"}
    project.env |= {"SALT_SECRET": "pepper", "EMPTY_TOKEN": ""}
    redact = Redactor(project.settings, ["SALT_SECRET", "EMPTY_TOKEN"])
    texts = ["postgres, peppers", "'pepper' a-long-secret-value", f"{project.root}/seeds", 1]
    assert redact({"a": texts}) == {"a": ["postgres, peppers", "'*****' *****", "./seeds", 1]}
