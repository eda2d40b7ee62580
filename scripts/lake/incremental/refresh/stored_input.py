"""Reads the unchanged rows of a window's input from the model's own table.

One new order changes a window over its customer's orders. To compute those orders again could take
a join of several large tables. But if the model only adds window columns to them, its table already
has them, and only the new order needs computing.
"""

from dataclasses import dataclass

from lake.incremental.refresh.changed_keys import ChangedKeys
from lake.incremental.refresh.context import Context
from lake.incremental.refresh.key_choice import best_columns, usable_columns
from lake.incremental.refresh.key_set import Filter, condition
from lake.incremental.refresh.narrowing import Narrower
from lake.sql.binder import NotUnderstood
from lake.sql.expressions import Expression, is_key_type
from lake.sql.parsing import Relation
from lake.sql.plan import Operator, Select, with_inputs
from lake.sql.quoting import ident
from lake.sql.used_columns import used_columns


@dataclass(frozen=True)
class StoredInput:
    select: Select
    names: dict[str, str]  # for each column that the select uses of its input, the table's
    changed: Filter  # on the input: it keeps every row that came or went

    def new_rows(self, context: Context, wanted: Filter, old_rows: str) -> str:
        """The model's rows that pass a filter, given a select of the table's rows that do."""
        [source], binder = self.select.inputs, context.binder
        renamed = ", ".join(f"{ident(own)} as {ident(name)}" for name, own in self.names.items())
        changed = Narrower(context).rows(source.operator, [self.changed])
        rows = f"""
            from (select {renamed} from ({old_rows}))
            where ({condition(binder, [self.changed])}) is not true
            union all select {", ".join(map(ident, self.names))} from ({changed})"""
        # A changed row of another partition, which is not whole here, must not be kept.
        whole = with_inputs(self.select.sql, [source], lambda each: rows)
        return f"from ({whole}) where {condition(binder, [wanted])}"


def stored_input(
    context: Context, changes: ChangedKeys, table: Relation, plan: Operator, wanted: Filter
) -> StoredInput | None:
    """None unless the table has one row for each row of the input, with every column in use."""
    if not (isinstance(plan, Select) and _only_adds_windows(plan)):
        return None
    source, stored = plan.inputs[0].operator, context.columns(table)
    used = used_columns(plan.tree, plan.inputs[0]).keys()
    names = {
        value.name[1]: own
        for own, value in plan.outputs.items()
        if value.name and stored[own] == plan.columns[own] and is_key_type(stored[own])
    }
    if not (used <= names.keys() and all(map(plan.inside, wanted.expressions))):
        return None
    try:
        kinds = {name: stored[own] for name, own in names.items()}
        efforts = usable_columns(context, changes, source, kinds)
    except NotUnderstood:
        return None
    best = best_columns(context, table, {names[name]: each for name, each in efforts.items()})
    keys = [Expression.column(name) for name, own in names.items() if own in best]
    return StoredInput(plan, names, changes.filter(source, keys))


def _only_adds_windows(select: Select) -> bool:
    """A where clause does no harm, since the stored rows pass it again."""
    drops_or_adds_rows = (
        select.is_grouped
        or select.has_unnest
        or select.has_other_items
        or select.tree["qualify"]
        or any(each["type"] != "ORDER_MODIFIER" for each in select.tree["modifiers"])
    )
    return bool(select.partition) and len(select.inputs) == 1 and not drops_or_adds_rows
