"""Inputs that are strings or maps: a text to fill with, a file of JSON, and noise."""

import json
from collections.abc import Mapping

import numpy as np

from opdock.errors import InputError
from opdock.formats.edges import Edges
from opdock.ir import Array, Shape, TensorSpec
from opdock.runtime.inputs import fits


class TextInputs:
    """A map is an array of no axes that holds a dict."""

    def __init__(self, edges: Edges | None) -> None:
        self._edges = edges or Edges()

    def __contains__(self, name: str | None) -> bool:
        return name in self._edges.string_inputs or name in self._edges.map_inputs

    def filled(self, text: str, spec: TensorSpec, shape: Shape, steps: list[str]) -> Array:
        if spec.name in self._edges.map_inputs:
            raise InputError(f"there is no such file, and the map {spec.name!r} needs one of JSON")
        steps.append("taken as text")
        return np.full(shape, text, object)

    def from_json(self, content: bytes, spec: TensorSpec, steps: list[str]) -> Array:
        try:
            value = json.loads(content)
        except (RecursionError, ValueError) as error:
            raise InputError(f"it is not JSON, nor a .npy or .npz file: {error}") from error
        if isinstance(value, dict) and _has_integer_keys(self._edges, spec.name):
            value = {
                int(key) if key.lstrip("-").isdecimal() else key: x for key, x in value.items()
            }
        return self.fitted(np.array(value, object), spec, steps)

    def fitted(self, array: Array, spec: TensorSpec, steps: list[str]) -> Array:
        array = np.asarray(array, object)
        is_map = spec.name in self._edges.map_inputs
        if not (is_map or fits(spec, array.shape)) and fits(spec, (1, *array.shape)):
            steps.append("batch axis added")
            return array[None]
        return array

    def noise(self, spec: TensorSpec, shape: Shape, generator: np.random.Generator) -> Array:
        """Strings are among those that the model mentions, and other values are 0 or 1."""
        has_strings = spec.name in self._edges.string_inputs
        choices = self._edges.table if has_strings else np.array([0, 1], object)
        values = np.asarray(choices[generator.integers(len(choices), size=shape)], object)
        if (columns := self._edges.map_inputs.get(spec.name)) is None:
            return values
        keys = range(values.size) if isinstance(columns, str) else columns
        entries: Mapping[object, object] = dict(zip(keys, values.flat, strict=True))
        return np.array(entries, object)


def _has_integer_keys(edges: Edges, name: str) -> bool:
    """JSON writes them as strings."""
    columns = edges.map_inputs.get(name, ())
    return isinstance(columns, str) or any(isinstance(key, int) for key in columns)
