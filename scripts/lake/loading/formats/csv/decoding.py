"""Turns a block's column of plain numbers, times or UUIDs into values, much faster than SQL.

A column is decoded whole or not at all. If one value is unusual, the column stays text for that
block, and the SQL in `lake.loading.check` reads it. So this must never accept what that refuses.
"""

import binascii
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lake.loading.declare import types
from lake.loading.declare.tables import Column

_MINUS, _DOT, _ZERO, _NINE = b"-.09"
_INT64_DIGITS = 18
_POWERS = 10 ** np.arange(_INT64_DIGITS + 1)
_MOMENT_LENGTH = 19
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


class _Texts:
    """A column as Arrow holds it: all its characters in a row, and where each value ends."""

    def __init__(self, array: pa.Array) -> None:
        _, self._offsets, characters = array.buffers()
        self.count = len(array)
        bounds = np.frombuffer(self._offsets, np.int32, self.count + 1)
        self.ends, self.lengths = bounds[1:], np.diff(bounds)
        self.characters = np.frombuffer(characters, np.uint8, bounds[-1])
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
    _values: Callable[[_Texts, pa.DataType], pa.Array]  # raises ValueError if one is unusual

    def split(self, text: pa.Array) -> tuple[pa.Array, pa.Array]:
        """The column as text and as values. One of the two has only nulls."""
        try:
            return pa.nulls(len(text), pa.string()), self._values(_Texts(text), self.kind)
        except ValueError:
            return text, pa.nulls(len(text), self.kind)


def decoder_for(column: Column, delimiter: str) -> Decoder | None:
    data_type, mark = column.data_type, column.spelling.declared_mark
    if column.spelling.null_values:
        return None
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
        kind = pa.decimal64(min(size[0], _INT64_DIGITS), size[1])
        return Decoder(kind, partial(_decimals, column, places))
    if data_type == "double" and is_sure:
        return Decoder(pa.float64(), partial(_doubles, column))
    return None


def _require(is_usual: object) -> None:
    if not is_usual:
        raise ValueError


def _require_plain(column: Column, texts: _Texts) -> None:
    """Arrow also reads 0x1F, 1e3 and nan. A key of 007 would become the same as one of 7."""
    characters = texts.characters
    _require(texts.filled and characters.min() >= _MINUS and characters.max() <= _NINE)
    if column.is_key:
        starts = texts.ends - texts.lengths
        starts += characters.take(starts, mode="clip") == _MINUS
        is_zero = characters.take(starts, mode="clip") == _ZERO
        _require(not (is_zero & (texts.lengths > 1)).any())


def _integers(column: Column, texts: _Texts, kind: pa.DataType) -> pa.Array:
    _require_plain(column, texts)
    return texts.parsed(kind, texts.characters)


def _doubles(column: Column, texts: _Texts, kind: pa.DataType) -> pa.Array:
    _require_plain(column, texts)
    _require(texts.lengths.max() <= types.SURE_DIGITS[column.data_type])
    return texts.parsed(kind, texts.characters)


def _decimals(column: Column, allowed: Sequence[int], texts: _Texts, kind: pa.DataType) -> pa.Array:
    """Reads 12.5 as the integer 1205, and takes out the zero. Arrow's own cast is much slower."""
    _require_plain(column, texts)
    is_dot = texts.characters == _DOT
    places = _places(texts, is_dot, allowed)
    parsed = texts.parsed(pa.int64(), texts.characters + is_dot * np.uint8(_ZERO - _DOT))
    signed = np.frombuffer(parsed.buffers()[1], np.int64, texts.count) * texts.is_filled
    digits, step = np.abs(signed), _POWERS[places + (places > 0)]
    wholes = digits // step
    _require(wholes.min() >= 0 and wholes.max() < _POWERS[kind.precision - kind.scale])
    fractions = (digits - wholes * step) * _POWERS[kind.scale - places]
    return texts.array(kind, (wholes * _POWERS[kind.scale] + fractions) * np.sign(signed))


def _places(texts: _Texts, is_dot: NDArray[np.bool_], allowed: Sequence[int]) -> NDArray[np.int64]:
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


def _dates(texts: _Texts, kind: pa.DataType) -> pa.Array:
    """Arrow reads only 2026-03-02. Years before 1000 are rare, and are left to SQL."""
    _require(texts.filled and texts.firsts().min() > _ZERO)
    return texts.parsed(kind, texts.characters)


def _moments(texts: _Texts, kind: pa.DataType) -> pa.Array:
    """2026-03-02 14:30:00, with any fraction. Either every value ends in Z, or none has a zone."""
    _require(texts.filled and texts.lengths[texts.is_filled].min() >= _MOMENT_LENGTH)
    lasts = texts.characters[texts.ends[texts.is_filled] - 1]
    zone = "UTC" if (lasts == ord("Z")).all() else None
    _require(zone or lasts.min() >= _ZERO)
    return _dates(texts, pa.timestamp("us", zone)).view(kind)


def _uuids(texts: _Texts, kind: pa.DataType) -> pa.Array:
    characters, count = texts.characters, texts.count
    _require(np.count_nonzero(texts.lengths == _UUID_LENGTH) == texts.filled > 0)
    _require(all((characters[at::_UUID_LENGTH] == _MINUS).all() for at in _UUID_DASHES))
    digits = np.full(count * _UUID_DIGITS.itemsize, _ZERO, np.uint8)
    rows = texts.is_filled if texts.filled < count else ...
    digits.view(_UUID_DIGITS)[rows] = characters.view(_UUID_GROUPS)
    decoded = texts.array(pa.binary(16), binascii.a2b_hex(digits.data))
    return pa.ExtensionArray.from_storage(kind, decoded)
