"""A file that was offered for loading."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class File:
    location: str  # an absolute path or an s3:// URL
    path: str  # as the ledger has it: relative to the project when inside it
    size: int
    stamp: str  # differs after any change to the file

    @property
    def on_s3(self) -> bool:
        return self.location.startswith("s3://")

    @property
    def is_gzipped(self) -> bool:
        return self.path.lower().endswith(".gz")

    @property
    def name(self) -> str:
        """Without its folder or `.gz`."""
        name = self.path.rpartition("/")[2]
        return name[:-3] if self.is_gzipped else name

    @property
    def stem(self) -> str:
        return self.name.rpartition(".")[0] or self.name

    @property
    def extension(self) -> str:
        return self.name[len(self.stem) + 1 :].lower()


def stamp_of(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def bucket_and_key(url: str) -> tuple[str, str]:
    bucket, _, key = url.removeprefix("s3://").partition("/")
    return bucket, key
