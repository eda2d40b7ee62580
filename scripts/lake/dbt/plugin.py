"""The dbt-duckdb plugin that profiles.yml names. It attaches the lakes."""

from typing import Any, ClassVar

from dbt.adapters.duckdb.plugins import BasePlugin
from dbt_common.exceptions import DbtRuntimeError

from lake.building.link import Link
from lake.connection import Connection
from lake.dbt.cursor import SharedCursor
from lake.errors import LakeError
from lake.settings import load_settings

MODULE = __name__


class Plugin(BasePlugin):
    link: ClassVar[Link | None] = None  # of the command that is running

    def configure_connection(self, conn: Connection) -> None:
        try:
            self._link = self.link or self._reader()
            self._link.connect(conn)
        except LakeError as error:
            raise DbtRuntimeError(str(error)) from None

    def modify_cursor(self, cursor: Connection) -> Any:
        cursor.close()
        return SharedCursor(self._link.con)

    def _reader(self) -> Link:
        """For `dbt debug`, and for tools such as MetricFlow that use the profile outside a run."""
        settings = load_settings()
        lake = settings.lake_for("prod" if self.creds.database == "datalake" else "dev")
        return Link(settings, lake, writable=False)
