"""Decision trees."""

from typing import Literal

import numpy as np

from opdock.ir import Array, Operand, Operator
from opdock.ops.checks import require, require_rank, require_same_type
from opdock.records import dataclass


@dataclass(frozen=True)
class TreeEnsemble(Operator):
    """Takes each row of `x` down every tree, and combines the leaves that it reaches, in order.

    All other inputs are constants. A *link* is the index of a node, or `~index` of a leaf.

    - `roots[tree]` is a link.
    - Node `n` compares the row's element `features[n]` with `thresholds[n]`. `links[n]` says where
      to go if the element is not greater, if it is greater, and if it is NaN. A node links only to
      later nodes, and several may link to the same.
    - Leaf `l` has the run of values `leaves[l]` for the result's columns from `starts[l]` on.

    The result is [rows, columns]. It starts as zeros, or as infinities for "max" and "min".
    """

    auxiliary_inputs = (1, 2, 4, 6)

    columns: int
    combine: Literal["add", "max", "min"] = "add"

    def infer(
        self,
        x: Operand,
        roots: Operand,
        features: Operand,
        thresholds: Operand,
        links: Operand,
        leaves: Operand,
        starts: Operand,
    ) -> Operand:
        require_rank(x, 2, "input")
        require_rank(leaves, 2, "leaves")
        require(x.dtype in (np.float32, np.float64), "trees are not defined on {}", x)
        require_same_type(x, thresholds, leaves)
        require(thresholds.data is not None and leaves.data is not None, "trees must be constant")
        nodes, (count, width) = thresholds.size, leaves.shape
        require(thresholds.rank == 1 and width > 0, "the thresholds or the leaves have a bad shape")
        _indices(roots, "root", (roots.size,), -count, nodes)
        _indices(starts, "leaf's start", (count,), 0, self.columns - width + 1)
        targets = _indices(links, "link", (nodes, 3), -count, nodes)
        is_forward = (targets < 0) | (targets > np.arange(nodes)[:, None])
        require(is_forward.all(), "a node links to itself or to an earlier node")
        used = _indices(features, "feature", (nodes,), 0, 2**31)
        last = int(used.max(initial=-1))
        require(last < x.shape[1], "the trees read feature {}, which {} does not have", last, x)
        return x.result((x.shape[0], self.columns))


def _indices(x: Operand, what: str, shape: tuple[int, ...], low: int, high: int) -> Array:
    is_sound = x.data is not None and x.dtype == np.int32 and x.shape == shape
    require(is_sound, "each {} must be in a constant int32{}, not {}", what, list(shape), x)
    assert x.data is not None
    require(((x.data >= low) & (x.data < high)).all(), "a {} is out of range", what)
    return x.data
