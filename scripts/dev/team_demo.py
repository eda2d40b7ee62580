"""Runs the demo as a team would, on a PostgreSQL and an S3 server that it starts on loopback.

At a terminal, the servers then stay up until you press Enter. Nothing is kept.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from dotenv import dotenv_values
from psycopg.conninfo import conninfo_to_dict

from dev.local_servers import S3, Postgres
from lake.ducklake.credentials import POSTGRES_SETTINGS
from lake.project.init import init
from lake.settings import write_env_file

MEMBERS = ("deployer", "developer", "analyst")
_BEST_STORES = "select store_name, revenue from marts.dim_stores order by revenue desc limit 2"


def main() -> None:
    # Only the demo's own .env files may say where the lake is.
    for name in [name for name in os.environ if name.startswith(("LAKE_", "PG", "AWS_", "DBT_"))]:
        del os.environ[name]
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    with (
        tempfile.TemporaryDirectory(prefix="lake-team-") as temp,
        Postgres() as postgres,
        S3() as s3,
    ):
        admin, deployer, developer, analyst = (Path(temp, name) for name in ("admin", *MEMBERS))
        _step("The administrator adds a deployer, a developer and an analyst")
        init(admin)
        storage = {"LAKE_STORAGE": f"s3://{s3.new_bucket()}/lake"}
        catalog = postgres.new_team_database("lake")
        with postgres.client() as client:
            client.execute(f"create database analytics owner {catalog['PGUSER']}")
        address = "postgresql://{PGUSER}:{PGPASSWORD}@{PGHOST}:{PGPORT}/analytics".format(**catalog)
        write_env_file(admin / ".env", catalog | s3.env | storage | {"LAKE_MIRROR": address})
        for name in MEMBERS:
            file = _lake(admin, "team", "add", name, "--role", name, show=False).strip()
            key = s3.new_key(json.loads(_lake(admin, "team", "policy", name, show=False)))
            given = {setting: value or "" for setting, value in dotenv_values(file).items()}
            init(Path(temp, name))
            write_env_file(Path(temp, name, ".env"), given | key)

        _step("The deployer loads a year of orders and builds prod, and the mirror follows")
        _lake(deployer, "demo")
        _lake(admin, "team", "list")

        _step("The developer may not build prod")
        _lake(developer, "build", "--target", "prod", refused=True)
        _step("They build a new model in their sandbox, on top of prod's marts")
        model = "select count(*) as order_count from {{ ref('fct_orders') }}\n"
        (developer / "models/intermediate/int_order_count.sql").write_text(model)
        _lake(developer, "build", "--slim")
        _lake(developer, "diff", "--target", "dev")

        _step("The analyst reads the marts, finds no landing tables, and may not write")
        _lake(analyst, "sql", _BEST_STORES)
        _lake(analyst, "sql", "from landing_jaffle.raw_customers", refused=True)
        _lake(analyst, "sql", "--write", "drop table marts.fct_orders", refused=True)
        _step("A BI tool reads the same marts from the mirror, which is plain PostgreSQL")
        _psql(analyst, _BEST_STORES)

        _step("The deployer closes dim_customers to analysts, with dbt's grants")
        mart = deployer / "models/marts/dim_customers.sql"
        mart.write_text("{{ config(grants={'select': []}) }}\n" + mart.read_text())
        _lake(deployer, "build", "--target", "prod", show=False)
        _lake(analyst, "sql", "from marts.dim_customers", refused=True)
        _psql(analyst, "table marts.dim_customers", refused=True)

        if sys.stdin.isatty():
            _step(f"Each folder in {temp} is a member's project. Try `lake` in one.")
            print(f"To try a BI tool, give it LAKE_MIRROR from {analyst / '.env'}.")
            input("Press Enter to stop the servers and delete it all. ")


def _step(text: str) -> None:
    print(f"\n== {text}", flush=True)


def _lake(project: Path, *args: str, show: bool = True, refused: bool = False) -> str:
    print(f"{project.name}$ lake {shlex.join(args)}", flush=True)
    return _run([sys.executable, "-m", "lake", *args], project, os.environ, show, refused)


def _psql(project: Path, query: str, *, refused: bool = False) -> None:
    print(f'{project.name}$ psql "$LAKE_MIRROR" -c {shlex.quote(query)}', flush=True)
    login = conninfo_to_dict(dotenv_values(project / ".env")["LAKE_MIRROR"] or "")
    env = os.environ | {POSTGRES_SETTINGS[key]: str(value) for key, value in login.items()}
    _run(["psql", "--no-psqlrc", "--pset=pager=off", "-c", query], project, env, True, refused)


def _run(
    command: list[str], folder: Path, env: Mapping[str, str], show: bool, refused: bool
) -> str:
    done = subprocess.run(command, cwd=folder, env=env, capture_output=not show, text=True)
    if bool(done.returncode) != refused:
        raise SystemExit(
            done.stderr or f"The demo expected {'a refusal' if refused else 'success'}."
        )
    return done.stdout or ""


if __name__ == "__main__":
    main()
