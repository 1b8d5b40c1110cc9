"""Sampling an image at computed positions."""

from __future__ import annotations

from typing import Any

from opdock import Node
from opdock_neon import _native
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.steps import Step


@backend.kernel("BilinearSample", dtypes=["float32"])
class BilinearSample(NodeKernel):
    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        pixels = node.inputs[0].shape[1]
        return "its images are too large" if pixels > _native.MOST_SAMPLED_PIXELS else None

    def steps(self) -> list[Step]:
        (result,), attrs = self.node.outputs, self.node.attrs
        batch, points, channels = result.shape
        image = batch, *attrs.size, channels
        kernel = _native.bilinear_sample(image, points, attrs.outside == "zeros")
        return [Step(kernel, self.node.inputs, result)]
