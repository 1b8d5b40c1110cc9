"""Quantized results that are each within a step of the reference's, but lean one way.

Truncating in place of rounding costs half a step on average, which adds up from layer to layer.
Right kernels lean too: ties may go either way, and a fixed-point multiplier that rounds twice, as
TFLite's does, leans away from zero by up to a quarter of a step. So the reference is run again with
a finer output, which shows where the ties are, and they are left out. Each unrounded value counts
once, because equal values have equal errors and say no more than one does.

Nodes that are fused round once where the reference rounds several times, and may lean against it
by being nearer to the truth. So a result is biased only if it leans against the finer one too.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from opdock.errors import OpdockError
from opdock.ir import Array, Graph, Operand, Quantization
from opdock.testing.subgraphs import Loader

_MOST_BIAS = 0.3
_STANDARD_ERRORS = 3
_FEWEST_VALUES = 24
_PARTS_OF_A_STEP = 64
_FAR_FROM_A_TIE = 0.4
# The slight leanings of more nodes than are ever fused can add up to anything.
_MOST_NODES = 4
# Most results are settled by this alone, with no further run.
_NEGLIGIBLE_SHARE = 0.02


def bias_of(
    graph: Graph,
    arrays: Sequence[Array],
    position: int,
    actual: Array,
    expected: Array,
    reference: Loader,
    steps: int,
) -> str | None:
    """How an output of `graph` leans, if by too much for a kernel that may be `steps` off."""
    output = graph.outputs[position]
    quantization = output.quantization
    if quantization is None or actual.size < _FEWEST_VALUES or len(graph.nodes) > _MOST_NODES:
        return None
    is_read = any(x.name == output.name for node in graph.nodes for x in node.variable_inputs)
    if is_read or np.mean(actual != expected) < _NEGLIGIBLE_SHARE:
        return None
    try:
        finer = reference(_with_finer_output(graph, output, quantization))(arrays)[position]
    except OpdockError:  # the operator is defined for its own output type alone
        return None
    unrounded = finer / _PARTS_OF_A_STEP
    is_clear = np.abs(unrounded - expected) < _FAR_FROM_A_TIE

    # Truncation towards zero leans both ways, be it the real zero or the stored one.
    real = quantization.dequantize(expected)
    sides = {
        "positive values": real > 0,
        "negative values": real < 0,
        "stored values above 0": expected > 0,
        "stored values below 0": expected < 0,
    }
    for name, side in sides.items():
        counted = is_clear & side
        _, firsts = np.unique(finer[counted], return_index=True)
        if firsts.size < _FEWEST_VALUES:
            continue
        given, limit = actual[counted][firsts].astype(np.float64), _MOST_BIAS + steps - 1
        errors = [given - wanted[counted][firsts] for wanted in (expected, unrounded)]
        if all(_is_beyond(sample, limit) for sample in errors):
            mean = errors[0].mean()
            return (
                f"its {name} are {abs(mean):.2f} of a step too {'high' if mean > 0 else 'low'} "
                f"on average, where {limit:.1f} is allowed; round to the nearest step"
            )
    return None


def _is_beyond(errors: Array, limit: float) -> bool:
    uncertainty = _STANDARD_ERRORS * errors.std() / math.sqrt(errors.size)
    return bool(abs(errors.mean()) > limit + uncertainty)


def _with_finer_output(graph: Graph, output: Operand, quantization: Quantization) -> Graph:
    scales, zero_points = quantization.scales, quantization.zero_points
    parts = Quantization(
        scales / _PARTS_OF_A_STEP, zero_points * _PARTS_OF_A_STEP, quantization.axis
    )
    finer = replace(output, dtype=np.dtype(np.int32), quantization=parts)

    def with_finer(operands: Sequence[Operand]) -> tuple[Operand, ...]:
        return tuple(finer if y.name == output.name else y for y in operands)

    nodes = tuple(replace(node, outputs=with_finer(node.outputs)) for node in graph.nodes)
    return replace(graph, nodes=nodes, outputs=with_finer(graph.outputs))
