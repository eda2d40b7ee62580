"""Copies prod's catalog and files to a folder. `backup_folder` describes what that then holds."""

import logging
import shutil
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from lake.ducklake import catalog_copy, checksums, identity, storage
from lake.ducklake.catalogs import catalog_of
from lake.ducklake.connection import Connection, attach, new_connection
from lake.ducklake.inventory import LakeFile, lake_files, name_in
from lake.ducklake.locks import writer_turn
from lake.ducklake.transactions import roll_back
from lake.errors import LakeError
from lake.records.job_records import Job, recording
from lake.settings import Settings
from lake.sql.quoting import literal
from lake.text import counted
from lake.upkeep import backup_folder, file_faults
from lake.upkeep.backup_folder import LATEST, PREVIOUS, SAVED, TABLES, SavedFile, State

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Copied:
    snapshot: int
    files: int
    files_copied: int
    bytes_copied: int


def backup(settings: Settings, folder: Path) -> Copied:
    """Makes `folder` a copy of prod at one snapshot, with its history.

    The state that was there stays whole throughout, and is then kept as the previous one.
    """
    lake, folder = settings.prod, folder.resolve()
    if (folder.as_posix() + "/").startswith(settings.storage + "/"):
        raise LakeError(f"{folder} is inside the lake's own storage. Choose a folder elsewhere.")
    with recording(settings, Job.BACKUP) as record, ExitStack() as stack:
        if catalog_of(settings).readers_block_writers:  # They then wait for us, rather than fail.
            stack.enter_context(writer_turn(settings, lake))
        con = stack.enter_context(new_connection(settings))
        stack.callback(roll_back, con)
        attach(con, settings, lake)
        backup_folder.claim(folder, identity.read(con, lake.alias))
        try:
            stack.enter_context(FileLock(folder / backup_folder.LOCK, blocking=False))
        except Timeout:
            raise LakeError(f"Another backup to {folder} is running. Let it finish.") from None
        copied = _back_up(con, settings, folder)
        record.snapshot = copied.snapshot
    return copied


def _back_up(con: Connection, settings: Settings, folder: Path) -> Copied:
    earlier = _earlier_states(folder)
    copier = _Copier(con, settings, backup_folder.data_folder(folder), earlier)
    source = catalog_copy.attach_with_tables(con, settings, writable=False)
    with storage.replacing(folder / LATEST) as partial:
        partial.with_name(partial.name + ".wal").unlink(missing_ok=True)
        catalog_copy.create_empty(con, partial)
        partial.chmod(0o600)
        con.execute(f"attach {literal(partial)} as {TABLES.database}")
        # One transaction sees one state, and while it is open `lake maintain` deletes no file.
        con.execute("begin")
        [(last,)] = con.execute(f"select max(snapshot_id) from {source.sql('snapshot')}").fetchall()
        if earlier and last < earlier[0].snapshot:
            raise LakeError(
                f"The backup in {folder} reaches snapshot {earlier[0].snapshot}, and this lake "
                f"only {last}. Choose another folder, so that the newer copy is kept."
            )
        catalog_copy.copy_rows(con, source.names(con), source, TABLES, copier.data)
        copier.copy(lake_files(con, settings.prod))
        backup_folder.write_records(con, copier.saved)
        con.execute(f"commit; checkpoint {TABLES.database}; detach {TABLES.database}")
        # A backup that does not open must not replace one that does.
        new = backup_folder.read_state(partial)
        backup_folder.attach_as_lake(con, partial)
        con.execute(f"detach {SAVED}")
        previous = _keep_previous(folder, new, earlier)
    copier.delete_all_but(new.files | (previous.files if previous else {}))
    if faults := copier.faults_in_lake:
        raise LakeError(
            f"The backup of snapshot {last} is whole, but the lake has "
            f"{counted(len(faults), 'damaged file')}: {faults[0]}. Copy it back from "
            f"{copier.data}, and run `lake check`."
        )
    return Copied(last, len(new.files), len(copier.new), sum(f.size for f in copier.new.values()))


def _earlier_states(folder: Path) -> list[State]:
    """Newest first."""
    states = []
    for catalog in filter(Path.exists, (folder / LATEST, folder / PREVIOUS)):
        try:
            states.append(backup_folder.read_state(catalog))
        except backup_folder.UnreadableStateError as error:
            log.warning(f"{error} This backup replaces it.")
    return states


def _keep_previous(folder: Path, new: State, earlier: list[State]) -> State | None:
    """Keeps the newest other state that is still whole. One from before a purge must go."""
    data = backup_folder.data_folder(folder)
    for state in earlier:
        if state.last_purge != new.last_purge or state.time == new.time:
            continue
        its_own = (name for name in state.files if name not in new.files)
        faults = (
            f"{data}{name} {fault}"
            for name in its_own
            if (fault := file_faults.by_checksum(Path(data, name), state.files[name].sha256))
        )
        if fault := next(faults, None):
            log.warning(f"{fault}, so the backup of snapshot {state.snapshot} is not kept.")
            continue
        if state.catalog.name != PREVIOUS:
            with storage.replacing(folder / PREVIOUS) as partial:
                shutil.copy(state.catalog, partial)
        return state
    for name in (PREVIOUS, f"{PREVIOUS}.partial"):
        (folder / name).unlink(missing_ok=True)
    return None


@dataclass
class _Copier:
    """Gives the backup's data folder a verified copy of each of the lake's files."""

    con: Connection
    settings: Settings
    data: str
    earlier: list[State]
    saved: dict[str, SavedFile] = field(default_factory=dict)
    new: dict[str, LakeFile] = field(default_factory=dict)
    faults_in_lake: list[str] = field(default_factory=list)  # of files that we have a good copy of

    def copy(self, files: list[LakeFile]) -> None:
        lake = self.settings.prod
        sizes = {file.name: file.size for file in storage.list_files(self.settings, lake.data_path)}
        recorded = checksums.read(lake)
        had = {name: file.sha256 for state in self.earlier for name, file in state.files.items()}
        expected: dict[str, str | None] = {}
        for file in files:
            if not (name := name_in(lake, file.path)):
                log.warning(f"{file.path} is outside the lake's data path. Back it up yourself.")
                continue
            sha256 = expected[name] = had.get(name) or recorded.get(file.checksum_key)
            fault = file_faults.by_size(file, sizes.get(name))
            if sha256 and not file_faults.by_checksum(Path(self.data, name), sha256):
                self.saved[name] = SavedFile(file.size, sha256)
                if not (fault or lake.on_s3):
                    fault = file_faults.by_checksum(Path(file.path), sha256)
                self.faults_in_lake += [f"{file.path} {fault}"] if fault else []
            elif fault:
                raise _refusal(file, fault)
            else:
                self.new[name] = file
        storage.copy_files(self.settings, lake.data_path, self.data, self.new)
        for name, file in self.new.items():
            self._verify(name, file, expected[name])
            if name in had:
                log.warning(f"{self.data}{name} was missing or damaged, and has been copied again.")

    def delete_all_but(self, wanted: dict[str, SavedFile]) -> None:
        had = {name for state in self.earlier for name in state.files}
        there = (file.name for file in storage.list_files(self.settings, self.data))
        ours = (name for name in there if "ducklake-" in name or name in had)
        storage.delete_files(self.settings, self.data, (n for n in ours if n not in wanted))

    def _verify(self, name: str, file: LakeFile, sha256: str | None) -> None:
        copy = Path(self.data, name)
        if sha256:
            fault = file_faults.by_checksum(copy, sha256)
        else:
            fault = file_faults.by_reading(self.con, file, self.data + name)
        if fault:
            copy.unlink()
            raise _refusal(file, fault)
        self.saved[name] = SavedFile(file.size, sha256 or checksums.digest(copy)[1])


def _refusal(file: LakeFile, fault: str) -> LakeError:
    return LakeError(
        f"{file.path} {fault}. Run `lake check`. No backup was made, and an earlier one is as it "
        "was."
    )
