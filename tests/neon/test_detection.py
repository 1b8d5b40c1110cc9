"""Non-maximum suppression, sampling and pooling over boxes, against cpu and between guard pages."""

import numpy as np
import pytest

import opdock
from opdock import ops
from opdock.testing import load_graph
from opdock_neon import _native
from support.arrays import noise
from support.native import assert_close, run_kernel

pytest.importorskip("opdock_cpu")


def on(backend, attrs, *inputs):
    model = load_graph(lambda graph, *x: graph.add_multiple(attrs, *x), inputs, [backend])
    return list(model.run(*inputs).values())


@pytest.mark.parametrize(("most", "least_score"), [(5, -np.inf), (400, 0.0), (3, 9.0)])
def test_suppression_keeps_the_order_of_equal_scores(most, least_score):
    boxes, scores = np.round(noise(300, 4) * 4), np.round(noise(300) * 2)
    scores[:2], boxes[0, 1], boxes[1, 2], scores[2] = 8, np.nan, np.inf, np.nan
    attrs = ops.NonMaxSuppression(most, 0.3, least_score)
    expected = on("cpu", attrs, boxes, scores)
    np.testing.assert_equal(on("neon", attrs, boxes, scores), expected)
    kernel = _native.suppression(300, most, 0.3, least_score, 0)
    words = run_kernel(kernel, [boxes, scores], (2 * most + 1,), np.int32)
    np.testing.assert_array_equal(words[:most], expected[0])


@pytest.mark.parametrize(("most", "overlap"), [(40, 1.0), (300, 0.5)])
def test_soft_suppression(most, overlap):
    boxes, scores = noise(200, 4), noise(200)
    attrs = ops.NonMaxSuppression(most, overlap, 0.05, sigma=0.5)
    for got, wanted in zip(*(on(x, attrs, boxes, scores) for x in ("neon", "cpu")), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5)


@pytest.mark.parametrize("mode", ["mean", "max"])
@pytest.mark.parametrize("samples", [0, 2])
def test_boxes_may_be_empty_or_reach_outside(mode, samples):
    x, images = noise(2, 9, 11, 13), np.array([1, 0, 0, 1])
    boxes = np.float32([[1.3, 2.1, 17.2, 15.4], [-9, -7, 40, 30], [5, 5, 5, 9], [50, 1, 60, 8]])
    (expected,) = on("cpu", ops.RoiAlign((3, 2), mode, samples, 0.5), x, boxes, images)
    kernel = _native.roi_align(x.shape, expected.shape, 8, samples, 0.5, True, mode == "max")
    assert_close(run_kernel(kernel, [x, boxes, images], expected.shape), expected)


@pytest.mark.parametrize(
    ("edge", "image", "problem"),
    [(3, 2, "outside the batch"), (1e30, 0, "too large"), (np.nan, 0, "too large")],
)
def test_a_box_that_cannot_be_sampled_is_an_error(edge, image, problem):
    inputs = noise(2, 4, 4, 3), np.float32([[0, 0, edge, 2]]), np.array([image])
    with pytest.raises(opdock.InputError, match=problem):
        on("neon", ops.RoiAlign((2, 2)), *inputs)


@pytest.mark.parametrize("channels", [1, 2, 3, 21])
@pytest.mark.parametrize("outside", ["zeros", "border"])
def test_samples_inside_outside_and_at_positions_that_are_not_finite(outside, channels):
    pixels, (rows, columns) = noise(2, 4 * 5, channels), noise(2, 2, 150) * 3 + 2
    odd = [np.nan, np.inf, -np.inf, 1e30, -1e30, -1, -2, 0, 3, 4, 5]
    rows[0, :11], columns[1, :11], pixels[1, 0] = odd, odd, np.inf
    (expected,) = on("cpu", ops.BilinearSample((4, 5), outside), pixels, rows, columns)
    kernel = _native.bilinear_sample((2, 4, 5, channels), 150, outside == "zeros")
    assert_close(run_kernel(kernel, [pixels, rows, columns], expected.shape, exact=False), expected)
