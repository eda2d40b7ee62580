"""Turns a block's column of numbers, times, flags or UUIDs into values, much faster than SQL.

A column is decoded whole or not at all. If one value is unusual, the column stays text for that
block, and the SQL in `lake.loading.check` reads it. So this must never accept what that refuses.
"""

import binascii
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from lake.loading.declare import types
from lake.loading.declare.tables import FALSE, TRUE, Column

_MINUS, _DOT, _ZERO, _NINE = b"-.09"
_INT32_DIGITS, _INT64_DIGITS = 9, 18
_POWERS = 10 ** np.arange(_INT64_DIGITS + 1)
_MOMENT_LENGTH = 19
_FIRST_DAY = (date(1000, 1, 1) - date(1970, 1, 1)).days
_UUID_LENGTH = 36
_UUID_GROUPS = np.dtype(
    {
        "names": list("abcde"),
        "formats": ["V8", "V4", "V4", "V4", "V12"],
        "offsets": [0, 9, 14, 19, 24],
    }
)
_UUID_DIGITS = np.dtype("V8, V4, V4, V4, V12")
_UUID_DASHES = (8, 13, 18, 23)


class Texts:
    """A column as Arrow holds it: all its characters in a row, and where each value ends."""

    def __init__(self, array: pa.Array) -> None:
        _, self._offsets, characters = array.buffers()
        self.count = len(array)
        bounds = np.frombuffer(self._offsets, np.int32, self.count + 1)
        self.ends, self.lengths = bounds[1:], np.diff(bounds)
        self.characters = np.frombuffer(characters or b"", np.uint8, bounds[-1])
        self.is_filled = self.lengths > 0
        self.filled = int(np.count_nonzero(self.is_filled))
        self._validity = pa.py_buffer(np.packbits(self.is_filled, bitorder="little"))

    def array(self, kind: pa.DataType, *parts: object) -> pa.Array:
        """Other values in the place of these, with null for each empty one."""
        buffers = [self._validity, *map(pa.py_buffer, parts)]
        return pa.Array.from_buffers(kind, self.count, buffers, self.count - self.filled)

    def firsts(self) -> NDArray[np.uint8]:
        """The first character of each value that has one."""
        found: NDArray[np.uint8] = self.characters[(self.ends - self.lengths)[self.is_filled]]
        return found

    def parsed(self, kind: pa.DataType, characters: NDArray[np.uint8]) -> pa.Array:
        return self.array(pa.string(), self._offsets, characters).cast(kind)


@dataclass(frozen=True)
class Decoder:
    kind: pa.DataType
    _values: Callable[[Texts, pa.DataType], pa.Array]  # raises ValueError if one is unusual
    _null_words: Sequence[str] = ()
    _is_key: bool = False

    def is_safe_for_arrow(self, may_have_hex: bool) -> bool:
        """Whether Arrow's CSV reader may convert the column itself, which is quicker."""
        is_number = pa.types.is_integer(self.kind) and not (may_have_hex or self._is_key)
        return not self._null_words and (is_number or self.kind == pa.date32())

    def split(self, text: pa.Array) -> tuple[pa.Array, pa.Array]:
        """The column as text and as values. The text is null wherever it was decoded.

        A word for null stays text, since a row that has only such words is not a blank one.
        """
        if text.type == self.kind:
            if self.kind == pa.date32() and text.null_count < len(text):
                _require(compute.min(text.view(pa.int32())).as_py() >= _FIRST_DAY)
            return pa.nulls(len(text), pa.string()), text
        rest, words = apart_from(self._null_words, text)
        texts, no_values = Texts(rest), pa.nulls(len(text), self.kind)
        try:
            return words, self._values(texts, self.kind) if texts.filled else no_values
        except ValueError:
            return text, no_values


def apart_from(null_words: Sequence[str], text: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The column with each of these words emptied, and a column that has only them."""
    if not null_words:
        return text, pa.nulls(len(text), pa.string())
    is_word = compute.is_in(text, pa.array([word.strip() for word in null_words]))
    return compute.if_else(is_word, "", text), compute.if_else(is_word, text, None)


def decoder_for(column: Column, delimiter: str) -> Decoder | None:
    found = _for_type(column, delimiter)
    return found and replace(found, _null_words=column.spelling.null_values, _is_key=column.is_key)


def _for_type(column: Column, delimiter: str) -> Decoder | None:
    data_type, mark = column.data_type, column.spelling.declared_mark
    if data_type == "boolean":
        return Decoder(pa.bool_(), _flags)
    if data_type == "uuid":
        return Decoder(pa.uuid(), _uuids)
    if data_type in ("date", *types.TIMESTAMPS):
        if column.spelling.date_format or column.spelling.timestamp_format:
            return None
        if data_type == "date":
            return Decoder(pa.date32(), _dates)
        return Decoder(pa.timestamp("us", "UTC" if data_type == "timestamptz" else None), _moments)
    if data_type in types.INTEGERS:
        kind = pa.from_numpy_dtype(np.min_scalar_type(max(types.INTEGERS[data_type], key=abs)))
        return Decoder(kind, partial(_integers, column))
    if mark == ",":
        return None
    is_sure = bool(mark) or delimiter == ","  # Otherwise 1.200 may be twelve hundred.
    if (size := types.digits(data_type)) and size[1] < _INT64_DIGITS:
        places = [n for n in range(size[1], 0, -1) if n != 3 or is_sure]
        decimal = pa.decimal32 if size[0] <= _INT32_DIGITS else pa.decimal64
        kind = decimal(min(size[0], _INT64_DIGITS), size[1])
        return Decoder(kind, partial(_decimals, column, places))
    if data_type == "double" and is_sure:
        return Decoder(pa.float64(), partial(_doubles, column))
    return None


def _require(is_usual: object) -> None:
    if not is_usual:
        raise ValueError


def _require_plain(column: Column, texts: Texts) -> None:
    """Arrow also reads 0x1F, 1e3 and nan. A key of 007 would become the same as one of 7."""
    characters = texts.characters
    _require(characters.min() >= _MINUS and characters.max() <= _NINE)
    if column.is_key:
        starts = texts.ends - texts.lengths
        starts += characters.take(starts, mode="clip") == _MINUS
        is_zero = characters.take(starts, mode="clip") == _ZERO
        _require(not (is_zero & (texts.lengths > 1)).any())


def _integers(column: Column, texts: Texts, kind: pa.DataType) -> pa.Array:
    _require_plain(column, texts)
    return texts.parsed(kind, texts.characters)


def _doubles(column: Column, texts: Texts, kind: pa.DataType) -> pa.Array:
    _require_plain(column, texts)
    _require(texts.lengths.max() <= types.SURE_DIGITS[column.data_type])
    return texts.parsed(kind, texts.characters)


def _decimals(column: Column, allowed: Sequence[int], texts: Texts, kind: pa.DataType) -> pa.Array:
    """Reads 12.5 as the integer 1205, and takes out the zero. Arrow's own cast is much slower."""
    _require_plain(column, texts)
    is_dot = texts.characters == _DOT
    places = _places(texts, is_dot, allowed)
    integer = np.dtype(np.int32 if texts.lengths.max() <= _INT32_DIGITS else np.int64)
    characters = texts.characters + is_dot * np.uint8(_ZERO - _DOT)
    parsed = texts.parsed(pa.from_numpy_dtype(integer), characters)
    digits, powers = (
        np.frombuffer(parsed.buffers()[1], integer, texts.count),
        _POWERS.astype(integer),
    )
    step, limit = powers[places + (places > 0)], _POWERS[kind.precision - kind.scale]
    wholes = (digits + step // 2) // step  # Because of that zero, this rounds towards zero.
    _require(-limit < wholes.min() and wholes.max() < limit)
    units = digits - wholes * (step - powers[places])
    if (places < kind.scale).any():
        units = units * _POWERS[kind.scale - places]
    return texts.array(kind, units.astype(f"i{kind.byte_width}", copy=False))


def _places(texts: Texts, is_dot: NDArray[np.bool_], allowed: Sequence[int]) -> NDArray[np.int64]:
    """How many digits each value has after its dot: one number, if they all have the same."""
    places, dots = np.zeros(texts.count, np.int64), np.count_nonzero(is_dot)
    for count in allowed:
        has_so_many = is_dot.take(texts.ends - count - 1, mode="clip") & (texts.lengths > count)
        if np.count_nonzero(has_so_many) == dots == texts.filled:
            return np.array(count)
        places[has_so_many] = count
        if np.count_nonzero(places) == dots:
            break
    _require(np.count_nonzero(places) == dots)
    return places


def _flags(texts: Texts, kind: pa.DataType) -> pa.Array:
    words = compute.ascii_lower(texts.parsed(pa.string(), texts.characters))
    places = compute.index_in(words, pa.array([*TRUE, *FALSE]))
    _require(places.null_count == words.null_count)
    return compute.less(places, len(TRUE))


def _dates(texts: Texts, kind: pa.DataType) -> pa.Array:
    """Arrow reads only 2026-03-02. Years before 1000 are rare, and are left to SQL."""
    _require(texts.firsts().min() > _ZERO)
    return texts.parsed(kind, texts.characters)


def _moments(texts: Texts, kind: pa.DataType) -> pa.Array:
    """2026-03-02 14:30:00, with any fraction. Either every value ends in Z, or none has a zone."""
    _require(texts.lengths[texts.is_filled].min() >= _MOMENT_LENGTH)
    lasts = texts.characters[texts.ends[texts.is_filled] - 1]
    zone = "UTC" if (lasts == ord("Z")).all() else None
    _require(zone or lasts.min() >= _ZERO)
    return _dates(texts, pa.timestamp("us", zone)).view(kind)


def _uuids(texts: Texts, kind: pa.DataType) -> pa.Array:
    characters, count = texts.characters, texts.count
    _require(np.count_nonzero(texts.lengths == _UUID_LENGTH) == texts.filled)
    _require(all((characters[at::_UUID_LENGTH] == _MINUS).all() for at in _UUID_DASHES))
    digits = np.full(count * _UUID_DIGITS.itemsize, _ZERO, np.uint8)
    rows = texts.is_filled if texts.filled < count else ...
    digits.view(_UUID_DIGITS)[rows] = characters.view(_UUID_GROUPS)
    decoded = texts.array(pa.binary(16), binascii.a2b_hex(digits.data))
    return pa.ExtensionArray.from_storage(kind, decoded)
