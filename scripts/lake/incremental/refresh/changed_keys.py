"""Which keys of a query have other rows than when its node last ran.

It starts from the rows that came and went in each table, and works up through the operators. The
answer may have keys that did not change, and never lacks one that did.
"""

from collections.abc import Sequence

from lake.incremental.refresh.context import Context
from lake.incremental.refresh.deltas import delta
from lake.incremental.refresh.key_set import Filter, Keys, key_names, select_keys
from lake.incremental.refresh.narrowing import Narrower
from lake.incremental.staleness.node_state import NodeState
from lake.sql.binder import NotUnderstood
from lake.sql.expressions import Expression
from lake.sql.parsing import Relation
from lake.sql.plan import (
    Input,
    Link,
    Operator,
    Query,
    Scan,
    Select,
    SetOperation,
    is_row_by_row,
    operators,
)

Expressions = Sequence[Expression]


class ChangedKeys:
    def __init__(self, context: Context, since: NodeState) -> None:
        self._context, self._since = context, since
        self._now, self._before = Narrower(context), Narrower(context, self.delta)
        self._changed: dict[Relation, bool] = {}
        self._deltas: dict[Scan, str] = {}

    def has_changed(self, operator: Operator) -> bool:
        return any(map(self._table_has_changed, operator.scans))

    def delta(self, scan: Scan) -> str | None:
        if scan not in self._deltas and self.has_changed(scan):
            self._deltas[scan] = delta(self._context, scan, self._since)
        return self._deltas.get(scan)

    def can_trace(self, operator: Operator, key: Expression, *, directly: bool = False) -> bool:
        """Whether `values` can tell which values of an expression have changed. Reads no rows.

        `directly` asks if it can tell from the changed rows alone, with no look at any table.
        """
        if isinstance(operator, Scan) or not self.has_changed(operator):
            return True
        if isinstance(operator, SetOperation):
            forms = ((each, operator.on(each, key)) for each in operator.inputs)
            return all(
                f and self.can_trace(each.operator, f, directly=directly) for each, f in forms
            )
        if not (isinstance(operator, Select) and operator.resolved(key)):
            return False
        inner = operator.inside(key)
        if directly:
            inputs = self._changed_inputs(operator)
            forms = ((each, inner and self._traced_form(operator, each, inner)) for each in inputs)
            return all(f and self.can_trace(each.operator, f, directly=True) for each, f in forms)
        return any(
            self._can_trace_within(operator, each) for each in _or_partition(operator, inner)
        )

    def obstacle(self, root: Operator) -> str:
        """Why no key of a query can be traced."""
        queries = [each for each in operators(root) if isinstance(each, Query)]
        for query in filter(self.has_changed, queries):
            if query.obstacle:
                return query.obstacle
        for select in (each for each in queries if isinstance(each, Select)):
            for each in self._changed_inputs(select):
                if each.is_optional and not self._leads(select, each):
                    name = min(filter(self._table_has_changed, each.operator.scans)).name
                    return f"no equality ties the changed rows of {name} to its own"
        return "none of its columns can be followed back to the changed rows"

    def filter(self, operator: Operator, keys: Expressions) -> Filter:
        """Keeps every row that came or went. Raises NotUnderstood if a table's delta is unknown."""
        return self._filter(keys, self.values(operator, keys))

    def values(self, operator: Operator, keys: Expressions) -> list[str]:
        """Selects that together give the expressions' values in every row that came or went."""
        if not self.has_changed(operator):
            return []
        if isinstance(operator, Scan):
            return [f"{self._select(keys)} from {self.delta(operator)}"]
        if isinstance(operator, SetOperation):
            sides = ((each, [operator.on(each, key) for key in keys]) for each in operator.inputs)
            return [s for each, forms in sides for s in self.values(each.operator, _all(forms))]
        assert isinstance(operator, Select)
        resolved = _all([operator.resolved(key) for key in keys])
        inner = [operator.inside(key) for key in keys]
        if all(each and self._can_trace_within(operator, each) for each in inner):
            return self._values_within(operator, resolved)
        # One new order can change the number of each of its customer's other orders.
        partition = [p for p in operator.partition or () if self._can_trace_within(operator, p)]
        touched = self._filter(partition, self._values_within(operator, partition))
        return self._then_and_now(operator, resolved, touched)

    def _values_within(self, select: Select, keys: Expressions) -> list[str]:
        """Like `values`, for expressions of a from clause."""
        inputs = self._changed_inputs(select)
        return [found for each in inputs for found in self._values_due_to(select, each, keys)]

    def _values_due_to(self, select: Select, changed: Input, keys: Expressions) -> list[str]:
        own = [self._traced_form(select, changed, key) for key in keys]
        if all(own):
            return self._values_that_pass(select, changed, _all(own))
        leads = self._leads(select, changed)
        if not leads:
            raise NotUnderstood(self.obstacle(select))
        # If one neighbour has the keys, look there. Its own changes are covered in their turn.
        for neighbour in dict.fromkeys(link.source for link in leads):
            owners = [select.owner(key) for key in keys]
            if not neighbour.is_optional and all(o and o[0] is neighbour for o in owners):
                links = [link for link in leads if link.source is neighbour]
                partners = self._partners(changed, links, [link.source_key for link in links])
                rows = self._now.rows(neighbour.operator, [partners])
                return [f"{self._select([o[1] for o in owners if o])} from ({rows})"]
        if changed.is_optional:
            at = [link.source.qualified(link.source_key) for link in leads]
        else:
            at = [changed.qualified(link.target_key) for link in leads]
        return self._then_and_now(select, keys, self._partners(changed, leads, at))

    def _values_that_pass(self, select: Select, changed: Input, keys: Expressions) -> list[str]:
        """The changed input's `values`, less those of rows that the where clause plainly drops."""
        conditions = []
        if not changed.is_optional and is_row_by_row(changed.operator):
            owners = filter(None, map(select.owner, select.conditions))
            own = (condition for owner, condition in owners if owner is changed)
            conditions = [each for each in own if self.can_trace(changed.operator, each)]
        values = self.values(changed.operator, [*keys, *conditions])
        names = key_names(len(keys) + len(conditions))
        # A condition that failed with an error gives null, and its row is kept.
        passes = " and ".join(f"{name}::boolean is not false" for name in names[len(keys) :])
        kept = f"select {', '.join(names[: len(keys)])}"
        return [f"{kept} from ({each}) where {passes}" for each in values] if passes else values

    def _partners(self, changed: Input, links: Sequence[Link], at: Expressions) -> Filter:
        """A filter on `at`, for the values that the changed rows have in the links' keys."""
        values = self.values(changed.operator, [link.target_key for link in links])
        if changed.is_optional:  # Null equals nothing, so such a row was joined to none.
            known = " and ".join(f"{name} is not null" for name in key_names(len(links)))
            values = [f"from ({each}) where {known}" for each in values]
        return self._filter(at, values)

    def _then_and_now(self, select: Select, keys: Expressions, touched: Filter) -> list[str]:
        return [each.keys(select, keys, [touched]) for each in (self._before, self._now)]

    def _can_trace_within(self, select: Select, key: Expression) -> bool:
        return all(
            self._traced_form(select, each, key) or self._leads(select, each)
            for each in self._changed_inputs(select)
        )

    def _traced_form(self, select: Select, changed: Input, key: Expression) -> Expression | None:
        """The key in a changed input's own columns, if its changed rows alone give its values."""
        owner, form = select.owner(key), select.on(changed, key)
        if changed.is_optional and owner and owner[0] is changed:
            return None  # A row that loses its partner gets nulls there.
        return form if form and self.can_trace(changed.operator, form) else None

    def _leads(self, select: Select, changed: Input) -> list[Link]:
        """The links by which to find the rows of a from clause that an input's changes affect."""
        return [
            link
            for link in select.links
            if link.target is changed
            and not (link.is_backward and changed.is_optional)
            and self.can_trace(changed.operator, link.target_key)
        ]

    def _changed_inputs(self, query: Query) -> list[Input]:
        return [each for each in query.inputs if self.has_changed(each.operator)]

    def _table_has_changed(self, table: Relation) -> bool:
        if table not in self._changed:
            self._changed[table] = bool(self._context.nodes.level(table, self._since))
        return self._changed[table]

    def _select(self, keys: Expressions) -> str:
        return select_keys(self._context.binder, keys)

    def _filter(self, keys: Expressions, values: list[str]) -> Filter:
        nothing = f"select {', '.join(['null'] * len(keys))} limit 0"
        union = " union all ".join(f"({each})" for each in values) or nothing
        return Filter(tuple(keys), Keys(self._context.con, union, len(keys)))


def _all(expressions: Sequence[Expression | None]) -> list[Expression]:
    assert None not in expressions
    return [each for each in expressions if each]


def _or_partition(select: Select, key: Expression | None) -> list[Expression]:
    return [*([key] if key else []), *(select.partition or ())]
