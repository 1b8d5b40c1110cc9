"""Transposed convolutions whose filters the model computes, as a generator's upsampling has them.

They are cut into phases like any other. In the place of weights, each phase is given the positions
of its taps, and it gathers those when it runs.
"""

from __future__ import annotations

import math
from dataclasses import replace
from operator import lt
from typing import Any

import numpy as np

from opdock import Node, Operand, ops
from opdock.sizes import greatest
from opdock_neon import _native
from opdock_neon.float32.computed_weights import ComputedWeights
from opdock_neon.float32.elementwise import Binary
from opdock_neon.generic.loops import with_bias_and_activation
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.sizes import is_fixed
from opdock_neon.steps import Array, Step, constant, temporary
from opdock_neon.transposed import PhaseConvolutions, phases_refusal
from opdock_neon.windows import weights_refusal


class _Phase(ComputedWeights):
    all_filters: Operand

    def pack_weights(self, weights: Array) -> None:
        self.taps = constant(np.ascontiguousarray(weights))

    def steps(self) -> list[Step]:
        x, (result,), attrs = self.node.inputs[0], self.node.outputs, self.node.attrs
        *sizes, depth = self.all_filters.shape
        filters = temporary(result, "filters", (*self.taps.shape[:3], depth))
        tap_bytes, index_size = depth * x.dtype.itemsize, self.taps.dtype.itemsize
        gather = _native.gather(
            1, 1, [math.prod(sizes)], tap_bytes, self.taps.size, index_size, False
        )
        pads = tuple(
            (
                before,
                greatest(0, result.shape[axis] + filters.shape[axis] - 1 - before - x.shape[axis]),
            )
            for axis, (before, _) in enumerate(attrs.pads, start=1)
        )
        node = replace(self.node, attrs=replace(attrs, pads=pads), inputs=(x, filters))
        return [
            Step(gather, (self.all_filters, self.taps), filters),
            *ComputedWeights.of(node).steps(),
        ]


@backend.kernel(
    "TransposeConv2D", dtypes=["float32"], when=lambda node: bool(weights_refusal(node))
)
class ComputedTransposed(NodeKernel):
    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        attrs, shape = node.attrs, node.inputs[1].shape
        is_plain = all(map(is_fixed, shape)) and attrs.dilations == (1, 1)
        if not is_plain or any(map(lt, shape[1:3], attrs.strides)) or min(map(min, attrs.pads)) < 0:
            return "its weights or its bias are not constant, and its taps leave gaps or vary"
        return phases_refusal(node)

    def pack(self, node: Node[Any]) -> None:
        sizes = node.inputs[1].shape[:3]
        self.phases = PhaseConvolutions(
            node, np.arange(math.prod(sizes)).reshape(*sizes, 1), _Phase
        )

    def steps(self) -> list[Step]:
        return with_bias_and_activation(Binary, self.node, self._summing)

    def _summing(self, sums: Operand) -> list[Step]:
        linear, filters = replace(self.node.attrs, activation=ops.Activation()), self.node.inputs[1]
        node = replace(self.node, attrs=linear, outputs=(sums,))
        return self.phases.steps(node, lambda phase, _: setattr(phase, "all_filters", filters))
