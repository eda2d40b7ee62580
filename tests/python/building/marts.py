"""Compares built marts with a full refresh."""

from lake.ducklake.connection import open_lakes
from lake.incremental.staleness.node_state import load_states


def differences_from_full_refresh(project, target="prod"):
    """Rows by which each table differs from its own compiled SQL, run whole.

    Each is checked against its parents as built, so if none differs, a full refresh would give
    the same tables.
    """
    settings = project.settings
    with open_lakes(settings, target) as con:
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
