"""What convolutions and matrix products share: exact sums of quantized products, and the bias."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opdock import Node, Operand
from opdock_cpu.formulas import Array, on_stored, real, stored

Product = Callable[[Node[Any], Array, Array], Array]


def weighted(op: str) -> Callable[[Product], Product]:
    """Register `product(node, x, weights)`, which is linear in both and has channels last."""

    def register(product: Product) -> Product:
        @on_stored(op)
        def run(node: Node[Any], x: Array, weights: Array, bias: Array | None = None) -> Array:
            x_operand, weights_operand = node.inputs[:2]
            sums = product(node, _centred(x_operand, x), _centred(weights_operand, weights))
            if bias is not None:
                sums += bias
            if x_operand.quantization is not None:
                scales = weights_operand.quantization.scales.astype(np.float64)
                sums *= x_operand.quantization.scale * scales
            return stored(node, sums)

        return product

    return register


def _centred(operand: Operand, array: Array) -> Array:
    """Quantized values less their zero point, in float64, whose sums are exact and use BLAS."""
    if operand.quantization is None:
        return real(operand, array)
    zero_points = operand.quantization.zero_points.astype(np.float64)
    return np.asarray(array - zero_points.reshape(-1, *[1] * (array.ndim - 1)))
