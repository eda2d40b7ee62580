"""Zip archives. Each file inside is loaded as a file of its own, and the archive as its folder."""

import io
import shutil
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from lake.loading.faults import Refusal, refuse
from lake.loading.files.file import File, bucket_and_key

MAX_MEMBERS = 20_000
# Real data seldom packs to less than a fiftieth of its size.
MAX_RATIO, ALWAYS_ALLOWED_BYTES = 200, 100_000_000
# RuntimeError is for a password, and NotImplementedError for an unknown compression.
DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, NotImplementedError)


def members(archive: File, source: Path | IO[bytes], is_data: Callable[[str], bool]) -> list[File]:
    """Reads only the archive's list of contents."""
    try:
        with zipfile.ZipFile(source) as opened:
            listed = [each for each in opened.infolist() if not each.is_dir()]
    except DAMAGED as error:
        raise _damaged(archive, error) from None
    listed = [each for each in listed if all(map(is_data, each.filename.split("/")))]
    if len(listed) > MAX_MEMBERS:
        cause = f"it holds more than the limit of {MAX_MEMBERS:,} files."
        raise refuse(archive.path, cause, "Unpack it, and load the folder.")
    if len({each.filename for each in listed}) < len(listed):
        raise refuse(archive.path, "it holds two files of one name.", "Make the archive again.")
    check_unpacked_size(archive, sum(each.file_size for each in listed))
    return [
        replace(
            archive,
            path=f"{archive.path}/{each.filename}",
            size=each.file_size,
            member=each.filename,
            is_alone=len(listed) == 1,
        )
        for each in listed
    ]


def check_unpacked_size(packed: File, size: int) -> None:
    if size > max(ALWAYS_ALLOWED_BYTES, packed.size * MAX_RATIO):
        cause = f"it unpacks to more than the limit of {MAX_RATIO} times its size."
        raise refuse(packed.path, cause, "Unpack it yourself, and load the result.")


def extract(opened: zipfile.ZipFile, file: File, to: Path) -> None:
    """`to` is a path of ours, so a member's name cannot steer where it is written."""
    try:
        with opened.open(file.member) as stream, to.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
    except (KeyError, *DAMAGED) as error:
        raise _damaged(file, error) from None


def _damaged(file: File, error: Exception) -> Refusal:
    remedy = "Make or copy the archive again, without a password."
    return refuse(file.path, f"it cannot be read as a zip archive ({error}).", remedy)


class S3Object(io.RawIOBase):
    """Reads parts of an object, so that listing an archive does not download it."""

    def __init__(self, client: Any, file: File) -> None:
        self._client, self._file, self._at = client, file, 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = max((0, self._at, self._file.size)[whence] + offset, 0)
        return self._at

    def read(self, size: int = -1) -> bytes:
        end = self._file.size if size < 0 else min(self._at + size, self._file.size)
        if end <= self._at:
            return b""
        bucket, key = bucket_and_key(self._file.location)
        part = self._client.get_object(Bucket=bucket, Key=key, Range=f"bytes={self._at}-{end - 1}")
        self._at = end
        return bytes(part["Body"].read())
