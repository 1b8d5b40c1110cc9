"""Random numbers."""

from collections.abc import Sequence

import numpy as np

from opdock import Context, Kernel, Node, ops
from opdock_cpu.formulas import Array
from opdock_cpu.plugin import backend


@backend.kernel("Random")
class Random(Kernel):
    def prepare(self, node: Node[ops.Random], context: Context) -> None:
        seed = node.attrs.seed
        self._seeded = None if seed is None else np.random.default_rng(seed)

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        # A generator that was kept would give every forked child the same draws.
        generator = self._seeded or np.random.default_rng()
        is_normal = self.node.attrs.distribution == "normal"
        draw = generator.standard_normal if is_normal else generator.random
        draw(dtype=outputs[0].dtype, out=outputs[0])
