"""TensorFlow's lists, which LiteRT's package cannot run. The answers are NumPy's."""

import numpy as np
import pytest

import opdock
from support.arrays import noise
from support.tflite_oracle import BACKENDS, assert_runs_as
from support.tflite_writer import ModelWriter, Out

pytest.importorskip("opdock_cpu")

LIST, FLOATS, INTEGERS = Out("VARIANT", shape=()), Out("float32"), Out("int32")
WEIGHTS = noise(3, 3, seed=1)
# Of a SetItem as TensorFlow 2.22 writes it, without the node's place in the program.
NODE_DEF = (
    b"\x11TensorListSetItem\x00S\x12\x11TensorListSetItem\x1a\x00\x1a\x00\x1a\x00"
    b"*\x13\n\relement_dtype\x12\x020\x01*#\n\x1dresize_if_index_out_of_bounds\x12\x02(%c"
    b"\x00\x02hV\x14\x14\x04(\x01"
)


def flex(graph, name, inputs, out=LIST, *, grows=False):
    return graph.op(f"FlexTensorList{name}", inputs, out, custom=NODE_DEF % grows)


def recurrent(element_shape=(-1, 3), count=None, *, grows=False, keeps_all=True):
    """As Keras writes `h = tanh(x[t] + h @ W.T)`, with open numbers of steps and of samples."""
    model = ModelWriter()
    x = model.input((None, None, 3))
    size = model.op("SHAPE", [x], INTEGERS, outType=2)
    steps = model.op("STRIDED_SLICE", [size, [0], [1], [1]], shrinkAxisMask=1)
    zeros = model.op("FILL", [model.op("SLICE", [size, [1], [2]]), 0.0], FLOATS)
    results = flex(model, "Reserve", [element_shape, steps if count is None else count])
    carried = [model.constant(0), steps, results, zeros, flex(model, "FromTensor", [x, [-1, 3]])]

    test, body = model.subgraph(), model.subgraph()
    turn, limit, *_ = (test.input((), value.dtype) for value in carried)
    test.outputs(test.op("LESS", [turn, limit], Out("bool")))
    turn, limit, results, h, inputs = (body.input((), value.dtype) for value in carried)
    item = flex(body, "GetItem", [inputs, turn, [-1, 3]], FLOATS)
    h = body.op("TANH", [body.op("ADD", [item, body.op("FULLY_CONNECTED", [h, WEIGHTS, None])])])
    results = flex(body, "SetItem", [results, turn if keeps_all else 0, h], grows=grows)
    body.outputs(body.op("ADD", [turn, 1]), limit, results, h, inputs)

    indices = {"condSubgraphIndex": test.index, "bodySubgraphIndex": body.index}
    after = model.op("WHILE", carried, [Out(value.dtype) for value in carried], **indices)
    return model.finish(flex(model, "Stack", [after[2], element_shape], FLOATS))


def states(x):
    results, h = np.zeros_like(x), np.zeros_like(x[0])
    for step, item in enumerate(x):
        results[step] = h = np.tanh(item + h @ WEIGHTS.T)
    return results


SEQUENCES = [noise(*shape, 3) for shape in [(4, 1), (7, 3), (1, 2), (3, 3)]]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, states),
        ({"element_shape": -1}, states),
        ({"count": 0, "grows": True}, states),
        ({"count": 1, "keeps_all": False}, lambda x: states(x)[-1:]),
        ({"count": 9}, lambda x: np.pad(states(x), [(0, 9 - len(x)), (0, 0), (0, 0)])),
    ],
    ids=["sequences", "unknown rank", "growing", "last", "longer"],
)
def test_a_recurrent_layer(options, expected):
    runs = [[x] for x in SEQUENCES]
    assert_runs_as(recurrent(**options), runs, [[expected(x)] for x in SEQUENCES])


@pytest.mark.parametrize("backends", BACKENDS)
def test_one_loop_serves_every_batch_and_length(backends):
    model, routines = opdock.load(recurrent(), backends), set()
    for x in SEQUENCES:
        model.run(x)
        routines.add(model._loaded._dispatcher().latest)
    assert len(routines) == 1
    assert [step.op for step in model.plan.steps].count("Tanh") == 1
    if backends.startswith("neon"):
        assert {step.backend for step in model.plan.steps} == {"neon"}


@pytest.mark.parametrize("backends", BACKENDS)
def test_storing_past_the_end_is_an_error(backends):
    with pytest.raises(opdock.OpdockError, match="out of range"):
        opdock.load(recurrent(count=3), backends).run(noise(4, 1, 3))


def test_the_other_operators():
    model = ModelWriter()
    x = model.input((None, 2))
    items = flex(model, "FromTensor", [x, [2]])
    pushed = flex(
        model, "PushBack", [model.op("FlexEmptyTensorList", [-1, -1], LIST, custom=b""), x]
    )
    popped, last = flex(model, "PopBack", [items, [2]], [LIST, FLOATS])
    blank = flex(model, "Reserve", [[2], 2])
    scattered = flex(model, "ScatterIntoExistingList", [blank, [[1.0, 2.0]], [2]])
    lists = popped, pushed, blank, scattered, *(flex(model, "Resize", [items, n]) for n in (1, 4))
    content = model.finish(
        *(flex(model, "Stack", [one, -1], FLOATS) for one in lists),
        last,
        flex(model, "Length", [items], INTEGERS),
        flex(model, "Gather", [items, [2, 0], [2]], FLOATS),
        *flex(model, "ConcatV2", [items, [-1], np.int64([])], [FLOATS, Out("int64")]),
    )
    x = noise(3, 2)
    stacks = x[:2], x[None], [[0, 0]] * 2, [[0, 0], [0, 0], [1, 2]], x[:1], [*x, [0, 0]]
    assert_runs_as(content, [[x]], [[*stacks, x[2], 3, x[[2, 0]], x.ravel(), [2, 2, 2]]])


def test_items_of_different_shapes_are_refused():
    model = ModelWriter()
    items = flex(model, "SetItem", [flex(model, "Reserve", [-1, 2]), 0, model.input((2,))])
    items = flex(model, "SetItem", [items, 1, model.input((3,))])
    with pytest.raises(opdock.ModelError, match="items must be alike"):
        opdock.load(model.finish(flex(model, "Length", [items], INTEGERS)))


def test_a_list_cannot_leave_the_model():
    model = ModelWriter()
    with pytest.raises(opdock.UnsupportedError, match="VARIANT is not supported"):
        opdock.load(model.finish(flex(model, "Reserve", [-1, 2])))
