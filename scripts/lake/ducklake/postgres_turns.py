"""Writers' turns on PostgreSQL.

The write lock is a row in the table `lake_turns`, which only the lake's writers may update. An
advisory lock alone would not do, since any role can take one, and an analyst could block a build.
The row names its holder's connection, and that connection's advisory lock shows that it is alive.
If the connection dies, the next writer takes the row, and the first one can no longer commit.
"""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psycopg

from lake.ducklake import credentials, postgres_schema
from lake.settings import Lake, Settings
from lake.sql.quoting import ident

_POLL_SECONDS = 0.2
_SESSION = """
    set statement_timeout = 0; set lock_timeout = 0; set idle_session_timeout = 0;
    set default_transaction_isolation = 'read committed';
    set tcp_keepalives_idle = 60; set tcp_keepalives_interval = 10; set tcp_keepalives_count = 6
"""  # With the keepalives, a machine that vanishes gives up its turn in two minutes.


@dataclass(frozen=True)
class HeldTurn:
    client: postgres_schema.Client
    lake: Lake
    holder: str  # the application_name of the connections that commit in this turn
    was_whole: bool  # whether the lake's creation had finished before this turn
    server_version: int

    def lake_exists(self) -> bool:
        return self.was_whole or bool(postgres_schema.tables(self.client, self.lake))

    def install_fence(self) -> None:
        if not self.was_whole:
            postgres_schema.install_fence(self.client, self.lake)

    def drop_catalog(self) -> None:
        postgres_schema.drop(self.client, self.lake)


@contextmanager
def take(
    settings: Settings, lake: Lake, names: Sequence[str], on_wait: Callable[[], None]
) -> Iterator[HeldTurn]:
    with credentials.postgres_client(settings) as client:
        key = secrets.randbits(31)
        [(pid, _)] = client.execute(f"select pg_backend_pid(), pg_advisory_lock({key})")
        client.execute(_SESSION)
        was_whole = postgres_schema.is_fenced(client, lake)
        if not was_whole:  # The lake is new, and only one writer may create it.
            names = ("load", "build")
        holder = f"{postgres_schema.HOLDER_PREFIX}{pid} {key}"
        # Only prod is sure to stay whole: a sandbox can be dropped while we wait.
        turn = HeldTurn(
            client, lake, holder, was_whole and lake.is_prod, client.info.server_version
        )
        if not _claim(turn, names):
            on_wait()
            while not _claim(turn, names):
                time.sleep(_POLL_SECONDS)
        try:
            yield turn
            turn.install_fence()  # A restore makes DuckLake's tables by itself.
        finally:
            with suppress(psycopg.Error):  # Closing would release it too, but a moment later.
                client.execute("select pg_advisory_unlock_all()")


def _claim(turn: HeldTurn, names: Sequence[str]) -> bool:
    """Takes the named turns in order, as far as they are free. True once it has them all."""
    client, table = turn.client, ident(turn.lake.metadata_schema, postgres_schema.TURNS)
    postgres_schema.prepare(client, turn.lake)  # Each time, since the holder may drop the sandbox.
    with suppress(psycopg.errors.UndefinedTable):
        dead = client.execute(f"""
            select distinct holder from {table} where holder is not null and holder not in (
                select concat('{postgres_schema.HOLDER_PREFIX}', pid, ' ', objid) from pg_locks
                where locktype = 'advisory' and granted
            )
        """).fetchall()
        for holder in dead:
            client.execute(f"update {table} set holder = null where holder = %s", holder)
        claim = f"""
            update {table} set holder = %(holder)s, taken_by = default, taken_at = default
            where turn = %(name)s and coalesce(holder = %(holder)s, true)
        """
        return all(
            client.execute(claim, {"holder": turn.holder, "name": name}).rowcount for name in names
        )
    return False
