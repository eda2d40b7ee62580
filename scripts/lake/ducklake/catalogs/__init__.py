"""The three databases that can hold a lake's catalog, behind one interface.

Nothing outside this package asks which kind a catalog is. Importing it loads neither DuckDB nor
psycopg, so that a command with nothing to do can still end quickly.
"""

from lake.ducklake.catalogs.base import Catalog, Turn
from lake.ducklake.catalogs.embedded import DuckDBCatalog, SQLiteCatalog
from lake.ducklake.catalogs.postgres import PostgresCatalog
from lake.settings import Lake, Settings

__all__ = ["Catalog", "Turn", "catalog_of"]

_KINDS: dict[str, type[Catalog]] = {
    "sqlite": SQLiteCatalog,
    "duckdb": DuckDBCatalog,
    "postgres": PostgresCatalog,
}


def catalog_of(settings: Settings, lake: Lake | None = None) -> Catalog:
    """The catalog of a lake, by default prod. Nothing is opened until a method needs it."""
    return _KINDS[settings.catalog](settings, lake or settings.prod)
