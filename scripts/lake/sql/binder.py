"""Asks DuckDB what a piece of SQL returns, and what kind of function a name is. Reads no rows."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, cached_property

import duckdb

from lake.sql.expressions import Expression, own_parts
from lake.sql.parsing import Inspector, Tree, Unprintable, folded, rewritten
from lake.sql.plan import Input, with_inputs
from lake.sql.quoting import ident

_CALL = re.compile(r'(\w+)"?\(')
_OF_ONE_ROW = {
    *("BETWEEN", "CASE", "CAST", "COLUMN_REF", "COMPARISON", "CONJUNCTION", "CONSTANT"),
    *("FUNCTION", "OPERATOR"),
}


class NotUnderstood(Exception):
    """Says what part of a query cannot be analysed."""


@contextmanager
def only_if_understood() -> Iterator[None]:
    """Raises NotUnderstood if DuckDB refuses a rewritten query. The transaction stays usable."""
    try:
        yield
    except Unprintable as reason:
        raise NotUnderstood(str(reason)) from None
    except duckdb.BinderException:
        raise NotUnderstood("part of its SQL cannot be run apart from the rest") from None


def _no_rows(columns: Mapping[str, str]) -> str:
    """A select with these columns and types."""
    nulls = ", ".join(f"null::{kind} as {ident(name)}" for name, kind in columns.items())
    return f"select {nulls} limit 0"


class Binder:
    def __init__(self, inspector: Inspector) -> None:
        self.inspector = inspector
        self._printed: dict[Expression, str] = {}

    def columns(self, sql: str, inputs: list[Input]) -> dict[str, str]:
        """Types by lower-case name. It fails if the SQL needs more than its inputs' columns."""
        query = with_inputs(sql, inputs, lambda each: _no_rows(each.operator.columns))
        with only_if_understood():
            found = self.inspector.columns(f"({query})")
        return {folded(name): kind for name, kind in found.items()}

    def select(self, outputs: list[Tree], like: Tree | None = None, *clauses: str) -> str:
        """A select of `outputs`, with some clauses of another."""
        blank = self.inspector.template("select 1")
        kept = {clause: like[clause] for clause in clauses if like}
        return self.inspector.sql(blank | kept | {"select_list": outputs})

    @cached_property
    def null(self) -> Expression:
        return Expression.of(self.inspector.template("select null")["select_list"][0])

    def cast(self, expression: Expression, kind: str) -> Expression:
        tree = self.inspector.template(f"select null::{kind}")
        return Expression.of(tree["select_list"][0] | {"child": expression.tree})

    def sql(self, expression: Expression) -> str:
        """It gives null where it would fail, since it may meet rows that a filter kept from it."""
        if expression.name:
            return ident(*expression.name)
        if expression not in self._printed:
            self._printed[expression] = self.select([expression.tree]).removeprefix("SELECT ")
        return f"try({self._printed[expression]})"

    def is_of_one_row(self, tree: Tree) -> bool:
        """Whether it gives one value for each row, whatever the other rows are."""
        classes = {part["class"] for part in own_parts(tree) if "class" in part}
        # DuckDB refuses error() inside try().
        special = self._aggregates | self._row_makers | {"error"}
        return classes <= _OF_ONE_ROW and not _called(tree) & special

    def aggregates(self, tree: object) -> bool:
        return bool(_called(tree) & self._aggregates)

    def without_aggregates(self, tree: object) -> object:
        def blank(node: Tree) -> Tree | None:
            is_call = node.get("class") == "FUNCTION"
            is_aggregate = is_call and node["function_name"].lower() in self._aggregates
            return self.null.tree if is_aggregate else None

        return rewritten(tree, blank)

    def makes_rows(self, tree: object) -> bool:
        return bool(_called(tree) & self._row_makers)

    @cached_property
    def compares_text_exactly(self) -> bool:
        found = self.inspector.con.execute("select current_setting('default_collation')")
        return found.fetchall() == [("",)]

    @cached_property
    def _aggregates(self) -> set[str]:
        return self._with_macros({name for name, macro in _functions() if macro is None})

    @cached_property
    def _row_makers(self) -> set[str]:
        return self._with_macros({"unnest", "unlist"})

    def _with_macros(self, names: set[str]) -> set[str]:
        """Some of DuckDB's functions are macros that call others, as geomean() calls avg()."""
        callers = {
            name
            for name, macro in _functions()
            if macro and names & set(_CALL.findall(macro.lower()))
        }
        return names if callers <= names else self._with_macros(names | callers)


@cache
def _functions() -> list[tuple[str, str | None]]:
    # A database with nothing attached, or DuckDB would look for macros in every lake's schemas.
    with duckdb.connect() as con:
        return con.execute("""
            select distinct function_name, macro_definition from duckdb_functions()
            where function_type in ('aggregate', 'macro')
        """).fetchall()


def _called(tree: object) -> set[str]:
    calls = (part for part in own_parts(tree) if part.get("class") == "FUNCTION")
    return {call["function_name"].lower() for call in calls}
