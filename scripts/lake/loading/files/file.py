"""A file that was offered for loading."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class File:
    location: str  # an absolute path or an s3:// URL
    path: str  # as the ledger has it: relative to the project when inside it
    size: int
    stamp: str  # differs after any change to the file
    member: str = ""  # For a file in a zip archive, its name there. `location` is the archive's.
    is_alone: bool = True  # False if its archive holds other files too

    @property
    def full_path(self) -> str:
        return f"{self.location}/{self.member}" if self.member else self.location

    @property
    def on_s3(self) -> bool:
        return self.location.startswith("s3://")

    @property
    def is_gzipped(self) -> bool:
        return self.path.lower().endswith(".gz")

    @property
    def name(self) -> str:
        """Without its folder or `.gz`."""
        return _name_of(self.path)

    @property
    def stem(self) -> str:
        return stem_of(self.path)

    @property
    def extension(self) -> str:
        return self.name[len(self.stem) + 1 :].lower()


def stem_of(path: str) -> str:
    name = _name_of(path)
    return name.rpartition(".")[0] or name


def _name_of(path: str) -> str:
    name = path.rpartition("/")[2]
    return name[:-3] if name.lower().endswith(".gz") else name


def is_renamed(stamp: str, earlier: str) -> bool:
    """Whether two stamps are of one file on disk. A rename changes only its ctime."""
    now, then = stamp.split(":"), earlier.split(":")
    return len(now) == 4 and now[:2] + now[3:] == then[:2] + then[3:]


def has_same_inode(stamp: str, earlier: str) -> bool:
    return stamp.count(":") == 3 and stamp.split(":")[3:] == earlier.split(":")[3:]


def stamp_of(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def bucket_and_key(url: str) -> tuple[str, str]:
    bucket, _, key = url.removeprefix("s3://").partition("/")
    return bucket, key
