"""Compacts files, expires old history, and deletes the files that nothing needs."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import takewhile

from lake.ducklake import checksums, stages, statistics, storage
from lake.ducklake.catalog_writes import forget_retired
from lake.ducklake.catalogs import catalog_of
from lake.ducklake.commit import Kind
from lake.ducklake.connection import Connection, attach, new_connection
from lake.ducklake.inventory import lake_files, table_folders
from lake.ducklake.locks import writer_turn
from lake.ducklake.metadata import current_snapshot, metadata
from lake.ducklake.snapshots import Snapshot, snapshots
from lake.ducklake.transactions import reading
from lake.query.edit import attach_existing
from lake.records.job_records import Job, recording
from lake.settings import Lake, Settings
from lake.sql.quoting import literals
from lake.upkeep import compaction, erasures, leftovers, remains

_LONGEST_READ = timedelta(days=1)  # A session that someone forgot cannot hold files for ever.


@dataclass
class MaintenanceReport:
    stages_dropped: int = 0  # tables left by Spark runs that died
    files_compacted: int = 0
    files_written: int = 0
    bytes_written: int = 0
    snapshots_expired: int = 0
    files_deleted: int = 0
    bytes_deleted: int = 0
    files_in_use: int = 0  # unneeded, but an open transaction may still read them
    # Named like DuckLake's files and in no snapshot, but too new or perhaps not ours.
    files_spared: list[str] = field(default_factory=list)
    catalog_in_use: bool = False  # so its free space was not wiped
    # After a purge: each place that may still hold deleted values, with its remedy.
    remains: list[str] = field(default_factory=list)


def preview(settings: Settings, lake: Lake, keep_days: int) -> MaintenanceReport:
    """What `maintain` would do, if no other client were in the way. Changes nothing."""
    stored = storage.list_files(settings, lake.data_path)
    with new_connection(settings) as con, ExitStack() as stack:
        attach(con, settings, lake)
        stack.enter_context(reading(con, lake))
        work = compaction.plan(con, lake, purge=keep_days == 0)
        kept = snapshots(con, lake)
        staged = stages.find(con, lake)
        new = bool(staged) + bool(work.rewrites) + bool(work.merges)
        expired = len(_expired(kept, keep_days)) + (new if keep_days == 0 else 0)
        oldest = kept[min(expired, len(kept) - 1)].id
        replaced = {file.data_file_id for file in (work.files if keep_days == 0 else work.merges)}
        needed, retired = [], set(leftovers.retired_files(con, lake))
        dropped = _tables_dropped_by(con, lake, oldest, with_stages=keep_days == 0)
        for file in lake_files(con, lake):
            ended = file.end is not None and file.end <= oldest
            if ended or file.data_file_id in replaced or file.table_id in dropped:
                retired.add(file.path)
            else:
                needed.append(file)
        folders = set(table_folders(con, lake).values())
        found = leftovers.sort_out(lake, stored, needed, retired, folders, _cutoff(keep_days))
        doomed = [*found.retired, *found.orphans, *found.records, *leftovers.scratch(settings)]
        return MaintenanceReport(
            stages_dropped=len(staged),
            files_compacted=len(work.files),
            snapshots_expired=expired,
            files_deleted=len(doomed),
            bytes_deleted=sum(file.size for file in doomed),
            files_spared=[file.name for file in found.spared],
        )


def maintain(
    settings: Settings, lake: Lake, keep_days: int, cleared: Collection[str] = ()
) -> MaintenanceReport:
    """With `keep_days` 0 it is a purge: no deleted row stays in a file or in the catalog.

    `cleared` names places that the user knows to hold nothing of erased rows.
    Each step commits by itself and leaves a whole lake, so a rerun finishes an interrupted one.
    """
    report, cutoff, purge = MaintenanceReport(), _cutoff(keep_days), keep_days == 0
    catalog = catalog_of(settings, lake)
    recorded = recording(settings, Job.MAINTAIN) if lake.is_prod else nullcontext()
    with recorded, writer_turn(settings, lake), new_connection(settings) as con:
        # Room is made before compaction needs any, so that this helps on a full disk.
        _delete(settings, f"{settings.home.as_posix()}/", leftovers.scratch(settings), report)
        with _attached(con, settings, lake):
            # Expiry makes the catalog forget the folders of dropped tables, so note them first.
            folders = set(table_folders(con, lake).values())
            report.stages_dropped = stages.drop_all(con, settings, lake)
            erasures.remember(con, lake)
            old = _expired(snapshots(con, lake), keep_days)
            # An erasure's snapshot tells compaction which files to rewrite, so it expires later.
            done_with = list(takewhile(lambda each: purge or each.kind != Kind.ERASE, old))
            _expire(con, lake, done_with, report, purge=purge)
        _delete_files(con, settings, lake, folders, cutoff, report)
        with _attached(con, settings, lake):
            _compact(con, settings, lake, report, purge=purge)
            _expire(con, lake, old := _expired(snapshots(con, lake), keep_days), report)
            checksums.keep_only(lake, {file.checksum_key for file in lake_files(con, lake)})
            if purge:
                erasures.note_purge(con, lake)
        if old or report.files_compacted:
            _delete_files(con, settings, lake, folders, cutoff, report)
        storage.abort_uploads(
            settings, lake.data_path, datetime.now(UTC) - leftovers.YOUNGEST_ORPHAN
        )
        if report.snapshots_expired or purge:
            report.catalog_in_use = report.files_in_use > 0 or not catalog.wipe_free_space()
        if purge:
            report.remains = _finish_purge(con, settings, lake, report, cleared)
    return report


def _finish_purge(
    con: Connection,
    settings: Settings,
    lake: Lake,
    report: MaintenanceReport,
    cleared: Collection[str],
) -> list[str]:
    """Lists where deleted values may remain. An erasure is over only once that list is empty."""
    catalog, found = catalog_of(settings, lake), []
    if report.catalog_in_use:
        found.append(
            f"{catalog}: Another client has a transaction open, so old files or rows have to stay. "
            "Close it."
        )
    other_copies = None if report.catalog_in_use else catalog.wipe_other_copies()
    if not lake.is_prod:
        return found
    with _attached(con, settings, lake):
        lineage = remains.Lineage(con, settings, cleared)
        found += map(str, lineage.places())
        if lineage.has_erasure:
            found += map(str, remains.in_files(settings, report.files_spared, cleared))
            found += filter(None, [other_copies])
        if not found:
            erasures.forget(con, lake, current_snapshot(con, lake))
    return found


def _expire(
    con: Connection,
    lake: Lake,
    old: list[Snapshot],
    report: MaintenanceReport,
    *,
    purge: bool = False,
) -> None:
    if versions := literals(snapshot.id for snapshot in old):
        con.execute(
            f"call ducklake_expire_snapshots('{lake.alias}', versions => [{versions}])"
        ).fetchall()
    if old or purge:
        statistics.narrow(con, lake)
    report.snapshots_expired += len(old)


@contextmanager
def _attached(con: Connection, settings: Settings, lake: Lake) -> Iterator[None]:
    attach_existing(con, settings, lake)
    yield
    con.execute(f"detach {lake.alias}")


def _cutoff(keep_days: int) -> datetime:
    return datetime.now(UTC) - timedelta(days=keep_days)


def _expired(kept: list[Snapshot], keep_days: int) -> list[Snapshot]:
    """The snapshot in force at the cutoff stays, so that every change since can be undone."""
    if keep_days == 0:
        return kept[:-1]  # No time is compared, since the server's clock may differ from ours.
    cutoff = _cutoff(keep_days)
    recent = next((n for n, each in enumerate(kept) if each.time > cutoff), len(kept))
    return kept[: max(recent - 1, 0)]


def _tables_dropped_by(
    con: Connection, lake: Lake, snapshot: int, *, with_stages: bool
) -> set[int]:
    found = con.execute(f"""
        select table_id from {metadata(lake, "table")} group by all
        having bool_and(coalesce(
            end_snapshot <= {snapshot}, {with_stages} and starts_with(table_name, '{stages.PREFIX}')
        ))
    """)
    return {table_id for (table_id,) in found.fetchall()}


def _compact(
    con: Connection, settings: Settings, lake: Lake, report: MaintenanceReport, *, purge: bool
) -> None:
    def live() -> dict[str, int]:
        files = lake_files(con, lake)
        return {f.path: f.size for f in files if f.end is None and not f.is_delete_file}

    before = live()
    compaction.compact(con, settings, lake, compaction.plan(con, lake, purge=purge))
    after = live()
    written = {path: size for path, size in after.items() if path not in before}
    report.files_compacted = len(before.keys() - after.keys())
    report.files_written, report.bytes_written = len(written), sum(written.values())


def _delete_files(
    con: Connection,
    settings: Settings,
    lake: Lake,
    folders: set[str],
    cutoff: datetime,
    report: MaintenanceReport,
) -> None:
    stored = storage.list_files(settings, lake.data_path)

    def look(retired: set[str]) -> leftovers.Leftovers:
        return leftovers.sort_out(lake, stored, lake_files(con, lake), retired, folders, cutoff)

    with _attached(con, settings, lake):
        retired = leftovers.retired_files(con, lake)
        found = look(set(retired))
    report.files_spared = [file.name for file in found.spared]
    if not (retired or found.orphans or found.records):
        return
    # An open transaction may be writing one of these files, or still reading one, so wait for it.
    is_quiet = (
        not (found.retired or found.orphans) or catalog_of(settings, lake).outlast_transactions()
    )
    long_ago = datetime.now(UTC) - _LONGEST_READ
    free = [path for path, since in retired.items() if is_quiet or since < long_ago]
    with _attached(con, settings, lake):
        again = look(set(free))  # A writer that we waited for has committed its files.
        doomed = [*again.retired, *again.records]
        doomed += set(again.orphans) & set(found.orphans) if is_quiet else ()
        _delete(settings, lake.data_path, doomed, report)
        forget_retired(con, lake, free)
    report.files_in_use = 0 if is_quiet else len({*found.retired, *found.orphans} - set(doomed))


def _delete(
    settings: Settings, folder: str, files: list[storage.StoredFile], report: MaintenanceReport
) -> None:
    storage.delete_files(settings, folder, (file.name for file in files))
    report.files_deleted += len(files)
    report.bytes_deleted += sum(file.size for file in files)
