"""What the example's overview, exposure and metrics say is true of its marts."""

import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
import yaml

from support import REPOSITORY, clean_environment

METRICS = {
    "revenue": "sum(subtotal)",
    "gross_profit": "sum(subtotal - supply_cost)",
    "orders": "count(*)",
    "average_order_value": "avg(subtotal)",
    "gross_margin": "1 - sum(supply_cost) / sum(subtotal)",
    "active_customers": "count(distinct customer_id)",
    "new_customers": """count(distinct customer_id) filter (where order_id in (
        select first(order_id order by ordered_at, order_id) from marts.fct_orders
        group by customer_id
    ))""",
}
GROUPS = {
    "metric_time__month": "date_trunc('month', ordered_at)",
    "store__store_name": "store_name",
}
# This is `mf query` without its check for a newer version, which goes to the network.
METRICFLOW = """
import json, sys
from dbt_metricflow.cli.cli_configuration import CLIConfiguration
from metricflow.engine.metricflow_engine import MetricFlowQueryRequest

metrics, groupings = json.load(sys.stdin)
config = CLIConfiguration()
config.setup()
answers = []
for groups in groupings:
    request = MetricFlowQueryRequest.create(
        metric_names=metrics, group_by_names=groups, order_by_names=groups
    )
    table = config.mf.query(request).result_df
    answers.append([dict(zip(table.column_names, row)) for row in table.rows])
print(json.dumps(answers, default=str))
"""


def test_the_overviews_queries_return_rows(built_shop):
    overview = (REPOSITORY / "models/_overview.md").read_text()
    queries = re.findall(r"```sql\n(.*?)```", overview, re.DOTALL)
    assert len(queries) == 3
    for query in queries:
        found = built_shop.rows(query)
        assert len(found) > 1 and None not in found[0], query


def test_the_entity_diagram_shows_every_mart_and_only_real_columns(built_shop):
    listing = (
        "select table_name, list(column_name) from duckdb_columns() where schema_name = 'marts'"
    )
    marts = dict(built_shop.rows(f"{listing} group by all"))
    boxes = ElementTree.parse(REPOSITORY / "models/assets/entities.svg").findall("{*}g")
    drawn = [[text.text for text in box.findall("{*}text")] for box in boxes]
    assert {name for name, *_ in drawn} == set(marts)
    for name, *columns in drawn:
        assert set(columns) <= set(marts[name])
    repeats = (f"(select count(*) - count(distinct {key}) from marts.{n})" for n, key, *_ in drawn)
    assert built_shop.value(f"select {' + '.join(repeats)}") == 0


def test_the_exposure_names_the_marts_that_the_report_reads():
    [exposure] = yaml.safe_load((REPOSITORY / "models/_exposures.yml").read_text())["exposures"]
    queries = "".join(file.read_text() for file in REPOSITORY.glob("reports/sales/*.sql"))
    assert set(exposure["depends_on"]) == set(re.findall(r"ref\('\w+'\)", queries))


def test_metricflow_answers_as_sql_on_the_marts_does(shop):
    declared = yaml.safe_load((shop.root / "models/metrics/_metrics.yml").read_text())["metrics"]
    assert {metric["name"] for metric in declared} == set(METRICS)
    groupings = [[], ["metric_time__month"], list(GROUPS)]
    shop.dbt("parse", "--target", "prod")
    done = subprocess.run(
        [sys.executable, "-c", METRICFLOW],
        input=json.dumps([list(METRICS), groupings]),
        cwd=shop.root,
        env=clean_environment() | {"DBT_TARGET": "prod"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for groups, answer in zip(groupings, json.loads(done.stdout.splitlines()[-1]), strict=True):
        expected = shop.rows(f"""
            select {", ".join([*(GROUPS[name] for name in groups), *METRICS.values()])}
            from marts.fct_orders join marts.dim_stores using (store_id) group by all order by all
        """)
        assert expected
        for got, row in zip(answer, expected, strict=True):
            assert [got[name] for name in groups] == [str(key) for key in row[: len(groups)]]
            assert [float(got[name]) for name in METRICS] == pytest.approx(
                [float(value) for value in row[len(groups) :]], rel=1e-12
            )
