"""The files that prod was given and does not hold: those of refused loads, and unmatched ones.

A file stays on this list until a later load takes it, or looks in its place and finds it gone. A
load of other files leaves it there, because its rows are still missing.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from lake.errors import LakeError, describe
from lake.records import side_files
from lake.records.run_records import without_values
from lake.records.tables import rows_of
from lake.settings import Settings

if TYPE_CHECKING:
    from lake.ducklake.connection import Connection

REFUSED, UNMATCHED = "refused", "unmatched"
_TOPIC = "loads"


class GivenFile(Protocol):
    @property
    def path(self) -> str: ...
    @property
    def size(self) -> int: ...


@dataclass(frozen=True)
class MissingFile:
    kind: str  # REFUSED or UNMATCHED
    path: str  # as the ledger would have it; empty if the load failed before it matched a file
    table: str  # `schema.table`; empty if there is none
    since: datetime
    reason: str = ""  # empty for a sound file, which another file of its load held back


@dataclass
class Attempt:
    """What a load has learned so far. It sets each field as soon as it can."""

    found: Sequence[GivenFile] = ()
    offered: Mapping[Any, Sequence[GivenFile]] = field(default_factory=dict)  # by landing table
    unmatched: Sequence[GivenFile] = ()


@contextmanager
def recording(
    settings: Settings, paths: Sequence[str | Path], *, enabled: bool = True
) -> Iterator[Attempt]:
    """Updates the list of missing files when the load in the block ends."""
    attempt = Attempt()
    try:
        yield attempt
    except Exception as error:
        if enabled and side_files.is_writer(settings):
            _update(settings, paths, attempt, error)
        raise
    if enabled:
        _update(settings, paths, attempt, None)


def missing_files(settings: Settings, con: "Connection | None" = None) -> list[MissingFile]:
    content = side_files.read(settings, side_files.place(settings, _TOPIC), con)
    return [
        MissingFile(f["kind"], f["path"], f["table"], datetime.fromisoformat(f["since"]), f["why"])
        for f in (content["files"] if content else [])
    ]


def general_reason(reason: str) -> str:
    """The first fault of a row or file, in words that are fit for a page or an alert.

    `column qty: "1.75" is not a whole number.` becomes `column qty: the value is not a whole
    number.` A value can hold quotes itself, so all from the first quote to the last one goes.
    """
    reason = re.split(r'(?<=\.) column \w+: (?="|the key)', reason, maxsplit=1)[0]
    opening = r'(?s)^(column [^"]*: )?(the key )?".*"(?= (is|has|may|spans|cannot|looks) )'
    reason = re.sub(
        opening, lambda at: (at[1] or "") + ("the key" if at[2] else "the value"), reason
    )
    reason = re.sub(r'(?s)"(.*"|.*)', "...", reason)
    return re.sub(r"\b(line|row) [\d,]*\d", r"another \1", reason)


def _update(
    settings: Settings, paths: Sequence[str | Path], attempt: Attempt, error: Exception | None
) -> None:
    with side_files.best_effort(settings, "the load"):
        before = missing_files(settings)
        after = _still_missing(settings, paths, attempt, before, succeeded=error is None)
        # A file that stays unmatched keeps its time, so that it also stays dismissed.
        known = {file.path: file for file in before if file.kind == UNMATCHED}
        after += (
            known.get(file.path) or MissingFile(UNMATCHED, file.path, "", side_files.now())
            for file in attempt.unmatched
        )
        if error:
            after += _refused(settings, attempt, error)
        if set(after) != set(before):
            files = [
                {
                    "kind": f.kind,
                    "path": f.path,
                    "table": f.table,
                    "since": f.since,
                    "why": f.reason,
                }
                for f in after
            ]
            side_files.write(settings, side_files.place(settings, _TOPIC), {"files": files})


def _still_missing(
    settings: Settings,
    paths: Sequence[str | Path],
    attempt: Attempt,
    before: list[MissingFile],
    *,
    succeeded: bool,
) -> list[MissingFile]:
    """The files on the list about which this load has nothing new to say."""
    found = {file.path for file in attempt.found}
    judged = {file.path for own in (attempt.unmatched, *attempt.offered.values()) for file in own}

    def is_settled(file: MissingFile) -> bool:
        if not file.path or file.path in judged:
            return True
        is_gone = file.path not in found and any(_is_at(settings, file.path, p) for p in paths)
        return succeeded and is_gone

    return [file for file in before if not is_settled(file)]


def _is_at(settings: Settings, file: str, given: str | Path) -> bool:
    """Whether a load of `given`, which is a file, a folder or a glob, would find `file`."""
    pattern = str(given)
    if not pattern.startswith("s3://"):
        pattern = Path(os.path.realpath(Path(pattern).expanduser())).as_posix()
        file = file if file.startswith("s3://") else (settings.root / file).as_posix()
    pattern = pattern.rstrip("/")
    parts = file.split("/")
    folders = ("/".join(parts[:end]) for end in range(1, len(parts) + 1))
    depth = None if "**" in pattern else pattern.count("/")
    return any(
        each == pattern or (fnmatchcase(each, pattern) and depth in (None, each.count("/")))
        for each in folders
    )


def _refused(settings: Settings, attempt: Attempt, error: Exception) -> list[MissingFile]:
    """A load is all or nothing, so each of its new files is missing, and not only the faulty."""
    time = side_files.now()
    reasons: dict[str, str] = {}
    for fault in getattr(error, "faults", ()):
        reason = general_reason(fault.reason)
        reasons.setdefault(fault.path, f"line {fault.line}, {reason}" if fault.line else reason)
    offered = [(str(table), file) for table, files in attempt.offered.items() for file in files]
    landed = _landed(settings) if offered else set()
    new = [(t, f) for t, f in offered if f.path in reasons or (f.path, f.size) not in landed]
    # The fault may be in no file: a server is down, say, or a declaration is wrong.
    general = without_values(describe(error, settings))
    if any(file.path in reasons for _, file in new):
        general = ""
    return [
        MissingFile(REFUSED, file.path, table, time, reasons.get(file.path, general))
        for table, file in new or offered
    ] or [MissingFile(REFUSED, "", "", time, general)]


def _landed(settings: Settings) -> set[tuple[Any, ...]]:
    """Paths and sizes. Not times, since a job may download the same files afresh each day."""
    import duckdb

    from lake.ducklake.connection import open_lakes

    with suppress(LakeError, duckdb.Error), open_lakes(settings) as con:
        return set(rows_of(con, settings.prod, "ledger", "select path, size_bytes from {}"))
    return set()
