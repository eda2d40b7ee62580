"""Which table each file is for."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from lake.loading.declare.tables import LandingTable, plain_name
from lake.loading.faults import Fault, Refusal, refuse
from lake.loading.files.file import File, stem_of
from lake.loading.files.labels import is_serial, without_copy_marks
from lake.loading.formats.known import format_names, format_of, is_supported


def match_files(
    tables: Sequence[LandingTable], files: Sequence[File]
) -> tuple[dict[LandingTable, list[File]], list[File]]:
    """The files of each table that has any, and the files that match none."""
    names = [plain_name(table.name) or table.name for table in tables]
    matched: list[list[File]] = [[] for _ in tables]
    unmatched: list[File] = []
    for file in files:
        # A file in an archive goes by its own name if it can, and else by the archive's.
        for path in [file.path, file.location] if file.member else [file.path]:
            stem = _plain_stem(path) if is_supported(file) else ""
            fits = [
                max(_fit(pattern, file) for pattern in table.files)
                if table.files
                else (len(name) + 1) * is_named_for(name, stem)
                for table, name in zip(tables, names, strict=True)
            ]
            if any(fits) or not file.is_alone:
                break
        best = [at for at, fit in enumerate(fits) if fit and fit == max(fits)]
        # Each sheet of a workbook can be a table of its own.
        if len(best) > 1 and not (
            format_of(file).has_sheets and all(tables[at].sheet for at in best)
        ):
            rivals = " and ".join(f"{tables[at].source}.{tables[at].name}" for at in best)
            remedy = "Choose with --source, or give each table its own `files` pattern."
            raise refuse(file.path, f"it matches {rivals}.", remedy)
        for own in [matched[at] for at in best] or [unmatched]:
            own.append(file)
    return {table: own for table, own in zip(tables, matched, strict=True) if own}, unmatched


def unclaimed(tables: Sequence[LandingTable], files: Sequence[File]) -> list[File]:
    """The files that none of `tables` would take."""
    for table in tables:
        _, files = match_files([table], files)
    return list(files)


def check_near_misses(tables: Sequence[LandingTable], files: Sequence[File]) -> None:
    """Refuses unclaimed files such as `orders_refunds.csv`, which may or may not be orders."""
    faults = []
    for file in filter(is_supported, files):
        stem = _plain_stem(file.path)
        near = [t for t in tables if not t.files and stem.startswith(f"{plain_name(t.name)}_")]
        if table := max(near, key=lambda each: len(each.name), default=None):
            cause = f"its name starts like {table}, but goes on with more than a date or number."
            remedy = (
                f'If it is for {table}, set `files: ["{table.name}*"]` in {table.declared_in}. '
                "If not, declare a table for it, or leave it out of the load."
            )
            faults.append(Fault(file.path, cause, remedy))
    if faults:
        raise Refusal(faults)


def why_unmatched(path: str) -> str:
    file = File(path, path, 0, "")
    if is_supported(file):
        return "matches no table"
    return f"matches no table: its format is unsupported (lake reads {format_names()})"


def is_named_for(table_name: str, stem: str) -> bool:
    """Whether a plain name is the table's, with nothing around it but dates and numbers."""
    before, found, after = stem.partition(table_name)
    is_date_first = not before or (before[0].isdigit() and before.endswith("_"))
    is_word_end = not after[:1].isalpha()
    return bool(found) and is_date_first and is_word_end and is_serial(f"{before}_{after}")


def _plain_stem(path: str) -> str:
    return plain_name(without_copy_marks(stem_of(path)))


def _fit(pattern: str, file: File) -> int:
    """0 if the pattern does not match; otherwise larger the more of the name it spells out."""
    pattern, paths = pattern.lower(), {file.full_path.lower(), file.location.lower()}
    tails = ("/".join(path.split("/")[-pattern.count("/") - 1 :]) for path in paths)
    if not any(fnmatchcase(n, pattern) for t in tails for n in (t, t.removesuffix(".gz"))):
        return 0
    # `orders*` is not meant to take `orders.csv.bak`, nor `orders.zip` the PDF inside it.
    if not is_supported(file) and pattern.endswith(("*", ".zip")):
        return 0
    return 1 + len(re.sub(r"[*?]|\.[a-z*]+(\.gz)?$", "", pattern))
