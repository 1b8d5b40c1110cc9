"""Folding factors into weights, unless that would take any of them out of range."""

from __future__ import annotations

from typing import Any

import numpy as np

from opdock.compiler.rewrites.editor import Editor
from opdock.compiler.rewrites.patterns import MODEST, is_modest
from opdock.ir import Array, Node, Operand, Quantization


class _OutOfRangeError(Exception):
    pass


def has_constant_parameters(layer: Node[Any]) -> bool:
    return all(x is None or x.data is not None for x in layer.inputs[1:])


def scaled_rows(graph: Editor, weights: Operand, factors: Array) -> Operand | None:
    """Constant weights times one factor, or one for each row. Quantized ones get other scales."""
    assert weights.data is not None
    try:
        if (own := weights.quantization) is None:
            column = factors.reshape(-1, *[1] * (weights.rank - 1))
            return graph.derive("scaled rows", _scaled, weights.data, column)
        if not np.all(factors >= 1 / MODEST):
            return None
        scales = _scaled(own.scales, factors)
    except _OutOfRangeError:
        return None
    return graph.retagged(weights, quantization=Quantization(scales, own.zero_points, 0))


def _scaled(weights: Array, factors: Array) -> Array:
    if not (is_modest(weights) and is_modest(factors)):
        raise _OutOfRangeError
    product: Array = weights * factors.astype(weights.dtype)
    limits = np.finfo(weights.dtype)
    is_tiny = abs(product) < limits.smallest_normal
    if np.count_nonzero(is_tiny):
        is_tiny &= (weights != 0) & (factors != 0)
        # A subnormal weight has few digits, and kernels may take it for zero. So none may become
        # one. Those that training has left so may shrink modestly, and must not vanish.
        was_tiny = (abs(weights) < limits.smallest_normal) & (abs(factors) >= 1 / MODEST)
        if not was_tiny[is_tiny].all():
            raise _OutOfRangeError
        np.copysign(limits.smallest_subnormal, product, out=product, where=is_tiny & (product == 0))
    return product
