"""Reads from dbt's manifest who may read each model, and records it with the release."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from lake.ducklake.catalogs import catalog_of
from lake.ducklake.connection import Connection
from lake.settings import Settings, identifier
from lake.team import shared_tables
from lake.team.roles import ANALYST, FULL_READERS
from lake.team.shared_tables import MARTS, SharedTable

log = logging.getLogger(__name__)


def record(con: Connection, settings: Settings, manifest: Any, built: Collection[str]) -> bool:
    """Writes the rights in prod's open transaction, if they have changed, and returns whether so.

    `built` has the ids of the nodes that prod holds as the project now defines them. Any other node
    keeps the rights that it had: its table may still hold a column that its new code leaves out.
    """
    before = shared_tables.read(con, settings.prod)
    earlier = {table.place: table for table in before or []}
    tests = defaultdict(list)
    for node in manifest.nodes.values():
        if getattr(node, "test_metadata", None):
            tests[node.attached_node].append(node)

    shared: dict[str, SharedTable] = {}
    for node_id, node in manifest.nodes.items():
        if not node.is_relational or node.is_ephemeral_model or node.resource_type == "test":
            continue
        if node.database.lower() != settings.prod.alias:
            continue
        table: SharedTable | None = _declared(manifest, node, tests[node_id])
        # Before the first record, analysts could read the whole `marts` schema.
        if table and node_id not in built and (before is not None or table.place[0] != MARTS):
            table = earlier.get(table.place)
        if table and table.readers:
            shared[node_id] = table

    tables = sorted(shared.values(), key=str)
    if tables != before:
        shared_tables.write(con, settings.prod, tables)
    may_have_team = catalog_of(settings).is_server
    for node_id in shared:
        if may_have_team or manifest.nodes[node_id].config.grants:
            _report_broken_view(manifest, manifest.nodes[node_id], shared)
    if may_have_team and tables != before:
        _report_idle_grants(settings, tables)
    return tables != before


def _declared(manifest: Any, node: Any, tests: list[Any]) -> SharedTable:
    columns = {_plain(name): each.description for name, each in node.columns.items()}
    return SharedTable(
        schema=node.schema,
        name=node.identifier,
        readers=_readers(manifest, node),
        key=_key(node, tests),
        description=node.description,
        columns={name: text for name, text in columns.items() if text},
    )


def _readers(manifest: Any, node: Any) -> list[str]:
    """Those whom the node's `grants` name. Without any, every analyst reads a mart."""
    granted = [
        [names] if isinstance(names, str) else names or []
        for privilege, names in (node.config.grants or {}).items()
        if privilege.lower().lstrip("+") in ("select", "all")
    ]
    if not granted:
        # An installed package may have a folder of that name for tables about dbt itself.
        is_ours = node.package_name == manifest.metadata.project_name
        folders = [folder.lower() for folder in node.fqn[1:-1] if is_ours]
        return [ANALYST] if node.schema.lower() == MARTS or MARTS in folders else []
    readers = {identifier(str(name)) for names in granted for name in names if name}
    # Other warehouses call everybody `public`.
    return [ANALYST] if readers & {ANALYST, "public"} else sorted(readers - set(FULL_READERS))


def _key(node: Any, tests: list[Any]) -> list[str]:
    """The columns that are tested as unique, preferring those that may not be NULL either."""
    keys, not_null = [], set()
    for constraint in getattr(node, "constraints", []):
        if constraint.type == "primary_key":
            return [_plain(column) for column in constraint.columns]
    for name, column in node.columns.items():
        kinds = [constraint.type for constraint in column.constraints]
        if "primary_key" in kinds:
            return [_plain(name)]
        if "not_null" in kinds:
            not_null.add(_plain(name))
    for test in tests:
        kind, arguments = test.test_metadata.name, test.test_metadata.kwargs
        if test.config.where or test.config.severity.lower() != "error":
            continue
        if kind == "not_null":
            not_null.add(_plain(arguments.get("column_name")))
        elif kind == "unique":
            keys.append([_plain(arguments.get("column_name"))])
        elif kind == "unique_combination_of_columns":
            keys.append([_plain(each) for each in arguments.get("combination_of_columns", [])])
    order = {_plain(name): position for position, name in enumerate(node.columns)}

    def rank(key: list[str]) -> tuple[bool, list[int], list[str]]:
        return not not_null >= set(key), [order.get(name, len(order)) for name in key], key

    return min(keys, key=rank, default=[])


def _plain(column: object) -> str:
    return str(column).strip('"').lower()


def _report_idle_grants(settings: Settings, tables: list[SharedTable]) -> None:
    """Warns of grants that the team's server will not apply as their author expects."""
    from lake.team import members, row_security  # An embedded lake's build needs no psycopg.

    team = members.members(settings)
    if any(each.role == ANALYST for each in team) and not row_security.is_installed(settings):
        log.warning(f"Analysts still read all of prod. {row_security.UPGRADE_HINT}")
    known = {ANALYST, *(each.name for each in team)}
    for table in tables:
        if unknown := ", ".join(name for name in table.readers if name not in known):
            log.warning(
                f"{table} is granted to {unknown}, which is neither a role nor a member. "
                "See `lake team list`."
            )


def _report_broken_view(manifest: Any, node: Any, shared: dict[str, SharedTable]) -> None:
    """DuckDB runs a view with the rights of whoever queries it."""
    if node.config.materialized != "view":
        return
    view, hidden = shared[node.unique_id], set()
    for parent in _inputs(manifest, node):
        readers = shared[parent.unique_id].readers if parent.unique_id in shared else []
        if ANALYST not in readers and not set(view.readers) <= set(readers):
            hidden.add(f"{parent.schema}.{parent.identifier}")
    if hidden:
        log.warning(
            f"The view {view} is granted to {', '.join(view.readers)}, but it reads "
            f"{', '.join(sorted(hidden))}, which they may not read. Their queries of it will "
            "fail, except in the mirror. Materialize it as a table, or grant what it reads."
        )


def _inputs(manifest: Any, node: Any) -> Iterator[Any]:
    """The models and sources that a node's SQL names, once ephemeral models are inlined."""
    for parent in map(manifest.expect, node.depends_on_nodes):
        if getattr(parent, "is_ephemeral_model", False):
            yield from _inputs(manifest, parent)
        else:
            yield parent
