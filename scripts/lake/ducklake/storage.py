"""Lists, copies and deletes the files under a folder, on disk or on S3.

A folder is written like `Lake.data_path`: absolute or `s3://`, with one trailing slash. A file's
name is its path below that folder, with forward slashes.
"""

import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from lake.ducklake import credentials, git_shield
from lake.errors import LakeError
from lake.settings import Settings

_S3 = "s3://"
_COARSEST_TICK = 2  # seconds: some file systems store times no more exactly
_REQUESTS_AT_ONCE = 8

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredFile:
    name: str
    size: int
    modified: datetime


def list_files(settings: Settings, folder: str) -> list[StoredFile]:
    """Every file at any depth, by name. Links are not followed; a missing folder has no files."""
    found = _list_s3(settings, folder) if folder.startswith(_S3) else _list_disk(Path(folder))
    return sorted(found, key=lambda file: file.name)


def delete_files(settings: Settings, folder: str, names: Iterable[str]) -> None:
    """Deletes files, and the folders below `folder` that this empties. Missing ones are skipped."""
    names = [_inside(name) for name in names]
    if not folder.startswith(_S3):
        for name in names:
            Path(folder, name).unlink(missing_ok=True)
        parents = {parent for name in names for parent in Path(name).parents[:-1]}
        for parent in sorted(parents, reverse=True):
            with suppress(OSError):  # It still holds something.
                Path(folder, parent).rmdir()
    elif names:
        # One by one: Ceph refuses a batch to a key whose policy covers only a prefix.
        client, (bucket, prefix) = credentials.s3_client(settings), _split(folder)
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            list(pool.map(lambda n: client.delete_object(Bucket=bucket, Key=prefix + n), names))


def copy_files(settings: Settings, source: str, destination: str, names: Iterable[str]) -> None:
    """Copies files between two folders of either kind. Each copy appears whole or not at all."""
    on_s3 = source.startswith(_S3) or destination.startswith(_S3)
    client: Any = credentials.s3_client(settings) if on_s3 else None

    def copy(name: str) -> None:
        old, new = source + _inside(name), destination + name
        if not new.startswith(_S3):
            with replacing(Path(new)) as partial:
                if old.startswith(_S3):
                    with partial.open("wb") as stream:
                        client.download_fileobj(*_split(old), stream)
                else:
                    shutil.copyfile(old, partial)
        elif old.startswith(_S3):
            client.copy(dict(zip(("Bucket", "Key"), _split(old), strict=True)), *_split(new))
        else:
            client.upload_file(old, *_split(new))

    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        list(pool.map(copy, names))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a file to write, which takes the place of `path` once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    partial.unlink(missing_ok=True)
    try:
        yield partial
        flush(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """Returns once the file would survive a power cut."""
    with path.open("r+b") as stream:
        os.fsync(stream.fileno())


def flush_all(paths: list[Path]) -> None:
    for path in paths:
        with suppress(FileNotFoundError, PermissionError):  # It is another writer's.
            flush(path)


def written_since(root: Path, since: float) -> list[Path]:
    """The Parquet files under a folder that were written after a time."""
    found = []
    for parent, _, names in os.walk(root):
        for path in (f"{parent}/{name}" for name in names if name.endswith(".parquet")):
            with suppress(FileNotFoundError):  # Another writer has rolled back.
                if os.path.getmtime(path) > since - _COARSEST_TICK:  # noqa: PTH204 - quicker
                    found.append(Path(path))
    return found


def unfinished_uploads(settings: Settings, folder: str) -> list[dict[str, Any]]:
    """DuckDB leaves the parts of an upload on S3 when it fails, and no listing shows them."""
    return [
        upload
        for page in _pages_if_allowed(settings, folder, "list_multipart_uploads")
        for upload in page.get("Uploads", [])
        if upload["Key"].rpartition("/")[2].startswith("ducklake-")
    ]


def abort_uploads(settings: Settings, folder: str, began_before: datetime) -> None:
    for upload in unfinished_uploads(settings, folder):
        if upload["Initiated"] < began_before:
            credentials.s3_client(settings).abort_multipart_upload(
                Bucket=_split(folder)[0], Key=upload["Key"], UploadId=upload["UploadId"]
            )


def old_versions(settings: Settings, folder: str) -> list[str]:
    """The deleted Parquet files that a bucket with versioning still keeps."""
    return [
        version["Key"]
        for page in _pages_if_allowed(settings, folder, "list_object_versions")
        for version in page.get("Versions", [])
        if not version["IsLatest"] and version["Key"].endswith(".parquet")
    ]


def _pages_if_allowed(settings: Settings, folder: str, listing: str) -> Iterator[dict[str, Any]]:
    if not folder.startswith(_S3):
        return
    from botocore.exceptions import ClientError

    bucket, prefix = _split(folder)
    pages = credentials.s3_client(settings).get_paginator(listing)
    try:
        yield from pages.paginate(Bucket=bucket, Prefix=prefix)
    except ClientError as error:
        if error.response["Error"]["Code"] not in ("AccessDenied", "NotImplemented"):
            raise
        log.warning(f"The storage server refused {listing}, so check {folder} with its own tools.")


def _list_disk(root: Path) -> Iterator[StoredFile]:
    for parent, folders, names in os.walk(root):
        folders[:] = (name for name in folders if name != git_shield.FOLDER)
        for path in (Path(parent, name) for name in names):
            with suppress(FileNotFoundError):  # A writer may drop a file that it has just made.
                status = path.lstat()
                modified = datetime.fromtimestamp(status.st_mtime, UTC)
                yield StoredFile(path.relative_to(root).as_posix(), status.st_size, modified)


def _list_s3(settings: Settings, folder: str) -> Iterator[StoredFile]:
    bucket, prefix = _split(folder)
    pages = credentials.s3_client(settings).get_paginator("list_objects_v2")
    for page in pages.paginate(Bucket=bucket, Prefix=prefix):
        for item in page.get("Contents", []):
            yield StoredFile(item["Key"].removeprefix(prefix), item["Size"], item["LastModified"])


def _split(url: str) -> tuple[str, str]:
    bucket, _, key = url.removeprefix(_S3).partition("/")
    return bucket, key


def _inside(name: str) -> str:
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise LakeError(f"{name} is outside the lake's data path, so it was left alone.")
    return name
