"""The native kernels for packed weights, on every instruction set."""

import itertools

import numpy as np
import pytest

from opdock import ops
from opdock.ops import pack_codes
from opdock_neon import _native
from support.arrays import noise
from support.native import assert_close, run_kernel
from support.neon_graphs import check_against_cpu


class Matrix:
    """Random codes, and the floats that they stand for."""

    def __init__(self, channels, depth, bits, block_size, dtype=np.uint8, shares_zero_point=False):
        random = np.random.default_rng(channels * depth)
        low = -(1 << bits - 1) if dtype == np.int8 else 0
        self.codes = random.integers(low, low + (1 << bits), (channels, depth)).astype(dtype)
        blocks = (channels, -(-depth // block_size))
        self.scales = random.normal(size=blocks).astype(np.float32)
        zero_points = random.integers(low, low + (1 << bits), 1 if shares_zero_point else blocks)
        self.zero_points = zero_points.astype(np.float32)
        self.form = depth, bits, dtype == np.int8, block_size

    @property
    def stored(self):
        return pack_codes(self.codes, self.form[1]).view(np.uint8)

    @property
    def floats(self):
        owners = np.arange(self.form[0]) // self.form[3]
        zero_points = np.broadcast_to(self.zero_points, self.scales.shape)
        return (self.codes - zero_points[:, owners]) * self.scales[:, owners]

    def packed(self):
        return _native.PackedWeights(self.stored, *self.form, self.scales, self.zero_points)


def multiply(weights, x, channels, rounds_input):
    kernel = _native.packed_product(
        weights, len(x), rounds_input, _native.Epilogue(np.zeros(channels))
    )
    return run_kernel(kernel, [x], (len(x), channels))


def whole_steps(rows, depth):
    """Values that rounding leaves as they are: every eight of a row have its greatest."""
    steps = np.random.default_rng(rows).integers(-127, 128, (rows, depth))
    steps[:, ::8] = np.where(steps[:, ::8] < 0, -127, 127)
    return (steps * 0.5 ** np.arange(rows)[:, None].clip(0, 9)).astype(np.float32)


FORMS = [
    # channels, depth, block size
    (16, 32, 32),
    (37, 96, 32),
    (70, 100, 16),
    (3, 257, 128),
    (17, 144, 48),
    (1, 1, 1),
    (25, 13, 13),
    (20, 301, 301),
    (9, 40, 256),
]


@pytest.mark.parametrize("rounds_input", [False, True])
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize(("channels", "depth", "block_size"), FORMS)
def test_every_form_of_blocks(isa, channels, depth, block_size, bits, rounds_input):
    for rows, dtype, shares in (1, np.uint8, False), (1, np.int8, True), (11, np.int8, False):
        matrix, x = (
            Matrix(channels, depth, bits, block_size, dtype, shares),
            whole_steps(rows, depth),
        )
        y = multiply(matrix.packed(), x, channels, rounds_input)
        assert_close(y, x @ matrix.floats.astype(np.float64).T)


@pytest.mark.parametrize("bits", [4, 8])
def test_terms_that_float16_holds(isa, bits):
    """They are stored that way, down to the subnormal ones; one that it cannot hold stops that."""
    for shares, odd_one in itertools.product([False, True], [2**-24, 65504, 2**-25, 65536, 0.1]):
        matrix, x = Matrix(19, 64, bits, 32, shares_zero_point=shares), whole_steps(3, 64)
        matrix.scales = matrix.scales.astype(np.float16).astype(np.float32)
        matrix.scales[18] = -odd_one
        expected = x @ matrix.floats.astype(np.float64).T
        for rows, rounds_input in (1, False), (3, False), (3, True):
            y = multiply(matrix.packed(), x[:rows], 19, rounds_input)
            assert_close(y[:, :18], expected[:rows, :18])
            assert_close(y[:, 18] / np.float32(odd_one), expected[:rows, 18] / odd_one)


def test_a_shared_zero_point_need_not_be_whole(isa):
    matrix, x = Matrix(19, 64, 4, 32, shares_zero_point=True), whole_steps(3, 64)
    matrix.zero_points[...] = 7.3
    assert_close(multiply(matrix.packed(), x, 19, True), x @ matrix.floats.T)


@pytest.mark.parametrize("shares", [False, True])
@pytest.mark.parametrize(("bits", "block_size"), [(4, 32), (4, 48), (8, 32), (8, 1000)])
def test_one_row_sweeps_over_many_panels(isa, bits, block_size, shares):
    matrix, x = Matrix(357, 1000, bits, block_size, shares_zero_point=shares), whole_steps(1, 1000)
    kernel = _native.packed_product(matrix.packed(), 1, True, _native.Epilogue(np.zeros(357)))
    kernel.run([x], y := np.empty((1, 357), np.float32))
    assert_close(y, x @ matrix.floats.astype(np.float64).T)
    np.testing.assert_array_equal(run_kernel(kernel, [x], y.shape), y)


@pytest.mark.parametrize("bits", [4, 8])
def test_every_height_of_a_tile(isa, bits):
    for rows, block_size in itertools.product(range(1, 10), [32, 256]):
        matrix, x = Matrix(35, 256, bits, block_size), whole_steps(rows, 256)
        assert_close(multiply(matrix.packed(), x, 35, True), x @ matrix.floats.T)


@pytest.mark.parametrize("rounds_input", [False, True])
def test_rows_beyond_one_block(isa, rounds_input):
    matrix, x = Matrix(2, 2048, 4, 32), whole_steps(130, 2048)
    assert_close(multiply(matrix.packed(), x, 2, rounds_input), x @ matrix.floats.T)


@pytest.mark.parametrize(("bits", "code"), [(4, 7), (4, -8), (8, 127), (8, -128)])
def test_the_largest_products_do_not_saturate(isa, bits, code):
    matrix = Matrix(16, 256, bits, 256, np.int8)
    matrix.codes[...] = code
    x = np.float32([[127], [-127]]).repeat(256, axis=1)
    assert_close(multiply(matrix.packed(), x, 16, True), x @ matrix.floats.T)


def test_rounding_is_to_the_nearest_step_of_each_block(isa):
    matrix = Matrix(16, 96, 4, 32)
    blocks = noise(3, 3, 32) * np.float32([[1e-3], [1], [0]])
    scales = np.abs(blocks).max(axis=2, keepdims=True).clip(1e-30) / 127
    rounded = (np.rint(blocks / scales) * scales).reshape(3, 96)
    y = multiply(matrix.packed(), blocks.reshape(3, 96), 16, True)
    assert_close(y, rounded @ matrix.floats.T)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_spoils_its_own_row(isa, value):
    matrix, x = Matrix(16, 64, 4, 32), whole_steps(2, 64)
    x[0, 37] = value
    with np.errstate(invalid="ignore"):
        expected = (x[:, None] * matrix.floats).sum(axis=2)
    assert_close(multiply(matrix.packed(), x, 16, False), expected)
    assert_close(multiply(matrix.packed(), x[:1], 16, False), expected[:1])
    rounded = multiply(matrix.packed(), x, 16, True)
    assert not np.isfinite(rounded[0]).any()
    assert_close(rounded[1], expected[1])


@pytest.mark.parametrize("rows", [1, 7])
def test_float16_weights(isa, rows):
    weights = noise(70, 21).astype(np.float16)
    weights[:3] = 0
    weights[:3, 4] = np.inf, np.nan, 6e-8
    x = noise(rows, 21)
    y = multiply(_native.PackedWeights(weights.view(np.uint8), 21, 16), x, 70, False)
    with np.errstate(invalid="ignore"):
        assert_close(y, (x[:, None] * weights).sum(axis=2))
    assert_close(y[:, 2], x[:, 4] * weights[2, 4])


def as_bfloat(x):
    return (x.view(np.uint32) & 0xFFFF0000).view(np.float32)


def as_half(x):
    return x.astype(np.float16).astype(np.float32)


@pytest.mark.parametrize("rows", [1, 7])
@pytest.mark.parametrize(("rounded", "extreme"), [(as_bfloat, 2.0**100), (as_half, 2.0**-24)])
def test_floats_are_narrowed_only_if_nothing_is_lost(isa, rows, rounded, extreme):
    weights, x = rounded(noise(70, 21)), noise(rows, 21)
    weights[69] = 0
    weights[69, 20] = extreme
    y = multiply(_native.narrowed_weights(weights), x, 70, False)
    assert_close(y[:, :69], x @ weights[:69].T)
    np.testing.assert_array_equal(y[:, 69], x[:, 20] * weights[69, 20])
    weights[69, 20] = 1 + 2.0**-11
    assert _native.narrowed_weights(weights) is None


@pytest.mark.parametrize(("rounded", "kernel"), [(as_bfloat, "packed_product"), (np.copy, "conv")])
def test_a_large_layer_is_narrowed(rounded, kernel):
    pytest.importorskip("opdock_cpu")

    def build(g, x):
        weights, bias = g.constant(rounded(noise(512, 256))), g.constant(noise(512))
        return g.add(ops.Relu(), g.add(ops.FullyConnected(), x, weights, bias))

    assert check_against_cpu(build, [noise(2, 3, 256)]) == [kernel]


@pytest.mark.parametrize(("rows", "rounds_input"), [(1, False), (9, False), (9, True)])
def test_the_epilogue_and_threads(isa, rows, rounds_input):
    matrix, x = Matrix(203, 64, 4, 32), whole_steps(rows, 64)
    bias, residual = noise(203) * 999, noise(rows, 203) * 999
    epilogue = _native.Epilogue(bias, _native.ActivationKind.clamp, -900, 900, None, 203)
    kernel = _native.packed_product(matrix.packed(), rows, rounds_input, epilogue)
    y = run_kernel(kernel, [x, residual], (rows, 203))
    assert_close(y, np.clip(x @ matrix.floats.T + bias + residual, -900, 900))
    shared = np.empty_like(y)
    kernel.run([x, residual], shared, threads=3)
    np.testing.assert_array_equal(shared, y)


@pytest.mark.parametrize("shares", [False, True])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_looking_up_codes(bits, dtype, shares):
    matrix, indices = Matrix(5, 23, bits, 6, dtype, shares), np.int32([4, -5, 2, 2])
    kernel = _native.packed_gather(*matrix.stored.shape, *matrix.form, shares, 4, 4)
    y = run_kernel(kernel, [matrix.stored, indices, matrix.scales, matrix.zero_points], (4, 23))
    np.testing.assert_array_equal(y, matrix.floats[indices])


def test_looking_up_every_float16(isa):
    table = np.arange(3 * 21846).astype(np.uint16).view(np.float16).reshape(3, -1)
    kernel = _native.packed_gather(3, table[0].nbytes, table.shape[1], 16, False, 0, True, 3, 8)
    np.testing.assert_array_equal(run_kernel(kernel, [table, np.arange(3)], table.shape), table)
    with pytest.raises(_native.FaultError, match="out of range"):
        kernel.run([table, np.arange(1, 4)], np.empty(table.shape, np.float32))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"depth": 65}, "rows are too short"),
        ({"bits": 3}, "4, 8 or 16 bits"),
        ({"block_size": 12}, "not whole steps"),
        ({"block_size": 16}, "scales do not fit"),
        ({"zero_points": np.zeros(3)}, "zero points do not fit"),
    ],
)
def test_weights_that_do_not_fit_are_refused(change, reason):
    parts = {"depth": 64, "bits": 4, "block_size": 32, "scales": np.ones(4), "zero_points": [0]}
    with pytest.raises(ValueError, match=reason):
        _native.PackedWeights(np.zeros((2, 32), np.uint8), **parts | change)
