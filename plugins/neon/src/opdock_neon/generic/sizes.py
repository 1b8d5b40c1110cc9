"""Tensors that follow from sizes alone."""

from opdock_neon import _native
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.steps import Step


@backend.kernel("Sizes")
class Sizes(NodeKernel):
    def steps(self) -> list[Step]:
        (result,) = self.node.outputs
        return [Step(_native.sizes(result.dtype.itemsize, self.node.attrs.values), (), result)]


@backend.kernel("Range")
class Range(NodeKernel):
    def steps(self) -> list[Step]:
        (result,) = self.node.outputs
        return [Step(_native.range(result.dtype.itemsize, self.node.attrs.count), (), result)]
