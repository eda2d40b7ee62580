"""Credentials and clients for PostgreSQL and S3. Client libraries are imported on first use."""

from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from lake.errors import LakeError
from lake.settings import Settings

if TYPE_CHECKING:
    import psycopg

_POSTGRES_SETTINGS = {
    "host": "PGHOST",
    "port": "PGPORT",
    "user": "PGUSER",
    "password": "PGPASSWORD",
    "dbname": "PGDATABASE",
    "sslmode": "PGSSLMODE",
}


def postgres_parameters(settings: Settings) -> dict[str, str]:
    env = settings.env
    return {key: env[name] for key, name in _POSTGRES_SETTINGS.items() if name in env}


def postgres_client(settings: Settings) -> "psycopg.Connection[Any]":
    import psycopg
    from psycopg.conninfo import make_conninfo

    try:
        return psycopg.connect(
            make_conninfo(**postgres_parameters(settings)), autocommit=True, connect_timeout=10
        )
    except psycopg.OperationalError as error:
        raise LakeError(
            f"Cannot connect to PostgreSQL: {error}\n"
            "Check that it is running, and PGHOST, PGPORT, PGUSER, PGPASSWORD and PGDATABASE."
        ) from None


def s3_parameters(settings: Settings) -> dict[str, str | bool]:
    """The fields of a DuckDB secret of type s3."""
    env = settings.env
    key, secret, token = (
        env.get(f"AWS_{name}") for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN")
    )
    region = env.get("AWS_REGION")
    if not (key and secret):
        session = _aws_session(settings)
        found = session.get_credentials()
        if found is None:
            raise LakeError(
                "No S3 credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
                "or AWS_PROFILE, in .env."
            )
        key, secret, token = found.get_frozen_credentials()[:3]
        region = session.region_name
    fields: dict[str, str | bool | None] = {
        "key_id": key,
        "secret": secret,
        "session_token": token,
        "region": region or "us-east-1",
    }
    if "AWS_ENDPOINT_URL" in env:
        url = urlsplit(env["AWS_ENDPOINT_URL"])
        if url.scheme not in ("http", "https"):
            raise LakeError("AWS_ENDPOINT_URL must start with http:// or https://.")
        fields |= {
            "endpoint": url.netloc + url.path.rstrip("/"),
            "url_style": "path",
            "use_ssl": url.scheme == "https",
        }
    return {name: value for name, value in fields.items() if value is not None}


def s3_client(settings: Settings) -> Any:
    return _aws_session(settings).client("s3", endpoint_url=settings.env.get("AWS_ENDPOINT_URL"))


def _aws_session(settings: Settings) -> Any:
    import boto3

    env = settings.env
    return boto3.Session(
        aws_access_key_id=env.get("AWS_ACCESS_KEY_ID"),
        aws_secret_access_key=env.get("AWS_SECRET_ACCESS_KEY"),
        aws_session_token=env.get("AWS_SESSION_TOKEN"),
        region_name=env.get("AWS_REGION"),
        profile_name=env.get("AWS_PROFILE"),
    )
