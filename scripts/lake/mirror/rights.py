"""Gives the team's logins on the mirror's server the rights that they have in the lake."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

from lake.mirror import state
from lake.mirror.table import MirrorTable
from lake.sql.quoting import ident, literal
from lake.team.logins import Logins
from lake.team.roles import ANALYST, DEPLOYER, FULL_READERS, ROLES


@dataclass
class Rights:
    """Only the team's roles are managed. A grant that a user made to another role is left."""

    logins: Logins

    def has_other_grants(self, table: MirrorTable) -> bool:
        return bool(self._grantees(table) - self._team)

    def apply(self, readers: Mapping[MirrorTable, Collection[str] | None]) -> None:
        """None stands for a table that no member may read any more."""
        if not self._team:
            return
        client, logins = self.logins.client, self.logins
        own = [MirrorTable(client, state.SCHEMA, name) for name in state.OWN_TABLES]
        # Every analyst may ask which snapshot the mirror holds, but not which tables.
        for table, names in {own[0]: [ANALYST], own[1]: [], **readers}.items():
            self._share_schema(table.schema)
            self._hand_to_deployers(table)
            wanted = set() if names is None else self._roles(names)
            present = self._grantees(table) & self._team
            for role in wanted - present - {logins.group(DEPLOYER)}:
                client.execute(f"grant select on {table.sql} to {ident(role)}")
            for role in present - wanted:
                client.execute(f"revoke all on {table.sql} from {ident(role)}")

    @cached_property
    def _team(self) -> set[str]:
        """The team's groups and logins, if this server has them."""
        if not self.logins.exists(self.logins.group(ANALYST)):
            return set()
        return {*map(self.logins.group, ROLES), *(each.login for each in self.logins.members())}

    def _roles(self, readers: Collection[str]) -> set[str]:
        groups = {*FULL_READERS, ANALYST} if ANALYST in readers else FULL_READERS
        named = {self.logins.login("") + name for name in readers}
        return {*map(self.logins.group, groups), *named & self._team}

    def _grantees(self, table: MirrorTable) -> set[str]:
        found = self.logins.client.execute(f"""
            select pg_get_userbyid(grantee) from pg_class, aclexplode(relacl)
            where oid = {table.oid} and grantee != relowner
        """)
        return {role for (role,) in found}

    def _share_schema(self, schema: str) -> None:
        logins = self.logins
        [(is_shared,)] = logins.client.execute(
            "select has_schema_privilege(%(analysts)s, %(schema)s, 'usage') "
            "and has_schema_privilege(%(deployers)s, %(schema)s, 'create')",
            {
                "analysts": logins.group(ANALYST),
                "deployers": logins.group(DEPLOYER),
                "schema": schema,
            },
        )
        if not is_shared:
            logins.client.execute(f"""
                grant usage on schema {ident(schema)} to {logins.groups(*ROLES)};
                grant create on schema {ident(schema)} to {logins.groups(DEPLOYER)}
            """)

    def _hand_to_deployers(self, table: MirrorTable) -> None:
        """Whoever made the table, every deployer must be able to update it."""
        client, deployers = self.logins.client, self.logins.group(DEPLOYER)
        if client.execute(f"""
            select from pg_class where oid = {table.oid}
                and pg_get_userbyid(relowner) != {literal(deployers)}
                and pg_has_role({literal(deployers)}, 'usage')
        """).rowcount:
            client.execute(f"alter table {table.sql} owner to {ident(deployers)}")
