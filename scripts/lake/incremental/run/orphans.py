"""Drops the tables and views that earlier builds made for models that are gone."""

import logging
from collections.abc import Collection

from lake.ducklake.commit import Kind
from lake.ducklake.snapshots import snapshots
from lake.incremental.refresh.context import Context
from lake.sql.parsing import Relation

# A build can make these again from the project's history. A snapshot's rows it cannot.
_REPLACEABLE = ("table", "view", "seed")

log = logging.getLogger(__name__)


def drop_orphans(context: Context, spared: Collection[Relation]) -> bool:
    """Call it in a whole build's transaction. Returns whether the record of orphans changed."""
    orphans = context.nodes.orphans
    count = len(orphans)
    for relation in droppable(context, spared):
        kind = "view" if context.changes.was_view(relation) else "table"
        context.con.execute(f"drop {kind} {relation.sql}")
        del orphans[relation]
        log.info(f"Dropping the {kind} {relation.schema}.{relation.name}: no model builds it.")
    return len(orphans) != count


def droppable(context: Context, spared: Collection[Relation]) -> list[Relation]:
    """It also forgets the orphans that someone has dropped, or replaced with a table of theirs."""
    orphans, changes, lake = context.nodes.orphans, context.changes, context.link.lake
    if not orphans:
        return []
    # A sandbox's nodes commit with no kind. On prod, only another DuckLake client does.
    not_builds = {Kind.SQL, Kind.LOAD, Kind.DBT, *([None] if lake.is_prod else [])}
    by_hand = {each.id for each in snapshots(context.con, lake) if each.kind in not_builds}
    for relation in list(orphans):
        if relation not in changes.existing or changes.created_in(relation) in by_hand:
            del orphans[relation]
    reads = (read for state in context.nodes.states.values() for read in state.reads)
    in_use = {*spared, *changes.written, *reads}
    return [
        relation
        for relation, state in orphans.items()
        if state.materialized in _REPLACEABLE and not _is_named(relation, in_use)
    ]


def _is_named(relation: Relation, names: Collection[Relation]) -> bool:
    """A name may leave out the database, or the schema too."""
    shorter = (relation._replace(database=""), Relation("", "", relation.name))
    return any(name in names for name in (relation, *shorter))
