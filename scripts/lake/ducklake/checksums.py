"""The SHA-256 of each of prod's local files, taken just before the commit that adds the file.

Parquet has no checksum of its own, so a changed byte can be a changed value that reads without an
error. S3 checks its objects itself.

Each commit writes one record to `_checksums/` in the data path, and `lake maintain` joins them:
`{"version": 1, "files": [{"name": ..., "size": ..., "sha256": ...}]}`. They are kept beside the
files, since a second write to a SQLite catalog would make the open transaction fail.
"""

import hashlib
import json
import secrets
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from lake.errors import check_version
from lake.settings import Lake

FOLDER = "_checksums"
_VERSION = 1

# A file's name without its folders, and its size. The size is part of the key because a commit may
# also come across a file that another writer has only half written.
Key = tuple[str, int]


def digest(path: Path) -> tuple[int, str]:
    """A file's size and SHA-256."""
    with path.open("rb") as stream:
        sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
        return stream.tell(), sha256


def read(lake: Lake) -> dict[Key, str]:
    """The first record of a file counts. One that a crash has cut short is passed over."""
    found: dict[Key, str] = {}
    for record in _records(lake):
        with suppress(FileNotFoundError, KeyError, TypeError, ValueError):
            stored = json.loads(record.read_bytes())
            check_version(str(record), stored["version"], _VERSION)
            for file in stored["files"]:
                found.setdefault((file["name"], file["size"]), file["sha256"])
    return found


def record_files(lake: Lake, paths: Iterable[Path]) -> None:
    found = {}

    def take(path: Path) -> None:
        with suppress(FileNotFoundError, PermissionError):  # It is another writer's.
            size, sha256 = digest(path)
            found[path.name, size] = sha256

    with ThreadPoolExecutor() as pool:
        list(pool.map(take, paths))
    add(lake, found)


def add(lake: Lake, checksums: Mapping[Key, str]) -> None:
    # Only DuckLake's own names are unique, and only its own files never change.
    files = [
        {"name": name, "size": size, "sha256": sha256}
        for (name, size), sha256 in checksums.items()
        if name.startswith("ducklake-")
    ]
    if files and are_kept(lake):
        record = Path(lake.data_path, FOLDER, f"{time.time_ns()}-{secrets.token_hex(4)}.json")
        record.parent.mkdir(exist_ok=True)
        record.write_text(json.dumps({"version": _VERSION, "files": files}), "utf-8")


def replace_all(lake: Lake, checksums: Mapping[Key, str]) -> None:
    """Call it in the writer's turn."""
    old = _records(lake)
    add(lake, checksums)
    for record in old:
        record.unlink()


def keep_only(lake: Lake, wanted: set[Key]) -> None:
    """Joins the records into one. Call it in the writer's turn."""
    known = read(lake)
    if len(_records(lake)) > 1 or known.keys() - wanted:
        replace_all(lake, {key: sha256 for key, sha256 in known.items() if key in wanted})


def are_kept(lake: Lake) -> bool:
    return lake.is_prod and not lake.on_s3


def _records(lake: Lake) -> list[Path]:
    return sorted(Path(lake.data_path, FOLDER).glob("*.json")) if are_kept(lake) else []
