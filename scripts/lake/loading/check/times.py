"""SQL that reads dates and times from text, and gives null unless the type holds them exactly."""

from lake.loading.check.numbers import let, matches
from lake.loading.declare.tables import EPOCHS, Spelling
from lake.sql.quoting import literal, literals

DAY_AND_MONTH = r"(\d{1,2})[-/.] ?(\d{1,2})[-/.] ?(\d{4})"
ORDERS = {"day": "%d %m %Y", "month": "%m %d %Y"}
_CLOCK = r"(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(?:([AP])\.?M\.?)?"
_CLOCK_PARTS = ["hour", "minute", "second", "fraction", "half"]
_ZONE = r" ?(?:Z|UTC|GMT)? ?(?:([-+])([01]?\d):?([0-5]\d)?)?(?: UTC)?"
_MOMENT = f"(?i)^(.+?)(?:(?:T|,? +| at ){_CLOCK}{_ZONE})?$"
_MOMENT_PARTS = ["day", *_CLOCK_PARTS, "sign", "zone_hours", "zone_minutes"]
_WEEKDAY = "^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]? "
_MONTH_NAMES = [
    order.replace("%b", month)
    for month in ("%b", "%B")
    for order in ("%d %b %Y", "%b %d %Y", "%Y %b %d")
]
# Abbreviations that stand for one offset. BST, CST, IST, PST and many others stand for several.
_CLEAR_ZONES = {
    **dict.fromkeys(("UTC", "GMT", "WET"), "+00:00"),
    **{"WEST": "+01:00", "CET": "+01:00", "CEST": "+02:00", "EET": "+02:00", "EEST": "+03:00"},
    **{"EDT": "-04:00", "EST": "-05:00", "MDT": "-06:00", "PDT": "-07:00", "JST": "+09:00"},
    **{"AEST": "+10:00", "AEDT": "+11:00", "NZST": "+12:00", "NZDT": "+13:00"},
}


def zones(spelling: Spelling) -> dict[str, str]:
    """The abbreviations that a column may use, each with its offset."""
    is_expected = "%Z" in (spelling.timestamp_format or "")
    return (_CLEAR_ZONES if is_expected else {}) | dict(spelling.time_zones)


def usual(text: str, data_type: str) -> str:
    """The cheapest exact reading of ISO 8601."""
    clock = r"([01]\d|2[0-3]):\d\d:\d\d(\.\d{1,6})?"
    if data_type == "time":
        return f"case when {matches(text, clock)} then try_cast({text} as time) end"
    if data_type == "date":
        is_iso = f"{text} like '____-__-__' and {text} >= '1'"
        return f"case when {is_iso} then try_cast({text} as date) end"
    value = f"try_cast({text} as timestamp)"
    in_utc = matches(text, rf"\d{{4}}-\d\d-\d\d[T ]{clock}(Z|\+00|\+00:00)?")
    return f"""case
        when {text} like '____-__-_____:__:__' and {text} >= '1' then {value}
        when {in_utc} then {value} end::{data_type}"""


def any_spelling(text: str, data_type: str, spelling: Spelling, first: str | None) -> str:
    """`first` says whether the day or the month leads in 03/04/2026; if None, that gives null."""
    if data_type == "time":
        found = f"regexp_extract({text}, {literal(f'(?i)^{_CLOCK}$')}, {_CLOCK_PARTS})"
        return let("m", found, f"case when m.hour <> '' then time '00:00' + {_time_of_day()} end")
    declared = [each for each in (spelling.timestamp_format, spelling.date_format) if each]
    declared = [each for each in declared if each not in EPOCHS or data_type != "date"]
    # DuckDB's %Z guesses: it reads BST as Bangladesh. So known abbreviations become offsets here.
    declared += [each.replace("%Z", "%z") for each in declared if "%Z" in each]
    for name, offset in zones(spelling).items():
        text = rf"regexp_replace({text}, '(^|[\d ]){name}($| )', '\1{offset}\2')"
    offset = """to_minutes(coalesce(try_cast(m.sign || '1' as integer) * (
        try_cast(m.zone_hours as integer) * 60
        + coalesce(try_cast(m.zone_minutes as integer), 0)), 0))"""
    day = _day("m.day", spelling.date_format, None if declared else first, bool(declared))
    # A date has no zone, and midnight elsewhere falls on another day in UTC.
    local = f"{day} + {_time_of_day()}"
    moment = (
        f"case when {offset} = to_minutes(0) then {local} end"
        if data_type == "date"
        else f"{local} - {offset}"
    )
    general = let("m", f"regexp_extract(t, {literal(_MOMENT)}, {_MOMENT_PARTS})", moment)
    value = let(
        "t", text, f"coalesce({', '.join([*(_formatted('t', f) for f in declared), general])})"
    )
    if data_type == "date":
        return let("v", value, "case when v = v::date then v::date end")
    return f"{value}::{data_type}"


def leading_part(text: str) -> str:
    """Whether a value proves that the `day` or the `month` comes first."""
    numbers = literal(rf"^\s*{DAY_AND_MONTH}.*")
    day, month = (
        rf"try_strptime(regexp_replace({text}, {numbers}, '\1 \2 \3'), '{order}') is not null"
        for order in ORDERS.values()
    )
    return f"""case when not regexp_matches({text}, {numbers}) then null
        when {day} and not {month} then 'day' when {month} and not {day} then 'month' end"""


def _formatted(text: str, pattern: str) -> str:
    if pattern in EPOCHS:
        places = 6 - EPOCHS[pattern]
        # Longer numbers are in a smaller unit: as seconds, they would be past the year 5000.
        shape = rf"-?\d{{1,{11 + EPOCHS[pattern]}}}(\.\d{{1,{places}}}0*)?"
        micros = f"try_cast(try_cast({text} as decimal(24,6)) * {10**places} as bigint)"
        return f"case when {matches(text, shape)} then make_timestamp({micros}) end"
    if "%Z" in pattern:  # only a full name, such as Europe/London
        text = f"case when regexp_matches({text}, '[A-Za-z]/[A-Za-z]') then {text} end"
    # strptime reads 3/2/20 as the year 20 under %Y, and words like "epoch" as the year 1900.
    plausible = literal(r"\d{4}" if "%Y" in pattern else r"\d")
    value = f"try_strptime({text}, {literal(pattern)})"
    whole = f" and epoch_ns({value}) % 1000 = 0" if "%n" in pattern else ""
    return f"case when regexp_matches({text}, {plausible}){whole} then {value}::timestamp end"


def _day(text: str, declared: str | None, first: str | None, iso_only: bool) -> str:
    words = f"regexp_replace(lower({text}), {literal(_WEEKDAY)}, '')"
    words = rf"regexp_replace({words}, '(\d)(st|nd|rd|th)\b', '\1')"
    words = f"replace(regexp_replace({words}, '[-/., ]+', ' ', 'g'), 'sept ', 'sep ')"
    day, month = (f"try_strptime(w, '{order}')" for order in ORDERS.values())
    either = {"day": day, "month": month, None: f"case when {day} = {month} then {day} end"}[first]
    year_first = "null" if (declared or "").replace("-", "/").startswith("%Y/%d") else "'%Y %m %d'"
    cases = {
        r"\d{4} \d\d? \d\d?": f"try_strptime(w, {year_first}::varchar)",
        r"(19|2\d)\d{6}": "try_strptime(w[:4] || ' ' || w[5:6] || ' ' || w[7:], '%Y %m %d')",
        r"\d\d? \d\d? \d{4}": "null" if iso_only else either,
        r"(.* )?\d{4}( .*)?": f"try_strptime(w, [{literals(_MONTH_NAMES)}])",
    }
    whens = " ".join(f"when {matches('w', shape)} then {value}" for shape, value in cases.items())
    general = let("w", words, f"case {whens} end")
    return f"coalesce({_formatted(text, declared)}, {general})" if declared else general


def _time_of_day() -> str:
    """An interval from the clock parts of `m`; zero if they are all empty."""
    hour, minute, second = (
        f"coalesce(try_cast(m.{part} as bigint), 0)" for part in _CLOCK_PARTS[:3]
    )
    hours = f"""case when m.half = '' then case when {hour} < 24 then {hour} end
        when {hour} <= 12 then {hour} % 12 + 12 * (upper(m.half) = 'P')::integer end"""
    return f"""case when {minute} < 60 and {second} < 60 and strlen(rtrim(m.fraction, '0')) <= 6
        then to_microseconds((({hours}) * 3600 + {minute} * 60 + {second}) * 1000000
            + rpad(m.fraction, 6, '0')::bigint) end"""
