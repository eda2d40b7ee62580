"""What a query reads, and whether its result depends on anything else. DuckDB does the parsing."""

import json
from collections.abc import Iterator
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


class Relation(NamedTuple):
    """A table or view. Names are in lower case, since DuckDB ignores case."""

    database: str
    schema: str
    name: str

    @classmethod
    def of(cls, database: str, schema: str, name: str) -> "Relation":
        return cls(database.lower(), schema.lower(), name.lower())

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


def relation_of(table: Tree) -> Relation:
    return Relation.of(
        table.get("catalog_name", ""), table.get("schema_name", ""), table["table_name"]
    )


def cte_names(tree: Tree) -> set[str]:
    ctes = (cte for node in walk(tree) for cte in node.get("cte_map", {}).get("map", []))
    return {cte["key"].lower() for cte in ctes}


def relations_read(tree: Tree) -> list[Relation]:
    own = {Relation("", "", name) for name in cte_names(tree)}
    found = {relation_of(node) for node in walk(tree) if node.get("type") == "BASE_TABLE"}
    return sorted(found - own)


def _without_empty(node: Tree) -> Tree:
    # DuckDB's own skip_empty would also drop the empty grouping set of a rollup.
    return {name: value for name, value in node.items() if value not in ("", [], {})}


class Inspector:
    """Answers questions about queries and relations on one connection."""

    def __init__(self, con: Connection) -> None:
        self.con = con
        self._trees: dict[str, Tree | None] = {}

    def parse(self, sql: str) -> Tree | None:
        """The syntax tree of one select, or None for anything else."""
        if sql not in self._trees:
            [(text,)] = self.con.execute(
                f"select json_serialize_sql({literal(sql)}, skip_null := true)"
            ).fetchall()
            statements = json.loads(text, object_hook=_without_empty).get("statements", [])
            self._trees[sql] = statements[0]["node"] if len(statements) == 1 else None
        return self._trees[sql]

    def columns(self, source: str) -> dict[str, str]:
        """Column names and types of a relation, or of a query in parentheses."""
        found = self.con.sql(f"from {source}")
        return {name: str(kind) for name, kind in zip(found.columns, found.types, strict=True)}

    def is_pure(self, tree: Tree) -> bool:
        """Whether the result is decided by the lake relations that it reads, and nothing else."""
        if any(relation.database not in _LAKES for relation in relations_read(tree)):
            return False
        for node in walk(tree):
            if "at_clause" in node or "sample" in node or node.get("type") == "SHOW_REF":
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
