"""What is derived from a case: other data for it, and the same nodes at other shapes."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from opdock.errors import ModelError
from opdock.formats.builder import Builder, BuildSetup
from opdock.ir import Array, Graph, Operand, Shape
from opdock.ops.window import WindowOperator
from opdock.testing.cases.sketch import Case
from opdock.testing.subgraphs import has_subgraphs


def other_data(case: Case) -> list[Array]:
    """The same values in other places, so that they stay in each operator's domain."""
    steering = {
        operand.name
        for node in case.graph.nodes
        for position, operand in enumerate(node.inputs)
        if operand and position in node.attrs.auxiliary_inputs and operand.dtype.kind in "iu"
    }
    arrays = []
    for operand, array in zip(case.graph.inputs, case.arrays, strict=True):
        if array.dtype == np.bool_ and not array.ndim:  # a condition
            arrays.append(np.array(~array))
        elif operand.name not in steering:
            arrays.append(np.roll(array, 1))
        else:  # each column of indices may have a range of its own
            arrays.append(np.roll(array, 1, axis=0) if array.ndim > 1 else array)
    return arrays


def at_other_shapes(graph: Graph, is_taken: Callable[[Graph], bool]) -> Graph | None:
    """`graph` with other pads and longer axes, as far as its nodes and the backend allow."""

    def taken(shapes: Sequence[Shape], repads: bool) -> Graph | None:
        other = with_shapes(graph, shapes, repads=repads)
        return other if other and is_taken(other) else None

    shapes = [x.shape for x in graph.inputs]
    has_pads = any(isinstance(node.attrs, WindowOperator) for node in graph.nodes)
    variant = taken(shapes, repads=True) if has_pads else None
    repads = variant is not None
    # Other channels would make the core prepare a spatial node anew.
    channels = graph.layout.index("C") - 4 if has_pads else None
    for axis in range(-max(map(len, shapes), default=0), 0):
        if axis == channels:
            continue
        longer = _doubled(shapes, axis)
        if candidate := taken(longer, repads):
            shapes, variant = longer, candidate
    return variant


def _doubled(shapes: Sequence[Shape], axis: int) -> list[Shape]:
    """Axes that broadcast stay as they are."""
    longest = max(shape[axis] for shape in shapes if len(shape) >= -axis)
    doubled = [list(shape) for shape in shapes]
    for sizes in doubled:
        if len(sizes) >= -axis and sizes[axis] == longest:
            sizes[axis] = 2 * longest or 1
    return [tuple(sizes) for sizes in doubled]


def with_shapes(graph: Graph, shapes: Sequence[Shape], *, repads: bool = False) -> Graph | None:
    """The same nodes on inputs of these shapes, if they fit. `repads` widens each window's pads."""
    if has_subgraphs(graph):
        return None
    builder = Builder(BuildSetup(graph.layout))
    operands: dict[str, Operand] = {}
    try:
        for x, shape in zip(graph.inputs, shapes, strict=True):
            operands[x.name] = builder.operand(replace(x, shape=shape))
        for node in graph.nodes:
            attrs = node.attrs
            if repads and isinstance(attrs, WindowOperator):
                rows, columns = ((before + 1, after) for before, after in attrs.pads)
                attrs = replace(attrs, pads=(rows, columns))
            builder.begin(node.name)
            inputs = [operands[x.name] if x and x.data is None else x for x in node.inputs]
            quantizations = [y.quantization for y in node.outputs]
            results = builder.add_multiple(attrs, *inputs, quantizations=quantizations)
            operands |= {y.name: result for y, result in zip(node.outputs, results, strict=True)}
    except ModelError:
        return None
    starts = tuple(operands[x.name] for x in graph.inputs)
    ends = tuple(operands.get(y.name, y) for y in graph.outputs)
    return Graph(starts, tuple(builder.nodes), ends, graph.layout)
