"""Runs a user's own statements as one snapshot, and refuses those known to damage a lake."""

import re
from contextlib import ExitStack, suppress
from itertools import pairwise
from types import TracebackType
from typing import Any, NoReturn, Self

import duckdb
from duckdb import DuckDBPyRelation as Relation
from duckdb import StatementType

from lake import identity
from lake.catalog import current_snapshot
from lake.connection import Connection, attach, exists
from lake.errors import LakeError
from lake.settings import Lake, Settings
from lake.sql import ident
from lake.writing import Commit, transaction, writer

_MAINTENANCE = re.compile(
    r"(ducklake_|force_)?(checkpoint|cleanup_old_files|delete_orphaned_files|expire_snapshots"
    r"|merge_adjacent_files|rewrite_data_files)"
)
_TOKEN = re.compile(r'"((?:[^"]|"")*)"|(\w+|.)', re.DOTALL)
_LARGEST_EXACT_DOUBLE = 2**53


def use(con: Connection, lake: Lake) -> None:
    """Makes plain names mean the lake's tables; in a sandbox, those of its own schema."""
    con.execute(f"use {lake.alias}")
    if not lake.is_prod:
        with suppress(duckdb.CatalogException):  # Nothing has been built there yet.
            con.execute(f"use {ident(lake.alias, lake.name)}")


class Change:
    """A `with` block in the writer's turn. It is committed at the end, unless it raises."""

    snapshot: int | None = None  # set at the end, if anything changed

    def __init__(self, settings: Settings, lake: Lake, message: str | None) -> None:
        self._settings, self._lake = settings, lake
        self._note = Commit("sql", message or "Change by hand")
        self._con: Connection | None = None
        self._altered: set[str] = set()

    def __enter__(self) -> Self:
        settings, lake = self._settings, self._lake
        with ExitStack() as stack:
            con = stack.enter_context(writer(settings, lake))
            if not lake.is_prod and exists(con, settings, settings.prod):
                attach(con, settings, settings.prod)
            con.execute("set python_scan_all_frames = true")  # The caller's data frames, by name.
            stack.push(self._note_snapshot)
            stack.enter_context(transaction(con, settings, lake, self._note))
            stack.push(self._check_result)
            if not lake.is_prod:
                con.execute(f"create schema if not exists {ident(lake.alias, lake.name)}")
            use(con, lake)
            self._con = con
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
            self._con = None

    @property
    def connection(self) -> Connection:
        """DuckDB's own connection. Statements sent straight to it skip this class's checks."""
        if self._con is None:
            raise LakeError(
                "A writable connection works only inside its block, which commits at the end: "
                'with lake.connect(write=True, message="...") as con: con.execute("...")'
            )
        return self._con

    def execute(self, sql: str, parameters: object = None) -> Connection:
        """Like DuckDB's `execute`."""
        if last := self._run_up_to_last(sql):
            self.connection.execute(last, parameters)
        return self.connection

    def sql(self, sql: str) -> Relation | None:
        """Like DuckDB's `sql`."""
        last = self._run_up_to_last(sql)
        return self.connection.sql(last) if last else None

    def register(self, name: str, frame: Any) -> None:
        self.connection.register(name, frame)

    def _run_up_to_last(self, sql: str) -> duckdb.Statement | None:
        statements = self.connection.extract_statements(sql)
        waiting = None
        for statement in filter(_is_work, statements):
            if waiting:
                self.connection.execute(waiting)
            self._check(waiting := statement)
        return waiting

    def _check(self, statement: duckdb.Statement) -> None:
        words = _words(statement.query)
        calls = [word for word, following in pairwise(words) if following == "("]
        if statement.type == StatementType.CALL:
            calls += words[:2]
        if found := next(filter(_MAINTENANCE.fullmatch, calls), None):
            _refuse(f"{found} can lose data when used directly. Use `lake maintain`.")
        if statement.type == StatementType.ALTER or words[:2] == ["explain", "analyze"]:
            pairs = list(pairwise(words))
            if ("set", "partitioned") in pairs and "bucket" in calls:
                self._check_is_empty(words[words.index("table") + 1 : words.index("set")])
            if ("rename", "to") not in pairs:
                self._altered.update(words)
            elif (table := words[pairs.index(("rename", "to")) - 1]) in self._altered:
                # duckdb/ducklake #1339
                _refuse(
                    f"DuckLake corrupts a lake when one transaction alters {table} and then "
                    "renames it. Put the RENAME first, or in a change of its own."
                )

    def _check_is_empty(self, words: list[str]) -> None:
        name = [word for word in words if word not in (".", "if", "exists")]
        with suppress(duckdb.CatalogException):  # The statement itself will say so.
            if self.connection.execute(f"select 1 from {ident(*name)} limit 1").fetchall():
                _refuse(
                    f"Once {name[-1]} is partitioned by bucket, DuckLake's filters would miss the "
                    "rows that it has now. Partition a new, empty table and copy the rows there."
                )

    def _check_result(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind:
            return
        con = self.connection
        self._start = current_snapshot(con, self._lake)
        if identity.read(con, self._lake.alias) is None:
            _refuse(f"{identity.INTERNAL_SCHEMA}.about identifies the lake, and must stay.")
        for schema, table, column in self._wide_columns() - self._wide_before:
            too_wide = f"abs({ident(column)}) >= {_LARGEST_EXACT_DOUBLE}"
            name = ident(self._lake.alias, schema, table)
            if con.execute(f"select 1 from {name} where {too_wide} limit 1").fetchall():
                _refuse(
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


def _is_work(statement: duckdb.Statement) -> bool:
    """False for BEGIN and COMMIT, which must not split the one transaction."""
    if statement.type != StatementType.TRANSACTION:
        return True
    if _words(statement.query)[:1] in (["rollback"], ["abort"]):
        _refuse("The statements include ROLLBACK, which would undo only some of them.")
    return False


def _words(sql: str) -> list[str]:
    """A statement's tokens in lower case, without comments, quotes or the contents of strings."""
    encoded = sql.encode()  # DuckDB counts positions in bytes.
    starts = [start for start, _ in duckdb.tokenize(sql)]
    matches = (_TOKEN.match(encoded[a:b].decode()) for a, b in pairwise([*starts, len(encoded)]))
    return [(match[1] or match[2] or "").lower() for match in matches if match]


def _refuse(reason: str) -> NoReturn:
    raise LakeError(f"{reason} Nothing was changed.")
