"""What every kind of catalog can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from lake.settings import Lake, Settings

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

# On PostgreSQL a load and a build write different tables, so neither waits for the other.
Turn = Literal["load", "build", "all"]
PATIENCE = 10.0  # seconds that maintenance waits for other clients' transactions


class Catalog(ABC):
    """The database in which DuckLake keeps one lake's tables of snapshots, files and columns."""

    kind: ClassVar[str]  # as LAKE_CATALOG spells it
    extensions: ClassVar[tuple[str, ...]] = ()  # that DuckDB needs to open it
    duckdb_options: ClassVar[Mapping[str, bool]] = {}  # that DuckDB needs to read it correctly
    is_server: ClassVar[bool] = False  # whether other machines can reach it, with their own logins
    readers_block_writers: ClassVar[bool] = False

    def __init__(self, settings: Settings, lake: Lake) -> None:
        self.settings = settings
        self.lake = lake

    # Opening it

    @abstractmethod
    def __str__(self) -> str:
        """Where it is, for a message."""

    def login(self) -> dict[str, str]:
        """The fields of the DuckDB secret `lake_catalog`, if it needs one."""
        return {}

    @abstractmethod
    def address(self, *, interactive: bool) -> tuple[str, dict[str, str]]:
        """DuckLake's `metadata_path` and `metadata_parameters`. They hold no password.

        A person's own session is `interactive`, and stays subject to the server's time limits.
        """

    @abstractmethod
    def exists(self, con: "Connection") -> bool: ...

    def may_exist(self, con: "Connection") -> bool:
        """Like `exists`, but True wherever trying to attach it is cheaper than asking."""
        return self.exists(con)

    def check_login(self) -> None:
        """Raises an error that says why, if the database refuses us."""
        return

    def newest_change(self, condition: str) -> str | None:
        """Text that identifies the newest snapshot for which an SQL condition holds.

        It is read without DuckDB. None if this kind of catalog has no such quick way.
        """
        return None

    # Writing to it

    @abstractmethod
    def turn(self, turn: Turn, on_wait: Callable[[], None]) -> AbstractContextManager[object]:
        """Holds the right to write. `on_wait` is called if another writer has it."""

    def require_writer(self) -> None:
        """Refuses credentials that may not write the lake, without waiting for a turn."""
        return

    def before_create(self) -> None:
        """Called in the writer's turn, before DuckLake makes its tables."""
        return

    def after_attach_to_write(self) -> None:
        """Called in the writer's turn, once DuckLake's tables exist."""
        return

    # Which data path is its own

    @property
    @abstractmethod
    def name_in_marker(self) -> str:
        """How the marker in the data path names this catalog. Markers store it, so it is fixed."""

    @property
    def folders(self) -> list[Path]:
        """The folders on this machine that hold it."""
        return []

    # Looking after it. Call these in the writer's turn and with no lake attached: DuckDB has its
    # own copy of SQLite, and two copies in one process do not see each other's locks.

    @abstractmethod
    def outlast_transactions(self) -> bool:
        """Waits for every transaction that is open now, of any client. False if one stays open.

        A DuckLake query, write or backup holds one on the catalog for as long as it uses files.
        """

    @abstractmethod
    def wipe_free_space(self) -> bool:
        """Rewrites the database, whose free space still holds values from deleted statistics.

        False if another client's open transaction prevented it.
        """

    def wipe_other_copies(self) -> str | None:
        """Removes what the database keeps of those values outside DuckLake's tables.

        If it cannot, it returns where they remain and what to do.
        """
        return None

    def set_aside(self) -> None:
        """Moves a database that cannot be opened out of the way of a restore."""
        return

    @abstractmethod
    def drop(self) -> None:
        """Deletes a sandbox's catalog."""

    @abstractmethod
    def sandboxes(self) -> dict[str, datetime | None]:
        """When each sandbox that has a catalog was last written, or None if we may not know."""
