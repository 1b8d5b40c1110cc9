"""ONNX models from their text form, and their results compared with ONNX Runtime's."""

import os
from collections import Counter
from importlib.util import find_spec

import numpy as np
import pytest

import opdock
from support.arrays import noise

onnx = pytest.importorskip("onnx")
pytest.importorskip("opdock_cpu")

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

BACKENDS = [["cpu"], ["neon", "cpu"]] if find_spec("opdock_neon") else [["cpu"]]
FASTEST = BACKENDS[-1]


def model(text, opset=18, **constants):
    """`text` is `(inputs) => (outputs) { nodes }`, and any functions of the domain `local`.

    A Python float is a float32 constant, and an int or a list of them int64.
    """
    imports = f'["" : {opset}, "com.microsoft" : 1, "local" : 1]'
    parsed = onnx.parser.parse_model(f"<ir_version: 10, opset_import: {imports}> graph {text}")
    for name, values in constants.items():
        array = np.asarray(values)
        if array.dtype == np.float64 and not isinstance(values, np.ndarray):
            array = array.astype(np.float32)
        parsed.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return parsed


def ml_model(op, x, outputs="y", version=3, **attributes):
    """One operator of ai.onnx.ml, on any number of rows like those of `x`."""
    make = onnx.helper
    code = make.np_dtype_to_tensor_dtype(x.dtype)
    graph = make.make_graph(
        [make.make_node(op, ["x"], list(outputs), domain="ai.onnx.ml", **attributes)],
        op,
        [make.make_tensor_value_info("x", code, [None, *x.shape[1:]])],
        list(map(make.make_empty_tensor_value_info, outputs)),
    )
    opsets = [make.make_opsetid("", 18), make.make_opsetid("ai.onnx.ml", version)]
    return make.make_model(graph, opset_imports=opsets, ir_version=10)


def load(proto, backends=FASTEST, **limits):
    return opdock.load(proto.SerializeToString(), backends, threads=1, config={"limits": limits})


def noise_for(loaded):
    return [
        noise(*x.shape, seed=position).astype(x.dtype) for position, x in enumerate(loaded.inputs)
    ]


def oracle(source):
    """ONNX Runtime on the graph as it is written, as a function of arrays."""
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    content = source.SerializeToString() if isinstance(source, onnx.ModelProto) else source
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    names = [x.name for x in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))


def assert_agrees(proto, *feeds, atol=2e-5):
    """Compare on each list of arrays, or on noise. Gives the model on the fastest backends."""
    expect = oracle(proto)
    for backends in BACKENDS:
        loaded = load(proto, backends)
        for arrays in feeds or [noise_for(loaded)]:
            for got, want in zip(loaded.run(*arrays).values(), expect(*arrays), strict=True):
                np.testing.assert_allclose(got, want, rtol=1e-4, atol=atol, strict=True)
    return loaded


def work(loaded):
    """How often each operator runs, apart from those that only lay out data."""
    free = ("Bitcast", "Permute", "Reshape")
    return Counter(step.op for step in loaded.plan.steps if step.op not in free)


def moves(loaded):
    """How many steps reorder a tensor's elements."""
    return sum(step.op in ("Permute", "Transpose") for step in loaded.plan.steps)
