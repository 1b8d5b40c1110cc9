"""The constants of an integer product, and whether its sums fit 32 bits."""

from typing import Any

import numpy as np

from opdock import Node, Operand
from opdock_neon import _native
from opdock_neon.quantized.encoding import parameters
from opdock_neon.steps import Array

WIDEST_VALUE = 255
"""The furthest that a byte can be from its zero point."""

_LARGEST_SUM = 2**31 - 2**8
"""The largest int32 that stays one as a float32."""

_LARGEST_MULTIPLIER = 512
"""From here on, every sum but zero saturates."""


def packed_matrix(weights: Operand) -> _native.QuantizedConvWeights:
    """The weights of a fully connected layer."""
    filters, zero_points = np.asarray(weights.data)[:, None, None], parameters(weights).zero_points
    return _native.QuantizedConvWeights(filters, zero_points)


def channel_scales(weights: Operand) -> Array:
    return np.broadcast_to(parameters(weights).scales, weights.shape[0])


def bias_of(node: Node[Any]) -> Array:
    _, weights, bias, *_ = *node.inputs, None
    return np.zeros(weights.shape[0], np.int32) if bias is None else bias.data


def multipliers(node: Node[Any]) -> Array:
    """The steps of the output that one unit of each channel's sum makes."""
    ratio = parameters(node.inputs[0]).scale / parameters(node.outputs[0]).scale
    return np.minimum(channel_scales(node.inputs[1]) * np.float64(ratio), _LARGEST_MULTIPLIER)


def overflow_refusal(weights: Operand, bias: Any = 0, gains: Any = 1) -> str | None:
    """Refuse unless any input leaves bias + sum inside 32 bits, also when `gains` scale it."""
    room = _LARGEST_SUM / np.maximum(gains, 1) - np.abs(np.asarray(bias, np.float64))
    if weights.size // weights.shape[0] * WIDEST_VALUE**2 <= np.min(room):
        return None
    filters = np.asarray(weights.data).reshape(weights.shape[0], -1)
    centred = filters - parameters(weights).zero_points.astype(np.int16)[:, None]
    magnitudes = np.abs(centred).sum(1, np.int64)
    if np.all(magnitudes * WIDEST_VALUE <= room):
        return None
    return "its sums might not fit 32 bits"
