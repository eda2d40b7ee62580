"""The source YAML and staging models for proposed tables.

dbt renders these files with Jinja, so only plain names reach them, never a file's own text.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import duckdb
import yaml

from lake.loading.add_source.kinds import DUMPED_NULLS
from lake.loading.add_source.proposal import Proposal
from lake.loading.declare.tables import Column, LandingTable, plain_name
from lake.sql.quoting import ident

_MODES = {
    "merge": "The newest file wins.",
    "replace": "Each file is the whole table.",
    "append": "Every row of every file is kept.",
}
_MODEL = """\
with

source as (
    select * from {{{{ source('{source}', '{table}') }}}}
),

renamed as (
    select{columns}
    from source
)

select * from renamed
"""


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)  # Lists are indented, as in the project's own files.


def files(proposals: Sequence[Proposal]) -> dict[str, str]:
    """Each file's text, by its name."""
    first = proposals[0].table
    source = {
        "name": first.source,
        "description": f"The {first.source} exports, landed by `lake load`.",
        "database": "datalake",
        "schema": first.schema,
        "config": {
            "loaded_at_field": "_loaded_at",
            "freshness": {"warn_after": {"count": 7, "period": "day"}},
        },
        "tables": [_source_table(proposal.table) for proposal in proposals],
    }
    texts = {"_sources.yml": _dump({"sources": [source]})}
    for proposal in proposals:
        name = model_name(proposal.table)
        texts[f"{name}.sql"] = _model(proposal.table)
        texts[f"{name}.yml"] = _dump({"models": [_model_properties(proposal)]})
    return texts


def model_name(table: LandingTable) -> str:
    return f"stg_{table.source}__{table.name}"


def _source_table(table: LandingTable) -> dict[str, Any]:
    landing: dict[str, Any] = {
        "files": list(table.files),
        "mode": table.mode,
        "key": list(table.key),
        "delimiter": table.delimiter,
        "encoding": None if table.encoding == "utf-8" else table.encoding,
        "quote": "none" if table.quote == "" else table.quote,
        "escape": table.escape,
        "extra_rows": table.extra_rows,
        "sheet": table.sheet and plain_name(table.sheet),
    }
    # What every column has in common is said once, for the table.
    nulls = min((column.spelling.null_values for column in table.columns), key=len)
    nulls = tuple(word for word in nulls if word in DUMPED_NULLS)
    landing["null_values"] = list(nulls)
    columns = [
        {"name": column.name, "data_type": column.data_type, "description": _describe(column)}
        | _config(_column_options(column, nulls))
        for column in table.columns
    ]
    description = f"{_grain(table)} {_MODES[table.mode]}"
    config = _config(landing)
    if not table.header:
        config["config"]["meta"]["landing"]["header"] = False
    return {"name": table.name, "description": description} | config | {"columns": columns}


def _column_options(column: Column, shared_nulls: tuple[str, ...]) -> dict[str, Any]:
    spelling = column.spelling
    return {
        "optional": column.optional,
        "date_format": spelling.date_format,
        "decimal_separator": spelling.decimal_separator,
        "null_values": [] if spelling.null_values == shared_nulls else [*spelling.null_values],
    }


def _config(options: dict[str, Any]) -> dict[str, Any]:
    landing = {name: value for name, value in options.items() if value}
    return {"config": {"meta": {"landing": landing}}} if landing else {}


def _model(table: LandingTable) -> str:
    selects = [_sql_name(column.name) for column in table.columns]
    if len(table.key) > 1:
        parts = ", ".join(f"{_sql_name(name)}::varchar" for name in table.key)
        selects.insert(0, f"to_json([{parts}])::varchar as {_sql_name(_row_key(table))}")
    columns = ",".join(("\n        " if selects[1:] else " ") + each for each in selects)
    return _MODEL.format(source=table.source, table=table.name, columns=columns)


def _model_properties(proposal: Proposal) -> dict[str, Any]:
    table = proposal.table
    described = {column.name: _describe(column) for column in table.columns}
    tests = {name: ["not_null"] for name in table.key or proposal.found.filled[:1]}
    if len(table.key) > 1:
        described = {_row_key(table): f"{' and '.join(table.key)} as one value."} | described
    if table.key:
        tests[_row_key(table)] = ["unique", "not_null"]
    columns = [
        {"name": name, "description": description}
        | ({"quote": True} if _sql_name(name) != name else {})
        | ({"data_tests": tests[name]} if name in tests else {})
        for name, description in described.items()
    ]
    return {"name": model_name(table), "description": _grain(table), "columns": columns}


def _row_key(table: LandingTable) -> str:
    if len(table.key) == 1:
        return table.key[0]
    name = f"{table.name}_key"
    while any(column.name == name for column in table.columns):
        name = f"row_{name}"
    return name


def _grain(table: LandingTable) -> str:
    return f"One row per {' and '.join(table.key) or 'record'} in the {table.name} files."


def _describe(column: Column) -> str:
    return f"The {column.name.replace('_', ' ')} column, as delivered."


def _sql_name(name: str) -> str:
    return name if re.fullmatch(r"[^\W\d]\w*", name) and name not in _keywords() else ident(name)


@cache
def _keywords() -> set[str]:
    with duckdb.connect() as con:
        query = "select keyword_name from duckdb_keywords() where keyword_category <> 'unreserved'"
        return {word for (word,) in con.execute(query).fetchall()}


def _dump(document: dict[str, Any]) -> str:
    return yaml.dump(
        document,
        Dumper=_Dumper,
        sort_keys=False,
        allow_unicode=True,
        default_flow_style=None,
        width=1000,
    )
