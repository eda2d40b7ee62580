"""Brings a table up to date in place, recomputing only the keys that changed if it can."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

from lake.building.keys import Keys
from lake.building.proof import NotSplittable
from lake.building.queries import Relation
from lake.building.splitting import Split
from lake.building.state import NodeState, Recipe
from lake.building.timeline import Level
from lake.building.tracker import SMALL_TABLE, Tracker
from lake.connection import threads_and_memory
from lake.errors import LakeError
from lake.sql import ident

_BYTES_PER_THREAD = 650_000_000
_numbers = itertools.count()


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
    if "rowid" not in map(str.lower, tracker.inspector.columns(table.sql)):
        if split and (changed := tracker.changed_keys(state.node_id, split)):
            keys = Keys(con, changed)

            def having_keys(relation: Relation, column: str) -> str:
                if tracker.is_view(relation) or tracker.hides_row_places(relation):
                    return keys.cut(relation, column)
                return f"from {relation.sql} where {keys.locate(relation, column)}"

            old = f"select rowid, * {having_keys(table, split.output)}"
            return _patch(tracker, table, old, split.render(having_keys))
        if max(map(tracker.size_hint, (table, *state.reads))) <= SMALL_TABLE:
            return _patch(tracker, table, f"select rowid, * from {table.sql}", sql)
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


def _patch(tracker: Tracker, table: Relation, old: str, new: str) -> str:
    """Replaces the rows of `old` by those of `new`, touching only rows that differ."""
    con = tracker.con
    types = tracker.inspector.columns(table.sql)
    columns = ", ".join(map(ident, types))
    typed = ", ".join(f"{ident(name)}::{kind} as {ident(name)}" for name, kind in types.items())
    same_row = " and ".join(
        f"rows.{ident(name)} is not distinct from differing.{ident(name)}" for name in types
    )
    delta = f"temp.main._lake_delta_{next(_numbers)}"
    # A row is old if it has a rowid. Counting both kinds keeps repeated rows right.
    con.execute(f"""
        create temp table {delta} as
        with rows as materialized (
            {old} union all select null, {typed} from (\n{new}\n)
        ),
        differing as (
            select {columns} from rows group by all having count(rowid) * 2 != count(*)
        )
        select * rename (rowid as _old_row) from rows semi join differing on {same_row}
    """)
    [(removed, added, first, last)] = con.execute(f"""
        select count(_old_row), count(*) - count(_old_row), min(_old_row), max(_old_row)
        from {delta}
    """).fetchall()
    if removed:
        deleted = con.execute(f"""
            delete from {table.sql}
            where rowid between {first} and {last} and rowid in (select _old_row from {delta})
        """).fetchall()
        if deleted != [(removed,)]:
            raise LakeError(f"{table.name} has repeated row ids. Build it with --full-refresh.")
    if added:
        con.execute(f"insert into {table.sql} select {columns} from {delta} where _old_row is null")
    if added or removed:
        tracker.wrote(table, Level.ROWS, delta)
    return f"+{added} -{removed} rows"
