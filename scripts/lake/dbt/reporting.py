"""What a run tells its user, through dbt's own log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb
from dbt.artifacts.schemas.results import TestStatus
from dbt.artifacts.schemas.run import RunResult
from dbt_common.events.base_types import EventLevel
from dbt_common.events.functions import fire_event
from dbt_common.events.types import Note
from dbt_common.exceptions import DbtRuntimeError

from lake.ducklake.connection import Connection
from lake.errors import describe, is_expected
from lake.records.run_records import without_values
from lake.settings import Lake, Settings

_ROWS_SHOWN = 5


class ToDbtLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        fire_event(Note(msg=record.getMessage()), EventLevel.INFO)  # --warn-error ignores it.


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
        text = describe(error, settings)
        if settings and isinstance(error, duckdb.Error) and not shows_values(settings):
            text = without_values(text)
        raise DbtRuntimeError(text) from None


def shows_values(settings: Settings) -> bool:
    """More people can read a CI log than may read the lake."""
    env = settings.env
    is_ci = env.get("CI", "").lower() not in ("", "0", "false")
    return not is_ci or env.get("LAKE_SHOW_ROWS", "").lower() in ("1", "true", "yes")


def result_for(node: Any, status: Any, message: str | None) -> Any:
    return RunResult(
        node=node,
        status=status,
        timing=[],
        thread_id="lake",
        execution_time=0,
        message=message,
        adapter_response={"_message": message or "OK"},
        failures=0 if status == TestStatus.Pass else None,
    )


def failing_rows(con: Connection, settings: Settings, test: Any) -> str:
    """A few of a failed test's rows, taken now because a rollback will remove them."""
    if not shows_values(settings):
        return f"The rows that fail {test.name} are not shown in CI. LAKE_SHOW_ROWS=1 shows them."
    try:
        found = con.sql(f"from (\n{test.compiled_code}\n) limit {_ROWS_SHOWN}").select(
            "columns(*)::varchar"
        )
        rows = [dict(zip(found.columns, row, strict=True)) for row in found.fetchall()]
    except duckdb.Error as error:
        return f"The rows that fail {test.name} could not be read: {error}"
    lines = (", ".join(f"{name}={_shown(value)}" for name, value in row.items()) for row in rows)
    return "\n  ".join([f"Rows that fail {test.name} (up to {_ROWS_SHOWN}):", *lines])


def conclude(lake: Lake, problems: list[str], outcome: str | None) -> None:
    for problem in problems:
        fire_event(Note(msg=problem), EventLevel.ERROR)
    if outcome:
        fire_event(Note(msg=outcome), EventLevel.INFO)
    elif lake.is_prod:
        fire_event(Note(msg="Nothing was published. Prod is as it was."), EventLevel.ERROR)


def _shown(value: str | None) -> str:
    if value is None:
        return "null"
    return value[:80] if value.isprintable() else repr(value[:80])
