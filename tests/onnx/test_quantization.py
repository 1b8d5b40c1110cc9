"""Quantized models, in each of the forms that quantizers write."""

import numpy as np
import pytest

from support.arrays import noise
from support.onnx_oracle import FASTEST, assert_agrees, load, model, onnx, work

STEP = 0.05
ONE_STEP = 1.01 * STEP


def integers(*shape, dtype=np.int8):
    return (noise(*shape) * 30 + (128 if dtype == np.uint8 else 0)).astype(dtype)


def between_pairs(nodes, dtype=np.uint8, **constants):
    """`nodes` get from `a` to `b`, both quantized."""
    text = f"""(float[2,4,5,6] x) => (float[] y) {{
        stored = QuantizeLinear(x, fine, zero)
        a = DequantizeLinear(stored, fine, zero)
        {nodes}
        result = QuantizeLinear(b, step, zero)
        y = DequantizeLinear(result, step, zero)
    }}"""
    zero = np.array(110 if dtype == np.uint8 else -18, dtype)
    return model(text, fine=0.0231, step=STEP, zero=zero, **constants)


def float_steps(loaded):
    return {step.op for step in loaded.plan.steps if step.type.startswith("float")}


WEIGHTED = {
    "Conv2D": ("Conv<pads = [1, 1, 1, 1]>(a, w, bias)", (4, 4, 3, 3), 0),
    "DepthwiseConv2D": ("Conv<group = 4, strides = [2, 1]>(a, w, bias)", (4, 1, 3, 3), 0),
    "TransposeConv2D": ("ConvTranspose<strides = [2, 2]>(a, w, bias)", (4, 4, 2, 2), 1),
    "FullyConnected": ("MatMul(a, w)", (6, 4), 1),
}


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("op", WEIGHTED)
def test_pairs_around_a_layer_become_the_quantized_layer(op, dtype):
    call, shape, axis = WEIGHTED[op]
    scales = np.array([0.004, 0.002, 0.005, 0.003], np.float32)
    nodes = f"""w = DequantizeLinear<axis = {axis}>(weights, scales)
        bias = DequantizeLinear<axis = 0>(sums, units)
        linear = {call}
        b = Relu(linear)"""
    constants = {"weights": integers(*shape), "scales": scales, "units": scales * 0.0231}
    proto = between_pairs(nodes, dtype, sums=integers(4, dtype=np.int32) * 50, **constants)
    loaded = assert_agrees(proto, atol=ONE_STEP)
    assert op in work(loaded)
    assert float_steps(loaded) <= {"Dequantize", "Permute", "Reshape"}


@pytest.mark.parametrize(
    "nodes",
    [
        "b = Add(a, a)",
        "b = Mul(a, a)",
        "b = Sigmoid(a)",
        "b = Softmax<axis = 1>(a)",
        "b = MaxPool<kernel_shape = [2, 2]>(a)",
        "b = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1>(a)",
        "b = GlobalAveragePool(a)",
        "b = Concat<axis = 1>(a, a)",
        "b = Pad(a, pads)",
        "b, other = Split<axis = 1, num_outputs = 2>(a)",
        'b = Resize<mode = "linear">(a, "", scales)',
    ],
)
def test_other_operators_stay_in_integers(nodes):
    proto = between_pairs(nodes, pads=[0, 0, 1, 0, 0, 0, 0, 2], scales=[1.0, 1.0, 2.0, 2.0])
    assert float_steps(assert_agrees(proto, atol=ONE_STEP)) <= {"Dequantize", "Permute", "Reshape"}


@pytest.mark.parametrize("nodes", ["b = HardSigmoid(a)", "b = Pad(a, pads, fill)", "b = Sin(a)"])
def test_what_integers_cannot_do_exactly_is_done_in_floats(nodes):
    assert_agrees(between_pairs(nodes, pads=[0, 0, 1, 0, 0, 0, 0, 2], fill=1.7), atol=ONE_STEP)


@pytest.mark.parametrize(
    ("call", "shape", "op"),
    [
        ("MatMulInteger", (6, 3), "DynamicFullyConnected"),
        ("ConvInteger", (3, 4, 1, 1), "DynamicFullyConnected"),
        ("ConvInteger<pads = [1, 1, 1, 1]>", (3, 4, 3, 3), "Conv2D"),
        ("ConvInteger<pads = [1, 0, 2, 1], dilations = [1, 2]>", (16, 4, 3, 3), "DynamicConv2D"),
        ("ConvInteger<group = 4>", (4, 1, 3, 3), "DepthwiseConv2D"),
    ],
)
def test_dynamic_quantization_is_one_layer(call, shape, op):
    text = f"""(float[2,4,5,6] x) => (float[] y) {{
        stored, scale, zero = DynamicQuantizeLinear(x)
        sums = {call}(stored, w, zero, w_zero)
        real = Cast<to = 1>(sums)
        scales = Mul(scale, w_scale)
        product = Mul(real, scales)
        y = Div(product, three)
    }}"""
    weights = {"w": integers(*shape, dtype=np.uint8), "w_zero": np.uint8(125), "w_scale": 0.01}
    feeds = [noise(2, 4, 5, 6)], [np.abs(noise(2, 4, 5, 6))], [np.zeros((2, 4, 5, 6), np.float32)]
    done = work(assert_agrees(model(text, three=3.0, **weights), *feeds))
    assert done[op] == 1
    assert "Cast" not in done


@pytest.mark.parametrize(
    ("call", "shape", "bias"),
    [("MatMulInteger", (9, 20), (20,)), ("ConvInteger<pads = [2, 2]>", (20, 8, 5), (1, 20, 1))],
)
def test_a_bias_that_is_rounded_in_each_run_joins_dynamic_quantization(call, shape, bias):
    text = f"""(float[n,8,9] x) => (float[] y) {{
        stored, scale, zero = DynamicQuantizeLinear(x)
        scales = Mul(scale, w_scale)
        steps = Div(bias, scales)
        whole = Floor(steps)
        rounded = Cast<to = 6>(whole)
        sums = {call}(stored, w, zero, w_zero)
        biased = Add(sums, rounded)
        real = Cast<to = 1>(biased)
        y = Mul(real, scales)
    }}"""
    weights = {"w": integers(*shape, dtype=np.uint8), "w_zero": np.uint8(125), "w_scale": 0.01}
    unlike = noise(3, 8, 9) * np.float32([1, 9, 0.1])[:, None, None]
    loaded = assert_agrees(model(text, bias=noise(*bias), **weights), [noise(1, 8, 9)], [unlike])
    assert not [step for step in loaded.plan.steps if step.type.startswith("float64")]


@pytest.mark.parametrize(
    "call",
    [
        "QLinearAdd(q, fine, zero, q, step, zero, step, zero)",
        "QLinearMul(q, fine, zero, q, fine, zero, step, zero)",
        "QLinearSigmoid(q, fine, zero, step, zero)",
        "QLinearLeakyRelu<alpha = 0.2>(q, fine, zero, step, zero)",
        "QLinearGlobalAveragePool(q, fine, zero, step, zero)",
        "QLinearAveragePool<kernel_shape = [2, 2]>(q, fine, zero, step, zero)",
        "QLinearConcat<axis = 1>(step, zero, q, fine, zero, q, step, zero)",
    ],
)
def test_onnx_runtime_s_integer_operators(call):
    text = f"(uint8[2,4,5,6] q) => (uint8[] y) {{ y = com.microsoft.{call} }}"
    proto = model(text, fine=0.0231, step=STEP, zero=np.uint8(110))
    assert_agrees(proto, [integers(2, 4, 5, 6, dtype=np.uint8)], atol=1)


def test_qgemm():
    text = """(uint8[3,8] q) => (uint8[] y) {
        y = com.microsoft.QGemm<transB = 1>(q, fine, zero, w, scales, zeros, bias, step, zero)
    }"""
    weights = {"w": integers(2, 8), "scales": [0.004, 0.002], "zeros": np.zeros(2, np.int8)}
    bias = np.array([900, -4000], np.int32)
    proto = model(text, fine=0.0231, step=STEP, zero=np.uint8(110), bias=bias, **weights)
    assert_agrees(proto, [integers(3, 8, dtype=np.uint8)], atol=1)


def test_four_bit_weights_in_blocks():
    text = """(float[3,32] x) => (float[] y) {
        y = com.microsoft.MatMulNBits<K = 32, N = 5, bits = 4, block_size = 16>(x, packed, scales)
    }"""
    packed = integers(5, 2, 8, dtype=np.uint8)
    assert_agrees(model(text, packed=packed, scales=noise(5, 2) / 8), atol=1e-4)


@pytest.mark.parametrize("op", ["DequantizeLinear", "com.microsoft.DequantizeLinear"])
def test_four_bit_constants_are_dequantized(op):
    text = f"(float[4] x) => (float[4] y) {{ w = {op}(packed, half) y = Mul(x, w) }}"
    proto = model(text, half=0.5)
    packed = onnx.helper.make_tensor("packed", onnx.TensorProto.INT4, [4], [-8, 7, 0, -1])
    proto.graph.initializer.append(packed)
    assert load(proto).run(np.ones(4, np.float32))["y"].tolist() == [-4, 3.5, 0, -0.5]


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(
    "scales", [[0.01, 0.02], np.linspace(0.002, 0.02, 16).reshape(2, 8).tolist()]
)
def test_a_dynamically_quantized_lstm(dtype, scales):
    text = """(float[4,2,3] x) => (float[] y) {
        y = com.microsoft.DynamicQuantizeLSTM<hidden_size = 2, direction = "bidirectional">(
            x, w, r, "", "", "", "", "", scales, zeros, scales, zeros
        )
    }"""
    weights = {"w": integers(2, 3, 8, dtype=dtype), "r": integers(2, 2, 8, dtype=dtype)}
    zeros = np.full(np.shape(scales), 128 if dtype == np.uint8 else 0, dtype)
    # ONNX Runtime rounds the inputs to 8 bits as well.
    loaded = assert_agrees(model(text, scales=scales, zeros=zeros, **weights), atol=0.02)
    assert ("HybridLstm" in work(loaded)) == (dtype == np.int8 and "neon" in FASTEST)


@pytest.mark.parametrize("level", [0, 110, 140])
@pytest.mark.parametrize("call", ["Pad(a, pads, real)", "Clip(a, real)", 'Clip(a, "", real)'])
def test_a_quantized_fill_or_bound_counts_by_its_real_value(call, level):
    nodes = f"""real = DequantizeLinear(level, fine, zero)
        b = {call}"""
    proto = between_pairs(nodes, level=np.uint8(level), pads=[0, 0, 1, 1, 0, 0, 1, 1])
    assert_agrees(proto, atol=ONE_STEP)


def test_products_that_share_a_dynamically_quantized_input():
    text = """(float[2,300] x) => (float[] y, float[] z) {
        stored, scale, zero = DynamicQuantizeLinear(x)
        y = com.microsoft.MatMulIntegerToFloat(stored, w, scale, w_scale, zero, w_zero, bias)
        z = com.microsoft.MatMulIntegerToFloat(stored, w, scale, w_scale, zero)
    }"""
    weights = {"w": integers(300, 5, dtype=np.uint8), "w_zero": np.uint8(125), "w_scale": 0.001}
    loaded = assert_agrees(model(text, bias=noise(5), **weights))
    assert work(loaded) == {"DynamicFullyConnected": 2}


@pytest.mark.parametrize("zero_points", [[3, 3, 3], [1, -128, 126]])
@pytest.mark.parametrize("axis", [1, 3])
def test_activations_with_a_scale_for_each_channel(axis, zero_points):
    """The values are ties, whose rounding an odd zero point must not change."""
    text = f"""(float[2,3,40,3] x) => (int8[] q, float[] y) {{
        q = QuantizeLinear<axis = {axis}>(x, scales, zeros)
        y = DequantizeLinear<axis = {axis}>(q, scales, zeros)
    }}"""
    proto = model(text, scales=[0.5, 0.25, 1.0], zeros=np.int8(zero_points))
    x = np.arange(-360, 360, dtype=np.float32).reshape(2, 3, 40, 3) / 4
    loaded = assert_agrees(proto, [x], atol=0)
    assert {step.backend for step in loaded.plan.steps} == {FASTEST[0]}


def test_a_quantized_volume_is_convolved_in_its_own_scale():
    text = """(uint8[1,4,5,6,7] x) => (uint8[] y) {
        y = QLinearConv<pads = [1, 1, 1, 1, 1, 1]>(x, fine, middle, w, fine, middle, step, zero)
    }"""
    filters, zeros = integers(8, 4, 3, 3, 3, dtype=np.uint8), np.uint8([128, 0])
    proto = model(text, w=filters, fine=0.01, step=0.013, middle=zeros[0], zero=zeros[1])
    loaded = assert_agrees(proto, [integers(1, 4, 5, 6, 7, dtype=np.uint8)], atol=1)
    assert not float_steps(loaded)
