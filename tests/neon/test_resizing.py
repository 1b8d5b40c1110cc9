"""A native program that goes from shape to shape."""

import numpy as np
import pytest

from opdock.ir.sizes import Symbol
from opdock.sizes import size_of
from opdock_neon import _native
from opdock_neon._native import UnaryOp
from support.arrays import noise

COUNT, BYTES = 0, 2
FORMULAS = [("symbol", 0, 0), ("number", 4, 0), ("mul", 0, 1)]


def series(slopes, threads):
    """A leaky ReLU for each slope, from the first buffer through scratch memory to the second."""
    shape, tensors = (1, size_of(Symbol("n")), 1, 1), [0, *range(2, len(slopes) + 1), 1]
    steps = [
        (_native.unary(shape, UnaryOp.leaky_relu, slope, 0), [COUNT], [x], [y], [BYTES], 0, 0)
        for slope, x, y in zip(slopes, tensors, tensors[1:], strict=False)
    ]
    return _native.Program(FORMULAS, steps, 2, (), threads, _native.ChainingRules())


@pytest.mark.parametrize("threads", [1, 3])
def test_only_steps_that_are_alike_share_a_kernel(threads):
    sized, earlier = _native.SizedProgram(series([2, 4, 2, 0.5, 4], threads), [8]), []
    for count in 9, 10, 3, 0, 40, 41, 9000, 300_000, 7:
        earlier.append((count, sized := sized.resized([count])))
    for count, sized in earlier:
        x, y = noise(count), np.empty(count, np.float32)
        sized.bind(np.empty(sized.scratch_bytes, np.uint8), (x, y)).run()
        np.testing.assert_array_equal(y, np.where(x < 0, x * 32, x))


def test_buffers_are_checked_at_a_size_that_moves_no_tensor():
    large = _native.SizedProgram(series([2, 2], 1), [64])
    sized, scratch = large.resized([8]).resized([9]), np.empty(large.scratch_bytes, np.uint8)
    assert sized.scratch_bytes == large.scratch_bytes
    with pytest.raises(ValueError, match="too small"):
        sized.bind(scratch, (noise(9), noise(8)))
