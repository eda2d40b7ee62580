"""`lake.connect()`."""

from pathlib import Path

from lake.connection import Connection, open_lakes
from lake.settings import load_settings
from lake.sql import ident


def connect(target: str = "prod", *, project: str | Path | None = None) -> Connection:
    """A read-only DuckDB connection with the lake attached.

    >>> lake.connect().sql("from marts.fct_store_days").df()
    """
    settings = load_settings(Path(project) if project else None)
    lake = settings.lake_for(target)
    con = open_lakes(settings, target)
    con.execute(f"use {lake.alias if lake.is_prod else ident(lake.alias, lake.name)}")
    return con
