"""Mode `replace`: the newest file is the whole table or, with `replace_by`, its groups."""

from lake.loading.check.checked import POSITION
from lake.loading.faults import refuse
from lake.loading.write import key_marks
from lake.loading.write.comparison import Comparison, RowChanges
from lake.sql.quoting import ident
from lake.text import counted

_GUARDED_ROWS = 100


def replace(c: Comparison) -> RowChanges:
    return _replace_groups(c) if c.table.replace_by else _replace_table(c)


def _replace_table(c: Comparison) -> RowChanges:
    names, first, last = c.names, c.positions[0], c.positions[-1]
    if c.stored is None and first == last:
        return c.add_all()
    sizes, before = c.sizes(c.incoming), _stored_rows(c)
    for position in c.positions[:-1]:
        if not _is_cut_short(before, sizes.get(position, 0)):
            before = sizes.get(position, 0)
    _check_size(c, before, sizes.get(last, 0))

    # Step p leads from the delivery before p to p, and gives p's counts. The net step leads from
    # the table to the last delivery, and is the only one that is applied.
    stored = c.stored or c.no_rows
    sides = [
        f"select {names}, {POSITION}, 1 from {c.incoming}",
        f"select {names}, {first}, -1 from {stored}",
    ]
    net = last if first == last else last + 1
    if first != last:
        sides += [
            f"select {names}, {POSITION} + 1, -1 from {c.incoming} where {POSITION} < {last}",
            f"select {names}, {net}, 1 from {c.incoming} where {POSITION} = {last}",
            f"select {names}, {net}, -1 from {stored}",
        ]
    c.counts |= (steps := c.find_steps(sides))
    if net not in steps:
        return RowChanges()
    differs = f"exists (from temp.steps s where s.{POSITION} = {net} and {c.same_values})"
    insert = f"from {c.incoming} t where {POSITION} = {last} and {differs}"
    return RowChanges(insert, differs if c.stored else None)


def _replace_groups(c: Comparison) -> RowChanges:
    key_marks.drop_outdated(c)
    names, group = c.names, ", ".join(map(ident, c.table.replace_by))
    c.keep(
        "holders", f"select {group}, max({POSITION}) as {POSITION} from {c.incoming} group by all"
    )
    newest = f"(from {c.incoming} semi join temp.holders using ({group}, {POSITION}))"
    sides = [f"select {names}, {POSITION}, 1 from {newest}"]
    if c.stored:
        sides += [
            f"select {names}, {POSITION}, -1 from {c.stored} join temp.holders using ({group})"
        ]
    c.counts |= (steps := c.find_steps(sides))
    before = _stored_rows(c)
    _check_size(c, before, before + sum(each.added - each.removed for each in steps.values()))
    changes = RowChanges(marks=key_marks.delivered_marks(c, "temp.holders"))
    if steps:
        differs = f"exists (from temp.steps s where {c.same_values})"
        changes.insert = f"from {newest} t where {differs}"
        changes.delete = differs if c.stored else None
    return changes


def _stored_rows(c: Comparison) -> int:
    [(rows,)] = c.con.execute(f"select count(*) from {c.stored or c.no_rows}").fetchall()
    return int(rows)


def _is_cut_short(before: int, after: int) -> bool:
    return after * 2 < before and (after == 0 or before >= _GUARDED_ROWS)


def _check_size(c: Comparison, before: int, after: int) -> None:
    if _is_cut_short(before, after) and not c.choice.is_forced:
        cause = f"it would shrink {c.table} from {counted(before, 'row')} to {after:,}."
        remedy = "Check that the export finished. If it is whole, load it alone with --force."
        raise refuse(c.path(c.positions[-1]), cause, remedy)
