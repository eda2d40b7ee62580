"""What the environment and `.env` say about where the lakes are."""

import getpass
import os
import re
import unicodedata
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dotenv.parser import parse_stream

from lake.errors import LakeError

TARGETS = ("dev", "ci", "prod")
CATALOGS = ("sqlite", "duckdb", "postgres")
PROD = "prod"
SANDBOXES = "sandboxes"  # their folder, beside prod's
SANDBOX_NAME = re.compile(r"(dev|ci)_[a-z0-9_]+")
_BOOLEANS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_MAX_NAME = 48  # PostgreSQL cuts names at 63 bytes, and ours get a prefix.


@dataclass(frozen=True)
class Lake:
    """One DuckLake: prod, or somebody's sandbox."""

    name: str  # prod, dev_<user> or ci_<id>
    catalog_file: Path | None  # None on PostgreSQL
    data_path: str  # absolute, with one trailing slash

    @property
    def is_prod(self) -> bool:
        return self.name == PROD

    @property
    def alias(self) -> str:
        """The database name that SQL uses."""
        return "datalake" if self.is_prod else "sandbox"

    @property
    def metadata_schema(self) -> str:
        return "main" if self.catalog_file else f"lake_{self.name}"

    @property
    def on_s3(self) -> bool:
        return self.data_path.startswith("s3://")


@dataclass(frozen=True)
class Settings:
    root: Path
    home: Path
    catalog: str
    storage: str
    encrypted: bool
    user: str
    env: Mapping[str, str] = field(repr=False)  # the environment over `.env`; holds secrets

    @property
    def prod(self) -> Lake:
        return self.lake_named(PROD)

    def lake_for(self, target: str) -> Lake:
        """The lake that a dbt target writes to."""
        if target == "dev":
            return self.lake_named(f"dev_{identifier(self.user)}")
        if target == "ci":
            return self.lake_named(f"ci_{identifier(self.env.get('LAKE_CI_ID', 'local'))}")
        if target == PROD:
            return self.prod
        raise LakeError(f'There is no target "{target}". Use one of: {", ".join(TARGETS)}.')

    def lake_named(self, name: str) -> Lake:
        embedded = self.catalog != "postgres"
        return Lake(
            name=name,
            catalog_file=self.home / "catalogs" / f"{name}.{self.catalog}" if embedded else None,
            data_path=f"{self.storage}/{name if name == PROD else f'{SANDBOXES}/{name}'}/",
        )


def identifier(text: str) -> str:
    """A plain lower-case identifier: `Jean-Luc.Picard` becomes `jean_luc_picard`."""
    letters = "".join(
        char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char)
    ).lower()
    plain = re.sub(r"[^a-z0-9]+", "_", letters).strip("_")
    lost_letters = any(char.isalnum() and not char.isascii() for char in letters)
    if plain and not lost_letters and len(plain) <= _MAX_NAME:
        return plain
    # Without the checksum, two people whose names have no Latin letters would share a sandbox.
    return f"{plain[: _MAX_NAME - 9]}_{zlib.crc32(text.encode()):08x}".lstrip("_")


def find_root(start: Path | None = None) -> Path:
    folder = (start or Path.cwd()).resolve()
    for candidate in (folder, *folder.parents):
        if (candidate / "dbt_project.yml").is_file():
            return candidate
    raise LakeError(
        f"{folder} is not inside a project: there is no dbt_project.yml here or above. "
        "Change to your project's folder, or make one with `lake init DIR`."
    )


def load_settings(
    start: Path | None = None,
    environ: Mapping[str, str] | None = None,
    *,
    with_env_file: bool = True,
) -> Settings:
    """The settings of the project that holds `start`, by default the current folder."""
    root = find_root(start)
    from_file = _read_env_file(root / ".env") if with_env_file else {}
    layers = (from_file, os.environ if environ is None else environ)
    env = {name: value for layer in layers for name, value in layer.items() if value}

    home = _folder(root, env.get("LAKE_HOME", ".lake"))
    storage = _storage(root, env.get("LAKE_STORAGE", str(home / "data")))
    encrypted = env.get("LAKE_ENCRYPTED", str(storage.startswith("s3://")))
    if encrypted.lower() not in _BOOLEANS:
        raise LakeError(f'LAKE_ENCRYPTED is "{encrypted}". Set it to true or false.')
    return Settings(
        root=root,
        home=home,
        catalog=_catalog(env.get("LAKE_CATALOG", "sqlite").lower()),
        storage=storage,
        encrypted=_BOOLEANS[encrypted.lower()],
        user=env.get("LAKE_USER") or _login_name(),
        env=env,
    )


def write_env_file(path: Path, values: Mapping[str, str]) -> None:
    """Writes settings that only this account can read."""
    quoted = {name: re.sub(r"([\\'])", r"\\\1", value) for name, value in values.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.touch(0o600)
    path.write_text("".join(f"{name}='{text}'\n" for name, text in quoted.items()), "utf-8")


def _read_env_file(path: Path) -> dict[str, str | None]:
    """Values are taken as written, with no interpolation: a password may hold `${`."""
    try:
        with path.open(encoding="utf-8-sig") as stream:
            entries = list(parse_stream(stream))
    except (FileNotFoundError, IsADirectoryError):  # A virtual environment is often named .env.
        return {}
    except UnicodeDecodeError:
        raise LakeError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    for entry in entries:
        # Skipping the line could send a team's load to a lake on this machine.
        if entry.error:
            text, line = entry.original
            line += text[: len(text) - len(text.lstrip())].count("\n")
            raise LakeError(
                f"{path}, line {line}: this is not NAME=value. Put the value in single quotes, "
                "with a backslash before each ' or \\ in it."
            )
    return {entry.key: entry.value for entry in entries if entry.key}


def _catalog(name: str) -> str:
    choices = f"Set LAKE_CATALOG to one of: {', '.join(CATALOGS)}."
    if name.startswith(("mysql", "mariadb")):
        raise LakeError(
            f"MySQL and MariaDB cannot hold the catalog: DuckLake's inserts fail on them. {choices}"
        )
    if name not in CATALOGS:
        # The value is not repeated, because it may be a URL with a password.
        raise LakeError(f"LAKE_CATALOG names no known catalog. {choices}")
    return name


def _folder(root: Path, value: str) -> Path:
    # A relative data path would follow the current folder, and readers would lose the files.
    return (root / Path(value).expanduser()).resolve()


def _storage(root: Path, value: str) -> str:
    scheme, is_url, rest = value.partition("://")
    if not is_url:
        return _folder(root, value).as_posix()
    # With `//` in a data path, DuckLake lists live files as orphans.
    parts = [part for part in rest.split("/") if part]
    if scheme.lower() != "s3" or not parts:
        raise LakeError("LAKE_STORAGE must be a folder or s3://bucket/prefix.")
    # DuckDB reads these as patterns or options, and so would a policy.
    if re.search(r"[*?\[\]${}@]", rest):
        raise LakeError(
            "LAKE_STORAGE may not hold any of * ? [ ] $ { } @. Keys belong in AWS_ACCESS_KEY_ID "
            "and AWS_SECRET_ACCESS_KEY."
        )
    return "s3://" + "/".join(parts)


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise LakeError("This account has no login name. Set LAKE_USER.") from None
