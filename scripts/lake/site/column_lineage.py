"""Which columns each column of a model is computed from, by sqlglot's reading of its SQL.

Whatever sqlglot cannot follow is returned as a gap with its reason, and never as "no sources".
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import duckdb
import sqlglot
from sqlglot import exp
from sqlglot.lineage import Node, lineage
from sqlglot.schema import MappingSchema

from lake.sql.parsing import Relation

DIALECT = "duckdb"
Column = tuple[Relation, str]  # The name is in lower case, since DuckDB ignores case.
Describe = Callable[[str], list[str]]  # the names of a query's columns

_MAKES_ROWS = (exp.GenerateSeries, exp.Unnest)


@dataclass
class Trace:
    sources: set[Column] = field(default_factory=set)
    gap: str | None = None  # why `sources` may be incomplete


class UntraceableError(Exception):
    """No column of the model can be traced. The message says why."""


def trace_model(
    sql: str, tables: Mapping[Relation, Sequence[str]], describe: Describe
) -> dict[str, Trace]:
    """The sources of each column, in the query's order. `tables` has the columns that exist."""
    try:
        query = sqlglot.parse_one(sql, dialect=DIALECT)
        for select in query.find_all(exp.Select):
            if any(each.find(exp.Columns, exp.PositionalColumn) for each in select.selects):
                raise UntraceableError("it selects columns by pattern or by position")
        read = {_relation(table) for table in query.find_all(exp.Table)} & tables.keys()
        schema = MappingSchema(dialect=DIALECT)
        for relation in read:
            columns = {
                exp.to_identifier(c, quoted=True).sql(DIALECT): "unknown" for c in tables[relation]
            }
            schema.add_table(relation.sql, columns)
        query = _in_plainer_sql(query, describe)
        found = lineage(None, query, schema, dialect=DIALECT, trim_selects=False)
    except duckdb.Error:
        raise UntraceableError("its pivot or union by name does not run on prod") from None
    except (sqlglot.errors.SqlglotError, ValueError, LookupError, AttributeError, RecursionError):
        raise UntraceableError("its SQL is more than the lineage parser can read") from None
    return {name: _leaves(node, tables) for name, node in found.items()}


def _relation(table: exp.Table) -> Relation:
    return Relation.of(table.catalog or "datalake", table.db, table.name)


def _leaves(root: Node, tables: Mapping[Relation, Sequence[str]]) -> Trace:
    trace = Trace()
    for node in root.walk():
        part = node.expression
        if isinstance(part, exp.Table):
            relation, name = _relation(part), exp.to_column(node.name, dialect=DIALECT).name.lower()
            if name in map(str.lower, tables.get(relation, ())):
                trace.sources.add((relation, name))
            elif not isinstance(part.this, _MAKES_ROWS) and part.name != "range":
                trace.gap = (
                    "it reads a file, table or column that the project does not have in prod"
                )
        elif isinstance(part, exp.Placeholder | exp.Star | exp.Select) or _takes_whole_row(part):
            trace.gap = "it reads a whole row, a recursive query, or a column of unknown origin"
    return trace


def _takes_whole_row(part: exp.Expr) -> bool:
    stars = (star for star in part.find_all(exp.Star) if star.find_ancestor(exp.Count, exp.Exists))
    return bool(
        part.find(exp.TableColumn) or set(map(id, part.find_all(exp.Star))) - set(map(id, stars))
    )


def _in_plainer_sql(query: exp.Expr, describe: Describe) -> exp.Expr:
    """Rewrites what sqlglot's lineage would miss or get wrong, keeping what each column reads."""
    for select in query.find_all(exp.Select):
        _inline_windows(select)

    def names(part: exp.Expr) -> list[str]:
        return [name.lower() for name in describe(_with_its_ctes(part))]

    # DuckDB names all the columns first, since the rewritten parts need not run.
    plans: list[tuple[exp.Expr, list[str], list[str]]] = []
    for node in query.walk():
        if isinstance(node, exp.Union) and node.args.get("by_name"):
            plans.append((node, names(node.this), names(node.expression)))
        elif isinstance(node, exp.Pivot) and node.this:
            plans.append((node, names(node.this), names(node)))
    for node, first, second in reversed(plans):
        if isinstance(node, exp.Union):
            _union_by_position(node, first, second)
        elif node is query:
            query = _pivot_as_select(node, first, second)
        else:
            node.replace(_pivot_as_select(node, first, second))
    return query


def _with_its_ctes(part: exp.Expr) -> str:
    sql = f"select * from {part.sql(DIALECT)}"
    if not isinstance(part, exp.Table | exp.Subquery):
        sql = f"select * from ({part.sql(DIALECT)})"
    inner, outer = part, part.parent
    while outer:
        if isinstance(outer, exp.With):  # A CTE sees those before it.
            ctes = outer.expressions[: inner.index]
        else:
            ctes = (
                []
                if isinstance(inner, exp.With)
                else getattr(outer.args.get("with_"), "expressions", [])
            )
        if ctes:
            sql = f"with {', '.join(cte.sql(DIALECT) for cte in ctes)} select * from ({sql})"
        inner, outer = outer, outer.parent
    return sql


def _inline_windows(select: exp.Select) -> None:
    named = {window.name: window for window in select.args.get("windows") or []}
    for projection in select.selects if named else ():
        for window in projection.find_all(exp.Window):
            if definition := named.get(window.alias):
                columns = [each.copy() for each in definition.find_all(exp.Column)]
                window.set("partition_by", [*window.args.get("partition_by", []), *columns])


def _union_by_position(union: exp.Union, left: list[str], right: list[str]) -> None:
    """sqlglot pairs the columns of `union by name` by their position."""
    for side, own in (("this", left), ("expression", right)):
        columns = [
            _column(name) if name in own else exp.null().as_(name, quoted=True)
            for name in dict.fromkeys([*left, *right])
        ]
        union.set(side, exp.select(*columns).from_(union.args[side].subquery(copy=False)))
    union.set("by_name", None)


def _pivot_as_select(pivot: exp.Expr, inputs: list[str], outputs: list[str]) -> exp.Select:
    """For DuckDB's own `pivot t on ...`. A new column reads all the columns that are turned."""
    if pivot.args.get("unpivot"):
        turned = [name for name in inputs if name not in outputs]
    else:
        parts = (*pivot.expressions, *(pivot.args.get("using") or []))
        turned = [column.name.lower() for part in parts for column in part.find_all(exp.Column)]
    group = pivot.args.get("group")
    kept = (
        {each.name.lower() for each in group.find_all(exp.Column)}
        if group
        else {*inputs} - {*turned}
    )
    new = exp.Tuple(expressions=[_column(name) for name in turned if name in inputs])
    columns = [_column(name) if name in kept else new.as_(name, quoted=True) for name in outputs]
    select = exp.select(*columns).from_(pivot.this)
    select.set("with_", pivot.args.get("with_"))
    return select


def _column(name: str) -> exp.Column:
    return exp.column(name, quoted=True)
