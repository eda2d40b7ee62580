"""Brings a table up to date, or re-checks a test, by recomputing only the keys that changed."""

import itertools
from dataclasses import dataclass

from lake.building.queries import Relation
from lake.building.splitting import Split
from lake.building.tracker import Tracker
from lake.connection import Connection
from lake.errors import LakeError
from lake.sql import ident, literal

# Comparing this many rows costs less than dbt's drop and create, and keeps the table's history.
SMALL_TABLE = 50_000
# Past this share of a large table, rewriting it is quicker than patching it.
_LARGEST_PATCH = 0.25
# DuckLake prunes files and row groups by a short list of values, but not by a join.
_LISTED_KEYS = 100

_numbers = itertools.count()


@dataclass(frozen=True)
class Patch:
    added: int
    removed: int


class _Keys:
    """The keys to recompute. Making another replaces it."""

    def __init__(self, con: Connection, select: str) -> None:
        con.execute(f"""
            create or replace temp table _lake_keys as
            select key, count(*) as rows from ({select}) as changed(key) group by key
        """)
        [(self.changed_rows, count, self._has_null, self._type)] = con.execute("""
            select coalesce(sum(rows), 0), count(key), count(key) < count(*), any_value(typeof(key))
            from _lake_keys
        """).fetchall()
        self._listed: list[str] | None = None
        if count <= _LISTED_KEYS:
            found = con.execute("select key::varchar from _lake_keys where key is not null")
            self._listed = [key for (key,) in found.fetchall()]

    def include(self, column: str) -> str:
        """A condition that holds for rows whose `column` is one of the keys."""
        name = ident(column)
        if self._listed is None:
            condition = f"{name} in (select key from temp.main._lake_keys)"
        else:
            values = ", ".join(f"{literal(key)}::{self._type}" for key in self._listed)
            condition = f"{name} in ({values})" if values else "false"
        return f"({condition} or {name} is null)" if self._has_null else condition

    def cut(self, relation: Relation, column: str) -> str:
        return f"from {relation.sql} where {self.include(column)}"


def refresh(tracker: Tracker, node_id: str, sql: str, split: Split | None) -> Patch | None:
    """Makes a model's table equal to `sql`, or returns None if a rebuild is the better way."""
    con, table = tracker.con, tracker.states[node_id].relation
    assert table is not None
    size = tracker.size_hint(table)
    changed = split and tracker.changed_keys(node_id, split)
    if split and changed:
        keys = _Keys(con, changed)
        if keys.changed_rows > max(SMALL_TABLE, size * _LARGEST_PATCH):
            return None
        old = f"select rowid, * from {table.sql} where {keys.include(split.output)}"
        return _patch(tracker, table, old, split.render(keys.cut))
    if size > SMALL_TABLE or split:
        return None
    return _patch(tracker, table, f"select rowid, * from {table.sql}", sql)


def passes_on_changed_keys(tracker: Tracker, node_id: str, split: Split) -> bool:
    """Whether a test that passed before finds no row among the keys that changed since."""
    changed = tracker.changed_keys(node_id, split)
    if changed is None:
        return False
    narrowed = split.render(_Keys(tracker.con, changed).cut)
    return not tracker.con.execute(f"from ({narrowed}) limit 1").fetchall()


def _patch(tracker: Tracker, table: Relation, old: str, new: str) -> Patch | None:
    """Replaces the rows of `old` by those of `new`, touching only rows that differ."""
    con = tracker.con
    types = tracker.inspector.columns(table.sql)
    if "rowid" in map(str.lower, types):
        return None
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
        tracker.wrote(table, delta)
    return Patch(added, removed)
