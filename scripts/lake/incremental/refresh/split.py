"""Splits a query by a model's `split_by`, so that Spark can compute each part of the keys alone."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from lake.incremental.staleness.node_state import Recipe
from lake.sql.binder import NotUnderstood
from lake.sql.expressions import Expression
from lake.sql.parsing import Relation, folded
from lake.sql.plan import Input, Operator, Query, Scan, Select, SetOperation, over, with_inputs
from lake.sql.planner import Planner

Cut = Callable[[Relation, str], str]  # a select of one part of a relation, by its key column


@dataclass(frozen=True)
class Split:
    leaves: list[tuple[Relation, str]]  # the relations to cut, each with its key column
    render: Callable[[Cut], str]  # the query for one part, which reads its other inputs whole


@dataclass(frozen=True)
class Splitter:
    planner: Planner  # one that does not look into views
    view: Callable[[Relation], Recipe | None]

    def split(self, sql: str, key: str) -> Split:
        """Raises NotUnderstood, with the part of the query that mixes rows of different keys."""
        plan = self.planner.plan(sql)
        if folded(key) not in plan.columns:
            raise NotUnderstood("it has no such column")
        return self._split(plan, folded(key))

    def _split(self, operator: Operator, key: str) -> Split:
        if isinstance(operator, Scan):
            view = self.view(operator.relation)
            # A view with a key of its own is a step apart, which is split by that key first.
            if view and folded(view.split_by or key) == key:
                with suppress(NotUnderstood):
                    return self.split(view.sql, key)
            return Split([(operator.relation, key)], lambda cut: cut(operator.relation, key))
        assert isinstance(operator, Query)
        if isinstance(operator, SetOperation):
            forms = {each: operator.on(each, Expression.column(key)) for each in operator.inputs}
            parts = {each: self._split(each.operator, _name(form)) for each, form in forms.items()}
        elif isinstance(operator, Select):
            parts = self._split_inputs(operator, key)
        else:
            raise NotUnderstood(operator.obstacle)

        def render(cut: Cut) -> str:
            def rows(each: Input) -> str:
                return parts[each].render(cut) if each in parts else over(each.operator)

            return with_inputs(operator.sql, operator.inputs, rows)

        return Split([leaf for part in parts.values() for leaf in part.leaves], render)

    def _split_inputs(self, select: Select, key: str) -> dict[Input, Split]:
        """The input that the key comes from, and those that are joined to it by the key."""
        if select.partition is not None and key not in select.stable:
            raise NotUnderstood(f"{select.partitioned_by} is not partitioned by the key")
        owner = select.owner(select.outputs[key]) if key in select.outputs else None
        if owner and owner[0].is_optional:
            raise NotUnderstood("the key comes from the optional side of an outer join")
        name = _name(owner and owner[1])
        assert owner is not None
        parts, keys = {owner[0]: self._split(owner[0].operator, name)}, [owner]
        for source, source_key in keys:
            for link in select.links:
                target, column = link.target, link.target_key.name
                is_next = (link.source, link.source_key) == (source, source_key)
                if not (is_next and column) or link.is_backward or target in parts:
                    continue
                # Equal numbers of two types could hash to different parts.
                if target.operator.columns[column[0]] == select.columns[key]:
                    with suppress(NotUnderstood):
                        parts[target] = self._split(target.operator, column[0])
                        keys.append((target, link.target_key))
        return parts


def _name(key: Expression | None) -> str:
    if not (key and key.name):
        raise NotUnderstood("a step computes the key, or changes its type")
    return key.name[0]
