"""Compares built marts with a full refresh."""

import json

from lake.ducklake.connection import open_lakes
from lake.incremental.staleness.node_state import load_states
from lake.incremental.step import Method


def differences_from_full_refresh(project, target="prod"):
    """Rows by which each table differs from its own compiled SQL, run whole.

    Each is checked against its parents as built, so if none differs, a full refresh would give
    the same tables.
    """
    settings = project.settings
    with open_lakes(settings, target) as con:
        con.execute(f"use {settings.lake_for(target).alias}")
        tables = [
            state
            for state in load_states(con, settings.lake_for(target)).values()
            if state.recipe.kind == "table"
        ]
        assert tables
        found = {}
        for state in tables:
            built, whole = f"from {state.relation.sql}", f"from (\n{state.recipe.sql}\n)"
            both_ways = f"({built} except all {whole}) union all ({whole} except all {built})"
            if rows := con.execute(both_ways).fetchall():
                found[state.recipe.name] = rows[:3]
        return found


def methods(project):
    """By model, the method with which prod's last run updated it in place."""
    results = project.value("select results from _lake.runs order by finished_at desc limit 1")
    return {
        result["node_id"].rpartition(".")[2]: method
        for result in json.loads(results)
        for method in (Method.CHANGED_KEYS, Method.COMPARED_ROWS, Method.ALL_ROWS)
        if result["message"].startswith(method)
    }
