"""Turns settings into a DuckDB connection with lakes attached, for dbt and every command alike."""

import math
import tempfile
import uuid
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection as Connection

from lake.ducklake import credentials, git_shield, identity, marker
from lake.ducklake.catalogs import Catalog, catalog_of
from lake.errors import LakeError, NoLakeError
from lake.project import yaml_files
from lake.settings import Lake, Settings
from lake.sql.quoting import Value, literal

__all__ = ["Connection", "attach", "configure", "enable_s3", "new_connection", "open_lakes"]

_SMALL_FILE_BYTES = 1_000_000
_spares: list[Future[Connection]] = []


def new_connection(settings: Settings) -> Connection:
    """A configured connection with no lake attached."""
    con = new_database()
    configure(con, settings)
    return con


def new_database() -> Connection:
    """An empty database in memory, still to be configured."""
    return _spares.pop(0).result() if _spares else duckdb.connect()


def prepare_databases(settings: Settings, count: int) -> None:
    """Loads the extensions of the next few databases in the background. Each takes 0.1 s."""

    def prepare() -> Connection:
        con = duckdb.connect()
        for name in ("ducklake", *catalog_of(settings).extensions):
            load_extension(con, name)
        return con

    pool = ThreadPoolExecutor(1)
    _spares.extend(pool.submit(prepare) for _ in range(count - len(_spares)))
    pool.shutdown(wait=False)


def open_lakes(
    settings: Settings, target: str = "prod", *, interactive: bool = False
) -> Connection:
    """A read-only connection to prod and, for dev or ci, to that target's sandbox too."""
    lake = settings.lake_for(target)
    con = new_connection(settings)
    try:
        if not lake.is_prod:
            with suppress(NoLakeError):  # Files can be loaded to a sandbox before prod exists.
                attach(con, settings, settings.prod, interactive=interactive)
        attach(con, settings, lake, interactive=interactive)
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
        # This cache keeps every file that was read in memory. For local files the system has one.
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
    enable_catalog(con, settings)
    if settings.prod.on_s3:
        enable_s3(con, settings)
    elif _has_source_on_s3(settings):
        with suppress(LakeError):  # Without an S3 key, only those sources will fail.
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


def enable_catalog(con: Connection, settings: Settings) -> None:
    catalog = catalog_of(settings)
    for name in catalog.extensions:
        load_extension(con, name)
    for name, value in catalog.duckdb_options.items():
        con.execute(f"set global {name} = {literal(value)}")
    if login := catalog.login():
        _create_secret(con, "lake_catalog", catalog.kind, login)


def enable_s3(con: Connection, settings: Settings) -> None:
    load_extension(con, "httpfs")
    _create_secret(con, "lake_storage", "s3", credentials.s3_parameters(settings))
    # httpfs copies these from the environment into settings, which any query can print.
    for name in ("access_key_id", "secret_access_key", "session_token"):
        con.execute(f"set global s3_{name} = ''")
    # By default httpfs gives up within half a second, and a busy S3 refuses requests for longer.
    # It retries once at once, and then after waits of 0.1, 0.2, 0.4... seconds.
    retries = math.ceil(math.log2(10 * credentials.s3_patience(settings) + 1))
    con.execute(f"set global http_retries = {retries + 1}; set global http_retry_backoff = 2")
    # Fetches a small file with one request. Read in parts, it takes up to five, one after another.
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
    interactive: bool = False,
) -> None:
    """Attaches a lake, read-only unless told otherwise. A writer creates it if need be.

    Writers should hold `locks.writer_turn`; `transactions.writer` does both. A session in which
    a person runs their own queries is `interactive`: the server's time limits then apply to it.
    """
    alias, catalog = alias or lake.alias, catalog_of(settings, lake)
    # The data path always comes from the settings, so a moved or copied project uses its own files.
    options = ["override_data_path true", "data_inlining_row_limit 0"]
    if not writable:
        options.append("read_only")
    if snapshot is not None:
        options.append(f"snapshot_version {snapshot}")
    con.execute(lake_secret(settings, lake, alias, interactive=interactive))
    may_exist = catalog.exists(con) if writable else catalog.may_exist(con)
    if not (may_exist and _attach(con, catalog, alias, [*options, "create_if_not_exists false"])):
        if not writable:
            raise no_lake(lake)
        marker.check_path_is_free(con, catalog)
        catalog.before_create()
        _attach(con, catalog, alias, [*options, *(["encrypted"] if settings.encrypted else [])])

    lake_id = identity.read(con, alias)
    if not writable:
        if lake_id is None and snapshot is None:
            con.execute(f"detach {alias}")
            raise no_lake(lake)
        return
    if lake_id is None:
        identity.create(con, catalog, alias)
    else:
        marker.check_and_update(con, catalog, lake_id)
    catalog.after_attach_to_write()
    if lake.is_prod:
        for folder in (*catalog.folders, *([] if lake.on_s3 else [Path(lake.data_path)])):
            git_shield.protect(folder, settings.root)
    if identity.is_encrypted(con, alias):
        load_extension(con, "httpfs")


def _attach(con: Connection, catalog: Catalog, alias: str, options: list[str]) -> bool:
    """False if the catalog's database holds no lake, as when its creation was cut short."""
    try:
        con.execute(f"attach 'ducklake:{alias}' as {alias} ({', '.join(options)})")
    except duckdb.Error as error:
        if "Could not set lock" in str(error):
            raise LakeError(
                f"Another process has {catalog} open, and a duckdb catalog serves one "
                "process at a time. Close the other one, then try again."
            ) from None
        if "Existing DuckLake at metadata catalog" in str(error):
            return False
        raise
    return True


def exists(con: Connection, settings: Settings, lake: Lake) -> bool:
    return catalog_of(settings, lake).exists(con)


def no_lake(lake: Lake) -> NoLakeError:
    if lake.is_prod:
        return NoLakeError(
            "Nothing has landed yet. Run `lake load PATH` on your files, "
            "or `lake demo` for the example data."
        )
    target = lake.name.partition("_")[0]
    return NoLakeError(f"The sandbox {lake.name} is empty. Run `lake build --target {target}`.")


def lake_secret(settings: Settings, lake: Lake, name: str, *, interactive: bool = False) -> str:
    """The statement that creates the secret behind `attach 'ducklake:<name>'`. No password."""
    path, fields = catalog_of(settings, lake).address(interactive=interactive)
    parameters = ", ".join(f"'{key}': {literal(value)}" for key, value in fields.items())
    return (
        f"create or replace secret {name} (type ducklake, metadata_path {literal(path)}, "
        f"metadata_schema {literal(lake.metadata_schema)}, data_path {literal(lake.data_path)}, "
        f"metadata_parameters map {{{parameters}}})"
    )


def _create_secret(con: Connection, name: str, kind: str, fields: Mapping[str, Value]) -> None:
    values = "".join(f", {key} {literal(value)}" for key, value in fields.items())
    con.execute(f"create or replace secret {name} (type {kind}{values})")
