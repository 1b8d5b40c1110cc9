"""Operators with a definition in plain ones, on backends that take them or only their parts."""

import numpy as np
import pytest

import opdock
from opdock import ops
from opdock.testing import load_graph
from support.arrays import noise

CODES = np.random.default_rng(0).integers(-8, 8, (5, 32), dtype=np.int8)
SCALES, X = noise(5, 2), noise(3, 32)
WEIGHTS = CODES * SCALES.repeat(16, axis=1)


def packed_layer(g, x):
    attrs = ops.PackedFullyConnected(depth=32, bits=4, block_size=16)
    return g.add(attrs, x, g.constant(ops.pack_codes(CODES, 4)), None, g.constant(SCALES))


def plain_backend():
    backend = opdock.Backend("plain")

    @backend.kernel("FullyConnected")  # of any type, and so an easy one to mislead
    def fully_connected(node, inputs, outputs):
        np.matmul(inputs[0], inputs[1].T, out=outputs[0])

    return backend


def packed_backend():
    backend = opdock.Backend("packed")

    @backend.kernel("PackedFullyConnected", dtypes=["float32"])
    def fully_connected(node, inputs, outputs):
        x, weights, _, *terms = inputs
        np.matmul(x, node.attrs.dequantize(weights, *terms).T, out=outputs[0])

    return backend


def placed(backends, placement=None):
    model = load_graph(packed_layer, [X], backends, config={"placement": placement or {}})
    np.testing.assert_allclose(model.run(X)["output0"], X @ WEIGHTS.T, rtol=1e-5, atol=1e-5)
    return [(step.backend, step.op, step.name) for step in model.plan.steps]


WHOLE, EXPANDED = (
    [("packed", "PackedFullyConnected", "node")],
    [("plain", "FullyConnected", "node")],
)


def test_the_first_backend_that_takes_the_node_or_its_parts_gets_it():
    idle = opdock.Backend("idle")
    assert placed([idle, plain_backend(), packed_backend()]) == EXPANDED
    assert placed([idle, packed_backend(), plain_backend()]) == WHOLE


@pytest.mark.parametrize(
    "placement", [{"nodes": {"node": "plain"}}, {"ops": {"FullyConnected": "plain"}}]
)
def test_a_rule_reaches_the_parts(placement):
    assert placed([packed_backend(), plain_backend()], placement) == EXPANDED


def test_a_node_that_no_backend_takes_is_named_whole():
    with pytest.raises(opdock.UnsupportedError, match="no backend takes PackedFullyConnected"):
        placed([opdock.Backend("idle")])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_codes_fill_bytes_from_the_lowest_bits(bits, dtype):
    low = -(2 ** (bits - 1)) if dtype == np.int8 else 0
    codes = np.array([[1, *range(low, low + 2**bits)]], dtype)
    packed = ops.pack_codes(codes, bits)
    assert packed.dtype == dtype
    assert int(packed[0, 0]) % 2**bits == 1
    np.testing.assert_array_equal(ops.unpack_codes(packed, bits)[:, : codes.size], codes)
