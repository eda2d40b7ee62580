"""What a snapshot says about itself. Nothing else reads or writes that JSON.

It is stored in DuckLake's `commit_extra_info`, as `{"kind": "load", ...details}`. This module does
not import DuckDB, so a command that has nothing to do can use it and still end quickly.
"""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from lake.sql.quoting import literal


class Kind(StrEnum):
    """The values are stored in lakes, so they never change."""

    CREATE = "create"
    LOAD = "load"
    ERASE = "erase"
    BUILD = "build"
    DBT = "dbt"  # a dbt command that is not a build, such as run-operation
    SQL = "sql"  # a change by hand
    ROLLBACK = "rollback"
    MAINTAIN = "maintain"
    MIGRATE = "migrate"
    STAGE = "stage"  # makes, fills or drops one of Spark's hidden tables


@dataclass
class Commit:
    kind: Kind | None  # None for a commit that another DuckLake client made
    message: str
    details: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, message: str | None, extra_info: str | None) -> "Commit":
        # Other clients may put anything in the extra info.
        with suppress(AttributeError, KeyError, TypeError, ValueError):
            details = json.loads(extra_info or "")
            return cls(Kind(details.pop("kind")), message or "", details)
        return cls(None, message or "")

    @property
    def extra_info(self) -> str:
        return json.dumps({"kind": self.kind, **self.details})

    def statement(self, alias: str, author: str) -> str:
        """The SQL that gives the open transaction this description."""
        return (
            f"call {alias}.set_commit_message({literal(author)}, {literal(self.message)}, "
            f"extra_info => {literal(self.extra_info)})"
        )


def has_kind(*kinds: Kind) -> str:
    """A condition on a row of `ducklake_snapshot_changes`, for DuckDB or SQLite."""
    starts = (Commit(kind, "").extra_info.removesuffix("}") for kind in kinds)
    tests = (f"instr(coalesce(commit_extra_info, ''), {literal(each)}) = 1" for each in starts)
    return f"({' or '.join(tests)})"
