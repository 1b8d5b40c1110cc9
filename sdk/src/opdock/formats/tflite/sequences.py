"""How Keras's recurrent loops store one step of a sequence, recognised as the update that it is.

The converter writes `concat(x[:i], step, x[i + 1:])`. The slices have other shapes in each
iteration, so as it stands each iteration would need plans of its own.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opdock.formats.tflite.lowering.table import options_of
from opdock.formats.tflite.tables import Operation, Subgraph


def with_updates(subgraph: Subgraph) -> Iterator[Operation]:
    """The subgraph's operations, with DYNAMIC_UPDATE_SLICE for each such concatenation."""
    finder = _Finder(subgraph)
    for operation in subgraph.operations:
        inputs = finder.update_inputs(operation) if _joins(operation, 3) else None
        yield replace(operation, op="DYNAMIC_UPDATE_SLICE", inputs=inputs) if inputs else operation


def _joins(operation: Operation, count: int) -> bool:
    if (operation.op, len(operation.inputs)) != ("CONCATENATION", count) or operation.is_custom:
        return False
    options = options_of(operation, "ConcatenationOptions")
    is_plain = not options.axis and options.fused_activation_function == "NONE"
    return is_plain and not operation.unknown and None not in operation.inputs


class _Finder:
    def __init__(self, subgraph: Subgraph) -> None:
        self._tensors = subgraph.tensors
        self._writers: dict[int | None, Operation] = {
            index: operation for operation in subgraph.operations for index in operation.outputs
        }

    def update_inputs(self, concatenation: Operation) -> tuple[int | None, ...] | None:
        head, step, tail = concatenation.inputs
        x, head_begin, head_size = self._inputs(head, "SLICE", 3)
        same, tail_begin, tail_size = self._inputs(tail, "SLICE", 3)
        position = self._leading(head_size, rest=-1)
        before, increment = self._inputs(self._leading(tail_begin, rest=0), "ADD", 2)
        if step is None or x is None or position is None or (same, before) != (x, position):
            return None
        parts = (self._tensors[index] for index in (x, step, *concatenation.outputs))
        is_update = (
            self._is_all(head_begin, 0)
            and self._is_all(tail_size, -1)
            and self._is_all(increment, 1)
            and self._tensors[step].shape_signature[:1] == (1,)
            and len({part.quantization for part in parts}) == 1
        )
        # An update's start is clamped, so the head's size of (i, -1, ...) serves as (i, 0, ...).
        return (x, step, head_size) if is_update else None

    def _inputs(self, index: int | None, op: str, count: int) -> tuple[int | None, ...]:
        """Those of the operation that writes a tensor, if it is a plain `op`."""
        writer = self._writers.get(index)
        if writer is None or (writer.op, writer.is_custom, len(writer.inputs)) != (
            op,
            False,
            count,
        ):
            return (None,) * count
        is_activated = getattr(writer.options, "fused_activation_function", "NONE") != "NONE"
        return (None,) * count if is_activated or writer.unknown else writer.inputs

    def _leading(self, vector: int | None, rest: int) -> int | None:
        """The scalar at the start of a vector whose other elements are the constant `rest`."""
        first, others = self._inputs(vector, "CONCATENATION", 2)
        scalar = self._inputs(first, "RESHAPE", 2)[0]
        is_scalar = scalar is not None and not self._tensors[scalar].shape
        return scalar if is_scalar and self._is_all(others, rest) else None

    def _is_all(self, index: int | None, value: int) -> bool:
        if index is None or (content := self._tensors[index].content) is None:
            return False
        is_list = self._tensors[index].type == "INT32" and content.size in range(4, 257, 4)
        return is_list and bool((content.view(np.int32) == value).all())
