"""Products and lookups with weights that stay packed."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opdock import Node
from opdock.ops import pack_codes, unpack_codes
from opdock_neon import _native
from opdock_neon.float32.weighted_sum import WeightedSum
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.steps import Array, Step, constant
from opdock_neon.windows import weights_refusal

_ZERO = constant(np.zeros((), np.float32))


@backend.kernel("PackedFullyConnected", dtypes=["float32"])
class PackedFullyConnected(WeightedSum):
    prepared_inputs = (1, 2, 3, 4)

    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        attrs = node.attrs
        if attrs.block_size < attrs.depth and attrs.block_size % _native.PACKED_STEP:
            return f"its blocks are not a multiple of {_native.PACKED_STEP}"
        return weights_refusal(node)

    def pack_weights(self, weights: Array) -> None:
        attrs, (scales, zero_points) = self.node.attrs, self.node.inputs[3:]
        bits, is_signed = attrs.bits, weights.dtype == np.int8
        if bits == 2:
            weights, bits = pack_codes(unpack_codes(weights, 2), 4), 4
        terms: list[Any] = [] if scales is None else [scales.data, (zero_points or _ZERO).data]
        self.weights = _native.PackedWeights(
            weights.view(np.uint8), attrs.depth, bits, is_signed, attrs.block_size, *terms
        )
        self.rounds_input = attrs.may_round_input and scales is not None

    def steps(self) -> list[Step]:
        rows, epilogue = (
            math.prod(self.node.inputs[0].shape[:-1]),
            self.epilogue.native(self.residual),
        )
        return [self.step(_native.packed_product(self.weights, rows, self.rounds_input, epilogue))]


@backend.kernel("PackedGather", dtypes=["float32"])
class PackedGather(NodeKernel):
    def steps(self) -> list[Step]:
        (table, indices, scales, zero_points), attrs = self.node.inputs, self.node.attrs
        zero_points = zero_points or _ZERO
        kernel = _native.packed_gather(
            table.shape[0],
            table.shape[1] * table.dtype.itemsize,
            attrs.depth,
            attrs.bits,
            table.dtype == np.int8,
            attrs.block_size,
            zero_points.rank == 0,
            indices.size,
            indices.dtype.itemsize,
        )
        terms = () if scales is None else (scales, zero_points)
        return [Step(kernel, (table, indices, *terms), self.node.outputs[0])]
