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
_LOST = f"(from {_DIFFERING} where _lake_surplus < 0)"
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
        client, key = self.table.client, self.table.key()
        [(expected,)] = self.con.execute(f"select -sum(_lake_surplus) from {_LOST}").fetchall()
        if not expected:
            return 0
        sought = {f"c{n}": c for n, c in enumerate(self.columns) if c.name in key or not key}
        definitions = ", ".join(f"{number} {column.type}" for number, column in sought.items())
        client.execute(f"create table {_GONE} ({definitions}, copies bigint)")
        self._copy(f"select {', '.join(sought)}, -_lake_surplus from {_LOST}", _GONE)
        names = {number: f"kept.{ident(column.name)}" for number, column in sought.items()}
        places = self._places_by_key(names) if key else self._places_by_values(names)
        delete = f"delete from {self.table.sql} where ctid = any(array({places}))"
        deleted = client.execute(delete).rowcount
        client.execute(f"drop table {_GONE}")
        if deleted != expected:
            raise OutOfStepError
        return deleted

    def _places_by_key(self, names: dict[str, str]) -> str:
        """Given a join, PostgreSQL would often scan the table rather than use its index."""
        match = " and ".join(f"{name} = gone.{number}" for number, name in names.items())
        return f"select (select ctid from {self.table.sql} as kept where {match}) from {_GONE}"

    def _places_by_values(self, names: dict[str, str]) -> str:
        """Without a key, rows may repeat, and only as many copies go as the lake has lost."""
        variety = ", ".join(f"if(bool_or({n} is null), 0, count(distinct {n}))" for n in names)
        [counts] = self.con.execute(f"select {variety} from {_LOST}").fetchall()
        count, best = max(zip(counts, names, strict=True))
        # The scan tests one column, and the few rows that pass are compared whole. They are
        # compared as text because PostgreSQL cannot hash `is not distinct from`.
        narrowed = f"where {names[best]} in (select {best} from {_GONE})" if count else ""
        theirs = ", ".join(f"gone.{number}" for number in names)
        self.table.client.execute(f"analyze {_GONE}")
        return f"""
            with candidates (place, content) as materialized (
                select ctid, row({", ".join(names.values())})::text
                from {self.table.sql} as kept {narrowed}
            )
            select place from (
                select place, copies, row_number() over (partition by gone.ctid) as number
                from candidates join {_GONE} on content = row({theirs})::text
            ) as found
            where number <= copies
        """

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
