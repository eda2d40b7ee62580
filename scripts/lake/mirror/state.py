"""What the mirror records about itself, in its own schema `_lake_mirror`."""

from collections.abc import Iterable
from dataclasses import dataclass

from lake.ducklake.postgres_schema import Client
from lake.ducklake.snapshots import Snapshot
from lake.errors import LakeError

FORMAT_VERSION = 1
SCHEMA = "_lake_mirror"
OWN_TABLES = ("state", "tables")
# `relation` identifies the very table that was made, so a user's table of that name is not ours.
_DEFINITION = f"""
    create schema {SCHEMA};
    create table {SCHEMA}.state (
        format_version integer not null,
        lake text,
        snapshot_id bigint,
        snapshot_time timestamptz
    );
    insert into {SCHEMA}.state values ({FORMAT_VERSION});
    create table {SCHEMA}.tables (
        relation regclass not null,
        schema text not null,
        name text not null,
        is_filled boolean not null,
        checksum text
    )
"""


@dataclass
class MadeTable:
    """A table that the mirror made."""

    schema: str
    name: str
    is_filled: bool = False  # whether it holds the rows of the mirror's snapshot
    checksum: str | None = None  # of those rows, if they came from a view


@dataclass
class MirrorState:
    lake: str | None  # its id and data path
    snapshot: Snapshot | None  # None if the lake's history no longer has it
    tables: dict[tuple[str, str], MadeTable]


def lock(client: Client) -> None:
    """Waits for any other update, and keeps the next one out until this transaction ends."""
    if not client.execute("select from pg_namespace where nspname = %s", [SCHEMA]).rowcount:
        client.execute(_DEFINITION)
    [(version,)] = client.execute(f"select format_version from {SCHEMA}.state for update")
    if version > FORMAT_VERSION:
        raise LakeError("A newer release of datalake wrote the mirror. Upgrade datalake.")


def read(client: Client, kept: list[Snapshot]) -> MirrorState:
    [(lake, id_, time)] = client.execute(
        f"select lake, snapshot_id, snapshot_time from {SCHEMA}.state"
    )
    # After a restore, the lake gives the same numbers to other snapshots.
    snapshot = next((each for each in kept if (each.id, each.time) == (id_, time)), None)
    return MirrorState(lake, snapshot, made_tables(client))


def made_tables(client: Client) -> dict[tuple[str, str], MadeTable]:
    """Leaves out any that a user has dropped or renamed."""
    found = client.execute(f"""
        select schema, name, is_filled, checksum from {SCHEMA}.tables
        where relation = to_regclass(format('%I.%I', schema, name))
    """)
    return {row[:2]: MadeTable(*row) for row in found}


def write(client: Client, lake: str, snapshot: Snapshot, tables: Iterable[MadeTable]) -> None:
    client.execute(
        f"update {SCHEMA}.state set lake = %s, snapshot_id = %s, snapshot_time = %s",
        [lake, snapshot.id, snapshot.time],
    )
    client.execute(f"delete from {SCHEMA}.tables")
    client.cursor().executemany(
        f"""
        insert into {SCHEMA}.tables values (
            format('%%I.%%I', %(schema)s::text, %(name)s::text)::regclass,
            %(schema)s, %(name)s, %(is_filled)s, %(checksum)s
        )
        """,
        [vars(table) for table in tables],
    )
