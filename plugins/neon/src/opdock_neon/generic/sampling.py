"""Sampling an image at computed positions."""

from typing import Any

from opdock import Node
from opdock_neon import _native
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.steps import Step

_MOST_PIXELS = 1 << 24


@backend.kernel("BilinearSample", dtypes=["float32"])
class BilinearSample(NodeKernel):
    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        return "its images are too large" if node.inputs[0].shape[1] > _MOST_PIXELS else None

    def steps(self) -> list[Step]:
        (result,), attrs = self.node.outputs, self.node.attrs
        batch, points, channels = result.shape
        image = batch, *attrs.size, channels
        kernel = _native.bilinear_sample(image, points, attrs.outside == "zeros")
        return [Step(kernel, self.node.inputs, result)]
