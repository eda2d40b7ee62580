"""Declares, loads and reads back one table. `read` needs no lake, so it takes milliseconds."""

from dataclasses import dataclass
from functools import cache

import duckdb
import pytest

from lake.errors import LakeError
from lake.loading import landing_tables, load
from lake.loading.check.rows import check
from lake.loading.check.verdict import judge
from lake.loading.files.search import find_files
from lake.loading.files.workspace import new_workspace
from lake.loading.formats.layouts import Delivery

SIMPLE = {"id": "integer", "name": "varchar"}


def declaration(columns, name="t", **landing):
    """A column is its type, or its type and its landing options."""
    listed = []
    for column, kind in columns.items():
        kind, options = (kind, {}) if isinstance(kind, str) else kind
        listed.append({"name": column, "data_type": kind, "meta": {"landing": options}})
    landing = {"key": ["id"]} | landing if landing.get("mode", "merge") == "merge" else landing
    return {"name": name, "config": {"meta": {"landing": landing}}, "columns": listed}


def declare_tables(project, *tables):
    # The duckdb catalog opens fastest; `any_catalog` has chosen already.
    project.env.setdefault("LAKE_CATALOG", "duckdb")
    source = {"name": "s", "database": "datalake", "schema": "landing_s", "tables": list(tables)}
    project.write("models/_sources.yml", {"sources": [source]})


def declare(project, columns=SIMPLE, **landing):
    declare_tables(project, declaration(columns, **landing))


def deliver(project, files, **options):
    """Writes files, by name, and loads them in that order."""
    paths = [project.write(name, content) for name, content in files.items()]
    return load(project.settings, paths, **options)


def counts(report):
    """The first table's counts that are not zero."""
    return {what: count for what, count in vars(report.tables[0].rows).items() if count}


def landed(project, columns="* exclude (_load_id, _file, _loaded_at)", target="prod"):
    database = project.settings.lake_for(target).alias
    return project.rows(f"select {columns} from {database}.landing_s.t order by all", target)


def refusal(action, *args, **options):
    with pytest.raises(LakeError) as caught:
        action(*args, **options)
    return str(caught.value)


@dataclass
class Read:
    rows: list  # as text, in the file's order
    checked: object


@cache
def _connection():
    con = duckdb.connect()
    con.execute("set TimeZone = 'UTC'")
    return con


def read(project, content, columns, name="t.csv", max_rejects=0, **landing):
    declare(project, columns, **({"mode": "append"} | landing))
    path, settings, con = project.write(name, content), project.settings, _connection()
    [table] = landing_tables(project.root)
    with new_workspace(settings) as workspace:
        deliveries = [Delivery(*find_files(settings, [path]))]
        checked = check(con, workspace, table, deliveries, max_rejects)
        judge([checked], max_rejects)
        rows = checked.rows({column.name: column.data_type for column in table.columns})
        query = f"select columns(* exclude (_lake_position))::varchar from {rows}"
        return Read(con.execute(query).fetchall(), checked)
