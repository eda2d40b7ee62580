"""The mirror's first copy and a day's update, and what rights add to an analyst's query.

python benchmarks/mirror_day.py --orders 1500000
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from dotenv import dotenv_values

from dev.local_servers import Postgres
from harness import Ours, generated
from lake.mirror.update import update
from lake.query.connect import reader
from lake.settings import Settings, load_settings

_QUERIES = {
    "sum of orders": "select store_id, sum(order_total) from marts.fct_orders group by 1",
    "one small table": "select * from marts.dim_stores",
}
_REPEATS = 31


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=1_500_000, help="orders in the history")
    parser.add_argument("--days", type=int, default=3, help="daily deliveries after it")
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "lake-benchmark"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        env = postgres.new_team_database("lake") | {"LAKE_ENCRYPTED": "true"}
        project = Ours(Path(folder, "shop"), None, **env)
        logins = {}
        for role in ("analyst", "developer"):
            project.lake("team", "add", role, "--role", role)
            given = dotenv_values(project.folder / f".lake/members/{role}.env")
            logins[role] = load_settings(project.folder, {k: v or "" for k, v in given.items()})
        mirror = load_settings(project.folder, env | {"LAKE_MIRROR": _url(postgres)})

        for day in range(options.days + 1):
            history = ("--orders", options.orders, *(("--day", day) if day else ()))
            project.deliver(generated(options.cache, *history))
            started = time.perf_counter()
            report = update(mirror)
            print(f"Day {day}: {time.perf_counter() - started:.2f} s. {report}", flush=True)
        for name, query in _QUERIES.items():
            analyst, developer = _median_milliseconds(list(logins.values()), query)
            print(f"{name}: analyst {analyst:.1f} ms, developer {developer:.1f} ms")


def _url(postgres: Postgres) -> str:
    env = postgres.new_database("mirror")
    return "postgresql://{PGUSER}:{PGPASSWORD}@{PGHOST}:{PGPORT}/{PGDATABASE}".format(**env)


def _median_milliseconds(members: list[Settings], query: str) -> list[float]:
    """The members take turns, so that each meets the same load on the machine."""
    connections = [reader(settings) for settings in members]
    times: list[list[float]] = [[] for _ in members]
    for _ in range(_REPEATS):
        for con, own in zip(connections, times, strict=True):
            started = time.perf_counter()
            con.execute(query).fetchall()
            own.append(time.perf_counter() - started)
    return [1000 * statistics.median(own) for own in times]


if __name__ == "__main__":
    main()
