"""Runs users' SQL inside a transaction of ours, and refuses what is known to damage a lake."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple, NoReturn, TypeVar

import duckdb
from duckdb import DuckDBPyRelation as Relation

from lake.ducklake import identity
from lake.ducklake.connection import Connection
from lake.errors import LakeError
from lake.sql.quoting import ident

Name = tuple[str, ...]  # as a statement gives it, with or without database and schema
Result = TypeVar("Result")

_MAINTENANCE = (
    "checkpoint|cleanup_old_files|delete_orphaned_files|expire_snapshots"
    "|merge_adjacent_files|rewrite_data_files"
)
_RISKY_CALL = re.compile(rf"(?:ducklake_|force_)?({_MAINTENANCE}|add_data_files)", re.IGNORECASE)
_TOKEN = re.compile(r'"((?:[^"]|"")*)"|\w+|.', re.DOTALL)
_UNICODE_SPACE = re.compile("[\u00a0\u2000-\u200f\u202f\u205f\u2060\u3000\ufeff]")
_DEFINITIONS = ("alter", "comment", "create", "drop")


class _Statement(NamedTuple):
    text: str
    words: list[str]  # in lower case, without comments, quotes or the contents of strings


class Guard:
    """Checks each statement before it runs, and leaves out BEGIN and COMMIT.

    It remembers what the open transaction has done, so use one guard for all of a connection's
    statements. ROLLBACK is refused, or left out if `skip_rollback`.
    """

    def __init__(self, con: Connection, *, skip_rollback: bool = False) -> None:
        self.con, self._skip_rollback = con, skip_rollback
        # It is told each statement's text and words, before the statement runs.
        self.listener: Callable[[str, list[str]], None] | None = None
        self._transaction: object = None
        self._created: set[Name] = set()
        self._altered: set[str] = set()

    def execute(self, sql: str, parameters: object = None) -> Connection:
        """Like DuckDB's `execute`."""
        self._run(sql, lambda last: self.con.execute(last, parameters))
        return self.con

    def sql(self, sql: str) -> Relation | None:
        """Like DuckDB's `sql`."""
        return self._run(sql, self.con.sql)

    def _run(self, sql: str, run_last: Callable[[str], Result]) -> Result | None:
        self.con.extract_statements(sql)  # A syntax error anywhere stops them all.
        statements = list(filter(self._is_work, _split(sql)))
        for statement in statements[:-1]:
            self._checked(statement, self.con.execute)
        return self._checked(statements[-1], run_last) if statements else None

    def _is_work(self, statement: _Statement) -> bool:
        first = statement.words[0]
        if first in ("rollback", "abort") and not self._skip_rollback:
            refuse("The statements include ROLLBACK, which would undo only some of them.")
        return first not in ("abort", "begin", "commit", "end", "rollback", "start")

    def _checked(self, statement: _Statement, run: Callable[[str], Result]) -> Result:
        text, words = statement
        if self.listener:
            self.listener(text, words)
        if _RISKY_CALL.search(text):
            self._check_calls(words)
        if words[0] in ("use", "set", "reset"):  # A name may now mean another table.
            self._created.clear()
        name, rest = _subject(words) if words[0] in _DEFINITIONS else ((), [])
        if not name:
            return run(text)
        self._follow_transaction()
        is_new, is_rename = name in self._created, rest[:2] == ["rename", "to"]
        if words[0] in ("alter", "comment"):
            self._check_alter(name, rest, is_new)
        result = run(text)
        if words[0] == "drop" or is_rename:
            self._created = {each for each in self._created if each[-1] != name[-1]}
        if is_rename and is_new:
            self._created.add((*name[:-1], rest[2]))
        elif words[0] == "create" and "exists" not in words[: -len(rest)]:
            self._created.add(name)
        return result

    def _follow_transaction(self) -> None:
        current = self.con.execute("select current_transaction_id()").fetchall()
        if current != self._transaction:
            self._transaction, self._created, self._altered = current, set(), set()

    def _check_calls(self, words: list[str]) -> None:
        calls = [word for word, following in pairwise(words) if following == "("]
        if words[0] in ("checkpoint", "force", "pragma"):
            calls += words[:2]
        for found in filter(None, map(_RISKY_CALL.fullmatch, calls)):
            if found[1] != "add_data_files":
                refuse(f"{found[0]} can lose data when used directly. Use `lake maintain`.")
            writable = "from duckdb_databases() where type = 'ducklake' and not readonly"
            for alias, *_ in self.con.execute(writable).fetchall():
                if identity.is_encrypted(self.con, ident(alias)):
                    refuse(
                        "A file added to an encrypted lake makes its table unreadable. "
                        "Copy the rows with INSERT, or use `lake load`."
                    )

    def _check_alter(self, name: Name, rest: list[str], is_new: bool) -> None:
        if rest[:2] == ["set", "partitioned"] and ("bucket", "(") in pairwise(rest):
            with suppress(duckdb.CatalogException):  # The statement itself will say so.
                if self.con.execute(f"select 1 from {ident(*name)} limit 1").fetchall():
                    refuse(
                        f"Once {name[-1]} is partitioned by bucket, DuckLake's filters would miss "
                        "the rows that it has now. Partition a new, empty table and copy the rows."
                    )
        if is_new:
            return
        if rest[:2] != ["rename", "to"]:
            self._altered.add(name[-1])
        elif name[-1] in self._altered:  # duckdb/ducklake #1339
            refuse(
                f"DuckLake corrupts a lake when one transaction alters {name[-1]} and then "
                "renames it. Put the RENAME first, or in a change of its own."
            )


def refuse(reason: str) -> NoReturn:
    raise LakeError(f"{reason} Nothing was changed.")


def _subject(words: list[str]) -> tuple[Name, list[str]]:
    """The table or view that a definition is about, if any, and the words after its name."""
    at = next((n for n, word in enumerate(words[:5]) if word in ("table", "view", "column")), 0)
    if not at:
        return (), []
    rest = words[at + 1 :]
    for optional in (["if", "not", "exists"], ["if", "exists"]):
        rest = rest[len(optional) :] if rest[: len(optional)] == optional else rest
    end = 1
    while rest[end : end + 1] == ["."]:
        end += 2
    name = tuple(rest[:end:2])
    return name[:-1] if words[at] == "column" else name, rest[end:]


def _split(sql: str) -> Iterator[_Statement]:
    # DuckDB's extract_statements would lose the text of a PIVOT and of some ALTERs, so we use its
    # tokenizer. That counts in bytes and knows no Unicode spaces, so it gets a copy in ASCII.
    likeness = re.sub(r"[^\0-\x7f]", "_", _UNICODE_SPACE.sub(" ", sql))
    begin, words = 0, []
    for start, _ in [*duckdb.tokenize(likeness), (len(sql), None)]:
        token = _TOKEN.match(sql, start)
        if token and token[0] != ";":
            words.append((token[1] or token[0]).replace('""', '"').lower())
            continue
        if words[:2] in (["explain", "analyze"], ["explain", "analyse"]):  # It runs the statement.
            del words[:2]
        if words:
            yield _Statement(sql[begin:start], words)
        begin, words = start + 1, []
