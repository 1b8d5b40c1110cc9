"""How far a backend's result may be from the reference's."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opdock import ops
from opdock.ir import Array, DType, LayoutRule, Node, Operand, Quantization
from opdock.ops.activation import NO_ACTIVATION
from opdock.ops.layers import LAYERS
from opdock.testing.allowance import Allowance

# By the bits of a float. Rounding to float16 errs by up to 4.9e-4, so float32's bound shows it.
_RELATIVE = {16: 4e-3, 32: 3e-5, 64: 1e-7}

# Polynomials approximate a function to an absolute error, however small its value is.
_POINTWISE_MAGNITUDE = 0.25

# Beyond a few nodes a bound from the count says nothing, and the drift is measured instead.
_MOST_NODES_COUNTED = 4

MOST_ROUNDING_TURNS = 4
"""The kit's longer loops have only a running sum, and exact operators."""

# A position in an image is rounded too, by as much as the tolerance at this distance from the edge.
_PIXELS = 128

# For a product whose input may be rounded to 8 bits: a few steps of that.
_ROUNDED_TO_BYTES = 4 / 127

_DECILES = np.linspace(0.1, 0.9, 9)
_RANDOM_ERRORS = 20  # eight standard errors of a normal sample's outer deciles, times its root size

_SELECTING = (ops.Relu, ops.Maximum, ops.Minimum)
_UNROUNDED = (
    *(ops.Abs, ops.Bitcast, ops.Cast, ops.Ceil, ops.Clip, ops.Floor),
    *(ops.Imag, ops.Neg, ops.Real, ops.Round, ops.Sign),
)


@dataclass(frozen=True)
class Tolerance:
    """An element may be off by `absolute + relative * |expected|`, in stored values."""

    absolute: float = 0.0
    relative: float = 0.0

    def allowed(self, expected: Array) -> Array:
        return np.asarray(self.absolute + self.relative * np.abs(_wide(expected)))

    def broken(self, actual: Array, expected: Array) -> Array:
        """Where `actual` is too far off. NaN and infinities must be where they are expected."""
        if expected.dtype == np.bool_ and not self.absolute:  # any byte but 0 and 1 is wrong
            return np.asarray(actual.view(np.uint8) != expected.view(np.uint8))
        broken = np.asarray(actual != expected)
        if not broken.any():
            return broken
        errors = distance(actual, expected)
        if expected.dtype.kind in "iu" and not self.absolute:
            return broken
        with np.errstate(invalid="ignore"):
            too_far = (errors > self.allowed(expected)) | np.isinf(errors)
        return np.asarray(too_far & math.isfinite(self.absolute))


def comparable(nodes: Sequence[Node[Any]], result: Array) -> Array:
    """`result`, or for random draws, on which backends need not agree, their deciles."""
    if isinstance(nodes[-1].attrs, ops.Random) and result.size:
        return np.asarray(np.quantile(result, _DECILES))
    return result


def distance(actual: Array, expected: Array) -> Array:
    """Each element's error: none between two NaNs, and infinite between a NaN and a number."""
    with np.errstate(invalid="ignore"):
        errors = np.abs(_wide(actual) - _wide(expected))
    is_same = (actual == expected) | ((actual != actual) & (expected != expected))
    return np.where(is_same, 0.0, np.where(np.isnan(errors), np.inf, errors))


def tolerance_of(
    nodes: Sequence[Node[Any]],
    inputs: Sequence[Array],
    output: Operand,
    expected: Array,
    allowance: Allowance,
) -> Tolerance:
    """For one output of `nodes`, which were given `inputs` apart from their constants."""
    if isinstance(nodes[-1].attrs, ops.Random):
        return Tolerance(absolute=_RANDOM_ERRORS / math.sqrt(output.size or 1))
    rounding = [node for node in _unrolled(nodes) if not is_exact(node, allowance)]
    is_plain_integer = output.dtype.kind in "biu" and output.quantization is None
    if not rounding or is_plain_integer:
        return Tolerance()
    # Each later node may double what it is handed, as a sum of two tensors does.
    steps = (2 * min(len(rounding), _MOST_NODES_COUNTED) - 1) * allowance.tolerance_steps
    if output.quantization is not None:
        return Tolerance(absolute=steps)
    results = [y for node in rounding for y in node.outputs]
    dtypes = {y.dtype for y in (output, *results) if y.dtype.kind in "fc"}
    relative = max(relative_tolerance(x, allowance) for x in dtypes) * math.sqrt(len(rounding))
    if _may_round_to_bytes(rounding, inputs):
        relative = max(relative, _ROUNDED_TO_BYTES)
    inner_step = largest(y.quantization.scales for y in results if y.quantization)
    absolute = relative * _magnitude(rounding, inputs, expected) + steps * inner_step
    return Tolerance(absolute, relative)


def _unrolled(nodes: Iterable[Node[Any]]) -> Iterator[Node[Any]]:
    for node in nodes:
        inner = [x for subgraph in node.attrs.subgraphs for x in subgraph.nodes]
        yield from [node, *inner * (MOST_ROUNDING_TURNS if node.op == "While" else 1)]


def relative_tolerance(dtype: DType, allowance: Allowance) -> float:
    """For one node's arithmetic in a float or complex type."""
    is_half = allowance.is_half and dtype == np.float32
    return max(_RELATIVE[16 if is_half else np.finfo(dtype).bits], allowance.tolerance)


def largest(arrays: Iterable[Array]) -> float:
    """The greatest finite magnitude."""
    magnitudes = (np.abs(_wide(array)) for array in arrays)
    return max((float(np.max(x, initial=0, where=np.isfinite(x))) for x in magnitudes), default=0)


def is_exact(node: Node[Any], allowance: Allowance) -> bool:
    """Whether every backend gives the same bits for `node`."""
    if allowance.is_half and node.outputs[0].dtype == np.float32:
        return False  # even a copy is rounded
    attrs = node.attrs
    quantizations: set[Quantization | None] = {x.quantization for x in node.data_operands()}
    is_nearest = isinstance(attrs, ops.Resize) and attrs.mode == "nearest"
    only_selects = getattr(attrs, "combine", None) in ("replace", "max", "min")
    if getattr(attrs, "activation", NO_ACTIVATION) != NO_ACTIVATION and None not in quantizations:
        return False  # the bounds are rounded to steps
    if attrs.moves_data or attrs.subgraphs or isinstance(attrs, ops.Bitcast):
        return True
    if isinstance(attrs, _SELECTING) or is_nearest or only_selects:
        return len(quantizations) == 1
    return isinstance(attrs, _UNROUNDED) and quantizations == {None} and not _is_complex_abs(node)


def _may_round_to_bytes(nodes: Sequence[Node[Any]], inputs: Sequence[Array]) -> bool:
    """Zeros and one other value are kept by any such rounding, so a layer alone has no excuse."""
    if not any(getattr(node.attrs, "may_round_input", False) for node in nodes):
        return False
    is_one_product = len(nodes) == 1 and not isinstance(nodes[0].attrs, ops.HybridLstm | ops.Rnn)
    return not is_one_product or any(np.unique(x[x != 0]).size > 1 for x in inputs[:1])


def _is_complex_abs(node: Node[Any]) -> bool:
    return isinstance(node.attrs, ops.Abs) and node.inputs[0].dtype.kind == "c"


def _magnitude(nodes: Sequence[Node[Any]], inputs: Sequence[Array], expected: Array) -> float:
    """The size of the numbers that were rounded on the way, which a sum may have cancelled."""
    attrs = nodes[0].attrs if len(nodes) == 1 else None
    if attrs is not None and attrs.layout_rule is LayoutRule.ELEMENTWISE:
        return _POINTWISE_MAGNITUDE
    if isinstance(attrs, ops.Softmax):
        return largest([expected])

    term = largest(array for array in inputs if array.dtype.kind in "fc")
    if isinstance(attrs, LAYERS) and (weights := nodes[0].inputs[1].data) is not None:
        term *= largest([weights])
    if isinstance(attrs, ops.Resize):
        term *= 1 + max(nodes[0].inputs[0].shape[nodes[0].layout.index(x)] for x in "HW") / _PIXELS
    if isinstance(attrs, ops.Sum):
        term *= math.sqrt(nodes[0].inputs[0].size / max(expected.size, 1))
    return max(term, largest([expected]))


def _wide(array: Array) -> Array:
    return np.asarray(array, np.complex128 if array.dtype.kind == "c" else np.float64)
