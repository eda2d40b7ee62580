"""Hashes of what a node runs, taken from what dbt has just compiled."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from lake.dbt.graph import builders, inputs, relation_of
from lake.dbt.observer import BUILT_IN, Observer
from lake.incremental.run.plan import digest, file_digest

# These say where and how a node's rows are kept, and not which rows it has.
_STORAGE_CONFIG = {"materialized", "database", "schema", "alias", "grants", "persist_docs"}
_STORAGE_CONFIG |= {"target_database", "target_schema", "partitioned_by", "sorted_by"}
_COSMETIC_CONFIG = {"docs", "tags", "group", "access"}
# dbt calls these as it builds a relation, but they change no rows.
_CHANGES_NO_ROWS = re.compile("persist_docs|_comment|grant")
_DECIDES_VERDICTS = re.compile("materialization_test|get_test_sql|get_limit_subquery_sql")
_STRING_OR_COMMENT = r"'(?:[^']|'')*'|--[^\n]*|/\*.*?\*/"


class Code(NamedTuple):
    code: str  # If this is as it was, and so are its inputs, running it again would change nothing.
    logic: str  # The same, less the names and settings by which a sandbox differs from prod.


class Hasher:
    def __init__(self, task: Any, observer: Observer) -> None:
        self._task, self._manifest, self._observer = task, task.manifest, observer
        self._builders = builders(task.manifest)

    def code_of(self, node: Any, compiled: Any) -> Code:
        """`compiled` is the node itself, except for a unit test."""
        config = {k: v for k, v in compiled.config.to_dict().items() if k not in _COSMETIC_CONFIG}
        sql = getattr(compiled, "compiled_code", None) or ""
        logic = digest(
            self._project,
            self._observer.session,
            self._logic_of(node, sql),
            {name: value for name, value in config.items() if name not in _STORAGE_CONFIG},
            config.get("materialized") in ("table", "view") or config.get("materialized"),
            _contract(node),
        )
        docs = None
        if config.get("persist_docs") and node.resource_type != "unit_test":
            docs = node.description, {name: c.description for name, c in node.columns.items()}
        return Code(digest(logic, sql, config, docs, getattr(node, "relation_name", None)), logic)

    def own_macro_among(self, names: set[str]) -> str | None:
        """One of these macros, all the project's or a package's, that may have changed rows."""
        return min((name for name in names if not _CHANGES_NO_ROWS.search(name)), default=None)

    @cached_property
    def runs_tests_its_own_way(self) -> bool:
        return any(map(_DECIDES_VERDICTS.search, self._overrides))

    def _logic_of(self, node: Any, sql: str) -> object:
        if node.resource_type == "seed":
            # dbt's cache keeps the folder in which the project was first parsed. And dbt's own
            # checksum of a seed over 1 MiB is only its path.
            node.root_path = self._task.config.dependencies[node.package_name].project_root
            return file_digest(Path(node.root_path, node.original_file_path))
        if node.resource_type == "unit_test":
            return self._by_id(self._manifest.expect(node.depends_on.nodes[0]), sql)
        if node.config.materialized == "incremental":
            return node.raw_code, self._by_id(node, self._first_run_sql(node))
        sources = [p.meta for p in inputs(self._manifest, node) if p.resource_type == "source"]
        return self._by_id(node, sql), sources, not sql and node.raw_code

    def _first_run_sql(self, model: Any) -> str:
        """An incremental model's SQL for a new table, which is what a new sandbox would run."""
        if model.language != "sql" or model.config.incremental_strategy == "microbatch":
            return ""
        copy = type(model).from_dict(model.to_dict())
        copy.extra_ctes_injected = False
        extra = {"is_incremental": lambda: False}
        compiled = self._task.compiler.compile_node(copy, self._manifest, extra, write=False)
        return str(compiled.compiled_code)

    def _by_id(self, node: Any, sql: str) -> str:
        """For hashing only: the SQL with ids in place of the names of what the project builds."""
        read = inputs(self._manifest, node)
        found = {each.relation_name: self._builders.get(relation_of(each)) for each in read}
        ids = {name: node_id for name, node_id in found.items() if name and node_id}
        names = "|".join(map(re.escape, sorted(ids, key=len, reverse=True))) or "(?!)"

        def by_id(found: re.Match[str]) -> str:
            is_value = found[0].startswith("'")
            return found[0] if is_value else re.sub(names, lambda name: ids[name[0]], found[0])

        return re.sub(f"{_STRING_OR_COMMENT}|{names}", by_id, sql, flags=re.DOTALL)

    @cached_property
    def _overrides(self) -> dict[str, str]:
        """The macros that replace dbt's own. Only running a node would show whether it uses one."""
        macros = self._manifest.macros.values()
        built_in = {_base_name(macro) for macro in macros if macro.package_name in BUILT_IN}
        return {
            # A node that ran any other one is never skipped, so the name is enough.
            macro.unique_id: macro.macro_sql if _CHANGES_NO_ROWS.search(macro.name) else ""
            for macro in macros
            if macro.package_name not in BUILT_IN
            and (_base_name(macro) in built_in or macro.name.startswith("materialization_"))
        }

    @cached_property
    def _project(self) -> str:
        credentials = self._task.config.credentials
        options = {**(credentials.config_options or {}), **credentials.settings}
        # These change how a query runs, and not what it gives.
        resources = re.compile("threads|memory|temp_directory|s3_|http_|progress")
        meaningful = {name: value for name, value in options.items() if not resources.search(name)}
        return digest(self._overrides, meaningful)


def _base_name(macro: Any) -> str:
    return str(macro.name).removeprefix("duckdb__").removeprefix("default__")


def _contract(node: Any) -> object:
    contract = node.config.get("contract")
    if not (contract and contract.enforced):
        return None
    columns = [(c.name, c.data_type, c.quote, c.constraints) for c in node.columns.values()]
    return columns, node.constraints
