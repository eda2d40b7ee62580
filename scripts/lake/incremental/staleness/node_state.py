"""`_lake.nodes`: what each dbt node last ran on. It commits with the data that it describes."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Literal

import duckdb

from lake.ducklake.connection import Connection
from lake.ducklake.identity import INTERNAL_SCHEMA
from lake.incremental.staleness.timeline import Mark
from lake.settings import Lake
from lake.sql.parsing import Relation
from lake.sql.quoting import literals


@dataclass(frozen=True)
class Recipe:
    """A node's compiled SQL, and what else it takes to run it again without dbt."""

    # "table" and "test" can be repeated. Any other kind is dbt's to run, or needs no running.
    kind: Literal["view", "table", "test", "other"]
    name: str
    sql: str = ""
    split_by: str | None = None
    built_in_test: str | None = None  # the name of one of dbt's own generic tests
    columns: Sequence[str] = ()  # its column, and for `relationships` the parent's
    parent: Sequence[str] | None = None  # for `relationships`, the parent relation
    only_warns: bool = False


@dataclass(frozen=True)
class NodeState:
    """A model, seed or snapshot that was built, or a test that passed or warned."""

    node_id: str
    code: str  # a hash of everything in the project that decides its SQL
    recipe: Recipe
    relation: Relation | None
    reads: tuple[Relation, ...]
    pure: bool  # whether the same code and inputs always give the same result
    warned: bool = False
    run: str = ""  # the last run to build it, or to find it up to date
    marks: dict[str, Mark] = field(default_factory=dict)  # by database, what that run read

    @property
    def view_sql(self) -> str | None:
        return self.recipe.sql if self.recipe.kind == "view" else None


def load_states(con: Connection, lake: Lake) -> dict[str, NodeState]:
    try:
        rows = con.execute(f"select node_id, state from {_table(lake)}").fetchall()
    except duckdb.CatalogException:
        return {}
    states = {}
    for node_id, text in rows:
        fields = json.loads(text)
        fields["recipe"] = Recipe(**fields["recipe"])
        fields["relation"] = fields["relation"] and Relation(*fields["relation"])
        fields["reads"] = tuple(Relation(*parts) for parts in fields["reads"])
        states[node_id] = NodeState(**fields)
    return states


def save_states(con: Connection, lake: Lake, states: Iterable[NodeState]) -> None:
    table = _table(lake)
    con.execute(f"create table if not exists {table} (node_id varchar, state varchar)")
    con.execute(f"delete from {table}")
    if rows := [f"({literals([state.node_id, json.dumps(asdict(state))])})" for state in states]:
        con.execute(f"insert into {table} values {', '.join(rows)}")


def _table(lake: Lake) -> str:
    return f"{lake.alias}.{INTERNAL_SCHEMA}.nodes"
