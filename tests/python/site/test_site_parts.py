"""Report files, charts, the output folder, the server and redaction, without dbt."""

import threading
from http.client import HTTPConnection
from urllib.request import urlopen

import duckdb
import pytest

from lake.errors import LakeError
from lake.health.privacy import Redactor
from lake.records.outline import Outline
from lake.site import output, serving
from lake.site.charts import Chart
from lake.site.reports import Query, read_reports, run_query
from lake.sql.quoting import literals


def draw(sql, **options):
    chart = Chart(**{"title": "A chart", "type": "bar", **options})
    with duckdb.connect() as con:
        return run_query(con, Outline({}, {}), Query("chart.sql", sql, chart))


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


@pytest.mark.parametrize(
    ("column", "dates", "labels"),
    [
        ("year", ["2019-01-01"], ["2019"]),
        ("period", ["2020-01-01", "2019-01-01"], ["2019", "2020"]),
        ("order_month", ["2019-01-01", "2020-01-01"], ["2019-01", "2020-01"]),
        ("period", ["2019-03-01"], ["2019-03-01"]),
        ("day", ["2019-03-01", "2019-04-01"], ["2019-03-01", "2019-04-01"]),
        ("month", ["2019-03-02", "2019-04-01"], ["2019-03-02", "2019-04-01"]),
        ("month", ["2019-04-01", None, "2019-03-01"], ["2019-03", "2019-04", "(none)"]),
    ],
)
def test_a_date_is_shown_as_the_period_that_it_stands_for(column, dates, labels):
    listed = f"unnest([{literals(dates)}])::timestamp as {column}"
    assert draw(f"select {listed}, 1").labels == labels
    assert [each.name for each in draw(f"select 'a', {listed}, 1", series=column).series] == labels


@pytest.mark.parametrize(
    ("value", "style", "text"),
    [
        ("1.23e-5::double", "number", "0.0000123"),
        ("0.00000012::decimal(18, 8)", "number", "0.00000012"),
        ("-0.0::double", "number", "0"),
        ("1234.567::double", "number", "1,234.57"),
        ("-0.001", "money", "-0.001"),
        ("-0e0", "money", "0.00"),
        ("0.00001", "percent", "0.001%"),
        ("0.25", "percent", "25.0%"),
    ],
)
def test_a_number_is_a_plain_decimal(value, style, text):
    plot = draw(f"select ' ', {value}", format=style)
    assert (plot.labels, plot.series[0].texts) == (["(blank)"], [text])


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
        ("select range, 1 from range(301)", {"type": "ranking"}, "holds 300 bars"),
        (
            "select 'a', 1 as n, 2 as m",
            {"type": "stacked", "format": {"n": "percent"}},
            "one scale",
        ),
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
    project.write("reports/sound.yml", "charts: []")
    reports, [fault] = read_reports(project.root)
    assert fault.startswith(f"reports/{name}.yml: ") and message in fault
    assert [report.name for report in reports if not report.fault] == ["sound"]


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


def test_the_server_answers_only_for_the_site_and_only_by_a_local_name(project):
    def status(path, host):
        client = HTTPConnection(*server.server_address)
        client.request("GET", path, headers={"Host": host})
        with client.getresponse() as answer:
            return answer.status

    out = project.write("public/notes.txt", "private").parent
    output.write(project.settings, out, {"index.html": b"hello"})
    with serving.server(out, 0) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            assert server.server_address[0] == "127.0.0.1"
            assert status("/?model=a", "localhost:80") == 200
            assert status("/../.env", "localhost") == 404
            assert status("/notes.txt", "localhost") == status("/new.html", "localhost") == 404
            output.write(project.settings, out, {"index.html": b"again", "new.html": b""})
            assert status("/new.html", "localhost") == 200
            with urlopen(f"http://127.0.0.1:{server.server_port}/") as answer:
                assert answer.read() == b"again"
            assert status("/", "elsewhere.invalid") == 421
            with pytest.raises(LakeError, match="Choose another with --port"):
                serving.server(out, server.server_port)
        finally:
            server.shutdown()


def test_redaction_hides_secrets_and_paths_but_leaves_ordinary_words(project):
    project.env |= {"PGPASSWORD": "postgres", "API_KEY": "a-long-secret-value"}
    project.env |= {"SALT_SECRET": "pepper", "EMPTY_TOKEN": ""}
    redact = Redactor(project.settings, ["SALT_SECRET", "EMPTY_TOKEN"])
    texts = ["postgres, peppers", "'pepper' a-long-secret-value", f"{project.root}/seeds", 1]
    assert redact({"a": texts}) == {"a": ["postgres, peppers", "'*****' *****", "./seeds", 1]}
