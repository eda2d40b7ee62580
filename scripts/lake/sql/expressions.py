"""Expressions whose names are resolved, so that they can be compared and moved between queries."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from lake.sql.parsing import Tree, rewritten, walk

ColumnName = tuple[str, ...]  # ("amount",), or ("orders", "amount") inside a select

_INTEGER = re.compile(r"U?(TINYINT|SMALLINT|INTEGER|BIGINT)")
_OTHER_KEY_TYPE = re.compile(
    r"HUGEINT|DECIMAL\(\d+,\d+\)|VARCHAR|BLOB|UUID|BOOLEAN|DATE|TIME|TIMESTAMP( WITH TIME ZONE)?"
)


def is_integer(kind: str) -> bool:
    return bool(_INTEGER.fullmatch(kind))


def is_key_type(kind: str) -> bool:
    """Whether equal values are always the same value. 0.0 and -0.0 are not, nor are intervals."""
    return is_integer(kind) or bool(_OTHER_KEY_TYPE.fullmatch(kind))


def compare_exactly(one: str, other: str) -> bool:
    """Whether `=` between these types is true only of the same value, with no lossy cast."""
    return (is_integer(one) and is_integer(other)) or (one == other and is_key_type(one))


@dataclass(frozen=True)
class Expression:
    """A value computed from one row: no aggregate, window, subquery or unnest."""

    serialized: str

    @classmethod
    def of(cls, tree: Tree) -> "Expression":
        return cls(json.dumps(tree | {"alias": ""}, sort_keys=True))

    @classmethod
    def column(cls, *name: str) -> "Expression":
        return cls.of({"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": list(name)})

    @cached_property
    def tree(self) -> Tree:
        tree: Tree = json.loads(self.serialized)
        return tree

    @cached_property
    def name(self) -> ColumnName | None:
        """The column's name, if the expression is nothing but a column."""
        return tuple(self.tree["column_names"]) if "column_names" in self.tree else None

    @cached_property
    def columns(self) -> frozenset[ColumnName]:
        found = (node["column_names"] for node in walk(self.tree) if "column_names" in node)
        return frozenset(map(tuple, found))

    def substituted(
        self, meaning: Callable[[ColumnName], "Expression | None"]
    ) -> "Expression | None":
        """With each column replaced by what it stands for. None if one stands for nothing."""
        found = {name: each for name in self.columns if (each := meaning(name))}
        if len(found) < len(self.columns):
            return None

        def replace(node: Tree) -> Tree | None:
            if "column_names" not in node:
                return None
            return found[tuple(node["column_names"])].tree | {"alias": node["alias"]}

        return Expression.of(rewritten(self.tree, replace))


def conjuncts(condition: Tree | None) -> list[Tree]:
    """The parts of `a and b and c`."""
    if condition is None:
        return []
    if condition["type"] != "CONJUNCTION_AND":
        return [condition]
    return [part for child in condition["children"] for part in conjuncts(child)]


def own_parts(tree: object) -> Iterator[Tree]:
    """Like `walk`, but it does not enter subqueries, whose aggregates and windows are their own."""
    if isinstance(tree, dict):
        yield tree
        yield from own_parts([value for name, value in tree.items() if name != "subquery"])
    elif isinstance(tree, list):
        for item in tree:
            yield from own_parts(item)
