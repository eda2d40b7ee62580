"""Verifies the settings, the connections, and every file that the catalog names."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import duckdb

from lake.ducklake import identity, marker, storage
from lake.ducklake.catalogs import Catalog, catalog_of
from lake.ducklake.connection import Connection, attach, new_connection
from lake.ducklake.inventory import LakeFile, lake_files, name_in
from lake.ducklake.metadata import current_snapshot
from lake.errors import LakeError, NoLakeError, describe
from lake.history import reshape
from lake.history.deltas import has_places
from lake.history.shapes import Relation, shape_at
from lake.loading import landing_tables
from lake.settings import Lake, Settings, load_settings
from lake.sql.quoting import literal

_RESTORE = "Copy it back from a backup's data folder, or use `lake restore DIR --replace`."
_LISTED = 10


@dataclass(frozen=True)
class Finding:
    subject: str
    ok: bool
    detail: str  # for a failure, the cause and the remedy


def check(
    project: Path | None = None, target: str = "prod", *, read: bool = True
) -> Iterator[Finding]:
    """Stops at a failure that leaves nothing more to check. Changes nothing."""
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
        with new_connection(settings) as con:
            _attach(con, settings, lake, has_marker=marker.MARKER in names)
            con.execute("begin")  # While it is open, `lake maintain` deletes none of our files.
            now = current_snapshot(con, lake)
            yield Finding(subject, True, f"at snapshot {now}")
            yield _ownership(con, catalog_of(settings, lake))
            yield _encryption(con, settings, lake)
            subject = "files"
            yield from _files(con, settings, lake, now, read)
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
        file: "is missing" if name not in sizes else f"has {sizes[name]} bytes, not {file.size}"
        for file in files
        if (name := name_in(lake, file.path)) and sizes.get(name) != file.size
    }
    live = [file for file in files if file.is_read_at(now) and file.table_id in tables]
    problems = [
        f"{file.path}, of {tables[file.table_id]}, {faults[file]}. {_RESTORE}"
        for file in live
        if file in faults
    ]
    for table in tables.values() if read else ():
        own = [file for file in live if file.table_id == table.id]
        if own and not any(file in faults for file in own):
            problems += _unreadable(con, lake, table, own)
    done = "read in full" if read else "present"
    yield from _findings("live files", problems, f"{len(live):,} in {len(tables)} tables, {done}")

    old = set(files) - set(live)
    problems = [
        f"{file.path} {fault}, so older snapshots cannot be read. Copy it back from a backup's "
        "data folder, or give up that history with `lake maintain --keep-days 0`."
        for file, fault in faults.items()
        if file in old
    ]
    yield from _findings("history files", problems, f"{len(old):,} present")


def _unreadable(con: Connection, lake: Lake, table: Relation, files: list[LakeFile]) -> list[str]:
    def failure(where: str) -> str | None:
        try:
            # A failed read would abort our transaction. And count(*) alone opens no file.
            with con.cursor() as cursor:
                reshape.checksum(cursor, f"{table.sql(lake.alias)} {where}")
        except (duckdb.Error, UnicodeDecodeError) as error:
            return str(error).partition("\n")[0]
        return None

    if (cause := failure("")) is None:
        return []
    suspects = [file.path for file in files if not file.is_delete_file and has_places(table)]
    found = [path for path in suspects if failure(f"where filename = {literal(path)}")]
    culprit = f"{found[0]}, of {table}," if len(found) == 1 else f"A file of {table}"
    return [f"{culprit} cannot be read ({cause}). {_RESTORE}"]


def _findings(subject: str, problems: list[str], well: str) -> Iterator[Finding]:
    if not problems:
        yield Finding(subject, True, well)
    yield from (Finding(subject, False, problem) for problem in problems[:_LISTED])
    if len(problems) > _LISTED:
        yield Finding(subject, False, f"And {len(problems) - _LISTED:,} more.")
