"""Opens a table's files, whatever their format."""

from dataclasses import dataclass, field

from lake.ducklake.connection import Connection
from lake.loading.declare.tables import LandingTable
from lake.loading.faults import printable
from lake.loading.formats import json_lines, parquet
from lake.loading.formats.csv import delimited
from lake.loading.formats.csv.headers import Header, find_header
from lake.loading.formats.csv.records import Text
from lake.loading.formats.layouts import Delivery, Opened
from lake.loading.formats.names import Names
from lake.loading.workspace import Workspace
from lake.text import counted

LARGE_BYTES = 32 * 2**20


@dataclass
class Opener:
    con: Connection
    workspace: Workspace
    table: LandingTable
    keep_raw: bool = False  # each row's text, for the rejects table
    may_rush: bool = False  # The rows of a large file then serve one `Batch.clean_rows` only.
    notices: dict[str, None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._names = Names(self.table)

    def is_worth_rushing(self, delivery: Delivery) -> bool:
        is_large = self.workspace.fetch(delivery.file).stat().st_size >= LARGE_BYTES
        return self.may_rush and is_large and delivery.file not in self.workspace.not_clean

    def quickly(self, delivery: Delivery) -> Opened:
        """In place where that is possible, and then without line numbers."""
        if delivery.file.format == "parquet":
            path = self.workspace.fetch(delivery.file)
            return parquet.open_quickly(self.con, delivery, path, self._names)
        opened = None
        if delivery.file.format != "jsonl":
            text = self._text(delivery)
            header, con = self._header(text), self.con if self.is_worth_rushing(delivery) else None
            opened = delimited.open_quickly(self.workspace, delivery, text, header, con)
        return opened or self.numbered(delivery)

    def numbered(self, delivery: Delivery) -> Opened:
        if delivery.file.format == "parquet":
            return parquet.open_numbered(self.con, self.workspace, self.quickly(delivery))
        text = self._text(delivery)
        if delivery.file.format == "jsonl":
            return json_lines.open_numbered(
                self.workspace, delivery, text, self._names, self.keep_raw
            )
        header = self._header(text)
        return delimited.open_numbered(self.workspace, delivery, text, header, self.keep_raw)

    def _text(self, delivery: Delivery) -> Text:
        return Text(self.workspace.fetch(delivery.file), delivery.file.path, self.table)

    def _header(self, text: Text) -> Header:
        header = find_header(text, self._names)
        if header.titles:
            above = counted(header.titles, "title line")
            self.notices[f"{printable(text.path)}: passed over {above} above the header."] = None
        if line := header.totals_line:
            self.notices[f"{printable(text.path)}: passed over the totals on line {line}."] = None
        return header
