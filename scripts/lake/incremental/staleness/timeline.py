"""What has happened to a lake's tables and views since an earlier snapshot."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from lake.ducklake.commit import Commit, Kind
from lake.ducklake.connection import Connection
from lake.ducklake.metadata import current_snapshot, live_at, metadata
from lake.settings import Lake
from lake.sql.parsing import Relation

# A snapshot's id and time. After a restore, the same id can name another snapshot.
Mark = tuple[int, str]

_ROW_CHANGES = {"inserted_into_table", "deleted_from_table", "inlined_insert", "inlined_delete"}
_REPACKING = {"compacted_table", "merge_adjacent", "rewrite_delete", "inline_flush"}
_CHANGE = re.compile(r"(\w+):(\d+)(?:,|$)")


class Level(IntEnum):
    NONE = 0
    ROWS = 1  # the same columns, other rows
    SHAPE = 2  # replaced, altered, or no longer known


@dataclass(frozen=True)
class RelationChange:
    level: Level
    feed: tuple[int, int] | None = None  # the snapshots whose change feed lists the rows
    places: Sequence[int] = ()  # the row numbers of the rows that went, if one load recorded them


@dataclass(frozen=True)
class _Snapshot:
    time: str
    invocation_id: str | None
    load_id: str | None
    places: Mapping[str, Sequence[int]]  # by table
    changes: dict[int, set[str]]


class Timeline:
    """A lake's history up to the snapshot that `con` reads."""

    def __init__(self, con: Connection, lake: Lake, oldest: int | None) -> None:
        self.head = head = current_snapshot(con, lake)
        self._con, self._lake = con, lake
        # Its own cursor, so that a long run does not hold a second transaction on the catalog.
        with con.cursor() as catalog:
            snapshots = catalog.execute(f"""
                select snapshot_id, snapshot_time::varchar, changes_made, commit_extra_info
                from {metadata(lake, "snapshot")}
                join {metadata(lake, "snapshot_changes")} using (snapshot_id)
                where snapshot_id between least({head if oldest is None else oldest}, {head})
                    and {head}
            """).fetchall()
            relations = catalog.execute(f"""
                select schema_name, table_name, table_id, objects.begin_snapshot, is_view
                from (
                    select table_id, table_name, schema_id, begin_snapshot, end_snapshot,
                        false as is_view
                    from {metadata(lake, "table")}
                    union all
                    select view_id, view_name, schema_id, begin_snapshot, end_snapshot, true
                    from {metadata(lake, "view")}
                ) as objects
                join {metadata(lake, "schema")} as schemas using (schema_id)
                where {live_at("objects", head)} and {live_at("schemas", head)}
            """).fetchall()
        self._snapshots = {number: _snapshot(*rest) for number, *rest in snapshots}
        self.relations: dict[Relation, tuple[int, int, bool]] = {
            Relation.of(lake.alias, schema, name): (object_id, created, is_view)
            for schema, name, object_id, created, is_view in relations
        }

    @property
    def mark(self) -> Mark:
        return self.head, self._snapshots[self.head].time

    def is_view(self, relation: Relation) -> bool:
        return self.relations[relation][2]

    def size_hint(self, table: Relation) -> int:
        return self._sizes.get(self.relations[table][0], 0)

    @cached_property
    def _sizes(self) -> dict[int, int]:
        """By table id. One query for all is much quicker than `count(*)` on each."""
        with self._con.cursor() as catalog:
            found = catalog.execute(f"""
                select data.table_id, sum(record_count - coalesce(delete_count, 0))
                from {metadata(self._lake, "data_file")} as data
                left join {metadata(self._lake, "delete_file")} as deletes
                    on deletes.data_file_id = data.data_file_id and {live_at("deletes", self.head)}
                where {live_at("data", self.head)} group by 1
            """)
            return dict(found.fetchall())

    def since(
        self, relation: Relation, mark: Mark, run: str, *, written_by_run: bool
    ) -> RelationChange:
        """How a relation changed after `run` read it at `mark`, apart from that run's writes."""
        start, time = mark
        if relation not in self.relations or start > self.head:
            return RelationChange(Level.SHAPE)
        later = {n: self._snapshots.get(n) for n in range(start + 1, self.head + 1)}
        first = self._snapshots.get(start)
        following = later.get(start + 1)
        # If the marked snapshot has expired, finding the run's own commit right after it also
        # shows that this is the history that the run read.
        anchored = first.time == time if first else following and following.invocation_id == run
        if not anchored:
            return RelationChange(Level.SHAPE)
        object_id, created, _ = self.relations[relation]
        edits, repacked = [], False
        for number, snapshot in later.items():
            if snapshot is None:
                return RelationChange(Level.SHAPE)
            if written_by_run and snapshot.invocation_id == run:
                continue
            kinds = snapshot.changes.get(object_id, set())
            if number == created or kinds - _ROW_CHANGES - _REPACKING:
                return RelationChange(Level.SHAPE)
            if kinds & _ROW_CHANGES:
                edits.append(number)
            repacked |= bool(edits and kinds & _REPACKING)
        if not edits:
            return RelationChange(Level.NONE)
        # The change feed needs the files of the snapshot before the first edit. After a compaction
        # it no longer reports exactly which rows changed.
        if edits[0] - 1 not in self._snapshots or repacked:
            return RelationChange(Level.ROWS)
        places = self._snapshots[edits[0]].places if len(edits) == 1 else {}
        name = f"{relation.schema}.{relation.name}"
        return RelationChange(Level.ROWS, (edits[0], edits[-1]), places.get(name, ()))

    def loads_into(self, table: Relation, after: int | None) -> set[str] | None:
        object_id, created, _ = self.relations[table]
        loads = set()
        for number in range(created if after is None else after + 1, self.head + 1):
            snapshot = self._snapshots.get(number)
            if snapshot is None:
                return None
            if number == created or snapshot.changes.get(object_id, set()) - _REPACKING:
                if snapshot.load_id is None:
                    return None
                loads.add(snapshot.load_id)
        return loads


def _by_object(changes_made: str | None) -> dict[int, set[str]]:
    changes: dict[int, set[str]] = {}
    for kind, object_id in _CHANGE.findall(changes_made or ""):
        changes.setdefault(int(object_id), set()).add(kind)
    return changes


def _snapshot(time: str, changes_made: str | None, extra_info: str | None) -> _Snapshot:
    commit = Commit.read(None, extra_info)
    build = commit.details if commit.kind == Kind.BUILD else {}
    load = commit.details if commit.kind == Kind.LOAD else {}
    return _Snapshot(
        time,
        invocation_id=build.get("invocation_id"),
        load_id=load.get("load_id"),
        places=load.get("places") or {},
        changes=_by_object(changes_made),
    )
