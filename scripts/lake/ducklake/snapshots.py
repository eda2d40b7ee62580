"""A lake's snapshots, and the one that a number or a time names."""

from dataclasses import dataclass
from datetime import UTC, datetime

from lake.ducklake.commit import Commit, Kind
from lake.ducklake.connection import Connection
from lake.errors import LakeError
from lake.settings import Lake

Moment = int | str | datetime
COMPACTIONS = frozenset({"merge_adjacent", "rewrite_delete"})
# DuckLake reads an old snapshot with today's statistics. After files have been rewritten, those
# can give a wrong result (duckdb/ducklake #1377).
DISTRUST_STATISTICS = "set disabled_optimizers = 'statistics_propagation'"


@dataclass(frozen=True)
class Snapshot:
    id: int
    time: datetime  # in UTC
    author: str | None
    commit: Commit
    changes: dict[str, list[str]]  # DuckLake's own list, such as {"tables_inserted_into": ["7"]}

    @property
    def kind(self) -> Kind | None:
        return self.commit.kind

    @property
    def is_hidden(self) -> bool:
        """DuckLake's empty first snapshot, and the work in progress of a distributed build."""
        return self.id == 0 or self.kind == Kind.STAGE

    @property
    def is_compaction(self) -> bool:
        return bool(self.changes) and self.changes.keys() <= COMPACTIONS

    def __str__(self) -> str:
        return f"{self.id}, of {self.time:%Y-%m-%d %H:%M:%S} UTC"


def snapshots(con: Connection, lake: Lake, *, alias: str | None = None) -> list[Snapshot]:
    """Every kept snapshot, oldest first. Give `alias` if the lake is attached under another."""
    found = con.execute(f"""
        select
            snapshot_id, snapshot_time::timestamp, author, commit_message, commit_extra_info,
            changes
        from {alias or lake.alias}.snapshots() order by snapshot_id
    """).fetchall()
    return [
        Snapshot(id_, time.replace(tzinfo=UTC), author, Commit.read(message, extra), changes or {})
        for id_, time, author, message, extra, changes in found
    ]


def resolve(kept: list[Snapshot], moment: Moment) -> Snapshot:
    """The snapshot with this number, or the one in force at this time (UTC unless it says)."""
    text = str(moment).strip()
    oldest, newest = kept[0], kept[-1]
    if text.isdecimal():
        number = int(text)
        if found := [snapshot for snapshot in kept if snapshot.id == number]:
            return found[0]
        if number > newest.id:
            raise LakeError(
                f"There is no snapshot {number}. The newest is {newest}; `lake history` lists them."
            )
        raise LakeError(f"Snapshot {number} has expired. The oldest one kept is {oldest}.")
    try:
        time = datetime.fromisoformat(text.removesuffix(" UTC"))
    except ValueError:
        raise LakeError(
            f'"{text}" is neither a snapshot nor a time. Give a number from `lake history`, '
            'or a time such as "2026-03-02 14:30" (UTC) or 2026-03-02T14:30+01:00.'
        ) from None
    time = time if time.tzinfo else time.replace(tzinfo=UTC)
    # History prints whole seconds, and a time copied from it should find that line's snapshot.
    limit = time if time.microsecond else time.replace(microsecond=999_999)
    if found := [snapshot for snapshot in kept if snapshot.time <= limit]:
        return found[-1]
    raise LakeError(f"The lake has no snapshot as old as {text}. The oldest one kept is {oldest}.")
