"""Adds, lists and revokes members, on the catalog's server and on the mirror's."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from psycopg.errors import DependentObjectsStillExist

from lake.ducklake import credentials, postgres_schema
from lake.ducklake.catalogs import catalog_of
from lake.ducklake.connection import open_lakes
from lake.errors import LakeError, NoLakeError
from lake.settings import Settings, identifier, write_env_file
from lake.sql.quoting import ident
from lake.team import mirror_server, row_security, shared_tables
from lake.team.logins import Logins
from lake.team.roles import ANALYST, CI, DEPLOYER, DEVELOPER, ROLES, Member

_SHARED_SETTINGS = (
    *("LAKE_CATALOG", "LAKE_STORAGE", "LAKE_ENCRYPTED", "PGHOST", "PGPORT", "PGSSLMODE"),
    *("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_REGION", "AWS_DEFAULT_REGION"),
)


@dataclass
class _Databases:
    """A team has a catalog on PostgreSQL, a mirror, or both."""

    catalog: Logins | None
    mirror: Logins | None

    @property
    def all(self) -> list[Logins]:
        return [each for each in (self.catalog, self.mirror) if each]

    @property
    def servers(self) -> list[Logins]:
        """One for each server, since the databases of a server share its roles."""
        identity = "select extract(epoch from pg_postmaster_start_time())"
        distinct = {each.client.execute(identity).fetchone() for each in self.all}
        return self.all[: len(distinct)]

    @contextmanager
    def administering(self) -> Iterator[None]:
        with ExitStack() as stack:
            for server in self.servers:
                stack.enter_context(server.administering())
            yield

    def find(self, name: str) -> Member:
        if member := self.all[0].find(identifier(name)):
            return member
        raise LakeError(f'There is no member "{name}". See `lake team list`. Nothing was changed.')


def members(settings: Settings) -> list[Member]:
    with _connect(settings, only_first=True) as databases:
        return databases.all[0].members()


def find(settings: Settings, name: str) -> Member:
    with _connect(settings, only_first=True) as databases:
        return databases.find(name)


def readers_by_table(settings: Settings) -> dict[str, list[str]] | None:
    """Which analysts read each table or view. None if the team is too old to have such rights."""
    if not catalog_of(settings).is_server:
        with suppress(NoLakeError), open_lakes(settings) as con:
            return {str(t): t.readers for t in shared_tables.read(con, settings.prod) or []}
        return {}
    if not row_security.is_installed(settings):
        return None
    with credentials.postgres_client(settings) as client:
        return row_security.readers_by_table(client, settings.prod)


def add(settings: Settings, name: str, role: str) -> Member:
    """Writes the new member's settings, with a new password, to `env_file`."""
    if not any(char.isalnum() for char in name):
        raise LakeError("A member's name needs a letter or digit. Nothing was changed.")
    name = identifier(name)
    with _connect(settings) as databases:
        first, catalog = databases.all[0], databases.catalog
        member = Member(name, role, first.login(name))
        if not catalog and role != ANALYST:
            raise LakeError(
                f"With a {settings.catalog} catalog, the only members are the mirror's analysts. "
                "For other roles, set LAKE_CATALOG=postgres. Nothing was changed."
            )
        with databases.administering():
            if known := first.find(name):
                raise LakeError(
                    f"{name} is a member already ({known.role}). For a new password, use "
                    "`lake team reset`; for another role, `lake team revoke` first. "
                    "Nothing was changed."
                )
            for server in databases.servers:
                server.set_up()
                server.create(member)
            if catalog:
                _require_private_files(settings, databases, [member])
                _set_up_catalog(settings, catalog)
                _admit(settings, catalog, member)
        _open_mirror(databases)
        _issue_password(settings, databases, member)
    return member


def upgrade(settings: Settings) -> list[Member]:
    """Applies this release's rights and limits to every member, and returns the members."""
    with _connect(settings) as databases:
        team = databases.all[0].members()
        with databases.administering():
            for server in databases.servers:
                server.set_up()
            if databases.catalog:
                _require_private_files(settings, databases, team)
                _set_up_catalog(settings, databases.catalog)
        _open_mirror(databases)
    return team


def reset(settings: Settings, name: str) -> Member:
    """Gives a member a new password, and ends the sessions that the old one opened."""
    with _connect(settings) as databases:
        with databases.administering():
            member = databases.find(name)
            for server in databases.servers:
                if not server.find(member.name):  # The member is older than the mirror.
                    server.set_up()
                    server.create(member)
                server.client.execute(f"alter role {ident(member.login)} password null")
        _open_mirror(databases)
        _issue_password(settings, databases, member)
        for server in databases.servers:
            server.end_sessions(member)
    return member


def revoke(settings: Settings, name: str) -> Member:
    """Ends a member's sessions and removes their login. Their sandbox stays."""
    # A mirror that is down must not keep them in the lake.
    with _connect(settings, only_first=True) as databases:
        member = databases.find(name)
        databases.all[0].lock_out(member)
    try:
        with _connect(settings) as databases:
            _remove(settings, databases, member)
    except (LakeError, DependentObjectsStillExist) as error:
        raise LakeError(
            f"{member.name} can no longer log in to the lake, but is not removed yet. {error}\n"
            "If there is a mirror, LAKE_MIRROR must reach it. Then run the command again."
        ) from None
    env_file(settings, member).unlink(missing_ok=True)
    return member


def env_file(settings: Settings, member: Member) -> Path:
    return settings.home / "members" / f"{member.name}.env"


def is_encrypted(settings: Settings) -> bool:
    """Whether prod's files are encrypted, or will be once prod has been created."""
    with credentials.postgres_client(settings) as client:
        if not postgres_schema.tables(client, settings.prod):
            return settings.encrypted
        options = ident(settings.prod.metadata_schema, "ducklake_metadata")
        found = client.execute(f"select from {options} where key = 'encrypted' and value = 'true'")
        return bool(found.rowcount)


@contextmanager
def _connect(settings: Settings, *, only_first: bool = False) -> Iterator[_Databases]:
    """With `only_first`, the mirror is left alone if the catalog can say who the members are."""
    with ExitStack() as stack:
        catalog = mirror = None
        if catalog_of(settings).is_server:
            client = stack.enter_context(credentials.postgres_client(settings))
            catalog = Logins(client, client.info.dbname)
        if mirror_server.SETTING in settings.env and not (catalog and only_first):
            client = stack.enter_context(mirror_server.connect(settings))
            mirror = mirror_server.logins(settings, client)
        if not (catalog or mirror):
            raise LakeError(
                f"A {settings.catalog} catalog has no members. Set LAKE_CATALOG=postgres and the "
                "other settings of .env.example in .env, or LAKE_MIRROR for analysts alone."
            )
        yield _Databases(catalog, mirror)


def _require_private_files(settings: Settings, databases: _Databases, team: list[Member]) -> None:
    """Hiding a table's keys protects its files only if they are encrypted."""
    analysts = [member.name for member in team if member.role == ANALYST]
    if analysts and not databases.mirror and not is_encrypted(settings):
        raise LakeError(
            f"This lake's files are not encrypted, so an analyst ({', '.join(analysts)}) who can "
            "read one table's files could read them all. Set LAKE_MIRROR, and analysts will read "
            "only the mirror. Or use a lake made with LAKE_ENCRYPTED=true. Nothing was changed."
        )


def _set_up_catalog(settings: Settings, catalog: Logins) -> None:
    """Gives the groups their rights in the catalog's database. Repeating it changes nothing."""
    client, prod, deployers = catalog.client, settings.prod, catalog.group(DEPLOYER)
    postgres_schema.prepare(client, prod)
    client.execute(f"""
        grant connect, temporary on database {ident(catalog.database)} to {catalog.groups(*ROLES)};
        alter schema {ident(prod.metadata_schema)} owner to {ident(deployers)}
    """)
    postgres_schema.let_write(client, prod, deployers)
    postgres_schema.hand_over(client, prod, deployers)
    postgres_schema.let_manage_ci_sandboxes(client, catalog.group(CI))
    row_security.install(catalog, prod)


def _admit(settings: Settings, catalog: Logins, member: Member) -> None:
    client = catalog.client
    client.execute(f"""
        alter role {ident(member.login)} in database {ident(catalog.database)}
        set search_path = pg_catalog
    """)
    if member.role == DEVELOPER:
        sandbox = settings.lake_named(f"dev_{member.name}")
        postgres_schema.prepare(client, sandbox)
        postgres_schema.let_write(client, sandbox, member.login)
        postgres_schema.hand_over(client, sandbox, member.login)


def _remove(settings: Settings, databases: _Databases, member: Member) -> None:
    login = ident(member.login)
    servers = [server for server in databases.servers if server.find(member.name)]
    for server in servers[1:]:
        server.lock_out(member)
    if (catalog := databases.catalog) and member.role == DEVELOPER:
        # A new owner must be able to create in the schema.
        sandbox = settings.lake_named(f"dev_{member.name}")
        postgres_schema.let_write(catalog.client, sandbox, catalog.heir(member))
    for each in databases.all:
        if each.find(member.name):
            heir = ident(each.heir(member))
            each.client.execute(f"reassign owned by {login} to {heir}; drop owned by {login}")
    for server in reversed(servers):  # The first has the list, so a rerun still finds the member.
        server.client.execute(f"drop role {login}")


def _open_mirror(databases: _Databases) -> None:
    """Lets members connect to the mirror, and deployers fill it. The mirror grants each table."""
    if mirror := databases.mirror:
        database = ident(mirror.client.info.dbname)
        mirror.client.execute(f"""
            grant connect, temporary on database {database} to {mirror.groups(*ROLES)};
            grant create on database {database} to {mirror.groups(DEPLOYER)}
        """)


def _issue_password(settings: Settings, databases: _Databases, member: Member) -> None:
    password, values = secrets.token_hex(24), {}
    for server in databases.servers:
        server.set_password(member, password)
    if databases.catalog:
        values = {name: settings.env[name] for name in _SHARED_SETTINGS if name in settings.env}
        values |= {
            "LAKE_USER": member.name,
            "PGDATABASE": databases.catalog.database,
            "PGUSER": member.login,
            "PGPASSWORD": password,
        }
        if settings.prod.on_s3:
            values |= {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
        else:
            values["LAKE_STORAGE"] = settings.storage
    if databases.mirror:
        values[mirror_server.SETTING] = mirror_server.url_for(settings, member, password)
    write_env_file(env_file(settings, member), values)
