"""From JSON to values, each checked against the annotation of its field.

Each annotation is turned into a function once, since a file has thousands of values of a few kinds.
A value that has the very type of its annotation, as a name or a number has, is taken as it is.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from types import NoneType, UnionType
from typing import Any, Literal, NoReturn, TypeAlias, Union, get_args, get_origin, get_type_hints

import numpy as np

from opdock.formats.compiled.container import TYPES
from opdock.ir import Array, Quantization
from opdock.ir.sizes import span

_LARGEST_INTEGER_BITS = 64


class Decoder:
    """What does not fit raises a `TypeError`, a `ValueError` or a `LookupError`."""

    def __init__(self, arrays: Sequence[Array], size: Callable[[int], int] | None = None) -> None:
        """`size` gives the size of an entry. Without it, every integer must be plain."""
        self.arrays = arrays
        self.size = size

    def with_sizes(self, size: Callable[[int], int]) -> Decoder:
        return Decoder(self.arrays, size)

    def __call__(self, kind: Any, value: Any) -> Any:
        return _reader(kind)(self, value)

    def untyped(self, value: Any) -> Any:
        """A custom operator's options, which say what they are."""
        match value:
            case {"map": list(pairs)}:
                return {self(str, name): self.untyped(item) for name, item in pairs}
            case {"list": list(items)}:
                return [*map(self.untyped, items)]
            case {"array": number}:
                return self(Array, number)
            case {"bytes": number}:
                return self(bytes, number)
            case list():
                return tuple(map(self.untyped, value))
        return self(bool | int | float | str | None, value)


_Read: TypeAlias = Callable[[Decoder, Any], Any]


@cache
def _reader(kind: Any) -> _Read:
    origin, arguments = get_origin(kind) or kind, get_args(kind)
    if origin in _READERS:
        return _READERS[origin]
    if origin in (Union, UnionType):
        return _any_of(arguments)
    if origin is Literal:
        return partial(_choice, arguments)
    if origin is tuple:
        return _any_number(arguments[0]) if arguments[-1] is ... else _fixed_number(arguments)
    if origin is Mapping:
        return partial(_mapping, _reader(arguments[0]), _reader(arguments[1]))
    is_record = hasattr(origin, "_fields") or hasattr(origin, "__dataclass_fields__")
    return _record(origin) if is_record else partial(_plain, origin)


def _refuse(value: Any, kind: Any) -> NoReturn:
    raise TypeError(f"{value!r:.40} is no {getattr(kind, '__name__', kind)}")


def _plain(kind: type, decoder: Decoder, value: Any) -> Any:
    return value if type(value) is kind else _refuse(value, kind)


def _integer(decoder: Decoder, value: Any) -> Any:
    if type(value) is dict and decoder.size and value.keys() == {"size"}:
        return decoder.size(value["size"])
    return value if type(value) is int else _refuse(value, int)


def _real(decoder: Decoder, value: Any) -> Any:
    """An integer stays one. As a float, a large one to pad with would lose digits."""
    is_integer = type(value) is int and value.bit_length() <= _LARGEST_INTEGER_BITS
    return value if is_integer or type(value) is float else _refuse(value, float)


def _array(decoder: Decoder, value: Any) -> Array:
    return decoder.arrays[value] if type(value) is int and value >= 0 else _refuse(value, "array")


def _range(decoder: Decoder, value: Any) -> range:
    start, count, step = decoder(tuple[int, int, int], value)
    return span(start, count, step) if step and count >= 0 else _refuse(value, range)


def _quantization(decoder: Decoder, value: Any) -> Quantization:
    fields = _plain(dict, decoder, value)
    axis = fields["axis"] if fields["axis"] is None else _integer(decoder, fields["axis"])
    scales, zero_points = _array(decoder, fields["scales"]), _array(decoder, fields["zero_points"])
    return Quantization(scales, zero_points, axis)


def _choice(choices: Sequence[Any], decoder: Decoder, value: Any) -> Any:
    return choices[choices.index(value)] if value in choices else _refuse(value, "choice")


def _any_of(kinds: Sequence[Any]) -> _Read:
    others = [one for one in kinds if one not in (NoneType, bool, str)]
    *earlier, last = map(_reader, others or kinds[:1])

    def read(decoder: Decoder, value: Any) -> Any:
        if type(value) in kinds:
            return value
        for one in earlier:
            if one is not _integer or decoder.size:  # or it would fail for each constant
                with suppress(TypeError):
                    return one(decoder, value)
        return last(decoder, value)

    return read


def _any_number(kind: Any) -> _Read:
    read_item = _reader(kind)

    def read(decoder: Decoder, value: Any) -> tuple[Any, ...]:
        if type(value) is not list:
            _refuse(value, list)
        return tuple([read_item(decoder, item) for item in value])

    return read


def _fixed_number(kinds: Sequence[Any]) -> _Read:
    readers = [*map(_reader, kinds)]

    def read(decoder: Decoder, value: Any) -> tuple[Any, ...]:
        if type(value) is not list or len(value) != len(readers):
            _refuse(value, f"list of {len(readers)}")
        if tuple(map(type, value)) == kinds:
            return tuple(value)
        return tuple([one(decoder, item) for one, item in zip(readers, value, strict=True)])

    return read


def _mapping(read_key: _Read, read: _Read, decoder: Decoder, value: Any) -> dict[Any, Any]:
    pairs = _plain(list, decoder, value)
    return {read_key(decoder, key): read(decoder, item) for key, item in pairs}


def _record(record: Any) -> _Read:
    kinds: dict[str, tuple[Any, _Read]] = {}  # filled as fields are met, since nodes have graphs

    def read(decoder: Decoder, value: Any) -> Any:
        if type(value) is not dict:
            _refuse(value, record)
        fields = value.copy()
        for name, item in value.items():
            if name not in kinds:
                kinds[name] = (kind := _annotation(record, name)), _reader(kind)
            kind, read_field = kinds[name]
            if type(item) is not kind:
                fields[name] = read_field(decoder, item)
        return record(**fields)

    return read


def _annotation(record: Any, name: str) -> Any:
    field = getattr(record, "__dataclass_fields__", {}).get(name)
    if field is None or isinstance(field.type, str):
        return get_type_hints(record)[name]
    return field.type


_READERS: Mapping[Any, _Read] = {
    Any: lambda decoder, value: value,
    int: _integer,
    float: _real,
    range: _range,
    bytes: lambda decoder, value: _array(decoder, value).tobytes(),
    np.dtype: lambda decoder, value: TYPES[value],
    np.ndarray: _array,
    Quantization: _quantization,
}
