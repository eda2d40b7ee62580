"""Follows columns through a query: where each comes from, and whether its values can repeat.

It claims less than is true, and never more. Nulls do not count as repeats.
"""

from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from lake.sql.parsing import Relation, Tree, relation_of, walk

_ROW_MAKERS = {"generate_subscripts", "regexp_split_to_table", "unlist", "unnest"}
_PLAIN_STAR = {"class", "type", "query_location", "columns", "relation_name"}
_FILTERS = {"where_clause", "group_expressions", "having", "qualify", "sample"}


@dataclass(frozen=True)
class TracedColumn:
    # The column that it only renames, if that is of the first input in each from clause.
    origin: tuple[Relation, str] | None = None
    kind: str | None = None  # its type, if it only renames a column
    is_unique: bool = False


@dataclass(frozen=True)
class Rows:
    columns: Mapping[str, TracedColumn] | None = None  # all of them, by lower-case name, if known
    source: Relation | None = None  # each row stands for a different row of this input
    keeps: Relation | None = None  # each row of this input is there, once or more

    def __getitem__(self, name: str) -> TracedColumn:
        return (self.columns or {}).get(name.strip('"').lower(), TracedColumn())


Sources = list[tuple[str, Rows]]  # a from clause, by alias
Inputs = Callable[[Relation], Rows]


def as_input(relation: Relation, types: Mapping[str, str], unique: Container[str] = ()) -> Rows:
    columns = {
        name: TracedColumn((relation, name), kind, name in unique) for name, kind in types.items()
    }
    return Rows(columns or None, source=relation, keeps=relation)


def trace(node: Tree | None, inputs: Inputs) -> Rows:
    if node is None or node["type"] != "SELECT_NODE":
        return Rows()
    for cte in node.get("cte_map", {}).get("map", []):
        inputs = _with_cte(cte, inputs)
    sources = _from(node["from_table"], inputs)
    if len(node.get("group_sets", [])) > 1 or any(map(_spreads, node["select_list"])):
        return Rows()
    groups = [group.get("column_names") for group in node.get("group_expressions", [])]
    columns: list[tuple[str, TracedColumn]] = []
    for output in node["select_list"]:
        if output["class"] == "STAR":
            for _, rows in _named(sources, output.get("relation_name")):
                if rows.columns is None:
                    return Rows()
                columns += rows.columns.items()
        elif name := output.get("alias", output.get("column_names", [""])[-1]):
            column = _resolve(output, sources)
            is_grouped = "column_names" in output and groups == [output["column_names"]]
            columns.append(
                (name.lower(), replace(column, is_unique=column.is_unique or is_grouped))
            )
    # DuckDB renames the second of two columns that share a name.
    if len(dict(columns)) < len(columns):
        return Rows()
    # Unless it passes a column on, a select with no groups may be one aggregate of all rows.
    passes_on = any(column.origin for _, column in columns)
    if not passes_on or node["aggregate_handling"] != "STANDARD_HANDLING":
        return Rows(dict(columns))
    first, is_filtered = sources[0][1], bool(_FILTERS & node.keys() or node.get("modifiers"))
    return Rows(dict(columns), first.source, None if is_filtered else first.keeps)


def _with_cte(cte: Tree, inputs: Inputs) -> Inputs:
    name, value = Relation.of("", "", cte["key"]), cte["value"]
    rows = Rows() if "aliases" in value else trace(value["query"]["node"], inputs)
    return lambda relation: rows if relation == name else inputs(relation)


def _spreads(output: Tree) -> bool:
    """Whether it can make rows, or columns whose names we do not know."""
    if output["class"] == "STAR":
        return bool(output.get("columns") or output.keys() - _PLAIN_STAR)
    return any(
        node.get("function_name") in _ROW_MAKERS or node.get("class") == "STAR"
        for node in walk(output)
    )


def _from(table: Tree, inputs: Inputs) -> Sources:
    if table["type"] == "JOIN":
        return _join(table, _from(table["left"], inputs), _from(table["right"], inputs))
    rows = Rows()
    if not table.keys() & {"column_name_alias", "sample", "at_clause"}:
        if table["type"] == "BASE_TABLE":
            rows = inputs(relation_of(table))
        elif table["type"] == "SUBQUERY":
            rows = trace(table["subquery"]["node"], inputs)
    return [(str(table.get("alias", table.get("table_name", ""))).lower(), rows)]


def _join(join: Tree, left: Sources, right: Sources) -> Sources:
    """Rows on the left stay apart if each can meet only one on the right."""
    is_plain = join["ref_type"] == "REGULAR"
    if is_plain and join["join_type"] in ("SEMI", "ANTI"):
        return [(alias, replace(rows, keeps=None)) for alias, rows in left]
    # A cast could make two values equal.
    meets_one = is_plain and any(
        theirs.is_unique and theirs.kind and theirs.kind == ours.kind
        for ours, theirs in _equated(join, left, right)
    )
    if "using_columns" in join and join["join_type"] not in ("INNER", "LEFT"):
        return [("", Rows()), ("", Rows())]
    left = left if meets_one else _with_columns(left, is_unique=False)
    is_left = join["join_type"] == "LEFT"
    return [
        *(
            (alias, Rows(rows.columns, keeps=rows.keeps if is_left else None))
            for alias, rows in left
        ),
        *_with_columns(right, is_unique=False, origin=None),
    ]


def _equated(
    join: Tree, left: Sources, right: Sources
) -> Iterator[tuple[TracedColumn, TracedColumn]]:
    for name in join.get("using_columns", []):
        column = {"column_names": [name]}
        yield _resolve(column, left), _resolve(column, right)
    conditions = [join.get("condition", {})]
    for condition in conditions:
        if condition.get("type") == "CONJUNCTION_AND":
            conditions.extend(condition["children"])
        elif condition.get("type") == "COMPARE_EQUAL":
            one, other = condition["left"], condition["right"]
            yield _resolve(one, left), _resolve(other, right)
            yield _resolve(other, left), _resolve(one, right)


def _with_columns(sources: Sources, **changes: Any) -> Sources:
    def changed(rows: Rows) -> Rows:
        columns = {name: replace(each, **changes) for name, each in (rows.columns or {}).items()}
        return replace(rows, columns=columns or None)

    return [(alias, changed(rows)) for alias, rows in sources]


def _named(sources: Sources, alias: str | None) -> Sources:
    """An alias that no source has may be a struct's name, and so gives unknown columns."""
    found = [each for each in sources if alias is None or each[0] == alias.lower()]
    return found or [("", Rows())]


def _resolve(expression: Tree, sources: Sources) -> TracedColumn:
    *owner, name = expression.get("column_names", [""])
    if len(owner) > 1:
        return TracedColumn()
    holders = [
        rows
        for _, rows in _named(sources, owner[0] if owner else None)
        if rows.columns is None or name.lower() in rows.columns
    ]
    return holders[0][name] if len(holders) == 1 else TracedColumn()
