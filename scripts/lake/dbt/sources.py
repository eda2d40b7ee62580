"""Finds each source table: in the developer's sandbox if they landed it there, else in prod."""

from collections.abc import Iterable
from typing import Any

import duckdb

from lake.errors import LakeError
from lake.incremental.link import Link
from lake.sql.parsing import Relation
from lake.sql.quoting import ident


def prefer_sandbox(link: Link, manifest: Any) -> None:
    if link.lake.is_prod or link.lake not in link.attached:
        return
    found = link.con.execute(
        "select schema_name, table_name from duckdb_tables() where database_name = 'sandbox'"
    ).fetchall()
    landed = {Relation.of("sandbox", schema, name) for schema, name in found}
    for source in _landed_sources(manifest.sources.values()):
        if Relation.of("sandbox", source.schema, source.identifier) in landed:
            source.database = "sandbox"
            source.relation_name = ident("sandbox", source.schema, source.identifier)


def require(link: Link, manifest: Any, selected: Iterable[str]) -> None:
    """Says what to run if a selected node needs a table that has not landed."""
    needed = set(selected)
    for node_id in needed & manifest.nodes.keys():
        needed.update(manifest.nodes[node_id].depends_on_nodes)
    missing = []
    for source in _landed_sources(manifest.sources[n] for n in needed & manifest.sources.keys()):
        try:
            link.con.sql(f"from {ident(source.database, source.schema, source.identifier)}")
        except duckdb.CatalogException:
            missing.append(f"{source.schema}.{source.identifier}")
    if missing:
        raise LakeError(
            f"Nothing has landed yet in {', '.join(sorted(missing))}. "
            "Run `lake load PATH` on your files, or `lake demo` for the example data."
        )


def _landed_sources(sources: Iterable[Any]) -> list[Any]:
    return [
        source
        for source in sources
        if source.database in ("datalake", "sandbox")
        and "external_location" not in {**source.source_meta, **source.meta, **source.config.meta}
    ]
