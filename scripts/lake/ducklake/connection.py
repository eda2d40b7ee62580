"""Turns settings into a DuckDB connection with lakes attached, for dbt and every command alike."""

import tempfile
import uuid
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection as Connection

from lake.ducklake import credentials, identity
from lake.ducklake.locks import held_turn
from lake.errors import LakeError, NoLakeError
from lake.project import yaml_files
from lake.settings import Lake, Settings
from lake.sql.quoting import Value, literal

__all__ = ["Connection", "attach", "configure", "enable_s3", "new_connection", "open_lakes"]

_SMALL_FILE_BYTES = 1_000_000


def new_connection(settings: Settings) -> Connection:
    """A configured connection with no lake attached."""
    con = duckdb.connect()
    configure(con, settings)
    return con


def open_lakes(settings: Settings, target: str = "prod") -> Connection:
    """A read-only connection to prod and, for dev or ci, to that target's sandbox too."""
    lake = settings.lake_for(target)
    con = new_connection(settings)
    try:
        if not lake.is_prod:
            with suppress(NoLakeError):  # A source can land in a sandbox before prod has any.
                attach(con, settings, settings.prod)
        attach(con, settings, lake)
    except BaseException:
        con.close()
        raise
    return con


def configure(con: Connection, settings: Settings) -> None:
    # The system's temporary folder is often held in memory, where spilling would gain nothing.
    spill_under = settings.home if settings.home.is_dir() else Path(tempfile.gettempdir())
    options: dict[str, Value] = {
        "autoinstall_known_extensions": False,
        "allow_persistent_secrets": False,
        "TimeZone": "UTC",
        "Calendar": "gregorian",
        "temp_directory": spill_under / f"spill-{uuid.uuid4().hex}",
        # It would hold every file that was read in memory; the system caches local files anyway.
        "enable_external_file_cache": settings.prod.on_s3,
    }
    for name, value in options.items():
        con.execute(f"set global {name} = {literal(value)}")
    con.execute("set enable_progress_bar = false")
    if limit := settings.env.get("LAKE_MEMORY_LIMIT"):
        try:
            con.execute(f"set global memory_limit = {literal(limit)}")
        except duckdb.Error:
            raise LakeError(f'LAKE_MEMORY_LIMIT is "{limit}". Give a size, such as 2GB.') from None

    load_extension(con, "ducklake")
    if settings.catalog != "duckdb":
        load_extension(con, f"{settings.catalog}_scanner")
    if settings.catalog == "postgres":
        _create_secret(con, "lake_catalog", "postgres", credentials.postgres_parameters(settings))
    if settings.prod.on_s3:
        enable_s3(con, settings)
    elif _has_source_on_s3(settings):
        with suppress(LakeError):  # With no key, everything but those sources still works.
            enable_s3(con, settings)
    elif settings.encrypted:
        load_extension(con, "httpfs")  # It brings the cipher that writes encrypted files.


def _has_source_on_s3(settings: Settings) -> bool:
    try:
        return yaml_files.has_source_on_s3(settings.root)
    except (LakeError, OSError):
        return False  # A mistake in the project's YAML must not keep anyone from querying.


def threads_and_memory(con: Connection) -> tuple[int, int]:
    """How many threads, and how many bytes, DuckDB may use now."""
    [(threads, limit)] = con.execute("""
        select current_setting('threads'), parse_formatted_bytes(current_setting('memory_limit'))
    """).fetchall()
    return threads, limit


def enable_s3(con: Connection, settings: Settings) -> None:
    load_extension(con, "httpfs")
    _create_secret(con, "lake_storage", "s3", credentials.s3_parameters(settings))
    # httpfs copies these from the environment into settings, which any query can print.
    for name in ("access_key_id", "secret_access_key", "session_token"):
        con.execute(f"set global s3_{name} = ''")
    # Read in parts, a day's file or a delete file takes two to five requests, one after another.
    con.execute(f"set global force_download_threshold = {_SMALL_FILE_BYTES}")
    if bundle := credentials.ca_bundle(settings):
        con.execute(f"set global ca_cert_file = {literal(bundle)}")


def extension_file(name: str) -> Path:
    """DuckDB's signed binary for an extension, from its wheel."""
    spec = find_spec(f"duckdb_extension_{name}")
    if spec is None or spec.origin is None:
        wheel = f"duckdb-extension-{name.replace('_', '-')}=={duckdb.__version__}"
        raise LakeError(f"DuckDB's {name} extension is missing. Run: pip install {wheel}")
    folder = Path(spec.origin).parent / "extensions" / f"v{duckdb.__version__}"
    return folder / f"{name}.duckdb_extension"


def load_extension(con: Connection, name: str) -> None:
    con.execute(f"load {literal(extension_file(name))}")


def attach(
    con: Connection,
    settings: Settings,
    lake: Lake,
    *,
    writable: bool = False,
    snapshot: int | None = None,
    alias: str | None = None,
) -> None:
    """Attaches a lake, read-only unless told otherwise. A writer creates it if need be.

    Writers should hold `locks.writer_turn`; `writing.writer` does both.
    """
    alias = alias or lake.alias
    # The data path always comes from the settings, so a moved or copied project uses its own files.
    options = ["override_data_path true", "data_inlining_row_limit 0"]
    if not writable:
        options.append("read_only")
    if snapshot is not None:
        options.append(f"snapshot_version {snapshot}")
    con.execute(lake_secret(settings, lake, alias))
    # On PostgreSQL, asking first would cost every reader one more connection.
    may_exist = (lake.catalog_file is None and not writable) or exists(con, settings, lake)
    if not (may_exist and _attach(con, lake, alias, [*options, "create_if_not_exists false"])):
        if not writable:
            raise no_lake(lake)
        identity.check_path_is_free(con, lake)
        if lake.catalog_file:
            lake.catalog_file.parent.mkdir(parents=True, exist_ok=True)
            if not may_exist:
                lake.catalog_file.unlink(missing_ok=True)  # DuckDB refuses an empty file.
        _attach(con, lake, alias, [*options, *(["encrypted"] if settings.encrypted else [])])

    lake_id = identity.read(con, alias)
    if not writable:
        if lake_id is None and snapshot is None:
            con.execute(f"detach {alias}")
            raise no_lake(lake)
    elif lake_id is None:
        identity.create(con, lake, alias, settings.user)
    else:
        identity.check_owner(con, lake, lake_id)
    if writable and (turn := held_turn(lake)):
        turn.install_fence()
    if writable and identity.is_encrypted(con, alias):
        load_extension(con, "httpfs")


def _attach(con: Connection, lake: Lake, alias: str, options: list[str]) -> bool:
    """False if the catalog's database holds no lake, as after a creation that was cut short."""
    try:
        con.execute(f"attach 'ducklake:{alias}' as {alias} ({', '.join(options)})")
    except duckdb.Error as error:
        if "Could not set lock" in str(error):
            raise LakeError(
                f"Another process has {lake.catalog_file} open, and a duckdb catalog serves one "
                "process at a time. Close the other one, then try again."
            ) from None
        if "Existing DuckLake at metadata catalog" in str(error):
            return False
        raise
    return True


def exists(con: Connection, settings: Settings, lake: Lake) -> bool:
    if lake.catalog_file:
        return lake.catalog_file.exists() and lake.catalog_file.stat().st_size > 0
    if turn := held_turn(lake):
        return turn.lake_exists()
    query = (
        "select 1 from pg_catalog.pg_tables "
        f"where schemaname = {literal(lake.metadata_schema)} and tablename = 'ducklake_metadata'"
    )
    con.execute(
        "attach '' as lake_probe "
        "(type postgres, secret lake_catalog, secret_storage_table '', read_only)"
    )
    try:
        return bool(con.execute(f"from postgres_query(lake_probe, {literal(query)})").fetchall())
    finally:
        con.execute("detach lake_probe")


def no_lake(lake: Lake) -> NoLakeError:
    if lake.is_prod:
        return NoLakeError(
            "Nothing has landed yet. Run `lake load PATH` on your files, "
            "or `lake demo` for the example data."
        )
    target = lake.name.partition("_")[0]
    return NoLakeError(f"The sandbox {lake.name} is empty. Run `lake build --target {target}`.")


def lake_secret(settings: Settings, lake: Lake, name: str) -> str:
    """The statement that creates the secret behind `attach 'ducklake:<name>'`. No password."""
    turn = held_turn(lake)
    path, parameters = {
        # WAL serves readers while a run is open.
        "sqlite": (f"sqlite:{lake.catalog_file}", "'journal_mode': 'WAL', 'busy_timeout': '30000'"),
        "duckdb": (str(lake.catalog_file), "'type': 'duckdb'"),
        "postgres": (
            f"application_name='{turn.holder}'" if turn else "",
            # DuckDB would otherwise take secrets from any table named duckdb_secrets.
            "'type': 'postgres', 'secret': 'lake_catalog', 'secret_storage_table': '', "
            # And it would read the definition of every sandbox's tables.
            f"'schema': {literal(lake.metadata_schema)}",
        ),
    }[settings.catalog]
    return (
        f"create or replace secret {name} (type ducklake, metadata_path {literal(path)}, "
        f"metadata_schema {literal(lake.metadata_schema)}, data_path {literal(lake.data_path)}, "
        f"metadata_parameters map {{{parameters}}})"
    )


def _create_secret(con: Connection, name: str, kind: str, fields: Mapping[str, Value]) -> None:
    values = "".join(f", {key} {literal(value)}" for key, value in fields.items())
    con.execute(f"create or replace secret {name} (type {kind}{values})")
