"""Turns SQL into operators, following its CTEs and the views that it reads."""

import itertools
from collections.abc import Callable, Mapping
from functools import cache, partial

from lake.sql.binder import Binder, NotUnderstood, only_if_understood
from lake.sql.expressions import Expression, is_key_type
from lake.sql.parsing import (
    Relation,
    Tree,
    pointed_at,
    relation_of,
    rewritten,
    walk,
)
from lake.sql.plan import Input, Operator, Query, Scan, SetOperation
from lake.sql.select_analysis import analysed
from lake.sql.used_columns import used_columns

Ctes = Mapping[Relation, Callable[[], Operator]]

_numbers = itertools.count()
_NO_CTES: Tree = {"cte_map": {"map": []}}


class Planner:
    def __init__(
        self,
        binder: Binder,
        columns: Callable[[Relation], Mapping[str, str]],
        view_sql: Callable[[Relation], str | None] = lambda view: None,
    ) -> None:
        """`view_sql` gives the SQL of each view that a plan should look into."""
        self.binder = binder
        self._inspector, self._columns, self._view_sql = binder.inspector, columns, view_sql
        self._relations: dict[Relation, Operator] = {}
        self._plans: dict[str, Operator] = {}

    def forget(self) -> None:
        """For when a table or view has been made anew."""
        self._relations.clear()
        self._plans.clear()

    def plan(self, sql: str) -> Operator:
        """Raises NotUnderstood."""
        if sql not in self._plans:
            tree = self._inspector.parse(sql)
            if tree is None:
                raise NotUnderstood("it is not one plain select")
            is_collated = any(node.get("class") == "COLLATE" for node in walk(tree))
            if is_collated or not self.binder.compares_text_exactly:
                raise NotUnderstood("it compares text by a collation")
            with only_if_understood():
                self._plans[sql] = self._query(tree, {})
        return self._plans[sql]

    def relation(self, relation: Relation) -> Operator:
        if not relation.database:
            raise NotUnderstood(f"it reads {relation.name}, which is not in the lake")
        if relation not in self._relations:
            try:
                found = self.plan(sql) if (sql := self._view_sql(relation)) else None
            except NotUnderstood:
                found = None  # The view can still be read whole.
            self._relations[relation] = found or Scan(self._columns(relation), relation)
        return self._relations[relation]

    def _query(self, node: Tree, ctes: Ctes) -> Operator:
        ctes, node = self._with_ctes(node, ctes), node | _NO_CTES
        inputs: list[Input] = []
        if node["type"] == "SET_OPERATION_NODE":
            return self._set_operation(node, ctes)
        tree = {name: self._detached(part, ctes, inputs) for name, part in node.items()}
        if _only_passes_on(tree) and inputs:
            return inputs[0].operator
        sql = self._inspector.sql(tree)
        query = Query(self.binder.columns(sql, inputs), sql, inputs, _obstacle(tree))
        query = query if query.obstacle else analysed(self.binder, query, tree)
        for each in inputs:
            if isinstance(each.operator, Scan):
                each.operator = Scan(used_columns(tree, each), each.operator.relation)
        return query

    def _with_ctes(self, node: Tree, ctes: Ctes) -> Ctes:
        if node["type"] not in ("SELECT_NODE", "SET_OPERATION_NODE"):
            raise NotUnderstood("it has a recursive CTE")
        for cte in node["cte_map"]["map"]:
            # Planned only if it is used, and once however often it is.
            planned = cache(partial(self._cte, cte["value"], ctes))
            ctes = {**ctes, Relation.of("", "", cte["key"]): planned}
        return ctes

    def _cte(self, cte: Tree, ctes: Ctes) -> Operator:
        if not cte["aliases"]:
            return self._query(cte["query"]["node"], ctes)
        renamed = self._select_all("(select 1) as renamed")
        parts = {"subquery": cte["query"], "column_name_alias": cte["aliases"]}
        return self._query(renamed | {"from_table": renamed["from_table"] | parts}, ctes)

    def _set_operation(self, node: Tree, ctes: Ctes) -> Operator:
        inputs = [_input(self._query(node[side], ctes)) for side in ("left", "right")]
        if any(part.get("type") == "BASE_TABLE" for part in walk(node["modifiers"])):
            raise NotUnderstood("it has a subquery in the order or limit of a union")
        left, right = (self._select_all(each.name) for each in inputs)
        sql = self._inspector.sql(node | {"left": left, "right": right})
        columns = self.binder.columns(sql, inputs)
        if obstacle := _obstacle(node):
            return Query(columns, sql, inputs, obstacle)
        keeps_all = node["setop_all"] and node["setop_type"].startswith("UNION")
        outputs: dict[Input, dict[str, Expression]] = {each: {} for each in inputs}
        for side in inputs:
            theirs = side.operator.columns
            names = columns if node["setop_type"] == "UNION_BY_NAME" else theirs
            for (name, kind), own in zip(columns.items(), names, strict=True):
                if keeps_all or is_key_type(kind):
                    value = Expression.column(own) if own in theirs else self.binder.null
                    is_same = theirs.get(own) == kind
                    outputs[side][name] = value if is_same else self.binder.cast(value, kind)
        return SetOperation(columns, sql, inputs, "", outputs)

    def _detached(self, part: object, ctes: Ctes, inputs: list[Input]) -> object:
        """Part of a select, in which each table and each subquery has become one of `inputs`.

        A subquery that uses the outer row stays where it is, and only its own inputs are replaced.
        """

        def as_table(item: Tree) -> Tree:
            """A subquery in a from clause, as the table that it has become if it stands alone."""
            subquery = rewritten(item["subquery"], detach)
            if not (inputs and subquery["node"] == self._select_all(inputs[-1].name)):
                return item | {"subquery": subquery}
            kept = {part: item[part] for part in ("column_name_alias", "sample")}
            table: Tree = subquery["node"]["from_table"]
            return table | kept | {"alias": item["alias"] or inputs[-1].name}

        def detach(node: Tree) -> Tree | None:
            if node.get("type") == "BASE_TABLE":
                if node["at_clause"]:
                    raise NotUnderstood("it reads an earlier snapshot")
                name = relation_of(node)
                inputs.append(_input(ctes[name]() if name in ctes else self.relation(name)))
                return pointed_at(node, Relation("", "", inputs[-1].name))
            if node.get("type") == "SUBQUERY" and "class" not in node:
                return as_table(node)
            if "cte_map" not in node:
                return None
            try:
                inputs.append(_input(self._query(node, ctes)))
            except NotUnderstood:
                inner, body = self._with_ctes(node, ctes), node | _NO_CTES
                return {name: self._detached(value, inner, inputs) for name, value in body.items()}
            return self._select_all(inputs[-1].name)

        return rewritten(part, detach)

    def _select_all(self, source: str) -> Tree:
        return self._inspector.template(f"from {source}")


def _input(operator: Operator) -> Input:
    return Input(f"_lake_input_{next(_numbers)}", operator)


def _only_passes_on(select: Tree) -> bool:
    """Whether it is `select * from one_table`, as an import CTE is."""
    table, (star, *others) = select["from_table"], select["select_list"]
    clauses = ("modifiers", "where_clause", "group_sets", "having", "sample", "qualify")
    options = (value for name, value in star.items() if name not in ("class", "type"))
    return (
        star["class"] == "STAR"
        and table["type"] == "BASE_TABLE"
        and select["aggregate_handling"] == "STANDARD_HANDLING"
        and not (others or any(options) or table["column_name_alias"] or table["sample"])
        and not any(select[clause] for clause in clauses)
    )


def _obstacle(node: Tree) -> str:
    if any("LIMIT" in modifier["type"] for modifier in node["modifiers"]) or node.get("sample"):
        return "a limit or sample picks among all rows"
    return ""
