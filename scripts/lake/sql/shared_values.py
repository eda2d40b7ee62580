"""Follows a column down a plan, to prove that each of its values is also in another column."""

from collections.abc import Callable, Iterator

from lake.sql.plan import Operator, Select

Column = tuple[Operator, str]
# For the scan of a model's table, the same column in the plan of that model.
Definition = Callable[[Column], Column | None]


def with_all_its_values(column: Column, definition: Definition) -> Iterator[Column]:
    """The column, and each one under it that has every value that it has, null aside."""
    yield column
    operator, name = column
    if defined := definition(column):
        yield from with_all_its_values(defined, definition)
    elif isinstance(operator, Select) and name in operator.outputs:
        owner = operator.owner(operator.outputs[name])
        equated = (
            (link.target, link.target_key)
            for link in operator.links
            if (link.source, link.source_key) == owner and not link.target.is_optional
        )
        for side, key in filter(None, [owner, *equated]):
            if key.name:
                yield from with_all_its_values((side.operator, key.name[0]), definition)


def with_only_its_values(column: Column, definition: Definition) -> Iterator[Column]:
    """The column, and each one under it that has no value that it lacks."""
    yield column
    operator, name = column
    if defined := definition(column):
        yield from with_only_its_values(defined, definition)
    elif isinstance(operator, Select) and name in operator.outputs and _drops_nothing(operator):
        owner = operator.owner(operator.outputs[name])
        if owner and owner[1].name and not owner[0].is_optional:
            yield from with_only_its_values((owner[0].operator, owner[1].name[0]), definition)


def _drops_nothing(select: Select) -> bool:
    """A `group by` or a `distinct` keeps each value of the columns that it gives."""
    tree = select.tree
    return (
        not (tree["where_clause"] or tree["having"] or tree["qualify"])
        and not (select.has_unnest or select.has_other_items)
        and not any(each.get("distinct_on_targets") for each in tree["modifiers"])
        and all(join.kind == "LEFT" for join in select.joins)
    )
