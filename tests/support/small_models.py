"""Small TFLite files that the toy backends can run."""

import numpy as np

from support.arrays import noise
from support.tflite_writer import ModelWriter, Out, type_code


def echo(*inputs):
    """A model whose outputs are its inputs, each given as `ModelWriter.input`'s keywords."""
    model = ModelWriter()
    return model.finish(*(model.input(**keywords) for keywords in inputs))


def convolution(shape=(1, 8, 6, 3), channels=4, name="conv"):
    """A 3x3 convolution, and then a Relu."""
    model = ModelWriter()
    x = model.input(shape, name="image")
    weights, bias = noise(channels, 3, 3, shape[3]), noise(channels)
    result = (*shape[:3], channels)
    y = model.op("CONV_2D", [x, weights, bias], Out(shape=result, name=name), padding="SAME")
    return model.finish(model.op("RELU", [y], Out(name="features")))


def fixed_batch():
    """The batch looks open, but a Reshape has fixed it."""
    model = ModelWriter()
    x = model.input((None, 2, 3), name="x")
    return model.finish(model.op("RESHAPE", [x, [1, 6]], Out(shape=(1, 6), name="flatten")))


def accumulator():
    """Gives the sum of all that it has been given."""
    model = ModelWriter()

    def handle(graph):
        return graph.op("VAR_HANDLE", [], Out("RESOURCE"), sharedName="sum", container="")

    start = model.subgraph()
    start.op("ASSIGN_VARIABLE", [handle(start), np.zeros(2, np.float32)], [])
    x = model.input((2,), name="x")
    model.op("CALL_ONCE", [], [], initSubgraphIndex=start.index)
    variable = handle(model)
    before = model.op("READ_VARIABLE", [variable], Out("float32", shape=(2,)))
    total = model.op("ADD", [before, x], Out(name="total"))
    model.op("ASSIGN_VARIABLE", [variable, total], [])
    return model.finish(total)


def two_signatures():
    """`add` gives the sum and the product of `b` and `a`, and `square` the square of `x`."""
    model = ModelWriter()
    a, b = model.input((None, 2), name="add_a:0"), model.input((None, 2), name="add_b:0")
    total = model.op("ADD", [a, b], Out(name="call:0"))
    product = model.op("MUL", [a, b], Out(name="call:1"))
    model.signature("add", {"b": b, "a": a}, {"sum": total, "product": product})
    other = model.subgraph()
    x = other.input((3,), name="square_x:0")
    square = other.op("MUL", [x, x], Out(name="call_1:0"))
    model.signature("square", {"x": x}, {"y": square}, other.outputs(square))
    return model.finish(total, product)


def vocabulary(words=("ash", "elm", "öak"), names=("Esche", "Ulme", "Eiche")):
    """From words to their numbers, and from those to names. It also gives the table's size."""
    model = ModelWriter()
    setup, numbers = model.subgraph(), np.arange(1, len(words) + 1, dtype=np.int64)

    def table(graph, number):
        kinds = [type_code("STRING"), type_code("int64")][:: 1 if number == 1 else -1]
        options = {"tableId": number, "keyDtype": kinds[0], "valueDtype": kinds[1]}
        return graph.op("HASHTABLE", [], Out("RESOURCE", shape=(1,)), **options)

    setup.op("HASHTABLE_IMPORT", [table(setup, 1), setup.strings(words), numbers], [])
    setup.op("HASHTABLE_IMPORT", [table(setup, 2), numbers, setup.strings(names)], [])
    model.op("CALL_ONCE", [], [], initSubgraphIndex=setup.index)
    x, first = model.input((None, 2), "STRING", name="words"), table(model, 1)
    ids = model.op("HASHTABLE_FIND", [first, x, np.int64(0)], Out("int64", None, x.shape, "ids"))
    inputs = [table(model, 2), ids, model.strings("?")]
    found = model.op("HASHTABLE_FIND", inputs, Out("STRING", None, x.shape, "names"))
    size = model.op("HASHTABLE_SIZE", [first], Out("int64", None, (1,), "size"))
    model.signature("look up", {"x": x}, {"y": found})
    return model.finish(ids, found, size)
