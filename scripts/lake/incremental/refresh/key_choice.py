"""Chooses the columns by which to find changed rows. Any would be right, but few are quick."""

import math
from collections.abc import Mapping

from lake.incremental.refresh.changed_keys import ChangedKeys
from lake.incremental.refresh.context import Context
from lake.incremental.refresh.row_lookup import SAMPLE_ROWS
from lake.sql.binder import NotUnderstood
from lake.sql.expressions import Expression, is_key_type
from lake.sql.parsing import Relation
from lake.sql.plan import Operator, Scan, Select, SetOperation
from lake.sql.quoting import ident

_DETOUR = 100  # The effort of reading a large table by a key that it has no column for.
MOST_COLUMNS = 4
# A column singles rows out if so few of its values are in both halves of a sample.
_RARELY_SHARED = 0.002


def usable_columns(
    context: Context, changes: ChangedKeys, plan: Operator, stored: Mapping[str, str]
) -> dict[str, float]:
    """The columns that can be the key, each with its effort. Raises NotUnderstood if none can."""
    efforts = {
        name: _effort(context, changes, plan, Expression.column(name))
        for name, kind in plan.columns.items()
        if is_key_type(kind)
        and stored.get(name) == kind
        and changes.can_trace(plan, Expression.column(name))
    }
    least = min(efforts.values(), default=math.inf)
    if least == math.inf:
        raise NotUnderstood(changes.obstacle(plan))
    return {name: each for name, each in efforts.items() if each < least + _DETOUR / 2}


def best_columns(context: Context, table: Relation, efforts: Mapping[str, float]) -> list[str]:
    """One column such as an id if the table has it, or else a few that are selective together."""
    if len(efforts) == 1:
        return list(efforts)
    hashes = ", ".join(f"hash({ident(name)})" for name in efforts)
    half = min(context.size_hint(table), SAMPLE_ROWS) // 2
    found = context.con.execute(f"""
        with sample_rows as (
            select [{hashes}] as hashes, row_number() over () as n
            from (from {table.sql} limit {SAMPLE_ROWS})
        ),
        sample_values as (
            select position, min(n) <= {half} and max(n) > {half} as is_shared
            from (
                select unnest(range({len(efforts)})) as position, unnest(hashes) as value, n
                from sample_rows
            )
            group by position, value
        )
        select position, count(*), count_if(is_shared) from sample_values group by position
    """).fetchall()
    found = [(list(efforts)[position], count, shared) for position, count, shared in found]
    distinct = dict.fromkeys(efforts, 0) | {name: count for name, count, _ in found}
    # A column of two values can have one in each half.
    selective = [name for name, count, shared in found if (shared + 1) / count <= _RARELY_SHARED]
    if selective:
        ordered = (name for name in efforts if name in selective)
        return [min(ordered, key=lambda name: (efforts[name], -distinct[name]))]
    return sorted(efforts, key=lambda name: -distinct[name])[:MOST_COLUMNS]


def _effort(context: Context, changes: ChangedKeys, operator: Operator, key: Expression) -> float:
    """Roughly how many lookups it takes to compute an operator's rows for some values of a key."""
    if not context.is_large(operator.scans):
        return 0
    if isinstance(operator, Scan):
        return 0 if key.name else 1 if len(key.columns) == 1 else _DETOUR
    if isinstance(operator, SetOperation):
        forms = ((each.operator, operator.on(each, key)) for each in operator.inputs)
        return max(_effort(context, changes, side, f) if f else math.inf for side, f in forms)
    resolved = operator.resolved(key) if isinstance(operator, Select) else None
    if not (isinstance(operator, Select) and resolved) or operator.partition == []:
        return math.inf
    if not resolved.columns:
        return _DETOUR
    owner = operator.owner(resolved)
    total: float = 0 if operator.inside(key) else _DETOUR
    total += _DETOUR if owner is None or (owner[0].is_optional and not resolved.name) else 0
    for each in operator.inputs:
        if form := operator.on(each, resolved):
            effort = _effort(context, changes, each.operator, form)
            total += effort if owner and each is owner[0] else min(effort, 1)
        else:
            total += context.is_large(each.operator.scans) + changes.has_changed(each.operator)
    return total
