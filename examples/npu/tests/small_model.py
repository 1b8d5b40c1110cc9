"""Writes a small uint8 network to the path that it is given."""

import sys
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper


def small_model() -> bytes:
    """A convolution whose result is too large for a bank, a second one, and a pool."""
    random = np.random.default_rng(0)
    constants = {
        "scale": np.array(0.05, np.float32),
        "fine": np.array(0.001, np.float32),
        "zero": np.array(120, np.uint8),
        "w1": random.integers(256, size=(40, 3, 3, 3), dtype=np.uint8),
        "w2": random.integers(256, size=(10, 40, 1, 1), dtype=np.uint8),
    }
    image, weights = ["scale", "zero"], ["fine", "zero"]
    nodes = [
        helper.make_node("QLinearConv", ["x", *image, "w1", *weights, *image], ["a"]),
        helper.make_node("QLinearConv", ["a", *image, "w2", *weights, *image], ["b"]),
        helper.make_node("DequantizeLinear", ["b", *image], ["c"]),
        helper.make_node("MaxPool", ["c"], ["d"], kernel_shape=[47, 47], strides=[47, 47]),
        helper.make_node("QuantizeLinear", ["d", *image], ["y"]),
    ]
    x = helper.make_tensor_value_info("x", TensorProto.UINT8, [1, 3, 96, 96])
    y = helper.make_tensor_value_info("y", TensorProto.UINT8, [1, 10, 2, 2])
    arrays = [numpy_helper.from_array(np.asarray(x), name) for name, x in constants.items()]
    graph = helper.make_graph(nodes, "small", [x], [y], arrays)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    content: bytes = model.SerializeToString()
    return content


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(small_model())
