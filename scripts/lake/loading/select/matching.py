"""Which table each file is for."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from lake.errors import LakeError
from lake.loading.declare.tables import LandingTable, plain_name
from lake.loading.faults import printable
from lake.loading.files.file import File
from lake.loading.formats.known import is_supported


def match_files(
    tables: Sequence[LandingTable], files: Sequence[File]
) -> tuple[dict[LandingTable, list[File]], list[File]]:
    """The files of each table that has any, and the files that match none."""
    names = [plain_name(table.name) or table.name for table in tables]
    matched: list[list[File]] = [[] for _ in tables]
    unmatched: list[File] = []
    for file in files:
        stem = plain_name(file.stem) if is_supported(file) else ""
        fits = [
            max(_fit(pattern, file) for pattern in table.files)
            if table.files
            else (len(name) + 1) * stem.startswith(name)
            for table, name in zip(tables, names, strict=True)
        ]
        best = [at for at, fit in enumerate(fits) if fit and fit == max(fits)]
        if len(best) > 1:
            rivals = " and ".join(f"{tables[at].source}.{tables[at].name}" for at in best)
            raise LakeError(
                f"{printable(file.path)} matches {rivals}. Choose with --source, or give each "
                "table its own `files` pattern. Nothing was loaded."
            )
        (matched[best[0]] if best else unmatched).append(file)
    return {table: own for table, own in zip(tables, matched, strict=True) if own}, unmatched


def unclaimed(tables: Sequence[LandingTable], files: Sequence[File]) -> list[File]:
    """The files that none of `tables` would take."""
    for table in tables:
        _, files = match_files([table], files)
    return list(files)


def _fit(pattern: str, file: File) -> int:
    """0 if the pattern does not match; otherwise larger the more of the name it spells out."""
    pattern = pattern.lower()
    path = file.location.lower()
    tail = "/".join(path.split("/")[-pattern.count("/") - 1 :])
    if not any(fnmatchcase(name, pattern) for name in (tail, tail.removesuffix(".gz"))):
        return 0
    # `orders*` is not meant to take `orders.csv.bak` or `orders.xlsx`.
    if not is_supported(file) and pattern.endswith("*"):
        return 0
    return 1 + len(re.sub(r"[*?]|\.[a-z*]+(\.gz)?$", "", pattern))
