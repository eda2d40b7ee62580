"""Connects to the database that LAKE_MIRROR names. The team and the mirror both need it."""

import re
from urllib.parse import quote

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from lake.ducklake.catalogs import catalog_of
from lake.ducklake.postgres_schema import Client
from lake.errors import LakeError, redact
from lake.settings import Settings
from lake.team.logins import Logins
from lake.team.roles import Member

SETTING = "LAKE_MIRROR"
_URL = re.compile(
    r"(?P<scheme>postgres(?:ql)?://)(?:[^@/]*@)?(?P<place>[^@/?]*/[^@/?]+)(?:\?(?P<options>[^@]*))?"
)


def connect(settings: Settings) -> Client:
    defaults = {"connect_timeout": "10", "application_name": "lake mirror"}
    try:
        given = conninfo_to_dict(_url(settings).string)
    except psycopg.ProgrammingError:
        raise _malformed() from None
    try:
        address = make_conninfo("", **(defaults | given | {"client_encoding": "UTF8"}))
        client = psycopg.connect(address, autocommit=True)
    except psycopg.OperationalError as error:
        cause = redact(str(error), settings).partition("\n")[0]
        raise LakeError(
            f"Cannot connect to the mirror. Check that it is running, and {SETTING}.\n"
            f"Detail: {cause}"
        ) from None
    # A name that somebody creates in the public schema must not shadow one of PostgreSQL's.
    client.execute("set search_path = pg_catalog, pg_temp; set standard_conforming_strings = on")
    return client


def logins(settings: Settings, client: Client) -> Logins:
    """A member has the same login name in the mirror as in the catalog, if that has logins."""
    catalog = settings.env.get("PGDATABASE") or settings.env.get("PGUSER")
    has_catalog = catalog_of(settings).is_server
    return Logins(client, catalog if has_catalog and catalog else client.info.dbname)


def url_for(settings: Settings, member: Member, password: str) -> str:
    """The mirror's URL with a member's own login in place of this one."""
    url = _url(settings)
    given = (url["options"] or "").split("&")
    options = "&".join(each for each in given if each.startswith(("sslmode=", "host=", "port=")))
    address = f"{url['scheme']}{quote(member.login, safe='')}:{password}@{url['place']}"
    return f"{address}?{options}" if options else address


def require(settings: Settings) -> None:
    if SETTING not in settings.env:
        raise LakeError(
            f"There is no mirror. Set {SETTING} in .env to the URL of a PostgreSQL database, "
            "such as postgresql://user:password@host:5432/analytics."
        )


def _url(settings: Settings) -> re.Match[str]:
    if url := _URL.fullmatch(settings.env[SETTING]):
        return url
    raise _malformed()


def _malformed() -> LakeError:
    # The value is not repeated, and nor is libpq's complaint: both may hold the password.
    return LakeError(
        f"{SETTING} is not a URL like postgresql://user:password@host:5432/database. "
        "In the password, write @ as %40, / as %2F and % as %25."
    )
