"""The two ways in which kernels are written: on stored values, and on real ones."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from opdock import Node, Operand
from opdock_cpu.plugin import backend

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
_Formula = TypeVar("_Formula", bound=Callable[..., Any])


def on_stored(*ops: str) -> Callable[[_Formula], _Formula]:
    """Register `formula(node, *arrays)`, which gives the output, or a tuple of them, as stored."""

    def register(formula: _Formula) -> _Formula:
        @backend.kernel(*ops)
        def run(node: Node[Any], inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
            if not any(output.size for output in outputs):
                return
            with np.errstate(all="ignore"):  # NaN and infinity are results like any other
                results = formula(node, *inputs)
                for output, result in zip(outputs, _as_tuple(results), strict=True):
                    output[...] = result

        return formula

    return register


def on_real(*ops: str, exact: bool = False) -> Callable[[_Formula], _Formula]:
    """The same for one output and real values: what is quantized is converted on both sides.

    With `exact`, the conversion does not round, so that steps which cancel add up to zero.
    """
    convert = _exactly_real if exact else real

    def register(formula: _Formula) -> _Formula:
        @on_stored(*ops)
        def run(node: Node[Any], *arrays: Array | None) -> Array:
            pairs = zip(node.inputs, arrays, strict=True)
            reals = [None if array is None else convert(x, array) for x, array in pairs]
            return stored(node, formula(node, *reals))

        return formula

    return register


def real(operand: Operand, array: Array) -> Array:
    """The values that `array` stands for, in a type that is wide enough to compute in."""
    if operand.quantization is not None:
        return operand.quantization.dequantize(array)
    return array.astype(np.float32) if array.dtype == np.float16 else array


def _exactly_real(operand: Operand, array: Array) -> Array:
    steps = operand.quantization
    if steps is None or steps.axis is not None:
        return real(operand, array)
    return (array.astype(np.float64) - steps.zero_point) * steps.scale


def stored(node: Node[Any], result: Array) -> Array:
    """A real result as the node's output holds it, after the node's fused activation."""
    low, high = getattr(node.attrs, "activation", (-np.inf, np.inf))
    result = clip(np.asarray(result), low, high)
    output = node.outputs[0]
    if output.quantization is None:
        return result
    return output.quantization.quantize(result, output.dtype)


def clip(x: Array, low: float, high: float) -> Array:
    """`numpy.clip` that keeps the type, and NaN."""
    least, most = extremes(x.dtype)
    if low > least:
        x = np.maximum(x, x.dtype.type(min(low, most)))
    if high < most:
        x = np.minimum(x, x.dtype.type(max(high, least)))
    return x


def extremes(dtype: np.dtype[Any]) -> tuple[float, float]:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-np.inf, np.inf)


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)
