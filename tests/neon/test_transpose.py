"""The transpose kernel against NumPy, with sizes on both sides of every tile and block."""

import numpy as np
import pytest

import opdock
import opdock_neon
from opdock_neon import _native
from support.native import guarded, run_kernel

every_size = pytest.mark.parametrize("dtype", ["uint8", "int16", "uint32", "int64"])


def numbers(dtype, shape):
    bounds = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(bounds.min, bounds.max, shape, dtype)


def check(dtype, shape, axes=(1, 0)):
    x = numbers(dtype, shape)
    expected = x.transpose(axes)
    kernel = _native.transpose(x.itemsize, shape, axes)
    np.testing.assert_array_equal(run_kernel(kernel, [x], expected.shape, dtype), expected)


@every_size
def test_sides_around_a_square_and_a_tile(float_isa, dtype):
    side = 16 // np.dtype(dtype).itemsize
    for rows in side - 1, side, side + 1, 2 * side, 5 * side - 1:
        for columns in side - 1, side, 3 * side + 1, 4 * side, 9 * side + 1:
            check(dtype, (rows, columns))


@every_size
@pytest.mark.parametrize("channels", [2, 3, 4, 5])
def test_between_pixels_and_planes(float_isa, dtype, channels):
    for pixels in 7, 32, 64, 101:
        check(dtype, (2, pixels, channels), (0, 2, 1))
        check(dtype, (2, channels, pixels), (0, 2, 1))


@every_size
@pytest.mark.parametrize("shape", [(131, 259), (450, 37), (190, 512), (3, 2048)])
def test_blocks_and_crowded_strides(float_isa, dtype, shape):
    check(dtype, shape)


@pytest.mark.parametrize(
    "axes", [(0, 3, 1, 2), (0, 2, 3, 1), (3, 2, 1, 0), (1, 3, 0, 2), (2, 0, 1, 3), (0, 1, 2, 3)]
)
@pytest.mark.parametrize("shape", [(2, 3, 18, 40), (35, 2, 20, 3)])
def test_any_order_of_axes(shape, axes):
    check("uint8", shape, axes)


@pytest.mark.parametrize("dtype", ["uint8", "uint32"])
def test_a_large_array_on_two_threads(dtype):
    x = guarded(numbers(dtype, (1501, 1403 // np.dtype(dtype).itemsize + 9)))
    out = guarded(np.empty(x.shape[::-1], dtype))
    assert opdock_neon.transpose(x, (1, 0), out, threads=2) is out
    np.testing.assert_array_equal(out, x.T)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["uint32", "int64"])
def test_a_result_that_bypasses_the_cache(dtype):
    x = numbers(dtype, (2064, 8300 // np.dtype(dtype).itemsize))
    out = np.empty(x.size + 1, dtype)[1:].reshape(x.shape[::-1])
    assert np.array_equal(opdock_neon.transpose(x, (1, 0), out, threads=2), x.T)


@pytest.mark.parametrize("dtype", ["bool", "float16", "complex128", ">i4"])
def test_arrays_as_they_come(dtype):
    x = np.arange(120).reshape(4, 5, 6).astype(dtype)
    for source in x, x[::-1, :, ::2], x[:0], x.tolist():
        result = opdock_neon.transpose(source, [-1, 0, 1])
        np.testing.assert_array_equal(result, np.transpose(source, (2, 0, 1)), strict=True)
        assert result.flags.c_contiguous


def test_arrays_need_not_be_aligned():
    x, out = (np.zeros(25, np.uint8)[1:].view(np.int32).reshape(-1, size) for size in (3, 2))
    x[:] = numbers("int32", x.shape)
    np.testing.assert_array_equal(opdock_neon.transpose(x, (1, 0), out), x.T)


def test_an_output_may_have_gaps_or_be_the_input():
    x = numbers("int16", (40, 40))
    expected, wide = x.T.copy(), np.zeros((40, 80), x.dtype)
    np.testing.assert_array_equal(opdock_neon.transpose(x, (1, 0), wide[:, ::2]), expected)
    np.testing.assert_array_equal(opdock_neon.transpose(x, (1, 0), x), expected)


@pytest.mark.parametrize(
    ("array", "options", "reason"),
    [
        (np.zeros((2, 3)), {"axes": (0, 0)}, "not an order"),
        (np.zeros((2, 3), object), {}, "type object"),
        (np.zeros((2, 3)), {"out": np.zeros((2, 3))}, r"float64\[3, 2\]"),
        (np.zeros((2, 3)), {"out": np.broadcast_to(0.0, (3, 2))}, "read-only"),
        (np.zeros((2, 3)), {"threads": 0}, "at least 1"),
        (np.zeros((2, 3)), {"threads": "2"}, "whole numbers"),
        (np.zeros((2, 3)), {"axes": (1.0, 0)}, "whole numbers"),
    ],
)
def test_mistakes_are_named(array, options, reason):
    with pytest.raises(opdock.InputError, match=reason):
        opdock_neon.transpose(array, **{"axes": (1, 0), **options})


def test_no_axes_reverses_them_as_in_numpy():
    array = np.arange(24).reshape(2, 3, 4)
    np.testing.assert_array_equal(opdock_neon.transpose(array, None), array.T)
