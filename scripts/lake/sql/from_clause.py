"""The items of a from clause: what each name refers to, and how the items are joined."""

from dataclasses import dataclass, field

from lake.sql.binder import Binder, NotUnderstood
from lake.sql.expressions import Expression, compare_exactly, conjuncts, own_parts
from lake.sql.parsing import Tree, folded
from lake.sql.plan import Input, Join, Link, owner_among

Equality = tuple[Expression, Expression]


@dataclass
class _Item:
    alias: str
    columns: dict[str, str]
    merged: set[str] = field(default_factory=set)  # by `using`, into an earlier item's column


class FromClause:
    """It fills in the alias of each of `inputs` that it reads, and whether that is optional."""

    def __init__(self, binder: Binder, select: Tree, inputs: list[Input]) -> None:
        self.links: list[Link] = []
        self.joins: list[Join] = []
        self.has_other_items = False
        self._binder, self._select, self._inputs = binder, select, inputs
        self._items: list[_Item] = []
        self._aliases: set[str] = set()
        self._add(select["from_table"])

    def column(self, names: list[str]) -> Expression | None:
        """What `amount` or `orders.amount` refers to, if it is a column of exactly one item."""
        *owner, name = map(folded, names)
        found = [
            item.alias
            for item in self._items
            if name in item.columns
            and (owner == [item.alias] if owner else name not in item.merged)
        ]
        return Expression.column(found[0], name) if len(found) == 1 else None

    def has(self, name: str) -> bool:
        return any(folded(name) in (item.alias, *item.columns) for item in self._items)

    def resolve(self, tree: Tree) -> Expression | None:
        if not self._binder.is_of_one_row(tree):
            return None
        return Expression.of(tree).substituted(lambda name: self.column(list(name)))

    def star(self, owner: str) -> list[tuple[str, Expression]]:
        """The columns of `*`, or of `owner.*`."""
        return [
            (name, Expression.column(item.alias, name))
            for item in self._items
            for name in item.columns
            if (item.alias == folded(owner) if owner else name not in item.merged)
        ]

    def type_of(self, expression: Expression) -> str:
        if expression.name:
            alias, name = expression.name
            return next(item.columns[name] for item in self._items if item.alias == alias)
        [kind] = self._bound([expression.tree | {"alias": "value"}]).values()
        return kind

    def link_by_where(self) -> None:
        """An equality in the where clause joins as an inner join's condition does."""
        for one, other in self._equalities(self._select["where_clause"]):
            self._link(one, other)
            self._link(other, one)

    def link_subqueries(self) -> None:
        """Links each `exists` or other subquery that an equality ties to the outer row."""
        where = self._select["where_clause"]
        for part in conjuncts(where):
            # Only here does it make no difference whether `in` gives false or null.
            is_in = (
                part.get("subquery_type") == "ANY" and part["comparison_type"] == "COMPARE_EQUAL"
            )
            if is_in and (target := self._detached_subquery(part)):
                name = next(iter(target.operator.columns))
                self._link_subquery(self.resolve(part["child"]), target, name)
        for part in own_parts([where, self._select["select_list"]]):
            if (
                part.get("class") == "SUBQUERY"
                and part["subquery"]["node"]["type"] == "SELECT_NODE"
            ):
                self._link_correlated(part["subquery"]["node"])

    def _link_correlated(self, inner: Tree) -> None:
        table = inner["from_table"]
        target = self._input_of(table)
        if target is None:
            return
        own = {folded(table["alias"]), *target.operator.columns}
        own |= {folded(output["alias"]) for output in inner["select_list"]}
        for part in conjuncts(inner["where_clause"]):
            if part["type"] != "COMPARE_EQUAL":
                continue
            for mine, theirs in ((part["left"], part["right"]), (part["right"], part["left"])):
                *owner, name = map(folded, mine.get("column_names", [""]))
                is_mine = (
                    owner in ([], [folded(table["alias"])]) and name in target.operator.columns
                )
                outer = self.resolve(theirs)
                used = {folded(names[0]) for names in Expression.of(theirs).columns}
                if is_mine and not used & own:
                    self._link_subquery(outer, target, name)

    def _link_subquery(self, outer: Expression | None, target: Input, name: str) -> None:
        source = outer and owner_among(self._inputs, outer)
        if outer and source and compare_exactly(self.type_of(outer), target.operator.columns[name]):
            self.links.append(Link(*source, target, Expression.column(name)))

    def _add(self, table: Tree) -> None:
        if table["type"] != "JOIN":
            self._add_item(table, is_optional=False)
            return
        kind, left, right = table["join_type"], table["left"], table["right"]
        if table["ref_type"] not in ("REGULAR", "CROSS"):
            raise NotUnderstood(f"it has a join of the kind {table['ref_type'].lower()}")
        if kind not in ("INNER", "LEFT", "RIGHT", "SEMI", "ANTI"):
            raise NotUnderstood(f"it has a {kind.lower()} join")
        if right["type"] == "JOIN" or table["alias"] or table["sample"]:
            raise NotUnderstood("it has a join inside another")
        if kind == "RIGHT" and (left["type"] == "JOIN" or table["using_columns"]):
            raise NotUnderstood("it has a right join with `using`, or after another join")
        if kind == "RIGHT":
            joined = self._add_item(left, is_optional=True)
            self._add_item(right, is_optional=False)
        else:
            self._add(left)
            merged = [(self.column([name]), folded(name)) for name in table["using_columns"]]
            joined = self._add_item(right, is_optional=kind != "INNER")
        last, equalities = self._items[-1], self._equalities(table["condition"])
        for earlier, name in merged if table["using_columns"] else ():
            last.merged.add(name)
            equalities += [(earlier, Expression.column(last.alias, name))] if earlier else []
        self._link_join(joined, "LEFT" if kind == "RIGHT" else kind, equalities)
        if kind in ("SEMI", "ANTI"):
            self._items.pop()

    def _link_join(self, joined: Input | None, kind: str, equalities: list[Equality]) -> None:
        keys = []
        for one, other in (*equalities, *(pair[::-1] for pair in equalities)):
            owner = owner_among(self._inputs, other)
            if owner and owner[0] is joined and (link := self._link(one, other)):
                keys.append(link.target_key)
                if kind in ("INNER", "LEFT"):
                    self._link(other, one, is_backward=kind == "LEFT")
        if joined:
            self.joins.append(Join(joined, kind, keys))

    def _link(self, one: Expression, other: Expression, is_backward: bool = False) -> Link | None:
        source, target = owner_among(self._inputs, one), owner_among(self._inputs, other)
        if not (source and target and source[0] is not target[0]):
            return None
        if not compare_exactly(self.type_of(one), self.type_of(other)):
            return None
        self.links.append(Link(*source, *target, is_backward))
        return self.links[-1]

    def _equalities(self, condition: Tree | None) -> list[Equality]:
        sides = (
            (self.resolve(part["left"]), self.resolve(part["right"]))
            for part in conjuncts(condition)
            if part["type"] == "COMPARE_EQUAL"
        )
        return [(one, other) for one, other in sides if one and other]

    def _add_item(self, table: Tree, *, is_optional: bool) -> Input | None:
        alias, found = folded(table["alias"]), self._input_of(table)
        if table["sample"] or table["type"] == "PIVOT":
            raise NotUnderstood("it has a pivot or a sample")
        if alias in self._aliases:
            raise NotUnderstood("two of the tables that it joins have the same name")
        self._aliases.add(alias)
        if found:
            found.alias, found.is_optional = alias, is_optional
            self._items.append(_Item(alias, dict(found.operator.columns)))
            return found
        self.has_other_items = True
        if table["type"] != "EMPTY":
            if not alias:
                raise NotUnderstood("a table function has no alias")
            star = self._binder.inspector.template("select *")
            columns = self._bound([star["select_list"][0] | {"relation_name": alias}])
            self._items.append(_Item(alias, columns))
        return None

    def _input_of(self, table: Tree) -> Input | None:
        """The input that a from item reads, if it reads just that, with the same column names."""
        if table.get("column_name_alias"):
            return None
        return next((each for each in self._inputs if each.name == table.get("table_name")), None)

    def _detached_subquery(self, part: Tree) -> Input | None:
        """The planner leaves `select * from input` in the place of a subquery that stands alone."""
        node = part["subquery"]["node"]
        name = node.get("from_table", {}).get("table_name")
        found = next((each for each in self._inputs if each.name == name), None)
        return found if found and node == self._binder.inspector.parse(f"from {name}") else None

    def _bound(self, outputs: list[Tree]) -> dict[str, str]:
        sql = self._binder.select(outputs, self._select, "from_table")
        return self._binder.columns(sql, self._inputs)
