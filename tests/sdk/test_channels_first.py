"""Work between 1-D convolutions, as PyTorch's converter to TFLite writes it."""

from collections import Counter

import numpy as np
import pytest

from opdock import Backend, TensorSpec, ops
from opdock.testing import load_graph
from support.arrays import noise

pytest.importorskip("opdock_cpu")


def convolved(g, x):
    batch, channels, length = x.shape
    row = g.transpose(g.reshape(x, (batch, channels, 1, length)), (0, 2, 3, 1))
    y = g.add(ops.Conv2D(pads=((0, 0), (1, 1))), row, g.constant(noise(4, 1, 3, 4) / 3))
    return g.reshape(g.transpose(y, (0, 3, 1, 2)), x.shape)


def residual_blocks(g, x):
    x = convolved(g, x)
    for _ in range(2):
        wave = g.add(ops.Sin(), g.add(ops.Mul(), x, g.constant(noise(4, 1))))
        x = g.add(ops.Add(), x, convolved(g, wave))
    return convolved(g, x)


def read_by_others(g, x):
    bent = g.add(ops.Tanh(), convolved(g, x))
    return g.add(ops.CumSum(2), g.add(ops.Add(), bent, x)), bent


@pytest.mark.parametrize("shape", [(2, 4, 9), (None, 4, None)])
@pytest.mark.parametrize("build", [residual_blocks, read_by_others])
def test_only_the_transpositions_at_the_ends_are_left(build, shape):
    specs = [TensorSpec("x", shape, np.dtype(np.float32))]
    written, rewritten = (load_graph(build, specs, "cpu", rewrite=on) for on in (False, True))
    x = noise(2, 4, 9)
    for got, want in zip(rewritten.run(x).values(), written.run(x).values(), strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(got, want, atol=1e-5)
    assert [step.op for step in rewritten.plan.steps].count("Transpose") == 2


@pytest.mark.parametrize(
    ("taken", "layout", "when"),
    [
        (["Conv2D"], "NCHW", None),
        (["Conv2D", "Mul", "Sin", "Add", "Reshape", "Transpose"], "NCHW", None),
        (["Transpose"], "NHWC", None),
        (["Sin"], "NHWC", lambda node: node.inputs[0].rank == 3),
    ],
)
def test_work_that_backends_share_is_left_as_it_was(taken, layout, when):
    acme = Backend("acme", layout)
    acme.kernel(*taken, when=when)(lambda node, inputs, outputs: None)
    specs = [TensorSpec("x", (2, 4, 9), np.dtype(np.float32))]

    def work(rewrite):
        steps = load_graph(residual_blocks, specs, [acme, "cpu"], rewrite=rewrite).plan.steps
        return Counter((step.op, step.backend) for step in steps if step.op != "Reshape")

    assert work(rewrite=True) == work(rewrite=False)
