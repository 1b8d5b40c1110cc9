"""Operators that are written as formulas of others hold for NaN, infinities, ties and extremes."""

import numpy as np
import pytest

from support.arrays import noise
from support.onnx_oracle import BACKENDS, assert_agrees, load, model

ODD = pytest.mark.parametrize("odd", [np.nan, np.inf])


def spoiled(x, odd):
    """With `odd` in a corner, and in the middle."""
    x.flat[[0, x.size // 2 + 10]] = odd
    return x


def random_bytes(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape).astype(np.uint8)


@ODD
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_a_sample_outside_the_image_is_zero_whatever_its_edge_holds(mode, odd):
    text = f"""(float[1,2,6,7] x, float[1,9,9,2] grid) => (float[] y) {{
        y = GridSample<mode = "{mode}">(x, grid)
    }}"""
    assert_agrees(model(text, opset=20), [spoiled(noise(1, 2, 6, 7), odd), noise(1, 9, 9, 2)])


@ODD
@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("scales", [[1, 1, 0.5, 0.5], [1, 1, 1, 0.4]])
@pytest.mark.parametrize("size", ["6,7", "h,w"])
def test_an_antialiased_resize_reads_only_what_it_weighs(mode, scales, odd, size):
    text = f"""(float[1,2,{size}] x) => (float[] y) {{
        y = Resize<mode = "{mode}", antialias = 1>(x, "", scales)
    }}"""
    assert_agrees(model(text, scales=scales), [spoiled(noise(1, 2, 6, 7), odd)])


@pytest.mark.parametrize("backends", BACKENDS, ids=",".join)
def test_a_running_product_takes_its_factors_in_order(backends):
    proto = model("(float[7] x) => (float[] y) { y = CumProd(x, axis) }", opset=26, axis=0)
    x = np.float32([1e-30, 1e30, 1e30, 1e-30, 0, 1e30, 1e30])
    np.testing.assert_allclose(
        load(proto, backends).run(x)["y"], [1e-30, 1, 1e30, 1, 0, 0, 0], 1e-6
    )


def test_the_sums_of_an_integer_convolution_are_exact():
    text = "(uint8[1,24,24,24] x) => (int32[] y) { y = ConvInteger<pads = [1, 1, 1, 1]>(x, w) }"
    proto, x = model(text, w=random_bytes(24, 24, 3, 3) | 240), random_bytes(1, 24, 24, 24) | 240
    slow, *others = (load(proto, backends).run(x)["y"] for backends in BACKENDS)
    assert_agrees(proto, [x])
    for fast in others:
        np.testing.assert_array_equal(fast, slow)


def test_a_dynamically_quantized_convolution_rounds_ties_before_adding_the_zero_point():
    text = """(float[1,2,4,4] x) => (float[] y) {
        stored, scale, zero = DynamicQuantizeLinear(x)
        sums = ConvInteger(stored, w, zero)
        real = Cast<to = 1>(sums)
        both = Mul(scale, weights_scale)
        y = Mul(real, both)
    }"""
    x = np.arange(32, dtype=np.float32).reshape(1, 2, 4, 4)
    x.flat[:2] = -2, 508  # so the scale is 2, and the zero point is odd
    assert_agrees(model(text, w=random_bytes(2, 2, 3, 3), weights_scale=0.01), [x])


def test_a_float_bias_that_is_finer_than_the_integer_sums_keeps_its_value():
    text = """(uint8[1,3] x) => (uint8[] y) {
        a = DequantizeLinear(x, one, zero)
        b = DequantizeLinear(w, one, zero)
        sums = Gemm(a, b, bias)
        y = QuantizeLinear(sums, step, zero)
    }"""
    constants = {"one": 1.0, "step": 0.01, "zero": np.uint8(128), "bias": [0.4, -0.3]}
    proto = model(text, w=np.full((3, 2), 128, np.uint8), **constants)
    assert_agrees(proto, [np.uint8([[128, 129, 128]])])


SCALES = {"xs": 0.05, "xz": np.uint8(100), "ys": 0.02, "yz": np.uint8(120)}


@pytest.mark.parametrize(
    "pool",
    [
        "QLinearGlobalAveragePool<channels_last = 1>",
        "QLinearAveragePool<channels_last = 1, kernel_shape = [2, 3], pads = [1, 1, 0, 1]>",
    ],
)
def test_a_quantized_pool_with_its_channels_last(pool):
    text = f"(uint8[2,3,4,5] x) => (uint8[] y) {{ y = com.microsoft.{pool}(x, xs, xz, ys, yz) }}"
    assert_agrees(model(text, **SCALES), [random_bytes(2, 3, 4, 5)], atol=1)


@pytest.mark.parametrize("shape", [(), (3, 1), (4,), (3, 4)])
def test_a_quantized_product_broadcasts_its_bias_over_the_scales(shape):
    text = "(uint8[3,5] x) => (float[] y) { y = com.microsoft.QGemm(x, xs, xz, w, ws, wz, bias) }"
    weights = {"w": random_bytes(5, 4), "ws": [0.001, 0.002, 0.003, 0.004], "wz": random_bytes(4)}
    bias = np.asarray(noise(*shape) * 1000, np.int32)
    assert_agrees(model(text, bias=bias, **weights, **SCALES), [random_bytes(3, 5)])


def test_the_phase_of_a_constant_signal_is_a_number():
    """As a vocoder takes it in a pause. Most bins hold only rounding errors, but none is 0 / 0."""
    text = """(float[1,60] x) => (float[] y) {
        spectrum = STFT(x, step, window)
        real, imaginary = Split<axis = -1, num_outputs = 2>(spectrum)
        ratio = Div(imaginary, real)
        y = Atan(ratio)
    }"""
    hann = np.hanning(21)[:-1].astype(np.float32)
    for backends in BACKENDS:
        loaded = load(model(text, step=5, window=hann), backends)
        for level in np.linspace(-0.9, 0.8, 30, dtype=np.float32):
            assert np.isfinite(loaded.run(np.full((1, 60), level))["y"]).all()


@pytest.mark.parametrize("backends", BACKENDS, ids=",".join)
def test_two_random_nodes_with_one_seed_each_draw_the_whole_series(backends):
    text = """(float[4] x) => (float[] a, float[] b) {
        a = RandomUniformLike<seed = 1.0>(x)
        b = RandomUniformLike<seed = 1.0>(x)
    }"""
    loaded = load(model(text), backends)
    for _ in range(2):
        np.testing.assert_array_equal(*loaded.run(noise(4)).values())


@pytest.mark.parametrize("size", [1, 2, 3, 4, 9])
def test_determinants_of_regular_singular_and_permuted_matrices(size):
    x = noise(2, 3, size, size)
    x[0, 0], x[0, 1, :, 0], x[0, 2] = np.eye(size)[::-1], 0, 1
    text = f"(float[n,3,{size},{size}] x) => (float[] y) {{ y = Det(x) }}"
    assert_agrees(model(text), [x], [x[1:]])


@pytest.mark.parametrize("backends", BACKENDS)
def test_determinants_of_points_that_lie_far_from_the_origin(backends):
    x = noise(200, 3, 3) + np.float32(10_000)
    (y,) = load(model("(float[200,3,3] x) => (float[] y) { y = Det(x) }"), backends).run(x).values()
    assert np.median(np.abs(y / np.linalg.det(x.astype(np.float64)) - 1)) < 1e-3


def test_overlapping_frames_are_added_in_a_few_nodes_however_long_they_are():
    text = "(float[1,2048,9] x) => (float[] y) { y = Col2Im<strides = [1, 600]>(x, image, block) }"
    frames = model(text, image=[1, 2048 + 8 * 600], block=[1, 2048])
    assert_agrees(frames, [noise(1, 2048, 9)])
    assert len(load(frames, "cpu").plan.steps) < 20


@pytest.mark.parametrize(
    ("attributes", "block", "windows"),
    [
        ("strides = [2, 3]", [2, 3], 3 * 2),
        ("strides = [2, 2], pads = [1, 1, 1, 1]", [3, 3], 4 * 4),
        ("strides = [3, 1], dilations = [1, 3], pads = [0, 2, 1, 0]", [2, 3], 3 * 4),
        ("strides = [4, 2], dilations = [2, 2]", [2, 2], 2 * 3),
    ],
)
def test_col2im_adds_each_value_only_to_its_own_pixel(attributes, block, windows):
    x = spoiled(noise(2, 3 * block[0] * block[1], windows), np.inf)
    text = f"(float[n,c,l] x) => (float[] y) {{ y = Col2Im<{attributes}>(x, image, block) }}"
    assert_agrees(model(text, image=[7, 8], block=block), [x], [x[1:]])


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("k", [1, 5, 300, 900])
def test_equal_scores_are_sorted_and_suppressed_in_their_order(k, largest):
    text = f"""(float[1,900,4] boxes, float[1,2,900] scores)
            => (float[] best, int64[] places, int64[] kept) {{
        best, places = TopK<largest = {largest}>(scores, k)
        kept = NonMaxSuppression(boxes, scores, k, overlap)
    }}"""
    assert_agrees(model(text, k=[k], overlap=0.5), [noise(1, 900, 4), noise(1, 2, 900).round()])


@pytest.mark.parametrize(
    "op", ["Celu", "Celu<alpha = 2.0>", "Celu<alpha = -1.5>", "Mish", "Swish<alpha = 1.7>"]
)
def test_an_activation_in_parts_keeps_a_scalar_s_rank(op):
    text = f"(float x, float[9] v) => (float y, float[9] w) {{ y = {op}(x) w = {op}(v) }}"
    assert_agrees(model(text, opset=24), [np.array(-0.7, np.float32), noise(9)])
