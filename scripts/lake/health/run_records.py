"""The former place of `lake.records.run_records`, until its last user has moved."""

import json
from pathlib import Path

from lake.ducklake.connection import Connection
from lake.records.run_records import (
    FAILED_RUNS,
    UP_TO_DATE,
    NodeResult,
    RunRecord,
    record_published,
    save_manifest,
    saved_manifest,
    without_values,
)
from lake.settings import Lake
from lake.sql.quoting import literal

__all__ = [
    "FAILED_RUNS",
    "UP_TO_DATE",
    "NodeResult",
    "RunRecord",
    "record_failed",
    "record_published",
    "save_manifest",
    "saved_manifest",
    "without_values",
]


def record_failed(con: Connection, lake: Lake, run: RunRecord) -> None:
    folder = lake.data_path + FAILED_RUNS
    if not lake.on_s3:
        Path(folder).mkdir(exist_ok=True)
    file = f"{folder}/{run.finished_at:%Y%m%dT%H%M%S}-{run.invocation_id}.json"
    con.execute(f"""
        copy (select {literal(json.dumps(run.stored()))}) to {literal(file)}
        (format csv, header false, quote '', escape '', delimiter '\t')
    """)
