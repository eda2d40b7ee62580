"""The one connection that every dbt node shares, so that all of them are in our transaction."""

import re
from typing import Any, Self

from duckdb import StatementType

from lake.connection import Connection

_MAY_END_TRANSACTION = re.compile(r"\b(abort|begin|commit|end|rollback|start)\b", re.IGNORECASE)


class SharedCursor:
    """A DuckDB connection on which dbt, hooks and Python models cannot begin, commit or close."""

    def __init__(self, con: Connection) -> None:
        self._con = con

    def __getattr__(self, name: str) -> Any:
        return getattr(self._con, name)

    def execute(self, sql: str, parameters: object = None) -> Connection:
        if _MAY_END_TRANSACTION.search(sql):
            statements = self._con.extract_statements(sql)
            wanted = [each for each in statements if each.type != StatementType.TRANSACTION]
            if len(wanted) < len(statements):
                for statement in wanted:
                    self._con.execute(statement, parameters)
                return self._con
        return self._con.execute(sql, parameters)

    def cursor(self) -> Self:
        return self

    def _ignore(self) -> Self:
        return self

    begin = commit = rollback = close = _ignore
