"""The data behind the lineage page: each table with its columns, their sources, and any gaps."""

import logging
from graphlib import TopologicalSorter

from lake.ducklake.connection import Connection
from lake.health.doubt import listed
from lake.site.artifacts import Artifacts, Json
from lake.site.column_lineage import Column, Trace, UntraceableError, trace_model
from lake.sql.parsing import Relation

_KINDS = ("source", "seed", "snapshot", "model")


def project_lineage(con: Connection, artifacts: Artifacts) -> Json:
    """By node id, in an order that puts each table after those that it reads."""
    logging.getLogger("sqlglot").setLevel(logging.ERROR)  # What it cannot read becomes a gap.
    everything = artifacts.manifest["sources"] | artifacts.manifest["nodes"]
    nodes = {key: node for key, node in everything.items() if node["resource_type"] in _KINDS}
    parents = {
        key: [each for each in artifacts.manifest["parent_map"][key] if each in nodes]
        for key in sorted(nodes)
    }
    names: dict[Relation, list[str]] = {}
    ids: dict[Relation, str] = {}
    tables = {}
    for key in TopologicalSorter(parents).static_order():
        node, stored = nodes[key], artifacts.in_prod(key)
        relation = Relation.of(
            node["database"], node["schema"], node.get("identifier") or node["alias"]
        )
        types = {c["name"]: c["type"] for c in stored["columns"].values()} if stored else {}
        names[relation], ids[relation] = list(types or node["columns"]), key
        is_ephemeral = node["config"].get("materialized") == "ephemeral"
        traces, gap = {name: Trace() for name in names[relation]}, None
        if is_ephemeral:  # Its SQL is part of each model that reads it.
            traces = {}
        elif node["resource_type"] in ("model", "snapshot"):
            try:
                traces = _traces(con, node, relation, names, is_built=bool(stored))
            except UntraceableError as error:
                gap = str(error)
                traces = {name: Trace(gap=gap) for name in traces}
        names[relation] = list(traces)
        described = {name.lower(): c["description"] for name, c in node["columns"].items()}
        tables[key] = {
            "name": relation.name if stored else node["name"],
            "schema": node["schema"],
            "kind": node["config"].get("materialized") or "source",
            "description": node["description"],
            "inProd": bool(stored),
            "parents": parents[key],
            "columns": [
                {
                    "name": name,
                    "type": types.get(name, "").lower(),
                    "description": described.get(name.lower(), ""),
                    "sources": sorted((ids[table], column) for table, column in trace.sources),
                    "gap": trace.gap,
                }
                for name, trace in traces.items()
            ],
            "gap": gap,
        }
    return tables


def gaps(tables: Json) -> list[str]:
    """A line for each model whose column lineage is not whole."""
    lines = []
    for table in tables.values():
        by_reason: dict[str, list[str]] = {}
        for column in table["columns"]:
            if column["gap"]:
                by_reason.setdefault(column["gap"], []).append(column["name"])
        if table["gap"]:
            lines.append(f"{table['name']} has no column lineage: {table['gap']}.")
        else:
            lines += (
                f"{table['name']} has incomplete lineage for {listed(columns)}: {reason}."
                for reason, columns in by_reason.items()
            )
    return lines


def _traces(
    con: Connection, node: Json, own: Relation, names: dict[Relation, list[str]], *, is_built: bool
) -> dict[str, Trace]:
    """By the column's name in prod or, for a model that is not built, in its SQL."""
    if node["language"] != "sql":
        raise UntraceableError("it is a Python model")
    found = trace_model(node["compiled_code"], names, lambda sql: con.sql(sql).columns)
    if "*" in found:
        raise UntraceableError("it selects * from something whose columns are not known")
    traces = {}
    for position, name in enumerate(names[own] if is_built else found):
        # sqlglot numbers a column that has no alias, where DuckDB names it for its expression.
        trace = found.get(name.lower()) or found.get(f"_col_{position}")
        if trace is None and node["resource_type"] == "snapshot" and name.startswith("dbt_"):
            trace = Trace()
        traces[name] = trace or Trace(gap="the model's SQL does not name it")
    return {name: _past_itself(trace, own, found) for name, trace in traces.items()}


def _past_itself(trace: Trace, own: Relation, found: dict[str, Trace]) -> Trace:
    """Through `{{ this }}`, an incremental model reads what an earlier run took from elsewhere."""
    sources: list[Column] = list(trace.sources)
    gap = trace.gap
    for table, column in sources:
        if table == own and column in found:
            sources += found[column].sources.difference(sources)
            gap = gap or found[column].gap
    outside = {source for source in sources if source[0] != own}
    if sources and not outside:
        gap = "it reads only the model's own earlier rows"
    return Trace(outside, gap)
