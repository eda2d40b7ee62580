"""Finds the files behind paths, folders, globs and s3:// URLs."""

import glob
import re
import stat
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from lake.ducklake import credentials
from lake.errors import LakeError
from lake.loading.faults import printable
from lake.loading.files.file import File, bucket_and_key, stamp_of
from lake.settings import Settings

# Hidden files, Office's lock files, and what Spark and macOS leave beside data.
_NOT_DATA = re.compile(r"\.|~\$|_SUCCESS$|_temporary$|__MACOSX$")


def find_files(settings: Settings, paths: Sequence[str | Path]) -> list[File]:
    """In the order of `paths`, and within each by name, with `t_9` before `t_10`."""
    found: dict[str, File] = {}
    for path in map(str, paths):
        is_s3 = path.startswith("s3://")
        if not is_s3 and re.match(r"\w\w+://", path):
            raise LakeError("Only files, folders, globs and s3:// URLs can be read.")
        files = list(_on_s3(settings, path) if is_s3 else _on_disk(settings, path))
        if not files:
            raise LakeError(f"There is no file at {printable(path)}. Check the path.")
        for file in sorted(files, key=_natural_order):
            for each in _unpacked(settings, file) if file.path.lower().endswith(".zip") else [file]:
                found.setdefault(each.path, each)
    return list(found.values())


def _unpacked(settings: Settings, archive: File) -> list[File]:
    from lake.loading.files import archives  # Only now: most loads have no archive.

    source: Any = Path(archive.location)
    if archive.on_s3:
        source = archives.S3Object(credentials.s3_client(settings), archive)
    files = archives.members(archive, source, lambda name: not _NOT_DATA.match(name))
    return sorted(files, key=_natural_order) or [archive]


def _natural_order(file: File) -> tuple[list[list[str | int]], str]:
    # Without its extension, `orders.csv` comes before `orders (1).csv` and `orders-2.csv`.
    names = [*file.full_path.split("/")[:-1], file.stem]
    pieces = (enumerate(re.split(r"([0-9]+)", name.lower())) for name in names)
    return [[int(text) if at % 2 else text for at, text in each] for each in pieces], file.path


def _on_disk(settings: Settings, text: str) -> Iterator[File]:
    given = Path(text).expanduser()
    # `Path.glob` takes no absolute pattern, and would match hidden files.
    matches = [given] if given.exists() else map(Path, glob.glob(str(given), recursive=True))  # noqa: PTH207
    for match in matches if text else ():
        if match.is_dir():
            for path in _walk(settings, match.resolve(), set()):
                yield local_file(settings, path)
        else:
            # A link keeps its own name, which says what table it is for.
            yield local_file(settings, match.parent.resolve() / match.name)


def _walk(settings: Settings, folder: Path, seen: set[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in seen or real in (settings.home, Path(settings.storage)):
        return
    seen.add(real)
    for path in folder.iterdir():
        if not _NOT_DATA.match(path.name):
            yield from _walk(settings, path, seen) if path.is_dir() else [path]


def local_file(settings: Settings, path: Path) -> File:
    status = path.stat()
    location = path.as_posix()
    if not stat.S_ISREG(status.st_mode):
        raise LakeError(f"{printable(location)} is not a regular file. Save its data to one.")
    if re.search("[\ud800-\udfff]", location):
        raise LakeError(f"The name of {printable(location)} is not UTF-8 text. Rename it.")
    inside = location.removeprefix(f"{settings.root.as_posix()}/")
    return File(location, inside, status.st_size, stamp_of(status))


def _on_s3(settings: Settings, url: str) -> list[File]:
    from botocore.exceptions import BotoCoreError, ClientError

    bucket, wanted = bucket_and_key(url)
    prefix = re.split(r"[*?\[]", wanted)[0]
    try:
        listing = credentials.s3_client(settings).get_paginator("list_objects_v2")
        pages = listing.paginate(Bucket=bucket, Prefix=prefix)
        objects = {each["Key"]: each for page in pages for each in page.get("Contents", [])}
    except (BotoCoreError, ClientError) as error:
        raise LakeError(
            f"Cannot list {url}: {error}. Check the URL and the AWS_ settings."
        ) from None
    keys = [key for key in objects if not key.endswith("/")]
    if wanted in keys:
        keys = [wanted]
    else:
        pattern = wanted.rstrip("/").split("/") if wanted else []
        keys = [key for key in keys if _is_under(key.split("/"), pattern)]
    return [
        File(location, location, objects[key]["Size"], objects[key]["ETag"])
        for key in keys
        if not (location := f"s3://{bucket}/{key}").startswith(f"{settings.storage}/prod/")
    ]


def _is_under(parts: list[str], pattern: list[str]) -> bool:
    """Whether a key matches a glob, or lies in a folder that does, as it would on disk."""
    if not pattern or not parts:
        return not pattern and not any(map(_NOT_DATA.match, parts))
    matches = parts[0] == pattern[0] or (
        fnmatchcase(parts[0], pattern[0]) and not _NOT_DATA.match(parts[0])
    )
    if pattern[0] == "**":
        return _is_under(parts, pattern[1:]) or (matches and _is_under(parts[1:], pattern))
    return matches and _is_under(parts[1:], pattern[1:])
