"""From JSON to values, each checked against the annotation of its field."""

from collections.abc import Callable, Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, Literal

import numpy as np

from opdock.formats.compiled.container import TYPES
from opdock.formats.compiled.kinds import fields_of, item_kinds, taken_apart
from opdock.ir import Array, Quantization
from opdock.ir.sizes import span

_LARGEST_INTEGER_BITS = 64


class Decoder:
    """What does not fit raises a `TypeError`, a `ValueError` or a `LookupError`."""

    def __init__(self, arrays: Sequence[Array], size: Callable[[int], int] | None = None) -> None:
        """`size` gives the size of an entry. Without it, every integer must be plain."""
        self._arrays = arrays
        self._size = size

    def with_sizes(self, size: Callable[[int], int]) -> "Decoder":
        return Decoder(self._arrays, size)

    def __call__(self, kind: Any, value: Any) -> Any:
        if type(value) is kind or kind is Any:
            return value
        origin, arguments = taken_apart(kind)
        if origin is UnionType:
            return self._any_of(arguments, value)
        if origin is Literal and value in arguments:
            return arguments[arguments.index(value)]
        if origin is float and type(value) is int and value.bit_length() <= _LARGEST_INTEGER_BITS:
            return value  # as a float, a large integer to pad with would lose digits
        if origin is np.dtype:
            return TYPES[value]
        if origin in (np.ndarray, bytes) and type(value) is int and value >= 0:
            return self._arrays[value].tobytes() if origin is bytes else self._arrays[value]
        if type(value) is list:
            return self._from_list(origin, arguments, value)
        if type(value) is dict:
            return self._from_object(origin, value)
        raise TypeError(f"{value!r:.40} is no {getattr(origin, '__name__', origin)}")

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

    def _any_of(self, kinds: Sequence[Any], value: Any) -> Any:
        if type(value) in kinds:
            return value
        *others, last = (kind for kind in kinds if kind is not NoneType)
        for kind in others:
            try:
                return self(kind, value)
            except TypeError:
                continue
        return self(last, value)

    def _from_list(self, origin: Any, arguments: tuple[Any, ...], items: list[Any]) -> Any:
        if origin is tuple:
            kinds = item_kinds(arguments, len(items))
            if len(kinds) == len(items):
                return tuple(map(self, kinds, items))
        elif origin is Mapping:
            return {self(arguments[0], key): self(arguments[1], item) for key, item in items}
        elif origin is range:
            start, count, step = self(tuple[int, int, int], items)
            if step and count >= 0:
                return span(start, count, step)
        raise TypeError(f"a list of {len(items)} is no such {getattr(origin, '__name__', origin)}")

    def _from_object(self, origin: Any, fields: dict[str, Any]) -> Any:
        if origin is int and self._size and fields.keys() == {"size"}:
            return self._size(fields["size"])
        if origin is Quantization:
            scales, zero_points = (self(Array, fields[name]) for name in ("scales", "zero_points"))
            return Quantization(scales, zero_points, self(int | None, fields["axis"]))
        if not (hasattr(origin, "_fields") or hasattr(origin, "__dataclass_fields__")):
            raise TypeError(f"an object is no {getattr(origin, '__name__', origin)}")
        kinds = fields_of(origin)
        return origin(**{name: self(kinds[name], item) for name, item in fields.items()})
