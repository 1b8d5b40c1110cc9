"""Random numbers."""

from __future__ import annotations

from typing import Any

from opdock import Node
from opdock_neon import _native
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.steps import Step


@backend.kernel("Random", dtypes=["float32"])
class Random(NodeKernel):
    shares_weights = False  # each node draws from a series of its own

    def pack(self, node: Node[Any]) -> None:
        seed = node.attrs.seed
        self.series = None if seed is None else _native.RandomSeries(seed % 2**64)

    def steps(self) -> list[Step]:
        (result,), is_normal = self.node.outputs, self.node.attrs.distribution == "normal"
        return [Step(_native.random(self.series, result.size, is_normal), (), result)]
