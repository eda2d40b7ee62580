"""One table of the mirror: its columns, primary key and comments.

Each method first asks PostgreSQL what is there, and changes only what differs. Most changes to a
definition must wait for the table's readers, and a day's update should not.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from psycopg.errors import ProgramLimitExceeded, UniqueViolation

from lake.ducklake.postgres_schema import Client
from lake.errors import LakeError
from lake.mirror.columns import MirrorColumn
from lake.sql.quoting import ident, literal
from lake.team.logins import LONGEST_NAME

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class MirrorTable:
    client: Client
    schema: str
    name: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"

    @property
    def place(self) -> tuple[str, str]:
        return self.schema, self.name

    @property
    def sql(self) -> str:
        return ident(*self.place)

    @property
    def oid(self) -> str:
        """The SQL for its id in PostgreSQL's own tables."""
        return f"to_regclass({literal(self.sql)})"

    def create(self, columns: Sequence[MirrorColumn]) -> None:
        self._check_names(self.schema, self.name, *(column.name for column in columns))
        [(is_taken, has_schema)] = self.client.execute(f"""
            select {self.oid} is not null,
                to_regnamespace({literal(ident(self.schema))}) is not null
        """)
        if is_taken:
            raise LakeError(
                f"The mirror's database already has {self}, which the mirror did not make. Rename "
                "or drop it there, or give the model another alias."
            )
        if not has_schema:
            self.client.execute(f"create schema {ident(self.schema)}")
        definitions = ", ".join(f"{ident(column.name)} {column.type}" for column in columns)
        self.client.execute(f"create table {self.sql} ({definitions})")

    def drop(self) -> None:
        self.client.execute(f"drop table {self.sql}")

    def columns(self) -> list[tuple[str, str]]:
        """Each column's name and type."""
        return self.client.execute(f"""
            select attname, format_type(atttypid, atttypmod) from pg_attribute
            where attrelid = {self.oid} and attnum > 0 and not attisdropped order by attnum
        """).fetchall()

    def dependents(self, column: str | None = None) -> list[str]:
        """What users have built on it or on one of its columns: views, indexes, policies..."""
        on_column = "true" if column is None else f"attname = {literal(column)}"
        found = self.client.execute(f"""
            select distinct
                regexp_replace(pg_describe_object(classid, objid, 0), '^rule _RETURN on ', '')
            from pg_depend left join pg_attribute on (attrelid, attnum) = (refobjid, refobjsubid)
            where refclassid = 'pg_class'::regclass and refobjid = {self.oid} and deptype != 'i'
                and {on_column} and not exists (
                    select from pg_constraint where classid = 'pg_constraint'::regclass
                        and oid = objid and contype in ('p', 'n')
                )
            order by 1
        """)
        return [name for (name,) in found]

    def alter_columns(self, columns: Sequence[MirrorColumn]) -> None:
        """Drops and adds columns, which keeps whatever users have built on the others."""
        present, wanted = self.columns(), [(column.name, column.type) for column in columns]
        self._check_names(*(column.name for column in columns))
        for name, kind in present:
            if (name, kind) in wanted:
                continue
            if users := self.dependents(name):
                raise LakeError(
                    f"The model has lost or retyped the column {self}.{name}, and in the mirror "
                    f"{', '.join(users)} depends on it. Change or drop that first."
                )
            self.client.execute(f"alter table {self.sql} drop column {ident(name)}")
        for name, kind in wanted:
            if (name, kind) not in present:
                self.client.execute(f"alter table {self.sql} add column {ident(name)} {kind}")

    def key(self) -> list[str]:
        found = self.client.execute(f"""
            select attname
            from pg_constraint join pg_attribute on attrelid = conrelid and attnum = any(conkey)
            where conrelid = {self.oid} and contype = 'p' order by array_position(conkey, attnum)
        """)
        return [name for (name,) in found]

    def drop_key(self) -> None:
        changes = [
            f"drop constraint {ident(name)}"
            for (name,) in self.client.execute(
                f"select conname from pg_constraint where conrelid = {self.oid} and contype = 'p'"
            )
        ]
        required = self.client.execute(f"""
            select attname from pg_attribute
            where attrelid = {self.oid} and attnum > 0 and attnotnull and not attisdropped
        """)
        changes += [f"alter column {ident(name)} drop not null" for (name,) in required]
        for change in changes:
            self.client.execute(f"alter table {self.sql} {change}")

    def add_key(self, key: Sequence[str]) -> None:
        """Leaves the table without one if its rows do not allow it, as after an untested run."""
        columns = ", ".join(map(ident, key))
        cause = "it has NULLs, which a `unique` test allows"
        with_nulls = f"select from {self.sql} where not ({columns}) is not null limit 1"
        if not self.client.execute(with_nulls).rowcount:
            try:
                with self.client.transaction():
                    self.client.execute(f"alter table {self.sql} add primary key ({columns})")
                return
            except UniqueViolation:
                cause = "its values repeat"
            except ProgramLimitExceeded:
                cause = "a value is too long for an index"
        log.warning(f"In the mirror, {', '.join(key)} is not the primary key of {self}: {cause}.")

    def describe(self, description: str, columns: Mapping[str, str]) -> None:
        """`columns` has the descriptions by lower-case name."""
        found = self.client.execute(f"""
            select null, obj_description({self.oid}, 'pg_class')
            union all
            select attname, col_description(attrelid, attnum) from pg_attribute
            where attrelid = {self.oid} and attnum > 0 and not attisdropped
        """).fetchall()
        for name, comment in found:
            wanted = (description if name is None else columns.get(name.lower())) or None
            if wanted != comment:
                on = f"table {self.sql}" if name is None else f"column {self.sql}.{ident(name)}"
                self.client.execute(f"comment on {on} is {literal(wanted)}")

    def _check_names(self, *names: str) -> None:
        for name in names:
            if len(name.encode()) > LONGEST_NAME:
                raise LakeError(
                    f'{self} cannot be mirrored: PostgreSQL would cut the name "{name}" at '
                    f"{LONGEST_NAME} bytes. Shorten it, or give the model `grants: {{select: []}}`."
                )
