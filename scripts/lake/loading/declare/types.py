"""The types that a landing column can have."""

import re

INTEGERS = {
    "tinyint": (-(2**7), 2**7 - 1),
    "smallint": (-(2**15), 2**15 - 1),
    "integer": (-(2**31), 2**31 - 1),
    "bigint": (-(2**63), 2**63 - 1),
    "utinyint": (0, 2**8 - 1),
    "usmallint": (0, 2**16 - 1),
    "uinteger": (0, 2**32 - 1),
    "ubigint": (0, 2**64 - 1),
}
FLOATS = ("float", "double")
SURE_DIGITS = {"float": 6, "double": 15}  # Any number with so few digits is printed back the same.
TIMESTAMPS = ("timestamp", "timestamptz")
OTHERS = ("varchar", "boolean", "uuid", "date", "time", "json")
MAX_DIGITS = 38
_ALIASES = {
    "varchar": ("text", "string", "char", "character varying", "nvarchar"),
    "smallint": ("int2", "int16"),
    "integer": ("int", "int4", "int32"),
    "bigint": ("int8", "int64", "long"),
    "float": ("real", "float4"),
    "double": ("float8", "double precision"),
    "boolean": ("bool",),
    "timestamp": ("datetime", "timestamp without time zone"),
    "timestamptz": ("timestamp with time zone",),
    "decimal(18,3)": ("decimal", "numeric"),
}
_NAMES = {alias: name for name, aliases in _ALIASES.items() for alias in aliases}


def canonical(data_type: str) -> str:
    """One spelling for each type: `NUMERIC(9, 2)` becomes `decimal(9,2)`."""
    text = " ".join(data_type.lower().split())
    if found := re.fullmatch(r"(?:decimal|numeric) ?\( ?(\d+) ?(?:, ?(\d+) ?)?\)", text):
        return f"decimal({int(found[1])},{int(found[2] or 0)})"
    text = re.sub(r"^(varchar|char|character varying) ?\(\d+\)$", r"\1", text)
    return _NAMES.get(text, text)


def digits(data_type: str) -> tuple[int, int] | None:
    """A decimal type's precision and scale."""
    found = re.fullmatch(r"decimal\((\d+),(\d+)\)", data_type)
    return (int(found[1]), int(found[2])) if found else None


def is_number(data_type: str) -> bool:
    return data_type in INTEGERS or data_type in FLOATS or digits(data_type) is not None


def is_supported(data_type: str) -> bool:
    if size := digits(data_type):
        return size[1] <= size[0] and 1 <= size[0] <= MAX_DIGITS
    return data_type in (*INTEGERS, *FLOATS, *TIMESTAMPS, *OTHERS)


def widens(old: str, new: str) -> bool:
    """Whether `new` holds every value of `old`, so that stored files can stay as they are."""
    if old in INTEGERS and new in INTEGERS:
        return INTEGERS[new][0] <= INTEGERS[old][0] and INTEGERS[old][1] <= INTEGERS[new][1]
    before = (len(str(INTEGERS[old][1])), 0) if old in INTEGERS else digits(old)
    if before and (after := digits(new)):
        return after[1] >= before[1] and after[0] - after[1] >= before[0] - before[1]
    return (old, new) == ("date", "timestamp")
