"""A catalog that is a schema in a PostgreSQL database. psycopg is imported on first use."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from typing import TYPE_CHECKING

from lake.ducklake import credentials
from lake.ducklake.catalogs import base
from lake.settings import Lake
from lake.sql.quoting import literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

    from lake.ducklake.postgres_schema import Client
    from lake.ducklake.postgres_turns import HeldTurn

_HAS_TRANSACTION_TIMEOUT = 170000  # the first version of the server that knows the setting
_held: ContextVar[tuple["HeldTurn", ...]] = ContextVar("held", default=())


def held_turn(lake: Lake) -> "HeldTurn | None":
    """This thread's turn on a lake."""
    return next((each for each in reversed(_held.get()) if each.lake == lake), None)


class PostgresCatalog(base.Catalog):
    kind = "postgres"
    extensions = ("postgres_scanner",)
    is_server = True

    def __str__(self) -> str:
        login = self.login()
        database = login.get("dbname") or login.get("user") or self.settings.user
        server = f"{login.get('host', 'localhost')}:{login.get('port', 5432)}"
        return f"schema {self.lake.metadata_schema} of the PostgreSQL database {server}/{database}"

    def login(self) -> dict[str, str]:
        return credentials.postgres_parameters(self.settings)

    def address(self, *, interactive: bool) -> tuple[str, dict[str, str]]:
        fields = {}
        if turn := held_turn(self.lake):
            fields["application_name"] = turn.holder
        if not interactive:
            # While DuckDB computes, the server sees an idle transaction, and might end it.
            limits = ["idle_in_transaction_session_timeout"]
            if any(each.server_version >= _HAS_TRANSACTION_TIMEOUT for each in _held.get()):
                limits.append("transaction_timeout")
            lifted = (f"-c {limit}=0" for limit in limits)
            fields["options"] = " ".join([os.environ.get("PGOPTIONS", ""), *lifted]).strip()
        path = " ".join(f"{name}={_for_libpq(value)}" for name, value in fields.items())
        return path, {
            "type": "postgres",
            "secret": "lake_catalog",
            # Otherwise DuckDB takes secrets from any table that is named duckdb_secrets.
            "secret_storage_table": "",
            # Otherwise it reads the definition of every sandbox's tables.
            "schema": self.lake.metadata_schema,
        }

    def exists(self, con: "Connection") -> bool:
        if turn := held_turn(self.lake):
            return turn.lake_exists()
        query = f"""
            select 1 from pg_catalog.pg_tables
            where schemaname = {literal(self.lake.metadata_schema)}
                and tablename = 'ducklake_metadata'
        """
        con.execute(
            "attach '' as lake_probe "
            "(type postgres, secret lake_catalog, secret_storage_table '', read_only)"
        )
        try:
            found = con.execute(f"from postgres_query(lake_probe, {literal(query)})")
            return bool(found.fetchall())
        finally:
            con.execute("detach lake_probe")

    def may_exist(self, con: "Connection") -> bool:
        return True  # Asking first would cost every reader one more connection.

    def check_login(self) -> None:
        self._client().close()

    @contextmanager
    def turn(self, turn: base.Turn, on_wait: Callable[[], None]) -> Iterator[None]:
        from lake.ducklake import postgres_turns

        names = ("load", "build") if turn == "all" else (turn,)
        with postgres_turns.take(self.settings, self.lake, names, on_wait) as taken:
            _held.set((*_held.get(), taken))
            try:
                yield
            finally:
                _held.set(tuple(each for each in _held.get() if each is not taken))

    def require_writer(self) -> None:
        from lake.ducklake import postgres_schema

        with self._client() as client:
            postgres_schema.require_writer(client, self.lake)

    def after_attach_to_write(self) -> None:
        if turn := held_turn(self.lake):  # Spark's executors write in their driver's turn.
            turn.install_fence()

    @property
    def name_in_marker(self) -> str:
        return f"postgres:{self.lake.metadata_schema}"

    def outlast_transactions(self) -> bool:
        from lake.ducklake import postgres_wiping

        with self._client() as client:
            return postgres_wiping.outlast_transactions(client, self.lake, base.PATIENCE)

    def wipe_free_space(self) -> bool:
        from lake.ducklake import postgres_schema, postgres_wiping

        with self._client() as client:
            tables = postgres_schema.columns_with_values(self.lake)
            return all(postgres_wiping.rewrite(client, each, base.PATIENCE) for each in tables)

    def wipe_other_copies(self) -> str | None:
        from lake.ducklake import postgres_schema, postgres_wiping

        with self._client() as client:
            columns = postgres_schema.columns_with_values(self.lake)
            return postgres_wiping.wipe_samples(client, columns, base.PATIENCE)

    def drop(self) -> None:
        turn = held_turn(self.lake)
        assert turn
        turn.drop_catalog()

    def sandboxes(self) -> dict[str, datetime | None]:
        from lake.ducklake import postgres_schema

        with self._client() as client:
            lakes = map(self.settings.lake_named, postgres_schema.sandbox_names(client))
            return {lake.name: postgres_schema.last_turn(client, lake) for lake in lakes}

    def _client(self) -> "Client":
        return credentials.postgres_client(self.settings)


def _for_libpq(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
