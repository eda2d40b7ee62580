"""SQL that reads a number from text, and gives null unless the type holds it exactly."""

from lake.loading.declare import types
from lake.loading.declare.tables import OTHER_MARK
from lake.sql.quoting import literal

# 1.200 can be a thousand and two hundred, or one and a fifth.
AMBIGUOUS = r"[1-9]\d{0,2}[.,]\d{3}"
LEADING_ZERO = r"\s*[-+]?0\d.*"
_PLAIN = {"\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u2212": "-", "\u2019": "'"} | {
    chr(ord(char) + 0xFEE0): char
    for char in "0123456789.,-"  # full-width forms
}


def let(name: str, value: str, body: str) -> str:
    """`body` with `value` computed once, which DuckDB does not otherwise do inside a CASE."""
    return f"list_transform([{value}], lambda {name}: {body})[1]"


def matches(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {literal(pattern)})"


def pattern(mark: str, separator: str | None = None) -> str:
    """Captures sign, whole part, fraction and exponent. `mark` is the decimal separator."""
    separators = [OTHER_MARK[mark], " ", "'"] if separator is None else [*separator]
    wholes = [r"\d*", *(rf"[1-9]\d{{0,2}}(?:[{each}]\d{{3}})+" for each in separators)]
    if "," in separators:
        wholes.append(r"[1-9]\d?(?:,\d\d)+,\d{3}")  # India's lakhs and crores
    return rf"([-+]?)({'|'.join(wholes)})(?:[{mark}](\d*))?(?:[eE]([-+]?\d{{1,3}}))?"


def usual(text: str, data_type: str, three_decimals: bool) -> str:
    """Quick SQL for plain numbers such as -12.50. It reads 1.200 only with `three_decimals`."""
    value = f"try_cast({text} as {data_type})"
    if data_type in types.INTEGERS:
        return f"case when {value}::varchar = {text} then {value} end"
    if size := types.digits(data_type):
        fraction = rf"(\.\d{{1,{size[1]}}})?" if size[1] else ""
        test = matches(text, rf"-?(0|[1-9]\d*){fraction}")
    else:
        short = f"strlen({text}) <= {types.SURE_DIGITS[data_type]}"
        plain = matches(text, r"-?\d+(\.\d+)?")
        test = f"case when {short} and {plain} then true else {value}::varchar = {text} end"
    if not three_decimals and holds_three_decimals(data_type):
        test += f" and not {matches(text, '-?' + AMBIGUOUS)}"
    return f"case when {test} then {value} end"


def is_whole(data_type: str) -> bool:
    return data_type in types.INTEGERS or (types.digits(data_type) or (0, 1))[1] == 0


def rounded(data_type: str) -> str:
    """A pattern for a number that was shortened for display, and has lost its last digits.

    Excel saves 4006381333931 as 4.00638E+12. R writes 1e+05 only when that is exact, and a number
    that spells out all its digits, such as 1.2345E+04, has lost none.
    """
    shapes = [r"\d[.,]\d{1,9}[eE]\+(1[1-9]|[2-9]\d)", r"\dE\+(1[1-9]|[2-9]\d)"]
    if is_whole(data_type):
        shapes += [rf"\d([.,]\d{{0,{power - 1}}})?E\+{power:02}" for power in range(3, 11)]
    return f"-?({'|'.join(shapes)})"


def holds_three_decimals(data_type: str) -> bool:
    return data_type in types.FLOATS or (types.digits(data_type) or (0, 0))[1] >= 3


def bare(text: str, currency: str) -> str:
    """Without the currency sign, with plain spaces, and with any minus in front."""
    text = f"translate({text}, {literal(''.join(_PLAIN))}, {literal(''.join(_PLAIN.values()))})"
    if currency:
        at_an_end = literal(rf"^([-+(]?)[{currency}] ?| ?[{currency}](\)?)$")
        text = rf"regexp_replace({text}, {at_an_end}, '\1\2')"
    return rf"regexp_replace({text}, '^\((.+)\)$|^(.*\d)-$', '-\1\2')"


def any_spelling(text: str, data_type: str, mark: str, separator: str | None, sure: bool) -> str:
    """Takes the result of `bare`. Unless `sure` of the mark, a number like 1.200 gives null."""
    shape = literal(f"^{pattern(mark, separator)}$")
    found = f"regexp_extract(n, {shape}, ['sign', 'whole', 'fraction', 'power'])"
    whole = r"regexp_replace(p.whole, '\D', '', 'g')"
    # The number is 0.digits times ten to the power of `point`.
    parts = f"""{{
        'sign': p.sign,
        'digits': trim({whole} || p.fraction, '0'),
        'point': strlen(ltrim({whole} || p.fraction, '0')) - strlen(p.fraction)
            + coalesce(try_cast(p.power as integer), 0)}}"""
    exact = _float(data_type) if data_type in types.FLOATS else _fixed(data_type)
    value = let(
        "p", found, f"case when p.whole || p.fraction <> '' then {let('d', parts, exact)} end"
    )
    cases = [] if sure else [f"when {matches('n', '[-+]?' + AMBIGUOUS)} then null"]
    if data_type in types.FLOATS:
        special = matches("n", "(?i)[-+]?(nan|inf|infinity)")
        cases.append(f"when {special} then try_cast(n as {data_type})")
    return let("n", text, f"case {' '.join(cases)} else {value} end" if cases else value)


def _fixed(data_type: str) -> str:
    scale = (types.digits(data_type) or (0, 0))[1]
    written = """case
        when d.point <= 0 then '0.' || repeat('0', -d.point) || d.digits
        when d.point >= strlen(d.digits) then d.digits || repeat('0', d.point - strlen(d.digits))
        else d.digits[:d.point] || '.' || d.digits[d.point + 1:] end"""
    return f"""case
        when d.digits = '' then 0::{data_type}
        when strlen(d.digits) - d.point <= {scale} then try_cast(d.sign || {written} as {data_type})
        end"""


def _float(data_type: str) -> str:
    def digits(text: str) -> str:
        return f"trim(regexp_replace({text}, 'e.*|[-.]', '', 'g'), '0')"

    # Exact means that printing the value gives back the digits that the file has.
    printed = "printf('%.*e', least(greatest(strlen(d.digits) - 1, 0), 99), v::double)"
    same = f"d.digits in ({digits(printed)}, {digits('v::varchar')})"
    value = f"try_cast(d.sign || '0.' || d.digits || '0e' || d.point as {data_type})"
    return let("v", value, f"case when isfinite(v) and {same} then v end")
