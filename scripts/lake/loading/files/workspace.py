"""A scratch folder, and each file's bytes as a plain local file."""

import glob
import gzip
import json
import re
import shutil
import tempfile
import threading
import time
import uuid
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from xxhash import xxh3_128

from lake.ducklake import credentials
from lake.loading.faults import Refusal, refuse
from lake.loading.files import archives
from lake.loading.files.file import File, bucket_and_key, stamp_of
from lake.settings import Settings
from lake.sql.quoting import literals

CHUNK_BYTES = 2**20
_SECOND = 10**9


class Workspace:
    def __init__(self, settings: Settings, folder: Path) -> None:
        self._settings = settings
        self._folder = folder
        self._fetched: dict[File, Path] = {}
        self.digests: dict[Path, tuple[str, int]] = {}  # taken while files were read for their rows
        self.not_clean: set[File] = set()  # files that need more than the quickest reader
        self._archive: tuple[str, zipfile.ZipFile] | None = None
        self._archive_lock = threading.Lock()
        self._client: Any = None
        self._client_lock = threading.Lock()

    def new_path(self) -> Path:
        return self._folder / uuid.uuid4().hex

    def fetch(self, file: File) -> Path:
        """The file itself, or a copy that has been downloaded or unzipped."""
        if file not in self._fetched:
            path = self._extract(file) if file.member else self._whole(file)
            self._fetched[file] = self._unzip(file, path) if file.is_gzipped else path
        return self._fetched[file]

    def digest(self, file: File, length: int | None = None) -> tuple[str, int]:
        """The XXH128 hash and length of the file's unzipped bytes, or of the first `length`."""
        digest, path = xxh3_128(), self.fetch(file)
        if length is None and path in self.digests:
            return self.digests[path]
        with path.open("rb", buffering=0) as stream:
            limit = path.stat().st_size if length is None else length
            while chunk := stream.read(min(CHUNK_BYTES, limit - stream.tell())):
                digest.update(chunk)
            return digest.hexdigest(), stream.tell()

    def exists(self, path: str) -> bool:
        """Whether a path from the ledger may still hold a file. S3 is not asked."""
        on_disk = re.sub(r"(?i)(?<=\.zip)/.*", "", path)
        return path.startswith("s3://") or (self._settings.root / on_disk).exists()

    def relation(self, columns: Mapping[str, str], rows: Iterable[Mapping[str, Any]]) -> str:
        """SQL for these rows. They go through a file: DuckDB is slow to plan many literals."""
        path, longest = self.new_path(), 1
        with path.open("w") as stream:
            for row in rows:
                longest = max(longest, stream.write(json.dumps(row) + "\n"))
        return (
            f"read_ndjson({file_list([path])}, columns = {dict(columns)}, "
            f"maximum_object_size = {2 * longest})"
        )

    def check_unchanged(self) -> None:
        """Refuses if a file that was read is no longer as it was found."""
        for file in self._fetched:
            path = Path(file.location)
            if not file.on_s3 and not (path.exists() and stamp_of(path.stat()) == file.stamp):
                raise _changed(file)

    def _whole(self, file: File) -> Path:
        return self._download(file) if file.on_s3 else _settled(Path(file.location))

    def _extract(self, file: File) -> Path:
        with self._archive_lock:
            # One archive stays open, because its members come one after another.
            if not self._archive or self._archive[0] != file.location:
                self._archive = file.location, zipfile.ZipFile(self._whole(file))
            archives.extract(self._archive[1], file, path := self.new_path())
        return path

    def _download(self, file: File) -> Path:
        from botocore.exceptions import BotoCoreError, ClientError

        with self._client_lock:
            self._client = self._client or credentials.s3_client(self._settings)
        bucket, key = bucket_and_key(file.location)
        path = self.new_path()
        try:
            body = self._client.get_object(Bucket=bucket, Key=key, IfMatch=file.stamp)["Body"]
            with path.open("wb") as copy:
                shutil.copyfileobj(body, copy, CHUNK_BYTES)
        except (BotoCoreError, ClientError) as error:
            if "PreconditionFailed" in str(error):
                raise _changed(file) from None
            raise refuse(file.path, f"{error}.", "Check the AWS_ settings.") from None
        return path

    def _unzip(self, file: File, zipped: Path) -> Path:
        # DuckDB can read gzip itself, but does not verify the checksum.
        path = self.new_path()
        try:
            with gzip.open(zipped) as stream, path.open("wb") as copy:
                shutil.copyfileobj(stream, copy, CHUNK_BYTES)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            cause = f"it is not a whole gzip file ({error})."
            raise refuse(file.path, cause, "Export or copy the file again.") from None
        return path


@contextmanager
def new_workspace(settings: Settings) -> Iterator[Workspace]:
    # Under LAKE_HOME, because the system's temporary folder is often held in memory.
    under = settings.home if settings.home.is_dir() else None
    with tempfile.TemporaryDirectory(prefix="spill-", dir=under) as folder:
        yield Workspace(settings, Path(folder))


def file_list(paths: Iterable[Path]) -> str:
    """The first arguments of a DuckDB reader. It will not read the paths as globs or partitions."""
    return f"[{literals(glob.escape(str(path)) for path in paths)}], hive_partitioning = false"


def _settled(path: Path) -> Path:
    # File times advance in ticks, so a second write within one tick would leave the same stamp.
    # Waiting for the tick to end means that any later write changes it.
    changed_at = path.stat().st_ctime_ns
    tick = _SECOND // 40 if changed_at % _SECOND else 2 * _SECOND
    if abs(age := time.time_ns() - changed_at) < tick:
        time.sleep((tick - age) / _SECOND)
    return path


def _changed(file: File) -> Refusal:
    remedy = "Load it again once it has been written in full."
    return refuse(file.path, "it changed while it was being read.", remedy)
