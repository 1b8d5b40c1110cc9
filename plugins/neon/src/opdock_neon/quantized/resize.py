"""Bilinear resizing of 8-bit images."""

from __future__ import annotations

from opdock_neon import _native
from opdock_neon.plugin import backend
from opdock_neon.quantized.encoding import BYTE_TYPES, ByteKernel, encoding
from opdock_neon.resize import sampling
from opdock_neon.steps import Step


@backend.kernel("Resize", dtypes=BYTE_TYPES, when=lambda node: node.attrs.mode == "linear")
class ResizeLinear(ByteKernel):
    def steps(self) -> list[Step]:
        (x,), (result,) = self.node.inputs, self.node.outputs
        (height, width), encodings = self.node.attrs.size, (encoding(x), encoding(result))
        positions = sampling(self.node.attrs)
        kernel = _native.quantized_resize(x.shape, height, width, positions, *encodings)
        return [Step(kernel, (x,), result)]
