"""Brings a table up to date in place, recomputing only the keys that changed if it can."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from lake.ducklake.connection import threads_and_memory
from lake.errors import LakeError
from lake.incremental.refresh import view_rows
from lake.incremental.refresh.apply_diff import PLACED, as_stored, patch, placed_rows
from lake.incremental.refresh.changed_keys import changed_keys
from lake.incremental.refresh.context import SMALL_TABLE, Context
from lake.incremental.refresh.key_set import Keys
from lake.incremental.refresh.row_lookup import for_keys
from lake.incremental.refresh.split import Split
from lake.incremental.refresh.temp_tables import new_table
from lake.incremental.staleness.node_state import NodeState, Recipe
from lake.incremental.staleness.timeline import Level
from lake.incremental.step import Method, Step
from lake.sql.split_proof import NotSplittable

_BYTES_PER_THREAD = 650_000_000


@dataclass(frozen=True, kw_only=True)
class _KeyedStep(Step):
    split: Split
    keys: Keys
    old_rows: str  # a select of the table's `PLACED` rows for those keys


def declared_split(context: Context, recipe: Recipe) -> Split | None:
    """The split that a node's `split_by` asks for. Refuses one that could give wrong rows."""
    if recipe.split_by is None:
        return None
    try:
        return context.splitter.split(recipe.sql, [recipe.split_by], recipe.split_by)
    except NotSplittable as reason:
        raise LakeError(
            f"{recipe.name} cannot be split by {recipe.split_by}: {reason}. "
            "Choose a key that every group, window and join uses, or remove split_by."
        ) from None


def choose(context: Context, state: NodeState) -> Step:
    """The cheapest way to update the table of a model whose inputs have other rows."""
    table = state.relation
    assert table is not None
    split = declared_split(context, state.recipe)
    if context.hides_row_places(table):
        return Step(Method.ALL_ROWS, "it has a column named filename, file_row_number or rowid")
    if split and (found := _changed_rows(context, state, split)):
        keys, old_rows = found
        return _KeyedStep(Method.CHANGED_KEYS, split=split, keys=keys, old_rows=old_rows)
    reason = "its changed keys are too many, or not known" if split else "it has no split_by"
    is_small = max(map(context.size_hint, (table, *state.reads))) <= SMALL_TABLE
    return Step(Method.COMPARED_ROWS if is_small else Method.ALL_ROWS, reason)


def run(context: Context, state: NodeState, step: Step) -> str:
    """Carries out a step from `choose`, and says how many rows it wrote, if it counted them."""
    con, table, sql = context.con, state.relation, state.recipe.sql
    assert table is not None
    if isinstance(step, _KeyedStep):
        fresh, new = new_table(), for_keys(context, step.split, step.keys)
        con.execute(f"create temp table {fresh} as {as_stored(context, table, new)}")
        outcome = patch(context, table, step.old_rows, f"from {fresh}")
        context.cache.remember_rows(table, step.split.output.lower(), step.keys, fresh)
        return outcome
    if step.method == Method.COMPARED_ROWS:
        old = f"select {PLACED} from {table.sql}"
        return patch(context, table, old, as_stored(context, table, sql))
    with spilling_early(context, declared_split(context, state.recipe)):
        con.execute(f"delete from {table.sql}")
        con.execute(f"insert into {table.sql} by name from (\n{sql}\n)")
    context.wrote(table, Level.ROWS)
    return ""


@contextmanager
def spilling_early(context: Context, split: Split | None) -> Iterator[None]:
    """Caps memory while a large model is built whole, which costs it little time."""
    if split is None or "LAKE_MEMORY_LIMIT" in context.link.settings.env:
        yield
        return
    con = context.con
    threads, limit = threads_and_memory(con)
    # Settings belong to the database, and a second cursor works even if the transaction aborts.
    with con.cursor() as aside:
        aside.execute(f"set memory_limit = '{min(limit, max(threads, 2) * _BYTES_PER_THREAD)}B'")
        try:
            yield
        finally:
            aside.execute("reset memory_limit")


def _changed_rows(context: Context, state: NodeState, split: Split) -> tuple[Keys, str] | None:
    """The keys to recompute, and a select of their `PLACED` rows."""
    if found := view_rows.changed_rows(context, state, split):
        return found
    table, changed = state.relation, changed_keys(context, state, split)
    if table is None or changed is None:
        return None
    keys = Keys(context.con, changed)
    return keys, placed_rows(context, table, split.output, keys)
