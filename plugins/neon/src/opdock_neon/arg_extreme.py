"""ArgMax and ArgMin along the channels, for the types that have micro-kernels for that."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from opdock import Node
from opdock_neon import _native
from opdock_neon._native import Reduction
from opdock_neon.generic.reduction import ArgExtreme
from opdock_neon.plugin import backend
from opdock_neon.quantized.encoding import BYTE_TYPES, ByteKernel, dequantizing
from opdock_neon.quantized.unit_scale import with_unit_scale
from opdock_neon.sizes import is_fixed
from opdock_neon.steps import Step, image_shape, retyped


@backend.kernel("ArgMax", "ArgMin", dtypes=["float32"])
class FloatArgExtreme(ArgExtreme):
    def steps(self) -> list[Step]:
        if not self.is_first_of_channels:
            return super().steps()
        (x,), (result,) = self.node.inputs, self.node.outputs
        reduction = Reduction.max if self.node.op == "ArgMax" else Reduction.min
        kernel = _native.arg_extreme(reduction, image_shape(x.shape), result.dtype.itemsize)
        return [Step(kernel, (x,), result)]


@backend.kernel("ArgMax", "ArgMin", dtypes=BYTE_TYPES)
class ByteArgExtreme(ByteKernel, ArgExtreme):
    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        return ArgExtreme.refusal(node)

    def steps(self) -> list[Step]:
        (x,), (result,) = self.node.inputs, self.node.outputs
        length = x.shape[self.node.attrs.axis]
        is_short = is_fixed(length) and length <= _native.MOST_COMPARED_BYTES
        if not self.is_first_of_channels:
            return super().steps()
        if not is_short:
            floats = retyped(result, "floats", x, np.float32)
            search = FloatArgExtreme.of(replace(self.node, inputs=(floats,)))
            return [dequantizing(with_unit_scale(x, 0), floats), *search.steps()]
        is_signed, is_max = x.dtype.kind == "i", self.node.op == "ArgMax"
        kernel = _native.byte_arg_extreme(
            image_shape(x.shape), is_signed, is_max, result.dtype.itemsize
        )
        return [Step(kernel, (x,), result)]
