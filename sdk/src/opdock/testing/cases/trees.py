"""Cases of decision trees."""

from collections.abc import Sequence

import numpy as np

from opdock import ops
from opdock.ir import Operand
from opdock.testing.cases.catalog import cases_of
from opdock.testing.cases.sketch import Sketch
from opdock.testing.cases.values import Values

_COMPARED = Values(patterns=("ties", "ties", "nan"), exact=True)


@cases_of("TreeEnsemble", types=("float32", "float64"), count=24)
def tree_ensemble(case: Sketch) -> Sequence[Operand]:
    random = case.random
    rows, depth = case.pick("rows", (1, 3, 8, 300, 0)), case.pick("features", (1, 5, 40))
    trees, nodes = case.pick("trees", (1, 7, 50)), case.pick("nodes", (1, 30, 900))
    columns, width = case.pick("columns and width", ((1, 1), (5, 1), (5, 5), (20, 9)))
    x = case.array("x", (rows, depth), _COMPARED)
    # A link goes a short way on, or else to a leaf. Some thresholds are elements, to make ties.
    ahead = np.arange(nodes)[:, None] + random.integers(1, 20, (nodes, 3))
    to_leaves = ~random.integers(0, nodes + 1, (nodes, 3))
    links = np.where((ahead < nodes) & (random.random((nodes, 3)) < 0.8), ahead, to_leaves)
    thresholds = random.choice(np.append(x[:4], case.array("levels", (8,), _COMPARED)), nodes)

    def indices(name: str, values: object) -> Operand:
        return case.given(name, np.asarray(values, np.int32), constant=True)

    return case.add(
        ops.TreeEnsemble(columns, case.pick("combine", ("add", "add", "max", "min"))),
        case.given("x", x),
        indices("roots", random.integers(-1, nodes, trees)),
        indices("features", random.integers(0, depth, nodes)),
        case.given("thresholds", thresholds, constant=True),
        indices("links", links),
        case.tensor("leaves", (nodes + 1, width), constant=True),
        indices("starts", random.integers(0, columns - width + 1, nodes + 1)),
    )
