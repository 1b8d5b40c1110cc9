"""StableHLO's gather, scatter and windowed reduction, in random arrangements of axes."""

import numpy as np
import pytest

import opdock
from support.tflite_oracle import (
    Draw,
    Values,
    assert_agrees,
    assert_gives,
    assert_model_agrees,
    assert_runs_as,
    seeds,
)
from support.tflite_writer import ModelWriter, Out

pytest.importorskip("opdock_cpu")


def some_of(draw, count, taken):
    return [int(axis) for axis in draw.rng.permutation(count)[:taken]]


class Windows:
    """Windows into a tensor, as gather and scatter both describe them."""

    def __init__(self, draw):
        rank = draw.integer(1, 3)
        self.shape, self.batch = draw.shape(rank, 4), draw.shape(draw.integer(0, 2), 3)
        self.indexed = some_of(draw, rank, draw.integer(1, rank))
        self.collapsed = sorted(some_of(draw, rank, draw.integer(0, rank)))
        self.sizes = [
            1 if axis in self.collapsed else draw.choice(size, draw.integer(1, size))
            for axis, size in enumerate(self.shape)
        ]
        self.kept = [axis for axis in range(rank) if axis not in self.collapsed]
        count = len(self.batch) + len(self.kept)
        self.window_axes = sorted(some_of(draw, count, len(self.kept)))
        self.order = [axis for axis in range(count) if axis not in self.window_axes]
        self.order += self.window_axes
        self.starts = draw.rng.integers(-1, 4, (*self.batch, len(self.indexed)))
        self.vector_axis = draw.integer(0, len(self.batch))
        indices = np.moveaxis(self.starts, -1, self.vector_axis)
        if indices.shape[-1] == 1 and self.vector_axis == len(self.batch) and draw.flag():
            indices = indices[..., 0]
        self.indices = np.array(indices, draw.choice("int32", "int64"), order="C")

    def arranged(self, windows):
        """From [batch, every axis of the tensor] to the operator's arrangement."""
        windows = windows.reshape((*self.batch, *(self.sizes[axis] for axis in self.kept)))
        return np.array(windows.transpose(np.argsort(self.order)), order="C")

    def corner(self, place):
        corner = np.zeros(len(self.shape), int)
        corner[self.indexed] = self.starts[place]
        return corner


@seeds(24)
def test_gather(seed):
    draw = Draw(seed)
    way = Windows(draw)
    x = draw.values(way.shape, draw.choice("float32", "int32"))
    windows = np.empty((*way.batch, *way.sizes), x.array.dtype)
    for place in np.ndindex(way.batch):
        corner = way.corner(place).clip(0, np.subtract(way.shape, way.sizes))
        windows[place] = x.array[tuple(map(slice, corner, corner + way.sizes))]
    options = {
        "offsetDims": way.window_axes,
        "collapsedSliceDims": way.collapsed,
        "startIndexMap": way.indexed,
        "indexVectorDim": way.vector_axis,
        "sliceSizes": way.sizes,
    }
    assert_gives(way.arranged(windows), "STABLEHLO_GATHER", [x, Values(way.indices)], **options)


def test_a_gather_of_rows_agrees_with_litert():
    inputs = [Draw().values((5, 3)), Values(np.int32([[4], [0], [9]]))]
    options = {"offsetDims": [1], "collapsedSliceDims": [0], "startIndexMap": [0]}
    assert_agrees("STABLEHLO_GATHER", inputs, indexVectorDim=1, sliceSizes=[1, 3], **options)


def with_body(function, dtype="float32", **options):
    """A model whose subgraph 1 applies an operator to two scalars, or gives the second."""
    model = ModelWriter()
    body = model.subgraph()
    pair = [body.input((), dtype), body.input((), dtype)]
    body.outputs(body.op(function, pair, **options) if function else pair[1])
    return model


def scattering(model, x, indices, updates, **options):
    inputs = [model.input(array.shape, array.dtype) for array in (x, indices, updates)]
    y = model.op("STABLEHLO_SCATTER", inputs, updateComputationSubgraphIndex=1, **options)
    return model.finish(y)


FUNCTIONS = {
    "STABLEHLO_ADD": np.add,
    "STABLEHLO_MULTIPLY": np.multiply,
    "STABLEHLO_MAXIMUM": np.maximum,
    "STABLEHLO_MINIMUM": np.minimum,
}


@seeds(24)
def test_scatter(seed):
    draw = Draw(seed)
    way, function = Windows(draw), draw.choice(None, *FUNCTIONS)
    dtype = draw.choice("float32", "int32", "bool")
    x, windows = (draw.values(s, dtype).array for s in (way.shape, (*way.batch, *way.sizes)))
    expected, combine = x.copy(), FUNCTIONS.get(function, lambda old, new: new)
    for place in np.ndindex(way.batch):
        for offset in np.ndindex(*way.sizes):
            at = tuple(way.corner(place) + offset)
            if all(0 <= n < size for n, size in zip(at, way.shape, strict=True)):
                expected[at] = combine(expected[at], windows[place + offset])
    fed = [x, way.indices, way.arranged(windows)]
    content = scattering(
        with_body(function, dtype),
        *fed,
        updateWindowDims=way.window_axes,
        insertedWindowDims=way.collapsed,
        scatterDimsToOperandDims=way.indexed,
        indexVectorDim=way.vector_axis,
    )
    assert_runs_as(content, [fed], [[expected]])


ROWS = {"insertedWindowDims": [0], "scatterDimsToOperandDims": [0], "indexVectorDim": 1}
FED = [np.ones((4, 2), "f"), np.int32([[1], [7], [1]]), np.float32([[1, 2], [3, 4], [5, 6]])]


@pytest.mark.parametrize("function", [None, *FUNCTIONS])
def test_a_scatter_of_rows_agrees_with_litert(function):
    assert_model_agrees(scattering(with_body(function), *FED, updateWindowDims=[1], **ROWS), FED)


@pytest.mark.parametrize(
    ("function", "options", "reason"),
    [
        ("STABLEHLO_SUBTRACT", {}, "by STABLEHLO_SUBTRACT"),
        ("ADD", {"fusedActivationFunction": "RELU"}, "more than apply one operator"),
    ],
)
def test_a_body_that_does_something_else_is_refused(function, options, reason):
    content = scattering(with_body(function, **options), *FED, updateWindowDims=[1], **ROWS)
    with pytest.raises(opdock.UnsupportedError, match=reason):
        opdock.load(content)


def test_updates_that_do_not_fit():
    content = scattering(with_body(None), *FED, updateWindowDims=[0], **ROWS)
    with pytest.raises(opdock.ModelError, match="the updates do not fit"):
        opdock.load(content)


def reducing(x, function, first, **options):
    model = with_body(function, x.dtype)
    inputs = [model.input(x.shape, x.dtype), np.array(first, x.dtype)]
    return model.finish(model.op("STABLEHLO_REDUCE_WINDOW", inputs, bodySubgraphIndex=1, **options))


@seeds(16)
def test_stablehlo_reduce_window(seed):
    draw = Draw(seed)
    rank = draw.integer(1, 3)
    x = draw.values(tuple(4 + size for size in draw.shape(rank)), low=0.5, high=1.2).array
    content = reducing(
        x,
        draw.choice(*FUNCTIONS),
        first=0.9,
        windowDimensions=draw.shape(rank, 3),
        windowStrides=draw.shape(rank, 3),
        baseDilations=draw.shape(rank, 2),
        windowDilations=draw.shape(rank, 2),
        padding=[draw.integer(0, 2) for _ in range(2 * rank)],
    )
    assert_model_agrees(content, [x])


def test_a_running_sum_takes_few_nodes():
    x = np.arange(1000, dtype=np.int32)
    content = reducing(x, "STABLEHLO_ADD", 0, windowDimensions=[1000], padding=[999, 0])
    assert_runs_as(content, [[x]], [[x.cumsum(dtype=np.int32)]])
    opdock.load(content, config={"limits": {"nodes": 50}})


def test_a_window_that_is_cropped_or_too_long():
    x = np.float32([1, 2, 3, 4])
    cropped = reducing(x, "STABLEHLO_ADD", 0, windowDimensions=[2], padding=[-1, 0])
    assert_runs_as(cropped, [[x]], [[[5, 7]]])
    assert_runs_as(reducing(x, "STABLEHLO_ADD", 0, windowDimensions=[9]), [[x]], [[[]]])


@pytest.mark.parametrize(
    ("function", "dtype", "first"),
    [("ADD", "int32", 1), ("MAXIMUM", "float32", 0), ("ALL", "bool", 1), ("ANY", "bool", 0)],
)
def test_reduce_window(function, dtype, first):
    geometry = np.int64([2, 3]), np.int64([1, 2]), np.int64([2, 1])
    inputs = [Draw().values((6, 7), dtype), np.array(first, dtype), *geometry]
    assert_agrees("REDUCE_WINDOW", inputs, reduceFunction=function)


@pytest.mark.parametrize("op", ["STABLEHLO_ADD", "STABLEHLO_MULTIPLY"])
def test_arithmetic_on_bools(op):
    assert_agrees(op, [Values(np.array(x, bool)) for x in ([0, 0, 1, 1], [0, 1, 0, 1])])


@pytest.mark.parametrize(
    ("direction", "expected"),
    list(enumerate([[0, 1, 0], [1, 0, 1], [0, 1, 1], [0, 0, 1], [1, 1, 0], [1, 0, 0]])),
)
def test_compare(direction, expected):
    inputs = [Values(np.float32([1, 2, 3])), np.float32([2, 2, 2])]
    assert_gives(expected, "STABLEHLO_COMPARE", inputs, Out("bool"), comparisonDirection=direction)
