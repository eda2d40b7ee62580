"""A table that lends its rows to its input view still equals a full refresh."""

import os
import random

import pytest
from marts import differences_from_full_refresh, methods

import lake
from lake.incremental.step import Method

SEEDS = int(os.environ.get("PROPERTY_SEEDS", "1"))
A, B = "datalake.landing_in.a", "datalake.landing_in.b"
MODELS = {
    "staging/stg_a": "select id as a_id, team, v from {{ source('in', 'a') }}",
    "staging/stg_b": "select team, w from {{ source('in', 'b') }}",
    "intermediate/positive": (
        "{{ config(meta={'split_by': 'a_id'}) }} select * from {{ ref('stg_a') }} where v > 0"
    ),
    # The join repeats a row whenever `b` repeats its team.
    "marts/joined": (
        "{{ config(meta={'split_by': 'team'}) }} select a.a_id as id, a.team, a.v, b.w "
        "from {{ ref('stg_a') }} as a left join {{ ref('stg_b') }} as b on a.team = b.team"
    ),
    "marts/summed": (
        "{{ config(meta={'split_by': 'team'}) }} "
        "select *, sum(v) over (partition by team)::int as total from {{ ref('positive') }}"
    ),
}
PROPERTIES = {
    "sources": [
        {
            "name": "in",
            "database": "datalake",
            "schema": "landing_in",
            "tables": [{"name": "a"}, {"name": "b"}],
        }
    ],
    "models": [{"name": "stg_a", "columns": [{"name": "a_id", "data_tests": ["unique"]}]}],
}


def edits(rng):
    def team():
        return rng.choice([*range(8), "null"])

    return [
        f"insert into {A} select max(id) + 1, {team()}, 1 from {A}",
        f"insert into {A} values (null, {team()}, 1)",
        f"update {A} set team = {team()} where id = {rng.randrange(40)}",
        f"update {A} set v = 1 - v where id % 9 = {rng.randrange(9)} or id is null",
        f"delete from {A} where id = {rng.randrange(40)}",
        f"insert into {B} values ({team()}, {rng.randrange(2)})",
        f"delete from {B} where rowid not in (select min(rowid) from {B} group by team)",
    ]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_rows_may_move_repeat_vanish_or_have_no_key(project, seed):
    def edit(sql):
        with lake.connect(project=project.root, write=True) as con:
            con.execute(sql)

    for name, sql in MODELS.items():
        project.write(f"models/{name}.sql", sql)
    project.write("models/_properties.yml", PROPERTIES)
    edit(f"""
        create schema datalake.landing_in;
        create table {A} as select range as id, range % 8 as team, range % 3 as v from range(40);
        create table {B} as select range as team, 0 as w from range(6)
    """)
    project.lake("build", "--target", "prod")
    rng = random.Random(seed)
    for _ in range(7):
        edit("; ".join(done := rng.sample(edits(rng), 3)))
        assert "Running with dbt" not in project.lake("build", "--target", "prod").output
        assert differences_from_full_refresh(project) == {}, done
        assert set(methods(project).values()) == {Method.CHANGED_KEYS}
