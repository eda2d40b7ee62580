"""Proposes a table's columns: each one's type, and how the files write its values.

The queries stack the columns into one, as `(place, text)` pairs. With an expression for each
column, DuckDB would spend longer planning a wide file's query than running it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from lake.ducklake.connection import Connection
from lake.loading.add_source import kinds
from lake.loading.check import styles, values
from lake.loading.check.batches import Batch
from lake.loading.check.values import Style
from lake.loading.declare import types
from lake.loading.declare.tables import Column, Spelling
from lake.loading.faults import quoted
from lake.loading.formats.known import format_of
from lake.loading.formats.layouts import text_rows

_MOMENTS = ("date", *types.TIMESTAMPS)


@dataclass
class Columns:
    columns: tuple[Column, ...] = ()
    rows: int = 0
    filled: list[str] = field(default_factory=list)  # the columns that no row leaves empty
    doubts: dict[str, str] = field(default_factory=dict)  # a value that kept a column as text


def good_rows(batch: Batch) -> str:
    # A misshapen row says nothing about types; the load will report it.
    shaped = " where problem is null" if batch.layout.reader == "numbered" else ""
    return f"(from ({text_rows(batch.files, parallel=batch.parallel)}){shaped})"


class Survey:
    def __init__(self, con: Connection, batches: Sequence[Batch]) -> None:
        self._con, self._batches = con, batches
        self._names = list(dict.fromkeys(name for batch in batches for name in batch.names))
        self._seen: dict[str, Counter[str]] = {name: Counter() for name in self._names}
        self._examples: dict[tuple[str, str], str] = {}  # by column and kind
        self._delimiters = {batch.layout.delimiter for batch in batches} - {None}

    def columns(self) -> Columns:
        """Gives each column the first of its candidate types in which every value loads."""
        result = Columns(rows=self._count_kinds())
        queues = {name: self._candidates(name) for name in self._names}
        spelled = self._spellings({name: queue[0] for name, queue in queues.items() if queue})
        for name, queue in queues.items():
            kind = next((k for k in ("list", "rounded") if k in self._seen[name]), None)
            if kind and not queue and self._seen[name].keys() <= kinds.NUMBERS:
                result.doubts[name] = quoted(self._examples[name, kind])
        unsure = [
            name for name, queue in queues.items() if queue and not self._is_sure(name, queue)
        ]
        while unsure:
            groups: dict[tuple[Column, Style], list[str]] = defaultdict(list)
            for name in unsure:
                column = Column("", queues[name][0], spelling=spelled[name][0])
                column = values.natively_typed(column) if self._is_typed(name) else column
                groups[column, spelled[name][1]].append(name)
            failures = {n: v for key, own in groups.items() for n, v in self._failures(own, *key)}
            for name, value in failures.items():
                queues[name] = queues[name][1:]
                if not queues[name]:
                    result.doubts[name] = quoted(value)
            unsure = [name for name in failures if queues[name]]

        for name, queue in queues.items():
            spelling = spelled[name][0] if queue else Spelling(null_values=self._dumped_nulls())
            seen = self._seen[name]
            count = sum(n for kind, n in seen.items() if kind not in spelling.null_values)
            if 0 < count == result.rows:
                result.filled.append(name)
            optional = any(
                name not in batch.names or (_omits_nulls(batch) and count < result.rows)
                for batch in self._batches
            )
            result.columns += (
                Column(name, queue[0] if queue else "varchar", optional, (), spelling),
            )
        return result

    def _stacked(self, names: Collection[str]) -> str:
        """A relation of `place`, which is a column's index in `_names`, and `text`."""
        places, selects = {name: at for at, name in enumerate(self._names) if name in names}, []
        for batch in self._batches:
            own = {places[n]: f"f{at}" for at, n in enumerate(batch.layout.fields) if n in places}
            if own:
                selects.append(f"""
                    select unnest({[*own]}) as place, unnest([{", ".join(own.values())}]) as text
                    from {good_rows(batch)}""")
        return f"({' union all '.join(selects)})"

    def _count_kinds(self) -> int:
        """Returns the number of rows."""
        found = self._con.execute(f"""
            select place, {kinds.kind_of("text")} as kind, count(*), any_value(text)
            from {self._stacked(self._names)} group by all""")
        for place, kind, count, example in found.fetchall():
            if kind:
                self._seen[self._names[place]][kind] = count
                self._examples[self._names[place], kind] = example
        counts = " + ".join(f"(select count(*) from {good_rows(batch)})" for batch in self._batches)
        return int(self._con.execute(f"select {counts}").fetchall()[0][0])

    def _stored_types(self, name: str) -> set[str | None]:
        """None stands for text, and the empty string for a type that the format does not name."""
        return {dict(b.layout.typed).get(name) for b in self._batches if name in b.names}

    def _is_typed(self, name: str) -> bool:
        return None not in self._stored_types(name)

    def _candidates(self, name: str) -> list[str]:
        stored, seen = self._stored_types(name), set(self._seen[name])
        declared = [types.canonical(kind) for kind in stored if kind and len(stored) == 1]
        if self._delimiters == {";"} and "list" in seen:  # Such files have decimal commas.
            seen.add("number")
        is_string = any(
            format_of(batch.files[0].delivery.file).is_typed
            and name not in dict(batch.layout.typed)
            for batch in self._batches
            if name in batch.names
        )
        guessed = kinds.candidates(name, seen, is_typed=None not in stored, is_string=is_string)
        return [*filter(types.is_supported, declared), *guessed]

    def _is_sure(self, name: str, queue: Sequence[str]) -> bool:
        return queue[0] in kinds.CERTAIN and self._seen[name].keys() == {queue[0]}

    def _dumped_nulls(self) -> tuple[str, ...]:
        """A database that writes NULL in one column will write it in any."""
        seen = {kind for own in self._seen.values() for kind in own} if self._delimiters else ()
        return tuple(word for word in kinds.DUMPED_NULLS if word in seen)

    def _spellings(self, proposed: dict[str, str]) -> dict[str, tuple[Spelling, Style]]:
        """What all the files together prove, so that one later file need not prove it again."""
        clues: dict[str, dict[str, int]] = {name: {} for name in proposed}
        for example in ("bigint", "date"):
            names = [
                name
                for name, kind in proposed.items()
                if (kind in _MOMENTS if example == "date" else types.is_number(kind))
                and not (self._is_typed(name) or self._seen[name].keys() <= kinds.CERTAIN)
            ]
            if names:
                found = self._con.execute(f"""
                    select place, {styles.clues_of("text", Column("", example))}
                    from {self._stacked(names)} group by all""")
                clues |= {self._names[place]: own or {} for place, own in found.fetchall()}
        # A type with three decimals, so that 1.125 counts as a fraction wherever it could be one.
        columns = [
            (Column(name, "double" if types.digits(kind) else kind), clues[name])
            for name, kind in proposed.items()
        ]
        settled = styles.settle(columns, "," if self._delimiters == {","} else None)
        return {
            name: (self._spelling(name, clues[name], style), style)
            if not self._is_typed(name)
            else (Spelling(), Style(sure=True))
            for name, style in zip(proposed, settled, strict=True)
        }

    def _spelling(self, name: str, clues: Collection[str], style: Style) -> Spelling:
        words = [word for word in kinds.NULL_WORDS if word in self._seen[name]]
        spelling = Spelling(null_values=tuple(dict.fromkeys([*self._dumped_nulls(), *words])))
        example = self._examples.get((name, "moment"), "")
        if style.first and (found := re.match(r"\s*\d\d?([-/.] ?)\d\d?([-/.] ?)\d{4}", example)):
            first, second = ("%d", "%m") if style.first == "day" else ("%m", "%d")
            return replace(spelling, date_format=f"{first}{found[1]}{second}{found[2]}%Y")
        # A plain 1.50 needs no setting, and without one a file with 1,50 is read as well.
        is_needed = style.mark == "," or any(clue.startswith("?") for clue in clues)
        is_needed = is_needed or any(
            "," in self._examples.get((name, k), "") for k in kinds.NUMBERS
        )
        is_proved = style.sure and bool(clues) and is_needed
        return replace(spelling, decimal_separator=style.mark) if is_proved else spelling

    def _failures(
        self, names: Sequence[str], column: Column, style: Style
    ) -> list[tuple[str, str]]:
        """For each of these columns in which some value does not load, one such value."""
        text = values.without_nulls("text", column, is_csv=False)
        found = self._con.execute(f"""
            select place, min(text) from (select place, {text} as text from {self._stacked(names)})
            where {values.converted("text", column, style)} is null
                and not {values.is_empty("text")}
            group by all""")
        return [(self._names[place], value) for place, value in found.fetchall()]


def _omits_nulls(batch: Batch) -> bool:
    return format_of(batch.files[0].delivery.file).omits_nulls
