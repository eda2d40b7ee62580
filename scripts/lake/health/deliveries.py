"""Doubts about loads: refused and unmatched files, rejected rows, and deliveries of an odd size."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import median
from typing import NamedTuple

from lake.ducklake.connection import Connection
from lake.health.doubt import Cause, Doubt, Severity, file_label, listed, safe_error, when
from lake.health.graph import Graph
from lake.records.load_records import REFUSED, MissingFile, general_reason
from lake.records.tables import rows_of
from lake.settings import Lake
from lake.text import counted

_LOADS_COMPARED = 30
_FEWEST_COMPARED = 5
_TIMES_USUAL = 3  # how far beyond the usual sizes a delivery must be
_SMALLEST_GAP = 20  # rows; a table that usually gets 2 may well get 9
_REJECTED_FILES_SHOWN = 20
_REASONS_SHOWN = 3


class LandedFile(NamedTuple):
    loaded_at: datetime
    path: str
    is_whole: bool  # False for the new end of a file that had grown
    read: int
    added: int
    changed: int
    unchanged: int
    rejected: int


@dataclass(frozen=True)
class RejectedRows:
    loaded_at: datetime
    table: str
    file: str
    rows: int
    first_line: int | None
    reasons: list[tuple[str, int]]  # the commonest first, each with its number of rows


Ledger = Mapping[str, list[LandedFile]]  # by `schema.table`, oldest first
Dismissed = Mapping[str, datetime]  # when each doubt was last dismissed, by its id


def read_ledger(con: Connection, lake: Lake) -> Ledger:
    query = """
        select lower(table_schema || '.' || table_name), created_table, loaded_at, path,
            rows_before = 0, rows_read, rows_added, rows_changed, rows_unchanged, rows_rejected
        from {} order by entry
    """
    ledger: dict[str, list[LandedFile]] = defaultdict(list)
    for table, created_table, *file in rows_of(con, lake, "ledger", query):
        if created_table:
            ledger[table].clear()
        ledger[table].append(LandedFile(*file))
    return dict(ledger)


def by_load(files: Sequence[LandedFile]) -> list[list[LandedFile]]:
    loads = defaultdict(list)
    for file in files:
        loads[file.loaded_at].append(file)
    return list(loads.values())


def latest_rejects(con: Connection, lake: Lake) -> list[RejectedRows]:
    query = f"""
        select loaded_at, table_schema || '.' || table_name, path, min(line), histogram(reason)
        from {{}} group by all order by 1 desc, 2, 3 limit {_REJECTED_FILES_SHOWN}
    """
    found = []
    for time, table, path, line, reasons in rows_of(con, lake, "rejects", query):
        # Grouped without their values and line numbers, which differ from row to row.
        counts: Counter[str] = Counter()
        for reason, rows in reasons.items():
            counts[general_reason(reason)] += rows
        commonest = counts.most_common(_REASONS_SHOWN)
        found.append(RejectedRows(time, table, file_label(path), counts.total(), line, commonest))
    return found


def delivery_doubts(
    missing: list[MissingFile], ledger: Ledger, graph: Graph, dismissed: Dismissed
) -> Iterator[Doubt]:
    replaced = {
        ".".join(source.relation[1:]).lower()
        for source in graph.outline.sources.values()
        if source.landing_mode == "replace"
    }

    def stands(cause: Cause, table: str, time: datetime) -> bool:
        """A table that each delivery replaces keeps nothing of an earlier one, good or bad."""
        is_replaced = table in replaced and table in ledger and ledger[table][-1].loaded_at > time
        doubt_id = f"{cause}:{table}" if table else cause
        return not is_replaced and time > dismissed.get(doubt_id, datetime.min)

    groups: dict[tuple[Cause, str], list[MissingFile]] = defaultdict(list)
    for file in missing:
        cause = Cause.REFUSED if file.kind == REFUSED else Cause.UNMATCHED
        if stands(cause, file.table.lower(), file.since):
            groups[cause, file.table.lower()].append(file)
    for (cause, table), group in groups.items():
        yield _refused(table, group, graph) if cause == Cause.REFUSED else _unmatched(group)

    for table, files in ledger.items():
        short = [f for f in _with_rejects(files) if stands(Cause.REJECTS, table, f.loaded_at)]
        if short:
            yield _rejects(table, short, graph)
        if stands(Cause.SIZE, table, files[-1].loaded_at):
            yield from _odd_size(table, by_load(files), graph)


def _refused(table: str, files: list[MissingFile], graph: Graph) -> Doubt:
    since = min(file.since for file in files)
    if not table:
        text = f"A load failed at {when(since)}: {safe_error(files[0].reason)}"
        remedy = "Fix the cause, and load again."
        return Doubt(Cause.REFUSED, "", Severity.ERROR, text, remedy)
    names = listed(file_label(file.path) for file in files)
    text = f"A load was refused at {when(since)}, so {table} lacks the rows of {names}."
    if faulty := next((file for file in files if file.reason), None):
        place = f" in {file_label(faulty.path)}" if len(files) > 1 else ""
        text += f" The cause{place}: {safe_error(faulty.reason)}"
    else:
        text += " The fault was in another file of that load."
    remedy = f"Fix the cause, and load again. {_or_dismiss(Cause.REFUSED, table)}"
    affects = graph.affected_by(table)
    return Doubt(Cause.REFUSED, table, Severity.ERROR, text, remedy, affects)


def _unmatched(files: list[MissingFile]) -> Doubt:
    text = f"No table matches {listed(file_label(file.path) for file in files)}."
    text += " It was not loaded." if len(files) == 1 else " They were not loaded."
    remedy = (
        "Rename or remove each file, or declare its table with `lake add-source`, and load again. "
        + _or_dismiss(Cause.UNMATCHED, "")
    )
    return Doubt(Cause.UNMATCHED, "", Severity.WARNING, text, remedy)


def _with_rejects(files: list[LandedFile]) -> list[LandedFile]:
    """The deliveries with rejects whose file has not been loaded whole again since."""
    last_whole = {file.path: at for at, file in enumerate(files) if file.is_whole}
    return [f for at, f in enumerate(files) if f.rejected and at >= last_whole.get(f.path, 0)]


def _rejects(table: str, files: list[LandedFile], graph: Graph) -> Doubt:
    names = listed(dict.fromkeys(file_label(file.path) for file in files))
    rows = counted(sum(file.rejected for file in files), "rejected row")
    remedy = (
        '`lake sql "from _lake.rejects"` shows each with its reason. Correct the file, and load it '
        f"again. {_or_dismiss(Cause.REJECTS, table)}"
    )
    text, affects = f"{table} lacks {rows} of {names}.", graph.affected_by(table)
    return Doubt(Cause.REJECTS, table, Severity.WARNING, text, remedy, affects)


def _odd_size(table: str, loads: list[list[LandedFile]], graph: Graph) -> Iterator[Doubt]:
    """A week's files in one load, or one day in many parts, is usual by one of the two measures."""
    *earlier, latest = loads[-_LOADS_COMPARED - 1 :]
    if len(earlier) < _FEWEST_COMPARED:
        return
    totals = [sum(file.read for file in load) for load in (*earlier, latest)]
    per_file = [total / len(load) for total, load in zip(totals, (*earlier, latest), strict=True)]
    if _is_far_out(totals) and _is_far_out(per_file):
        text = (
            f"The latest delivery to {table}, {listed(file_label(f.path) for f in latest)}, had "
            f"{counted(totals[-1], 'row')}. It usually has about {round(median(totals[:-1])):,}."
        )
        remedy = f"Check that the export is whole and right. {_or_dismiss(Cause.SIZE, table)}"
        affects = graph.affected_by(table)
        yield Doubt(Cause.SIZE, table, Severity.WARNING, text, remedy, affects)


def _is_far_out(sizes: Sequence[float]) -> bool:
    """Whether the last size is far from the others, less their extremes, such as a backfill."""
    *earlier, size = sizes
    _, low, *_, high, _ = sorted(earlier)
    is_small = size * _TIMES_USUAL < low and low - size >= _SMALLEST_GAP
    return is_small or (size > high * _TIMES_USUAL and size - high >= _SMALLEST_GAP)


def _or_dismiss(cause: Cause, table: str) -> str:
    return f"To accept it as it is, run `lake status --dismiss {cause}{table and ':'}{table}`."
