"""`_lake.nodes`: what each dbt node last ran on. It commits with the data that it describes."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from lake.ducklake.connection import Connection
from lake.incremental.staleness.timeline import Mark
from lake.records.built import materialized
from lake.records.tables import rows_of, table_name
from lake.settings import Lake
from lake.sql.parsing import Relation
from lake.sql.quoting import literals

_STORED_VERSION = 1  # A record that names no version has this one.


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
    parent: Relation | None = None  # for `relationships`
    only_warns: bool = False
    tested: Relation | None = None  # for a built-in test that reads all of one table or view


@dataclass(frozen=True)
class NodeState:
    """A model, seed or snapshot that was built, or a test that passed or warned."""

    node_id: str
    code: str  # a hash of its compiled SQL and its config
    recipe: Recipe
    relation: Relation | None
    reads: tuple[Relation, ...]
    pure: bool  # whether the same code and inputs always give the same result
    warned: bool = False
    run: str = ""  # the last run to build it, or to find it up to date
    marks: dict[str, Mark] = field(default_factory=dict)  # by database, what that run read
    logic: str = ""  # like `code`, but the same in prod and in a sandbox
    materialized: str = ""  # as dbt names it, with "seed" and "snapshot"; "" if it is not known
    impurity: str = ""  # why it is not pure, such as "it has a hook"
    borrowed: bool = False  # in a sandbox: it has the rows of prod's table or view

    @property
    def view_sql(self) -> str | None:
        return self.recipe.sql if self.recipe.kind == "view" else None


def load_states(con: Connection, lake: Lake) -> dict[str, NodeState]:
    return load_with_orphans(con, lake)[0]


def load_with_orphans(con: Connection, lake: Lake) -> tuple[dict[str, NodeState], list[NodeState]]:
    """An orphan is the last state of a table or view that no node of the project builds now."""
    states, orphans = {}, []
    for (text,) in rows_of(con, lake, "nodes", "select state from {}"):
        stored = json.loads(text)
        # A node whose record is in a later release's form counts as never built.
        if stored.get("version", 1) > _STORED_VERSION:
            continue
        if stored.get("orphan"):
            orphans.append(_from_stored(stored))
        else:
            states[stored["node_id"]] = _from_stored(stored)
    return states, orphans


def save_states(
    con: Connection, lake: Lake, states: Iterable[NodeState], orphans: Iterable[NodeState]
) -> None:
    table = table_name(lake, "nodes")
    con.execute(f"create table if not exists {table} (node_id varchar, state varchar)")
    con.execute(f"delete from {table}")
    stored = [*map(_to_stored, states), *(_to_stored(each) | {"orphan": True} for each in orphans)]
    if rows := [f"({literals([each['node_id'], json.dumps(each)])})" for each in stored]:
        con.execute(f"insert into {table} values {', '.join(rows)}")


def _to_stored(state: NodeState) -> dict[str, Any]:
    """These keys are part of the lake's format. To change one, raise `_STORED_VERSION`.

    `lake.records.built` reads some of them too.
    """
    recipe = state.recipe
    return {
        "version": _STORED_VERSION,
        "node_id": state.node_id,
        "code": state.code,
        "recipe": {
            "kind": recipe.kind,
            "name": recipe.name,
            "sql": recipe.sql,
            "split_by": recipe.split_by,
            "built_in_test": recipe.built_in_test,
            "columns": recipe.columns,
            "parent": recipe.parent,
            "only_warns": recipe.only_warns,
            "tested": recipe.tested,
        },
        "relation": state.relation,
        "reads": state.reads,
        "pure": state.pure,
        "warned": state.warned,
        "run": state.run,
        "marks": state.marks,
        "logic": state.logic,
        "materialized": state.materialized,
        "impurity": state.impurity,
        "borrowed": state.borrowed,
    }


def _from_stored(stored: Mapping[str, Any]) -> NodeState:
    recipe = stored["recipe"]
    return NodeState(
        node_id=stored["node_id"],
        code=stored["code"],
        recipe=Recipe(
            kind=recipe["kind"],
            name=recipe["name"],
            sql=recipe["sql"],
            split_by=recipe["split_by"],
            built_in_test=recipe["built_in_test"],
            columns=recipe["columns"],
            parent=recipe["parent"] and Relation(*recipe["parent"]),
            only_warns=recipe["only_warns"],
            tested=Relation(*recipe["tested"]) if recipe.get("tested") else None,
        ),
        relation=stored["relation"] and Relation(*stored["relation"]),
        reads=tuple(Relation(*parts) for parts in stored["reads"]),
        pure=stored["pure"],
        warned=stored["warned"],
        run=stored["run"],
        marks={database: (mark[0], mark[1]) for database, mark in stored["marks"].items()},
        logic=stored.get("logic", ""),
        materialized=materialized(stored),
        impurity=stored.get("impurity", ""),
        borrowed=stored.get("borrowed", False),
    )
