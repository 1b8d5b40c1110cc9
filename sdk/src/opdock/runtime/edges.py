"""Between a caller's strings and maps and a graph's numbers. `formats/edges.py` has the scheme."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from opdock.errors import InputError, ModelError, locating
from opdock.formats.edges import CODE, OBJECT, Columns, Edges, Keys
from opdock.formats.source import Signature
from opdock.ir import Array, TensorSpec
from opdock.runtime.inputs import in_order
from opdock.runtime.state import State


class Strings:
    """The codes of one run: the model's, and then those of strings that only the inputs have."""

    def __init__(self, edges: Edges) -> None:
        self._edges = edges
        self._others: dict[str, int] = {}

    def encode(self, name: str, value: Any) -> Array:
        try:
            array = np.asarray(value, OBJECT)
        except ValueError as error:
            raise InputError(f"the input {name!r} is not an array: {error}") from error
        codes = [self._code(name, item) for item in array.ravel().tolist()]
        return np.array(codes, CODE).reshape(array.shape)

    def decode(self, name: str, codes: Array) -> Array:
        table = self._edges.table
        problem = f"the tensor {name!r} is declared to hold strings, and holds numbers"
        if codes.dtype != CODE:
            raise ModelError(problem)
        lowest, highest = codes.min(initial=0), codes.max(initial=0)
        if highest >= len(table):
            table = np.concatenate([table, np.array(list(self._others), OBJECT)])
        if lowest < 0 or highest >= len(table):
            raise ModelError(problem)
        strings: Array = table[codes.ravel()]
        return strings.reshape(codes.shape)

    def _code(self, name: str, item: Any) -> int:
        if isinstance(item, bytes):
            item = item.decode(errors="surrogateescape")
        elif not isinstance(item, str):
            raise InputError(f"the input {name!r} must hold strings, not {type(item).__name__}")
        known = self._edges.codes
        if item in known:
            return known[item]
        return self._others.setdefault(item, len(known) + len(self._others))


class Host:
    """A signature with strings or maps, as its caller sees it."""

    def __init__(self, signature: Signature, edges: Edges) -> None:
        self._signature = signature
        self._edges = edges
        self._output_names = [spec.name for spec in signature.outputs]
        self._string_outputs = frozenset(edges.string_outputs)
        self._inputs = signature.caller_inputs

    def run(
        self,
        file_name: str,
        run: Callable[..., list[Array]],
        given: Sequence[Any],
        state: State | None = None,
        tensors: Sequence[str] | None = None,
    ) -> list[Array]:
        strings = Strings(self._edges)
        results = run(self.encode(given, strings), state, tensors)
        named = zip(self._output_names if tensors is None else tensors, results, strict=True)
        with locating(file_name):
            return [self._decoded(name, result, strings) for name, result in named]

    def encode(self, given: Sequence[Any], strings: Strings) -> list[Any]:
        """The graph's inputs, from the arguments of a run."""
        specs, edges, values = self._signature.inputs, self._edges, []
        if not self._is_the_one_map(given):
            given = in_order(self._inputs, given)
        for spec, value in zip(specs, given, strict=True):
            has_strings = spec.name in edges.string_inputs
            if spec.name in edges.map_inputs:
                value = _row(spec, edges.map_inputs[spec.name], value, has_strings)
            values.append(strings.encode(spec.name, value) if has_strings else value)
        return values

    def _is_the_one_map(self, given: Sequence[Any]) -> bool:
        """A lone mapping names the inputs, unless it is itself the model's only input."""
        if not (len(given) == len(self._inputs) == 1 and self._edges.map_inputs):
            return False
        return not isinstance(given[0], Mapping) or all(map(np.isscalar, given[0].values()))

    def _decoded(self, name: str, result: Array, strings: Strings) -> Array:
        if name in self._edges.map_outputs:
            return _maps(self._edges.map_outputs[name], result)
        return strings.decode(name, result) if name in self._string_outputs else result


def _maps(keys: Keys, rows: Array) -> Array:
    if rows.shape[1:] != (len(keys),):
        raise ModelError(f"maps of {len(keys)} keys cannot be made of the shape {list(rows.shape)}")
    return np.array([dict(zip(keys, row, strict=True)) for row in rows.tolist()], OBJECT)


def _row(spec: TensorSpec, columns: Columns, value: Any, has_strings: bool) -> Array:
    """A map as a batch of one."""
    entries = value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
    if not isinstance(entries, Mapping):
        raise InputError(f"the input {spec.name!r} must be a dict, not {type(entries).__name__}")
    has_names = isinstance(columns, tuple) and any(isinstance(key, str) for key in columns[:1])
    if not all(isinstance(key, str if has_names else int | np.integer) for key in entries):
        kind = "strings" if has_names else "integers"
        raise InputError(f"the keys of the input {spec.name!r} must be {kind}")
    keys: Sequence[Any] = columns
    if columns == "sorted":
        keys = sorted(entries)
    elif columns == "indexed":
        keys = range((spec.shape or (0,))[-1] or 0)
    row = [entries.get(key, "" if has_strings else 0) for key in keys]
    try:
        return np.array(row, OBJECT if has_strings else spec.dtype).reshape(1, len(row))
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"the input {spec.name!r} must map to {spec.dtype}: {error}") from error
