"""Attaches the lake in other DuckDB clients: the shell, the web UI, or any that takes SQL."""

import os
import signal
import socket
import subprocess
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

from lake.ducklake import credentials
from lake.ducklake.catalogs import catalog_of
from lake.ducklake.connection import Connection, extension_file, lake_secret, load_extension
from lake.ducklake.metadata import is_attached
from lake.ducklake.snapshots import DISTRUST_STATISTICS, Moment
from lake.errors import LakeError
from lake.query.connect import pins, reader
from lake.settings import Settings
from lake.sql.quoting import ident, literal

# libpq and DuckDB's httpfs read these themselves, so no statement needs to hold them.
_SECRET_VARIABLES = {
    "password": "PGPASSWORD",
    "key_id": "AWS_ACCESS_KEY_ID",
    "secret": "AWS_SECRET_ACCESS_KEY",
    "session_token": "AWS_SESSION_TOKEN",
}


def attach_script(settings: Settings, target: str, at: Moment | None = None) -> str:
    """SQL that attaches the lake read-only in a DuckDB that can install its extensions."""
    needed = " and ".join(secret_variables(settings))
    lines = [f"-- Set {needed} in the client's environment first.\n"] if needed else []
    lines += [f"install {name}; load {name};\n" for name in _extensions(settings)]
    return "".join([*lines, *(f"{each};\n" for each in _statements(settings, target, at))])


def run_shell(settings: Settings, target: str, at: Moment | None = None) -> int:
    """Runs DuckDB's shell on this process's terminal, and returns its exit code."""
    setup = [
        ".mode trash",
        "set autoinstall_known_extensions = false; set allow_persistent_secrets = false",
        *(f"load {literal(extension_file(name))}" for name in _extensions(settings)),
        *_statements(settings, target, at),
        ".mode duckbox",
    ]
    program = files("duckdb_cli") / ("duckdb.exe" if os.name == "nt" else "duckdb")
    command = [str(program), *(part for statement in setup for part in ("-cmd", statement))]
    # Ctrl-C is the shell's, to stop a query with.
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        return subprocess.call(command, env=os.environ | secret_variables(settings))
    finally:
        signal.signal(signal.SIGINT, previous)


def start_ui(con: Connection, port: int) -> str:
    """Serves DuckDB's web UI on loopback for as long as `con` is open, and returns its address."""
    try:  # The UI would hang, or send the user to whatever is there.
        socket.create_server(("localhost", port)).close()
    except OSError as error:
        raise LakeError(f"Cannot use port {port}: {error.strerror}. Give another --port.") from None
    (Path.home() / ".duckdb").mkdir(exist_ok=True)  # The UI keeps notebooks below it.
    load_extension(con, "ui")
    con.execute(f"set ui_local_port = {port}")
    con.execute("call start_ui_server()").fetchall()
    return f"http://localhost:{port}/"


def secret_variables(settings: Settings) -> dict[str, str]:
    values = catalog_of(settings).login() | _s3(settings)
    return {name: str(values[key]) for key, name in _SECRET_VARIABLES.items() if key in values}


def _statements(settings: Settings, target: str, at: Moment | None) -> list[str]:
    # Connecting first also gives a failure our message, rather than the client's.
    with reader(settings, target) as con:
        pinned = {} if at is None else pins(con, settings, target, at)
        both = dict.fromkeys((settings.prod, settings.lake_for(target)))
        lakes = [lake for lake in both if is_attached(con, lake)]
        [place] = con.execute("select current_database(), current_schema()").fetchall()
    statements = ["set TimeZone = 'UTC'", *([DISTRUST_STATISTICS] if pinned else [])]
    catalog = catalog_of(settings)
    statements += [f"set global {name} = {on}" for name, on in catalog.duckdb_options.items()]
    if login := catalog.login():
        fields = "".join(f", {key} {value}" for key, value in _public(login))
        statements.append(f"create or replace secret lake_catalog (type {catalog.kind}{fields})")
    statements += [f"set s3_{key} = {value}" for key, value in _public(_s3(settings))]
    for lake in lakes:
        version = f", snapshot_version {pinned[lake]}" if pinned else ""
        statements += [
            lake_secret(settings, lake, lake.alias, interactive=True),
            f"attach 'ducklake:{lake.alias}' as {lake.alias} "
            f"(read_only, override_data_path true{version})",
        ]
    return [*statements, f"use {ident(*place)}"]


def _extensions(settings: Settings) -> list[str]:
    for_files = ["httpfs"] if settings.prod.on_s3 else []
    return ["ducklake", *catalog_of(settings).extensions, *for_files]


def _s3(settings: Settings) -> dict[str, str | bool]:
    return credentials.s3_parameters(settings) if settings.prod.on_s3 else {}


def _public(fields: Mapping[str, str | bool]) -> list[tuple[str, str]]:
    return [(key, literal(value)) for key, value in fields.items() if key not in _SECRET_VARIABLES]
