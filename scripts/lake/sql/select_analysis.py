"""Resolves the names in one select, and finds what keeps its rows apart."""

from dataclasses import replace

from lake.sql.binder import Binder, NotUnderstood
from lake.sql.expressions import Expression, conjuncts, is_key_type, own_parts
from lake.sql.from_clause import FromClause
from lake.sql.parsing import Tree, folded
from lake.sql.plan import Query, Select

_Step = tuple[str, list[Expression | None]]  # its name in messages, and its keys


def analysed(binder: Binder, query: Query, tree: Tree) -> Query:
    """The query as a `Select`, or else with the obstacle to that."""
    try:
        return _Analysis(binder, query, tree).select()
    except NotUnderstood as obstacle:
        return replace(query, obstacle=str(obstacle))


class _Analysis:
    def __init__(self, binder: Binder, query: Query, tree: Tree) -> None:
        self._binder, self._query, self._tree = binder, query, tree
        self._from = FromClause(binder, tree, query.inputs)
        self._clauses = [tree[name] for name in ("select_list", "having", "qualify", "modifiers")]
        self._is_grouped = bool(
            tree["group_sets"]
            or tree["having"]
            or tree["aggregate_handling"] != "STANDARD_HANDLING"
            or binder.aggregates(self._clauses)
        )
        self._named: dict[str, Expression | None] = {}  # the outputs that have an alias
        self._aliases: list[Tree] = []
        self._values = [value for item in tree["select_list"] for value in self._expanded(item)]
        self._is_unclear = len(self._values) != len(query.columns)
        if self._is_unclear:
            self._values = [None] * len(query.columns)

    def select(self) -> Select:
        query = self._query
        self._from.link_by_where()
        self._from.link_subqueries()
        outputs = {
            # Alone, the text '5' or the number 5 would take its type from whatever it meets.
            name: value if value.columns else self._binder.cast(value, kind)
            for (name, kind), value in zip(query.columns.items(), self._values, strict=True)
            if value
        }
        steps = self._steps()
        partition, obstacle = self._partition(steps)
        if len(self._tree["group_sets"]) > 1:  # A subtotal has nulls in the other group columns.
            outputs = {name: value for name, value in outputs.items() if value in (partition or ())}
        stable = frozenset(
            name
            for name, value in outputs.items()
            if partition is None
            or value in partition
            or (partition and all(Expression.column(*c) in partition for c in value.columns))
        )
        groups = self._groups() if self._is_grouped else [None]
        return Select(
            query.columns,
            query.sql,
            query.inputs,
            obstacle,
            tree=self._tree,
            outputs=outputs,
            conditions=[
                c for c in map(self._from.resolve, conjuncts(self._tree["where_clause"])) if c
            ],
            links=self._from.links,
            partition=partition,
            partitioned_by=" or ".join(dict.fromkeys(what for what, _ in steps)),
            stable=stable,
            orders=self._orders(),
            aliases=self._aliases,
            grouping=None if None in groups else [group for group in groups if group],
            is_grouped=self._is_grouped,
            has_unnest=self._binder.makes_rows(self._clauses),
            has_other_items=self._from.has_other_items,
            joins=self._from.joins,
        )

    def _expanded(self, item: Tree) -> list[Expression | None]:
        """An item of the select list, column by column. What is not understood counts as one."""
        if item["class"] != "STAR":
            value = self._resolve(item, is_ambiguous=self._is_grouped)
            if item["alias"]:
                name = folded(item["alias"])
                self._named[name] = None if name in self._named else value
                self._aliases += [item] if value else []
            return [value]
        if any(item[part] for part in ("columns", "expr", "qualified_exclude_list", "rename_list")):
            return [None]
        excluded = set(map(folded, item["exclude_list"]))
        replaced = {folded(each["key"]): each["value"] for each in item["replace_list"]}
        columns = self._from.star(item["relation_name"])
        names = [name for name, _ in columns]
        if any(names.count(name) > 1 for name in replaced):
            return [None]
        self._named |= dict.fromkeys(replaced)
        return [
            self._from.resolve(replaced[name]) if name in replaced else column
            for name, column in columns
            if name not in excluded
        ] or [None]

    def _resolve(self, tree: Tree, *, is_ambiguous: bool) -> Expression | None:
        """A name means a column, or else an output. In some clauses it may be the other way."""

        def meaning(names: tuple[str, ...]) -> Expression | None:
            column, name = self._from.column(list(names)), folded(names[0])
            if len(names) > 1 or name not in self._named:
                return column
            if not self._from.has(name):
                output = self._named[name]
                return output if output and output.columns else None
            return None if is_ambiguous and self._named[name] != column else column

        if not self._binder.is_of_one_row(tree):
            return None
        return Expression.of(tree).substituted(meaning)

    def _by_position_or_name(self, tree: Tree, *, is_ambiguous: bool) -> Expression | None:
        if tree["class"] != "CONSTANT":
            return self._resolve(tree, is_ambiguous=is_ambiguous)
        position = tree["value"].get("value")
        return self._values[position - 1] if isinstance(position, int) else None

    def _groups(self) -> list[Expression | None]:
        """What every grouping set groups by. None stands for anything else that it may."""
        tree = self._tree
        if tree["aggregate_handling"] != "STANDARD_HANDLING":  # `group by all`
            others = [
                item for item in tree["select_list"] if not self._resolve(item, is_ambiguous=True)
            ]
            rest = own_parts(self._binder.without_aggregates(others))
            is_more = any(part.get("class") in ("COLUMN_REF", "STAR", "SUBQUERY") for part in rest)
            return [*filter(None, self._values), *[None] * (is_more or self._is_unclear)]
        sets = tree["group_sets"]
        return [
            self._by_position_or_name(group, is_ambiguous=False)
            if all(number in each for each in sets)
            else None
            for number, group in enumerate(tree["group_expressions"])
        ] + [None] * (len(sets) > 1)

    def _steps(self) -> list[_Step]:
        """Each group, window and distinct."""
        steps: list[_Step] = []
        if self._is_grouped:
            steps.append(("an aggregate", self._groups()))
        for part in own_parts(self._clauses):
            if part.get("class") == "WINDOW":
                keys = [self._resolve(key, is_ambiguous=True) for key in part["partitions"]]
                steps.append((f"{part['function_name']}()", keys))
            elif part.get("type") == "DISTINCT_MODIFIER":
                targets = part["distinct_on_targets"]
                keys = [self._by_position_or_name(key, is_ambiguous=True) for key in targets]
                steps.append(("a distinct", keys if targets else self._values))
        return steps

    def _orders(self) -> list[list[Expression]]:
        found, modifiers = [], self._tree["modifiers"]
        for part in own_parts(self._clauses):
            if part.get("type") == "WINDOW_ROW_NUMBER":
                keys = [*part["partitions"], *(each["expression"] for each in part["orders"])]
                found.append([self._resolve(key, is_ambiguous=True) for key in keys])
            elif targets := part.get("distinct_on_targets"):
                orders = (each["expression"] for m in modifiers for each in m.get("orders", ()))
                keys = [*targets, *orders]
                found.append([self._by_position_or_name(key, is_ambiguous=True) for key in keys])
        return [[key for key in keys if key] for keys in found]

    def _partition(self, steps: list[_Step]) -> tuple[list[Expression] | None, str]:
        """The keys that all steps have in common, and why that is none if so."""
        common: list[Expression] | None = None
        for what, keys in steps:
            if common is None:
                usable = (key for key in keys if key and key.columns)
                common = [k for k in dict.fromkeys(usable) if is_key_type(self._from.type_of(k))]
            common = [key for key in common if key in keys]
            if not common:
                if keys is not steps[0][1]:
                    return [], f"{what} and {steps[0][0]} have no key in common"
                return [], f"{what} " + ("has no usable key" if keys else "spans all rows")
        return common, ""
