"""Reads from the lake the rows that the mirror needs, and as few others as it can."""

from dataclasses import dataclass
from functools import cached_property

import duckdb

from lake.ducklake.connection import Connection
from lake.ducklake.identity import INTERNAL_SCHEMA
from lake.ducklake.inventory import LakeFile, lake_files
from lake.history import deltas
from lake.history.deltas import Version
from lake.history.reshape import checksum
from lake.history.shapes import Relation, shape_at
from lake.mirror.columns import mirror_columns
from lake.mirror.state import MadeTable
from lake.settings import Lake
from lake.team import shared_tables
from lake.team.roles import ANALYST
from lake.team.shared_tables import MARTS, SharedTable


@dataclass
class LakeRows:
    con: Connection
    lake: Lake
    mirrored: int | None  # the snapshot that the mirror holds, if the lake still has it
    wanted: int

    def shared(self) -> list[tuple[SharedTable, Version]]:
        """The tables and views that the mirror should have."""
        relations = self._relations(self.wanted)
        shared = shared_tables.read(self.con, self.lake, self.wanted)
        if shared is None:  # The lake may have been built before releases recorded their grants.
            is_built = (INTERNAL_SCHEMA, "nodes") in relations
            marts = (place for place in relations if is_built and place[0] == MARTS)
            shared = [SharedTable(*place, [ANALYST]) for place in marts]
        return [
            (each, Version(relations[each.place], self.lake.alias, self.wanted))
            for each in shared
            if each.place in relations
        ]

    def all_of(self, version: Version, made: MadeTable) -> str:
        """What follows FROM to read a version. A view is run once, and its checksum noted."""
        made.checksum = None
        if not version.relation.is_view:
            return version.sql
        rows = f"temp.main._lake_view_{version.snapshot}"
        self.con.execute(f"create or replace temp table {rows} as from {version.sql}")
        made.checksum = "{} rows, sum {}".format(*checksum(self.con, rows))
        return rows

    def to_compare(self, new: Version, made: MadeTable) -> list[str] | None:
        """Two sets of rows that differ as the mirror's table and `new` do, or none if those agree.

        Returns None if the rows that the mirror holds cannot be read from the lake.
        """
        earlier = self._mirrored_relations.get((made.schema.lower(), made.name.lower()))
        if earlier is None or self.mirrored is None:
            return None
        old = Version(earlier, self.lake.alias, self.mirrored)
        paths = deltas.unshared_files(self._files, old, new)
        if paths == []:
            return []
        if paths and deltas.has_places(new.relation):
            return deltas.unshared_rows(self.con, old, new, paths)
        sent = made.checksum
        try:
            if mirror_columns(self.con, old.sql) != mirror_columns(self.con, new.sql):
                return None
            before = self.all_of(old, made)
        except (duckdb.BinderException, duckdb.CatalogException):  # The view did not work then.
            return None
        # A view that reads the clock or a file may not give again the rows that it gave then.
        return [before, self.all_of(new, made)] if made.checksum == sent else None

    def _relations(self, snapshot: int) -> dict[tuple[str, str], Relation]:
        found = shape_at(self.con, self.lake, snapshot).relations
        return {(schema.lower(), name.lower()): each for (schema, name), each in found.items()}

    @cached_property
    def _mirrored_relations(self) -> dict[tuple[str, str], Relation]:
        return {} if self.mirrored is None else self._relations(self.mirrored)

    @cached_property
    def _files(self) -> list[LakeFile]:
        return lake_files(self.con, self.lake)
