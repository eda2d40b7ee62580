"""Reads the landing tables from dbt's source YAML, without dbt."""

import codecs
import dataclasses
import re
from pathlib import Path

from lake.errors import LakeError
from lake.loading.declare import types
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
_TABLE_OPTIONS = ("files", "mode", "key", "delimiter", "encoding", *_SPELLING)
_COLUMN_OPTIONS = ("optional", "renamed_from", *_SPELLING)
_RESERVED_SCHEMAS = ("staging", "intermediate", "marts")
_DIRECTIVE = re.compile("%(-[dmyHIMS]|[aAbBdmyYHIpMSfgnzZT%])")


class _Invalid(Exception):
    """What is wrong with a declaration; the caller knows where it is."""


def landing_tables(root: Path) -> list[LandingTable]:
    """Every source table of the project at `root` that has a `landing` block."""
    tables: dict[str, LandingTable] = {}
    for file, source in sources(root):
        for node in nodes(source.get("tables")):
            try:
                table = _table(source, node, file)
            except _Invalid as problem:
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
                raise _Invalid("landing must be a mapping, such as {mode: merge, key: [id]}.")
            for name in options:
                if name not in known:
                    raise _Invalid(f'landing has no option "{name}". Use: {", ".join(known)}.')
            return options
    return None


def _table(source: Node, node: Node, file: str) -> LandingTable | None:
    shared, own = _landing(source, _TABLE_OPTIONS), _landing(node, _TABLE_OPTIONS)
    if shared is None and own is None:
        return None
    options = (shared or {}) | (own or {})
    schema = _name(source.get("schema", source.get("name")), "schema")
    if schema.lower() in _RESERVED_SCHEMAS or schema.startswith("_"):
        raise _Invalid(f"files cannot land in {schema}. Use a schema named landing_<source>.")
    columns = _columns(node, options)
    key = _key(options, columns)
    mode = options.get("mode", "merge")
    if mode not in MODES:
        raise _Invalid(f'mode is "{mode}". Use one of: {", ".join(MODES)}.')
    if mode == "merge" and not key:
        raise _Invalid("mode merge needs a key. Add key: [id], or use mode replace or append.")
    return LandingTable(
        source=_name(source.get("name"), "the source's name"),
        schema=schema,
        name=_name(node.get("identifier", node.get("name")), "name"),
        mode=mode,
        key=key,
        columns=columns,
        files=_texts(options, "files"),
        delimiter=delimiter_named(_text(options, "delimiter")),
        encoding=encoding_named(_text(options, "encoding") or "utf-8"),
        spelling=_spelling(options),
        declared_in=file,
    )


def _columns(node: Node, table_options: Node) -> tuple[Column, ...]:
    columns = []
    for column in nodes(node.get("columns")):
        name = _name(column.get("name"), "a column's name")
        if name.lower() in PROVENANCE:
            continue
        data_type = types.canonical(str(column.get("data_type") or "varchar"))
        if not types.is_supported(data_type):
            raise _Invalid(
                f'column {name} has data_type "{column["data_type"]}", which cannot be landed '
                "exactly. Use varchar, boolean, integer, bigint, decimal(p,s) up to 38 digits, "
                "double, date, time, timestamp, timestamptz, uuid or json."
            )
        options = _landing(column, _COLUMN_OPTIONS) or {}
        if not isinstance(optional := options.get("optional", False), bool):
            raise _Invalid(f"optional must be true or false for column {name}.")
        former = _texts(options, "renamed_from")
        columns.append(
            Column(name, data_type, optional, former, _spelling(table_options | options))
        )
    if not columns:
        raise _Invalid("it has no columns. List them, each with a name and a data_type.")
    owners: dict[str, Column] = {}
    for each in columns:
        for name in (each.name, *each.renamed_from):
            if owners.setdefault(plain_name(name) or name, each) is not each:
                raise _Invalid(f'two columns answer to the name "{name}". Rename one.')
    return tuple(columns)


def _key(options: Node, columns: tuple[Column, ...]) -> tuple[str, ...]:
    by_name = {column.name.lower(): column for column in columns}
    for name in _texts(options, "key"):
        if name.lower() not in by_name:
            raise _Invalid(f'the key "{name}" is not among its columns.')
        if by_name[name.lower()].optional:
            raise _Invalid(f'the key "{name}" cannot be optional.')
    return tuple(dict.fromkeys(by_name[name.lower()].name for name in _texts(options, "key")))


def _spelling(options: Node) -> Spelling:
    spelling = Spelling(
        date_format=_text(options, "date_format"),
        timestamp_format=_text(options, "timestamp_format"),
        decimal_separator=_text(options, "decimal_separator"),
        thousands_separator=_text(options, "thousands_separator"),
        null_values=_texts(options, "null_values"),
    )
    if spelling.decimal_separator not in (None, ".", ","):
        raise _Invalid('decimal_separator must be "." or ",".')
    if spelling.thousands_separator not in (None, "", ".", ",", " ", "'", "_"):
        raise _Invalid("""thousands_separator must be ",", ".", " ", "'", "_" or "".""")
    if spelling.decimal_separator and spelling.decimal_separator == spelling.thousands_separator:
        raise _Invalid("decimal_separator and thousands_separator must differ.")
    for pattern in (spelling.date_format, spelling.timestamp_format):
        if pattern is not None and ("%" not in pattern or "%" in _DIRECTIVE.sub("", pattern)):
            raise _Invalid(f'"{pattern}" is not a strptime format, such as "%d/%m/%Y".')
    return spelling


def delimiter_named(text: str | None) -> str | None:
    delimiter = "\t" if text in ("tab", "\\t") else text
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise LakeError(f'The delimiter "{text}" must be one character, or the word tab.')
    return delimiter


def encoding_named(text: str) -> str:
    try:
        "".encode(text)
        return codecs.lookup(text).name
    except LookupError:
        raise LakeError(
            f'There is no encoding "{text}". Use a Python name, such as utf-8, cp1252 or utf-16.'
        ) from None


def _name(value: object, what: str) -> str:
    if not isinstance(value, str) or not value:
        raise _Invalid(f"{what} must be text; put it in quotes.")
    if "{{" in value or "{%" in value:
        raise _Invalid(f"{what} must be written out: the loader does not render Jinja.")
    return value


def _text(options: Node, name: str) -> str | None:
    value = options.get(name)
    if value is not None and not isinstance(value, str):
        raise _Invalid(f"{name} must be text; put it in quotes.")
    return value


def _texts(options: Node, name: str) -> tuple[str, ...]:
    value = options.get(name)
    values = [] if value is None else value if isinstance(value, list) else [value]
    if not all(isinstance(each, str) for each in values):
        raise _Invalid(f"every entry of {name} must be text; put each in quotes.")
    return tuple(values)
