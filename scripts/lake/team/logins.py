"""A team's roles on one PostgreSQL server. They are the only record of who the members are.

A member logs in as `<database>_<name>`, and belongs to the group `<database>:<role>`.
"""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import psycopg
from psycopg.errors import (
    DeadlockDetected,
    DuplicateObject,
    InsufficientPrivilege,
    LockNotAvailable,
)

from lake.ducklake.postgres_schema import Client
from lake.errors import LakeError
from lake.sql.quoting import ident, literal
from lake.team.roles import ANALYST, CI, DEPLOYER, DEVELOPER, ROLES, Member

# This group owns what revoked members leave. An administrator must not own it: a function that a
# member wrote could then run with the administrator's rights.
NOBODY = "nobody"
LONGEST_NAME = 63  # bytes; PostgreSQL cuts any name there
_FEWEST_CONNECTIONS = 10
_SHARE_OF_CONNECTIONS = 0.2

log = logging.getLogger(__name__)


@dataclass
class Logins:
    client: Client
    database: str  # Its name starts the name of each role.

    def login(self, name: str) -> str:
        return f"{self.database}_{name}"

    def group(self, role: str) -> str:
        return f"{self.database}:{role}"

    def groups(self, *roles: str) -> str:
        """Their quoted names, for a GRANT."""
        return ", ".join(ident(self.group(role)) for role in roles)

    @cached_property
    def administrator(self) -> str:
        """Grants name the role: `to current_user` crashes Supabase (supabase/postgres #2348)."""
        [(name,)] = self.client.execute("select current_user")
        return str(name)

    def exists(self, role: str) -> bool:
        return bool(self.client.execute("select from pg_roles where rolname = %s", [role]).rowcount)

    def members(self) -> list[Member]:
        roles, prefix = {self.group(role): role for role in ROLES}, self.login("")
        found = self.client.execute(
            """
            select distinct login.rolname, pg_get_userbyid(roleid)
            from pg_auth_members join pg_roles as login on login.oid = member
            where pg_get_userbyid(roleid) = any(%s) and starts_with(login.rolname, %s)
                and not (login.rolsuper or login.rolcreaterole)
            order by 1
            """,
            [list(roles), prefix],
        )
        return [Member(login.removeprefix(prefix), roles[group], login) for login, group in found]

    def find(self, name: str) -> Member | None:
        return next((member for member in self.members() if member.name == name), None)

    @contextmanager
    def administering(self) -> Iterator[None]:
        """One transaction. Refuses a role that may not manage members."""
        [(may,)] = self.client.execute("""
            select rolsuper or (rolcreaterole and pg_has_role(datdba, 'usage'))
            from pg_roles, pg_database where rolname = current_user and datname = current_database()
        """)
        if not may:
            raise LakeError(
                f'The PostgreSQL role "{self.client.info.user}" may not manage members. Use the '
                f'role that owns the database "{self.client.info.dbname}", and give it CREATEROLE. '
                "Nothing was changed."
            )
        try:
            with self.client.transaction():
                # While this waits for one client's lock, it holds up every other client.
                self.client.execute("set local lock_timeout = '10s'")
                yield
        except (LockNotAvailable, DeadlockDetected):
            raise LakeError(
                "A build or a reader's open transaction is using the catalog. Run the command "
                "again when it has ended. Nothing was changed."
            ) from None
        except InsufficientPrivilege:
            if self._needs_admin_option and (roles := self._not_administered()):
                raise LakeError(
                    f'"{self.administrator}" lacks the ADMIN OPTION that PostgreSQL 16 and later '
                    "need to manage a role. Nothing was changed. Have a superuser run this once:\n"
                    f"grant {', '.join(map(ident, roles))} to {ident(self.administrator)} "
                    "with admin option;"
                ) from None
            raise

    def set_up(self) -> None:
        """Creates the groups, and applies the rules to every member. It can be repeated."""
        for group in map(self.group, (*ROLES, NOBODY)):
            _check_length(group)
            if not self.exists(group):
                self.client.execute(f"create role {ident(group)}")
            self._take_charge_of(group)
        for member in self.members():
            self._apply_rules(member)

    def create(self, member: Member) -> None:
        _check_length(member.login)
        login, group = ident(member.login), self.group(member.role)
        try:
            self.client.execute(f"create role {login} login in role {ident(group)}")
        except DuplicateObject:
            raise LakeError(
                f'This server has a role "{member.login}" that is not a member. '
                "Choose another name. Nothing was changed."
            ) from None
        if member.role in (DEPLOYER, CI):  # What one of them creates then belongs to them all.
            self.client.execute(f"alter role {login} set role = {literal(group)}")
        self._apply_rules(member)

    def set_password(self, member: Member, password: str) -> None:
        """Call it outside a transaction: some servers check a password only when it commits."""
        statement = f"alter role {ident(member.login)} login password "
        # If only the hash is sent, the server's log cannot hold the password.
        hashed = self.client.pgconn.encrypt_password(
            password.encode(), member.login.encode(), b"scram-sha-256"
        )
        try:
            self.client.execute(statement + literal(hashed.decode()))
        except psycopg.Error as error:
            if not re.search("plain ?text", str(error), re.IGNORECASE):
                raise
            log.info("This server refuses a hashed password, so it is sent the password itself.")
            try:
                self.client.execute(statement + literal(password))
            except psycopg.Error as second:  # Its text may quote the statement.
                raise LakeError(str(second).replace(password, "***")) from None

    def end_sessions(self, member: Member) -> None:
        self.client.execute(
            "select pg_terminate_backend(pid, 10000) from pg_stat_activity where usename = %s",
            [member.login],
        )

    def lock_out(self, member: Member) -> None:
        with self.administering():
            self.client.execute(f"alter role {ident(member.login)} nologin")
        self.end_sessions(member)

    def heir(self, member: Member) -> str:
        """The group that takes over what a revoked member owned."""
        return self.group(member.role if member.role in (DEPLOYER, CI) else NOBODY)

    @property
    def _needs_admin_option(self) -> bool:
        return self.client.info.server_version >= 160000

    def _apply_rules(self, member: Member) -> None:
        self._take_charge_of(member.login)
        if member.role not in (ANALYST, DEVELOPER):
            return
        # One person's notebooks must not use up the connections that a deploy needs.
        [(available, is_unlimited)] = self.client.execute(
            "select current_setting('max_connections')::int, rolconnlimit = -1 "
            "from pg_roles where rolname = %s",
            [member.login],
        )
        if is_unlimited:
            limit = max(_FEWEST_CONNECTIONS, int(available * _SHARE_OF_CONNECTIONS))
            self.client.execute(f"alter role {ident(member.login)} connection limit {limit}")

    def _take_charge_of(self, role: str) -> None:
        grant = f"grant {ident(role)} to {ident(self.administrator)}"
        if not self._needs_admin_option:
            # PostgreSQL 15 ignores the option, but needs it once the server has been upgraded.
            self.client.execute(f"{grant} with admin option")
        elif self.client.execute("select where not pg_has_role(%s, 'usage')", [role]).rowcount:
            self.client.execute(grant)  # Whoever creates a role has the option already.

    def _not_administered(self) -> list[str]:
        roles = [*map(self.group, (*ROLES, NOBODY)), *(each.login for each in self.members())]
        found = self.client.execute(
            "select rolname from pg_roles "
            "where rolname = any(%s) and not pg_has_role(oid, 'member with admin option')",
            [roles],
        )
        return sorted(name for (name,) in found)


def _check_length(name: str) -> None:
    if len(name.encode()) > LONGEST_NAME:
        raise LakeError(
            f'PostgreSQL would cut the role name "{name}" at {LONGEST_NAME} bytes. Use a shorter '
            "name for the member or the database. Nothing was changed."
        )
