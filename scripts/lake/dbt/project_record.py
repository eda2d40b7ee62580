"""Stores with a release what the project declares, and drops what it no longer does."""

import json
from typing import Any

from lake.dbt.graph import builds_relation, inputs, parents, relation_of, runnable_nodes
from lake.dbt.nodes import Nodes
from lake.incremental.run.orphans import drop_orphans
from lake.incremental.run.plan import digest
from lake.records import outline, run_records
from lake.sql.parsing import Relation
from lake.team import declared


def record_project(nodes: Nodes, task: Any, *, succeeded: bool) -> bool:
    """Call it in the transaction that publishes. Returns whether it changed anything."""
    context, manifest = nodes.context, task.manifest
    con, lake, states = context.con, context.link.lake, context.nodes.states
    runnable, count = runnable_nodes(manifest), len(states)
    context.nodes.keep_only(runnable)
    changed = len(states) != count
    models = {key: node for key, node in runnable.items() if builds_relation(node)}
    is_whole = succeeded and bool(models) and models.keys() <= nodes.compiled.keys()
    if is_whole:
        changed |= drop_orphans(context, spared_relations(manifest))
    if not lake.is_prod:
        return changed
    changed |= outline.save_outline(con, lake, manifest)
    built = [key for key in models if key in nodes.compiled and key in states]
    changed |= declared.record(con, context.link.settings, manifest, built)
    files = {key: file.checksum.checksum for key, file in manifest.files.items()}
    code = digest(files, manifest.state_check.project_hashes)
    if is_whole and code != run_records.saved_manifest(con, lake, "code"):
        stored = manifest.writable_manifest().to_dict(context={"artifact": True})
        run_records.save_manifest(con, lake, code, json.dumps(stored, default=str))
        changed = True
    return changed


def spared_relations(manifest: Any) -> set[Relation]:
    """A source may name a former model's table, and a var may disable a model for one run."""
    disabled = (node for each in manifest.disabled.values() for node in each)
    return set(map(relation_of, (*filter(builds_relation, disabled), *manifest.sources.values())))


def untested_marts(manifest: Any) -> list[str]:
    """A warning, if any marts are views over a source, and so show a load before its tests.

    A mart is a model in a folder named marts, or one outside staging that no other model reads.
    """
    models = [node for node in manifest.nodes.values() if node.resource_type == "model"]
    read = {parent.unique_id for model in models for parent in parents(manifest, model)}
    known: dict[str, bool] = {}

    def shows_a_source(node: Any) -> bool:
        if node.resource_type == "source":
            return True
        if node.unique_id not in known:
            is_view = node.config.materialized == "view"
            known[node.unique_id] = is_view and any(map(shows_a_source, inputs(manifest, node)))
        return known[node.unique_id]

    def is_mart(model: Any) -> bool:
        is_early = {"staging", "intermediate"} & set(model.fqn) or model.name.startswith("stg_")
        return "marts" in model.fqn[:-1] or not (is_early or model.unique_id in read)

    names = sorted(model.name for model in models if is_mart(model) and shows_a_source(model))
    warning = (
        "These marts are views over landing tables, so they show each load before it is tested: "
        f"{', '.join(names)}. Materialize them as tables to prevent that."
    )
    return [warning] if names else []
