"""What hosted PostgreSQL and S3 do, that a server on loopback does not."""

import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import duckdb
import pytest
from lake_states import write

from dev.local_servers import HOST
from lake.ducklake import credentials, storage
from lake.ducklake.connection import new_connection
from lake.ducklake.transactions import reading
from lake.query.connect import reader
from lake.query.edit import Edit
from support import Project

KEYS = {"AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "not-a-real-secret"}


def test_an_idle_transaction_is_ended_for_a_person_but_not_for_a_command(project, postgres):
    project.env |= postgres.new_database()
    write(project, "create table t as select 1 as a; create table u as from t")
    with postgres.client() as client:
        database = project.env["PGDATABASE"]
        client.execute(f"alter database {database} set idle_in_transaction_session_timeout = '2s'")
        with Edit(project.settings, project.settings.prod, None) as command:
            command.execute("insert into t values (2)")
            with reader(project.settings) as person, reading(person, project.settings.prod):
                idle = "select from pg_stat_activity where datname = %s and state like 'idle in%%'"
                while client.execute(idle, [database]).rowcount > 1:
                    time.sleep(0.1)
                with pytest.raises(duckdb.Error):
                    person.execute("from u")
    assert project.value("select sum(a) from t") == 3


class BusyS3(BaseHTTPRequestHandler):
    """Answers 503 until its server has made enough `refusals`."""

    def do_GET(self):
        is_busy = self.server.refusals > 0
        self.server.refusals -= 1
        self.send_response(503 if is_busy else 200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_HEAD = do_PUT = do_DELETE = do_GET

    def log_message(self, *_):
        pass


def test_s3_requests_are_retried_for_over_half_a_minute(project):
    with ThreadingHTTPServer((HOST, 0), BusyS3) as server, ThreadPoolExecutor() as pool:
        pool.submit(server.serve_forever)
        try:
            url = f"http://{HOST}:{server.server_port}"
            project.env |= KEYS | {"AWS_ENDPOINT_URL": url, "LAKE_STORAGE": "s3://b"}
            with new_connection(project.settings) as con:
                # DuckDB's waits double. Starting them 100 times shorter, 10 refusals take 0.5 s.
                con.execute("set global http_retry_wait_ms = 1")
                server.refusals = 10
                con.execute("from read_blob('s3://b/empty')").fetchall()
            assert server.refusals < 0
            server.refusals = 1
            storage.delete_files(project.settings, "s3://b/", ["empty"])
            assert server.refusals < 0
        finally:
            server.shutdown()


def test_a_bucket_with_a_dot_is_not_part_of_the_host_name(project):
    env = KEYS | {"LAKE_STORAGE": "s3://data.example/lake", "AWS_REGION": "eu-west-1"}
    fields = credentials.s3_parameters(Project(project.root, env).settings)
    assert (fields["url_style"], fields["endpoint"]) == ("path", "s3.eu-west-1.amazonaws.com")
