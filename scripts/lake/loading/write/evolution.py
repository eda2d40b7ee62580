"""Brings a landing table in line with its declaration, in place, so that it keeps its history."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from lake.ducklake.connection import Connection
from lake.errors import LakeError
from lake.loading.check import styles, values
from lake.loading.check.numbers import LEADING_ZERO, matches
from lake.loading.declare import types
from lake.loading.declare.tables import PROVENANCE, Column, LandingTable
from lake.loading.faults import printable, quoted
from lake.loading.files.workspace import Workspace, file_list
from lake.loading.formats.names import Names
from lake.sql.duplicates import may_repeat
from lake.sql.quoting import ident, literal


@dataclass
class Evolution:
    table: LandingTable  # as declared, plus any undeclared stored columns, which are optional
    relation: str
    rows: str  # a relation of the stored rows, as they will be after the change
    alterations: list[str] = field(default_factory=list)
    rewrites: bool = False
    notices: list[str] = field(default_factory=list)

    def apply(self, con: Connection, workspace: Workspace) -> None:
        path = workspace.new_path()
        if self.rewrites:
            con.execute(f"copy {self.rows} to {literal(path)} (format parquet)")
            con.execute(f"delete from {self.relation}")
        for alteration in self.alterations:
            con.execute(f"alter table {self.relation} {alteration}")
        if self.rewrites:
            rows = f"from read_parquet({file_list([path])})"
            con.execute(f"insert into {self.relation} by name {rows}")


def plan(
    con: Connection, table: LandingTable, relation: str, stored: Mapping[str, str]
) -> Evolution:
    """Plans the changes, and makes none. Refuses if a stored value would not convert exactly."""
    if not PROVENANCE.keys() <= stored.keys():
        raise LakeError(
            f"{table} exists, but has no {', '.join(PROVENANCE)} columns, so no load made it. "
            f"Drop it, or choose another name in {table.declared_in}. Nothing was loaded."
        )
    kinds = {name: types.canonical(kind) for name, kind in stored.items() if name not in PROVENANCE}
    sources: dict[str, list[str]] = {column.name: [] for column in table.columns}
    undeclared = []
    for name, declared in zip(kinds, Names(table).columns([*kinds]), strict=True):
        if declared in sources:
            sources[declared].append(name)
        else:
            undeclared.append(Column(name, kinds[name], True, spelling=table.spelling))

    evolution = Evolution(replace(table, columns=(*table.columns, *undeclared)), relation, relation)
    selects = [
        f"{_evolve(con, evolution, column, {n: kinds[n] for n in sources[column.name]})} "
        f"as {ident(column.name)}"
        for column in table.columns
    ]
    if evolution.alterations:
        rest = map(ident, [*(column.name for column in undeclared), *PROVENANCE])
        evolution.rows = f"(select {', '.join([*selects, *rest])} from {relation})"
    return evolution


def check_key(con: Connection, evolution: Evolution) -> None:
    """Refuses a key that is empty or repeated in the stored rows, since a merge would lose rows."""
    table, rows = evolution.table, evolution.rows
    key = ", ".join(map(ident, table.key))
    empty = " or ".join(f"{ident(name)} is null" for name in table.key)
    [(count, lacking)] = con.execute(
        f"select count(*), count(*) filter ({empty}) from {rows}"
    ).fetchall()
    cause = f"{lacking:,} of its rows have no value there" if lacking else None
    if not cause and may_repeat(con, rows, key, count):
        text = f"concat_ws(', ', {key})"
        repeats = f"select {text} from {rows} group by {key} having count(*) > 1 limit 1"
        for (value,) in con.execute(repeats).fetchall():
            cause = f"several of its rows have the key {quoted(value)}"
    if cause:
        raise LakeError(
            printable(f"{table} cannot be merged by {', '.join(table.key)}: {cause}. ")
            + f"Change `key` in {table.declared_in}, or mend the rows with `lake sql --write`. "
            "Nothing was loaded."
        )


def _evolve(con: Connection, evolution: Evolution, column: Column, kinds: dict[str, str]) -> str:
    """Plans how the stored columns in `kinds` become `column`. Returns SQL for its new value."""
    name, wanted = ident(column.name), column.data_type

    def note(change: str, *alterations: str) -> None:
        evolution.notices.append(printable(f"{evolution.table}: {change}."))
        evolution.alterations += alterations

    if not kinds:
        note(f"added the column {column.name}", f"add column {name} {wanted}")
        return f"null::{wanted}"
    (old, kind), *others = kinds.items()
    is_renamed = old.lower() != column.name.lower()
    # DuckLake cannot both rename and retype one column in a transaction.
    if not others and (kind == wanted or (types.widens(kind, wanted) and not is_renamed)):
        if is_renamed:
            note(f"renamed {old} to {column.name}", f"rename column {ident(old)} to {name}")
        if kind != wanted:
            note(f"widened {old} from {kind} to {wanted}", f"alter {ident(old)} type {wanted}")
        return f"{ident(old)}::{wanted}"

    converted = [_converted(con, evolution, column, *stored) for stored in kinds.items()]
    value = f"coalesce({', '.join(converted)})"
    disagree = " or ".join(f"{each} <> {value}" for each in converted)
    if others and con.execute(f"from {evolution.relation} where {disagree} limit 1").fetchall():
        raise LakeError(
            f"{evolution.table} has rows with different values in {' and '.join(kinds)}, so they "
            f"cannot become one column. Change `renamed_from` in {evolution.table.declared_in}. "
            "Nothing was loaded."
        )
    drops = (f"drop column {ident(each)}" for each in kinds)
    was = " and ".join(f"{each} ({kinds[each]})" for each in kinds)
    note(f"converted {was} to {column.name} ({wanted})", *drops, f"add column {name} {wanted}")
    evolution.rewrites = True
    return value


def _converted(con: Connection, evolution: Evolution, column: Column, old: str, kind: str) -> str:
    """SQL that converts a stored column by the same exact rules as text from a file."""
    if kind == column.data_type or types.widens(kind, column.data_type):
        return f"{ident(old)}::{column.data_type}"
    column = column if kind == "varchar" else values.natively_typed(column)
    text = values.without_nulls(f"{ident(old)}::varchar", column, is_csv=False)
    rows = f"select 0 as position, {text} as text from {evolution.relation}"
    [style] = styles.survey(con, rows, {"text": column}, None).get(0, [values.Style()])
    fails = f"{values.converted('text', column, style)} is null and not {values.is_empty('text')}"
    if types.is_number(column.data_type):
        fails += f" or {matches('text', LEADING_ZERO)}"
    for (value,) in con.execute(f"select text from ({rows}) where {fails} limit 1").fetchall():
        raise LakeError(
            printable(f"{evolution.table}, column {old}: the stored value {quoted(value)} ")
            + f"does not convert exactly from {kind} to {column.data_type}.\n"
            f"Change its data_type in {evolution.table.declared_in}, say how it is written with a "
            "setting such as `date_format`, or mend the rows with `lake sql --write`. "
            "Nothing was loaded."
        )
    # In a lambda, so that the table's own column names cannot clash with the conversion's.
    return f"list_transform([{text}], lambda _text: {values.converted('_text', column, style)})[1]"
