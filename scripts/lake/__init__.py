"""Load files into a DuckLake, build it with dbt, and look after it."""

from typing import TYPE_CHECKING, Any

from lake.errors import LakeError

if TYPE_CHECKING:
    from lake.query.connect import connect

__all__ = ["LakeError", "connect"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `lake --help` does not pay for DuckDB.
    if name == "connect":
        from lake.query.connect import connect

        return connect
    raise AttributeError(name)
