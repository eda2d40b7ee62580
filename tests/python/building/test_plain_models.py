"""Large models with no config are refreshed by key, with dbt and without it."""

from marts import differences_from_full_refresh, methods

import lake
from lake.incremental.refresh.context import SMALL_TABLE
from lake.incremental.step import Method

LINES, PRODUCTS = "datalake.landing_in.lines", "datalake.landing_in.products"
ROWS = SMALL_TABLE * 6
MODELS = {
    "staging/stg_lines": "select id, id // 5 as day, product from {{ source('in', 'lines') }}",
    "staging/priced": "{{ config(materialized='ephemeral') }} "
    "from {{ ref('stg_lines') }} left join {{ source('in', 'products') }} using (product)",
    "staging/first_lines": "{{ config(materialized='ephemeral') }} "
    "from {{ ref('stg_lines') }} qualify row_number() over (partition by day order by id) = 1",
    "marts/facts": "select *, '{{ ref(\"stg_lines\") }}' as origin from {{ ref('priced') }}",
    "marts/days": "select day, sum(price) as revenue from {{ ref('facts') }} group by day",
    "marts/best": "from {{ ref('days') }} order by revenue desc, day limit 3",
    "marts/two_parts": "select id from {{ ref('facts') }} "
    "semi join landing_in.products using (product)",
}


def properties(**unique):
    tables = [{"name": "lines"}, {"name": "products"}]
    return {
        "sources": [
            {"name": "in", "schema": "landing_in", "database": "datalake", "tables": tables}
        ],
        "models": [
            {"name": model, "columns": [{"name": column, "data_tests": ["unique"]}]}
            for model, column in unique.items()
        ],
    }


def test_plain_models_and_their_tests_follow_the_changes(project):
    def edit(sql):
        with lake.connect(project=project.root, write=True) as con:
            con.execute(sql)

    for name, sql in MODELS.items():
        project.write(f"models/{name}.sql", sql)
    project.write("models/_properties.yml", properties(facts="id", first_lines="day"))
    edit(f"""
        create schema datalake.landing_in;
        create table {LINES} as select id, id // 7 as product from range({ROWS}) _(id);
        create table {PRODUCTS} as select product, 1 as price from range({ROWS}) _(product)
    """)
    project.lake("build", "--target", "prod")
    expected = dict.fromkeys(["facts", "days", "two_parts"], Method.CHANGED_KEYS)
    expected["best"] = Method.COMPARED_ROWS

    edit(f"update {PRODUCTS} set price = 5 where product = 100")
    output = project.lake("build", "--target", "prod").output
    assert "facts  changed keys: +7 -7 rows" in output and "Running with dbt" not in output
    assert methods(project) == expected

    # `day` is unique in the ephemeral model, which says nothing about the view that it reads.
    edit(f"insert into {LINES} values (-500, 1), (-501, -1); delete from {LINES} where id = 3")
    project.write("models/marts/line_days.sql", "select day from {{ ref('stg_lines') }}")
    tests = properties(facts="id", first_lines="day", line_days="day")
    project.write("models/_properties.yml", tests)
    output = project.dbt("build", "--target", "prod", ok=False).output
    assert "Failure in test unique_line_days_day" in output and "ERROR=1 " in output

    project.dbt("build", "--target", "prod", "--exclude", "line_days")
    assert methods(project) == expected
    assert differences_from_full_refresh(project) == {}
