"""Each file's hash, taken as seldom as possible."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from lake.loading.files.file import File
from lake.loading.files.workspace import Workspace
from lake.loading.reader import Reader
from lake.loading.select.ledger import Entry

_REMEMBERED = 20_000


class Digests:
    """Each file's hash and length. A file whose stamp is on record is not read again.

    The ledger has the stamps of landed files. The stamps of files that were copied or touched
    since then are cached in `home`. That cache says what a file holds, never whether it has landed.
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
        self.find(
            f for f in files if f.is_gzipped or f.on_s3 or f.member or not self._reader.is_local
        )
        sizes = Counter(self._known.get(_key(f.path, f.stamp), ("", f.size))[1] for f in files)
        sizes.update(entry.unzipped_bytes for entry in entries)
        self.find(file for file in files if sizes[file.size] > 1)

    def identity(self, file: File) -> str:
        """A text that only files with the same bytes share. Call `compare` first."""
        return self._known.get(_key(file.path, file.stamp), [file.path])[0]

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
