"""What a statement of a hook or a macro may change, judged from its words.

DuckLake cannot list what an open transaction has written. A statement that is not understood here
counts as having written every table.
"""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from lake.incremental.staleness.timeline import Level
from lake.sql.parsing import Relation

_QUERIES = {"select", "from", "(", "values", "table", "with", "pivot", "unpivot"}
_QUERIES |= {"describe", "desc", "show", "summarize", "explain"}
_CHANGES_NO_TABLE = {"analyze", "vacuum", "attach", "detach", "install", "load", "export", "pragma"}
_ROW_CHANGES = {"insert", "update", "delete", "merge", "truncate", "copy"}
_BEFORE_NAME = {"or", "replace", "ignore", "into", "from", "table", "view", "if", "not", "exists"}


class Effect(Enum):
    READ = auto()
    SETTING = auto()  # It changes what later queries mean.
    WRITE = auto()
    OTHER = auto()


class Target(NamedTuple):
    name: tuple[str, ...] | None  # as the statement gives it; empty for all; None for no table
    level: Level

    def matches(self, relation: Relation) -> bool:
        """Two parts can be a database and a name, or a schema and a name."""
        if not self.name:
            return self.name is not None
        return self.name[-1] == relation.name and set(self.name[:-1]) <= set(relation[:2])


def effect_of(words: Sequence[str]) -> Effect:
    first = words[0]
    if first in _QUERIES:
        return Effect.WRITE if first == "with" and _changed_rows(words) else Effect.READ
    if first in ("set", "reset", "use"):
        return Effect.OTHER if words[1] == "variable" else Effect.SETTING
    is_temporary = first == "create" and {"temp", "temporary", "secret"} & set(words[1:4])
    return Effect.OTHER if first in _CHANGES_NO_TABLE or is_temporary else Effect.WRITE


def targets_of(words: Sequence[str]) -> list[Target]:
    """For a statement whose effect is WRITE."""
    first = words[0]
    if first == "with":
        return _changed_rows(words)
    if first in _ROW_CHANGES:
        name, rest = _name_in(words[1:])
        is_export = first == "copy" and "from" not in rest[: _after_columns(rest) + 1]
        if first == "copy" and words[1] == "from":  # COPY FROM DATABASE
            return [Target((), Level.SHAPE)]
        return [Target(None if is_export or name == ("(",) else name, Level.ROWS)]
    if first == "comment" or (first in ("create", "drop") and _is_not_a_relation(words)):
        return [Target(None, Level.SHAPE)]
    at = next((n for n, word in enumerate(words[:4]) if word in ("table", "view")), None)
    if first not in ("create", "alter", "drop") or at is None:
        return [Target((), Level.SHAPE)]
    name, rest = _name_in(words[at:])
    renamed = [(rest[2],)] if list(rest[:2]) == ["rename", "to"] else []
    return [Target(each, Level.SHAPE) for each in (name, *renamed)]


def _changed_rows(words: Sequence[str]) -> list[Target]:
    """For `with ... insert`, whose verb is the first one outside all parentheses."""
    depth = 0
    for at, word in enumerate(words):
        depth += (word == "(") - (word == ")")
        if depth == 0 and word in ("select", "from"):
            break
        if depth == 0 and word in _ROW_CHANGES and words[at + 1] not in ("as", "("):
            return [Target(_name_in(words[at + 1 :])[0], Level.ROWS)]
    return []


def _is_not_a_relation(words: Sequence[str]) -> bool:
    kind = next((word for word in words[1:] if word not in ("or", "replace", "unique")), "")
    is_empty_schema = kind == "schema" and "cascade" not in words
    return is_empty_schema or kind in ("macro", "function", "sequence", "type", "index", "secret")


def _name_in(words: Sequence[str]) -> tuple[tuple[str, ...], Sequence[str]]:
    """The dotted name after such words as `into` and `if exists`, and the words that follow it."""
    start = next((n for n, word in enumerate(words) if word not in _BEFORE_NAME), len(words))
    end = start + 1
    while list(words[end : end + 1]) == ["."]:
        end += 2
    return tuple(words[start:end:2]), words[end:]


def _after_columns(words: Sequence[str]) -> int:
    return words.index(")") + 1 if words and words[0] == "(" else 0
