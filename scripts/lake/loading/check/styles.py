"""Settles, from a whole file, what its decimal separator is and whether days come first."""

from collections.abc import Mapping, Sequence

from lake.ducklake.connection import Connection
from lake.loading.check import numbers, times
from lake.loading.check.numbers import AMBIGUOUS, matches
from lake.loading.check.values import Style
from lake.loading.declare import types
from lake.loading.declare.tables import OTHER_MARK, Column

_CENTS = r"-?\d+[.,]\d\d?"

Styles = tuple[Style, ...]
Clues = Mapping[str, int]  # how many values prove each thing


def survey(
    con: Connection, rows: str, columns: Mapping[str, Column], delimiter: str | None
) -> dict[int, Styles]:
    """For each `position` in `rows`, the style of each of `columns`, which are keyed by SQL."""
    clues = ", ".join(clues_of(text, column) for text, column in columns.items())
    found = con.execute(f"select position, {clues} from ({rows}) group by all").fetchall()
    return {
        position: settle(
            [*zip(columns.values(), (each or {} for each in seen), strict=True)], delimiter
        )
        for position, *seen in found
    }


def settle(columns: Sequence[tuple[Column, Clues]], delimiter: str | None) -> Styles:
    """A column's own values decide first; then the file's other columns, if they all agree."""
    everywhere = {clue for _, clues in columns for clue in clues}
    marks, firsts = everywhere & {*OTHER_MARK}, everywhere & {*times.ORDERS}
    return tuple(
        _number_style(column, clues, marks, delimiter)
        if types.is_number(column.data_type)
        else Style(first=_only(clues.keys() & firsts or firsts))
        for column, clues in columns
    )


def _number_style(column: Column, clues: Clues, marks: set[str], delimiter: str | None) -> Style:
    signs = {clue.removeprefix("sign") for clue in clues if clue.startswith("sign")}
    currency = _only(signs) or ""  # Amounts in two currencies are not one column of numbers.
    separator = column.spelling.thousands_separator
    if declared := column.spelling.declared_mark:
        return Style(declared, True, currency)
    # With another thousands separator declared, any dot or comma is the decimal one.
    proofs = {
        mark: clues.get(mark, 0) + (clues.get(f"?{mark}", 0) if separator is not None else 0)
        for mark in OTHER_MARK
    }
    if any(proofs.values()):
        return Style(max(proofs, key=proofs.__getitem__), not all(proofs.values()), currency)
    if marks:
        return Style(_only(marks) or ".", len(marks) == 1, currency)
    # In a comma-delimited file, 1.125 suits a type with three decimals, and "1,125" an integer.
    fits = numbers.holds_three_decimals(column.data_type) and "?," not in clues
    fits = fits or (column.data_type in types.INTEGERS and "?." not in clues)
    return Style(".", delimiter == "," and fits, currency)


def _only(choices: set[str]) -> str | None:
    return min(choices) if len(choices) == 1 else None


def clues_of(text: str, column: Column) -> str:
    """An SQL aggregate that gives the Clues in a column's values."""
    if column.data_type in ("date", *types.TIMESTAMPS):
        return f"histogram({times.leading_part(text)})"
    if not types.is_number(column.data_type):
        return "null"
    sign = rf"""histogram(case when strlen({text}) > length({text}) or contains({text}, '$')
        then 'sign' || nullif(regexp_extract({text}, '\p{{Sc}}'), '') end)"""
    if column.spelling.decimal_separator:  # Declared, so its values say nothing of other columns.
        return sign
    digits = rf"regexp_replace({numbers.bare(text, '')}, '^[^\d.,]+|\D+$', '', 'g')"
    mark = f"""case
        when {matches("n", AMBIGUOUS)} then '?' || n[-4]
        when {matches("n", numbers.pattern("."))} then '.'
        when {matches("n", numbers.pattern(","))} then ',' end"""
    mark = numbers.let("n", digits, f"case when regexp_matches(n, '[.,]') then {mark} end")
    # The first two cases are shortcuts for the commonest values.
    mark = f"""case
        when not (contains({text}, '.') or contains({text}, ',')) then null
        when {matches(text, _CENTS)} then case when contains({text}, '.') then '.' else ',' end
        else {mark} end"""
    return f"map_concat(coalesce(histogram({mark}), map {{}}), coalesce({sign}, map {{}}))"
