"""The dbt-duckdb plugin that profiles.yml names. It attaches the lakes."""

from typing import Any, ClassVar

from dbt.adapters.duckdb.plugins import BasePlugin
from dbt_common.exceptions import DbtRuntimeError

from lake.catalog import current_snapshot
from lake.connection import Connection, attach, configure
from lake.dbt.cursor import SharedCursor
from lake.errors import LakeError, NoLakeError
from lake.settings import Lake, Settings, load_settings

MODULE = __name__


class Link:
    """The lakes of one dbt command, and its connection to them."""

    current: ClassVar["Link | None"] = None

    def __init__(self, settings: Settings, lake: Lake, *, writable: bool) -> None:
        self.settings = settings
        self.lake = lake
        self.writable = writable
        self.attached: list[Lake] = []
        self.con: Connection

    def connect(self, con: Connection) -> None:
        self.con = con
        configure(con, self.settings)
        if not self.lake.is_prod:
            self._attach_to_read(self.settings.prod)
        if self.writable:
            attach(con, self.settings, self.lake, writable=True)
            self.attached.append(self.lake)
        else:
            self._attach_to_read(self.lake)

    def _attach_to_read(self, lake: Lake) -> None:
        try:
            attach(self.con, self.settings, lake)
        except NoLakeError:
            # Compiling and documenting need no data, and must not create a lake.
            self.con.execute(f"attach ':memory:' as {lake.alias}")
            return
        self.attached.append(lake)
        # Held at one snapshot, so that a load that lands meanwhile is not half seen.
        snapshot = current_snapshot(self.con, lake)
        self.con.execute(f"detach {lake.alias}")
        attach(self.con, self.settings, lake, snapshot=snapshot)


class Plugin(BasePlugin):
    def configure_connection(self, conn: Connection) -> None:
        try:
            self._link = Link.current or self._reader()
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
