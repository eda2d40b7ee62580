"""Brings a table up to date in place, recomputing only the keys that changed if it can."""

from collections.abc import Iterator
from contextlib import contextmanager

from lake.ducklake.connection import threads_and_memory
from lake.errors import LakeError
from lake.incremental.refresh import view_rows
from lake.incremental.refresh.apply_diff import PLACED, as_stored, patch, placed_rows
from lake.incremental.refresh.changed_keys import changed_keys
from lake.incremental.refresh.key_set import Keys
from lake.incremental.refresh.row_cache import new_table
from lake.incremental.refresh.row_lookup import for_keys
from lake.incremental.refresh.split import Split
from lake.incremental.staleness.node_state import NodeState, Recipe
from lake.incremental.staleness.timeline import Level
from lake.incremental.staleness.tracker import SMALL_TABLE, Tracker
from lake.sql.split_proof import NotSplittable

_BYTES_PER_THREAD = 650_000_000


def declared_split(tracker: Tracker, recipe: Recipe) -> Split | None:
    """The split that a node's `split_by` asks for. Refuses one that could give wrong rows."""
    if recipe.split_by is None:
        return None
    try:
        return tracker.splitter.split(recipe.sql, [recipe.split_by], recipe.split_by)
    except NotSplittable as reason:
        raise LakeError(
            f"{recipe.name} cannot be split by {recipe.split_by}: {reason}. "
            "Choose a key that every group, window and join uses, or remove split_by."
        ) from None


def refresh(tracker: Tracker, state: NodeState) -> str:
    """Updates the table of a model whose inputs have other rows, and says what that took."""
    con, table, sql = tracker.con, state.relation, state.recipe.sql
    assert table is not None
    split = declared_split(tracker, state.recipe)
    if not tracker.hides_row_places(table):
        if split and (found := _changed_rows(tracker, state, split)):
            keys, old = found
            fresh, new = new_table(), as_stored(tracker, table, for_keys(tracker, split, keys))
            con.execute(f"create temp table {fresh} as {new}")
            outcome = patch(tracker, table, old, f"from {fresh}")
            tracker.scratch.known[table, split.output.lower()] = keys, fresh
            return outcome
        if max(map(tracker.size_hint, (table, *state.reads))) <= SMALL_TABLE:
            old = f"select {PLACED} from {table.sql}"
            return patch(tracker, table, old, as_stored(tracker, table, sql))
    with spilling_early(tracker, split):
        con.execute(f"delete from {table.sql}")
        con.execute(f"insert into {table.sql} by name from (\n{sql}\n)")
    tracker.wrote(table, Level.ROWS)
    return "all rows"


@contextmanager
def spilling_early(tracker: Tracker, split: Split | None) -> Iterator[None]:
    """Caps memory while a large model is built whole, which costs it little time."""
    if split is None or "LAKE_MEMORY_LIMIT" in tracker.link.settings.env:
        yield
        return
    con = tracker.con
    threads, limit = threads_and_memory(con)
    # Settings belong to the database, and a second cursor works even if the transaction aborts.
    with con.cursor() as aside:
        aside.execute(f"set memory_limit = '{min(limit, max(threads, 2) * _BYTES_PER_THREAD)}B'")
        try:
            yield
        finally:
            aside.execute("reset memory_limit")


def _changed_rows(tracker: Tracker, state: NodeState, split: Split) -> tuple[Keys, str] | None:
    """The keys to recompute, and a select of their `PLACED` rows."""
    if found := view_rows.changed_rows(tracker, state, split):
        return found
    table, changed = state.relation, changed_keys(tracker, state, split)
    if table is None or changed is None:
        return None
    keys = Keys(tracker.con, changed)
    return keys, placed_rows(tracker, table, split.output, keys)
