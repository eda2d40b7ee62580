"""SQL as a syntax tree: what it reads, and whether its result depends on anything else.

DuckDB does the parsing, and turns a tree back into SQL.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection as Connection

from lake.sql.quoting import ident, literal

Tree = dict[str, Any]

_LAKES = ("datalake", "sandbox")
_PURE_TABLE_FUNCTIONS = {"generate_series", "range", "unnest"}
# These read the clock or the session, but DuckDB calls them consistent or parses them as columns.
_IMPURE = {"age", "ago", "getenv", "getvariable", "localtime", "localtimestamp", "session_user"}
_IMPURE |= {
    f"current_{name}"
    for name in ("date", "localtime", "localtimestamp", "setting", "time", "timestamp", "user")
}
# For a table in these schemas, DuckDB looks outside the lake first.
_SYSTEM_SCHEMAS = {"information_schema", "main", "pg_catalog"}


class Unprintable(Exception):
    """DuckDB cannot turn a syntax tree back into SQL that means the same."""


def folded(name: str) -> str:
    """A name in lower case. DuckDB ignores the case of ASCII letters only."""
    return name.encode().lower().decode()


class Relation(NamedTuple):
    """A table or view. Names are in lower case, since DuckDB ignores case."""

    database: str
    schema: str
    name: str

    @classmethod
    def of(cls, database: str, schema: str, name: str) -> "Relation":
        return cls(folded(database), folded(schema), folded(name))

    @property
    def sql(self) -> str:
        return ident(*self)


def walk(tree: Any) -> Iterator[Tree]:
    """Every object in a syntax tree."""
    pending = [tree]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            yield item
            pending.extend(item.values())
        elif isinstance(item, list):
            pending.extend(item)


def rewritten(tree: Any, rule: Callable[[Tree], Tree | None]) -> Any:
    """A copy of a tree. Wherever `rule` returns a node, that node takes the old one's place."""
    if isinstance(tree, list):
        return [rewritten(item, rule) for item in tree]
    if not isinstance(tree, dict):
        return tree
    return rule(tree) or {name: rewritten(value, rule) for name, value in tree.items()}


def pointed_at(table: Tree, relation: Relation) -> Tree:
    """An item of a from clause, reading another relation under its old name."""
    database, schema, name = relation
    place = {"catalog_name": database, "schema_name": schema, "table_name": name}
    return table | place | {"alias": table["alias"] or table["table_name"]}


def relation_of(table: Tree) -> Relation:
    return Relation.of(
        table.get("catalog_name", ""), table.get("schema_name", ""), table["table_name"]
    )


def relations_read(tree: Tree) -> list[Relation]:
    """Every table and view. In `with orders as (from orders)`, the second `orders` is one."""
    found: set[Relation] = set()
    pending: list[tuple[Any, frozenset[str]]] = [(tree, frozenset())]
    while pending:
        item, ctes = pending.pop()
        if isinstance(item, list):
            pending += ((each, ctes) for each in item)
        elif isinstance(item, dict):
            if item.get("type") == "RECURSIVE_CTE_NODE":
                ctes |= {folded(item["cte_name"])}
            for cte in item.get("cte_map", {}).get("map", []):
                pending.append((cte["value"], ctes))
                ctes |= {folded(cte["key"])}
            if item.get("type") == "BASE_TABLE":
                read = relation_of(item)
                found |= {read} if read.database or read.schema or read.name not in ctes else set()
            pending += ((part, ctes) for name, part in item.items() if name != "cte_map")
    return sorted(found)


def _double_as_cast(node: Tree) -> Tree:
    """DuckDB prints the double 1e0 as 1.0, which is a decimal."""
    value = node["value"]
    if value["type"]["id"] != "DOUBLE" or value["is_null"]:
        return node
    text = value | {"type": {"id": "VARCHAR", "type_info": None}, "value": repr(value["value"])}
    cast = {"class": "CAST", "type": "OPERATOR_CAST", "cast_type": value["type"], "try_cast": False}
    return cast | {"alias": node["alias"], "child": node | {"alias": "", "value": text}}


class Inspector:
    """Answers questions about queries and relations on one connection."""

    def __init__(self, con: Connection, database: str = "") -> None:
        """`database` is the one that a name such as `marts.orders` refers to."""
        self.con = con
        self._database = database
        self._trees: dict[str, Tree | None] = {}

    def parse(self, sql: str) -> Tree | None:
        """The syntax tree of one select, or None for anything else."""
        if sql not in self._trees:
            [(text,)] = self.con.execute(f"select json_serialize_sql({literal(sql)})").fetchall()
            self._trees[sql] = self._read(text)
        return self._trees[sql]

    def template(self, sql: str) -> Tree:
        """The tree of a select that we wrote, to build another from."""
        tree = self.parse(sql)
        assert tree is not None, sql
        return tree

    def sql(self, tree: Tree) -> str:
        """The select that has this tree. It is parsed again, to be sure that it means the same."""
        statement = literal(json.dumps({"error": False, "statements": [{"node": tree}]}))
        [(sql, again)] = self.con.execute(f"""
            select json_deserialize_sql({statement}) as query, json_serialize_sql(query)
        """).fetchall()
        if self._read(again) != tree:
            raise Unprintable("DuckDB cannot write its SQL back unchanged")
        return str(sql)

    def survives_printing(self, sql: str) -> bool:
        """DuckLake keeps a view as DuckDB prints it, which turns the double 1e0 into a decimal."""
        printed = f"json_deserialize_sql(json_serialize_sql({literal(sql)}))"
        [(again,)] = self.con.execute(f"select json_serialize_sql({printed})").fetchall()
        return self._read(again) == self.parse(sql)

    def redirected(self, sql: str, relations: Mapping[Relation, Relation]) -> str:
        """The query, reading other relations in the place of some. Raises Unprintable."""

        def redirect(node: Tree) -> Tree | None:
            if node.get("type") == "BASE_TABLE" and relation_of(node) in relations:
                return pointed_at(node, relations[relation_of(node)])
            return None

        tree = self.parse(sql)
        return self.sql(rewritten(tree, redirect)) if tree and relations else sql

    def _read(self, serialized: str) -> Tree | None:
        statements = json.loads(serialized, object_hook=self._normalised).get("statements", [])
        return statements[0]["node"] if len(statements) == 1 else None

    def _databases(self) -> set[str]:
        """In `a.b`, `a` may be one of these."""
        found = self.con.execute("select lower(database_name) from duckdb_databases()")
        return {name for (name,) in found.fetchall()}

    def _normalised(self, node: Tree) -> Tree:
        node.pop("query_location", None)
        if node.get("class") == "CONSTANT":
            return _double_as_cast(node)
        names = node.get("column_names", [])
        if len(names) > 3 and names[0] in _LAKES:
            del names[:2]  # `{{ ref('orders') }}.id` must still work if the table is replaced.
        if node.get("type") == "BASE_TABLE" and not node["catalog_name"]:
            schema = node["schema_name"].lower()
            if schema and schema not in _SYSTEM_SCHEMAS | self._databases():
                node["catalog_name"] = self._database
        return node

    def columns(self, source: str) -> dict[str, str]:
        """Column names and types of a relation, or of a query in parentheses."""
        found = self.con.sql(f"from {source}")
        return {name: str(kind) for name, kind in zip(found.columns, found.types, strict=True)}

    def is_pure(self, tree: Tree) -> bool:
        """Whether the result is decided by the lake relations that it reads, and nothing else."""
        if any(relation.database not in _LAKES for relation in relations_read(tree)):
            return False
        for node in walk(tree):
            if node.get("at_clause") or node.get("sample") or node.get("type") == "SHOW_REF":
                return False
            if node.get("type") == "TABLE_FUNCTION":
                if node["function"].get("function_name") not in _PURE_TABLE_FUNCTIONS:
                    return False
            elif node.get("class") == "FUNCTION":
                if node["function_name"].lower() not in self._pure_functions:
                    return False
            elif node.get("class") == "COLUMN_REF" and node["column_names"][0].lower() in _IMPURE:
                return False
        return True

    @cached_property
    def _pure_functions(self) -> set[str]:
        found = self.con.execute("""
            select function_name from duckdb_functions()
            group by 1
            having bool_and(internal and coalesce(stability, 'CONSISTENT') = 'CONSISTENT')
        """).fetchall()
        # The parser turns these into other functions, or they only ever raise.
        return ({name for (name,) in found} | {"date", "error", "unlist"}) - _IMPURE
