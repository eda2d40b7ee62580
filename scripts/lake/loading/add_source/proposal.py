"""Reads one table's files in full, and proposes its columns, key and mode."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from lake.ducklake.connection import Connection
from lake.errors import LakeError
from lake.loading.add_source import kinds
from lake.loading.add_source.file_groups import is_numbered
from lake.loading.check import values
from lake.loading.check.batches import Batch, NotClean, batches, reading
from lake.loading.declare import types
from lake.loading.declare.tables import Column, LandingTable, Spelling, plain_name
from lake.loading.faults import quoted
from lake.loading.files.file import File
from lake.loading.files.workspace import Workspace
from lake.loading.formats.known import format_of
from lake.loading.formats.layouts import Delivery, text_rows
from lake.loading.formats.opening import Opener
from lake.sql.duplicates import may_repeat

_FAILURES_PER_ROUND = 100
_FILLER = re.compile(r"(_(export|extract|dump|data|list|table|all|final))+$")


@dataclass
class Proposal:
    table: LandingTable
    files: int
    rows: int = 0
    filled: list[str] = field(default_factory=list)  # the columns that no row leaves empty
    doubts: dict[str, str] = field(default_factory=dict)  # a value that kept a column as text


def propose(
    con: Connection,
    workspace: Workspace,
    blank: LandingTable,
    files: Sequence[File],
    keys: Sequence[str],
) -> Proposal:
    """`keys` are the user's candidates, each with commas between its columns."""
    opener, proposal = Opener(con, workspace, blank), Proposal(blank, len(files))
    deliveries = [Delivery(file, position) for position, file in enumerate(files)]
    opened = batches(blank, [opener.quickly(delivery) for delivery in deliveries])
    try:
        with reading():
            seen = _count_kinds(con, opened, proposal)
    except NotClean:
        opened = batches(blank, [opener.numbered(delivery) for delivery in deliveries])
        seen = _count_kinds(con, opened, proposal)
    proposal.filled = [name for name in seen if 0 < _values(seen[name]) == proposal.rows]
    columns = _columns(con, opened, seen, proposal.doubts)
    if any(format_of(file).omits_nulls for file in files):
        columns = tuple(
            each if each.name in proposal.filled else replace(each, optional=True)
            for each in columns
        )
    table = replace(blank, columns=columns)
    key = _key(con, table, opened, keys, proposal.filled)
    is_series = len(files) > 1 or is_numbered(table, files[0])
    mode = "merge" if key else "append" if is_series else "replace"
    proposal.table = replace(table, key=key, mode=mode)
    return proposal


def _good_rows(batch: Batch) -> str:
    # A misshapen row says nothing about types; the load will report it.
    shaped = " where problem is null" if batch.layout.reader == "numbered" else ""
    return f"(from ({text_rows(batch.files)}){shaped})"


def _count_kinds(
    con: Connection, opened: Sequence[Batch], proposal: Proposal
) -> dict[str, Counter[str]]:
    seen: dict[str, Counter[str]] = {}
    proposal.rows = 0
    for batch in opened:
        counts = ", ".join(f"histogram({kinds.kind_of(text)})" for text in batch.fields)
        [(rows, *found)] = con.execute(
            f"select count(*), {counts} from {_good_rows(batch)}"
        ).fetchall()
        proposal.rows += rows
        for name, own in zip(batch.names, found, strict=True):
            seen.setdefault(name, Counter()).update(own or {})
    return seen


def _values(seen: Counter[str]) -> int:
    return sum(count for kind, count in seen.items() if kind not in kinds.NULL_WORDS)


def _columns(
    con: Connection, opened: Sequence[Batch], seen: dict[str, Counter[str]], doubts: dict[str, str]
) -> tuple[Column, ...]:
    """Gives each column the first of its candidate types in which every value loads."""
    queues = {name: _candidates(name, own, opened) for name, own in seen.items()}

    def column(name: str) -> Column:
        nulls = tuple(word for word in kinds.NULL_WORDS if word in seen[name] and queues[name])
        return Column(
            name,
            queues[name][0] if queues[name] else "varchar",
            optional=not all(name in batch.names for batch in opened),
            spelling=Spelling(null_values=nulls),
        )

    while True:
        unsure = tuple(
            column(name)
            for name, queue in queues.items()
            if queue and not (queue[0] in kinds.CERTAIN and seen[name].keys() == {queue[0]})
        )
        failures: dict[str, str] = {}
        for batch in opened:
            failures |= _failures(con, replace(batch, table=replace(batch.table, columns=unsure)))
        if not failures:
            return tuple(map(column, seen))
        for name, value in failures.items():
            queues[name] = queues[name][1:]
            if not queues[name]:
                doubts[name] = quoted(value)


def _candidates(name: str, seen: Counter[str], opened: Sequence[Batch]) -> list[str]:
    stored = {dict(batch.layout.typed).get(name) for batch in opened if name in batch.names}
    declared = [types.canonical(kind) for kind in stored if kind and len(stored) == 1]
    guessed = kinds.candidates(name, seen, is_typed=None not in stored)
    return [*filter(types.is_supported, declared), *guessed]


def _failures(con: Connection, batch: Batch) -> dict[str, str]:
    """For some of the columns whose type does not hold all their values, one such value."""
    failures: dict[str, str] = {}
    if all(column.data_type == "varchar" for column in batch.fields.values()):
        return failures
    for group, settled in batch.by_style(con):
        tests = {
            column.name: f"""case when {values.converted(text, column, style)} is null
                and not {values.is_empty(text)} then {text} end"""
            for (text, column), style in zip(group.fields.items(), settled, strict=True)
            if column.data_type != "varchar"
        }
        found = con.execute(f"""
            from (select [{", ".join(tests.values())}] as unread from {_good_rows(group)})
            where list_count(unread) > 0 limit {_FAILURES_PER_ROUND}""").fetchall()
        for (row,) in reversed(found):
            failures |= {name: value for name, value in zip(tests, row, strict=True) if value}
    return failures


def _key(
    con: Connection,
    table: LandingTable,
    opened: Sequence[Batch],
    given: Sequence[str],
    filled: Sequence[str],
) -> tuple[str, ...]:
    names = {column.name for column in table.columns}
    asked = [tuple(map(plain_name, key.split(","))) for key in given]
    asked = [key for key in asked if names.issuperset(key)]
    # Only a name that says so: a column that is unique by chance would merge away later rows.
    whole = _FILLER.sub("", table.name)
    noun = whole.rpartition("_")[2]
    nouns = (whole, noun, re.sub("ies$", "y", noun), noun[:-1], noun[:-2], whole[:-1])
    ends = ("_id", "id", "_no", "_number")
    guessed = [(name,) for name in ("id", "uuid", *(n + end for end in ends for n in nouns))]
    together = tuple(dict.fromkeys(name for key in asked for name in key))
    for key in dict.fromkeys([*asked, together] if asked else guessed):
        if set(key) <= set(filled) and all(_is_key(con, batch, key) for batch in opened):
            return key
    if asked:
        raise LakeError(
            f"{', '.join(together)} cannot be the key of {table.name}: it is empty in some row, or "
            "two different rows of one file share it. Give another, as --key "
            f"{table.name}=COLUMN or --key {table.name}=COLUMN,COLUMN. Nothing was written."
        )
    return ()


def _is_key(con: Connection, batch: Batch, key: Sequence[str]) -> bool:
    texts = dict(zip(batch.names, batch.fields, strict=True))
    rows, keyed = _good_rows(batch), ", ".join(["position", *(texts[name] for name in key)])
    at_most = sum(opened.path.stat().st_size for opened in batch.files) // 100
    if not may_repeat(con, rows, keyed, at_most):
        return True
    row = f"hash({', '.join(batch.fields)})"
    conflicts = f"select 1 from {rows} group by {keyed} having min({row}) <> max({row}) limit 1"
    return not con.execute(conflicts).fetchall()
