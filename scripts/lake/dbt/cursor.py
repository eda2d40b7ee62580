"""The one connection that every dbt node shares, so that all of them are in our transaction."""

from typing import Any, Self

from lake.dbt.observer import Observer
from lake.dbt.reporting import as_dbt_errors
from lake.ducklake.connection import Connection
from lake.incremental.link import Link


class SharedCursor:
    """A link's connection, on which dbt, hooks and Python models cannot begin, commit or close."""

    def __init__(self, link: Link, observer: Observer) -> None:
        self._link, self._observer = link, observer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._link.con, name)

    def execute(self, sql: str, parameters: object = None) -> Connection:
        self._link.guard.listener = self._observer.saw_statement
        with as_dbt_errors(self._link.settings):
            return self._link.guard.execute(sql, parameters)

    def fetchall(self) -> list[Any]:
        rows = self._link.con.fetchall()
        self._observer.saw_rows(rows)
        return rows

    def cursor(self) -> Self:
        return self

    def _ignore(self) -> Self:
        return self

    begin = commit = rollback = close = _ignore
