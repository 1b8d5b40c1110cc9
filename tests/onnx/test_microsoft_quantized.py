"""What ONNX Runtime's quantizers make of a model that its optimizer has seen, or will see."""

import numpy as np
import pytest

from support.arrays import noise
from support.onnx_oracle import assert_agrees, load, model, oracle, work
from support.plans import counted_plans


def codes(*shape, seed=0):
    return (noise(*shape, seed=seed) * 30 + 128).astype(np.uint8)


@pytest.mark.parametrize("scales", [0.004, np.linspace(0.002, 0.005, 24, dtype=np.float32)])
@pytest.mark.parametrize("rest", ["", ", past"])
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_attention(scales, rest, is_dynamic):
    quantize = "q = QuantizeLinear(x, fine, middle) step = Identity(fine) zero = Identity(middle)"
    text = f"""(float[2,5,8] x, float[2,2,2,3,4] past) => (float[] y, float[] present) {{
        {"q, step, zero = DynamicQuantizeLinear(x)" if is_dynamic else quantize}
        y, present = com.microsoft.QAttention<num_heads = 2, unidirectional = {int(bool(rest))}>(
            q, w, b, step, scales, ends, zero, zeros{rest}
        )
    }}"""
    constants = {"w": codes(8, 24), "b": noise(24), "fine": 0.03, "middle": np.uint8(120)}
    zeros = np.full(np.shape(scales), 128, np.uint8)
    proto = model(text, scales=scales, zeros=zeros, ends=np.int32([3, 5]), **constants)
    assert ("DynamicFullyConnected" in work(assert_agrees(proto))) == is_dynamic


@pytest.mark.parametrize("has_segments", [False, True])
def test_embeddings(has_segments):
    kinds, table, scale, zero = ("mask", "kinds", "s", "z") if has_segments else ['""'] * 4
    text = f"""(int32[2,5] ids, int32[2,5] mask) => (float[] y, int32[] lengths) {{
        y, lengths = com.microsoft.QEmbedLayerNormalization<epsilon = 0.01>(
            ids, {kinds}, words, places, {table}, gamma, beta, mask,
            s, t, {scale}, t, s, z, u, {zero}, z, u
        )
    }}"""
    tables = {"words": codes(9, 8), "places": codes(7, 8, seed=1), "kinds": codes(2, 8, seed=2)}
    scalings = {"s": 0.02, "t": 0.05, "z": np.uint8(120), "u": np.uint8(131)}
    proto = model(text, gamma=codes(8, seed=3), beta=codes(8, seed=4), **tables, **scalings)
    ids, mask = np.int32([[1, 8, 0, 3, 3], [5, 4, 2, 7, 6]]), np.int32([[1, 1, 1, 0, 0], [1] * 5])
    assert_agrees(proto, [ids, mask])


@pytest.mark.parametrize("quant_type", [0, 1])
def test_weights_of_bitsandbytes(quant_type):
    options = f"K = 21, N = 7, block_size = 16, quant_type = {quant_type}"
    text = f"""(float[2,3,21] x) => (float[] y) {{
        y = com.microsoft.MatMulBnb4<{options}>(x, w, scales)
    }}"""
    assert_agrees(model(text, w=np.arange(74, dtype=np.uint8) * 23, scales=noise(10)))


@pytest.mark.parametrize(
    "call",
    [
        "QLinearWhere(flags, x, s, z, other, t, u, t, z)",
        "QLinearConv<channels_last = 1, pads = [1, 0, 1, 0]>(x, s, z, w, small, u, t, z)",
        "NhwcMaxPool<kernel_shape = [2, 3], strides = [2, 2], ceil_mode = 1>(x)",
    ],
)
def test_an_operator_on_bytes(call):
    text = f"(uint8[2,5,6,4] x) => (uint8[] y) {{ y = com.microsoft.{call} }}"
    scalings = {"s": 0.02, "t": 0.05, "small": 0.003, "z": np.uint8(120), "u": np.uint8(131)}
    tensors = {"flags": noise(6, 1) > 0, "other": codes(4), "w": codes(3, 4, 3, 3)}
    assert_agrees(model(text, **scalings, **tensors), [codes(2, 5, 6, 4)], atol=1)


@pytest.mark.parametrize(
    "nodes",
    [
        'y = Resize<mode = "linear">(x, "", factors)',
        """a = DequantizeLinear(x, step) b = Resize<mode = "linear">(a, "", factors)
        y = QuantizeLinear(b, step)""",
    ],
)
def test_one_plan_resizes_bytes_of_any_size(nodes):
    text = f"(uint8[1,3,h,w] x) => (uint8[] y) {{ {nodes} }}"
    proto = model(text, step=0.5, factors=[1.0, 1.0, 2.0, 4.0])
    floats = 'y = Resize<mode = "linear">(x, "", factors)'
    exact = oracle(
        model(f"(float[1,3,h,w] x) => (float[] y) {{ {floats} }}", factors=[1.0, 1, 2, 4])
    )
    loaded = load(proto)
    loaded.run(codes(1, 3, 4, 5))
    with counted_plans() as counts:
        for x in codes(1, 3, 9, 2), codes(1, 3, 6, 7):
            assert abs(loaded.run(x)["y"] - exact(x.astype(np.float32))[0]).max() <= 0.5
    assert (counts.lowerings, work(loaded)["Resize"]) == (0, 1)
