"""Describes a compiled node: how to run it again without dbt, and whether it can be skipped."""

import re
from dataclasses import replace
from typing import Any

from lake.dbt.ducklake_limits import constraint_checks
from lake.dbt.graph import inputs, parents, relation_of
from lake.incremental.staleness.node_state import Recipe
from lake.sql.parsing import Inspector, Relation, relations_read

_KNOWN = ("table", "view", "incremental", "snapshot", "seed", "test", "unit")


def model_recipe(node: Any) -> Recipe:
    if node.resource_type == "seed" or node.language != "sql":
        return Recipe("other", node.name)
    if node.config.materialized not in ("table", "view") or constraint_checks(node):
        return Recipe("other", node.name, node.compiled_code or "")
    return Recipe(node.config.materialized, node.name, node.compiled_code, _split_by(node))


def test_recipe(manifest: Any, test: Any, *, is_plain: bool, is_built_in: bool) -> Recipe:
    """`is_built_in` if no macro of the project's or of a package's ran while it compiled."""
    config, sql = test.config, test.compiled_code
    recipe = Recipe("other", test.name, sql, _split_by(test))
    thresholds = (config.fail_calc, config.warn_if, config.error_if, config.limit)
    if thresholds != ("count(*)", "!= 0", "!= 0", None) or test.is_relational or not is_plain:
        return recipe
    recipe = replace(recipe, kind="test", only_warns=config.severity.lower() == "warn")
    metadata = getattr(test, "test_metadata", None)
    if not (metadata and is_built_in):
        return recipe
    columns = [metadata.kwargs[k] for k in ("column_name", "field") if k in metadata.kwargs]
    own = parents(manifest, test)
    # An ephemeral model is a CTE in the test's SQL, so what the test reads is not what it tests.
    if any(each.is_ephemeral_model for each in own):
        return recipe
    if not all(str(column).strip('"').isidentifier() for column in columns):
        return recipe
    tested = [each for each in own if each.unique_id == test.attached_node or len(own) == 1]
    others = [each for each in own if each.unique_id != test.attached_node]
    is_link = metadata.name == "relationships" and test.attached_node and len(others) == 1
    is_link = is_link and re.fullmatch(r"(ref|source)\([^()]*\)", metadata.kwargs.get("to", ""))
    return replace(
        recipe,
        built_in_test=metadata.name,
        columns=columns,
        parent=relation_of(others[0]) if is_link else None,
        tested=relation_of(tested[0]) if tested and not config.where else None,
    )


def reads_and_impurity(
    manifest: Any, inspector: Inspector, node: Any, *, was_pure: bool
) -> tuple[list[Relation], str]:
    """The relations that a compiled node reads, and why it must always run, if it must.

    `was_pure` if the same code was found pure before, which saves listing DuckDB's functions.
    """
    impurity, sql = _impure_config(node), getattr(node, "compiled_code", None)
    if node.resource_type == "seed":
        return [], impurity
    if sql and node.resource_type == "test":  # Its thresholds are SQL too.
        count, config = node.config.fail_calc, node.config
        sql = f"select {count} {config.warn_if}, {count} {config.error_if} from (\n{sql}\n)"
    tree = inspector.parse(sql) if sql and node.language == "sql" else None
    if tree is None:
        declared = [relation_of(each) for each in inputs(manifest, node)]
        return declared, impurity or "its SQL is not one plain select"
    if not (impurity or was_pure or inspector.is_pure(tree)):
        impurity = "it reads more than the lake's tables, such as the clock or a file"
    return relations_read(tree), impurity


def _impure_config(node: Any) -> str:
    config = node.config
    updated_at = str(config.get("updated_at") or "column")
    reasons = {
        "it has a hook": config.get("pre_hook") or config.get("post_hook"),
        "it has a sql_header": config.get("sql_header"),
        "it has full_refresh: true": config.get("full_refresh"),
        "it is a Python model": getattr(node, "language", "sql") != "sql",
        "it stores its failures": node.resource_type == "test" and node.is_relational,
        "its batches follow the clock": config.get("incremental_strategy") == "microbatch",
        "it has incremental predicates": config.get("incremental_predicates")
        or config.get("predicates"),
        "its updated_at is not a column": not re.fullmatch(r'(?!current_)\w+|"[^"]+"', updated_at),
        f"it is materialized as {config.materialized}": config.materialized not in _KNOWN,
    }
    return next((reason for reason, applies in reasons.items() if applies), "")


def _split_by(node: Any) -> str | None:
    key = node.config.meta.get("split_by")
    return None if key is None else str(key)
