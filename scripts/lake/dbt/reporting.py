"""What a run tells its user, through dbt's own log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb
from dbt_common.events.base_types import EventLevel
from dbt_common.events.functions import fire_event
from dbt_common.events.types import Note
from dbt_common.exceptions import DbtRuntimeError

from lake.ducklake.connection import Connection
from lake.errors import describe, is_expected
from lake.settings import Lake, Settings

_ROWS_SHOWN = 5


class ToDbtLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        fire_event(Note(msg=record.getMessage()), EventLevel.INFO)


@contextmanager
def as_dbt_errors(settings: Settings | None = None) -> Iterator[None]:
    """dbt shows its own kind of error without a traceback."""
    try:
        yield
    except KeyboardInterrupt:
        raise DbtRuntimeError("Interrupted.") from None
    except Exception as error:
        if not is_expected(error):
            raise
        raise DbtRuntimeError(describe(error, settings)) from None


def failing_rows(con: Connection, test: Any) -> str:
    """A few of a failed test's rows, taken now because a rollback will remove them."""
    try:
        found = con.sql(f"from (\n{test.compiled_code}\n) limit {_ROWS_SHOWN}").select(
            "columns(*)::varchar"
        )
        rows = [dict(zip(found.columns, row, strict=True)) for row in found.fetchall()]
    except duckdb.Error as error:
        return f"The rows that fail {test.name} could not be read: {error}"
    lines = (", ".join(f"{name}={_shown(value)}" for name, value in row.items()) for row in rows)
    return "\n  ".join([f"Rows that fail {test.name} (up to {_ROWS_SHOWN}):", *lines])


def conclude(lake: Lake, samples: list[str], outcome: str | None) -> None:
    for sample in samples:
        fire_event(Note(msg=sample), EventLevel.ERROR)
    if outcome:
        fire_event(Note(msg=outcome), EventLevel.INFO)
    elif lake.is_prod:
        fire_event(Note(msg="Nothing was published. Prod is as it was."), EventLevel.ERROR)


def _shown(value: str | None) -> str:
    if value is None:
        return "null"
    return value[:80] if value.isprintable() else repr(value[:80])
