"""Watches what dbt really uses and does, so that nothing has to be guessed from a node's Jinja."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from lake.dbt.statements import Effect, Target, effect_of, targets_of
from lake.incremental.link import Link
from lake.incremental.run import probes
from lake.incremental.run.plan import Probe
from lake.sql.quoting import ident

BUILT_IN = ("dbt", "dbt_duckdb")  # the packages that hold dbt's own macros
# With these, the same files and the same lake can compile to other SQL. Everything else that dbt
# gives Jinja comes from the files, the flags, an environment variable or a query.
_MOVING_VALUES = ("run_started_at", "invocation_id", "invocation_args_dict", "thread_id")
_MOVING = {
    *_MOVING_VALUES,
    *(f".{name}" for name in (*_MOVING_VALUES, "now", "today", "utcnow", "created_at")),
    *("context", "lipsum", "load_agate_table", "random", "selected_resources"),
}


@dataclass
class Usage:
    """What was seen during one step of one node."""

    is_compiling: bool = False
    macros: set[str] = field(default_factory=set)  # the project's and its packages', by name
    probes: list[Probe] = field(default_factory=list)
    moving: str = ""  # something that makes it compile differently, and that no probe covers
    writes: list[Target] = field(default_factory=list)


class Observer:
    def __init__(self) -> None:
        self.link: Link | None = None
        self.env_vars: set[str] = set()
        self.session: list[str] = []  # the SET and USE statements of hooks and macros
        self._usage = Usage()  # Outside a node, it collects what the run's hooks do.
        self._query: str | None = None  # whose rows have not been fetched yet

    @contextmanager
    def watching(self, *, compiling: bool) -> Iterator[Usage]:
        outer, self._usage = self._usage, Usage(compiling)
        try:
            yield self._usage
        finally:
            self._usage = outer

    def take_hook_writes(self) -> list[Target]:
        """What has been written outside any node since the last call."""
        writes, self._usage.writes = self._usage.writes, []
        return writes

    def saw_macro(self, macro: Any) -> None:
        if macro.package_name not in BUILT_IN:
            self._usage.macros.add(macro.name)

    def saw_name(self, name: str) -> None:
        """A variable, or after a dot an attribute, in a template that is being rendered."""
        if name in _MOVING:
            self._usage.moving = f"uses {name.lstrip('.')}"

    def saw_lookup(self, *parts: str | None) -> None:
        if self._usage.is_compiling and self.link:
            relation = ident(*(part for part in parts if part))
            self._usage.probes.append(probes.existence(self.link.con, relation))

    def saw_statement(self, text: str, words: list[str]) -> None:
        effect = effect_of(words)
        self._query = text if effect == Effect.READ else None
        if effect != Effect.READ:
            self._usage.moving = f"runs {words[0].upper()}"
        if effect == Effect.SETTING:
            # Less dbt's query comment, which names the node and the target.
            self.session.append(re.sub(r"(?s)/\*.*?\*/", "", text).strip())
        elif effect == Effect.WRITE:
            self._usage.writes += targets_of(words)

    def saw_rows(self, rows: Sequence[Any]) -> None:
        if self._usage.is_compiling and self._query:
            self._usage.probes.append(probes.probe_of(self._query, rows))
        self._query = None
