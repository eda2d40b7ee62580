"""PostgreSQL and S3 servers on loopback, for tests and the team demo."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path
from typing import Any, Self

import boto3
import psycopg

HOST = "127.0.0.1"


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


class Postgres:
    PASSWORD = "admin-password"

    def __init__(self) -> None:
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="lake-postgres-"))
        # PostgreSQL refuses to run as root.
        self.owner = "postgres" if os.geteuid() == 0 else None
        (self.folder / "password").write_text(self.PASSWORD)
        if self.owner:
            shutil.chown(self.folder, self.owner)
        self._run(
            "initdb", "-U", "admin", "-A", "scram-sha-256", "--pwfile=password", "-N", "-EUTF8"
        )

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.folder)

    def start(self) -> None:
        options = f"-p {self.port} -h {HOST} -k '' -c fsync=off"
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", options)

    def stop(self) -> None:
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def new_database(self) -> dict[str, str]:
        """Creates an empty database, and returns the settings that reach it."""
        name = f"lake_{uuid.uuid4().hex[:12]}"
        address = f"host={HOST} port={self.port} user=admin dbname=postgres"
        with psycopg.connect(address, password=self.PASSWORD, autocommit=True) as client:
            client.execute(f"create database {name}")
        return {
            "LAKE_CATALOG": "postgres",
            "PGHOST": HOST,
            "PGPORT": str(self.port),
            "PGUSER": "admin",
            "PGPASSWORD": self.PASSWORD,
            "PGDATABASE": name,
        }

    def _run(self, program: str, *args: str) -> None:
        found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{program}"))
        path = found[-1] if found else shutil.which(program)
        if path is None:
            raise SystemExit("PostgreSQL's server is missing. Run: apt-get install postgresql")
        command = [str(path), "-D", "data", *args]
        subprocess.run(command, cwd=self.folder, user=self.owner, check=True, capture_output=True)


class S3:
    def __init__(self) -> None:
        self.port = free_port()
        self.env = {
            "AWS_ENDPOINT_URL": f"http://{HOST}:{self.port}",
            "AWS_ACCESS_KEY_ID": "admin",
            "AWS_SECRET_ACCESS_KEY": "admin-secret",
            "AWS_REGION": "us-east-1",
        }

    def __enter__(self) -> Self:
        command = [sys.executable, "-m", "moto.server", "-H", HOST, "-p", str(self.port)]
        self.process = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        for _ in range(1200):
            with socket.socket() as probe:
                if probe.connect_ex((HOST, self.port)) == 0:
                    return self
            time.sleep(0.05)
        raise TimeoutError("The S3 server did not start.")

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def client(self, service: str = "s3") -> Any:
        return boto3.client(
            service,
            endpoint_url=self.env["AWS_ENDPOINT_URL"],
            aws_access_key_id=self.env["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=self.env["AWS_SECRET_ACCESS_KEY"],
            region_name=self.env["AWS_REGION"],
        )

    def new_bucket(self) -> str:
        name = f"lake-{uuid.uuid4().hex[:12]}"
        self.client().create_bucket(Bucket=name)
        return name
