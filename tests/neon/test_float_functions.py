"""The elementwise, reducing and resizing kernels against NumPy."""

import math

import numpy as np
import pytest

from opdock import ops
from opdock_neon import _native
from opdock_neon._native import BinaryOp, Reduction, UnaryOp
from opdock_neon.resize import sampling
from support.arrays import noise
from support.native import assert_close, run_kernel

erf = np.vectorize(math.erf)

UNARY = {
    "clamp": lambda x: np.clip(x, 0.25, 2),
    "leaky_relu": lambda x: np.where(x > 0, x, 0.25 * x),
    "hard_swish": lambda x: x * np.clip(x + 3, 0, 6) / 24 + 2,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "gelu": lambda x: x * (1 + erf(x / math.sqrt(2))) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "erf": erf,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "swish": lambda x: x / (1 + np.exp(-x)),
    "log": np.log,
    "softplus": lambda x: np.logaddexp(x, 0),
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "elu": lambda x: np.where(x > 0, x, 0.25 * np.expm1(x)),
    "abs": np.abs,
    "negate": np.negative,
    "square": np.square,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
    "threshold": lambda x: np.where(x > 0.25, x, 2),
}

BINARY = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "squared_difference": lambda a, b: (a - b) ** 2,
    "prelu": lambda a, b: np.where(a > 0, a, a * b),
    "add_product": lambda a, b: a + a * b,
}

REDUCTIONS = {"sum": np.sum, "max": np.max, "min": np.min}


def test_the_tables_cover_every_native_operation():
    for table, kind in (UNARY, UnaryOp), (BINARY, BinaryOp), (REDUCTIONS, Reduction):
        assert list(table) == [name for name, x in vars(kind).items() if isinstance(x, kind)]


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_sines_keep_their_precision_near_every_zero(float_isa, name):
    x = np.float32(np.arange(-9000, 9001) * (np.pi / 2))
    kernel = _native.unary((1, len(x), 1, 1), getattr(UnaryOp, name), 0, 0)
    expected = UNARY[name](x.astype(float))
    np.testing.assert_allclose(run_kernel(kernel, [x], x.shape), expected, rtol=1e-6, atol=1e-13)


@pytest.mark.parametrize("name", UNARY)
def test_unary_functions_over_their_whole_range(float_isa, name):
    magnitudes = [*np.geomspace(1e-8, 200, 150), *np.linspace(0, 6, 97), 88.7, 88.8, 1e30, np.inf]
    magnitudes += [1e-40] * (name == "log")
    x = np.array([*magnitudes, *np.negative(magnitudes), np.nan], np.float32)
    kernel = _native.unary((1, len(x), 1, 1), getattr(UnaryOp, name), 0.25, 2)
    with np.errstate(all="ignore"):
        expected = UNARY[name](x.astype(float)).astype(np.float32)
    floor = 5e-7 if "gelu" in name or "swish" in name else 1e-37
    np.testing.assert_allclose(run_kernel(kernel, [x], x.shape), expected, rtol=2e-6, atol=floor)


def assert_within_ulps(actual, exact, ulps):
    """Also with NaN where that is due, and the right sign on each zero."""
    expected = exact.astype(np.float32)
    is_number = ~np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(actual), ~is_number)
    got, wanted = (x[is_number].view(np.int32).astype(np.int64) for x in (actual, expected))
    assert np.abs(got - wanted).max() <= ulps


def floats_of_every_size(count):
    """Those at the edges of ranges and formulas, and then random bits."""
    edges = [0, 1e-45, 1e-38, 0.5, 1 - 2**-24, 1, 1 + 2**-23, 2, 3, 89.4, 89.5, 2**24, 3e38, np.inf]
    bits = np.random.default_rng(0).integers(0, 2**32, count, np.uint32).view(np.float32)
    return np.float32([*edges, *np.negative(edges), np.nan, *bits[np.isfinite(bits)]])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "name", ["tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"]
)
def test_inverse_and_hyperbolic_functions_are_within_four_ulps(float_isa, name):
    x = np.append(floats_of_every_size(3000), noise(3000) * 2)
    kernel = _native.unary((1, len(x), 1, 1), getattr(UnaryOp, name), 0, 0)
    assert_within_ulps(run_kernel(kernel, [x], x.shape), UNARY[name](x.astype(float)), 4)


def of_two_floats(op, a, b):
    kernel = _native.elementwise(_native.ElementLoop(op, "float32"), a.shape, a.shape * 2)
    return run_kernel(kernel, [a, b], a.shape)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("op", "function", "ulps"),
    [
        ("Atan2", np.arctan2, 4),
        ("Pow", np.power, 1),
        ("TruncatedMod", np.fmod, 0),
        ("Mod", np.mod, 0),
    ],
)
def test_angles_powers_and_remainders(float_isa, op, function, ulps):
    values = np.append(floats_of_every_size(40), noise(40) * 9)
    a, b = map(np.ravel, np.meshgrid(values, values))
    assert_within_ulps(of_two_floats(op, a, b), function(a.astype(float), b.astype(float)), ulps)


def test_whole_powers_are_exact(float_isa):
    a, b = (np.float32(x).ravel() for x in np.meshgrid(range(-15, 16), range(7)))
    np.testing.assert_array_equal(of_two_floats("Pow", a, b), a.astype(int) ** b.astype(int))


@pytest.mark.parametrize(("channels", "inner"), [(1, 666), (37, 1), (3, 111), (9, 37)])
def test_a_scale_and_a_shift_for_each_channel(float_isa, channels, inner):
    x, (scale, shift) = noise(2, 3, 3, 37), noise(2, channels, 1)
    expected = np.clip(x.reshape(-1, channels, inner) * scale + shift, -1, 2).reshape(x.shape)
    kernel = _native.scale_shift(x.shape, channels, inner, -1, 2)
    np.testing.assert_array_equal(run_kernel(kernel, [x, scale, shift], x.shape), expected)


@pytest.mark.parametrize("name", BINARY)
def test_binary_functions_pass_nan_and_infinity(float_isa, name):
    a, b = np.meshgrid(*[np.float32([-np.inf, -2, 0.5, 3, np.inf, np.nan])] * 2)
    kernel = _native.binary(getattr(BinaryOp, name), a.shape, b.shape, 6, -np.inf, np.inf)
    with np.errstate(all="ignore"):
        assert_close(run_kernel(kernel, [a, b], a.shape), BINARY[name](a, b))


@pytest.mark.parametrize(
    "shapes",
    [
        ((2, 3, 5, 19), (2, 3, 5, 19)),
        ((2, 3, 5, 19), (1, 1, 1, 19)),
        ((2, 3, 5, 19), (2, 1, 1, 19)),
        ((2, 3, 5, 19), (2, 3, 5, 1)),
        ((2, 1, 5, 1), (1, 3, 1, 19)),
        ((6, 33), (1, 1)),
        ((6, 401, 3), (1, 1, 3)),
        ((2, 3, 1, 2, 1, 2), (2, 1, 2, 2, 3, 1)),
    ],
)
def test_broadcasting_either_way(float_isa, shapes):
    for a_shape, b_shape in shapes, shapes[::-1]:
        a, b = noise(*a_shape), noise(*b_shape) * 2
        expected = np.clip(a - b, -1, 2)
        kernel = _native.binary(BinaryOp.subtract, a_shape, b_shape, 6, -1, 2)
        assert_close(run_kernel(kernel, [a, b], expected.shape), expected)


@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions(lanes, name):
    for length, inner in (
        (1, 1),
        (3, 1),
        (lanes, 1),
        (9 * lanes + 1, 1),
        (5, 3),
        (67, 2 * lanes + 17),
    ):
        x = noise(3, length, inner)
        x[1, -1, 0] = np.nan
        kernel = _native.reduce(getattr(Reduction, name), 3, length, inner, False)
        assert_close(run_kernel(kernel, [x], (3, inner)), REDUCTIONS[name](x, axis=1))


@pytest.mark.parametrize(("name", "dtype"), [("max", np.int64), ("min", np.int32)])
def test_the_first_extreme_is_found_and_a_nan_only_if_it_leads(lanes, name, dtype):
    for channels in 1, 2, 2 * lanes + 5:
        x = noise(2, 3, 4, channels).round()
        x[0, 0, 0, channels // 2 :] = np.nan
        kernel = _native.arg_extreme(getattr(Reduction, name), x.shape, np.dtype(dtype).itemsize)
        actual = run_kernel(kernel, [x], x.shape[:3], dtype)
        ranked = np.where(np.isnan(x[..., :1]), 0, x)
        np.testing.assert_array_equal(actual, getattr(np, f"nanarg{name}")(ranked, axis=3))


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize(("size", "stride", "pad"), [(2, 2, 0), (3, 2, 1), (4, 1, 2)])
def test_pooling_leaves_padding_out(lanes, average, size, stride, pad):
    for channels in 3, lanes, 2 * lanes + 1:
        x = noise(2, 6, 7, channels)
        padded = np.pad(x, ((0, 0), (pad, pad), (pad, pad), (0, 0)), constant_values=np.nan)
        windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size), axis=(1, 2))
        pooled = (np.nanmean if average else np.nanmax)(windows[:, ::stride, ::stride], axis=(4, 5))
        slide = _native.Slide(size, stride, 1, pad)
        kernel = _native.pool(
            _native.Geometry(x.shape, pooled.shape, slide, slide), average, -0.5, 1
        )
        assert_close(run_kernel(kernel, [x], pooled.shape), np.clip(pooled, -0.5, 1))


def test_softmax_and_layer_norm(lanes):
    for channels in 1, 2, 7, lanes, 5 * lanes + 3:
        x, (scale, shift) = noise(1, 3, 2, channels) * 30 + 100, noise(2, channels)
        for beta in 1, -0.5:
            powers = np.exp(beta * x.astype(float))
            actual = run_kernel(_native.softmax(x.shape, beta), [x], x.shape)
            assert_close(actual, powers / powers.sum(3, keepdims=True))
        centred = x - x.mean(3, float, keepdims=True)
        expected = centred / np.sqrt(centred.var(3, keepdims=True) + 0.1) * scale + shift
        actual = run_kernel(_native.layer_norm(x.shape, 0.1), [x, scale, shift], x.shape)
        assert_close(actual, expected)


def test_log_softmax_keeps_the_digits_of_a_result_near_zero(lanes):
    for channels in 1, 2, 7, lanes, 5 * lanes + 3:
        x = noise(1, 3, 2, channels) * 30 + 100
        x[0, 0] = 5
        shifted = x.astype(float) - x.max(3, keepdims=True)
        expected = shifted - np.logaddexp.reduce(shifted, 3, keepdims=True)
        actual = run_kernel(_native.log_softmax(x.shape), [x], x.shape)
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-30)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("length", [1, 3, 21])
def test_many_short_runs(float_isa, length):
    x = (noise(1, 301, 1, length) * 3).round()
    x[0, 5, 0, -1], x[0, 6, 0, 0], x[0, 7] = -np.inf, np.inf, 0
    wide = x.astype(float) - x.max(3, keepdims=True)
    expected = wide - np.logaddexp.reduce(wide, 3, keepdims=True)
    assert_close(run_kernel(_native.log_softmax(x.shape), [x], x.shape), expected)
    for name in "max", "min":
        kernel = _native.arg_extreme(getattr(Reduction, name), x.shape, 4)
        found = run_kernel(kernel, [x], x.shape[:3], np.int32)
        np.testing.assert_array_equal(found, getattr(np, f"arg{name}")(x, axis=3))
    x[0, 9, 0, -1] = np.nan
    for name, reduce in REDUCTIONS.items():
        kernel = _native.reduce(getattr(Reduction, name), 301, length, 1, False)
        assert_close(run_kernel(kernel, [x], x.shape[:3]), reduce(x, axis=3))


def test_bilinear_resizing(lanes):
    blends = [(0, 0, 0.0), (0, 1, 0.4), (1, 2, 0.0), (1, 2, 0.6), (2, 2, 0.0)]
    matrix = np.array([(1 - w) * np.eye(3)[a] + w * np.eye(3)[b] for a, b, w in blends])
    for channels in 1, lanes, lanes + 5:
        x = noise(2, 3, 3, channels)
        expected = np.einsum("yh,xw,nhwc->nyxc", matrix, matrix, x)
        kernel = _native.resize(x.shape, 5, 5, sampling(ops.Resize((5, 5), "linear", "half_pixel")))
        assert_close(run_kernel(kernel, [x], expected.shape), expected)
