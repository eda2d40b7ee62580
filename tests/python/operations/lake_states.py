"""Ways to change a test lake, and to record all that it holds."""

import os
import sqlite3
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from dotenv import dotenv_values

from lake.ducklake import storage
from lake.ducklake.commit import Commit
from lake.ducklake.locks import writer_turn
from lake.ducklake.snapshots import DISTRUST_STATISTICS
from lake.ducklake.transactions import transaction
from lake.query.edit import Edit
from lake.team import members
from lake.upkeep.check import check_lake
from support import Project


def write(project, sql, message="Set up", kind="sql"):
    """Commits the statements to prod, and returns the new snapshot."""
    settings = project.settings
    with writer_turn(settings, settings.prod), project.attached(writable=True) as con:
        with transaction(con, settings, settings.prod, Commit(kind, message)):
            con.execute(sql)
        return con.execute("from datalake.current_snapshot()").fetchall()[0][0]


def change(project, sql, target="prod"):
    """Runs the statements as `lake sql --write` does."""
    settings = project.settings
    with Edit(settings, settings.lake_for(target), None) as con:
        con.execute(sql)


def contents(project, at=None, views=True):
    """Every table's and view's columns, comments and rows, read by DuckDB alone."""
    with project.attached(snapshot=at) as con:
        con.execute(DISTRUST_STATISTICS)
        listed = "select database_name, schema_name, {0}_name, comment from duckdb_{0}s()"
        kinds = ("table", "view") if views else ("table",)
        relations = con.execute(f"""
            select * exclude (database_name) from ({" union all ".join(map(listed.format, kinds))})
            where database_name = 'datalake' and table_name != 'about'
        """).fetchall()
        commented = con.execute("""
            select schema_name, table_name, list((column_name, comment) order by column_index)
            from duckdb_columns() semi join duckdb_tables() using (database_name, table_oid)
            where database_name = 'datalake' and comment is not null group by all
        """).fetchall()
        column_comments = {(schema, name): found for schema, name, found in commented}
        return {
            f"{schema}.{name}": (
                comment,
                column_comments.get((schema, name)),
                con.execute(f'describe "{schema}"."{name}"').fetchall(),
                Counter(
                    con.execute(f'select columns(*)::text from "{schema}"."{name}"').fetchall()
                ),
            )
            for schema, name, comment in relations
        }


def as_member(admin, role):
    """Adds a member to the team, and returns the project with their credentials."""
    file = members.env_file(admin.settings, members.add(admin.settings, role, role))
    login = {name: value for name, value in dotenv_values(file).items() if value}
    return Project(admin.root, admin.env | login)


def failures(project):
    found = check_lake(project.settings, project.settings.prod)
    return "\n".join(f"{each.subject}: {each.detail}" for each in found if not each.ok)


def stored(project):
    """The files in prod's data path, apart from our records of checksums and jobs."""
    files = storage.list_files(project.settings, project.settings.prod.data_path)
    return {file.name for file in files if not file.name.startswith(("_checksums/", "_health/"))}


def live_files(project, table, schema="main"):
    found = project.rows(f"from ducklake_list_files('datalake', '{table}', schema => '{schema}')")
    return [Path(row[0]) for row in found]


def age_files(project, days):
    then = time.time() - days * 86400
    for path in Path(project.settings.prod.data_path).rglob("*"):
        os.utime(path, (then, then))


def age_snapshots(project, up_to, days):
    """Backdates snapshots in a SQLite catalog."""
    with closing(sqlite3.connect(project.settings.prod.catalog_file)) as db, db:
        db.execute(
            "update ducklake_snapshot set snapshot_time = datetime('now', ?) || '+00' "
            "where snapshot_id <= ?",
            (f"-{days} days", up_to),
        )
