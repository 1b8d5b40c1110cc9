"""A rewritten graph gives what the graph as written gives, whatever its constants and inputs."""

import os

import numpy as np
import pytest

from opdock.testing import load_graph
from support.arrays import noise
from support.rewritable import PATTERNS, Draft
from support.toy_backends import only

pytest.importorskip("opdock_cpu")

SEEDS = 24 * int(os.environ.get("OPDOCK_TEST_EFFORT", "1"))
SHAPE = (2, 4, 4, 4)


def images(seed):
    x = noise(*SHAPE, seed=seed)
    yield x
    yield x * np.float32(1e-15)
    yield x * np.float32(1e15)
    yield x * np.float32(1e25)
    for odd in [np.nan], [np.inf, -np.inf], [0.0, -0.0]:
        spoiled = x.copy()
        spoiled.flat[np.random.default_rng(seed).integers(x.size, size=len(odd))] = odd
        yield spoiled


def rounding(x, y):
    """The error that rounding may leave: in the results, in shifts, and in subnormal weights."""
    largest_x, largest_y = (float(abs(a[np.isfinite(a)]).max(initial=0)) for a in (x, y))
    of_shifts = 1e-5 if largest_x < 1e-10 else 0
    return 1e-4 * largest_y + of_shifts + 1e-43 * max(largest_x, 10)


def both_ways(pattern, layout, seed, oddness):
    def build(graph, x):
        with np.errstate(all="ignore"):
            return pattern(Draft(graph, layout, seed, oddness), x)

    example = [noise(*SHAPE)]
    return [load_graph(build, example, "cpu", layout=layout, rewrite=on) for on in (False, True)]


@pytest.mark.parametrize("pattern", PATTERNS, ids=lambda pattern: pattern.__name__)
def test_a_rewrite_changes_no_result(pattern):
    changed = set()
    for seed in range(SEEDS):
        layout = ("NHWC", "NCHW")[seed % 2]
        written, rewritten = both_ways(pattern, layout, seed, oddness=(0, 0.3, 0.6)[seed % 3])
        plans = [[(step.op, step.type) for step in m.plan.steps] for m in (written, rewritten)]
        if plans[0] != plans[1]:
            changed.add(layout)
        for x in images(seed):
            want, got = only(written.run(x)), only(rewritten.run(x))
            atol = rounding(x, want)
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            np.testing.assert_allclose(got, want, 1e-4, atol, err_msg=f"seed {seed}")
    assert changed == {"NHWC", "NCHW"}
