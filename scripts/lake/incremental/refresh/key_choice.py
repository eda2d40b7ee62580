"""Chooses the columns by which to find changed rows. Any would be right, but few are quick."""

import math
from collections.abc import Mapping

from lake.incremental.refresh.changed_keys import ChangedKeys
from lake.incremental.refresh.context import Context
from lake.incremental.refresh.key_set import Filter
from lake.incremental.refresh.row_lookup import SAMPLE_ROWS, shares
from lake.sql.binder import NotUnderstood
from lake.sql.expressions import Expression, is_key_type
from lake.sql.parsing import Relation
from lake.sql.plan import Operator, Scan, Select, SetOperation
from lake.sql.quoting import ident

_DETOUR = 100  # The effort of reading a large table by a key that it has no column for.
MOST_COLUMNS = 4
# A column singles rows out, as an id does, if so few of its values are in rows that lie far apart.
_RARELY_SPREAD = 0.002
_SMALL_SHARE = 0.005


def usable_columns(
    context: Context, changes: ChangedKeys, plan: Operator, stored: Mapping[str, str]
) -> dict[str, float]:
    """The columns that can be the key, each with its effort. Raises NotUnderstood if none can."""
    efforts = {
        name: _effort(context, changes, plan, Expression.column(name)) + _is_amount(kind)
        for name, kind in plan.columns.items()
        if is_key_type(kind)
        and stored.get(name) == kind
        and changes.can_trace(plan, Expression.column(name))
    }
    least = min(efforts.values(), default=math.inf)
    if least == math.inf:
        raise NotUnderstood(changes.obstacle(plan))
    return {name: each for name, each in efforts.items() if each < least + _DETOUR / 2}


def best_filter(
    context: Context,
    changes: ChangedKeys,
    table: Relation,
    plan: Operator,
    efforts: Mapping[str, float],
) -> Filter:
    """The changed keys of a table, by the columns that are likely to find the fewest rows."""
    ranked, ids = _ranked(context, table, efforts)
    direct = [n for n in ranked if changes.can_trace(plan, Expression.column(n), directly=True)]
    # If only a product has changed, its id finds the sales with no search for their own ids.
    rivals = ([name for name in direct if name in ids] or direct)[:MOST_COLUMNS]
    if ids and rivals and rivals != ids[:1]:
        filters = [changes.filter(plan, [Expression.column(name)]) for name in rivals]
        found = shares(context, table, filters)
        if min(found) <= _SMALL_SHARE:
            return filters[found.index(min(found))]
    return changes.filter(plan, list(map(Expression.column, _usual_choice(ranked, ids))))


def best_columns(context: Context, table: Relation, efforts: Mapping[str, float]) -> list[str]:
    return _usual_choice(*_ranked(context, table, efforts))


def _usual_choice(ranked: list[str], ids: list[str]) -> list[str]:
    """One column such as an id if the table has it, or else a few that are selective together."""
    return ids[:1] or ranked[:MOST_COLUMNS]


def _ranked(
    context: Context, table: Relation, efforts: Mapping[str, float]
) -> tuple[list[str], list[str]]:
    """The columns, the best first; and those of them that single rows out."""
    if len(efforts) == 1:
        return list(efforts), []
    hashes = ", ".join(f"hash({ident(name)})" for name in efforts)
    far = min(context.size_hint(table), SAMPLE_ROWS) // 4
    found = context.con.execute(f"""
        with sample_rows as (
            select [{hashes}] as hashes, row_number() over () as n
            from (from {table.sql} limit {SAMPLE_ROWS})
        ),
        sample_values as (
            select position, max(n) - min(n) > {far} as is_spread
            from (
                select unnest(range({len(efforts)})) as position, unnest(hashes) as value, n
                from sample_rows
            )
            group by position, value
        )
        select position, count(*), count_if(is_spread) from sample_values group by position
    """).fetchall()
    # One is added so that a column of few values, each in one run of rows, does not count as an id.
    names, repeats = list(efforts), dict.fromkeys(efforts, 1.0)
    repeats |= {names[position]: (spread + 1) / count for position, count, spread in found}
    ranked = sorted(names, key=lambda name: (efforts[name], repeats[name]))
    return ranked, [name for name in ranked if repeats[name] <= _RARELY_SPREAD]


def _is_amount(kind: str) -> bool:
    """A day's amounts also occur all through the history, unlike its ids and dates."""
    return kind.startswith("DECIMAL") and not kind.endswith(",0)")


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
