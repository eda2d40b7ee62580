"""A real lake whose models are plain SQL, built and refreshed in this process with no dbt."""

import uuid
from contextlib import contextmanager
from dataclasses import replace

import duckdb

from lake.ducklake import transactions
from lake.ducklake.commit import Commit, Kind
from lake.incremental.data_tests import shortcuts
from lake.incremental.link import Link
from lake.incremental.refresh import context as context_module
from lake.incremental.refresh import deltas, key_set, narrowing, row_lookup, table_refresh
from lake.incremental.refresh.context import Context
from lake.incremental.refresh.verify import differences
from lake.incremental.staleness.node_state import NodeState, Recipe
from lake.incremental.staleness.timeline import Level
from lake.sql.parsing import Relation, relations_read


def shrink_limits(monkeypatch, small=0, share=100):
    """Has tables of a few rows take the paths that large ones do."""
    monkeypatch.setattr(context_module, "SMALL_TABLE", small)
    monkeypatch.setattr(row_lookup, "_MOST_FETCHED", 12)
    monkeypatch.setattr(row_lookup, "_LOW_PLACE", 2)
    for module in (key_set, row_lookup):
        monkeypatch.setattr(module, "MOST_LISTED", 3)
    for module in (deltas, narrowing, table_refresh):
        monkeypatch.setattr(module, "LARGEST_SHARE", share)


class SmallLake:
    """Its tables and views are in the schema `s`."""

    def __init__(self, project):
        self.settings = project.settings
        self.link = Link(self.settings, self.settings.prod, writable=True)
        self.link.connect(duckdb.connect(config={"threads": 1}))
        self.con = self.link.con
        self.con.execute("use datalake; create schema s")
        self.order = []

    def edit(self, *statements):
        self.con.execute(f"begin; {'; '.join(statements)}; commit")

    def add(self, recipes):
        """Builds models, and records tests as passed."""
        with self.run() as context:
            for recipe in recipes:
                relation = None if recipe.kind == "test" else Relation("datalake", "s", recipe.name)
                if relation:
                    self.con.execute(f"create {recipe.kind} {relation.sql} as {recipe.sql}")
                    context.wrote(relation, Level.SHAPE)
                reads = tuple(relations_read(context.inspector.parse(recipe.sql)))
                state = NodeState(_id(recipe), "", recipe, relation, reads, pure=True)
                context.nodes.finished(replace(state, materialized=recipe.kind if relation else ""))
                self.order.append(_id(recipe))

    def refresh(self):
        """By name, the step of each table that was stale and the proof of each test."""
        done = {}
        with self.run() as context:
            for node_id in self.order:
                state, level = (
                    context.nodes.states[node_id],
                    context.nodes.staleness(node_id, "")[0],
                )
                assert level != Level.SHAPE
                if level and state.recipe.kind == "test":
                    done[state.recipe.name] = shortcuts.proof(context, state.recipe, state)
                elif level:
                    step = done[state.recipe.name] = table_refresh.choose(context, state)
                    table_refresh.run(context, state, step)
                if level and done[state.recipe.name]:
                    context.nodes.finished(state)
        return done

    def wrong_tables(self):
        """The SQL of each table that differs from it."""
        context = Context(self.link)
        return [
            (state.recipe.name, state.recipe.sql)
            for state in context.nodes.states.values()
            if state.recipe.kind == "table"
            and any(differences(context, state.relation, state.recipe.sql))
        ]

    @contextmanager
    def run(self):
        self.con.execute("begin")
        run = str(uuid.uuid4())
        yield (context := Context(self.link))
        context.nodes.save(run)
        commit = Commit(Kind.BUILD, "A build", {"invocation_id": run})
        transactions.commit(self.con, self.settings, self.settings.prod, commit)
        for (name,) in self.con.execute(
            "select table_name from duckdb_tables() where temporary"
        ).fetchall():
            self.con.execute(f"drop table temp.{name}")


def table(name, sql):
    return Recipe("table", name, sql)


def view(name, sql):
    return Recipe("view", name, sql)


def _id(recipe):
    return f"{'test' if recipe.kind == 'test' else 'model'}.{recipe.name}"
