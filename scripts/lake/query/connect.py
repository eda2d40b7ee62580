"""`lake.connect()`."""

from pathlib import Path
from typing import Literal, overload

from lake.ducklake.connection import Connection, attach, open_lakes
from lake.ducklake.metadata import is_attached
from lake.ducklake.snapshots import DISTRUST_STATISTICS, Moment, resolve, snapshots
from lake.errors import LakeError
from lake.query.edit import Edit, use
from lake.settings import Lake, Settings, load_settings


@overload
def connect(
    target: str = ...,
    *,
    at: Moment | None = ...,
    write: Literal[False] = ...,
    project: str | Path | None = ...,
) -> Connection: ...
@overload
def connect(
    target: str = ...,
    *,
    write: Literal[True],
    message: str | None = ...,
    project: str | Path | None = ...,
) -> Edit: ...
def connect(
    target: str = "prod",
    *,
    at: Moment | None = None,
    write: bool = False,
    message: str | None = None,
    project: str | Path | None = None,
) -> Connection | Edit:
    """A read-only DuckDB connection with the lake attached, as it is now or was `at` a moment.

    >>> lake.connect().sql("from marts.fct_store_days").df()

    With `write=True`, a `with` block is committed as one snapshot, or not at all:

    >>> with lake.connect(write=True, message="Fix a name") as con:
    ...     con.execute("update landing_crm.accounts set name = 'Acme' where id = 7")
    """
    settings = load_settings(Path(project) if project else None)
    if not write:
        con = reader(settings, target, at)
        return con.execute("set python_enable_replacements = true")  # The caller's data frames.
    if at is not None:
        raise LakeError("The past cannot be changed. To return to it, use `lake rollback`.")
    return Edit(settings, settings.lake_for(target), message, frames=True)


def reader(settings: Settings, target: str = "prod", at: Moment | None = None) -> Connection:
    con = open_lakes(settings, target, interactive=True)
    try:
        if at is not None:
            for lake, snapshot in pins(con, settings, target, at).items():
                con.execute(f"detach {lake.alias}")
                attach(con, settings, lake, snapshot=snapshot, interactive=True)
            con.execute(DISTRUST_STATISTICS)
        con.execute("set python_enable_replacements = false")
        use(con, settings.lake_for(target))
    except BaseException:
        con.close()
        raise
    return con


def pins(con: Connection, settings: Settings, target: str, at: Moment) -> dict[Lake, int]:
    """The snapshot of each lake at that moment. A number is one of the target's own lake."""
    lake, prod = settings.lake_for(target), settings.prod
    found = resolve(snapshots(con, lake), at)
    if lake.is_prod or not is_attached(con, prod):
        return {lake: found.id}
    time = found.time if str(at).strip().isdecimal() else at
    return {prod: resolve(snapshots(con, prod), time).id, lake: found.id}
