"""Small JSON files beside prod's data, for facts that are not part of any snapshot.

A refused load or a failed build commits nothing, and a rollback must not undo a backup. These
files are not encrypted, so they hold names and counts, and never a row's values.

On disk this module does not import DuckDB, so a command with nothing to do still ends quickly.
"""

import json
import logging
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lake.ducklake.locks import require_writer
from lake.errors import LakeError, describe, is_expected
from lake.settings import Settings
from lake.sql.quoting import literal

if TYPE_CHECKING:
    from lake.ducklake.connection import Connection

Json = dict[str, Any]

FOLDER = "_health"
VERSION = 1
SHARED_VERDICT = "verdict"  # The one file there that analysts may read.

log = logging.getLogger(__name__)


def now() -> datetime:
    """Every stored time is in UTC, and has no zone."""
    return datetime.now(UTC).replace(tzinfo=None)


def place(settings: Settings, topic: str) -> str:
    return f"{settings.prod.data_path}{FOLDER}/{topic}.json"


def read(settings: Settings, file: str, con: "Connection | None" = None) -> Json | None:
    """The file's content, or None if there is no such file."""
    text = _read_text(settings, file, con)
    if text is None:
        return None
    try:
        content: Json = json.loads(text)
    except ValueError:
        raise LakeError(f"{file} is damaged. Delete it; it holds no data.") from None
    if content.get("version", VERSION) > VERSION:
        raise LakeError(f"A later release of datalake wrote {file}. Upgrade datalake.")
    return content


def write(settings: Settings, file: str, content: Json, con: "Connection | None" = None) -> None:
    """Replaces the file. A reader sees the whole of the old one, or the whole of the new one."""
    text = json.dumps({"version": VERSION, **content}, default=str)
    if file.startswith("s3://"):
        with _connected(settings, con) as s3:
            s3.execute(f"""
                copy (select {literal(text)}) to {literal(file)}
                (format csv, header false, quote '', escape '', delimiter '\t')
            """)
        return
    path = Path(file)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{uuid.uuid4().hex}.partial")  # Two jobs may end at once.
    try:
        partial.write_text(text, "utf-8")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def best_effort(settings: Settings, what: str) -> Iterator[None]:
    """A job's outcome must not depend on its record: storage may be the very thing that failed."""
    try:
        yield
    except Exception as error:
        if not is_expected(error):
            raise
        cause = describe(error, settings).partition("\n")[0]
        log.warning(f"`lake status` may not show {what}, as its record could not be kept: {cause}")


def is_writer(settings: Settings) -> bool:
    """False for a member whom PostgreSQL does not let write prod. Their failure is not prod's."""
    try:
        require_writer(settings, settings.prod)
    except Exception as error:
        if not is_expected(error):
            raise
        return not isinstance(error, LakeError)  # A catalog that is down has refused nobody.
    return True


def _read_text(settings: Settings, file: str, con: "Connection | None") -> str | None:
    if not file.startswith("s3://"):
        try:
            return Path(file).read_text("utf-8")
        except FileNotFoundError:
            return None
    import duckdb

    with _connected(settings, con) as s3:
        try:
            found = s3.execute(f"select content from read_text({literal(file)})").fetchall()
        except duckdb.HTTPException as error:
            if error.status_code == 404:
                return None
            raise
    return found[0][0] if found else None


@contextmanager
def _connected(settings: Settings, con: "Connection | None") -> Iterator["Connection"]:
    """A cursor of its own, so that a failed request cannot abort the caller's transaction."""
    import duckdb

    from lake.ducklake.connection import enable_s3

    # A connection for a whole lake takes four times as long to make as one for S3 alone.
    options = {"autoinstall_known_extensions": "false", "allow_persistent_secrets": "false"}
    with con.cursor() if con else duckdb.connect(config={**options}) as own:
        if con is None:
            enable_s3(own, settings)
            # A job that has just waited in vain for S3 must not wait as long again to say so.
            own.execute("set global http_retries = 4")
        yield own
