"""The convolution kernels against their definition, with sizes on both sides of every tile."""

import numpy as np
import pytest

from opdock_neon import _native
from opdock_neon._native import ActivationKind
from support.arrays import noise
from support.native import assert_close, convolve, run_kernel


def make_kernel(kind, weights, groups, geometry, epilogue, dilated=False):
    if kind == "depthwise":
        return _native.depthwise(_native.DepthwiseWeights(weights), geometry, epilogue)
    direct = _native.ConvWeights(weights, groups, dilated)
    if kind == "winograd":
        return _native.winograd(_native.WinogradWeights(weights), direct, geometry, epilogue)
    return _native.conv(direct, geometry, epilogue)


def check(kind, shape, filters, stride=1, dilation=1, pad=0):
    x, weights, bias = noise(*shape), noise(*filters), noise(filters[0])
    expected = convolve(x, weights, stride, dilation, pad) + bias
    slides = [_native.Slide(size, stride, dilation, pad) for size in filters[1:3]]
    geometry = _native.Geometry(shape, expected.shape, *slides)
    groups, epilogue = shape[3] // filters[3], _native.Epilogue(bias)
    kernel = make_kernel(kind, weights, groups, geometry, epilogue, dilation > 1)
    assert_close(run_kernel(kernel, [x], expected.shape), expected)


@pytest.mark.parametrize("vectors", [1, 2, 3, 4, 5])
def test_every_tile_of_the_matrix_product(lanes, vectors):
    for pixels in [*range(1, 12), 23]:
        channels = vectors * lanes - pixels % 4
        check("conv", (1, 1, pixels, pixels + 2), (channels, 1, 1, pixels + 2))


@pytest.mark.parametrize("halves", [1, 3, 5])
def test_every_paired_tile_and_an_infinity_without_a_partner(lanes, halves):
    for pixels in range(1, 12):
        channels = halves * lanes // 2 - pixels % 2
        x, weights = noise(1, 1, pixels, 5 + pixels), noise(channels, 1, 1, 5 + pixels)
        x[0, 0, 0, -1] = np.inf
        expected = convolve(x, weights, 1, 1, 0)
        geometry = _native.Geometry(x.shape, expected.shape)
        kernel = make_kernel("conv", weights, 1, geometry, _native.Epilogue(np.zeros(channels)))
        assert_close(run_kernel(kernel, [x], expected.shape), expected)


def test_every_partial_vector(lanes):
    for channels in range(1, lanes + 1):
        check("conv", (1, 2, 3, 4), (lanes + channels, 1, 1, 4))
        check("conv", (1, 2, 3, 4), (channels, 1, 1, 4))


@pytest.mark.parametrize(
    ("shape", "filters", "options"),
    [
        ((2, 9, 11, 3), (10, 3, 3, 3), {"stride": 2, "pad": 1}),
        ((2, 8, 6, 5), (7, 2, 2, 5), {"stride": 2}),
        ((1, 7, 7, 4), (20, 1, 1, 4), {"stride": 3}),
        ((1, 9, 9, 4), (6, 3, 3, 4), {"dilation": 2, "pad": 2}),
        ((1, 5, 6, 6), (9, 3, 2, 2), {"pad": 1}),
        ((1, 4, 5, 3), (6, 3, 3, 1), {"pad": 1}),
        ((1, 2, 2, 2), (3, 1, 1, 2), {"pad": 3}),
        ((1, 12, 40, 48), (4, 3, 1, 48), {"pad": 1}),
        ((1, 21, 17, 3), (24, 3, 3, 3), {}),
        ((1, 10, 13, 70), (40, 1, 1, 70), {}),
    ],
)
def test_windows_groups_and_blocks(float_isa, shape, filters, options):
    check("conv", shape, filters, **options)


@pytest.mark.parametrize(
    ("channels", "depth", "slide"),
    [
        (8, 8, (3, 1, 1, 1)),
        (8, 8, (3, 1, 4, 4)),
        (8, 4, (5, 2, 1, 2)),
        (1, 1, (9, 4, 1, 0)),
        (1, 1, (9, 4, 1, 4)),
    ],
)
def test_images_of_one_row(float_isa, channels, depth, slide):
    size, stride, dilation, pad = slide
    x, weights = noise(2, 1, 40, channels), noise(6, 1, size, depth)
    padded = np.pad(x, ((0, 0), (0, 0), (pad, pad), (0, 0)))
    expected = convolve(padded, weights, stride, dilation, 0)
    geometry = _native.Geometry(x.shape, expected.shape, x=_native.Slide(*slide))
    epilogue = _native.Epilogue(np.zeros(6))
    kernel = make_kernel("conv", weights, channels // depth, geometry, epilogue, dilation > 1)
    assert_close(run_kernel(kernel, [x], expected.shape), expected)


@pytest.mark.parametrize(
    ("size", "stride", "dilation"),
    [(3, 1, 1), (3, 2, 1), (5, 1, 1), (5, 2, 1), (7, 1, 1), (3, 1, 3), (3, 2, 2), (2, 3, 1)],
)
def test_every_depthwise_window(lanes, size, stride, dilation):
    pad = size // 2 * dilation
    for width, channels in (2, 4), (8, lanes), (9, lanes + 1), (26 * stride, 3 * lanes - 1):
        check(
            "depthwise", (2, 3, width, channels), (channels, size, size, 1), stride, dilation, pad
        )


@pytest.mark.parametrize("stride", [1, 2])
def test_every_block_of_depthwise_windows_of_three(lanes, stride):
    for width in [*range(1, 18), 29]:
        check("depthwise", (1, 2, width, lanes + 1), (lanes + 1, 3, 3, 1), stride, pad=1)


@pytest.mark.parametrize(("dilation", "pad"), [(1, 0), (1, 1), (2, 2), (3, 3), (3, 1)])
def test_depthwise_rows_in_pairs(lanes, dilation, pad):
    for height in 5, 8, 13:
        check("depthwise", (2, height, 19, lanes), (lanes, 3, 3, 1), 1, dilation, pad)


def test_depthwise_windows_that_miss_the_input_or_leave_it_unread(lanes):
    check("depthwise", (1, 2, 2, lanes), (lanes, 3, 3, 1), pad=11)
    check("depthwise", (1, 6, 20, lanes), (lanes, 3, 3, 1), stride=2)


@pytest.mark.parametrize(
    ("shape", "outputs", "pad"),
    [
        ((1, 4, 4, 8), 8, 1),
        ((2, 9, 7, 19), 11, 1),
        ((1, 6, 12, 16), 83, 0),
        ((1, 21, 23, 9), 9, 1),
        ((1, 1, 1, 8), 8, 7),
        # Too large for their points to be stored: one block and several, paired panels, batches.
        ((1, 5, 6, 128), 136, 1),
        ((2, 4, 7, 268), 83, 1),
        ((1, 3, 3, 2052), 8, 0),
        ((1, 38, 41, 12), 1370, 1),
        ((1, 4, 4, 129), 130, 1),
    ],
)
def test_winograd_tiles_and_their_edges(float_isa, shape, outputs, pad):
    check("winograd", shape, (outputs, 3, 3, shape[3]), pad=pad)


def winograd_errors(x, weights):
    """Each output's error, over the root of the sum of the squares of its own products."""
    slide, outputs = _native.Slide(3, padding=1), len(weights)
    geometry = _native.Geometry(x.shape, (*x.shape[:3], outputs), slide, slide)
    kernel = make_kernel("winograd", weights, 1, geometry, _native.Epilogue(np.zeros(outputs)))
    expected = convolve(x, weights, 1, 1, 1)
    sizes = np.sqrt(convolve(np.square(x, dtype=float), np.square(weights, dtype=float), 1, 1, 1))
    return np.abs(run_kernel(kernel, [x], expected.shape) - expected) / np.maximum(sizes, 1e-45)


@pytest.mark.parametrize("outlier", [30, 300, -9999, 1e6, 1e20])
@pytest.mark.parametrize("channels", [slice(None), 5], ids=["all", "one"])
def test_winograd_keeps_an_outlier_to_its_own_windows(float_isa, outlier, channels):
    x = noise(1, 13, 30, 19)
    for at in range(6):
        x[0, 2 * at + at % 2, 5 * at, channels] = outlier
    assert winograd_errors(x, noise(8, 3, 3, 19)).max() < 1e-4


@pytest.mark.parametrize(("ordinary", "small"), [(1, 1e-5), (1, 0), (1e-22, 1e-28)])
def test_winograd_keeps_the_digits_of_small_values_beside_others(float_isa, ordinary, small):
    x = noise(1, 12, 12, 8) * np.float32(ordinary)
    x[0, 3:6, 2:9] *= small / ordinary
    assert winograd_errors(x, noise(8, 3, 3, 8)).max() < 1e-4


def test_ordinary_tiles_go_winograds_way(float_isa):
    """The two ways round differently, so a tile that equals the direct result went that way."""
    x, weights = np.maximum(noise(1, 16, 16, 8), 0), noise(8, 3, 3, 8)
    x[0, 5, 5] = -9999
    slide, epilogue = _native.Slide(3, padding=1), _native.Epilogue(np.zeros(8))
    geometry = _native.Geometry(x.shape, x.shape, slide, slide)
    fast, direct = (
        run_kernel(make_kernel(kind, weights, 1, geometry, epilogue), [x], x.shape)
        for kind in ("winograd", "conv")
    )
    is_direct = (fast == direct).reshape(4, 4, 4, 4, 8).all((1, 3, 4))
    assert np.argwhere(is_direct).tolist() == [[1, 1]]


def test_a_large_channel_with_small_weights_hides_no_outlier(float_isa):
    x, weights = noise(1, 8, 8, 8), noise(8, 3, 3, 8)
    x[..., 0] *= 1e4
    weights[..., 0] *= 1e-4
    x[0, 2, 2, 1] = -9999
    assert winograd_errors(x, weights).max() < 1e-4


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_winograd_keeps_what_is_not_finite_to_its_own_windows(float_isa, value):
    weights, residual = noise(8, 3, 3, 8), noise(1, 5, 4, 8)
    geometry = _native.Geometry((1, 7, 6, 8), residual.shape, _native.Slide(3), _native.Slide(3))
    epilogue = _native.Epilogue(np.zeros(8), residual_channels=8)
    kernel = make_kernel("winograd", weights, 1, geometry, epilogue)
    for y, x in (0, 0), (0, 5), (3, 2), (5, 5), (6, 0):
        image = noise(1, 7, 6, 8)
        image[0, y, x, 3] = value
        actual = run_kernel(kernel, [image, residual], residual.shape, exact=False)
        assert_close(actual, convolve(image, weights, 1, 1, 0) + residual)


EPILOGUES = {
    "none": ((ActivationKind.none,), lambda x, _: x),
    "relu": ((ActivationKind.clamp, 0, np.inf), lambda x, _: np.maximum(x, 0)),
    "clamp": ((ActivationKind.clamp, -1, 0.5), lambda x, _: np.clip(x, -1, 0.5)),
    "prelu": ((ActivationKind.prelu,), lambda x, slopes: np.where(x > 0, x, x * slopes)),
    "hard_swish": (
        (ActivationKind.hard_swish, 2, -1),
        lambda x, _: x * np.clip(x + 3, 0, 6) / 3 - 1,
    ),
}


@pytest.mark.parametrize("kind", ["conv", "depthwise"])
@pytest.mark.parametrize("activation", EPILOGUES)
def test_epilogues_with_full_and_narrow_residuals(lanes, kind, activation):
    channels = 2 * lanes + 3
    x = noise(1, 3, 5, channels)
    x[0, 0, 0, 0], x[0, 1, 1, 1] = np.nan, np.inf
    weights = noise(channels, 1, 1, 1 if kind == "depthwise" else channels)
    bias, slopes = noise(2, channels)
    arguments, activate = EPILOGUES[activation]
    for added in channels, lanes + 1, 1:
        residual = noise(1, 3, 5, added)
        with np.errstate(invalid="ignore"):
            sums = convolve(x, weights, 1, 1, 0) + bias
            sums[..., :added] += residual
            expected = activate(sums, slopes)
        epilogue = _native.Epilogue(
            bias,
            *arguments,
            slopes=slopes if activation == "prelu" else None,
            residual_channels=added,
        )
        kernel = make_kernel(kind, weights, 1, _native.Geometry(x.shape, x.shape), epilogue)
        assert_close(run_kernel(kernel, [x, residual], x.shape), expected)


@pytest.mark.parametrize("transpose_b", [False, True])
@pytest.mark.parametrize(("rows", "depth"), [(7, 9), (1, 3), (1, 32), (3, 43)])
def test_matrix_products_of_two_inputs(lanes, transpose_b, rows, depth):
    a, b = noise(3, 1, rows, depth), noise(1, 2, depth, 5 * lanes - 1)
    kernel = _native.matmul(rows, depth, b.shape[3], transpose_b, [3, 1], [1, 2])
    expected = a @ b
    inputs = [a, b.swapaxes(2, 3) if transpose_b else b]
    assert_close(run_kernel(kernel, inputs, expected.shape), expected)


def test_packed_weights_outlive_their_neighbours():
    x, weights = noise(1, 1, 1, 301), noise(48, 1, 1, 301)
    packed = [_native.ConvWeights(weights) for _ in range(6)]
    del packed[::2]
    expected = convolve(x, weights, 1, 1, 0)
    geometry, epilogue = _native.Geometry(x.shape, expected.shape), _native.Epilogue(np.zeros(48))
    for survivor in packed:
        kernel = _native.conv(survivor, geometry, epilogue)
        assert_close(run_kernel(kernel, [x], expected.shape), expected)


def test_the_caller_keeps_its_subnormal_numbers():
    check("conv", (1, 2, 2, 4), (4, 1, 1, 4))
    assert (np.float32([2e-38]) / 4).view(np.int32) > 0
