"""Matches the names in a file to a table's columns."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from lake.loading.declare.tables import MAX_COLUMNS, LandingTable, plain_name
from lake.loading.faults import Refusal, quoted, refuse

_LONGEST_NAME = 1000


class Names:
    def __init__(self, table: LandingTable) -> None:
        self.table = table
        self.required = {column.name for column in table.columns if not column.optional}
        names = [
            (name, column.name)
            for column in table.columns
            for name in (*column.renamed_from, column.name)
        ]
        self._exact = dict(names)
        self._plain = {plain_name(name): column for name, column in names}
        self._squeezed = {_squeeze(name): column for name, column in names}
        self._found: dict[tuple[str, ...], list[str]] = {}

    def columns(self, headers: Sequence[str]) -> list[str]:
        """Each header's declared column, or else its plain name, which may be empty."""
        if (key := tuple(headers)) not in self._found:
            headers = [header[:_LONGEST_NAME].strip() for header in headers]
            plain = [plain_name(header) for header in headers]
            uses = Counter(plain)
            # Symbols count only where nothing else tells names apart: `Price $` and `Price %`.
            plain = [
                name if name and uses[name] == 1 else _with_symbols(header)
                for name, header in zip(plain, headers, strict=True)
            ]
            found = [
                self._exact.get(header) or (self._plain.get(name) if name else None)
                for header, name in zip(headers, plain, strict=True)
            ]
            taken = set(found)
            for at, name in enumerate(plain):
                if name and not found[at] and (loose := self._squeezed.get(_squeeze(name))):
                    found[at] = None if loose in taken else loose
            self._found[key] = [
                own or name or self._exact.get(f"unnamed_{at}", "")
                for at, (own, name) in enumerate(zip(found, plain, strict=True), 1)
            ]
        return self._found[key]

    def count_known(self, headers: Sequence[str]) -> int:
        named = (name for name, own in zip(self.columns(headers), headers, strict=True) if own)
        return len(self._exact.keys() & named)

    def checked(self, path: str, headers: Sequence[str], line: int | None = None) -> list[str]:
        """`columns`, or a refusal if one is missing or comes twice."""
        check_width(path, len(headers), line)
        names = self.columns(headers)
        for name, uses in Counter(filter(None, names)).items():
            if uses > 1:
                twins = _listed(h for h, own in zip(headers, names, strict=True) if own == name)
                cause = f"the headers {twins} all name the column {name}."
                raise refuse(path, cause, "Give each column its own name.", line)
        absent = self.required.difference(names)
        if absent or not any(names) or (self._exact and not self.count_known(headers)):
            raise self.missing(path, headers, line)
        return names

    def missing(self, path: str, headers: Sequence[str], line: int | None) -> Refusal:
        absent = (self.required or self._exact.keys()) - set(self.columns(headers))
        wanted = ", ".join(column.name for column in self.table.columns if column.name in absent)
        if not wanted:
            return refuse(path, "it names no columns.", "Add a header to the file.", line)
        cause = f"there is no column {wanted} among {_listed(headers)}."
        remedy = (
            f"Fix the header or, in {self.table.declared_in}, give the column `optional: true` "
            "or its name in the file as `renamed_from`."
        )
        if not self.count_known(headers):
            remedy = f"Check that the file is for {self.table}, has a header, and that "
            remedy += f"`delimiter` and `encoding` in {self.table.declared_in} fit it."
        return refuse(path, cause, remedy, line)


def check_width(path: str, width: int, line: int | None) -> None:
    if width > MAX_COLUMNS:
        cause = f"it has {width:,} columns, and the limit is {MAX_COLUMNS:,}."
        raise refuse(path, cause, "Split the file by columns, or check its line ends.", line)


def _squeeze(name: str) -> str:
    return plain_name(name).replace("_", "")


def _with_symbols(header: str) -> str:
    spelled = (
        f" {unicodedata.name(char)} " if unicodedata.category(char)[0] in "PS" else char
        for char in header.replace("_", " ")
    )
    return plain_name("".join(spelled))


def _listed(headers: Iterable[str]) -> str:
    shown = list(map(quoted, headers))
    return ", ".join(shown[:12]) + (", ..." if shown[12:] else "")
