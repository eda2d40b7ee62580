"""The dbt-duckdb plugin that profiles.yml names. It attaches the lakes."""

from typing import Any, ClassVar

from dbt.adapters.duckdb.plugins import BasePlugin

from lake.dbt.cursor import SharedCursor
from lake.dbt.reporting import as_dbt_errors
from lake.ducklake.connection import Connection
from lake.incremental.link import Link
from lake.settings import load_settings

MODULE = __name__


class Plugin(BasePlugin):
    link: ClassVar[Link | None] = None  # of the command that is running

    def configure_connection(self, conn: Connection) -> None:
        with as_dbt_errors():
            self._link = self.link or self._reader()
        with as_dbt_errors(self._link.settings):
            self._link.connect(conn)

    def modify_cursor(self, cursor: Connection) -> Any:
        cursor.close()
        return SharedCursor(self._link)

    def _reader(self) -> Link:
        """For `dbt debug`, and for tools such as MetricFlow that use the profile outside a run."""
        settings = load_settings()
        lake = settings.lake_for("prod" if self.creds.database == "datalake" else "dev")
        return Link(settings, lake, writable=False)
