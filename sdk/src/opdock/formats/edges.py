"""Strings and maps, which exist only at a model's edges.

A graph holds numbers alone. In it a string is an int64 code: its position among the strings that
the file mentions. Equal strings have equal codes, so a graph can move them, compare them and look
them up, which is all that class names, categories and vocabularies need. A string that the file
does not mention gets a code past the last, for the one run. A map is a row of its values.

A signature's specs describe the graph's tensors. Its `Edges` are plain data that tell the host how
the caller's values differ from those.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import field, replace
from typing import Literal, TypeAlias

import numpy as np

from opdock.ir import Array, TensorSpec
from opdock.records import cached_property, dataclass

CODE = np.dtype(np.int64)
OBJECT = np.dtype(object)

Keys: TypeAlias = tuple[str, ...] | tuple[int, ...]
Columns: TypeAlias = Keys | Literal["sorted", "indexed"]
"""Where a map's values go in its row: each under its key among these, or else, for integer keys, in
the order of the keys or at the index that the key is. Other keys are passed over."""


@dataclass(frozen=True)
class Edges:
    strings: tuple[str, ...] = ("",)
    """By code. The empty string is 0, so zeros that pad or fill a tensor mean what they should."""
    string_inputs: tuple[str, ...] = ()
    string_outputs: tuple[str, ...] = ()
    """Like `map_outputs`, it has the other tensors that a caller may ask for too."""
    map_inputs: Mapping[str, Columns] = field(default_factory=dict)
    map_outputs: Mapping[str, Keys] = field(default_factory=dict)

    def as_input(self, spec: TensorSpec) -> TensorSpec:
        """What the caller gives for it. Strings and maps are arrays of objects."""
        if spec.name in self.map_inputs:
            return TensorSpec(spec.name, (), OBJECT)
        return replace(spec, dtype=OBJECT) if spec.name in self.string_inputs else spec

    def as_output(self, spec: TensorSpec) -> TensorSpec:
        if spec.name in self.map_outputs:
            return TensorSpec(spec.name, (None,), OBJECT)
        return replace(spec, dtype=OBJECT) if spec.name in self.string_outputs else spec

    def with_outputs(self, tensors: Mapping[str, str]) -> Edges | None:
        """For a signature whose outputs, by name, are these tensors. `None` if nothing differs."""
        strings, maps = set(self.string_outputs), self.map_outputs
        if not (strings or maps or self.map_inputs):
            return None
        names = {**{name: name for name in (*self.string_outputs, *maps)}, **tensors}
        return replace(
            self,
            string_outputs=tuple(name for name, x in names.items() if x in strings),
            map_outputs={name: maps[x] for name, x in names.items() if x in maps},
        )

    @cached_property
    def codes(self) -> dict[str, int]:
        return {string: code for code, string in enumerate(self.strings)}

    @cached_property
    def table(self) -> Array:
        return np.array(self.strings, object)


class StringTable:
    """Gives a code to each string that a reader meets."""

    def __init__(self) -> None:
        self._codes = {"": 0}

    @property
    def strings(self) -> tuple[str, ...]:
        return tuple(self._codes)

    def codes(self, strings: Iterable[str]) -> Array:
        known = self._codes
        return np.array([known.setdefault(string, len(known)) for string in strings], CODE)
