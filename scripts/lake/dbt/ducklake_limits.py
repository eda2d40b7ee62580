"""Makes a model that works on a DuckDB file work on DuckLake, which can store less."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from lake.dbt.graph import relation_of
from lake.ducklake.connection import Connection
from lake.errors import LakeError
from lake.sql.parsing import Inspector, Unprintable
from lake.sql.quoting import ident


def storable(kind: str) -> str:
    """DuckLake stores HUGEINT, which sum() of integers returns, as a double."""
    return "decimal(38, 0)" if kind.endswith("HUGEINT") else kind


def keep_big_integers_exact(inspector: Inspector, node: Any) -> None:
    if node.config.get("sql_header") or node.config.pre_hook:
        return  # They may define what the query needs, and have not run yet.
    sql = node.compiled_code
    types = inspector.columns(f"(\n{sql}\n)")
    wide = {ident(name): kind for name, kind in types.items() if storable(kind) != kind}
    if casts := ", ".join(f"{name}::{storable(wide[name])} as {name}" for name in wide):
        node.compiled_code = f"select * replace ({casts}) from (\n{sql}\n)"


def view_sql(inspector: Inspector, sql: str) -> str:
    """DuckLake keeps a view as DuckDB prints it, and the double 1e0 would become a decimal."""
    tree = inspector.parse(sql)
    with suppress(Unprintable):
        return sql if tree is None or inspector.survives_printing(sql) else inspector.sql(tree)
    return sql


@contextmanager
def fitted_to_ducklake(con: Connection, node: Any) -> Iterator[None]:
    """Hides from dbt what DuckLake would refuse, and then checks the constraints by query."""
    config, checks = node.config, constraint_checks(node)
    before = (
        config.persist_docs,
        config.get("indexes"),
        node.columns,
        getattr(node, "constraints", 0),
    )
    if config.materialized == "view":  # DuckLake keeps no comment on a view's column.
        config.persist_docs = config.persist_docs | {"columns": False}
    if before[1]:
        config["indexes"] = []
    if checks and node.resource_type == "model":
        node.constraints = []
        node.columns = {
            name: replace(c, constraints=[k for k in c.constraints if k.type == "not_null"])
            for name, c in node.columns.items()
        }
    try:
        yield
    finally:
        config.persist_docs, node.columns = before[0], before[2]
        if before[1]:
            config["indexes"] = before[1]
        if node.resource_type == "model":
            node.constraints = before[3]
    for constraint, broken_rows in checks.items():
        if con.execute(f"{broken_rows} limit 1").fetchall():
            raise LakeError(f"{node.name} has rows that break its constraint {constraint}.")


def constraint_checks(node: Any) -> dict[str, str]:
    """For each constraint that DuckLake cannot enforce, a select of the rows that break it."""
    if node.config.materialized == "view":
        return {}
    table, checks = relation_of(node).sql, {}
    indexes = node.config.get("indexes") or []
    keys = [("unique", index["columns"]) for index in indexes if index.get("unique")]
    contract = node.config.get("contract")
    if node.resource_type == "model" and contract.enforced:
        declared = [(each, each.columns) for each in node.constraints]
        for column in node.columns.values():
            name = ident(column.name) if column.quote else column.name
            declared += [(each, [name]) for each in column.constraints if each.type != "not_null"]
        for constraint, columns in declared:
            kind = constraint.type.value
            if kind == "check":
                rule = constraint.expression
                checks[f"check ({rule})"] = f"from {table} where not ({rule})"
            elif kind == "foreign_key":
                checks[f"foreign key ({', '.join(columns)})"] = _dangling(
                    table, columns, constraint
                )
            elif kind != "custom":
                keys.append((kind, columns))
    for kind, columns in keys:
        listed, is_null = ", ".join(columns), " or ".join(f"{name} is null" for name in columns)
        repeats = "false" if kind == "not_null" else "count(*) > 1"
        fault = f"{repeats} and not ({is_null})" if kind == "unique" else f"{repeats} or {is_null}"
        name = f"{kind.replace('_', ' ')} ({listed})"
        checks[name] = f"select 1 from {table} group by {listed} having {fault}"
    return checks


def _dangling(table: str, columns: list[str], constraint: Any) -> str:
    parent, keys = constraint.to, ", ".join(constraint.to_columns)
    if not (parent and keys):  # The older form: `expression: schema.table (column)`.
        parent, _, keys = constraint.expression.rstrip(") ").partition("(")
    is_set = " and ".join(f"{name} is not null" for name in columns)
    own = f"select {', '.join(columns)} from {table} where {is_set}"
    return f"from ({own} except select {keys} from {parent})"
