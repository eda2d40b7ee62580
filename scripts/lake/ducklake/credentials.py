"""Credentials and clients for PostgreSQL and S3. Client libraries are imported on first use."""

from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from lake.errors import LakeError, describe
from lake.settings import Settings

if TYPE_CHECKING:
    import psycopg

POSTGRES_SETTINGS = {
    "host": "PGHOST",
    "port": "PGPORT",
    "user": "PGUSER",
    "password": "PGPASSWORD",
    "dbname": "PGDATABASE",
    "sslmode": "PGSSLMODE",
    "sslrootcert": "PGSSLROOTCERT",
    "sslcert": "PGSSLCERT",
    "sslkey": "PGSSLKEY",
    "passfile": "PGPASSFILE",
    "connect_timeout": "PGCONNECT_TIMEOUT",
}


def postgres_parameters(settings: Settings) -> dict[str, str]:
    env = {"PGCONNECT_TIMEOUT": "10", **settings.env}
    return {key: env[name] for key, name in POSTGRES_SETTINGS.items() if name in env}


def postgres_client(settings: Settings) -> "psycopg.Connection[Any]":
    import psycopg
    from psycopg.conninfo import make_conninfo

    # Anybody may be able to create a function in the public schema, so we never look there.
    address = make_conninfo(**postgres_parameters(settings), options="-c search_path=pg_catalog")
    try:
        return psycopg.connect(address, autocommit=True)
    except psycopg.OperationalError as error:
        raise LakeError(describe(error, settings)) from None


def s3_parameters(settings: Settings) -> dict[str, str | bool]:
    """The fields of a DuckDB secret of type s3."""
    env = settings.env
    key, secret, token = (
        env.get(f"AWS_{name}") for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN")
    )
    region = _region(settings)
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
    if endpoint := _endpoint(settings):
        url = urlsplit(endpoint)
        fields |= {
            "endpoint": url.netloc + url.path.rstrip("/"),
            "url_style": "path",
            "use_ssl": url.scheme == "https",
        }
    elif "." in urlsplit(settings.storage).netloc:
        # As part of a host name, such a bucket matches no certificate (duckdb/duckdb-httpfs #334).
        fields["url_style"] = "path"
        fields["endpoint"] = f"s3.{fields['region']}.amazonaws.com"
    return {name: value for name, value in fields.items() if value is not None}


def s3_patience(settings: Settings) -> int:
    """For at least how many seconds a request that S3 fails is tried again."""
    text = settings.env.get("LAKE_S3_RETRY_SECONDS", "45")
    if not text.isdecimal():
        raise LakeError(f'LAKE_S3_RETRY_SECONDS is "{text}". Give a whole number, such as 45.')
    return int(text)


def s3_client(settings: Settings) -> Any:
    from botocore.config import Config

    endpoint = _endpoint(settings)
    config = Config(
        connect_timeout=10,
        # It waits a random time of up to 1, 2, 4, 8, 16 and from then on 20 seconds.
        retries={"mode": "standard", "max_attempts": 1 + s3_patience(settings) // 4},
        s3={"addressing_style": "path" if endpoint else "auto"},
        # Many S3-compatible servers reject the checksums that boto3 adds by default.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
        ignore_configured_endpoint_urls=True,  # It must reach the same server as DuckDB.
    )
    session = _aws_session(settings)
    return session.client("s3", endpoint_url=endpoint, config=config, verify=ca_bundle(settings))


def ca_bundle(settings: Settings) -> str | None:
    name = settings.env.get("AWS_CA_BUNDLE")
    return name and str(settings.root / name)


def _region(settings: Settings) -> str | None:
    return settings.env.get("AWS_REGION") or settings.env.get("AWS_DEFAULT_REGION")


def _endpoint(settings: Settings) -> str | None:
    env = settings.env
    url = env.get("AWS_ENDPOINT_URL_S3") or env.get("AWS_ENDPOINT_URL")
    if url is None and ("AWS_PROFILE" in env or "AWS_ACCESS_KEY_ID" not in env):
        core = _botocore_session(settings)
        profile = core.get_scoped_config()
        services = core.full_config.get("services", {}).get(profile.get("services"), {})
        url = services.get("s3", {}).get("endpoint_url") or profile.get("endpoint_url")
    if url and urlsplit(url).scheme not in ("http", "https"):
        raise LakeError("AWS_ENDPOINT_URL must start with http:// or https://.")
    return url


def _botocore_session(settings: Settings) -> Any:
    from botocore.session import Session

    core = Session()
    variables = {
        "profile": "AWS_PROFILE",
        "config_file": "AWS_CONFIG_FILE",
        "credentials_file": "AWS_SHARED_CREDENTIALS_FILE",
    }
    for variable, name in variables.items():
        if name in settings.env:
            core.set_config_variable(variable, settings.env[name])
    return core


def _aws_session(settings: Settings) -> Any:
    import boto3

    env = settings.env
    return boto3.Session(
        aws_access_key_id=env.get("AWS_ACCESS_KEY_ID"),
        aws_secret_access_key=env.get("AWS_SECRET_ACCESS_KEY"),
        aws_session_token=env.get("AWS_SESSION_TOKEN"),
        region_name=_region(settings),
        botocore_session=_botocore_session(settings),
    )
