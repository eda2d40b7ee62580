"""Finds each source's table: in the sandbox if it was landed or built there, or else in prod."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from lake.dbt import patches
from lake.dbt.graph import builders, inputs, relation_of
from lake.incremental.link import Link
from lake.incremental.staleness.timeline import Timeline
from lake.sql.parsing import Relation
from lake.sql.quoting import ident

_LAKES = ("sandbox", "datalake")


class Sources:
    def __init__(self, link: Link, task: Any) -> None:
        """Points the manifest's sources at their tables. One that has none is left as it is."""
        self._link, self._manifest = link, task.manifest
        self.looked_for: dict[tuple[str, ...], bool] = {}  # and whether each table was there
        sources = [each for each in task.manifest.sources.values() if _is_a_table(each)]
        self._locate(each for each in sources if each.database.lower() in _LAKES)

        def locate_others() -> None:
            """Such as `database: raw`, in a project that comes from another warehouse."""
            if others := [each for each in sources if each.database.lower() not in _LAKES]:
                names = link.con.execute("select lower(database_name) from duckdb_databases()")
                attached = {name for (name,) in names.fetchall()}
                self._locate(each for each in others if each.database.lower() not in attached)

        def after_hooks(before_run: Callable[..., Any], *args: Any) -> Any:
            status = before_run(*args)  # An on-run-start hook may attach a database.
            if not link.is_aborted():
                locate_others()
            return status

        if hasattr(task, "before_run"):
            patches.around(task, "before_run", after_hooks)
        else:
            locate_others()

    def advice(self, failed_nodes: Iterable[Any]) -> str | None:
        """What to run, if those nodes read a table that has not landed."""
        missing = {
            f"{source.schema}.{source.identifier}"
            for node in failed_nodes
            for source in inputs(self._manifest, node)
            if source.resource_type == "source" and _is_a_table(source)
            if source.database.lower() in _LAKES
            if relation_of(source) not in self._existing | self._built
        }
        if not missing:
            return None
        return (
            f"Nothing has landed yet in {', '.join(sorted(missing))}. "
            "Run `lake load PATH` on your files, or `lake demo` for the example data."
        )

    def _locate(self, sources: Iterable[Any]) -> None:
        for source in sources:
            if self._link.lake.is_prod and source.database == self._link.lake.alias:
                continue
            for database in _LAKES[self._link.lake.is_prod :]:
                table = relation_of(source)._replace(database=database)
                if table not in self._built:
                    self.looked_for[table] = table in self._existing
                if table in self._built or table in self._existing:
                    source.database = database
                    source.relation_name = ident(database, source.schema, source.identifier)
                    break

    @cached_property
    def _existing(self) -> set[Relation]:
        link = self._link
        return {name for lake in link.attached for name in Timeline(link.con, lake, None).relations}

    @cached_property
    def _built(self) -> set[Relation]:
        """Some projects declare their seeds as sources."""
        return set(builders(self._manifest))


def _is_a_table(source: Any) -> bool:
    meta = {**source.source_meta, **source.meta, **source.config.meta}
    settings = {*meta, *source.config.to_dict()}
    return bool(source.database) and not settings & {"external_location", "plugin"}
