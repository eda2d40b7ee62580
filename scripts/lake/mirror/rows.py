"""Sends rows to a table of the mirror: all of them, or the difference between two versions.

Old rows go by DELETE. After a TRUNCATE, a reader's open transaction would find the table empty.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lake.ducklake.connection import Connection
from lake.history.compare import count_rows, unmatched
from lake.mirror.columns import MirrorColumn
from lake.mirror.table import MirrorTable
from lake.sql.quoting import ident, literal

_CHUNK_BYTES = 1 << 20
_DIFFERING = "_lake_differing"
_GONE = "pg_temp.gone"


class OutOfStepError(Exception):
    """The mirror's table lacks a row that it should have, so somebody has changed it."""


@dataclass
class Sender:
    con: Connection
    table: MirrorTable
    columns: Sequence[MirrorColumn]
    folder: Path  # for the rows on their way

    def send_all(self, source: str, *, is_new: bool) -> int:
        """Replaces the table's rows, and returns how many it now has."""
        if not is_new:
            self.table.client.execute(f"delete from {self.table.sql}")
        query = f"select {', '.join(column.value for column in self.columns)} from {source}"
        return self._copy(query, f"{self.table.sql} ({self._names})", freeze=is_new)

    def send_difference(self, before: str, after: str) -> tuple[int, int]:
        """The table has the rows of `before`. Returns how many were inserted, and deleted."""
        # Columns are numbered from here on, so that no name of the user's can clash with ours.
        numbers = [f"c{n}" for n in range(len(self.columns))]
        values = ", ".join(f"{c.value} as {n}" for c, n in zip(self.columns, numbers, strict=True))
        before, after = (f"(select {values} from {side})" for side in (before, after))
        listed = ", ".join(numbers)
        self.con.execute(
            f"create or replace temp table {_DIFFERING} as {unmatched(before, after, listed)}"
        )
        deleted = self._delete_lost_rows()
        gained = f"(from {_DIFFERING} where _lake_surplus > 0)"
        if not count_rows(self.con, gained):
            return 0, deleted
        copies = f"select {listed} from (select *, unnest(range(_lake_surplus)) from {gained})"
        return self._copy(copies, f"{self.table.sql} ({self._names})"), deleted

    def _delete_lost_rows(self) -> int:
        """Finds them by the primary key, or else by all their values."""
        client, key = self.table.client, self.table.key()
        lost = f"(from {_DIFFERING} where _lake_surplus < 0)"
        sought = {
            f"c{n}": column
            for n, column in enumerate(self.columns)
            if column.name in key or not key
        }
        nulls = ", ".join(f"bool_or({number} is null)" for number in sought)
        [(expected, *has_nulls)] = self.con.execute(
            f"select -sum(_lake_surplus), {nulls} from {lost}"
        ).fetchall()
        if not expected:
            return 0
        definitions = ", ".join(f"{number} {column.type}" for number, column in sought.items())
        client.execute(f"create table {_GONE} ({definitions}, copies bigint)")
        self._copy(f"select {', '.join(sought)}, -_lake_surplus from {lost}", _GONE)
        matches = (
            _match(f"kept.{ident(column.name)}", f"gone.{number}", may_be_null)
            for (number, column), may_be_null in zip(sought.items(), has_nulls, strict=True)
        )
        client.execute(f"analyze {_GONE}")
        deleted = client.execute(f"""
            delete from {self.table.sql} where ctid = any(array(
                select place from (
                    select kept.ctid, gone.copies, row_number() over (partition by gone.ctid)
                    from {self.table.sql} as kept join {_GONE} on {" and ".join(matches)}
                ) as found (place, copies, number)
                where number <= copies
            ))
        """).rowcount
        client.execute(f"drop table {_GONE}")
        if deleted != expected:
            raise OutOfStepError
        return deleted

    @property
    def _names(self) -> str:
        return ", ".join(ident(column.name) for column in self.columns)

    def _copy(self, query: str, destination: str, *, freeze: bool = False) -> int:
        file = self.folder / "rows"
        self.con.execute(f"copy ({query}) to {literal(file)} (format postgres_binary)")
        cursor = self.table.client.cursor()
        statement = f"copy {destination} from stdin (format binary, freeze {freeze})"
        with file.open("rb") as stream, cursor.copy(statement) as copy:
            while chunk := stream.read(_CHUNK_BYTES):
                copy.write(chunk)
        file.unlink()
        return cursor.rowcount


def _match(left: str, right: str, may_be_null: bool) -> str:
    if not may_be_null:
        return f"{left} = {right}"
    # PostgreSQL cannot hash `is not distinct from`, and would compare every pair of rows.
    return f"quote_nullable({left}) = quote_nullable({right})"
