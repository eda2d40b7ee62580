"""A day's run in team mode, with its S3 requests and catalog queries.

    python benchmarks/team_day.py --orders 1000000

The servers are on loopback, so a relay delays each request as a network would.
"""

import argparse
import os
import re
import tempfile
import time
from collections import Counter
from pathlib import Path

from dev.local_servers import HOST, S3, Postgres
from dev.relay import Relay
from harness import Ours, generated, timed

_S3_REQUEST = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) (/\S*) HTTP/1")
_QUERY = re.compile(r"LOG:  (?:statement|execute [^:]*): (.*)")
_COLUMNS = ("step", "seconds", "CPU seconds", "S3 reads", "S3 writes", "queries", "connections")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=1_000_000, help="orders in the history")
    parser.add_argument("--days", type=int, default=3, help="daily deliveries after it")
    parser.add_argument("--s3-ms", type=float, default=20, help="delay of each S3 request")
    parser.add_argument("--postgres-ms", type=float, default=1, help="delay of each round trip")
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "lake-benchmark"))
    options = parser.parse_args()
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    requests: Counter[bytes] = Counter()

    def watch_s3(data: bytes) -> None:
        if request := _S3_REQUEST.match(data):
            requests[request[1]] += 1
            time.sleep(options.s3_ms / 1000)

    with (
        tempfile.TemporaryDirectory() as folder,
        Postgres() as postgres,
        S3() as s3,
        Relay(s3.port, watch_s3) as to_s3,
        Relay(postgres.port, lambda _: time.sleep(options.postgres_ms / 1000)) as to_postgres,
        (postgres.folder / "log").open(errors="replace") as log,
    ):
        with postgres.client() as client:
            client.execute("alter system set log_statement = 'all'")
            client.execute("alter system set log_connections = on")
            client.execute("select pg_reload_conf()")
        env = postgres.new_database() | s3.env
        env["LAKE_STORAGE"] = f"s3://{s3.new_bucket()}/lake"
        env["AWS_ENDPOINT_URL"] = f"http://{HOST}:{to_s3.port}"
        env["PGPORT"] = str(to_postgres.port)
        project = Ours(Path(folder, "shop"), None, **env)

        def measure(step: str, *args: object) -> None:
            requests.clear()
            log.read()
            cost = timed(project.folder, "lake", *args, **env)
            text, reads = log.read(), requests[b"GET"] + requests[b"HEAD"]
            times = (f"{cost.seconds:.1f}", f"{cost.cpu_seconds:.1f}")
            catalog = (len(_QUERY.findall(text)), text.count("connection authorized"))
            _print(step, *times, reads, requests.total() - reads, *catalog)

        _print(*_COLUMNS)
        _print(*["---"] * len(_COLUMNS))
        history = ("--orders", options.orders)
        for day in range(options.days + 1):
            files = generated(options.cache, *history, *(("--day", day) if day else ()))
            name = f"day {day}" if day else "history"
            measure(f"load {name}", "load", files)
            measure(f"build {name}", "build", "--target", "prod")
            measure(f"maintain {name}", "maintain")
        measure("build with nothing new", "build", "--target", "prod")
        measure("query", "sql", "select sum(revenue) from marts.fct_store_days")


def _print(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
