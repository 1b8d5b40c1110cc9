"""Decision trees."""

import numpy as np

from opdock import Node, ops
from opdock_cpu.formulas import Array, on_stored

_COMBINE: dict[str, tuple[np.ufunc, float]] = {
    "add": (np.add, 0),
    "max": (np.maximum, -np.inf),
    "min": (np.minimum, np.inf),
}
_WALKS_AT_ONCE = 1 << 20


@on_stored("TreeEnsemble")
def tree_ensemble(node: Node[ops.TreeEnsemble], x: Array, *trees: Array) -> Array:
    roots, features, thresholds, links, leaves, starts = trees
    combine, first = _COMBINE[node.attrs.combine]
    result = np.full(node.outputs[0].shape, first, x.dtype)
    rows, run = np.arange(len(x)), np.arange(leaves.shape[1])
    step = max(_WALKS_AT_ONCE // (len(x) * run.size), 1)
    for begin in range(0, len(roots), step):
        places = np.repeat(roots[begin : begin + step, None], len(x), axis=1)
        while (walking := np.nonzero(places >= 0))[0].size:
            nodes = places[walking]
            values = x[walking[1], features[nodes]]
            places[walking] = links[nodes, (values > thresholds[nodes]) + 2 * np.isnan(values)]
        combine.at(result, (rows[:, None], starts[~places][..., None] + run), leaves[~places])
    return result
