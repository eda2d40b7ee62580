"""Reads one table's files in full, and proposes its columns, key and mode."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from lake.ducklake.connection import Connection
from lake.errors import LakeError
from lake.loading.add_source.columns import Columns, Survey, good_rows
from lake.loading.check.batches import Batch, NotClean, batches, reading
from lake.loading.declare.tables import LandingTable, plain_name
from lake.loading.files.file import File
from lake.loading.files.labels import Label, label_of, without_copy_marks
from lake.loading.files.workspace import Workspace
from lake.loading.formats.layouts import Delivery
from lake.loading.formats.opening import Opener
from lake.loading.select.ranks import rank
from lake.sql.duplicates import may_repeat

_FILLER = re.compile(r"(_(export|extract|dump|data|list|table|all|final))+$")
_COMPARED_FILES = 8  # the newest ones


@dataclass
class Proposal:
    table: LandingTable
    files: int
    found: Columns
    is_assumed: bool  # whether the files left the mode open
    notices: list[str]


def propose(
    con: Connection,
    workspace: Workspace,
    blank: LandingTable,
    files: Sequence[File],
    keys: Sequence[str],
) -> Proposal:
    """`keys` are the user's candidates, each with commas between its columns."""
    opener = Opener(con, workspace, blank)
    deliveries = [Delivery(file, position) for position, file in enumerate(files)]
    opened = batches(blank, [opener.quickly(delivery) for delivery in deliveries])
    try:
        with reading():
            opened = [_without_traps(con, batch) for batch in opened]
            found = Survey(con, opened).columns()
    except NotClean:
        opened = batches(blank, [opener.numbered(delivery) for delivery in deliveries])
        found = Survey(con, opened).columns()
    table = replace(blank, columns=found.columns)
    labels = {at: label_of(file.path, table.name) for at, file in enumerate(files)}
    # Siblings, such as two stores' files of one day, have nothing in their paths to order them.
    series: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for at, file in enumerate(files):
        if without_copy_marks(file.stem) == file.stem or len(files) == 1:
            series[labels[at].namesake_key[1:]].append(at)
    siblings = [own for own in series.values() if own[1:]]
    table = replace(table, key=_key(con, table, opened, keys, found.filled, siblings))
    mode, is_assumed = _mode(con, table, opened, labels, bool(siblings))
    return Proposal(replace(table, mode=mode), len(files), found, is_assumed, [*opener.notices])


def _without_traps(con: Connection, batch: Batch) -> Batch:
    """Springs the traps once, so that the survey's many queries need not carry them."""
    con.execute(f"select count(*) from {good_rows(batch)}").fetchall()
    layout = replace(batch.layout, trap="false", multiline_trap="false")
    return replace(batch, files=tuple(replace(each, layout=layout) for each in batch.files))


def _texts(opened: Sequence[Batch], names: Sequence[str]) -> str:
    """A relation of `position` and these columns as text: `c0`, `c1`..."""
    selects = []
    for batch in opened:
        fields = {name: f"f{at}" for at, name in enumerate(batch.layout.fields)}
        listed = ", ".join(
            f"{fields.get(n, 'null::varchar')} as c{at}" for at, n in enumerate(names)
        )
        selects.append(f"select position, {listed} from {good_rows(batch)}")
    return f"({' union all '.join(selects)})"


def _hash(names: Sequence[str]) -> str:
    return f"hash({', '.join(f'c{at}' for at in range(len(names)))})"


def _key(
    con: Connection,
    table: LandingTable,
    opened: Sequence[Batch],
    given: Sequence[str],
    filled: Sequence[str],
    siblings: Sequence[Sequence[int]],
) -> tuple[str, ...]:
    names = [column.name for column in table.columns]
    asked = [tuple(map(plain_name, key.split(","))) for key in given]
    if asked := [key for key in asked if set(names).issuperset(key)]:
        together = tuple(dict.fromkeys(name for key in asked for name in key))
        for key in dict.fromkeys([*asked, together]):
            if set(key) <= set(filled) and not _conflicts(con, opened, key, names):
                return key
        raise LakeError(
            f"{', '.join(together)} cannot be the key of {table.name}: it is empty in some row, or "
            "two different rows of one file share it. Give another, as --key "
            f"{table.name}=COLUMN or --key {table.name}=COLUMN,COLUMN. Nothing was written."
        )
    # Only a name that says so: a column that is unique by chance would merge away later rows.
    whole = _FILLER.sub("", table.name)
    noun = whole.rpartition("_")[2]
    nouns = (whole, noun, re.sub("ies$", "y", noun), noun[:-1], noun[:-2], whole[:-1])
    ends = ("_id", "id", "_no", "_number")
    whens = " ".join(f"when position in {[*own]} then {own[0]}" for own in siblings)
    scope = f"case {whens} else position end" if whens else "position"
    at_most = sum(each.path.stat().st_size for batch in opened for each in batch.files) // 100
    for name in dict.fromkeys(("id", "uuid", *(n + end for end in ends for n in nouns))):
        if name in filled and not may_repeat(con, _texts(opened, [name]), f"{scope}, c0", at_most):
            return (name,)
    return ()


def _conflicts(
    con: Connection, opened: Sequence[Batch], key: Sequence[str], names: Sequence[str]
) -> bool:
    """Whether two different rows of one file share the key."""
    keyed, row = ", ".join(f"c{names.index(name)}" for name in key), _hash(names)
    found = con.execute(f"""
        select 1 from {_texts(opened, names)}
        group by position, {keyed} having min({row}) <> max({row}) limit 1""")
    return bool(found.fetchall())


def _mode(
    con: Connection,
    table: LandingTable,
    opened: Sequence[Batch],
    labels: dict[int, Label],
    has_siblings: bool,
) -> tuple[str, bool]:
    """The mode, and whether it is only assumed."""
    is_alone = len(labels) == 1 and labels[0].is_bare
    usual = "merge" if table.key else "replace" if is_alone else "append"
    if len(labels) == 1 or has_siblings:
        return usual, True
    ranks = rank(table, {at: ("", label) for at, label in labels.items()})
    shares = _repeated_shares(con, table, opened, sorted(ranks, key=ranks.__getitem__))
    # A feed of changes does not repeat the rows that have not changed. A full snapshot does.
    if shares and min(shares) >= 0.5:
        return "replace", min(shares) < 0.9
    return usual, not shares or max(shares) > 0


def _repeated_shares(
    con: Connection, table: LandingTable, opened: Sequence[Batch], order: Sequence[int]
) -> list[float]:
    """For each file, the share of its rows that the next file repeats.

    Leaves out what proves nothing: two equal files, and a window such as "the last seven days",
    which repeats most rows but drops the oldest.
    """
    order, names = order[-_COMPARED_FILES:], [column.name for column in table.columns]
    moments = [
        at for at, each in enumerate(table.columns) if each.data_type in ("date", "timestamp")
    ]
    firsts = ", ".join(f"try_cast(c{at} as timestamp)" for at in moments[:1]) or "null"
    con.execute(f"""
        create or replace temp table hashes as
        select distinct position, {_hash(names)} as row, {firsts} as moment
        from {_texts(opened, names)} where position in {[*order]}""")
    shares = []
    for older, newer in pairwise(order):
        old, new = (f"(from hashes where position = {at})" for at in (older, newer))
        [(before, repeated, after, dropped, too_old)] = con.execute(f"""
            select count(*), count(n.row), (select count(*) from {new}), count(*) - count(n.row),
                count(*) filter (o.moment < (select min(moment) from {new}))
            from {old} o left join {new} n using (row)""").fetchall()
        is_window = repeated and too_old * 2 > dropped
        if before and not is_window and not before == repeated == after:
            shares.append(repeated / before)
    return shares
