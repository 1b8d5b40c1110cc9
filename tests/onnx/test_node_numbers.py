"""A stored rule for `n#2` covers the node that 0.1.0 gave that name, or else the whole operator."""

import numpy as np
import pytest

from support.onnx_oracle import load, model

FILTER = "Gather Mul Sum Reshape"
CROP = 'mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize"'


@pytest.mark.parametrize(
    ("inputs", "call", "opset", "released"),
    [
        ("float[2,3,4] x", "Hardmax(x)", 11, "Reshape ArgMax Equal Cast Reshape"),
        ("float[1,2,4,w] x", 'Resize<mode = "cubic">(x, , , sizes)', 18, FILTER),
        (
            "uint8[1,2,4,4] x",
            'Resize<mode = "linear">(x, , , sizes)',
            18,
            f"Cast {FILTER} Round Clip Cast",
        ),
        (
            "float[1,2,4,4] x, float[8] box",
            f"Resize<{CROP}>(x, box, , sizes)",
            18,
            "Resize Select Select Select Select",
        ),
    ],
)
def test_a_numbered_node_is_what_it_was(inputs, call, opset, released):
    text = f"({inputs}) => (float[] y) {{ [n] y = {call} }}"
    if inputs.startswith("uint8"):
        text = text.replace("float[] y", "uint8[] y")
    loaded = load(model(text, opset=opset, sizes=[1, 2, 4, 6]), "cpu")
    loaded.run(*(np.ones([size or 4 for size in x.shape], x.dtype) for x in loaded.inputs))
    earlier = {f"n#{at}" if at else "n": op for at, op in enumerate(released.split())}
    assert loaded.plan.steps
    for step in loaded.plan.steps:
        assert earlier.get(step.name, step.op) == step.op
