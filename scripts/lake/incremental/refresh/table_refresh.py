"""Brings a table up to date in place, by the cheapest method that its SQL allows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from lake.ducklake.connection import threads_and_memory
from lake.errors import LakeError
from lake.incremental.refresh.apply_diff import as_stored, patch, placed_rows, stores_exactly
from lake.incremental.refresh.changed_keys import ChangedKeys
from lake.incremental.refresh.context import Context
from lake.incremental.refresh.deltas import LARGEST_SHARE, TooManyChanges
from lake.incremental.refresh.empty_table import make_empty
from lake.incremental.refresh.key_choice import best_filter, usable_columns
from lake.incremental.refresh.key_set import Filter
from lake.incremental.refresh.narrowing import Narrower
from lake.incremental.refresh.row_cache import KnownRows
from lake.incremental.refresh.row_lookup import located, shares
from lake.incremental.refresh.split import Split
from lake.incremental.refresh.stored_input import stored_input
from lake.incremental.refresh.temp_tables import new_table
from lake.incremental.staleness.node_state import NodeState, Recipe
from lake.incremental.staleness.timeline import Level
from lake.incremental.step import Method, Step
from lake.sql.binder import NotUnderstood, only_if_understood
from lake.sql.parsing import Relation
from lake.sql.plan import Operator

_BYTES_PER_THREAD = 650_000_000
# Comparing a row takes about four times as long as writing it, and up to a second is worth it.
_COMPARISON_COST = 4
_ALWAYS_COMPARED = 1_000_000
# A small result of this many small tables' rows is computed in less time than finding keys takes.
_SMALL_INPUT = 10


@dataclass(frozen=True, kw_only=True)
class _KeyedStep(Step):
    changed: Filter
    old: str  # a select from memory of the table's `placed_rows` that pass `changed`
    new: str  # and one of the rows to put in their place


def choose(context: Context, state: NodeState) -> Step:
    """The cheapest way to update the table of a model whose inputs have other rows."""
    return _step(context, state, find_keys=True)


def predict(context: Context, state: NodeState) -> Step:
    """What `choose` gives if few rows have changed. It needs none of the model's parents built."""
    return _step(context, state, find_keys=False)


def run(context: Context, state: NodeState, step: Step) -> str:
    """Carries out a step from `choose`, and says how many rows it wrote, if it counted them."""
    con, table, sql = context.con, state.relation, state.recipe.sql
    assert table is not None
    if isinstance(step, _KeyedStep):
        outcome = patch(context, table, step.old, step.new, is_in_memory=True)
        if len(step.changed.expressions) == 1 and stores_exactly(context, table):
            # Its children and tests may want the same keys.
            [key] = step.changed.expressions
            columns = frozenset(context.columns(table))
            context.cache.known[table, key] = KnownRows(step.changed.keys, step.new, columns)
        return outcome
    if step.method == Method.COMPARED_ROWS:
        return patch(context, table, placed_rows(table), as_stored(context, table, sql))
    with spilling_early(context, declared_split(context, state.recipe)):
        make_empty(con, context.link.lake, table)
        con.execute(f"insert into {table.sql} by name from (\n{sql}\n)")
    context.wrote(table, Level.ROWS)
    return ""


def declared_split(context: Context, recipe: Recipe) -> Split | None:
    """The split that a model's `split_by` asks for. Refuses one that could give wrong rows."""
    if recipe.split_by is None:
        return None
    try:
        return context.splitter.split(recipe.sql, recipe.split_by)
    except NotUnderstood as reason:
        raise LakeError(
            f"{recipe.name} cannot be split by {recipe.split_by}: {reason}. "
            "Choose a key that every group, window and join uses, or remove split_by."
        ) from None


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


def _step(context: Context, state: NodeState, *, find_keys: bool) -> Step:
    table = state.relation
    assert table is not None
    if context.hides_row_places(table):
        return Step(Method.ALL_ROWS, "it has a column named filename, file_row_number or rowid")
    is_large = context.is_large([table]) or context.is_large(state.reads, _SMALL_INPUT)
    if not (is_large or state.recipe.split_by):
        return Step(Method.COMPARED_ROWS, "it is small")
    try:
        with only_if_understood():
            plan, changes = context.planner.plan(state.recipe.sql), ChangedKeys(context, state)
            usable = usable_columns(context, changes, plan, context.columns(table))
            if not find_keys:
                return Step(Method.CHANGED_KEYS)
            changed = best_filter(context, changes, table, plan, usable)
            return _keyed_step(context, changes, table, plan, changed)
    except NotUnderstood as reason:
        return Step(_whole_method(context, state, table, reason), str(reason))


def _keyed_step(
    context: Context, changes: ChangedKeys, table: Relation, plan: Operator, changed: Filter
) -> Step:
    stored = stored_input(context, changes, table, plan, changed)
    # With a stored input, most of the rows to replace need no join.
    share = LARGEST_SHARE * (2 if stored else 1) if context.is_large(plan.scans) else None
    old, new = _old_rows(context, table, changed, share), new_table()
    if old is None:
        key = ", ".join(name for each in changed.expressions for (name,) in each.columns)
        raise TooManyChanges(f"the changes touch many of its rows, by {key}")
    if stored:
        rows = stored.new_rows(context, changed, f"from {old}")
    else:
        rows = Narrower(context).rows(plan, [changed])
    context.con.execute(f"create temp table {new} as {as_stored(context, table, rows)}")
    return _KeyedStep(Method.CHANGED_KEYS, changed=changed, old=f"from {old}", new=f"from {new}")


def _old_rows(
    context: Context, table: Relation, changed: Filter, largest_share: float | None
) -> str | None:
    """A temporary table of the rows to replace. None if they are too many to be worth it."""
    name, (where, are_few) = new_table(), located(context, table, changed)
    rows, most = placed_rows(table, where), None
    if largest_share and not are_few:
        # The sample is quick, but it misses changes that spare the table's first rows.
        if shares(context, table, [changed])[0] > largest_share:
            return None
        most = int(context.size_hint(table) * largest_share) + 1
        rows += f" limit {most}"
    [(count,)] = context.con.execute(f"create temp table {name} as {rows}").fetchall()
    return None if count == most else name


def _whole_method(context: Context, state: NodeState, table: Relation, reason: Exception) -> Method:
    """Comparing keeps the table's children and tests incremental, so it is done if it is cheap."""
    rows, read = context.size_hint(table), max(map(context.size_hint, state.reads), default=0)
    if isinstance(reason, TooManyChanges):
        is_cheap = not context.is_large([table]) or rows * _COMPARISON_COST**2 <= read
    else:
        is_cheap = rows <= _ALWAYS_COMPARED or rows * _COMPARISON_COST <= read
    return Method.COMPARED_ROWS if is_cheap else Method.ALL_ROWS
