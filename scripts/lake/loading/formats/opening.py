"""Opens a table's files, whatever their format."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Protocol, cast

from lake.ducklake.connection import Connection
from lake.loading.declare.tables import LandingTable
from lake.loading.faults import printable
from lake.loading.files.file import File
from lake.loading.files.workspace import Workspace
from lake.loading.formats.known import format_of
from lake.loading.formats.layouts import Delivery, Layout, Opened
from lake.loading.formats.names import Names
from lake.loading.formats.text import Text

LARGE_BYTES = 32 * 2**20
_MOST_PIECES = 32  # Many files count as a large one if they are no smaller than such a piece of it.


class _FormatModule(Protocol):
    def open_quickly(self, opener: "Opener", delivery: Delivery) -> Opened: ...

    def open_numbered(
        self, opener: "Opener", delivery: Delivery, only: Collection[int]
    ) -> Opened: ...


@dataclass
class Opener:
    con: Connection
    workspace: Workspace
    table: LandingTable
    keep_raw: bool = False  # each row's text, for the rejects table
    # The files that may be opened for Arrow's reader, which `Batch.streaming` then starts.
    rushed: Collection[File] = ()
    in_blocks: dict[Layout, Layout | None] = field(default_factory=dict)  # None if Arrow refuses
    notices: dict[str, None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.names = Names(self.table)

    def is_worth_rushing(self, delivery: Delivery) -> bool:
        return delivery.file in self.rushed and delivery.file not in self.workspace.not_clean

    def quickly(self, delivery: Delivery) -> Opened:
        """Lets DuckDB read the file in place if it can. The rows then have no line numbers."""
        return _module(delivery).open_quickly(self, delivery)

    def numbered(self, delivery: Delivery, only: Collection[int] = ()) -> Opened:
        """Copies the rows with their line numbers, so that a fault can be located.

        `only` picks some rows of a file that was opened in place, counting from 1.
        """
        return _module(delivery).open_numbered(self, delivery, only)

    def text(self, delivery: Delivery) -> Text:
        return Text(self.workspace.fetch(delivery.file), delivery.file.path, self.table)

    def notice(self, path: str, message: str) -> None:
        self.notices[printable(f"{path}: {message}")] = None


def large_files(workspace: Workspace, deliveries: Sequence[Delivery]) -> set[File]:
    """Each file that is large, and the first files too if they are large together."""
    sizes = [workspace.fetch(each.file).stat().st_size for each in deliveries]
    piece = LARGE_BYTES // _MOST_PIECES
    count = max((at for at, size in enumerate(sizes, 1) if size >= piece), default=0)
    count = count if sum(sizes[:count]) >= max(LARGE_BYTES, count * piece) else 0
    return {d.file for at, d in enumerate(deliveries) if at < count or sizes[at] >= LARGE_BYTES}


def _module(delivery: Delivery) -> _FormatModule:
    return cast(_FormatModule, import_module(f"{__package__}.{format_of(delivery.file).module}"))
