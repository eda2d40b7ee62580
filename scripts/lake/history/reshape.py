"""Gives a lake the schemas, tables, views and macros of a `Shape`, in the open transaction.

Nothing is renamed: ALTER then RENAME in one transaction corrupts a lake (duckdb/ducklake #1339).
"""

import logging
from collections.abc import Mapping

import duckdb

from lake.ducklake.connection import Connection
from lake.ducklake.identity import INTERNAL_SCHEMA
from lake.history.shapes import Name, Relation, Shape, StoredColumn
from lake.sql.quoting import ident, literal

log = logging.getLogger(__name__)


def missing(now: Shape, wanted: Shape) -> list[Relation]:
    """The relations of `wanted` that `now` lacks, or defines differently."""
    return [
        relation
        for name, relation in wanted.relations.items()
        if name not in now.relations or now.relations[name].definition != relation.definition
    ]


def reshape(
    con: Connection,
    alias: str,
    now: Shape,
    wanted: Shape,
    columns: Mapping[Name, list[StoredColumn]],
) -> None:
    """The `missing` tables are made empty, with their `columns`. The others keep their rows."""
    for relation in missing(wanted, now):
        con.execute(f"drop {_kind(relation)} {relation.sql(alias)}")
    for (schema, name, kind), _ in now.macros.items() - wanted.macros.items():
        con.execute(f"drop macro {'table' if kind == 'table' else ''} {ident(alias, schema, name)}")
    for schema in sorted(now.schemas - wanted.schemas - {INTERNAL_SCHEMA, "main"}):
        con.execute(f"drop schema {ident(alias, schema)} cascade")  # It may have Spark's tables.
    for schema in sorted(wanted.schemas - now.schemas):
        con.execute(f"create schema if not exists {ident(alias, schema)}")

    new = missing(now, wanted)
    statements = {
        str(relation): _create(alias, relation, columns.get((relation.schema, relation.name), []))
        for relation in sorted(new, key=lambda relation: relation.is_view)
    } | {
        f"{schema}.{name}()": f"create macro {ident(alias, schema, name)}{_in_lake(body, alias)}"
        for (schema, name, _), body in wanted.macros.items() - now.macros.items()
    }
    failed = _create_in_any_order(con, statements)
    for relation in new:
        name = relation.sql(alias)
        if keys := ", ".join(relation.partitioned_by):
            con.execute(f"alter table {name} set partitioned by ({keys})")
        if keys := ", ".join(relation.sorted_by):
            con.execute(f"alter table {name} set sorted by ({keys})")
    for key, relation in wanted.relations.items():
        if str(relation) not in failed:
            _comment(con, alias, relation, {} if relation in new else now.relations[key].comments)


def checksum(con: Connection, source: str) -> tuple[int, int | None]:
    """The number of rows, and a sum over all their values that ignores their order."""
    query = f"select count(*), sum(hash(hash(*columns(*)))) from {source}"
    [(rows, total)] = con.execute(query).fetchall()
    return rows, total


def _create(alias: str, relation: Relation, columns: list[StoredColumn]) -> str:
    if relation.query is not None:
        names = f"({relation.aliases})" if relation.aliases else ""
        return f"create view {relation.sql(alias)} {names} as {_in_lake(relation.query, alias)}"
    definitions = (
        f"{ident(column.name)} {column.type}"
        + ("" if column.nullable else " not null")
        + ("" if column.default is None else f" default {column.default}")
        for column in columns
    )
    return f"create table {relation.sql(alias)} ({', '.join(definitions)})"


def _create_in_any_order(con: Connection, statements: dict[str, str]) -> set[str]:
    """A view can be made only after what it reads. Returns the names of those that never could."""
    while True:
        errors = {}
        for name, statement in statements.items():
            try:
                con.execute(statement)
            except (duckdb.CatalogException, duckdb.BinderException) as error:
                if statement.startswith("create table"):
                    raise
                errors[name] = str(error).partition("\n")[0]
        if len(errors) == len(statements):
            for name, cause in errors.items():
                log.warning(f"Left out {name}, whose definition does not work. {cause}")
            return set(errors)
        statements = {name: statements[name] for name in errors}


def _comment(con: Connection, alias: str, wanted: Relation, now: Mapping[str | None, str]) -> None:
    name = wanted.sql(alias)
    for column in now.keys() | wanted.comments.keys():
        if now.get(column) != (text := wanted.comments.get(column)):
            on = f"{_kind(wanted)} {name}" if column is None else f"column {name}.{ident(column)}"
            con.execute(f"comment on {on} is {literal(text)}")


def _kind(relation: Relation) -> str:
    return "view" if relation.is_view else "table"


def _in_lake(sql: str, alias: str) -> str:
    return sql.replace("{DUCKLAKE_CATALOG}", alias)
