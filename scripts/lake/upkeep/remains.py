"""The places in a lake that may still hold something of erased rows, after a purge.

Nothing is searched for: the erased values are gone, and a model may have changed them anyway. A
table counts as free of them if it does not descend from an erased table, or if it has been worked
out again since from tables that were free of them.
"""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

from lake.ducklake import statistics, storage
from lake.ducklake.connection import Connection
from lake.ducklake.inventory import lake_files
from lake.ducklake.metadata import current_snapshot, metadata
from lake.history.shapes import shape_at
from lake.records.built import built_relations
from lake.records.tables import rows_of
from lake.settings import SANDBOXES, Settings
from lake.text import counted
from lake.upkeep import erasures

_REJECTS = "_lake.rejects"
_DELETE = "Delete the erased rows from it with `lake sql --write`"
_LANDING_TABLES = "select distinct lower(table_schema || '.' || table_name) from {}"


class Place(NamedTuple):
    name: str  # what `--cleared` takes
    remedy: str  # why it may hold them, and what to do

    def __str__(self) -> str:
        return f"{self.name}: {self.remedy}"


class Lineage:
    """Follows erased rows from table to table. Tables are named `schema.table`, in lower case."""

    def __init__(self, con: Connection, settings: Settings, cleared: Collection[str]) -> None:
        self._con, self._lake = con, (lake := settings.prod)
        self._cleared = {name.lower() for name in cleared}
        self._deletions = erasures.read(con, lake)
        now = current_snapshot(con, lake)
        relations = shape_at(con, lake, now).relations.values()
        self._relations = {str(each).lower(): each for each in relations if not each.is_internal}
        self._with_rows = {file.table_id for file in lake_files(con, lake) if file.is_read_at(now)}
        # A table's own row begins again when it is renamed, but those of its columns do not.
        created = f"select table_id, min(begin_snapshot) from {metadata(lake, 'column')} group by 1"
        self._created: dict[int, int] = dict(con.execute(created).fetchall())

        built = built_relations(con, lake)
        self._models = {".".join(each.relation[1:]): each for each in built if each.in_project}
        read = {".".join(name[1:]) for model in self._models.values() for name in model.reads}
        self._sources = {name for (name,) in rows_of(con, lake, "ledger", _LANDING_TABLES)}
        self._sources |= {n for n in self._deletions.by_hand if n.startswith("landing_")}
        self._sources |= {
            name
            for name in read - {".".join(each.relation[1:]) for each in built}
            if name not in self._relations or not self._relations[name].is_view
        }
        self._erased_at = max(map(self._deleted_at, self._sources), default=0)
        self._free_since: dict[str, float] = {}

    @property
    def has_erasure(self) -> bool:
        """Whether somebody has removed rows from a source since the last purge that succeeded."""
        return self._erased_at > 0

    def places(self) -> list[Place]:
        found = [*self._in_models(), *self._in_other_tables(), *self._in_sources()]
        return [place for place in found if place.name not in self._cleared]

    def _in_models(self) -> Iterator[Place]:
        for name, model in sorted(self._models.items()):
            if self._free_at(name) < math.inf or not self._has_rows(name):
                continue
            if model.materialized == "table":
                remedy = "It has not been built since. Run `lake build --target prod`."
            elif model.materialized == "snapshot":
                remedy = f"A dbt snapshot keeps its old rows. {_DELETE}."
            else:
                remedy = (
                    f"An incremental model keeps its old rows. {_DELETE}, or run `lake build "
                    f"--target prod --full-refresh --select {model.node_id.split('.')[2]}+`."
                )
            yield Place(name, remedy)

    def _in_other_tables(self) -> Iterator[Place]:
        all_free = max(filter(math.isfinite, map(self._free_at, self._models)), default=0)
        for name in sorted(self._relations.keys() - self._models.keys() - self._sources):
            if not (self.has_erasure and self._has_rows(name)):
                continue
            is_new = self._created[self._relations[name].id] > max(all_free, self._erased_at)
            if not is_new and self._deletions.by_hand.get(name, 0) < self._erased_at:
                yield Place(
                    name,
                    "No model builds it now, so nothing says where its rows came from. It may be "
                    f"the old table of a renamed model. {_DELETE}, or drop it.",
                )

    def _in_sources(self) -> Iterator[Place]:
        for name in sorted(self._sources & self._deletions.undone):
            yield Place(name, "A rollback brought back its deleted rows. Erase them again.")
        rejected = rows_of(self._con, self._lake, "rejects", _LANDING_TABLES)
        dealt_with = self._deletions.by_hand.get(_REJECTS, 0)
        if names := [name for (name,) in rejected if self._deleted_at(name) > dealt_with]:
            yield Place(_REJECTS, f"It holds lines that were rejected from {names[0]}. {_DELETE}.")
        stale = statistics.with_stale_ranges(self._con, self._lake)
        for name, table in self._relations.items():
            if table.id in stale and self._free_at(name):
                yield Place(
                    name,
                    "The catalog keeps a smallest or largest value for it that no file has any "
                    "more. Copy its rows to a new table, and drop this one.",
                )

    def _free_at(self, name: str) -> float:
        """The snapshot since which it has been free of erased rows: 0 if always, or infinity."""
        if name not in self._free_since:
            self._free_since[name] = 0  # An incremental model reads itself.
            self._free_since[name] = self._work_out(name)
        return self._free_since[name]

    def _work_out(self, name: str) -> float:
        model, deleted_at = self._models.get(name), self._deleted_at(name)
        if model is None:
            return deleted_at if name in self._sources else self._erased_at
        reads = (".".join(each[1:]) for each in model.reads if each.database == self._lake.alias)
        inputs = max(map(self._free_at, reads), default=0)
        if name in self._cleared:
            return deleted_at
        if not (inputs and self._has_rows(name)):
            return max(inputs, deleted_at)
        if self._deletions.by_hand.get(name, 0) >= min(inputs, self._erased_at or inputs):
            return deleted_at
        if model.materialized == "table":  # A build leaves it with just what its SQL gives.
            if (model.prod_snapshot or 0) < inputs:
                return math.inf
            # The snapshot that the build started from, since its children can be built with it.
            builds = (at - 1 for at in self._deletions.by_builds.get(name, []) if at > inputs)
            return next(builds, inputs)
        made_from = self._created[self._relations[name].id] - 1
        return made_from if made_from >= inputs else math.inf

    def _deleted_at(self, name: str) -> int:
        """A rollback can bring back a model's old rows, so what was done before it is void."""
        at = self._deletions.by_hand.get(name, 0)
        return max(at, self._deletions.last_rollback) if at else 0

    def _has_rows(self, name: str) -> bool:
        return name in self._relations and self._relations[name].id in self._with_rows


def in_files(settings: Settings, spared: list[str], cleared: Collection[str]) -> list[Place]:
    """The places outside prod's tables. `spared` names the files that maintenance left alone."""
    data_path = settings.prod.data_path
    found = [
        Place(
            data_path + name,
            "No snapshot has this file. A killed command or a restore may have left it. Delete it.",
        )
        for name in spared
    ]
    for folder in sorted(settings.home.glob("spill-*")):
        if storage.list_files(settings, f"{folder.as_posix()}/"):
            found.append(
                Place(str(folder), "It holds a command's working files. If none runs, delete it.")
            )
    files = storage.list_files(settings, f"{settings.storage}/{SANDBOXES}/")
    paths = (file.name.split("/") for file in files if file.name.endswith(".parquet"))
    for name in sorted({parts[0] for parts in paths if parts[1:2] != ["_lake"]}):
        found.append(Place(name, f"This sandbox has tables. Run `lake sandbox drop {name}`."))
    if uploads := storage.unfinished_uploads(settings, data_path):
        remedy = f"It has {counted(len(uploads), 'unfinished upload')}. Try again in an hour."
        found.append(Place(data_path, remedy))
    if versions := storage.old_versions(settings, f"{settings.storage}/"):
        remedy = (
            f"The bucket keeps {counted(len(versions), 'deleted file')} as old versions, such as "
            f"{versions[0]}. Delete them with the storage server's own tools."
        )
        found.append(Place(f"{settings.storage}/", remedy))
    return [place for place in found if place.name not in cleared]
