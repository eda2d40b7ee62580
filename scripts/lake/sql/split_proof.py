"""Proves from its syntax that a query can be computed one key at a time.

That is: the output rows for some keys are exactly what the query gives when its keyed inputs hold
only those keys. Refreshing changed keys, testing changed keys and splitting work over Spark all
rest on this. The rules accept less than is true, and never more.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from lake.sql.parsing import Relation, Tree, relation_of, walk

# The output columns that hold the key, or None for a relation that reads no keyed input.
Keys = frozenset[str] | None


class NotSplittable(Exception):
    """Says which part of the query mixes rows of different keys."""


@dataclass(frozen=True)
class _Source:
    """One item of a from clause. It has no keys if it is whole, or if an outer join may null it."""

    alias: str
    keys: frozenset[str]


def key_columns(tree: Tree, keyed: Mapping[Relation, str]) -> frozenset[str]:
    """The output columns that hold the key, given the key column of each keyed input."""
    known: dict[Relation, Keys] = {relation: frozenset([key]) for relation, key in keyed.items()}
    keys = _query(tree, known)
    if keys is None:
        raise NotSplittable("none of its inputs has that column")
    return keys


def _query(node: Tree, known: dict[Relation, Keys]) -> Keys:
    known = dict(known)
    for cte in node.get("cte_map", {}).get("map", []):
        keys = _query(cte["value"]["query"]["node"], known)
        if keys and "aliases" in cte["value"]:
            raise NotSplittable(f"{cte['key']} renames its columns by position")
        known[Relation.of("", "", cte["key"])] = keys
    body = {part: value for part, value in node.items() if part != "cte_map"}
    if not _reads_keyed(body, known):
        return None
    if any("LIMIT" in step["type"] for step in node.get("modifiers", [])) or "sample" in node:
        raise NotSplittable("a limit or sample picks among all rows")
    if node["type"] == "SELECT_NODE":
        keys = _select(body, known)
    elif node.get("setop_type") == "UNION_BY_NAME":
        keys = (_query(node["left"], known) or frozenset()) & (
            _query(node["right"], known) or frozenset()
        )
    else:
        raise NotSplittable("of set operations, only `union all by name` is understood")
    # An aggregate can only output the key if it groups by it, so this rule covers aggregates too.
    if not keys:
        raise NotSplittable("a step drops or alters the key, or does not group by it")
    return keys


def _select(node: Tree, known: dict[Relation, Keys]) -> frozenset[str]:
    sources = _from(node["from_table"], known)
    clauses = {part: value for part, value in node.items() if part != "from_table"}
    _refuse_keyed_subquery(clauses, known)
    if len(node.get("group_sets", [])) > 1:
        raise NotSplittable("grouping sets add totals across keys")
    for item in walk(clauses):
        if item.get("class") == "WINDOW" and not _any_key(item.get("partitions", []), sources):
            raise NotSplittable(f"{item['function_name']}() is not partitioned by the key")
        if "distinct_on_targets" in item and not _any_key(item["distinct_on_targets"], sources):
            raise NotSplittable("a `distinct on` leaves out the key")

    # Where two outputs share a name the first keeps it, and a star may bring any name.
    keys: set[str] = set()
    others: set[str] = set()
    after_star = False
    for output in node["select_list"]:
        if output["class"] == "STAR":
            if not after_star:
                keys |= _star_keys(output, sources) - others
            after_star = True
            continue
        name = output.get("alias", output.get("column_names", [""])[-1]).lower()
        if not _any_key([output], sources):
            others.add(name)
        elif not after_star and name not in others:
            keys.add(name)
    return frozenset(keys)


def _star_keys(star: Tree, sources: list[_Source]) -> set[str]:
    if star.get("columns") or {"expr", "rename_list", "qualified_exclude_list"} & star.keys():
        return set()
    alias = star.get("relation_name", sources[0].alias).lower()
    source = next((source for source in sources if source.alias == alias), None)
    dropped = [*star.get("exclude_list", []), *(r["key"] for r in star.get("replace_list", []))]
    return set(source.keys if source else ()) - {name.lower() for name in dropped}


def _from(table: Tree, known: dict[Relation, Keys]) -> list[_Source]:
    if table["type"] == "JOIN":
        return _join(table, known)
    alias = str(table.get("alias", table.get("table_name", ""))).lower()
    if not _reads_keyed(table, known):
        return [_Source(alias, frozenset())]
    if table["type"] not in ("BASE_TABLE", "SUBQUERY") or table.keys() & {
        "column_name_alias",
        "sample",
    }:
        raise NotSplittable("a keyed input is pivoted, sampled or renamed by position")
    is_table = table["type"] == "BASE_TABLE"
    keys = known[relation_of(table)] if is_table else _query(table["subquery"]["node"], known)
    return [_Source(alias, keys or frozenset())]


def _join(join: Tree, known: dict[Relation, Keys]) -> list[_Source]:
    left, right = _from(join["left"], known), _from(join["right"], known)
    left_keyed, right_keyed = (_reads_keyed(join[side], known) for side in ("left", "right"))
    if not (left_keyed or right_keyed):
        return left + right
    _refuse_keyed_subquery(join.get("condition"), known)
    kind = join["join_type"]
    if join["ref_type"] == "POSITIONAL" or kind == "FULL":
        raise NotSplittable("full and positional joins are not understood")
    if left_keyed and right_keyed and not _joins_on_key(join, left, right):
        raise NotSplittable("two keyed inputs are joined without equating their keys")
    # An as-of join picks the best row on its right, so it needs all of them.
    keeps_left = kind in ("LEFT", "SEMI", "ANTI") or join["ref_type"] == "ASOF"
    if (keeps_left and not left_keyed) or (kind == "RIGHT" and not right_keyed):
        raise NotSplittable("a join keeps the rows of an input that has no key")
    if keeps_left:
        right = [_Source(source.alias, frozenset()) for source in right]
    if kind == "RIGHT":
        left = [_Source(source.alias, frozenset()) for source in left]
    return left + right


def _joins_on_key(join: Tree, left: list[_Source], right: list[_Source]) -> bool:
    for name in join.get("using_columns", []):
        column = [{"class": "COLUMN_REF", "column_names": [name]}]
        if _any_key(column, left) and _any_key(column, right):
            return True
    conditions = [join.get("condition", {})]
    for condition in conditions:
        if condition.get("type") == "CONJUNCTION_AND":
            conditions.extend(condition["children"])
        elif condition.get("type") in ("COMPARE_EQUAL", "COMPARE_NOT_DISTINCT_FROM"):
            one, other = [condition["left"]], [condition["right"]]
            for first, second in ((one, other), (other, one)):
                if _any_key(first, left) and _any_key(second, right):
                    return True
    return False


def _any_key(expressions: list[Tree], sources: list[_Source]) -> bool:
    for expression in expressions:
        if expression["class"] == "COLUMN_REF":
            *owner, column = (name.lower() for name in expression["column_names"])
            if any(column in source.keys and owner in ([], [source.alias]) for source in sources):
                return True
    return False


def _refuse_keyed_subquery(clauses: Tree | None, known: dict[Relation, Keys]) -> None:
    if _reads_keyed(clauses, known):
        raise NotSplittable("a subquery reads a keyed input; write it as a semi or anti join")


def _reads_keyed(tree: Tree | None, known: dict[Relation, Keys]) -> bool:
    tables = (node for node in walk(tree) if node.get("type") == "BASE_TABLE")
    return any(known.get(relation_of(table)) for table in tables)
