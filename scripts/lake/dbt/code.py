"""A hash, for each node, of everything in the project that decides the SQL it runs."""

import json
import os
import re
from functools import cached_property
from typing import Any

from lake.incremental.run.selection import digest, env_vars_in
from lake.sql.parsing import Relation

# Jinja that can give other SQL from the same files: the clock, a query, or other nodes.
_READS_THE_WORLD = re.compile(
    r"\b(run_started_at|invocation_id|invocation_args_dict|run_query|selected_resources)\b"
    r"|\b(modules\.datetime|graph\.|flags\.|adapter\.(?!dispatch|quote)|statement\()"
    r"|\b(get_columns_in_\w+|load_relation|load_cached_relation|py_current_timestring)\b"
    r"""|env_var\((?!\s*\\?["']\w+\\?["']\s*[,)])"""
)
_JINJA = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
_ALWAYS_RUN = ("pre_hook", "post_hook", "full_refresh", "store_failures")
_BUILT_IN = ("dbt", "dbt_duckdb")


def relation_of(node: Any) -> Relation:
    return Relation.of(node.database, node.schema, node.identifier)


class Code:
    def __init__(self, manifest: Any, config: Any) -> None:
        self._manifest = manifest
        self._config = config
        self._hashes: dict[str, str] = {}
        self._variables = json.dumps([config.vars.to_dict(), config.cli_vars], default=str)

    @cached_property
    def hashes(self) -> dict[str, str]:
        """By node id, for every node that can run."""
        nodes = [*self._manifest.nodes.values(), *self._manifest.unit_tests.values()]
        return {
            node.unique_id: self._hash(node)
            for node in nodes
            if node.resource_type not in ("analysis", "operation") and not node.is_ephemeral_model
        }

    def is_repeatable(self, node: Any) -> bool:
        """Whether the same files always compile to the same SQL, and that SQL is all that runs."""
        if node.resource_type == "unit_test":
            return True
        config = node.config
        if any(getattr(config, name, None) for name in _ALWAYS_RUN):
            return False
        if config.get("sql_header") or config.get("incremental_strategy") == "microbatch":
            return False
        if getattr(node, "language", "sql") != "sql":
            return False
        if _READS_THE_WORLD.search(" ".join(_JINJA.findall(self._jinja(node)))):
            return False
        return all(self.is_repeatable(parent) for parent in self._inlined(node))

    def uses_only_built_in_macros(self, node: Any) -> bool:
        return not self._macros(node) and not any(
            "test_" in name or "where_subquery" in name for name in self._overrides
        )

    def other_parent(self, test: Any) -> Relation | None:
        """The model that a `relationships` test points to, when it is attached to another."""
        others = [each for each in self._parents(test) if each.unique_id != test.attached_node]
        is_plain = re.fullmatch(r"(ref|source)\([^()]*\)", test.test_metadata.kwargs.get("to", ""))
        if not (is_plain and test.attached_node and len(others) == 1):
            return None
        if others[0].is_ephemeral_model:
            return None
        return relation_of(others[0])

    def _hash(self, node: Any) -> str:
        if node.unique_id not in self._hashes:
            self._hashes[node.unique_id] = digest(self._project, *self._parts(node))
        return self._hashes[node.unique_id]

    def _parts(self, node: Any) -> list[Any]:
        parents = self._parents(node)
        if node.resource_type == "unit_test":  # Its fixtures take their types from upstream.
            fixtures = [given.to_dict() for given in node.given], node.expect.to_dict()
            upstream = [self._hash(each) for each in self.ancestors(node)]
            return [fixtures, node.overrides and node.overrides.to_dict(), upstream]
        columns = [column.to_dict() for column in node.columns.values()]
        if node.resource_type == "source":
            return [node.relation_name, columns, node.meta]
        jinja = self._jinja(node)
        return [
            node.checksum.checksum,
            node.relation_name,
            node.config.to_dict(),
            node.description,
            columns,
            [constraint.to_dict() for constraint in getattr(node, "constraints", [])],
            jinja,
            env_vars_in(jinja, os.environ),
            [(parent.relation_name, getattr(parent, "meta", None)) for parent in parents],
            [self._hash(parent) for parent in self._inlined(node)],
        ]

    def _jinja(self, node: Any) -> str:
        """All the template text that compiling the node can reach."""
        texts = [node.raw_code, *(macro.macro_sql for macro in self._macros(node))]
        if metadata := getattr(node, "test_metadata", None):
            texts.append(json.dumps([metadata.kwargs, node.config.where], default=str))
        text = "\n".join(texts)
        return text + self._variables if re.search(r"\bvar\(", text) else text

    def _macros(self, node: Any) -> list[Any]:
        names = list(node.depends_on.macros)
        for name in names:
            names += [m for m in self._manifest.macros[name].depends_on.macros if m not in names]
        macros = (self._manifest.macros[name] for name in sorted(names))
        return [macro for macro in macros if macro.package_name not in _BUILT_IN]

    @cached_property
    def _overrides(self) -> dict[str, str]:
        """The project's macros that dbt may call by itself, and so no node lists."""
        macros = self._manifest.macros.values()
        built_in = {macro.name for macro in macros if macro.package_name in _BUILT_IN}
        built_in |= {"ref", "source", "var"}
        return {
            macro.unique_id: macro.macro_sql
            for macro in macros
            if macro.package_name not in _BUILT_IN
            and (macro.name in built_in or re.search("__|^materialization_", macro.name))
        }

    @cached_property
    def _project(self) -> str:
        return digest(self._overrides, self._config.on_run_start, self._config.target_name)

    def _parents(self, node: Any) -> list[Any]:
        ids = [] if node.resource_type == "source" else node.depends_on_nodes
        return [self._manifest.expect(parent) for parent in sorted(ids)]

    def _inlined(self, node: Any) -> list[Any]:
        return [parent for parent in self._parents(node) if parent.is_ephemeral_model]

    def ancestors(self, node: Any) -> list[Any]:
        found = self._parents(node)
        for ancestor in found:
            found += [p for p in self._parents(ancestor) if not any(p is seen for seen in found)]
        return found
