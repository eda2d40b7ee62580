"""What a lake holds at one snapshot, apart from the rows: schemas, tables, views and macros."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lake.ducklake import stages
from lake.ducklake.connection import Connection
from lake.ducklake.identity import INTERNAL_SCHEMA
from lake.ducklake.metadata import live_at, metadata
from lake.errors import LakeError
from lake.settings import Lake
from lake.sql.quoting import ident, literal

Name = tuple[str, str]  # schema, name


class Field(NamedTuple):
    """A column, or a member of a nested one, in DuckLake's own terms."""

    id: int
    name: str
    type: str
    is_nested: bool
    nullable: bool
    default: str | None


class StoredColumn(NamedTuple):
    name: str
    type: str
    nullable: bool
    default: str | None


@dataclass
class Relation:
    """A table, or a view if it has a `query`."""

    schema: str
    name: str
    id: int
    query: str | None = None
    aliases: str | None = None  # a view's quoted column names
    fields: list[Field] = field(default_factory=list)
    comments: dict[str | None, str] = field(default_factory=dict)  # by column; None is its own
    partitioned_by: list[str] = field(default_factory=list)
    sorted_by: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"

    @property
    def is_view(self) -> bool:
        return self.query is not None

    @property
    def is_internal(self) -> bool:
        return self.schema == INTERNAL_SCHEMA

    @property
    def definition(self) -> object:
        """What a rollback cannot change in place.

        That includes partitioning and sort order, since DuckLake 1.0 crashes on RESET PARTITIONED
        BY and INSERT in one transaction.
        """
        columns = [each[1:] for each in self.fields]
        return self.query, self.aliases, columns, self.partitioned_by, self.sorted_by

    @property
    def comments_and_layout(self) -> object:
        return self.comments, self.partitioned_by, self.sorted_by

    def sql(self, alias: str, snapshot: int | None = None) -> str:
        """What follows FROM to read it."""
        name = ident(alias, self.schema, self.name)
        return name if snapshot is None else f"{name} at (version => {snapshot})"


@dataclass
class Shape:
    schemas: set[str]
    relations: dict[Name, Relation]
    macros: dict[tuple[str, str, str], str]  # each definition, by schema, name and kind


def shape_at(con: Connection, lake: Lake, snapshot: int) -> Shape:
    """Leaves out `_lake.about`, which is the lake's identity, and staged work."""

    def read(columns: str, table: str, joined: str = "", order: str = "1") -> list[Any]:
        return con.execute(f"""
            select {columns} from {metadata(lake, table)} as main {joined}
            where {live_at("main", snapshot)}
            order by {order}
        """).fetchall()

    schemas = dict(read("schema_id, schema_name", "schema"))
    found = read("schema_id, table_name, table_id", "table")
    found += read("schema_id, view_name, view_id, sql, column_aliases", "view")
    by_id = {
        row[2]: Relation(schemas.get(row[0], ""), *row[1:])
        for row in found
        if not row[1].startswith(stages.PREFIX)
    }

    names = {}
    for table, id_, name, *rest in read(
        "table_id, column_id, column_name, column_type, parent_column is not null, "
        "nulls_allowed::boolean, nullif(default_value, 'NULL')",
        "column",
        order="column_order",
    ):
        if table in by_id:
            by_id[table].fields.append(Field(id_, name, *rest))
            names[table, id_] = name
    for id_, key, text in read("object_id, key, value", "tag"):
        if id_ in by_id and key == "comment" and text:
            by_id[id_].comments[None] = text
    for table, id_, key, text in read("table_id, column_id, key, value", "column_tag"):
        if (table, id_) in names and key == "comment" and text:
            by_id[table].comments[names[table, id_]] = text
    for table, id_, transform in read(
        "table_id, column_id, transform",
        "partition_info",
        f"join {metadata(lake, 'partition_column')} using (partition_id, table_id)",
        "partition_key_index",
    ):
        if (table, id_) in names:
            by_id[table].partitioned_by.append(_partition(transform, ident(names[table, id_])))
    for table, key in read(
        "table_id, concat_ws(' ', expression, sort_direction, replace(null_order, '_', ' '))",
        "sort_info",
        f"join {metadata(lake, 'sort_expression')} using (sort_id, table_id)",
        "sort_key_index",
    ):
        if table in by_id:
            by_id[table].sorted_by.append(key)

    relations = {(each.schema, each.name): each for each in by_id.values() if each.schema}
    relations.pop((INTERNAL_SCHEMA, "about"), None)
    macros = {
        (schemas[schema], name, kind): body
        for schema, name, id_ in read("schema_id, macro_name, macro_id", "macro")
        for kind, body in _macro(con, lake, id_).items()
        if schema in schemas
    }
    return Shape(set(schemas.values()), dict(sorted(relations.items())), macros)


def columns_of(con: Connection, source: str) -> list[StoredColumn]:
    return [
        StoredColumn(name, kind, null == "YES", None if default == "NULL" else default)
        for name, kind, null, _, default, _ in con.execute(f"describe from {source}").fetchall()
    ]


def is_named(full_name: str, wanted: str) -> bool:
    """Whether `wanted`, with or without its schema and database, names `schema.table`."""
    wanted = wanted.lower().removeprefix("datalake.").removeprefix("sandbox.")
    return wanted in (full_name.lower(), full_name.lower().partition(".")[2])


def check_names(known: Iterable[str], wanted: Iterable[str]) -> None:
    known = sorted(set(known))
    for name in wanted:
        if not any(is_named(each, name) for each in known):
            from difflib import get_close_matches

            close = get_close_matches(name, [*known, *(each.partition(".")[2] for each in known)])
            remedy = f"Did you mean {close[0]}?" if close else 'See: lake sql "show all tables"'
            raise LakeError(f'There is no table or view "{name}". {remedy}')


def _partition(transform: str, column: str) -> str:
    if transform == "identity":
        return column
    function, _, argument = transform.removesuffix(")").partition("(")
    return f"{function}({argument + ', ' if argument else ''}{column})"


def _macro(con: Connection, lake: Lake, macro_id: int) -> dict[str, str]:
    parameters = defaultdict(list)
    for overload, name, kind, default, default_kind in con.execute(f"""
        select impl_id, parameter_name, parameter_type, default_value, default_value_type
        from {metadata(lake, "macro_parameters")} where macro_id = {macro_id} order by column_id
    """).fetchall():
        text = ident(name) + ("" if kind == "unknown" else f" {_duckdb_type(kind)}")
        if default_kind != "unknown":
            text += f" := {literal(default)}::{_duckdb_type(default_kind)}"
        parameters[overload].append(text)
    overloads = defaultdict(list)
    for overload, body, kind in con.execute(f"""
        select impl_id, sql, type from {metadata(lake, "macro_impl")}
        where macro_id = {macro_id} order by impl_id
    """).fetchall():
        returns = "table " if kind == "table" else ""
        overloads[kind].append(f"({', '.join(parameters[overload])}) as {returns}{body}")
    return {kind: ", ".join(each) for kind, each in overloads.items()}


def _duckdb_type(ducklake_type: str) -> str:
    renamed = {"int8": "tinyint", "float32": "float", "float64": "double"}
    return renamed.get(ducklake_type, ducklake_type)
