"""Decides from the ledger which files to land."""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from lake.loading.declare.tables import LandingTable
from lake.loading.faults import printable, refuse
from lake.loading.files.file import File
from lake.loading.files.workspace import Workspace
from lake.loading.formats.known import format_of
from lake.loading.formats.layouts import Delivery
from lake.loading.reader import Reader
from lake.loading.report import ALREADY_LOADED
from lake.loading.select.ledger import Entry

_REMEMBERED = 20_000

log = logging.getLogger(__name__)


class Digests:
    """Each file's hash and length. A file whose stamp is on record is not read again.

    The ledger has the stamps of landed files. Those of files that were copied or touched since
    are kept in `home`, which says only what a file holds, never whether it has landed.
    """

    def __init__(self, workspace: Workspace, reader: Reader, home: Path) -> None:
        self._workspace, self._reader = workspace, reader
        self._cache = home / "file-hashes.json"
        self._known: dict[str, tuple[str, int]] = {}
        self._cached: dict[str, tuple[str, int]] = {}
        self._computed: set[str] = set()
        with suppress(OSError, ValueError, TypeError, AttributeError):
            saved = json.loads(self._cache.read_bytes())
            self._cached = {key: (digest, size) for key, (digest, size) in saved.items()}
        self._known |= self._cached

    def __getitem__(self, file: File) -> tuple[str, int]:
        return self._known[_key(file.path, file.stamp)]

    def compare(self, files: Sequence[File], entries: Sequence[Entry]) -> None:
        """Hashes the files that may be copies. The others can be hashed as their rows are read."""
        for entry in entries:
            self._known[_key(entry.path, entry.file_stamp)] = entry.file_hash, entry.unzipped_bytes
        self.find(f for f in files if f.is_gzipped or f.on_s3 or not self._reader.is_local)
        sizes = Counter(self._known.get(_key(f.path, f.stamp), ("", f.size))[1] for f in files)
        sizes.update(entry.unzipped_bytes for entry in entries)
        self.find(file for file in files if sizes[file.size] > 1)

    def label(self, file: File) -> str:
        """After `compare`, what the file shares with its copies and with nothing else."""
        return self._known.get(_key(file.path, file.stamp), [file.location])[0]

    def find(self, files: Iterable[File]) -> None:
        new = [file for file in files if _key(file.path, file.stamp) not in self._known]
        digests = self._reader.digests(self._workspace, new) if new else []
        for file, digest in zip(new, digests, strict=True):
            self._known[_key(file.path, file.stamp)] = digest
            self._computed.add(_key(file.path, file.stamp))

    def remember(self, skipped: Iterable[File]) -> None:
        if new := self._computed & {_key(file.path, file.stamp) for file in skipped}:
            entries = [*self._cached.items(), *((key, self._known[key]) for key in new)]
            with suppress(OSError):
                self._cache.parent.mkdir(parents=True, exist_ok=True)
                self._cache.write_text(json.dumps(dict(entries[-_REMEMBERED:])))


def _key(path: str, stamp: str) -> str:
    return f"{stamp} {path}"


def choose(
    workspace: Workspace,
    table: LandingTable,
    files: Sequence[File],
    entries: Sequence[Entry],
    digests: Digests,
) -> tuple[list[Delivery], dict[File, str]]:
    """The deliveries to land, in order, and why each other file is skipped."""
    by_path = {entry.path: entry for entry in entries}
    by_hash = {entry.file_hash: entry.path for entry in entries}
    latest = entries[-1].file_hash if entries else None
    last_offered = {digests.label(file): at for at, file in enumerate(files)}
    deliveries: list[Delivery] = []
    skipped = {}
    for at, file in enumerate(files):
        digest = digests.label(file)
        before = by_path.get(file.path)
        # A replace table has only its latest delivery. An old copy that lies before that one in
        # the same folder was passed over once, and must not bring the old rows back now.
        is_held = table.mode != "replace" or last_offered.get(latest or "", -1) > at
        if before and before.file_hash == digest:
            skipped[file] = ALREADY_LOADED
        elif not before and digest in by_hash and (is_held or digest == latest):
            skipped[file] = f"a copy of {by_hash[digest]}"
        else:
            landed = _rows_landed(workspace, file, before) if table.mode == "append" else 0
            deliveries.append(Delivery(file, len(deliveries), landed))
            by_hash[digest], latest = file.path, digest
    return deliveries, skipped


def _rows_landed(workspace: Workspace, file: File, before: Entry | None) -> int:
    """How many of an append file's rows are in the table, because the file only grew."""
    if before is None:
        return 0
    length = before.unzipped_bytes
    can_grow = format_of(file).can_grow
    if not can_grow or workspace.digest(file, length) != (before.file_hash, length):
        log.info("%s was rewritten, so all its rows are appended.", printable(file.path))
        return 0
    with workspace.fetch(file).open("rb") as stream:
        stream.seek(max(length - 2, 0))
        # UTF-16 pads each line end with a NUL.
        ending, sequel = stream.read(2).rstrip(b"\0"), stream.read(2).lstrip(b"\0")
    if not (ending.endswith((b"\n", b"\r")) or sequel.startswith((b"\n", b"\r"))):
        raise refuse(
            file.path,
            "its last line has grown since it was loaded, so the table holds an unfinished row.",
            "Undo that load with `lake rollback`, or append the whole file again with --force.",
        )
    return before.rows
