"""Remembers which tables have had rows erased, until a purge has finished the job.

The history says so too, but it expires, and the first step of a purge is to expire all of it. So
maintenance first copies what it needs to the catalog's option `lake_erasures`:
JSON with a `version`, and the fields that `_store` names.
"""

import json
import uuid
from dataclasses import dataclass, field

from lake.ducklake.commit import Kind
from lake.ducklake.connection import Connection
from lake.ducklake.metadata import read_option, write_option
from lake.ducklake.snapshots import snapshots
from lake.errors import check_version
from lake.history import log
from lake.settings import Lake

# A random token that each purge changes. A backup keeps no state that has another one.
LAST_PURGE = "lake_last_purge"
_OPTION = "lake_erasures"
_VERSION = 1
_BY_HAND = (Kind.ERASE, Kind.SQL, None)
_REMOVALS = ("tables_deleted_from", "inlined_delete", "tables_dropped")


@dataclass
class Deletions:
    """Since the last purge that succeeded. Tables are named `schema.table`, in lower case."""

    # The last snapshot in which a person, and not a load or a build, removed rows from each table.
    by_hand: dict[str, int] = field(default_factory=dict)
    # For each table, the first build after each of those snapshots that removed rows from it.
    by_builds: dict[str, list[int]] = field(default_factory=dict)
    undone: set[str] = field(default_factory=set)  # where a rollback has brought those rows back
    last_rollback: int = 0
    seen_to: int = 0  # the last snapshot that this accounts for


def read(con: Connection, lake: Lake) -> Deletions:
    """What is stored, brought up to date from the history."""
    found = _stored(con, lake)
    names = log.relation_names(con, lake)
    for snapshot in (each for each in snapshots(con, lake) if each.id > found.seen_to):
        ids = (id_ for change in _REMOVALS for id_ in snapshot.changes.get(change, []))
        tables = {name.lower() for id_ in ids if (name := log.name_at(names, id_, snapshot.id))}
        if snapshot.kind in _BY_HAND:
            for name in tables:
                found.by_hand[name] = found.seen_to = snapshot.id
            found.undone -= tables
        elif snapshot.kind == Kind.BUILD and found.by_hand:
            latest = max(found.last_rollback, *found.by_hand.values())
            for name in (each for each in tables if found.by_builds.get(each, [0])[-1] < latest):
                found.by_builds.setdefault(name, []).append(snapshot.id)
                found.seen_to = snapshot.id
        elif snapshot.kind == Kind.ROLLBACK and found.by_hand:
            goal = snapshot.commit.details["to_snapshot"]
            found.undone |= {name for name, at in found.by_hand.items() if at > goal}
            found.last_rollback = found.seen_to = snapshot.id
    return found


def remember(con: Connection, lake: Lake) -> None:
    """Call it before snapshots expire."""
    if (found := read(con, lake)) != _stored(con, lake):
        _store(con, lake, found)


def note_purge(con: Connection, lake: Lake) -> None:
    write_option(con, lake, LAST_PURGE, str(uuid.uuid4()))


def forget(con: Connection, lake: Lake, snapshot: int) -> None:
    """Call it once a purge has left nothing of the erased rows."""
    _store(con, lake, Deletions(seen_to=snapshot))


def _stored(con: Connection, lake: Lake) -> Deletions:
    if (text := read_option(con, lake.alias, _OPTION)) is None:
        return Deletions()
    stored = json.loads(text)
    check_version("The lake's record of erasures", stored["version"], _VERSION)
    return Deletions(
        by_hand=stored["deleted_by_hand"],
        by_builds=stored["deleted_by_builds"],
        undone=set(stored["undone"]),
        last_rollback=stored["last_rollback"],
        seen_to=stored["seen_to"],
    )


def _store(con: Connection, lake: Lake, found: Deletions) -> None:
    stored = {
        "version": _VERSION,
        "deleted_by_hand": found.by_hand,
        "deleted_by_builds": found.by_builds,
        "undone": sorted(found.undone),
        "last_rollback": found.last_rollback,
        "seen_to": found.seen_to,
    }
    write_option(con, lake, _OPTION, json.dumps(stored))
