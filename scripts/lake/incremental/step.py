"""What a node needs now, and why. One decision serves dbt, the run without dbt, and the log."""

from dataclasses import dataclass
from enum import StrEnum


class Method(StrEnum):
    """The values are what the log says."""

    SKIP = "up to date"
    CHANGED_KEYS = "changed keys"  # recompute some keys, and write the rows that differ
    COMPARED_ROWS = "compared all rows"  # recompute everything, and write the rows that differ
    ALL_ROWS = "all rows"  # empty the table, and fill it again
    TEST_CHANGES = "tested changes"  # run a test on the rows that have changed, where it can be
    AS_IN_PROD = "as in prod"  # in a sandbox: a view of prod's table, or a test that passed there
    DROP = "drop"  # a table or view whose model is gone
    WITH_DBT = "run by dbt"  # as plain dbt would: a table is replaced, and a test reads every row


@dataclass(frozen=True)
class Step:
    method: Method
    reason: str = ""  # why no cheaper method would do, such as "its code has changed"

    def describe(self, outcome: str = "") -> str:
        """For the log: "changed keys: +105 -3 rows", or "all rows (it has no split_by)"."""
        done = f"{self.method}: {outcome}" if outcome else str(self.method)
        return f"{done} ({self.reason})" if self.reason else done
