"""A team on real servers. Each member has their own copy of a small project, and their own .env."""

import os
import subprocess
from urllib.parse import urlsplit

import duckdb
from dotenv import dotenv_values

from lake.ducklake import credentials
from lake.ducklake.connection import extension_file
from lake.query.edit import Edit
from lake.settings import write_env_file
from lake.sql.quoting import literal
from lake.team import members, policies, shared_tables
from lake.team.shared_tables import SharedTable
from support import Project


def source(name, table):
    columns = [{"name": "id", "data_type": "integer"}, {"name": "amount", "data_type": "integer"}]
    landing = {"meta": {"landing": {"mode": "append"}}}
    tables = [{"name": table, "config": landing, "columns": columns}]
    place = {"database": "datalake", "schema": f"landing_{name}"}
    return {"sources": [{"name": name, **place, "tables": tables}]}


MODELS = {
    "staging/_shop.yml": source("shop", "sales"),
    "staging/stg_sales.sql": "select id, amount from {{ source('shop', 'sales') }}",
    "marts/fct_sales.sql": "select id, amount from {{ ref('stg_sales') }}",
    "marts/fct_total.sql": "select sum(amount)::bigint as total from {{ ref('fct_sales') }}",
    "marts/dim_ids.sql": "select id from {{ ref('stg_sales') }}",
    "marts/_marts.yml": {
        "models": [{"name": "fct_sales", "columns": [{"name": "id", "data_tests": ["unique"]}]}]
    },
}


def small_project(root, env=None):
    project = Project.bare(root, env)
    for name, content in MODELS.items():
        project.write(f"models/{name}", content)
    return project


def sales(project, day):
    """A file of three rows whose amounts add up to 60."""
    rows = "".join(f"{day * 10 + n},{n * 10}\n" for n in (1, 2, 3))
    return project.write(f"in/sales_{day}.csv", f"id,amount\n{rows}")


def change(project, statements, target="prod"):
    settings = project.settings
    with Edit(settings, settings.lake_for(target), None) as con:
        con.execute(statements)


def age(project, name):
    """Makes a sandbox look unused since 1970."""
    lake = project.settings.lake_named(name)
    if lake.catalog_file:
        for file in lake.catalog_file.parent.glob(f"{name}.*"):
            os.utime(file, (0, 0))
    else:
        with credentials.postgres_client(project.settings) as client:
            client.execute(f"update {lake.metadata_schema}.lake_turns set taken_at = 'epoch'")


def url(env):
    login = f"{env['PGUSER']}:{env['PGPASSWORD']}"
    return f"postgresql://{login}@{env['PGHOST']}:{env['PGPORT']}/{env['PGDATABASE']}"


def psql(address, query):
    """What plain psql prints, errors included."""
    command = ["psql", "--no-psqlrc", "--no-align", "--tuples-only", "--quiet", address]
    done = subprocess.run(command, input=query, capture_output=True, text=True)
    return (done.stdout + done.stderr).strip()


class Crew:
    def __init__(self, folder, postgres, s3):
        self.folder, self.postgres, self.s3, self.bucket = folder, postgres, s3, s3.new_bucket()
        storage = {"LAKE_STORAGE": f"s3://{self.bucket}/lake"}
        self.admin = small_project(
            folder / "admin", postgres.new_team_database() | s3.env | storage
        )

    def add_mirror(self):
        """A second database of the administrator's, on the catalog's server."""
        env = self.admin.env
        database = f"{env['PGDATABASE']}_bi"
        with self.postgres.client() as client:
            client.execute(f"create database {database} owner {env['PGUSER']}")
        env["LAKE_MIRROR"] = url(env | {"PGDATABASE": database})

    def add(self, name, role):
        settings = self.admin.settings
        member = members.add(settings, name, role)
        env = dotenv_values(members.env_file(settings, member))
        env |= self.s3.new_key(policies.user_policy(settings, member))
        project = small_project(self.folder / name, {"LAKE_USER": name})
        write_env_file(project.root / ".env", env)
        return project


def grant(project, **readers):
    """Records the rights as a release does, for tests that have no need of dbt."""
    tables = [SharedTable("main", name, names) for name, names in readers.items()]
    with Edit(project.settings, project.settings.prod, None) as con:
        shared_tables.write(con, project.settings.prod, tables)


def raw_duckdb(member, lake="prod"):
    """A member's credentials in plain DuckDB, with a lake attached for writing as `lake`."""
    env, con = member.settings.env, duckdb.connect()
    for name in ("ducklake", "postgres_scanner", "httpfs"):
        con.execute(f"load {literal(extension_file(name))}")
    con.execute(f"""
        create secret (
            type s3, key_id '{env["AWS_ACCESS_KEY_ID"]}', secret '{env["AWS_SECRET_ACCESS_KEY"]}',
            endpoint '{urlsplit(env["AWS_ENDPOINT_URL"]).netloc}', url_style 'path', use_ssl false,
            region '{env["AWS_REGION"]}')
    """)
    return con.execute(raw_attach(member, lake, "lake"))


def raw_attach(member, lake, alias):
    env = member.settings.env
    return f"""
        attach 'ducklake:postgres:host={env["PGHOST"]} port={env["PGPORT"]} user={env["PGUSER"]}
            password={env["PGPASSWORD"]} dbname={env["PGDATABASE"]} application_name={alias}'
            as {alias} (metadata_schema 'lake_{lake}')
    """
