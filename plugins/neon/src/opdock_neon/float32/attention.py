"""Attention and rotary positions."""

from opdock_neon import _native
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.steps import Step

_ALL_KEYS = -1


@backend.kernel("Attention", dtypes=["float32"])
class Attention(NodeKernel):
    def steps(self) -> list[Step]:
        (queries, _, values, mask, starts), attrs = self.node.inputs, self.node.attrs
        kernel = _native.attention(
            queries.shape,
            values.shape,
            () if mask is None else mask.shape,
            starts is not None,
            _ALL_KEYS if attrs.keys_before is None else attrs.keys_before,
            _ALL_KEYS if attrs.keys_after is None else attrs.keys_after,
            attrs.scale,
            attrs.soft_cap,
            getattr(_native.ZeroedRows, attrs.zeroed_rows),
        )
        return [Step(kernel, tuple(filter(None, self.node.inputs)), self.node.outputs[0])]


@backend.kernel("Rope", dtypes=["float32"])
class Rope(NodeKernel):
    def steps(self) -> list[Step]:
        x, cosines, _ = self.node.inputs
        kernel = _native.rope(x.shape, cosines.shape, self.node.attrs.interleaved)
        return [Step(kernel, self.node.inputs, self.node.outputs[0])]
