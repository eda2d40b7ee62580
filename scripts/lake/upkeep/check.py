"""Verifies the settings, the connections, and every file that the catalog names."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb

from lake.ducklake import checksums, identity, marker, storage, tears
from lake.ducklake.catalog_copy import Tables
from lake.ducklake.catalogs import Catalog, catalog_of
from lake.ducklake.connection import Connection, attach, new_connection
from lake.ducklake.inventory import LakeFile, lake_files, name_in
from lake.ducklake.metadata import current_snapshot, read_option
from lake.ducklake.transactions import begin_reading, reading, roll_back
from lake.errors import LakeError, NoLakeError, describe
from lake.history import reshape
from lake.history.shapes import Relation, shape_at
from lake.loading import landing_tables
from lake.records.built import built_relations
from lake.settings import Lake, Settings, load_settings
from lake.upkeep import file_faults, repair

_RESTORE = "Copy it back from a backup's data folder, or use `lake restore DIR --replace`."
_TORN = (
    "This lake came from a backup that {} Restore another backup. Or drop those tables, load and "
    "build them again, and run `lake maintain --keep-days 0`."
)
_LISTED = 10


@dataclass(frozen=True)
class Finding:
    subject: str
    ok: bool
    detail: str  # for a failure, the cause and the remedy


def check(
    project: Path | None = None, target: str = "prod", *, read: bool = True
) -> Iterator[Finding]:
    """Stops at a failure that leaves nothing more to check.

    It changes no row. It does repair a torn catalog, and records checksums for files without one.
    """
    try:
        settings = load_settings(project)
    except LakeError as error:
        yield Finding("settings", False, str(error))
        return
    yield from check_lake(settings, settings.lake_for(target), read=read)


def check_lake(settings: Settings, lake: Lake, *, read: bool = True) -> Iterator[Finding]:
    yield Finding("settings", True, f"{settings.catalog} catalog, files in {lake.data_path}")
    try:
        yield Finding("sources", True, f"{len(landing_tables(settings.root))} landing tables")
    except LakeError as error:
        yield Finding("sources", False, str(error))

    subject = "storage"
    try:
        names = {file.name for file in _list(settings, lake)}
        yield Finding(subject, True, f"{len(names):,} files listed")
        subject = "catalog"
        catalog_of(settings, lake).check_login()
        with new_connection(settings) as con, ExitStack() as stack:
            _attach(con, settings, lake, has_marker=marker.MARKER in names)
            stack.enter_context(reading(con, lake))
            now = current_snapshot(con, lake)
            # Only a lake that came from a backup can be torn.
            was_restored = read_option(con, lake.alias, marker.CLAIM) is not None
            torn = tears.examine(con, Tables.of(lake)) if was_restored else tears.Tears(False, [])
            if torn.beyond_repair:
                yield Finding(subject, False, _TORN.format(repair.explain(torn.beyond_repair)))
            else:
                yield Finding(subject, True, f"at snapshot {now}")
            yield _ownership(con, catalog_of(settings, lake))
            yield _encryption(con, settings, lake)
            subject = "files"
            yield from _files(con, settings, lake, now, read)
        if torn.has_later_rows:
            subject = "torn catalog"
            repair.repair(settings)
            yield Finding(subject, True, "repaired: its backup held parts of a later commit")
    except (LakeError, duckdb.Error, OSError) as error:
        yield Finding(subject, False, describe(error, settings))


def _list(settings: Settings, lake: Lake) -> list[storage.StoredFile]:
    if not lake.on_s3:
        return storage.list_files(settings, lake.data_path)
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        return storage.list_files(settings, lake.data_path)
    except (BotoCoreError, ClientError) as error:
        raise LakeError(
            f"Cannot list {lake.data_path}: {describe(error, settings)}\n"
            "Check LAKE_STORAGE, AWS_ENDPOINT_URL, AWS_REGION and your keys or AWS_PROFILE."
        ) from None


def _attach(con: Connection, settings: Settings, lake: Lake, *, has_marker: bool) -> None:
    try:
        attach(con, settings, lake)
    except NoLakeError:
        if not has_marker:
            raise
        raise LakeError(
            f"{lake.data_path} holds a lake's files, but its catalog is not here. Check LAKE_HOME, "
            "LAKE_CATALOG and PGDATABASE. If it is lost, use `lake restore DIR --replace`."
        ) from None
    except duckdb.Error as error:
        raise LakeError(
            f"Cannot open the catalog: {describe(error, settings)}\n"
            "Check that you may read it. If it is damaged, use `lake restore DIR --replace`."
        ) from None


def _ownership(con: Connection, catalog: Catalog) -> Finding:
    try:
        marker.check(con, catalog, identity.read(con, catalog.lake.alias) or "")
    except LakeError as error:
        return Finding("data path", False, str(error))
    return Finding("data path", True, "marked as this lake's")


def _encryption(con: Connection, settings: Settings, lake: Lake) -> Finding:
    is_encrypted = identity.is_encrypted(con, lake.alias)
    if settings.encrypted and not is_encrypted:
        return Finding(
            "encryption",
            False,
            "The settings ask for encryption, but the lake was created without it. "
            "Use `lake migrate` to copy it into a new lake, or set LAKE_ENCRYPTED=false.",
        )
    return Finding("encryption", True, "on" if is_encrypted else "off")


def _files(
    con: Connection, settings: Settings, lake: Lake, now: int, read: bool
) -> Iterator[Finding]:
    files = lake_files(con, lake)
    # Listed after the catalog was read, so a file that a writer adds meanwhile is not missed.
    sizes = {file.name: file.size for file in _list(settings, lake)}
    tables = {r.id: r for r in shape_at(con, lake, now).relations.values() if not r.is_view}
    faults = {
        file: fault
        for file in files
        if (name := name_in(lake, file.path))
        and (fault := file_faults.by_size(file, sizes.get(name)))
    }
    live = [file for file in files if file.is_read_at(now) and file.table_id in tables]
    unread = _read_all(con, lake, files, live, tables, faults) if read else []
    problems = unread + [
        f"{file.path}, of {tables[file.table_id]}, {faults[file]}. {_RESTORE}"
        for file in live
        if file in faults
    ]
    done = "read in full" if read else "present"
    yield from _findings("live files", problems, f"{len(live):,} in {len(tables)} tables, {done}")

    # The list comes from a table of ours, which may be among the damaged ones.
    if lake.is_prod and read and not problems and (left := _left_behind(con, lake, now)):
        yield Finding(
            "old models",
            True,
            f"No model builds these any more: {', '.join(left)}. If nobody needs them, drop them "
            "with `lake sql --write`.",
        )

    old = set(files) - set(live)
    problems = [
        f"{file.path} {fault}, so older snapshots cannot be read. Copy it back from a backup's "
        "data folder, or give up that history with `lake maintain --keep-days 0`."
        for file, fault in faults.items()
        if file in old
    ]
    yield from _findings("history files", problems, f"{len(old):,} present")


def _left_behind(con: Connection, lake: Lake, now: int) -> list[str]:
    """Tables and views in the schemas that builds write to, which the project no longer has."""
    built = built_relations(con, lake)
    schemas = {each.relation.schema for each in built}
    current = {each.relation[1:] for each in built if each.in_project}
    current |= {name[1:] for each in built if each.in_project for name in each.reads}
    return [
        str(relation)
        for (schema, name), relation in shape_at(con, lake, now).relations.items()
        if schema.lower() in schemas and (schema.lower(), name.lower()) not in current
    ]


def _read_all(
    con: Connection,
    lake: Lake,
    files: list[LakeFile],
    live: list[LakeFile],
    tables: dict[int, Relation],
    faults: dict[LakeFile, str],
) -> list[str]:
    """Adds damaged files to `faults`. Returns the failures that no single file accounts for."""
    known, is_live = checksums.read(lake), set(live)
    local = [file for file in files if checksums.are_kept(lake) and name_in(lake, file.path)]
    for file in (each for each in local if each not in faults):
        if sha256 := known.get(file.checksum_key):
            fault = file_faults.by_checksum(Path(file.path), sha256)
        else:  # Live files are read below, with their tables.
            fault = None if file in is_live else file_faults.by_reading(con, file, file.path)
        faults |= {file: fault} if fault else {}

    problems, doubtful = [], set()
    for table in tables.values():
        own = [file for file in live if file.table_id == table.id]
        is_damaged = any(file in faults for file in own)
        if is_damaged or (own and (cause := _failure(con, lake, table))):
            doubtful.add(table.id)
        if table.id in doubtful and not is_damaged:
            found = {f: why for f in own if (why := file_faults.by_reading(con, f, f.path))}
            faults |= found
            problems += [] if found else [f"{table} cannot be read ({cause}). {_RESTORE}"]

    sound = (file for file in local if file not in faults and file.table_id not in doubtful)
    with suppress(PermissionError):  # Someone who may write the lake's folder will record them.
        checksums.record_files(lake, (Path(f.path) for f in sound if f.checksum_key not in known))
    return problems


def _failure(con: Connection, lake: Lake, table: Relation) -> str | None:
    try:
        reshape.checksum(con, table.sql(lake.alias))  # count(*) alone would open no file.
    except (duckdb.Error, UnicodeDecodeError) as error:
        roll_back(con)  # The failure has aborted the transaction.
        begin_reading(con, lake)
        return str(error).partition("\n")[0]
    return None


def _findings(subject: str, problems: list[str], well: str) -> Iterator[Finding]:
    if not problems:
        yield Finding(subject, True, well)
    yield from (Finding(subject, False, problem) for problem in problems[:_LISTED])
    if len(problems) > _LISTED:
        yield Finding(subject, False, f"And {len(problems) - _LISTED:,} more.")
