"""Empties a table quickly."""

from lake.ducklake.connection import Connection
from lake.ducklake.metadata import current_snapshot
from lake.history.reshape import reshape
from lake.history.shapes import Shape, columns_of, shape_at
from lake.settings import Lake
from lake.sql.parsing import Relation


def make_empty(con: Connection, lake: Lake, table: Relation) -> None:
    """Makes the table anew, with the same columns, constraints, comments and partitions.

    DuckLake's `delete` and `truncate` visit every row, which takes about as long as writing it.
    """
    with con.cursor() as catalog:
        relations = shape_at(catalog, lake, current_snapshot(con, lake)).relations
    [name] = (name for name in relations if Relation.of(lake.alias, *name) == table)
    columns = columns_of(con, table.sql)
    con.execute(f"drop table {table.sql}")
    without, wanted = Shape(set(), {}, {}), Shape(set(), {name: relations[name]}, {})
    reshape(con, lake.alias, without, wanted, {name: columns})
