"""What kinds of value a column holds, and which types are safe for them."""

import re
from collections.abc import Collection

from lake.loading.check import times, values
from lake.loading.check.numbers import matches
from lake.sql.quoting import literals

NULL_WORDS = ("NULL", "null", "NA", "N/A", "n/a", "#N/A", "None", "\\N")
# Databases write these for null in text columns too. The other words can be real text there.
DUMPED_NULLS = ("NULL", "\\N")
# A column that holds only one of these kinds has that type, with no need to check its values.
CERTAIN = {"bigint", "uuid", "date", "timestamp"}
NUMBERS = {"bigint", "float_id", "list", "rounded", "grouped", "number"}
_DECIMALS = ["decimal(18,2)", "decimal(18,6)", "decimal(38,9)", "double", "decimal(38,18)"]
_MONEY = re.compile(r"(.*_)?(price|amount|cost|total|subtotal|revenue|fee|balance|salary|tax)")
_CODE = re.compile(r"(.*_)?(zip|zipcode|postcode|code|phone|mobile|sku|isbn|ean|upc|version)")
_ID = re.compile(r"(.*_)?(id|key|no|number)")
# No leading zero or plus, and at most 15 digits: anything else is more likely a code.
_WHOLE = r"(0|[1-9]\d{0,14})"
_GROUPED = (
    r"[1-9]\d{0,2}((,\d\d)*(,\d{3})+(\.\d+)?|([ '’\x{a0}\x{202f}]\d{3})+[.,]\d+|(\.\d{3})+,\d+)"  # noqa: RUF001
)
_KINDS = {
    "float_id": rf"{_WHOLE}\.0",  # pandas writes whole numbers so, if any is missing
    "list": r"[1-9]\d?(,[1-9]\d?)+|[1-9]\d\d(,[1-9]\d\d)+",  # or a number: 1,2 or 101,102
    "rounded": r"-?\d([.,]\d{1,5})?E\+(1[1-9]|[2-9]\d)",
    "grouped": r"-?[1-9]\d{0,2}([,\x{a0}\x{202f}]\d{3})+",
    "number": rf"[-(]?(\p{{Sc}} ?)?-?({_WHOLE}([.,]\d+)?|\.\d+|{_GROUPED})(\pZ?\p{{Sc}})?\)?"
    r"|-?\d(\.\d+)?[eE][-+]\d+",
    "time": r"\d\d:\d\d:\d\d(\.\d+)?",
    "moment": r"(?i)([a-z]+,? )?\w{1,9}[-/. ]\w{1,9}(, |[-/. ])\d{1,4}([T, ].*\d:\d\d.*)?",
    "nested": r"(?s)[\[{].*",
}


def kind_of(text: str) -> str:
    """SQL for a value's kind; null if it is empty. A word for null is its own kind."""
    patterns = " ".join(
        f"when {matches(f'trim({text})', shape)} then '{kind}'" for kind, shape in _KINDS.items()
    )
    return f"""case
        when {values.is_empty(text)} then null
        when strlen({text}) = 36 and try_cast({text} as uuid) is not null then 'uuid'
        when {matches(text, f" *-?{_WHOLE} *")} then 'bigint'
        when {times.usual(text, "date")} is not null then 'date'
        when {times.usual(text, "timestamp")} is not null then 'timestamp'
        when lower({text}) in ('true', 'yes') then 'true'
        when lower({text}) in ('false', 'no') then 'false'
        when {text} in ({literals(NULL_WORDS)}) then {text}
        {patterns} else 'text' end"""


def candidates(name: str, kinds: Collection[str], *, is_typed: bool, is_string: bool) -> list[str]:
    """Types to try in turn.

    `is_typed` says that the file's format held no strings in the column. `is_string` says that it
    held strings where it could have held numbers, as JSON can.
    """
    found = set(kinds).difference(NULL_WORDS)
    if not found:
        return []
    if found <= {"date", "timestamp", "moment"}:
        return ["timestamp"] if "timestamp" in found else ["date", "timestamp"]
    if found in ({"uuid"}, {"time"}):
        return [*found]
    if is_string:
        return []
    if found <= {"true", "false"}:  # A column of only "no" may be Norway.
        return ["boolean"] if is_typed or len(found) == 2 else []
    if found == {"nested"}:
        return ["json"] if is_typed else []
    if not found <= NUMBERS or _CODE.fullmatch(name):
        return []
    if _ID.fullmatch(name):
        return ["bigint"] if found <= {"bigint", "float_id"} else []
    is_money = bool(_MONEY.fullmatch(name))
    if found & {"list", "rounded"} and not (found & {"number", "grouped"} or is_money):
        return []
    return _DECIMALS if found & {"number", "float_id"} or is_money else ["bigint", *_DECIMALS]
