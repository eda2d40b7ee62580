"""Proves from a plan that no two rows agree in some columns. A row with a null there is exempt."""

from collections.abc import Callable, Iterable, Set

from lake.sql.expressions import Expression, is_integer
from lake.sql.parsing import Tree
from lake.sql.plan import Input, Operator, Select

Known = Callable[[Operator, Set[str]], bool]


def is_unique(operator: Operator, columns: Set[str], known: Known) -> bool:
    """`known` says which columns have no repeats for other reasons, such as a test that passed."""
    if not columns:
        return False
    if known(operator, columns):
        return True
    if not isinstance(operator, Select) or operator.has_unnest:
        return False
    values = {value for name, value in operator.outputs.items() if name in columns}
    values |= {part for value in values for part in _joined_numbers(operator, value)}
    if operator.is_grouped:
        return bool(operator.grouping) and {*(operator.grouping or ())} <= values
    joined = [join.right for join in operator.joins]
    first = next((each for each in operator.inputs if each.alias and each not in joined), None)
    if first is None or operator.has_other_items:
        return False
    # Each row of the first input stays one row if it can meet only one row of each other input.
    own = [owner[1] for owner in map(operator.owner, values) if owner and owner[0] is first]
    return _is_unique_by(first, own, known) and all(
        join.kind in ("SEMI", "ANTI") or _is_unique_by(join.right, join.keys, known)
        for join in operator.joins
    )


def _is_unique_by(side: Input, keys: Iterable[Expression], known: Known) -> bool:
    return is_unique(side.operator, {key.name[0] for key in keys if key.name}, known)


def _joined_numbers(select: Select, value: Expression) -> list[Expression]:
    """The columns of a key such as `order_id || '-' || line`, if the key tells what each was."""
    numbers, may_follow = [], True
    for part in _concatenated(value.tree):
        text = part["value"].get("value") if part["class"] == "CONSTANT" else None
        if isinstance(text, str) and text and not any(map(str.isdigit, text)):
            may_follow = True
            continue
        is_text = part["class"] == "CAST" and part["cast_type"]["id"] == "VARCHAR"
        number = Expression.of(part["child"] if is_text else part)
        owner = select.owner(number)
        name = owner and owner[1].name
        if not (may_follow and owner and name and is_integer(owner[0].operator.columns[name[0]])):
            return []
        numbers.append(number)
        may_follow = False
    return numbers


def _concatenated(tree: Tree) -> list[Tree]:
    if tree.get("function_name") != "||":
        return [tree]
    return [part for child in tree["children"] for part in _concatenated(child)]
