"""`_lake.nodes`: what each dbt node last ran on. It commits with the data that it describes."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass

import duckdb

from lake.building.queries import Relation
from lake.building.timeline import Mark
from lake.connection import Connection
from lake.identity import INTERNAL_SCHEMA
from lake.settings import Lake
from lake.sql import literals


@dataclass(frozen=True)
class NodeState:
    """A model, seed or snapshot that was built, or a test that passed."""

    node_id: str
    code: str  # a hash of everything in the project that decides its SQL
    relation: Relation | None
    view_sql: str | None
    reads: tuple[Relation, ...]
    pure: bool  # whether the same code and inputs always give the same result
    run: str  # the last dbt invocation to build it, or to find it up to date
    marks: dict[str, Mark]  # by database, the snapshot that this invocation read


def load_states(con: Connection, lake: Lake) -> dict[str, NodeState]:
    try:
        rows = con.execute(f"select node_id, state from {_table(lake)}").fetchall()
    except duckdb.CatalogException:
        return {}
    states = {}
    for node_id, text in rows:
        fields = json.loads(text)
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
