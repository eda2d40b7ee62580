"""The dbt-duckdb plugin that profiles.yml names. It attaches the lakes."""

from typing import Any, ClassVar

from dbt.adapters.duckdb.plugins import BasePlugin

from lake.dbt import patches
from lake.dbt.cursor import SharedCursor
from lake.dbt.observer import Observer
from lake.dbt.reporting import as_dbt_errors
from lake.ducklake.connection import Connection
from lake.incremental.link import Link
from lake.incremental.profile import Profile
from lake.settings import load_settings


class Plugin(BasePlugin):
    observer: ClassVar[Observer | None] = None  # of the running command, with its link

    def update_connection_config(self, creds: Any, config: Any) -> None:
        # Once a secret exists, DuckDB refuses the settings for secrets that every lake needs.
        self._secrets = patches.withhold_secrets(creds)

    def configure_connection(self, conn: Connection) -> None:
        self._observer = self.observer or Observer()
        with as_dbt_errors():
            self._link = self._observer.link or self._reader()
        with as_dbt_errors(self._link.settings):
            self._link.connect(conn)
            for statement in self._secrets:
                conn.execute(statement)

    def modify_cursor(self, cursor: Connection) -> Any:
        cursor.close()
        return SharedCursor(self._link, self._observer)

    def _reader(self) -> Link:
        """For `dbt debug`, and for tools such as MetricFlow that use the profile outside a run."""
        settings = load_settings()
        lake = settings.lake_for("prod" if self.creds.database == "datalake" else "dev")
        return Link(settings, lake, writable=False, profile=profile_of(self.creds))


def profile_of(credentials: Any) -> Profile:
    extensions = credentials.extensions or []
    return Profile(
        settings={name: str(value) for name, value in credentials.settings.items()},
        extensions=[each if isinstance(each, str) else each["name"] for each in extensions],
    )
