"""Adds, lists and revokes members. PostgreSQL's own roles are the only record of them.

A member logs in as `<database>_<name>`, and belongs to the group `<database>:<role>`.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from psycopg.errors import DuplicateObject

from lake.ducklake import credentials, postgres_schema
from lake.ducklake.postgres_schema import Client
from lake.errors import LakeError
from lake.settings import Settings, identifier, write_env_file
from lake.sql.quoting import ident, literal
from lake.team.roles import CI, DEPLOYER, DEVELOPER, ROLES, Member

# It owns what revoked developers leave. An administrator must not, since a function that one of
# them wrote could then run with an administrator's rights.
_NOBODY = "nobody"
_LONGEST_NAME = 63
_SHARED_SETTINGS = (
    *("LAKE_CATALOG", "LAKE_STORAGE", "LAKE_ENCRYPTED", "PGHOST", "PGPORT", "PGSSLMODE"),
    *("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_REGION", "AWS_DEFAULT_REGION"),
)


def members(settings: Settings) -> list[Member]:
    with _connect(settings) as client:
        return _members(client)


def find(settings: Settings, name: str) -> Member:
    with _connect(settings) as client:
        return _find(client, name)


def add(settings: Settings, name: str, role: str) -> Member:
    """Their settings, with a new password, are written to `env_file`."""
    if not any(char.isalnum() for char in name):
        raise LakeError("A member's name needs a letter or digit. Nothing was changed.")
    with _administering(settings) as client:
        name = identifier(name)
        member = Member(name, role, _fitting(f"{client.info.dbname}_{name}"))
        if known := next((each for each in _members(client) if each.name == name), None):
            raise LakeError(
                f"{name} is a member already ({known.role}). For a new password, use `lake team "
                "reset`; for another role, `lake team revoke` first. Nothing was changed."
            )
        _set_up(client, settings)
        login, group = ident(member.login), _group(client, role)
        try:
            client.execute(f"create role {login} login in role {ident(group)}")
        except DuplicateObject:
            raise LakeError(
                f'This server has a role "{member.login}" that is not a member. '
                "Choose another name. Nothing was changed."
            ) from None
        client.execute(f"""
            grant {login} to current_user;
            alter role {login} set search_path = pg_catalog
        """)
        if role in (DEPLOYER, CI):  # What one of them creates then belongs to them all.
            client.execute(f"alter role {login} set role = {literal(group)}")
        if role == DEVELOPER:
            sandbox = settings.lake_named(f"dev_{name}")
            postgres_schema.prepare(client, sandbox)
            postgres_schema.let_write(client, sandbox, member.login)
            postgres_schema.hand_over(client, sandbox, member.login)
        _issue_password(client, settings, member)
    return member


def reset(settings: Settings, name: str) -> Member:
    """Gives a member a new password, and ends the sessions that the old one opened."""
    with _administering(settings) as client:
        member = _find(client, name)
        _issue_password(client, settings, member)
    with _connect(settings) as client:
        _end_sessions(client, member)
    return member


def revoke(settings: Settings, name: str) -> Member:
    """Ends a member's sessions and removes their login. Their sandbox stays."""
    with _administering(settings) as client:
        member = _find(client, name)
        login = ident(member.login)
        client.execute(f"alter role {login} nologin")
    with _administering(settings) as client:
        _end_sessions(client, member)
        heir = _group(client, member.role if member.role in (DEPLOYER, CI) else _NOBODY)
        # A new owner must be able to create in the schema.
        sandbox = settings.lake_named(f"dev_{member.name}")
        if member.role == DEVELOPER:
            postgres_schema.let_write(client, sandbox, heir)
        client.execute(f"""
            reassign owned by {login} to {ident(heir)};
            drop owned by {login};
            drop role {login}
        """)
    env_file(settings, member).unlink(missing_ok=True)
    return member


def env_file(settings: Settings, member: Member) -> Path:
    return settings.home / "members" / f"{member.name}.env"


def _connect(settings: Settings) -> Client:
    if settings.catalog != "postgres":
        raise LakeError(
            f"A {settings.catalog} catalog has no members. Set LAKE_CATALOG=postgres and the other "
            "settings of .env.example in .env."
        )
    return credentials.postgres_client(settings)


@contextmanager
def _administering(settings: Settings) -> Iterator[Client]:
    """One transaction, as a role that may manage members."""
    with _connect(settings) as client, client.transaction():
        [(may,)] = client.execute("""
            select rolsuper or (rolcreaterole and pg_has_role(datdba, 'usage'))
            from pg_roles, pg_database where rolname = current_user and datname = current_database()
        """)
        if not may:
            raise LakeError(
                f'The PostgreSQL role "{client.info.user}" may not manage members. Use the role '
                "that owns the database, and give it CREATEROLE. Nothing was changed."
            )
        yield client


def _members(client: Client) -> list[Member]:
    roles = {_group(client, role): role for role in ROLES}
    prefix = f"{client.info.dbname}_"
    found = client.execute(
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


def _find(client: Client, name: str) -> Member:
    for member in _members(client):
        if member.name == identifier(name):
            return member
    raise LakeError(f'There is no member "{name}". See `lake team list`. Nothing was changed.')


def _group(client: Client, role: str) -> str:
    return _fitting(f"{client.info.dbname}:{role}")


def _fitting(name: str) -> str:
    if len(name.encode()) > _LONGEST_NAME:
        raise LakeError(
            f'PostgreSQL would cut the role name "{name}" at {_LONGEST_NAME} bytes. Use a shorter '
            "name for the member or the database. Nothing was changed."
        )
    return name


def _set_up(client: Client, settings: Settings) -> None:
    """Creates the groups and their rights. Repeating it changes nothing."""
    for name in (_group(client, role) for role in (*ROLES, _NOBODY)):
        if not client.execute("select from pg_roles where rolname = %s", [name]).rowcount:
            client.execute(f"create role {ident(name)}")
        client.execute(f"grant {ident(name)} to current_user")
    prod, deployers = settings.prod, _group(client, DEPLOYER)
    everybody = ", ".join(ident(_group(client, role)) for role in ROLES)
    schema = ident(prod.metadata_schema)
    postgres_schema.prepare(client, prod)
    client.execute(f"""
        grant connect, temporary on database {ident(client.info.dbname)} to {everybody};
        alter schema {schema} owner to {ident(deployers)};
        grant usage on schema {schema} to {everybody};
        grant select on all tables in schema {schema} to {everybody};
        alter default privileges for role current_user, {ident(deployers)} in schema {schema}
            grant select on tables to {everybody}
    """)
    postgres_schema.let_write(client, prod, deployers)
    postgres_schema.hand_over(client, prod, deployers)
    postgres_schema.let_manage_ci_sandboxes(client, _group(client, CI))


def _issue_password(client: Client, settings: Settings, member: Member) -> None:
    password = secrets.token_hex(24)
    # Only its hash is sent, so the server's log cannot hold it.
    hashed = client.pgconn.encrypt_password(
        password.encode(), member.login.encode(), b"scram-sha-256"
    )
    client.execute(f"alter role {ident(member.login)} password {literal(hashed.decode())}")
    values = {name: settings.env[name] for name in _SHARED_SETTINGS if name in settings.env} | {
        "LAKE_USER": member.name,
        "PGDATABASE": client.info.dbname,
        "PGUSER": member.login,
        "PGPASSWORD": password,
    }
    if settings.prod.on_s3:
        values |= {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
    else:
        values["LAKE_STORAGE"] = settings.storage
    write_env_file(env_file(settings, member), values)


def _end_sessions(client: Client, member: Member) -> None:
    client.execute(
        "select pg_terminate_backend(pid, 10000) from pg_stat_activity where usename = %s",
        [member.login],
    )
