"""The steps of `lake demo` that no other command has."""

from pathlib import Path
from typing import Any

import duckdb

from lake.ducklake.connection import open_lakes
from lake.errors import LakeError, NoLakeError
from lake.example.generate import generate
from lake.settings import Settings

FOLDER = "demo-data"
SUMMARY_COLUMNS = ("store", "orders", "revenue", "gross profit")
_FILES = 7


def example_files(settings: Settings) -> Path:
    """The folder that holds a generated year. Refuses a project that has moved on to real data."""
    if not (settings.root / "models/staging/stg_orders.sql").exists():
        raise LakeError("This project has no jaffle shop example. Try `lake init DIR` for one.")
    if _holds_only_other_data(settings):
        raise LakeError(
            "landing_jaffle holds your own files, and the demo would mix made-up orders into "
            "them. Run it in a new project: `lake init DIR`. Nothing was changed."
        )
    folder = settings.root / FOLDER
    if len(list(folder.glob("raw_*.csv"))) < _FILES:
        generate(folder)
    return folder


def summary(settings: Settings) -> list[tuple[Any, ...]]:
    with open_lakes(settings) as con:
        return con.execute("""
            select stores.store_name, sum(days.order_count), sum(days.revenue), sum(gross_profit)
            from datalake.marts.fct_store_days as days
            join datalake.marts.dim_stores as stores using (store_id)
            group by all
            order by 3 desc
        """).fetchall()


def _holds_only_other_data(settings: Settings) -> bool:
    try:
        with open_lakes(settings) as con:
            found = con.execute(f"""
                select not bool_or(contains(path, '{FOLDER}')) from datalake._lake.ledger
                where table_schema = 'landing_jaffle'
            """).fetchall()
    except (NoLakeError, duckdb.CatalogException):
        return False
    return found == [(True,)]
