"""The errors that users see: with a cause and a remedy, and without secrets."""

import os
import re
from collections.abc import Mapping
from typing import Protocol
from urllib.parse import quote, unquote

LOST_TURN = "This writer lost its turn"
_USER_FACING_LIBRARIES = ("duckdb", "_duckdb", "psycopg", "botocore", "boto3", "sqlite3")
_SECRET_SETTINGS = ("PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "LAKE_NOTIFY")
# A shorter secret also occurs inside ordinary words, and hiding it there would show what it is.
_SHORTEST_SECRET = 6
_LABELLED_SECRET = re.compile(
    r"""(\b(?:password|secret_access_key|session_token|security-token)=)"""
    r"""(?:'(?:\\.|[^'\\])*'|[^\s&"]+)|(://[^\s:/@]+:)[^\s/]+(?=@)""",
    re.IGNORECASE,
)
# A failed commit quotes DuckLake's SQL, which holds the keys of the new files.
_CATALOG_SQL = re.compile(r'(?<=Failed to execute query ").*(?=":(?: |$))', re.DOTALL)
_RERUN = "then run the command again. A change is kept whole or not at all."
_POSTGRES = "PGHOST, PGPORT, PGUSER, PGPASSWORD and PGDATABASE"
# A cause and a remedy for errors from DuckDB, libpq, boto3 or the system. The first match is used.
_EXPLANATIONS = {
    LOST_TURN: (
        "This command lost its connection to PostgreSQL, and another writer took its turn.",
        "Its change was not committed. Run it again.",
    ),
    r"No space left on device|database or disk is full|Disk quota exceeded": (
        "A disk is full.",
        f"Free some space (`lake maintain` removes old files), {_RERUN}",
    ),
    r"password authentication failed|no password supplied|no pg_hba\.conf entry"
    r"|FATAL: +(role|database) .* does not exist|not permitted to log in": (
        "PostgreSQL refused the login.",
        f"Check {_POSTGRES}.",
    ),
    r"permission denied for (schema|table|database|function)": (
        "Your PostgreSQL role may not do this.",
        "Check PGUSER and LAKE_USER against `lake team list`.",
    ),
    r"Unable to connect to Postgres|connection to server (at|on)|no connection to the server"
    r"|server closed the connection|terminating connection|connection timeout expired"
    r"|the connection is (closed|lost)|(translate|resolve) host|SSL SYSCALL error"
    r'|Failed to execute query "\.\.\.":\s*$': (
        "PostgreSQL cannot be reached.",
        f"Check that it is running, and {_POSTGRES}, {_RERUN}",
    ),
    r"NoSuchBucket": ("The bucket does not exist.", "Create it, or correct LAKE_STORAGE."),
    r"HTTP (code )?403|\(403\)|AccessDenied|InvalidAccessKeyId|SignatureDoesNotMatch"
    r"|ExpiredToken": (
        "S3 refused the request.",
        "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY (or AWS_PROFILE), and that the key has "
        "the policy that `lake team policy` prints.",
    ),
    r"SSL peer certificate|CERTIFICATE_VERIFY_FAILED": (
        "The storage server's certificate is not trusted.",
        "Set AWS_CA_BUNDLE to the file of the authority that signed it.",
    ),
    r"error for HTTP [A-Z]+ to|HTTP (code )?50\d|endpoint URL": (
        "S3 cannot be reached.",
        f"Check that it is running, and AWS_ENDPOINT_URL, {_RERUN}",
    ),
}


class HasEnv(Protocol):
    """`Settings`, whose `env` holds the secrets to hide."""

    @property
    def env(self) -> Mapping[str, str]: ...


class LakeError(Exception):
    """A failure whose message gives the cause and the remedy, and needs no traceback."""


class NoLakeError(LakeError):
    """The lake has not been created yet."""


def check_version(subject: str, found: int, newest: int) -> None:
    """Refuses a stored record whose form is newer than this release knows."""
    if found > newest:
        raise LakeError(
            f"{subject} has format version {found}, and this release of datalake reads up to "
            f"{newest}. Upgrade datalake. Nothing was changed."
        )


def is_expected(error: BaseException) -> bool:
    """Whether it is about the user's data, files or servers. Any other error is a bug of ours."""
    library = type(error).__module__.partition(".")[0]
    return isinstance(error, LakeError | OSError) or library in _USER_FACING_LIBRARIES


def describe(error: BaseException | str, settings: HasEnv | None = None) -> str:
    """An error's text, fit to show or log. A failing server or disk gets a cause and a remedy."""
    text = redact(str(error), settings)
    if any(remedy in text for _, remedy in _EXPLANATIONS.values()):
        return text  # It has been through here before.
    # Our own messages and these errors quote the user's data, which may say anything.
    if isinstance(error, LakeError) or re.match("(Conversion|Binder|Parser|Catalog) Error", text):
        return text
    for pattern, (cause, remedy) in _EXPLANATIONS.items():
        if found := re.search(pattern, text):
            return f"{cause} {remedy}\nDetail: {_line_at(text, found.start())}"
    return text


def redact(text: str, settings: HasEnv | None = None) -> str:
    env = settings.env if settings else os.environ
    in_mirror = re.findall(r"://[^:/@]*:(.*)@", env.get("LAKE_MIRROR", ""))
    secrets = (env.get(name, "") for name in _SECRET_SETTINGS)
    for secret in (*secrets, *in_mirror, *map(unquote, in_mirror)):
        if len(secret) >= _SHORTEST_SECRET:
            for_libpq = secret.replace("\\", "\\\\").replace("'", "\\'")
            for form in (for_libpq, secret.replace("'", "''"), quote(secret, safe=""), secret):
                text = text.replace(form, "***")
    text = _CATALOG_SQL.sub("...", text)
    return _LABELLED_SECRET.sub(lambda found: f"{found[1] or found[2]}***", text)


def _line_at(text: str, position: int) -> str:
    start = text.rfind("\n", 0, position) + 1
    return text[start:].partition("\n")[0].strip()
