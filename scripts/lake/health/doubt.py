"""One reason to doubt prod's data, and the wording that all doubts share."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from pathlib import PureWindowsPath

from lake.records.run_records import BEFORE_ANY_ROW
from lake.records.side_files import Json

BUILD = "Run `lake build --target prod`."
_NAMES_SHOWN = 5


class Severity(StrEnum):
    ERROR = "error"  # The data cannot be trusted.
    WARNING = "warning"  # It can, but someone should look.


class Cause(StrEnum):
    """The values are stored, and are part of `lake status --format json`."""

    UNREADABLE = "unreadable"
    REFUSED = "refused"
    FAILED = "failed"
    BEHIND = "behind"
    UNTESTED = "untested"
    LATE = "late"
    UNMATCHED = "unmatched"
    REJECTS = "rejects"
    SIZE = "size"
    WARNED = "warned"
    BACKUP = "backup"
    MAINTAIN = "maintain"
    MIRROR = "mirror"
    OUTDATED = "outdated"


@dataclass(frozen=True)
class Doubt:
    cause: Cause
    subject: str  # the table or node that it is about; empty if it is about the whole lake
    severity: Severity
    text: str
    remedy: str
    affects: tuple[str, ...] = ()  # tables
    # A doubt that only time will bring, such as a late source, is made ahead of that time. So a
    # stored verdict stays true while the lake does not change.
    since: datetime | None = None
    until: datetime | None = None

    @property
    def id(self) -> str:
        return f"{self.cause}:{self.subject}" if self.subject else str(self.cause)

    def holds_at(self, time: datetime) -> bool:
        return (self.since or time) <= time and (self.until is None or time < self.until)

    def lines(self) -> list[str]:
        affects = [f"Affects {listed(self.affects)}."] if self.affects else []
        return [self.text, *affects, self.remedy]

    def stored(self) -> Json:
        return {
            "id": self.id,
            "cause": self.cause,
            "subject": self.subject,
            "severity": self.severity,
            "text": self.text,
            "affects": list(self.affects),
            "remedy": self.remedy,
            "since": self.since and self.since.isoformat() + "Z",
            "until": self.until and self.until.isoformat() + "Z",
        }

    @classmethod
    def from_stored(cls, form: Json) -> "Doubt":
        since, until = (
            form[key] and datetime.fromisoformat(form[key].removesuffix("Z"))
            for key in ("since", "until")
        )
        cause, severity = Cause(form["cause"]), Severity(form["severity"])
        texts = form["text"], form["remedy"], tuple(form["affects"])
        return cls(cause, form["subject"], severity, *texts, since, until)


def listed(names: Iterable[str]) -> str:
    """`a, b and c`, or the first few and how many more."""
    *first, last = everything = list(names)
    if len(everything) > _NAMES_SHOWN + 1:
        first, last = first[:_NAMES_SHOWN], f"{len(everything) - _NAMES_SHOWN:,} more"
    return f"{', '.join(first)} and {last}" if first else last


def when(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"


def file_label(path: str) -> str:
    """A file in the project keeps its path. Any other shows only its name and its own folder."""
    parsed = PureWindowsPath(path)  # It splits at either kind of slash.
    is_outside = parsed.anchor or "://" in path
    return ".../" + "/".join(parsed.parts[1:][-2:]) if is_outside else path


def safe_error(message: str) -> str:
    """An error that a query raised over rows may show one unquoted, so only its kind is kept."""
    kinds = re.findall(r"(?:[A-Z]\w* |of )+Error(?=:| in )|\w+Error(?=:)", message)
    if kinds and not re.search(BEFORE_ANY_ROW, message):
        return f"{kinds[-1]}."
    return message if message.endswith(".") else f"{message}."
