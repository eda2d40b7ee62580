"""Makes the mirror equal to prod's latest release, in one PostgreSQL transaction."""

import logging
import tempfile
from dataclasses import dataclass, field
from functools import cached_property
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
from lake.ducklake.connection import Connection, load_extension, open_lakes
from lake.ducklake.inventory import LakeFile, lake_files
from lake.ducklake.postgres_schema import Client
from lake.ducklake.snapshots import DISTRUST_STATISTICS, Snapshot, snapshots
from lake.ducklake.transactions import begin_reading
from lake.errors import LakeError, describe
from lake.history import deltas
from lake.history.deltas import Version
from lake.history.reshape import checksum
from lake.history.shapes import Relation, shape_at
from lake.mirror import state
from lake.mirror.columns import MirrorColumn, mirror_columns
from lake.mirror.rights import Rights
from lake.mirror.rows import OutOfStepError, Sender
from lake.mirror.state import MadeTable, MirrorState
from lake.mirror.table import MirrorTable
from lake.records.job_records import Job, recording
from lake.settings import Lake, Settings
from lake.team import mirror_server, shared_tables
from lake.team.roles import ANALYST
from lake.team.shared_tables import MARTS, SharedTable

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
    inserted: int = 0
    deleted: int = 0  # not counting the old rows of tables that were sent whole
    sent_whole: list[str] = field(default_factory=list)

    def __str__(self) -> str:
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
    ):
        load_extension(con, "postgres_scanner")  # It writes PostgreSQL's binary format.
        con.execute(f"{DISTRUST_STATISTICS}; use {lake.alias}")
        begin_reading(con, lake)
        kept = snapshots(con, lake)
        present = state.read(client, kept)
        # A copy of the project has the same id, and must not overwrite prod's mirror.
        owner = f"{identity.read(con, lake.alias)} at {lake.data_path}"
        if replace:
            present.snapshot = None
        elif present.lake not in (None, owner):
            raise LakeError(
                f"The mirror holds another lake: {present.lake}. Check LAKE_MIRROR. If this lake "
                "has taken that one's place, run `lake mirror --replace`."
            )
        target = _latest_release(kept, present.snapshot)
        rights = Rights(mirror_server.logins(settings, client))
        work = _Update(con, lake, client, rights, present, MirrorReport(target.id), Path(folder))
        work.run()
        state.write(client, owner, target, present.tables.values())
    return work.report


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
    con: Connection
    lake: Lake
    client: Client
    rights: Rights
    present: MirrorState  # Its tables are kept up to date as the work goes on.
    report: MirrorReport
    folder: Path

    def run(self) -> None:
        relations = self._relations(self.report.snapshot)
        shared = shared_tables.read(self.con, self.lake, self.report.snapshot)
        if shared is None:  # The lake was built before releases recorded their grants.
            is_built = (identity.INTERNAL_SCHEMA, "nodes") in relations
            marts = (place for place in relations if is_built and place[0] == MARTS)
            shared = [SharedTable(*place, [ANALYST]) for place in marts]
        readers: dict[MirrorTable, list[str] | None] = {}
        for each in shared:
            if relation := relations.get(each.place):
                table = MirrorTable(self.client, relation.schema, relation.name)
                try:
                    self._follow(table, relation, each)
                except (duckdb.Error, psycopg.DataError) as error:
                    cause = _explain(error) if isinstance(error, psycopg.Error) else describe(error)
                    raise LakeError(f"Cannot copy {table} to the mirror. {cause}") from None
                readers[table] = each.readers
        for place in list(self.present.tables):
            table = MirrorTable(self.client, *place)
            if table not in readers and not self._remove(table):
                readers[table] = None
        self.rights.apply(readers)

    def _relations(self, snapshot: int) -> dict[tuple[str, str], Relation]:
        found = shape_at(self.con, self.lake, snapshot).relations
        return {(schema.lower(), name.lower()): each for (schema, name), each in found.items()}

    @cached_property
    def _mirrored_relations(self) -> dict[tuple[str, str], Relation]:
        return self._relations(self.present.snapshot.id) if self.present.snapshot else {}

    @cached_property
    def _files(self) -> list[LakeFile]:
        return lake_files(self.con, self.lake)

    def _follow(self, table: MirrorTable, relation: Relation, shared: SharedTable) -> None:
        new = Version(relation, self.lake.alias, self.report.snapshot)
        columns = mirror_columns(self.con, new.sql)
        is_new = self._define(table, columns)
        made = self.present.tables[table.schema, table.name]
        names = {column.name.lower(): column.name for column in columns}
        key = [names[name] for name in shared.key] if names.keys() >= set(shared.key) else []
        if table.key() != key:
            table.drop_key()

        sender = Sender(self.con, table, columns, self.folder)
        if is_new:  # Outside a savepoint, PostgreSQL can write its rows ready to be read.
            self._send_all(sender, made, new, is_new=True)
        elif not (made.is_filled and self._is_level):
            try:
                with self.client.transaction():
                    self._send(sender, made, new, self._mirrored_relations.get(shared.place))
            except OutOfStepError:
                log.warning(f"Somebody changed {table} in the mirror, so it is sent whole.")
                self._send_all(sender, made, new)
            except _BROKEN_KEY:
                table.drop_key()
                self._send_all(sender, made, new)
        made.is_filled = True
        if key and not table.key():
            table.add_key(key)
        table.describe(shared.description, shared.columns)

    @property
    def _is_level(self) -> bool:
        return bool(self.present.snapshot and self.present.snapshot.id == self.report.snapshot)

    def _define(self, table: MirrorTable, columns: list[MirrorColumn]) -> bool:
        """Gives the table these columns. Returns whether it was made anew."""
        place = table.schema, table.name
        is_new = place not in self.present.tables
        if not is_new:
            present, wanted = table.columns(), [(column.name, column.type) for column in columns]
            if present == wanted:
                return False
            # Making it anew would lose what users have added, so then only the order may differ.
            is_new = not (table.dependents() or self.rights.has_other_grants(table))
            if not is_new and set(present) == set(wanted):
                return False
            # An open transaction would see these changes at once, beside other tables' old rows.
            others = (MirrorTable(self.client, *each).sql for each in self.present.tables)
            self.client.execute(f"lock {', '.join(others)}")
            if is_new:
                table.drop()
            else:
                table.alter_columns(columns)
        if is_new:
            table.create(columns)
        self.present.tables[place] = MadeTable(*place)
        return is_new

    def _send(
        self, sender: Sender, made: MadeTable, new: Version, earlier: Relation | None
    ) -> None:
        sides = None
        if made.is_filled and earlier and self.present.snapshot:
            old = Version(earlier, self.lake.alias, self.present.snapshot.id)
            sides = self._rows_to_compare(made, old, new)
        if sides is None:
            if made.is_filled:
                log.info(f"{sender.table} is sent whole: its earlier rows cannot be read any more.")
            self._send_all(sender, made, new)
        elif sides:
            inserted, deleted = sender.send_difference(*sides)
            self.report.inserted += inserted
            self.report.deleted += deleted

    def _rows_to_compare(self, made: MadeTable, old: Version, new: Version) -> list[str] | None:
        """Two sets of rows that differ as the versions do, or no sets if these are the same.

        None if the rows that the mirror holds cannot be read from the lake.
        """
        paths = deltas.unshared_files(self._files, old, new)
        if paths == []:
            return []
        if paths and deltas.has_places(new.relation):
            return [
                deltas.rows_only_in(self.con, "_lake_lost", old, new, paths),
                deltas.rows_only_in(self.con, "_lake_gained", new, old, paths),
            ]
        sent = made.checksum
        try:
            if mirror_columns(self.con, old.sql) != mirror_columns(self.con, new.sql):
                return None
            before = self._rows(made, old)
        except (duckdb.BinderException, duckdb.CatalogException):  # The view did not work then.
            return None
        # A view that reads the clock or a file may not give again the rows that it gave then.
        return [before, self._rows(made, new)] if made.checksum == sent else None

    def _send_all(
        self, sender: Sender, made: MadeTable, new: Version, *, is_new: bool = False
    ) -> None:
        self.report.inserted += sender.send_all(self._rows(made, new), is_new=is_new)
        self.report.sent_whole.append(str(sender.table))

    def _rows(self, made: MadeTable, version: Version) -> str:
        """What follows FROM to read a version. A view is run once, and its checksum noted."""
        made.checksum = None
        if not version.relation.is_view:
            return version.sql
        rows = f"temp.main._lake_view_{version.snapshot}"
        self.con.execute(f"create or replace temp table {rows} as from {version.sql}")
        made.checksum = "{} rows, sum {}".format(*checksum(self.con, rows))
        return rows

    def _remove(self, table: MirrorTable) -> bool:
        """Drops a table that is no longer granted. False if it could only be emptied."""
        try:
            with self.client.transaction():
                table.drop()
        except DependentObjectsStillExist:
            self.client.execute(f"delete from {table.sql}")
            self.present.tables[table.schema, table.name].is_filled = False
            log.warning(
                f"{table} is no longer granted. In the mirror it was emptied but not dropped, "
                f"because {', '.join(table.dependents())} depends on it."
            )
            return False
        del self.present.tables[table.schema, table.name]
        return True
