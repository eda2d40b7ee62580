"""What a file's path says about which delivery it is."""

import re
from functools import lru_cache
from typing import NamedTuple

from lake.loading.declare.tables import plain_name
from lake.loading.files.dates import MONTH_NAME, Readings, folder_date, name_date
from lake.loading.files.file import stem_of

# What browsers, Windows and macOS add to the name of a second copy.
_COPY_MARK = re.compile(r"(?i)^copy of |(\s*\(\d{1,3}\)|[-_ ]+copy( \d+)?)+$")
_NUMBER = re.compile(rf"\d+|(?<![a-z]){MONTH_NAME}(?![a-z])")
# One word of a date or number, such as 4th, q1, 20260304t0930z, or a random id.
_BEFORE = f"{MONTH_NAME}|part|batch|page|week|day|[qwvt]"
_AFTER = f"{MONTH_NAME}|st|nd|rd|th|[ap]m|utc|[qwtzhms]"
_SERIAL_WORD = re.compile(
    rf"({_BEFORE})?(\d++({_AFTER})?)*|(?=.*\d)[\da-f]{{6,}}|c\d{{3}}|at|to|of|utc|[ap]m|snappy|zstd"
)


class Label(NamedTuple):
    """Files with one label are namesakes: `in/t_3.csv`, `old/t_3.csv.gz` and `t_3 (1).csv`."""

    name: str  # without copy marks and the table's name
    numbers: tuple[str, ...]  # all those in the name, whether or not they are a date
    name_date: Readings | None
    folder_date: Readings | None

    @property
    def is_dated(self) -> bool:
        return bool(self.name_date or self.folder_date)

    @property
    def is_one_day(self) -> bool:
        dates = [*(self.name_date or ()), *(self.folder_date or ())]
        return any(len(date or "") > len("2026-03") for date in dates)

    @property
    def is_bare(self) -> bool:
        """Nothing in it tells one delivery from the next, as with `orders.csv`."""
        return not (self.numbers or self.is_dated)

    @property
    def namesake_key(self) -> tuple[object, ...]:
        return self.name, self.numbers, None if self.name_date else self.folder_date

    def may_copy(self, original: "Label") -> bool:
        """Whether the same bytes under this label are the same delivery as under `original`."""
        is_same_folder = self.name_date or self.folder_date in (None, original.folder_date)
        return bool(is_same_folder) and self.numbers in ((), original.numbers)

    def date(self, order: int) -> str:
        """Text that sorts by the name's date, then the folder's. Empty if there is neither.

        A period sorts at its end, because "~" follows "-" and "T": March comes after 31 March.
        """
        dates = filter(None, (self.name_date, self.folder_date))
        return "".join(f"{each[order] or max(filter(None, each))}~" for each in dates)


@lru_cache(100_000)
def label_of(path: str, table_name: str) -> Label:
    folder = path.rpartition("/")[0]
    stem = without_copy_marks(stem_of(path))
    name = plain_name(stem).replace(plain_name(table_name), "", 1)
    archive = re.search(r"(?i)([^/]*)\.zip(/|$)", folder)
    numbered = name if _NUMBER.search(name) or not archive else without_copy_marks(archive[1])
    numbers = tuple(each.lstrip("0") for each in _NUMBER.findall(numbered))
    return Label(name, numbers, name_date(name), folder_date(folder))


def without_copy_marks(stem: str) -> str:
    return _COPY_MARK.sub("", stem)


def is_serial(words: str) -> bool:
    """Whether a part of a plain name holds only dates, numbers and random ids."""
    words = re.sub(r"[\da-f]{8}(_[\da-f]{4}){3}_[\da-f]{12}", "", words)
    has_number = not words.strip("_") or bool(_NUMBER.search(words))
    return has_number and all(_SERIAL_WORD.fullmatch(word) for word in words.split("_"))
