"""Makes the mirror equal to prod's latest release, in one PostgreSQL transaction."""

import logging
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import duckdb
import psycopg
from psycopg.errors import (
    DeadlockDetected,
    DependentObjectsStillExist,
    InsufficientPrivilege,
    LockNotAvailable,
    NotNullViolation,
    ProgramLimitExceeded,
    UniqueViolation,
)

from lake.ducklake import identity
from lake.ducklake.commit import Kind
from lake.ducklake.connection import load_extension, open_lakes
from lake.ducklake.postgres_schema import Client
from lake.ducklake.snapshots import DISTRUST_STATISTICS, Snapshot, snapshots
from lake.ducklake.transactions import reading
from lake.errors import LakeError, describe
from lake.history.deltas import Version
from lake.mirror import state
from lake.mirror.columns import MirrorColumn, mirror_columns
from lake.mirror.lake_rows import LakeRows
from lake.mirror.rights import Rights
from lake.mirror.rows import OutOfStepError, Sender
from lake.mirror.state import MadeTable
from lake.mirror.table import MirrorTable
from lake.records.job_records import Job, recording
from lake.settings import Settings
from lake.sql.quoting import ident
from lake.team import mirror_server
from lake.team.shared_tables import SharedTable

LOCK_TIMEOUT = "10s"  # While a change of columns waits for one reader, all other readers wait too.
_SESSION = """
    set statement_timeout = 0; set lock_timeout = 0; set idle_in_transaction_session_timeout = 0;
    set default_transaction_isolation = 'read committed'; set extra_float_digits = 3; set jit = off
"""
_BROKEN_KEY = (UniqueViolation, NotNullViolation, ProgramLimitExceeded)

log = logging.getLogger(__name__)


@dataclass
class MirrorReport:
    snapshot: int
    tables: int = 0
    inserted: int = 0
    deleted: int = 0  # not counting the old rows of tables that were sent whole
    sent_whole: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        if not self.tables:
            return (
                "The mirror has no tables, because prod has none that analysts may read. Build a "
                "model under models/marts/, or give one `grants: {select: [analyst]}`."
            )
        changes = f"{self.inserted:,} rows sent, {self.deleted:,} deleted"
        sent = changes if self.inserted or self.deleted else "no rows to send"
        return f"The mirror holds snapshot {self.snapshot}: {sent}."


def update(settings: Settings, *, replace: bool = False) -> MirrorReport:
    """With `replace`, sends every row again, and takes over a mirror that another lake filled."""
    mirror_server.require(settings)
    with recording(settings, Job.MIRROR) as job, mirror_server.connect(settings) as client:
        try:
            client.execute(_SESSION)
            with client.transaction():
                state.lock(client)  # First, so that a slower update cannot undo a newer one.
                client.execute(f"set local lock_timeout = '{LOCK_TIMEOUT}'")
                report = _update(settings, client, replace)
        except psycopg.Error as error:
            raise LakeError(f"{_explain(error)} The mirror was not changed.") from None
        job.snapshot = report.snapshot
    return report


def _update(settings: Settings, client: Client, replace: bool) -> MirrorReport:
    lake = settings.prod
    spill_under = settings.home if settings.home.is_dir() else None
    with (
        open_lakes(settings) as con,
        tempfile.TemporaryDirectory(prefix="spill-", dir=spill_under) as folder,
        reading(con, lake),
    ):
        load_extension(con, "postgres_scanner")  # It writes PostgreSQL's binary format.
        con.execute(f"{DISTRUST_STATISTICS}; use {lake.alias}")
        kept = snapshots(con, lake)
        present = state.read(client, kept)
        # A copy of the project has the same id, and must not overwrite prod's mirror.
        owner = f"{identity.read(con, lake.alias)} at {lake.data_path}"
        if replace:
            present.snapshot = None
            for made in present.tables.values():
                made.is_filled = False
        elif present.lake not in (None, owner):
            raise LakeError(
                f"The mirror holds another lake: {present.lake}. Check LAKE_MIRROR. If this lake "
                "has taken that one's place, run `lake mirror --replace`."
            )
        target = _latest_release(kept, present.snapshot)
        rights = Rights(mirror_server.logins(settings, client))
        rows = LakeRows(con, lake, present.snapshot.id if present.snapshot else None, target.id)
        report = MirrorReport(target.id)
        _Update(rows, client, rights, present.tables, report, Path(folder)).run()
        state.write(client, owner, target, present.tables.values())
    return report


def _latest_release(kept: list[Snapshot], mirrored: Snapshot | None) -> Snapshot:
    """A load is not a release: a granted view would show its rows before they had been tested."""
    for each in reversed(kept):
        is_upkeep = each.is_hidden or each.is_compaction or each.kind == Kind.MAINTAIN
        if each == mirrored or not (is_upkeep or each.kind == Kind.LOAD):
            return each
    return kept[-1]


def _explain(error: psycopg.Error) -> str:
    """Leaves out the error's detail and context, which quote rows."""
    cause = error.diag.message_primary or str(error).partition("\n")[0]
    if isinstance(error, LockNotAvailable | DeadlockDetected):
        return (
            "A table's definition must change, and a reader's transaction kept it locked. End that "
            "transaction, or turn on auto-commit in the tool that holds it."
        )
    if isinstance(error, InsufficientPrivilege):
        return f"The login in LAKE_MIRROR must be a deployer's, or own the database: {cause}."
    return f"The mirror's server says: {cause}."


@dataclass
class _Update:
    rows: LakeRows
    client: Client
    rights: Rights
    made: dict[tuple[str, str], MadeTable]  # kept up to date as the work goes on
    report: MirrorReport
    folder: Path

    def run(self) -> None:
        readers: dict[MirrorTable, list[str] | None] = {}
        for shared, version in self.rows.shared():
            table = MirrorTable(self.client, version.relation.schema, version.relation.name)
            try:
                self._follow(table, version, shared)
            except (duckdb.Error, psycopg.DataError) as error:
                cause = _explain(error) if isinstance(error, psycopg.Error) else describe(error)
                raise LakeError(f"Cannot copy {table} to the mirror. {cause}") from None
            readers[table] = shared.readers
        self.report.tables = len(readers)
        for place in list(self.made):
            table = MirrorTable(self.client, *place)
            if table not in readers and not self._remove(table):
                readers[table] = None
        self.rights.apply(readers)

    def _follow(self, table: MirrorTable, version: Version, shared: SharedTable) -> None:
        columns = mirror_columns(self.rows.con, version.sql)
        is_new = self._define(table, columns)
        made = self.made[table.place]
        names = {column.name.lower(): column.name for column in columns}
        key = [names[name] for name in shared.key] if names.keys() >= set(shared.key) else []
        if table.key() not in (key, []):
            table.drop_key()

        sender = Sender(self.rows.con, table, columns, self.folder)
        if is_new:  # Outside a savepoint, PostgreSQL can write its rows ready to be read.
            self._send_all(sender, version, is_new=True)
        elif not (made.is_filled and self.rows.mirrored == self.rows.wanted):
            try:
                with self.client.transaction():
                    self._send_changes(sender, version)
            except OutOfStepError:
                log.warning(f"Somebody changed {table} in the mirror, so it is sent whole.")
                self._send_all(sender, version)
            except _BROKEN_KEY:
                table.drop_key()
                self._send_all(sender, version)
        made.is_filled = True
        if key and not table.key():
            table.add_key(key)
        table.describe(shared.description, shared.columns)

    def _define(self, table: MirrorTable, columns: list[MirrorColumn]) -> bool:
        """Gives the table these columns. Returns whether it was made anew."""
        is_new = table.place not in self.made
        if not is_new:
            present, wanted = table.columns(), [(column.name, column.type) for column in columns]
            if present == wanted:
                return False
            # Making it anew would lose what users have added. Altering it cannot reorder columns.
            is_new = not (table.dependents() or self.rights.has_other_grants(table))
            if not is_new and set(present) == set(wanted):
                return False
            # An open transaction would see these changes at once, beside other tables' old rows.
            self.client.execute(f"lock {', '.join(ident(*place) for place in self.made)}")
            if is_new:
                table.drop()
            else:
                table.drop_key()
                table.alter_columns(columns)
        if is_new:
            table.create(columns)
        self.made[table.place] = MadeTable(*table.place)
        return is_new

    def _send_changes(self, sender: Sender, version: Version) -> None:
        made = self.made[sender.table.place]
        sides = self.rows.to_compare(version, made) if made.is_filled else None
        if sides is None:
            if made.is_filled:
                log.info(f"{sender.table} is sent whole: the lake cannot give its earlier rows.")
            self._send_all(sender, version)
        elif sides:
            inserted, deleted = sender.send_difference(*sides)
            self.report.inserted += inserted
            self.report.deleted += deleted

    def _send_all(self, sender: Sender, version: Version, *, is_new: bool = False) -> None:
        source = self.rows.all_of(version, self.made[sender.table.place])
        self.report.inserted += sender.send_all(source, is_new=is_new)
        self.report.sent_whole.append(str(sender.table))

    def _remove(self, table: MirrorTable) -> bool:
        """Drops a table that is no longer granted. False if it could only be emptied."""
        try:
            with self.client.transaction():
                table.drop()
        except DependentObjectsStillExist:
            self.client.execute(f"delete from {table.sql}")
            self.made[table.place].is_filled = False
            log.warning(
                f"{table} is no longer granted. In the mirror it was emptied but not dropped, "
                f"because {', '.join(table.dependents())} depends on it."
            )
            return False
        del self.made[table.place]
        return True
