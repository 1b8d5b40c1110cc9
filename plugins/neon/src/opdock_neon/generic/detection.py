"""Non-maximum suppression, and pooling over boxes."""

from __future__ import annotations

from typing import Any

from opdock import Node
from opdock.sizes import same
from opdock_neon import _native
from opdock_neon.generic.indexing import indices_refusal
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.steps import Step, temporary

_MOST_SAMPLES = 2**14


@backend.kernel("NonMaxSuppression", dtypes=["float32"])
class NonMaxSuppression(NodeKernel):
    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        if same(node.attrs.most, 0):
            return "it picks nothing"
        if node.attrs.sigma > 0 and not node.attrs.score_threshold >= 0:
            return "its suppression is soft, and takes negative scores"
        return None

    def steps(self) -> list[Step]:
        """A native kernel has one output, so the node's three are cut from that."""
        attrs, results = self.node.attrs, self.node.outputs
        words = temporary(results[0], "words", (2 * attrs.most + 1,))
        thresholds = attrs.iou_threshold, attrs.score_threshold
        kernel = _native.suppression(self.node.inputs[1].size, attrs.most, *thresholds, attrs.sigma)
        steps = [Step(kernel, self.node.inputs, words)]
        for part, y in enumerate(results):
            cut = _native.strided_copy(4, words.size, part * attrs.most, [y.size], [1])
            steps.append(Step(cut, (words,), y))
        return steps


@backend.kernel("RoiAlign", dtypes=["float32"])
class RoiAlign(NodeKernel):
    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        if node.attrs.samples > _MOST_SAMPLES:
            return f"it takes more than {_MOST_SAMPLES} samples along a cell"
        return indices_refusal(node.inputs[2])

    def steps(self) -> list[Step]:
        (x, _, images), (result,), attrs = self.node.inputs, self.node.outputs, self.node.attrs
        sampling = attrs.samples, attrs.scale, attrs.half_pixel, attrs.mode == "max"
        kernel = _native.roi_align(x.shape, result.shape, images.dtype.itemsize, *sampling)
        return [Step(kernel, self.node.inputs, result)]
