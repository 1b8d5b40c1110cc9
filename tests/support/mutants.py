"""Backends that run the reference's kernels, with something changed on the way."""

from dataclasses import replace
from functools import cache

import numpy as np

import opdock
from opdock.backend.registry import Registry


@cache
def _reference():
    return Registry().reference


def computed(node, inputs):
    """The reference's results for `node`."""
    kernel = _reference().find_kernel(node).kernel()
    kernel.node = node
    kernel.prepare(node, opdock.Context(opdock.BackendSettings(threads=1)))
    kernel.configure(node)
    outputs = [np.empty(y.shape, y.dtype) for y in node.outputs]
    kernel.bind([x and array for x, array in zip(node.inputs, inputs, strict=True)], outputs).run()
    return outputs


def rounded(node, inputs, rounding):
    """The result of a quantized `node`, if `rounding` makes whole steps of the real one."""
    (y,) = node.outputs
    (real,) = computed(replace(node, outputs=(y.result(dtype=np.float64),)), inputs)
    stored = rounding(real / y.quantization.scale) + y.quantization.zero_point
    return stored.clip(np.iinfo(y.dtype).min, np.iinfo(y.dtype).max).astype(y.dtype)


def mutant(claims, *, node=None, results=None, dtypes=("float32",), layout="NHWC", **declared):
    """`node(node)` gives the node that is really computed, and `results(outputs)` spoils them."""
    backend = opdock.Backend("mutant", layout)

    @backend.kernel(*claims, dtypes=dtypes, **declared)
    def run(given, inputs, outputs):
        arrays = computed(node(given) if node else given, inputs)
        for output, array in zip(outputs, arrays, strict=True):
            output[...] = array
        if results:
            results(outputs)

    return backend


def mutant_compiler(claims, compute, dtypes=("float32",), name="mutant"):
    """`compute(nodes, position, values)` may give a node's result, in place of the right one.

    `values` has the arrays so far by name, constants included.
    """
    backend = opdock.Backend(name, "NHWC")
    backend.accept(*claims, dtypes=dtypes)

    @backend.partition
    class Program(opdock.Kernel):
        def __init__(self, partition, context):
            self.partition = partition

        def run(self, inputs, outputs):
            nodes = self.partition.nodes
            values = {x.name: array for x, array in zip(self.partition.inputs, inputs, strict=True)}
            for position, node in enumerate(nodes):
                values |= {x.name: x.data for x in node.inputs if x and x.data is not None}
                result = compute(nodes, position, values)
                if result is None:
                    (result,) = computed(node, arguments(node, values))
                values[node.outputs[0].name] = result
            for y, array in zip(self.partition.outputs, outputs, strict=True):
                array[...] = values[y.name]

    return backend


def arguments(node, values):
    return [x and values[x.name] for x in node.inputs]
