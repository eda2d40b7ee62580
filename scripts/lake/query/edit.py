"""Runs a user's own statements as one snapshot."""

from contextlib import ExitStack, suppress
from types import TracebackType
from typing import Any, Self

import duckdb
from duckdb import DuckDBPyRelation as Relation

from lake.ducklake import identity
from lake.ducklake.commit import Commit, Kind
from lake.ducklake.connection import Connection, attach, exists, no_lake
from lake.ducklake.guard import Guard, refuse
from lake.ducklake.metadata import current_snapshot
from lake.ducklake.transactions import transaction, writer
from lake.errors import LakeError
from lake.settings import Lake, Settings
from lake.sql.quoting import ident

_LARGEST_EXACT_DOUBLE = 2**53


def use(con: Connection, lake: Lake) -> None:
    """Makes plain names mean the lake's tables; in a sandbox, those of its own schema."""
    con.execute(f"use {lake.alias}")
    if not lake.is_prod:
        with suppress(duckdb.CatalogException):  # Nothing has been built there yet.
            con.execute(f"use {ident(lake.alias, lake.name)}")


def attach_existing(con: Connection, settings: Settings, lake: Lake) -> None:
    """Attaches a lake for writing, but does not create one."""
    if not exists(con, settings, lake):
        raise no_lake(lake)
    attach(con, settings, lake, writable=True)


class Edit:
    """A `with` block in the writer's turn. It is committed at the end, unless it raises."""

    snapshot: int | None = None  # set at the end, if anything changed

    def __init__(
        self, settings: Settings, lake: Lake, message: str | None, *, frames: bool = False
    ) -> None:
        """With `frames`, a query may name the caller's data frames."""
        self._settings, self._lake, self._frames = settings, lake, frames
        self._note = Commit(Kind.SQL, message or "Change by hand")
        self._guard: Guard | None = None

    def __enter__(self) -> Self:
        settings, lake = self._settings, self._lake
        with ExitStack() as stack:
            con = stack.enter_context(writer(settings, lake))
            if not lake.is_prod and exists(con, settings, settings.prod):
                attach(con, settings, settings.prod)
            for option in ("python_enable_replacements", "python_scan_all_frames"):
                con.execute(f"set {option} = {self._frames}")
            stack.push(self._note_snapshot)
            stack.enter_context(transaction(con, settings, lake, self._note))
            stack.push(self._check_result)
            if not lake.is_prod:
                con.execute(f"create schema if not exists {ident(lake.alias, lake.name)}")
            use(con, lake)
            self._guard = Guard(con)
            self._wide_before = self._wide_columns()
            self._stack = stack.pop_all()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        try:
            self._stack.__exit__(kind, error, trace)
        finally:
            self._guard = None

    @property
    def connection(self) -> Connection:
        """DuckDB's own connection. Statements sent straight to it skip the guard's checks."""
        return self._open().con

    def execute(self, sql: str, parameters: object = None) -> Connection:
        """Like DuckDB's `execute`."""
        return self._open().execute(sql, parameters)

    def sql(self, sql: str) -> Relation | None:
        """Like DuckDB's `sql`."""
        return self._open().sql(sql)

    def register(self, name: str, frame: Any) -> None:
        self.connection.register(name, frame)

    def _open(self) -> Guard:
        if self._guard is None:
            raise LakeError(
                "A writable connection works only inside its block, which commits at the end: "
                'with lake.connect(write=True, message="...") as con: con.execute("...")'
            )
        return self._guard

    def _check_result(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind:
            return
        con = self.connection
        self._start = current_snapshot(con, self._lake)
        if identity.read(con, self._lake.alias) is None:
            refuse(f"{identity.INTERNAL_SCHEMA}.about identifies the lake, and must stay.")
        for schema, table, column in self._wide_columns() - self._wide_before:
            too_wide = f"abs({ident(column)}) >= {_LARGEST_EXACT_DOUBLE}"
            name = ident(self._lake.alias, schema, table)
            if con.execute(f"select 1 from {name} where {too_wide} limit 1").fetchall():
                refuse(
                    f"{schema}.{table}.{column} is a HUGEINT, which DuckLake rounds when it is "
                    "this large. Cast it to bigint or decimal(38, 0)."
                )

    def _note_snapshot(self, kind: type[BaseException] | None, *_: object) -> None:
        if not kind and (end := current_snapshot(self.connection, self._lake)) != self._start:
            self.snapshot = end

    def _wide_columns(self) -> set[tuple[str, str, str]]:
        found = self.connection.execute(f"""
            select schema_name, table_name, column_name
            from duckdb_columns() semi join duckdb_tables() using (database_name, table_oid)
            where database_name = '{self._lake.alias}' and data_type like '%HUGEINT'
        """)
        return set(found.fetchall())
