"""A lending library's project, and ways to ask for its verdict."""

from contextlib import suppress

from lake.errors import LakeError
from lake.health.verdict import verdict
from lake.loading import load
from support import Project

LOANS, BRANCHES = "landing_desk.loans", "landing_desk.branches"
SOURCES = """
sources:
  - name: desk
    database: datalake
    schema: landing_desk
    tables:
      - name: loans
        config:
          meta: {landing: {mode: merge, key: [id]}}
          loaded_at_field: _loaded_at
          freshness: {warn_after: {count: 36, period: hour}, error_after: {count: 7, period: day}}
        columns: [{name: id, data_type: bigint}, {name: days, data_type: bigint}]
      - name: branches
        config: {meta: {landing: {mode: replace}}}
        columns: [{name: id, data_type: bigint}]
"""
FILES = {
    "models/staging/_sources.yml": SOURCES,
    "models/staging/stg_loans.sql": "select id, days from {{ source('desk', 'loans') }}",
    "models/marts/fct_loans.sql": "select * from {{ ref('stg_loans') }}",
    # It reads the clock, so every build runs it. That alone must not count as being behind.
    "models/marts/totals.sql": "select count(*) as n, now() as t from {{ ref('fct_loans') }}",
    "models/marts/dim_branches.sql": "select id from {{ source('desk', 'branches') }}",
    "models/marts/_tests.yml": """
models: [{name: fct_loans, columns: [{name: days, data_tests: [not_null]}]}]
""",
    "in/branches.csv": "id\n1\n",
}


def new_library(root, env=None):
    project = Project.bare(root, env)
    for name, text in FILES.items():
        project.write(name, text)
    project.write("in/loans_1.csv", loans(range(100)))
    project.first_run = project.lake("run", "in")
    return project


def loans(ids, *more_lines):
    return "\n".join(["id,days", *(f"{n},7" for n in ids), *more_lines, ""])


def deliver(project, name, text, **options):
    """Writes one file and loads it. The verdict shows whether that was refused."""
    try_load(project, project.write(name, text), **options)


def try_load(project, path, **options):
    with suppress(LakeError):
        load(project.settings, [project.root / path], **options)


def doubts(project, *, but=()):
    return {d.id: d for d in verdict(project.settings).doubts if d.cause not in but}
