"""Which of a lake's tables and views a build made, for the commands that do not build."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lake.ducklake.connection import Connection
from lake.records.tables import rows_of
from lake.settings import Lake
from lake.sql.parsing import Relation


@dataclass(frozen=True)
class Built:
    relation: Relation
    node_id: str
    materialized: str  # as dbt names it, with "seed" and "snapshot"; "" if it is not known
    in_project: bool  # False once no node builds it: the model is gone, disabled or has moved
    borrowed: bool  # in a sandbox: it is a view with the rows of prod's table or view
    reads: tuple[Relation, ...]
    prod_snapshot: int | None  # the last one that it was built from, or found up to date with


def built_relations(con: Connection, lake: Lake) -> list[Built]:
    """From `_lake.nodes`, whose stored form `lake.incremental.staleness.node_state` defines."""
    states = (json.loads(text) for (text,) in rows_of(con, lake, "nodes", "select state from {}"))
    return [
        Built(
            relation=Relation(*state["relation"]),
            node_id=state["node_id"],
            materialized=materialized(state),
            in_project=not state.get("orphan"),
            borrowed=state.get("borrowed", False),
            reads=tuple(Relation(*parts) for parts in state["reads"]),
            prod_snapshot=state["marks"].get("datalake", [None])[0],
        )
        for state in states
        if state["relation"]
    ]


def materialized(state: Mapping[str, Any]) -> str:
    """Release 0.1.0 did not store it, but a node's id or recipe tells in most cases."""
    known = (state["node_id"].partition(".")[0], state["recipe"]["kind"])
    guess = next((each for each in known if each in ("seed", "snapshot", "table", "view")), "")
    return str(state.get("materialized") or guess)
