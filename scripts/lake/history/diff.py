"""What differs between two snapshots of a lake, or between prod and a sandbox."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import duckdb

from lake.ducklake.connection import Connection, open_lakes
from lake.ducklake.inventory import LakeFile, lake_files
from lake.ducklake.metadata import current_snapshot, is_attached
from lake.ducklake.snapshots import DISTRUST_STATISTICS, Moment, resolve, snapshots
from lake.ducklake.transactions import reading
from lake.errors import LakeError
from lake.history import deltas
from lake.history.compare import RowChanges, compare, count_rows, is_unique
from lake.history.deltas import Version
from lake.history.keys import DeclaredKeys
from lake.history.shapes import Relation, StoredColumn, check_names, columns_of, is_named, shape_at
from lake.records.built import built_relations
from lake.settings import Lake, Settings

Pair = tuple[Version | None, Version | None]


@dataclass(frozen=True)
class Options:
    tables: Sequence[str] = ()  # by default, all
    key: Sequence[str] = ()  # by default, each table's declared key
    samples: int = 3  # of each kind of change
    internal: bool = False  # whether to include the ledger and our other records


@dataclass
class TableDiff:
    table: str
    is_view: bool
    status: str = "unchanged"  # or added, removed, changed
    columns_added: dict[str, str] = field(default_factory=dict)
    columns_removed: dict[str, str] = field(default_factory=dict)
    columns_retyped: dict[str, tuple[str, str]] = field(default_factory=dict)
    rows_before: int | None = None
    rows_after: int | None = None
    rows: RowChanges | None = None  # None where rows were not compared
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Diff:
    before: str
    after: str
    tables: list[TableDiff]

    @property
    def changed(self) -> list[TableDiff]:
        return [table for table in self.tables if table.status != "unchanged"]


def diff_snapshots(
    settings: Settings, target: str, start: Moment | None, end: Moment | None, options: Options
) -> Diff:
    """`end` is by default the newest snapshot, and `start` the one before the last change."""
    lake = settings.lake_for(target)
    with open_lakes(settings, target) as con, reading(con, lake):
        con.execute(DISTRUST_STATISTICS)
        kept = snapshots(con, lake)
        last = kept[-1] if end is None else resolve(kept, end)
        if start is None:
            real = [each.id for each in kept if not (each.is_hidden or each.is_compaction)]
            start = max(real, default=kept[0].id) - 1
            if start < kept[0].id:
                raise LakeError(f"There is nothing to compare: the oldest kept is {kept[0]}.")
        first = resolve(kept, start)
        old, new = (shape_at(con, lake, each.id).relations for each in (first, last))
        pairs = [
            (_version(old.get(name), lake, first.id), _version(new.get(name), lake, last.id))
            for name in sorted(old.keys() | new.keys())
        ]
        # A view changes only if its tables or its SQL do, so its rows are compared only on request.
        view_rows = bool(options.tables) and lake.is_prod
        differ = _Differ(
            con, DeclaredKeys(settings.root), options, view_rows, lake_files(con, lake)
        )
        return Diff(f"snapshot {first.id}", f"snapshot {last.id}", differ.all(pairs))


def diff_sandbox(con: Connection, settings: Settings, target: str, options: Options) -> Diff:
    """`con` is from `open_lakes`. What was not built in the sandbox does not count as removed."""
    lake, prod = settings.lake_for(target), settings.prod
    with reading(con, *_attached(con, prod, lake)):
        published, built = (
            list(shape_at(con, each, current_snapshot(con, each)).relations.values())
            if is_attached(con, each)
            else []
            for each in (prod, lake)
        )
        in_prod = built_relations(con, prod) if published else []
        by_name = {_lower_name(each): each for each in published}
        by_node = {each.node_id: by_name.get(each.relation[1:]) for each in in_prod}
        nodes = {each.relation[1:]: each for each in built_relations(con, lake)}
        pairs: list[Pair] = []
        for relation in built:
            node = nodes.get(_lower_name(relation))
            # A borrowed view only passes on prod's own rows, so there is nothing to compare.
            if node and node.borrowed and not options.tables:
                continue
            old = (node and by_node.get(node.node_id)) or _counterpart(relation, published, lake)
            pairs.append((_version(old, prod), Version(relation, lake.alias)))
        differ = _Differ(con, DeclaredKeys(settings.root), options, True, [])
        return Diff(prod.name, lake.name, differ.all(pairs))


def _lower_name(relation: Relation) -> tuple[str, str]:
    return relation.schema.lower(), relation.name.lower()


def _attached(con: Connection, *lakes: Lake) -> list[Lake]:
    return [lake for lake in lakes if is_attached(con, lake)]


def _version(relation: Relation | None, lake: Lake, snapshot: int | None = None) -> Version | None:
    return Version(relation, lake.alias, snapshot) if relation else None


def _counterpart(built: Relation, published: list[Relation], sandbox: Lake) -> Relation | None:
    """Prod's relation of the same name. A sandbox has all its models in one schema, unlike prod."""
    found = [each for each in published if each.name.lower() == built.name.lower()]
    if built.schema != sandbox.name:
        return next((each for each in found if each.schema == built.schema), None)
    models = [each for each in found if not each.schema.startswith(("landing_", "_lake"))]
    return min(models, key=lambda each: each.schema == "main", default=None)


@dataclass
class _Differ:
    con: Connection
    keys: DeclaredKeys
    options: Options
    view_rows: bool
    files: list[LakeFile]

    def all(self, pairs: list[Pair]) -> list[TableDiff]:
        named = [([each.relation for each in pair if each], pair) for pair in pairs]
        wanted = self.options.tables
        check_names((str(each) for relations, _ in named for each in relations), wanted)
        return [
            self._one(relations, *pair)
            for relations, pair in named
            if any(is_named(str(each), name) for each in relations for name in wanted)
            or (not wanted and (self.options.internal or not relations[0].is_internal))
        ]

    def _one(
        self, relations: list[Relation], old: Version | None, new: Version | None
    ) -> TableDiff:
        result = TableDiff(str(relations[0]), relations[-1].is_view)
        with_rows = self.view_rows or not any(each.is_view for each in relations)
        if old is None or new is None:
            result.status = "removed" if old else "added"
        elif old.alias == new.alias:  # A sandbox's views and layout differ from prod's by design.
            if (old.relation.query, old.relation.aliases) != (
                new.relation.query,
                new.relation.aliases,
            ):
                result.notes.append("The view's definition changed.")
            if old.relation.comments_and_layout != new.relation.comments_and_layout:
                result.notes.append("Its descriptions, partitioning or sort order changed.")
            result.status = "changed" if result.notes else result.status
        try:
            if old and new:
                self._compare(result, old, new, with_rows)
            elif with_rows:
                result.rows_before = count_rows(self.con, old.sql) if old else 0
                result.rows_after = count_rows(self.con, new.sql) if new else 0
                result.rows = RowChanges(added=result.rows_after, removed=result.rows_before)
        except (duckdb.CatalogException, duckdb.BinderException) as error:
            if not any(each.is_view for each in relations):
                raise
            result.status = "changed" if result.status == "unchanged" else result.status
            result.notes.append(f"The view cannot be read. {str(error).splitlines()[0]}")
        return result

    def _compare(self, result: TableDiff, old: Version, new: Version, with_rows: bool) -> None:
        paths = deltas.unshared_files(self.files, old, new)
        if paths == [] or not (with_rows or result.notes):
            return
        before, after = ({c.name: c for c in columns_of(self.con, each.sql)} for each in (old, new))
        shared = [(column, after[name]) for name, column in before.items() if name in after]
        result.columns_added = {name: c.type for name, c in after.items() if name not in before}
        result.columns_removed = {name: c.type for name, c in before.items() if name not in after}
        result.columns_retyped = {a.name: (a.type, b.type) for a, b in shared if a.type != b.type}
        if result.columns_added or result.columns_removed or result.columns_retyped:
            result.status = "changed"
        if not with_rows:
            return
        sides = [self._stored("_lake_before", old), self._stored("_lake_after", new)]
        result.rows_before, result.rows_after = (count_rows(self.con, side) for side in sides)
        if paths and deltas.has_places(old.relation):
            sides = deltas.unshared_rows(self.con, old, new, paths)
        key = self._key(result, old.relation, shared, sides)
        rows = compare(self.con, sides[0], sides[1], shared, key, self.options.samples)
        result.rows = rows
        if rows.added or rows.removed or rows.changed:
            result.status = "changed"

    def _stored(self, name: str, version: Version) -> str:
        """A view is computed once, because a comparison reads each side several times."""
        if not version.relation.is_view:
            return version.sql
        self.con.execute(f"create or replace temp table {name} as from {version.sql}")
        return f"temp.main.{name}"

    def _key(
        self,
        result: TableDiff,
        relation: Relation,
        shared: list[tuple[StoredColumn, StoredColumn]],
        sides: list[str],
    ) -> list[str]:
        names = {column.name.lower(): column.name for column, _ in shared}
        wanted = self.options.key or self.keys.of(relation)
        if absent := [name for name in wanted if name.lower() not in names]:
            problem = f"The key column {absent[0]} is not on both sides of {relation}"
            if self.options.key and self.options.tables:
                raise LakeError(f"{problem}. Choose among: {', '.join(names.values())}.")
            result.notes.append(f"{problem}, so whole rows were compared.")
            return []
        key = list(dict.fromkeys(names[name.lower()] for name in wanted))
        if key and not all(is_unique(self.con, side, key) for side in sides):
            result.notes.append(f"The key {', '.join(key)} repeats, so whole rows were compared.")
            return []
        return key
