"""Finds out whether one stored file is what its commit wrote."""

from pathlib import Path

import duckdb

from lake.ducklake import checksums
from lake.ducklake.connection import Connection
from lake.ducklake.inventory import LakeFile
from lake.history import reshape
from lake.sql.quoting import literal


def by_size(file: LakeFile, size: int | None) -> str | None:
    if size is None:
        return "is missing"
    return None if size == file.size else f"has {size} bytes, not {file.size}"


def by_checksum(path: Path, sha256: str) -> str | None:
    try:
        return None if checksums.digest(path)[1] == sha256 else "has changed since it was written"
    except FileNotFoundError:
        return "is missing"
    except OSError as error:
        return f"cannot be read ({error.strerror})"


def by_reading(con: Connection, file: LakeFile, path: str) -> str | None:
    """Decodes every value of the file, or of a copy of it at `path`."""
    if path.endswith(".puffin"):
        return None  # Only DuckLake can read one.
    options = "hive_partitioning = false"
    if file.encryption_key:
        key = f"from_base64({literal(file.encryption_key)})"
        options += f", encryption_config = {{footer_key_value: {key}}}"
    try:
        with con.cursor() as cursor:  # A failed read would abort the caller's transaction.
            reshape.checksum(cursor, f"read_parquet({literal(path)}, {options})")
    except (duckdb.Error, UnicodeDecodeError) as error:
        return f"cannot be read ({str(error).splitlines()[0]})"
    return None
