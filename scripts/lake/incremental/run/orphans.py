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
    orphans, changes = context.nodes.orphans, context.changes
    if not orphans:
        return False
    count, lake = len(orphans), context.link.lake
    # A sandbox's nodes commit with no kind. On prod, only another DuckLake client does.
    not_builds = {Kind.SQL, Kind.LOAD, Kind.DBT, *([None] if lake.is_prod else [])}
    by_hand = {each.id for each in snapshots(context.con, lake) if each.kind in not_builds}
    in_use = {*spared, *(read for state in context.nodes.states.values() for read in state.reads)}
    for relation, state in list(orphans.items()):
        if relation not in changes.existing or changes.created_in(relation) in by_hand:
            del orphans[relation]
        elif relation in changes.written or _is_named(relation, in_use):
            continue
        elif state.borrowed or state.materialized in _REPLACEABLE:
            kind = "view" if changes.was_view(relation) else "table"
            context.con.execute(f"drop {kind} {relation.sql}")
            del orphans[relation]
            log.info(f"Dropping the {kind} {relation.schema}.{relation.name}: no model builds it.")
    return len(orphans) != count


def _is_named(relation: Relation, names: Collection[Relation]) -> bool:
    """A name may leave out the database, or the schema too."""
    shorter = (relation._replace(database=""), Relation("", "", relation.name))
    return any(name in names for name in (relation, *shorter))
