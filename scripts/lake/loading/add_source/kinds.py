"""What kinds of value a column holds, and which types are safe for them."""

import re
from collections.abc import Collection

from lake.loading.check import times, values
from lake.loading.check.numbers import AMBIGUOUS, matches
from lake.sql.quoting import literals

NULL_WORDS = ("NULL", "null", "NA", "N/A", "n/a", "#N/A", "None", "\\N")
# A column of one of these kinds alone needs no second look.
CERTAIN = {"bigint", "uuid", "boolean", "date", "timestamp"}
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
    "grouped": rf"-?({AMBIGUOUS.replace('[.,]', ',')}|[1-9]\d{{0,2}}(,\d{{3}})+)",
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
        when lower({text}) in ('true', 'false', 'yes', 'no') then 'boolean'
        when {text} in ({literals(NULL_WORDS)}) then {text}
        {patterns} else 'text' end"""


def candidates(name: str, kinds: Collection[str], is_typed: bool) -> list[str]:
    """Types to try in turn. `is_typed` says that the file's format held no strings there."""
    found = set(kinds).difference(NULL_WORDS)
    if not found:
        return []
    if found <= {"bigint", "grouped", "number"}:
        if _CODE.fullmatch(name) or (_ID.fullmatch(name) and found != {"bigint"}):
            return []
        return _DECIMALS if "number" in found or _MONEY.fullmatch(name) else ["bigint", *_DECIMALS]
    if found <= {"date", "timestamp", "moment"}:
        return ["timestamp"] if "timestamp" in found else ["date", "timestamp"]
    if found == {"nested"} and is_typed:
        return ["json"]
    return [*found] if found in ({"uuid"}, {"boolean"}, {"time"}) else []
