"""The constants of an integer product, and whether its sums fit 32 bits."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opdock import Node, Operand
from opdock_neon import _native
from opdock_neon._native import LARGEST_MULTIPLIER, LARGEST_SUM
from opdock_neon.quantized.encoding import parameters
from opdock_neon.steps import Array

WIDEST_VALUE = 255
"""The furthest that a byte can be from its zero point."""

_LARGEST_ERROR = 1 / 16
"""In steps of the output, for the worst input."""

OVERFLOW = "its sums might not fit 32 bits"


def packed_matrix(weights: Operand) -> _native.QuantizedConvWeights:
    """The weights of a fully connected layer."""
    filters, zero_points = np.asarray(weights.data)[:, None, None], parameters(weights).zero_points
    return _native.QuantizedConvWeights(filters, zero_points)


def channel_scales(weights: Operand) -> Array:
    scales = parameters(weights).scales
    return scales if scales.size > 1 else scales.repeat(weights.shape[0])


def bias_of(node: Node[Any]) -> Array:
    _, weights, bias, *_ = *node.inputs, None
    return np.zeros(weights.shape[0], np.int32) if bias is None else bias.data


def requantizing_terms(node: Node[Any]) -> tuple[Array, Array] | None:
    """Each channel's bias, and the steps of the output that one unit of its sum makes.

    `None` if some input would take a sum beyond 32 bits. Quantizers give a channel whose weights
    are nearly zero a bias at the very limit. That bias is made smaller and its multiplier larger,
    provided that no input can tell.
    """
    ratio = parameters(node.inputs[0]).scale / parameters(node.outputs[0]).scale
    weights, bias = node.inputs[1], bias_of(node)
    if bias.itemsize == 4:
        scales, largest = parameters(weights).scales, _largest_of_any_sum(weights)
        if (plain := _native.plain_multipliers(bias, scales, ratio, largest)) is not None:
            return bias, plain
    multipliers = np.minimum(channel_scales(weights) * np.float64(ratio), LARGEST_MULTIPLIER)
    limits, sizes = LARGEST_SUM / np.maximum(multipliers, 1), np.abs(bias.astype(np.float64))
    sums = _largest_sums(weights)
    room = np.floor(limits - sums)
    gains = np.maximum(sizes / np.maximum(room, 1), 1)
    errors = sums * multipliers * (gains - 1)
    if np.any((room < 1) | (errors > _LARGEST_ERROR) | ((gains > 1) & (multipliers * gains > 1))):
        return None
    return np.clip(bias, -room, room).astype(np.int32), multipliers * gains


def overflow_refusal(weights: Operand) -> str | None:
    """For sums that have no bias."""
    fits = _largest_of_any_sum(weights) <= LARGEST_SUM
    return None if fits or _largest_sums(weights).max() <= LARGEST_SUM else OVERFLOW


def _largest_of_any_sum(weights: Operand) -> int:
    """A bound that needs no look at the weights."""
    return math.prod(weights.shape[1:]) * WIDEST_VALUE**2


def _largest_sums(weights: Operand) -> Array:
    filters = np.asarray(weights.data).reshape(weights.shape[0], -1)
    centred = filters - parameters(weights).zero_points.astype(np.int16)[:, None]
    sums: Array = np.abs(centred).sum(1, np.int64) * WIDEST_VALUE
    return sums
