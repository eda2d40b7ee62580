"""Questions about the nodes of dbt's manifest."""

from collections.abc import Iterable, Iterator
from typing import Any

from lake.sql.parsing import Relation


def relation_of(node: Any) -> Relation:
    return Relation.of(node.database, node.schema, node.identifier)


def builds_relation(node: Any) -> bool:
    return node.resource_type in ("model", "seed", "snapshot") and not node.is_ephemeral_model


def is_test(node: Any) -> bool:
    return node.resource_type in ("test", "unit_test")


def runnable_nodes(manifest: Any) -> dict[str, Any]:
    """By id, all that builds a relation or tests one."""
    nodes = {**manifest.nodes, **manifest.unit_tests}
    return {
        key: node
        for key, node in nodes.items()
        # dbt keeps these in the manifest, but never runs them.
        if node.config.enabled and not getattr(node, "empty", False)
        if builds_relation(node) or is_test(node)
    }


def builders(manifest: Any) -> dict[Relation, str]:
    """For each relation that the project builds, the node's id. A source may name one of them."""
    return {relation_of(n): key for key, n in manifest.nodes.items() if builds_relation(n)}


def parents(manifest: Any, node: Any) -> list[Any]:
    return [manifest.expect(parent) for parent in sorted(node.depends_on_nodes)]


def inputs(manifest: Any, node: Any) -> Iterator[Any]:
    """A node's parents, with each ephemeral model replaced by its own inputs."""
    for parent in parents(manifest, node):
        yield from inputs(manifest, parent) if parent.is_ephemeral_model else [parent]


def ancestors(manifest: Any, node_ids: Iterable[str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    pending = [manifest.expect(node_id) for node_id in node_ids]
    while pending:
        for parent in parents(manifest, pending.pop()):
            if parent.unique_id not in found:
                found[parent.unique_id] = parent
                pending.append(parent)
    return found
