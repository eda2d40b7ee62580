"""Puts the site in a folder, and touches only files that it put there itself."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from lake.ducklake import storage
from lake.errors import LakeError
from lake.settings import Settings

_LIST = ".lake-site.json"


def site_files(folder: Path) -> set[str]:
    """The files that `lake docs` has written there."""
    try:
        return set(json.loads((folder / _LIST).read_bytes()))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return set()


def check(out: Path, names: Iterable[str]) -> set[str]:
    """Refuses to replace anyone else's file. Returns the files of the last site in `out`."""
    if out.exists() and not out.is_dir():
        raise LakeError(f"{out} is a file. Give --out a folder. No site was written.")
    ours = site_files(out)
    for name in names:
        if name not in ours and (out / name).exists():
            raise LakeError(
                f"{out / name} exists, and `lake docs` did not write it. Move it, or choose "
                "another folder with --out. No site was written."
            )
    return ours


def write(settings: Settings, out: Path, files: Mapping[str, bytes]) -> None:
    old = check(out, files)
    # The list is written first: if this is interrupted, the next build knows these files as ours.
    _replace(out / _LIST, json.dumps(sorted({*old, *files})).encode())
    for name, content in files.items():
        _replace(out / name, content)
    storage.delete_files(settings, f"{out.resolve()}/", old - files.keys())
    _replace(out / _LIST, json.dumps(sorted(files)).encode())


def _replace(path: Path, content: bytes) -> None:
    with storage.replacing(path) as partial:
        partial.write_bytes(content)
