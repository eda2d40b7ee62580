"""Proves from a plan that a column has no repeats. Nulls do not count as repeats."""

from collections.abc import Callable

from lake.sql.expressions import Expression
from lake.sql.plan import Input, Operator, Select

Known = Callable[[Operator, str], bool]


def is_unique(operator: Operator, column: str, known: Known) -> bool:
    """`known` says which columns have no repeats for other reasons, such as a test that passed."""
    if known(operator, column):
        return True
    if not isinstance(operator, Select) or column not in operator.outputs or operator.has_unnest:
        return False
    value = operator.outputs[column]
    if operator.grouping is not None and set(operator.grouping) == {value}:
        return True
    owner = operator.owner(value)
    if not (owner and owner[1].name) or operator.is_grouped or operator.has_other_items:
        return False
    # Each row of the first input stays one row if it can meet only one row of each other input.
    first = owner[0]
    return (
        all(join.right is not first for join in operator.joins)
        and all(
            join.kind in ("SEMI", "ANTI") or _has_one_partner(join.right, join.keys, known)
            for join in operator.joins
        )
        and is_unique(first.operator, owner[1].name[0], known)
    )


def _has_one_partner(right: Input, keys: list[Expression], known: Known) -> bool:
    return any(key.name and is_unique(right.operator, key.name[0], known) for key in keys)
