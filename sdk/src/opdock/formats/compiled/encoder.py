"""From values to JSON. `decoder.py` goes back, by the annotations of their fields."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from opdock.errors import UnsupportedError
from opdock.formats.compiled.container import ArrayTable
from opdock.ir import DTYPES, Quantization
from opdock.ir.sizes import Formulas, Size, Span, length


class Encoder:
    """Arrays and open sizes go to its tables, and the JSON has their numbers."""

    def __init__(self) -> None:
        self.arrays = ArrayTable()
        self.formulas = Formulas()

    def __call__(self, value: Any) -> Any:
        match value:
            case Size():
                return {"size": self.formulas.entry(value)}
            case None | bool() | int() | float() | str():
                return value
            case np.generic():
                return value.item()
            case np.dtype():
                return DTYPES[value]
            case np.ndarray():
                return self.arrays.number(value)
            case bytes():
                return self(np.frombuffer(value, np.uint8))
            case range() | Span():
                return self((value.start, length(value), value.step))  # type: ignore[arg-type]
            case Quantization():
                return {x: self(getattr(value, x)) for x in ("scales", "zero_points", "axis")}
            case Encoded():
                return value.json
            case Mapping():
                return [self(pair) for pair in value.items()]
            case tuple() if hasattr(value, "_fields"):
                return self._record(value._asdict(), value._field_defaults)  # type: ignore[attr-defined]
            case tuple() | list():
                return [*map(self, value)]
        fields = dataclasses.fields(value)
        values = {field.name: getattr(value, field.name) for field in fields}
        return self._record(values, {field.name: field.default for field in fields})

    def untyped(self, value: Any) -> Encoded:
        """For a custom operator's options, which no annotation describes."""
        return Encoded(self._tagged(value))

    def _tagged(self, value: Any) -> Any:
        match value:
            case Mapping():
                return {"map": [[name, self._tagged(item)] for name, item in value.items()]}
            case list():
                return {"list": [*map(self._tagged, value)]}
            case tuple():
                return [*map(self._tagged, value)]
            case np.ndarray():
                return {"array": self(value)}
            case bytes() | bytearray():
                return {"bytes": self(bytes(value))}
            case None | bool() | int() | float() | str() | np.generic():
                return self(value)
        raise UnsupportedError(f"a compiled file cannot hold an option of {type(value).__name__}")

    def _record(self, values: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: self(value)
            for name, value in values.items()
            if name not in defaults or value is not defaults[name]
        }


@dataclasses.dataclass(frozen=True)
class Encoded:
    json: Any
