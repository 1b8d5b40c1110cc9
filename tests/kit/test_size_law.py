"""The law of open sizes, for every operator on every installed backend."""

import importlib.metadata

import pytest

from opdock import TensorSpec
from opdock.testing import load_graph
from opdock.testing.cases import FAMILIES
from opdock.testing.cases.catalog import GRAPHS, PERMUTE
from opdock.testing.cases.choices import Dealer, Recipe
from opdock.testing.cases.sketch import Claims, Sketch
from support.size_law import check_size_law

pytestmark = pytest.mark.slow

INSTALLED = importlib.metadata.entry_points(group="opdock.backends").names
# These have no input with a size, or no single right result. The cases of branches and loops have
# bodies of fixed shapes, so tests/onnx/test_loops.py draws programs for those.
EXEMPT = {GRAPHS, PERMUTE, "If", "Random", "Range", "Sizes", "While"}
CASES = 4


def replaying(graph):
    """A function that writes the nodes of `graph` again, for inputs of any shape."""

    def build(builder, *inputs):
        known = {x.name: own for x, own in zip(graph.inputs, inputs, strict=True)}

        def find(x):
            return x and (known[x.name] if x.data is None else builder.operand(x))

        for node in graph.nodes:
            quantizations = [y.quantization for y in node.outputs]
            results = builder.add_multiple(
                node.attrs, *map(find, node.inputs), quantizations=quantizations
            )
            known.update(zip((y.name for y in node.outputs), results, strict=True))
        return list(map(find, graph.outputs))

    return build


@pytest.mark.parametrize("op", sorted(FAMILIES.keys() - EXEMPT))
@pytest.mark.parametrize("backend", sorted(INSTALLED))
def test_a_result_never_depends_on_the_shapes_before(backend, op):
    family, dealer, ran = FAMILIES[op], Dealer(op), 0
    backends = list(dict.fromkeys([backend, "cpu"]))
    for seed in range(CASES):
        type_name = family.types[seed % len(family.types)]
        sketch = Sketch(Claims(backend, True, {}), op, type_name, Recipe(seed), dealer)
        case, _ = sketch.finish(family.draw(sketch))
        graph = case.graph
        specs = [TensorSpec(x.name, x.shape, x.dtype, x.quantization) for x in graph.inputs]
        with load_graph(replaying(graph), specs, backends, layout=graph.layout) as model:
            ran += check_size_law(model._loaded.source, case.arrays, backends, seed)
    assert ran >= CASES
