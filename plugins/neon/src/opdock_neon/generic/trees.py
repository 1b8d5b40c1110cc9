"""Decision trees."""

from __future__ import annotations

from typing import Any

import numpy as np

from opdock import Node
from opdock_neon import _native
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.steps import Step


@backend.kernel("TreeEnsemble", dtypes=["float32", "float64"])
class TreeEnsemble(NodeKernel):
    def pack(self, node: Node[Any]) -> None:
        x, *constants = node.inputs
        roots, features, thresholds, links, leaves, starts = (np.asarray(c.data) for c in constants)
        layout = [("threshold", x.dtype), ("feature", np.int32), ("links", np.int32, 3)]
        nodes = np.empty(len(features), layout)
        nodes["threshold"], nodes["feature"], nodes["links"] = thresholds, features, links
        tables = (table.tobytes() for table in (roots, nodes, leaves, starts))
        is_single = x.dtype == np.float32
        forest: Any = _native.Forest32 if is_single else _native.Forest64
        self.forest = forest(*tables, leaves.shape[1], node.attrs.columns)
        self.kernel: Any = _native.trees32 if is_single else _native.trees64

    def steps(self) -> list[Step]:
        x, (result,) = self.node.inputs[0], self.node.outputs
        combination = getattr(_native.LeafCombination, self.node.attrs.combine)
        return [Step(self.kernel(self.forest, combination, *x.shape), (x,), result)]
