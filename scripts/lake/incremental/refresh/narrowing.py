"""Computes only the rows of a query that have certain keys, and reads only what those need.

A filter moves down through each operator that keeps its keys apart, and sideways through joins:
the orders of some customers give the order ids by which to look up their items.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from lake.incremental.refresh.context import Context
from lake.incremental.refresh.deltas import LARGEST_SHARE, side, without
from lake.incremental.refresh.key_set import Filter, Keys, condition, key_names, select_keys
from lake.incremental.refresh.row_lookup import rows_having
from lake.sql.binder import NotUnderstood
from lake.sql.expressions import Expression, conjuncts
from lake.sql.parsing import Tree
from lake.sql.plan import Input, Link, Operator, Query, Scan, Select, SetOperation, with_inputs


@dataclass(frozen=True)
class Narrower:
    context: Context
    # To get the rows as they were, this gives each scan's delta since then, if it has one.
    undone: Callable[[Scan], str | None] = lambda scan: None

    def rows(self, operator: Operator, filters: Sequence[Filter]) -> str:
        """A select of exactly those rows of the operator that pass every filter."""
        if isinstance(operator, Scan):
            return self._scan(operator, filters)
        assert isinstance(operator, Query)
        if isinstance(operator, Select) and filters:
            return self._select(operator, filters)

        def narrowed(each: Input) -> str:
            if not isinstance(operator, SetOperation):
                return self.rows(each.operator, [])
            return self.rows(each.operator, _moved(filters, partial(operator.on, each)))

        return self._filtered(with_inputs(operator.sql, operator.inputs, narrowed), filters)

    def keys(
        self, select: Select, expressions: Sequence[Expression], filters: Sequence[Filter]
    ) -> str:
        """A select of expressions of a from clause, in its rows that pass the filters."""
        binder = self.context.binder
        outputs = binder.inspector.template(select_keys(binder, expressions))["select_list"]
        tree = self._with_condition(select, filters)
        sql = binder.select([*outputs, *select.aliases], tree, "from_table", "where_clause")
        names = ", ".join(key_names(len(expressions)))
        return f"select {names} from ({self._on_narrowed(select, sql, filters)})"

    def _scan(self, scan: Scan, filters: Sequence[Filter]) -> str:
        rows = rows_having(self.context, scan, filters)
        if (delta := self.undone(scan)) is None:
            return rows
        came, went = (self._filtered(side(delta, came=c), filters) for c in (True, False))
        return without(scan.columns, f"({rows}) union all ({went})", came)

    def _select(self, select: Select, filters: Sequence[Filter]) -> str:
        inner = _moved(filters, select.inside)
        unstable = [key for each in filters for key in each.expressions if not select.inside(key)]
        if not inner and select.partition and (resolved := _moved(filters, select.resolved)):
            # Some orders, in a window over customers, need all the orders of their customers.
            found = self.keys(select, select.partition, resolved)
            keys = Keys(self.context.con, found, len(select.partition))
            inner = [Filter(tuple(select.partition), keys)]
        self._refuse_ties(select, [key for key in map(select.resolved, unstable) if key], inner)
        only = select.inputs[0] if len(select.inputs) == 1 else None
        keys_within = [key for each in inner for key in each.expressions]
        if only and not only.is_optional and all(select.on(only, key) for key in keys_within):
            sql = select.sql  # Its one input does all the filtering.
        else:
            sql = self.context.inspector.sql(self._with_condition(select, inner))
        rows = self._on_narrowed(select, sql, inner)
        return self._filtered(rows, filters) if unstable else rows

    def _refuse_ties(self, select: Select, keys: list[Expression], inner: list[Filter]) -> None:
        """Tied rows must have the same keys, or the last build and this one could each keep one."""
        for order in select.orders if keys else ():
            names = key_names(len(order) + len(keys))
            rows = self.keys(select, [*order, *keys], inner)
            ties = f"group by {', '.join(names[: len(order)])} having count(*) > 1"
            found = f"select 1 from (select distinct * from ({rows})) {ties} limit 1"
            if not order or self.context.con.execute(found).fetchall():
                raise NotUnderstood("rows are tied in a row_number() or a `distinct on`")

    def _on_narrowed(self, select: Select, sql: str, filters: Sequence[Filter]) -> str:
        """`sql` on inputs that have every row that can pass the filters, and few others."""
        usable = _usable(select, filters)
        filters = _moved(filters, lambda key: key if key in usable else None)
        wanted = {each: _moved(filters, partial(select.on, each)) for each in select.inputs}
        # The inputs of which every row that passes the filters has a row.
        present = {each for each in select.inputs if not each.is_optional}
        present |= {owner[0] for key in usable if (owner := select.owner(key))}
        narrowed: dict[Input, str] = {}
        while True:
            rest = [each for each in select.inputs if each not in narrowed]
            links = [
                link
                for link in select.links
                if link.source in narrowed and (link.source in present or not link.is_backward)
            ]
            # A small input is worth narrowing only as the way to a large one.
            is_worthwhile = any(self._is_large(each) and not wanted[each] for each in rest)
            reached = {link.target for link in links} if is_worthwhile else set()
            near = [each for each in rest if each in reached]
            ready = [each for each in rest if wanted[each]]
            ready = ready or list(filter(self._is_large, near)) or near
            if not ready:
                break
            target = min(ready, key=self._size)
            leading = [link for link in links if link.target is target]
            if self._is_large(target) or not wanted[target]:
                for link in leading:
                    wanted[target] += self._sideways(link, narrowed[link.source], wanted[target])
            present |= {target for link in leading if link.is_backward}
            narrowed[target] = self.rows(target.operator, wanted[target])
        return with_inputs(
            sql, select.inputs, lambda each: narrowed.get(each) or self.rows(each.operator, [])
        )

    def _sideways(self, link: Link, rows: str, already: Sequence[Filter]) -> list[Filter]:
        """A filter for the partners of `rows`, unless it would keep too many to be of use."""
        if any(link.target_key in each.expressions for each in already):
            return []
        most = int(self._size(link.source) * LARGEST_SHARE)
        limit = f"limit {most}" if self._is_large(link.source) else ""
        values = f"from ({select_keys(self.context.binder, [link.source_key])} from ({rows}))"
        found = f"select distinct * {values} where {key_names(1)[0]} is not null {limit}"
        keys = Keys(self.context.con, found)
        return [] if limit and len(keys) == most else [Filter((link.target_key,), keys)]

    def _with_condition(self, select: Select, filters: Sequence[Filter]) -> Tree:
        where = condition(self.context.binder, filters)
        both = self.context.inspector.template(f"select 1 where true and {where}")["where_clause"]
        parts = [*conjuncts(select.tree["where_clause"]), *both["children"]]
        return select.tree | {"where_clause": both | {"children": parts}}

    def _filtered(self, rows: str, filters: Sequence[Filter]) -> str:
        return f"from ({rows}) where {condition(self.context.binder, filters)}" if filters else rows

    def _size(self, each: Input) -> int:
        return max(map(self.context.size_hint, each.operator.scans), default=0)

    def _is_large(self, each: Input) -> bool:
        return self.context.is_large(each.operator.scans)


def _moved(
    filters: Sequence[Filter], to: Callable[[Expression], Expression | None]
) -> list[Filter]:
    return [found for each in filters if (found := each.moved(to))]


def _usable(select: Select, filters: Sequence[Filter]) -> set[Expression]:
    """The expressions of the filters by which inputs can be narrowed before they are joined.

    Dropping a row from the right of a left join leaves nulls in its place, which must not pass.
    """
    return {
        key
        for each in filters
        for position, key in enumerate(each.expressions)
        if not ((owner := select.owner(key)) and owner[0].is_optional)
        or (key.name and not each.keys.only((position,)).has_null)
    }
