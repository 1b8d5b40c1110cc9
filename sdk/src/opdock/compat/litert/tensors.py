"""One subgraph's tensors by index, with LiteRT's life cycle: resize, allocate, set, invoke, get."""

import operator
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from opdock.compat.errors import CompatRuntimeError, CompatValueError
from opdock.compat.litert.details import Details, details_of
from opdock.errors import ModelError, OpdockError
from opdock.formats.tflite.constants import ConstantReader
from opdock.formats.tflite.parsed import Subgraph, Tensor
from opdock.formats.tflite.strings import stored_strings
from opdock.ir import Array, DType, Shape
from opdock.records import cached_property
from opdock.runtime.edges import Strings
from opdock.runtime.loaded import LoadedModel
from opdock.runtime.state import State


class Tensors:
    def __init__(self, model: LoadedModel, subgraph: Subgraph) -> None:
        """The signature of `model` is any that calls `subgraph`."""
        self._model = model
        model.state.may_overwrite = False  # `_intermediates` makes a run again
        self._subgraph = subgraph
        self._signature = signature = model.signature
        self._index_of = {name: index for index, name in enumerate(subgraph.names)}
        graph = signature.graph
        self._inputs = [self._index_of[name] for name in graph.inputs[: len(signature.inputs)]]
        self._outputs = [self._index_of[name] for name in graph.outputs[: len(signature.outputs)]]
        self._variables = {
            index: signature.state.index(name)
            for index, name in enumerate(subgraph.names)
            if subgraph.tensors[index].is_variable and name in signature.state
        }
        self._shapes = {index: tensor.shape for index, tensor in enumerate(subgraph.tensors)}
        self._has_stale_shapes = False
        self._is_allocated = False
        self._values: dict[int, Array] = {}
        self._latest_arguments: list[Array] | None = None

    def details(self, index: int) -> Details:
        tensor = self._tensor(index)
        if self._has_stale_shapes and index not in self._values:
            self._infer_shapes()
        shape = self._values[index].shape if index in self._values else self._shapes[index]
        return details_of(tensor, index, shape)

    def declared_shape(self, index: int) -> Shape:
        """With -1 for an open size."""
        return self._tensor(index).shape_signature

    def resize(self, index: int, shape: Shape, *, strict: bool) -> None:
        if index not in self._inputs:
            raise CompatRuntimeError(f"cannot resize tensor {index}: the inputs are {self._inputs}")
        tensor = self._tensor(index)
        declared = tensor.shape_signature
        is_allowed = len(shape) == len(declared) and all(
            size in (-1, new) for size, new in zip(declared, shape, strict=True)
        )
        if min(shape, default=0) < 0 or (strict and not is_allowed):
            raise CompatRuntimeError(
                f"the input {tensor.name!r} is {list(declared)}, and cannot become {list(shape)}"
            )
        if shape != self._shapes[index]:
            self._shapes[index] = shape
            self._values.pop(index, None)
            self._is_allocated = False

    def allocate(self) -> None:
        if self._is_allocated:
            return
        tensors = self._subgraph.tensors
        try:
            shapes = self._model.plan_for([self._shapes[i] for i in self._inputs])
        except OpdockError as error:
            raise CompatRuntimeError(str(error)) from error
        self._note_shapes(self._outputs, shapes)
        kept = {index: self._values[index] for index in self._inputs if index in self._values}
        ports = (*self._inputs, *self._outputs)
        self._values = {i: _blank(tensors[i], self._shapes[i]) for i in ports} | kept
        self._has_stale_shapes |= any(self._shapes[i] != tensors[i].shape for i in self._inputs)
        self._is_allocated, self._latest_arguments = True, None
        self.reset_variables()  # LiteRT lays its memory out anew, and they are in it

    def set(self, index: int, value: Any) -> None:
        tensor, array = self._tensor(index), np.asarray(value)
        if index not in self._inputs and index not in self._variables:
            raise CompatValueError(f"cannot set tensor {index} {tensor.name!r}: it is not an input")
        shape, dtype = self._shapes[index], _dtype(tensor)
        if tensor.type == "STRING" and array.dtype.kind in "OSU":
            array = _as_bytes(array)
        if array.shape != shape or array.dtype.newbyteorder("=") != dtype:
            raise CompatValueError(
                f"cannot set the input {index} {tensor.name!r}, which is "
                f"{dtype}{list(shape)}, to {array.dtype}{list(array.shape)}"
            )
        self._require_allocated(CompatValueError)
        if self._is_latest_argument(index):
            self._values[index] = array.astype(dtype, order="C")
        else:
            self.get(index)[...] = array

    def reset_variables(self) -> None:
        """As in LiteRT, resource variables keep their values."""
        state = self._model.variables()
        for index, position in self._variables.items():
            zero_points = self._subgraph.tensors[index].zero_points
            state[position][...] = zero_points[0] if zero_points.size else 0

    def get(self, index: int) -> Array:
        """The tensor's own array, not a copy."""
        tensor = self._tensor(index)
        if index in self._values and self._is_allocated:
            return self._values[index]
        if tensor.content is not None and not tensor.is_variable:
            if tensor.type == "STRING":
                return np.array(stored_strings(tensor), object).reshape(tensor.shape)
            constant = ConstantReader(self._model.settings.limits).operand(tensor, self._subgraph)
            return np.asarray(constant.data)
        self._require_allocated(CompatValueError)
        if index in self._variables:
            return self._model.variables()[self._variables[index]]
        self._values = self._intermediates() | self._values
        if index not in self._values:
            raise CompatValueError(f"tensor {index} {tensor.name!r} has no value; invoke() first")
        return self._values[index]

    def writable(self, index: int) -> Array:
        """As `get`, but writing to an input leaves the record of the latest run alone."""
        array = self.get(index)
        if self._is_latest_argument(index):
            array = self._values[index] = array.copy()
        return array

    def invoke(self) -> None:
        self._require_allocated(CompatRuntimeError)
        arrays = [self._values[index] for index in self._inputs]
        try:
            arguments = arrays + self._model.variables()
            results = self._run(arrays, self._outputs)
        except OpdockError as error:
            raise CompatRuntimeError(str(error)) from error
        self._latest_arguments = arguments
        self._values = dict(zip(self._outputs + self._inputs, results + arrays, strict=True))

    def _tensor(self, index: int) -> Tensor:
        tensors = self._subgraph.tensors
        if not 0 <= operator.index(index) < len(tensors):
            raise CompatValueError(f"there is no tensor {index} among the {len(tensors)}")
        return tensors[index]

    def _require_allocated(self, error: type[OpdockError]) -> None:
        if not self._is_allocated:
            raise error("the tensors are not allocated; call allocate_tensors() first")

    def _is_latest_argument(self, index: int) -> bool:
        return any(self._values.get(index) is array for array in self._latest_arguments or ())

    @cached_property
    def _computed(self) -> Sequence[str]:
        written = (y for node, _ in self._signature.graph.needed_nodes for y in node.outputs)
        return [name for name in written if name is not None and name in self._index_of]

    def _intermediates(self) -> dict[int, Array]:
        """Fused kernels never hold them, so the latest run is made again with all exposed."""
        if self._latest_arguments is None:
            return {}
        earlier, count = State(), len(self._inputs)
        earlier.variables = list(self._latest_arguments[count:])
        indices = [self._index_of[name] for name in self._computed]
        results = self._run(self._latest_arguments[:count], indices, earlier, self._computed)
        return dict(zip(indices, results, strict=False))

    def _run(
        self,
        arrays: list[Array],
        wanted: Sequence[int],
        state: State | None = None,
        names: Sequence[str] | None = None,
    ) -> list[Array]:
        if (edges := self._signature.edges) is None:
            return self._model.run(arrays, state, names, is_checked=True)
        strings, tensors = Strings(edges), self._subgraph.tensors
        arrays = [
            strings.encode(tensors[index].name, x) if tensors[index].type == "STRING" else x
            for index, x in zip(self._inputs, arrays, strict=True)
        ]
        results = self._model.run(arrays, state, names, is_checked=True)
        return [
            _as_bytes(strings.decode(tensor.name, y)) if tensor.type == "STRING" else y
            for tensor, y in zip(map(tensors.__getitem__, wanted), results, strict=True)
        ]

    def _infer_shapes(self) -> None:
        if not self._is_allocated:
            return
        with suppress(ModelError):  # allocate() has reported what matters
            shapes = self._model.plan_for([self._shapes[i] for i in self._inputs], self._computed)
            self._note_shapes([self._index_of[name] for name in self._computed], shapes)
        self._has_stale_shapes = False

    def _note_shapes(self, indices: Sequence[int], shapes: Sequence[Shape | None]) -> None:
        pairs = zip(indices, shapes, strict=False)
        self._shapes |= {index: shape for index, shape in pairs if shape is not None}


def _dtype(tensor: Tensor) -> DType:
    return np.dtype(object) if tensor.type == "STRING" else tensor.dtype


def _blank(tensor: Tensor, shape: Shape) -> Array:
    return np.full(shape, b"", object) if tensor.type == "STRING" else np.zeros(shape, tensor.dtype)


def _as_bytes(strings: Array) -> Array:
    """LiteRT takes either kind of string, and gives bytes."""
    items = strings.ravel().tolist()
    encoded = [x.encode(errors="surrogateescape") if isinstance(x, str) else x for x in items]
    return np.array(encoded, object).reshape(strings.shape)
