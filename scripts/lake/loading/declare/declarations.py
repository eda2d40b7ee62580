"""Reads the landing tables from dbt's source YAML, without dbt."""

import dataclasses
from pathlib import Path

from lake.errors import LakeError
from lake.loading.declare import types
from lake.loading.declare.options import (
    READING,
    Invalid,
    choice,
    flag,
    name_of,
    reading_of,
    spelling_of,
    text,
    texts,
)
from lake.loading.declare.tables import (
    MODES,
    PROVENANCE,
    Column,
    LandingTable,
    Spelling,
    plain_name,
)
from lake.project.yaml_files import Node, nodes, sources

_SPELLING = tuple(field.name for field in dataclasses.fields(Spelling))
_MODE_OPTIONS = {"order_by": "merge", "delete_when": "merge", "replace_by": "replace"}
_DELIVERY_OPTIONS = ("files", "mode", "key", "changed_file", "file_date_order", *_MODE_OPTIONS)
_TABLE_OPTIONS = (*_DELIVERY_OPTIONS, *READING, *_SPELLING)
_COLUMN_OPTIONS = ("optional", "renamed_from", *_SPELLING)
_RESERVED_SCHEMAS = ("staging", "intermediate", "marts")


def landing_tables(root: Path) -> list[LandingTable]:
    """Every source table of the project at `root` that has a `landing` block."""
    tables: dict[str, LandingTable] = {}
    for file, source in sources(root):
        for node in nodes(source.get("tables")):
            try:
                table = _table(source, node, file)
            except Invalid as problem:
                raise LakeError(f"{file}, table {node.get('name')}: {problem}") from None
            if table and (first := tables.setdefault(str(table).lower(), table)) is not table:
                raise LakeError(
                    f"{table} is declared twice, in {first.declared_in} and {file}. Remove one."
                )
    return list(tables.values())


def of_source(tables: list[LandingTable], source: str | None) -> list[LandingTable]:
    """The tables of one source, or all of them. Refuses if there are none."""
    if own := [table for table in tables if source in (None, table.source)]:
        return own
    if tables:
        known = ", ".join(dict.fromkeys(table.source for table in tables))
        raise LakeError(f'There is no source "{source}". Use one of: {known}.')
    raise LakeError(
        "This project declares no landing tables. Declare some with `lake add-source NAME PATH`."
    )


def _landing(node: Node, known: tuple[str, ...]) -> Node | None:
    for holder in (node.get("config"), node):
        meta = holder.get("meta") if isinstance(holder, dict) else None
        if isinstance(meta, dict) and "landing" in meta:
            options = meta["landing"] or {}
            if not isinstance(options, dict):
                raise Invalid("landing must be a mapping, such as {mode: merge, key: [id]}.")
            for name in options:
                if name not in known:
                    raise Invalid(f'landing has no option "{name}". Use: {", ".join(known)}.')
            return options
    return None


def _table(source: Node, node: Node, file: str) -> LandingTable | None:
    shared, own = _landing(source, _TABLE_OPTIONS), _landing(node, _TABLE_OPTIONS)
    if shared is None and own is None:
        return None
    options = (shared or {}) | (own or {})
    schema = name_of(source.get("schema", source.get("name")), "schema")
    if schema.lower() in _RESERVED_SCHEMAS or schema.startswith("_"):
        raise Invalid(f"files cannot land in {schema}. Use a schema named landing_<source>.")
    columns = _columns(node, options)
    key = _named_columns(options, "key", columns)
    mode = options.get("mode", "merge")
    if mode not in MODES:
        raise Invalid(f'mode is "{mode}". Use one of: {", ".join(MODES)}.')
    if mode == "merge" and not key:
        raise Invalid("mode merge needs a key. Add key: [id], or use mode replace or append.")
    for option, needed in _MODE_OPTIONS.items():
        if mode != needed and options.pop(option, None) and option in (own or {}):
            raise Invalid(f"{option} needs mode {needed}, and the mode is {mode}.")
    order_by = _named_columns(options, "order_by", columns)
    if order_by[1:] or set(order_by) & set(key):
        raise Invalid("order_by takes one column, which is not part of the key.")
    return LandingTable(
        source=name_of(source.get("name"), "the source's name"),
        schema=schema,
        name=name_of(node.get("identifier", node.get("name")), "name"),
        mode=mode,
        key=key,
        columns=tuple(dataclasses.replace(each, is_key=each.name in key) for each in columns),
        files=texts(options, "files"),
        spelling=spelling_of(options),
        declared_in=file,
        order_by=order_by[0] if order_by else None,
        delete_when=text(options, "delete_when"),
        replace_by=_named_columns(options, "replace_by", columns),
        changed_file=choice(options, "changed_file"),
        file_date_order=choice(options, "file_date_order"),
        **reading_of(options),
    )


def _columns(node: Node, table_options: Node) -> tuple[Column, ...]:
    columns = []
    for column in nodes(node.get("columns")):
        name = name_of(column.get("name"), "a column's name")
        if name.lower() in PROVENANCE:
            continue
        data_type = types.canonical(str(column.get("data_type") or "varchar"))
        if not types.is_supported(data_type):
            raise Invalid(
                f'column {name} has data_type "{column["data_type"]}", which cannot be landed '
                "exactly. Use varchar, boolean, integer, bigint, decimal(p,s) up to 38 digits, "
                "double, date, time, timestamp, timestamptz, uuid or json."
            )
        options = _landing(column, _COLUMN_OPTIONS) or {}
        optional = flag(options, "optional", default=False)
        former = texts(options, "renamed_from")
        columns.append(
            Column(name, data_type, optional, former, spelling_of(table_options | options))
        )
    if not columns:
        raise Invalid("it has no columns. List them, each with a name and a data_type.")
    owners: dict[str, Column] = {}
    for each in columns:
        for name in (each.name, *each.renamed_from):
            if owners.setdefault(plain_name(name) or name, each) is not each:
                raise Invalid(f'two columns answer to the name "{name}". Rename one.')
    return tuple(columns)


def _named_columns(options: Node, option: str, columns: tuple[Column, ...]) -> tuple[str, ...]:
    by_name = {column.name.lower(): column for column in columns}
    for name in texts(options, option):
        if name.lower() not in by_name:
            raise Invalid(f'the {option} "{name}" is not among its columns.')
        if by_name[name.lower()].optional:
            raise Invalid(f'the {option} "{name}" cannot be optional.')
    return tuple(dict.fromkeys(by_name[name.lower()].name for name in texts(options, option)))
