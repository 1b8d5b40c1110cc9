"""The inputs that a graph is made for: their types, their fixed sizes and their symbols."""

from __future__ import annotations

import copy
from collections.abc import Container, Iterable, Sequence
from typing import Self

from opdock.formats.source import Signature, SourceGraph
from opdock.ir import Array, Operand
from opdock.ir.sizes import GuardError, Symbol, size_of, symbol_of

Place = tuple[int, int]
"""An input's position, and one of its axes."""


def declared_open(signature: Signature) -> set[Place]:
    return {
        (position, axis)
        for position, spec in enumerate(signature.inputs)
        for axis, size in enumerate(spec.shape or ())
        if size is None
    }


class Pattern:
    def __init__(
        self,
        source: SourceGraph,
        signature: Signature,
        arrays: Sequence[Array],
        open_axes: Container[Place],
    ) -> None:
        """Sizes to which the file gives one name share a symbol, if they agree in `arrays`."""
        specs, names = signature.inputs, signature.size_names
        symbols: dict[tuple[str, int], Symbol] = {}
        self.inputs: list[Operand] = []
        for position, (name, array) in enumerate(zip(source.inputs, arrays, strict=True)):
            shape = list(array.shape)
            has_open_rank = position < len(specs) and specs[position].shape is None
            for axis, size in enumerate(array.shape):
                if has_open_rank or (position, axis) in open_axes:
                    label = names.get((position, axis), f"{name}.{axis}")
                    shape[axis] = size_of(symbols.setdefault((label, size), Symbol(label)))
            self.inputs.append(
                Operand(name, tuple(shape), array.dtype, source.quantization.get(name))
            )
        self._index()

    def _index(self) -> None:
        self._types = [(x.dtype, x.rank) for x in self.inputs]
        self._places = [(at, axis) for at, x in enumerate(self.inputs) for axis in range(x.rank)]
        self._sizes = [symbol_of(size) or size for x in self.inputs for size in x.shape]
        self._first_places: dict[Symbol, int] = {}
        for place, size in enumerate(self._sizes):
            if isinstance(size, Symbol):
                self._first_places.setdefault(size, place)

    def part(self, positions: Iterable[int]) -> Self:
        """The pattern of only these inputs."""
        part = copy.copy(self)
        part.inputs = [self.inputs[position] for position in positions]
        part._index()
        return part

    def sizes_of(self, arrays: Sequence[Array]) -> dict[Symbol, int]:
        """The symbols' values. Raises `GuardError` for arrays that do not fit."""
        if [(array.dtype, array.ndim) for array in arrays] != self._types:
            raise GuardError
        actual = [size for array in arrays for size in array.shape]
        sizes = {symbol: actual[place] for symbol, place in self._first_places.items()}
        if [*map(sizes.get, self._sizes, self._sizes)] != actual:  # type: ignore[arg-type]
            raise GuardError
        return sizes

    def differing_axes(self, arrays: Sequence[Array]) -> set[Place]:
        return {
            (at, axis)
            for (at, axis), size in zip(self._places, self._sizes, strict=True)
            if arrays[at].ndim == self._types[at][1] and arrays[at].shape[axis] != size
        }
