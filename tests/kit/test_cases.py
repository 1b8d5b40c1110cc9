"""The cases reach every operator and option, and each can be written out and read back."""

import dataclasses
from dataclasses import replace

import numpy as np
import pytest

from opdock import ops
from opdock.formats.builder import Builder, BuildSetup
from opdock.ir import TYPE_NAMES, Layout, Operand
from opdock.ops.catalog import OPERATORS
from opdock.settings import Settings
from opdock.testing import assert_conforms
from opdock.testing.cases import FAMILIES
from opdock.testing.cases.choices import Dealer, Recipe
from opdock.testing.cases.sketch import Claims, Sketch
from opdock.testing.conformance import search
from opdock.testing.reproduce import Reproduction
from support.mutants import mutant

EVERYTHING = Claims("any", True, dict.fromkeys(OPERATORS, TYPE_NAMES))
WRITABLE = [op for op in FAMILIES if op not in ("If", "While")]


def drawn(op, type_name, count=None):
    dealer = Dealer(op)
    for number in range(count or FAMILIES[op].count):
        sketch = Sketch(EVERYTHING, op, type_name, Recipe(number), dealer)
        yield sketch.finish(FAMILIES[op].draw(sketch))[0]


def test_every_operator_has_cases():
    assert OPERATORS.keys() <= FAMILIES.keys()


@pytest.mark.parametrize(
    "op", [op for op in WRITABLE if op in OPERATORS and dataclasses.fields(OPERATORS[op])]
)
def test_every_option_takes_several_values(op):
    types = FAMILIES[op].types
    cases = [case for name in (types[0], types[-1]) for case in drawn(op, name)]
    for field in dataclasses.fields(OPERATORS[op]):
        values = {getattr(case.graph.nodes[-1].attrs, field.name) for case in cases}
        assert len(values) > 1, field.name


def test_shapes_have_empty_axes_axes_of_one_batches_and_odd_tails():
    shapes = [case.graph.inputs[0].shape for case in drawn("Relu", "float32", 32)]
    images = [shape for shape in shapes if len(shape) == 4]
    assert any(0 in shape for shape in shapes)
    assert any(1 in shape for shape in images)
    assert any(len(set(shape)) == 4 and shape[0] > 1 for shape in images)
    assert any(size > 16 and size % 2 for shape in shapes for size in shape)


def described(nodes):
    def operand(x):
        return x and (x.shape, x.dtype, x.quantization, x.data is not None and x.data.tobytes())

    return [(node.attrs, *map(operand, (*node.inputs, *node.outputs))) for node in nodes]


@pytest.mark.parametrize("op", WRITABLE)
def test_a_printed_case_builds_the_same_graph(op, monkeypatch):
    def rebuild(backend, build, arrays, quantizations=(), layout="NHWC", threads=None):
        builder = Builder(BuildSetup(Layout(layout)))
        quantizations = quantizations or [None] * len(arrays)
        pairs = zip(arrays, quantizations, strict=True)
        build(builder, *(builder.operand(Operand("x", x.shape, x.dtype, q)) for x, q in pairs))
        rebuilt.append((builder.nodes, arrays))

    monkeypatch.setattr("opdock.testing.check_graph", rebuild)
    types = FAMILIES[op].types
    for type_name in types[0], types[-1], *{"qint8"}.intersection(types):
        cases = drawn(op, type_name, 4)
        case = min(cases, key=lambda case: sum(x.size for x in case.arrays))
        rebuilt, namespace = [], {}
        exec(Reproduction(case, "any", Settings()).source("case"), namespace)
        namespace["test_any_case"]()
        [(nodes, arrays)] = rebuilt
        assert described(nodes) == described(case.graph.nodes)
        for actual, expected in zip(arrays, case.arrays, strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)


def to_float16(outputs):
    outputs[0][...] = outputs[0].astype(np.float16)


def first_scale_only(node):
    x, weights, bias = node.inputs
    scales = weights.quantization
    flattened = type(scales)(scales.scales[0], scales.zero_points[0])
    return replace(node, inputs=(x, replace(weights, quantization=flattened), bias))


def without_activation(node):
    return replace(node, attrs=replace(node.attrs, activation=ops.Activation()))


@pytest.mark.parametrize(
    ("op", "change"),
    [
        *((op, {"results": to_float16}) for op in ("Conv2D", "Lstm", "Mean", "Softmax", "Sum")),
        ("Conv2D", {"node": first_scale_only, "dtypes": ["qint8"]}),
        ("DepthwiseConv2D", {"node": without_activation, "dtypes": ["quint8"]}),
        ("FullyConnected", {"node": lambda x: replace(x, inputs=(*x.inputs[:2], None))}),
        ("Random", {"results": lambda outputs: np.multiply(outputs[0], 0.8, out=outputs[0])}),
    ],
)
def test_a_kernel_that_cuts_a_corner_is_caught(op, change, monkeypatch):
    pytest.importorskip("opdock_cpu")
    monkeypatch.setattr(search, "_MOST_SHRINKING_TRIALS", 0)
    with pytest.raises(AssertionError, match=f"{op} on .* fails the check of values"):
        assert_conforms(mutant([op], **change), [op], effort=0.2)
