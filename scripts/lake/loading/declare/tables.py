"""What a landing table is. Plain values, so that they can be sent to another process."""

import re
import unicodedata
from dataclasses import dataclass

from lake.settings import Lake
from lake.sql.quoting import ident, literal

MODES = ("merge", "replace", "append")
DATE_ORDERS = ("dmy", "mdy", "ymd")
# What an `epoch_` timestamp_format counts, as digits after the point of a number of seconds.
EPOCHS = {"epoch_s": 0, "epoch_ms": 3}
PROVENANCE = {"_load_id": "uuid", "_file": "varchar", "_loaded_at": "timestamp"}
OTHER_MARK = {".": ",", ",": "."}
TRUE = ("true", "t", "yes", "y", "on", "1", "1.0")
FALSE = ("false", "f", "no", "n", "off", "0", "0.0")
MAX_COLUMNS = 2000
MAX_LINE_LENGTH = 16_000_000


@dataclass(frozen=True)
class Stamp:
    """The id and time of a load, which every row that it writes carries."""

    load_id: str
    loaded_at: str

    def selects(self, path: str) -> str:
        """The PROVENANCE columns, given the SQL for a row's file."""
        return (
            f"{literal(self.load_id)}::uuid as _load_id, {path} as _file, "
            f"{literal(self.loaded_at)}::timestamp as _loaded_at"
        )


@dataclass(frozen=True)
class Spelling:
    """How a column's values are written. None leaves it to what the file proves."""

    date_format: str | None = None
    timestamp_format: str | None = None
    decimal_separator: str | None = None
    thousands_separator: str | None = None
    null_values: tuple[str, ...] = ()
    time_zones: tuple[tuple[str, str], ...] = ()  # abbreviations, each with its offset

    @property
    def declared_mark(self) -> str | None:
        """The decimal separator, if it is declared or follows from the thousands separator."""
        return self.decimal_separator or OTHER_MARK.get(self.thousands_separator or "")


@dataclass(frozen=True)
class Column:
    name: str
    data_type: str = "varchar"  # as `types.canonical` spells it
    optional: bool = False
    renamed_from: tuple[str, ...] = ()
    spelling: Spelling = Spelling()
    is_key: bool = False


@dataclass(frozen=True)
class LandingTable:
    source: str  # dbt's name for the source
    schema: str
    name: str  # in the lake
    mode: str
    key: tuple[str, ...]
    columns: tuple[Column, ...]
    files: tuple[str, ...] = ()  # patterns; by default the name, with dates and numbers
    delimiter: str | None = None
    encoding: str = "utf-8"
    spelling: Spelling = Spelling()  # of columns that are not declared
    declared_in: str = "the source YAML"
    # docs/loading.md describes these settings. None leaves the matter to what the files show.
    order_by: str | None = None
    delete_when: str | None = None
    replace_by: tuple[str, ...] = ()
    changed_file: str | None = None
    file_date_order: str | None = None
    quote: str | None = None  # empty for `none`
    escape: str | None = None
    header: bool = True
    extra_rows: str | None = None
    sheet: str | None = None

    @property
    def row_identity(self) -> tuple[str, ...]:
        """The columns that two different rows of one file may not share."""
        if self.mode == "append":
            return ()
        return (*self.key, self.order_by) if self.order_by else self.key

    @property
    def never_empty(self) -> set[str]:
        return {*self.key, *self.row_identity, *self.replace_by}

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"

    def relation(self, lake: Lake) -> str:
        return ident(lake.alias, self.schema, self.name)


def plain_name(header: str) -> str:
    """A column's name, whatever its case and spacing: ` Order-ID ` becomes `order_id`."""
    if header.isascii():
        return re.sub("[^a-z0-9]+", "_", header.lower()).strip("_")
    text = unicodedata.normalize("NFKC", header).lower()
    # Combining marks are letters in many scripts, and `\w` leaves them out.
    kept = "".join(char if unicodedata.category(char)[0] in "LMN" else " " for char in text)
    return re.sub(" +", "_", kept.strip())
