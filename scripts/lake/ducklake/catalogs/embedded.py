"""Catalogs that are a file in LAKE_HOME: SQLite, and DuckDB's own format."""

import logging
import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from lake.ducklake.catalogs import base
from lake.settings import SANDBOX_NAME
from lake.sql.quoting import literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

_DAMAGED = "damaged-"

log = logging.getLogger(__name__)


class FileCatalog(base.Catalog):
    @property
    def file(self) -> Path:
        assert self.lake.catalog_file
        return self.lake.catalog_file

    def __str__(self) -> str:
        return str(self.file)

    def exists(self, con: "Connection") -> bool:
        return self._has_content()

    @contextmanager
    def turn(self, turn: base.Turn, on_wait: Callable[[], None]) -> Iterator[None]:
        from filelock import FileLock, Timeout

        lock = FileLock(self.file.with_suffix(".lock"), thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            on_wait()
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def before_create(self) -> None:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        if not self._has_content():
            self.file.unlink(missing_ok=True)  # DuckDB refuses an empty file.

    @property
    def name_in_marker(self) -> str:
        if self.lake.on_s3:
            return str(self.file)
        # Relative, so that it stays true when a project is moved or copied whole.
        with suppress(ValueError):  # Windows has no relative path to another drive.
            return os.path.relpath(self.file, self.lake.data_path)
        return str(self.file)

    @property
    def folders(self) -> list[Path]:
        return [self.file.parent]

    def set_aside(self) -> None:
        for path in self._files(self.file):
            path.replace(path.with_name(_DAMAGED + path.name))
        log.info(f"The damaged catalog is kept as {_DAMAGED}{self.file.name}.")

    def wipe_other_copies(self) -> None:
        for path in self.file.parent.glob(f"{_DAMAGED}{self.lake.name}.*"):
            path.unlink()
            log.info(f"Deleted {path}, which a restore had set aside.")

    def drop(self) -> None:
        for path in self._files(self.file):
            path.unlink(missing_ok=True)

    def sandboxes(self) -> dict[str, datetime | None]:
        return {
            file.stem: datetime.fromtimestamp(
                max(each.stat().st_mtime for each in self._files(file)), UTC
            )
            for file in self.file.parent.glob(f"*{self.file.suffix}")
            if SANDBOX_NAME.fullmatch(file.stem)
        }

    def _has_content(self) -> bool:
        return self.file.exists() and self.file.stat().st_size > 0

    @staticmethod
    def _files(file: Path) -> list[Path]:
        """A database's write-ahead log, and then the database."""
        return sorted(file.parent.glob(f"{file.name}*"), reverse=True)


class SQLiteCatalog(FileCatalog):
    kind = "sqlite"
    extensions = ("sqlite_scanner",)
    # By default DuckDB scans a SQLite table on new connections, outside the open transaction.
    # A reader would then see parts of commits that were made after it began.
    duckdb_options: ClassVar[Mapping[str, bool]] = {"sqlite_disable_multithreaded_scans": True}

    def address(self, *, interactive: bool) -> tuple[str, dict[str, str]]:
        # With a write-ahead log, readers are served while a build's transaction is open.
        return f"sqlite:{self.file}", {"journal_mode": "WAL", "busy_timeout": "30000"}

    def newest_change(self, condition: str) -> str | None:
        query = f"""
            select snapshot_id || ' ' || snapshot_time || ' ' || coalesce(commit_extra_info, '')
            from ducklake_snapshot_changes join ducklake_snapshot using (snapshot_id)
            where {condition} order by snapshot_id desc limit 1
        """
        address = f"{self.file.as_uri()}?mode=ro"
        with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True, timeout=0)) as db:
            for (change,) in db.execute(query):
                return str(change)
        return ""

    def outlast_transactions(self) -> bool:
        with self._client() as db:
            # After any write, a checkpoint cannot finish until the older transactions have ended.
            [(version,)] = db.execute("pragma user_version")
            db.execute(f"pragma user_version = {version}")
            [(busy, _, _)] = db.execute("pragma wal_checkpoint(full)")
        return not busy

    def wipe_free_space(self) -> bool:
        with self._client() as db:
            db.execute("vacuum")
            [(busy, _, _)] = db.execute("pragma wal_checkpoint(truncate)")
        return not busy

    def _client(self) -> closing[sqlite3.Connection]:
        return closing(sqlite3.connect(self.file, timeout=base.PATIENCE, isolation_level=None))


class DuckDBCatalog(FileCatalog):
    kind = "duckdb"
    readers_block_writers = True

    def address(self, *, interactive: bool) -> tuple[str, dict[str, str]]:
        return str(self.file), {"type": "duckdb"}

    def outlast_transactions(self) -> bool:
        return True  # Nobody else could open the file while we had it open to write.

    def wipe_free_space(self) -> bool:
        import duckdb

        from lake.ducklake import storage

        with storage.replacing(self.file) as copy, duckdb.connect() as con:
            copy.with_name(copy.name + ".wal").unlink(missing_ok=True)
            con.execute(f"attach {literal(self.file)} as old; attach {literal(copy)} as new")
            con.execute("copy from database old to new; checkpoint old; checkpoint new")
            copy.chmod(self.file.stat().st_mode)
        return True
