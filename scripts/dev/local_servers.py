"""PostgreSQL and S3 servers on loopback, for tests and the team demo."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Mapping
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

    def client(self, database: str = "postgres") -> psycopg.Connection[Any]:
        """A superuser's connection."""
        address = f"host={HOST} port={self.port} user=admin dbname={database}"
        return psycopg.connect(address, password=self.PASSWORD, autocommit=True)

    def new_database(self, name: str | None = None) -> dict[str, str]:
        """Creates an empty database, and returns the settings that reach it."""
        name = name or f"lake_{uuid.uuid4().hex[:12]}"
        with self.client() as client:
            client.execute(f"create database {name}")
        return {
            "LAKE_CATALOG": "postgres",
            "PGHOST": HOST,
            "PGPORT": str(self.port),
            "PGUSER": "admin",
            "PGPASSWORD": self.PASSWORD,
            "PGDATABASE": name,
        }

    def new_team_database(self, name: str | None = None) -> dict[str, str]:
        """The same, for an owner who is no superuser, as on a managed service."""
        env = self.new_database(name)
        owner, password = f"owner_of_{env['PGDATABASE']}", uuid.uuid4().hex
        with self.client() as client:
            client.execute(f"create role {owner} login createrole password '{password}'")
            client.execute(f"alter database {env['PGDATABASE']} owner to {owner}")
        return env | {"PGUSER": owner, "PGPASSWORD": password}

    def _run(self, program: str, *args: str) -> None:
        found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{program}"))
        path = found[-1] if found else shutil.which(program)
        if path is None:
            raise SystemExit("PostgreSQL's server is missing. Run: apt-get install postgresql")
        command = [str(path), "-D", "data", *args]
        subprocess.run(command, cwd=self.folder, user=self.owner, check=True, capture_output=True)


class S3:
    """moto, with signatures and IAM policies enforced. `env` holds an administrator's key."""

    def __init__(self, *certificate_and_key: str) -> None:
        self.port = free_port()
        self._tls = certificate_and_key
        url = f"https://localhost:{self.port}" if self._tls else f"http://{HOST}:{self.port}"
        self.env = {"AWS_ENDPOINT_URL": url, "AWS_REGION": "us-east-1"}
        self.env["LAKE_S3_RETRY_SECONDS"] = "1"  # A local server that fails has been stopped.
        if self._tls:
            self.env["AWS_CA_BUNDLE"] = self._tls[0]
        self._clients: dict[str, Any] = {}

    def __enter__(self) -> Self:
        program = Path(__file__).with_name("moto_s3.py")
        command = [sys.executable, str(program), str(self.port), *self._tls]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        key = self.process.stdout.readline().split() if self.process.stdout else []
        if not key:
            raise SystemExit("The S3 server did not start. Run: pip install 'moto[server]'")
        self.env |= key_settings(*key)
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.communicate()

    def client(self, service: str = "s3") -> Any:
        if service not in self._clients:
            self._clients[service] = boto3.client(
                service,
                endpoint_url=self.env["AWS_ENDPOINT_URL"],
                aws_access_key_id=self.env["AWS_ACCESS_KEY_ID"],
                aws_secret_access_key=self.env["AWS_SECRET_ACCESS_KEY"],
                region_name=self.env["AWS_REGION"],
                verify=self.env.get("AWS_CA_BUNDLE"),
            )
        return self._clients[service]

    def new_bucket(self) -> str:
        name = f"lake-{uuid.uuid4().hex[:12]}"
        self.client().create_bucket(Bucket=name)
        return name

    def new_key(self, policy: Mapping[str, Any]) -> dict[str, str]:
        """The settings of a new user, who may do what the policy says."""
        iam, user = self.client("iam"), uuid.uuid4().hex
        iam.create_user(UserName=user)
        iam.put_user_policy(UserName=user, PolicyName="lake", PolicyDocument=json.dumps(policy))
        key = iam.create_access_key(UserName=user)["AccessKey"]
        return self.env | key_settings(key["AccessKeyId"], key["SecretAccessKey"])


def key_settings(key: str, secret: str) -> dict[str, str]:
    return {"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret}
