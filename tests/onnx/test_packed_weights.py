"""Weights that stay packed, against ONNX Runtime."""

import numpy as np
import pytest

import opdock
from opdock.ops import pack_codes
from support.arrays import noise
from support.onnx_oracle import FASTEST, assert_agrees, load, model, onnx, oracle, work

needs_neon = pytest.mark.skipif("neon" not in FASTEST, reason="cpu takes the plain operators")


def codes(shape, bits, seed=0):
    return np.random.default_rng(seed).integers(0, 2**bits, shape, dtype=np.uint8)


def assert_packed(loaded, op):
    if "neon" in FASTEST:
        assert work(loaded)[op] == 1


def n_bits(bits, zero_points=None, rows=3, depth=72, options="", kind="float"):
    dtype = np.float16 if kind == "float16" else np.float32
    constants = {
        "w": codes((21, 3, 32 * bits // 8), 8),
        "s": (noise(21, 3) / 2**bits).astype(dtype),
        "b": noise(21).astype(dtype),
    }
    if zero_points == "packed":
        constants["z"] = pack_codes(codes((21, 3), bits), bits)
    elif zero_points:
        constants["z"] = noise(21, 3) + 2 ** (bits - 1)
    text = f"""({kind}[2, {rows}, {depth}] x) => ({kind}[2, {rows}, 21] y) {{
        y = com.microsoft.MatMulNBits<K = {depth}, N = 21, bits = {bits}, block_size = 32{options}>
            (x, w, s, {"z" if zero_points else ""}, , b)
    }}"""
    return model(text, **constants)


@pytest.mark.parametrize(
    ("bits", "zero_points"),
    [(4, None), (4, "packed"), (4, "float"), (8, None), (8, "packed"), (2, None), (2, "packed")],
)
def test_matmul_n_bits(bits, zero_points):
    assert_packed(assert_agrees(n_bits(bits, zero_points)), "PackedFullyConnected")


def test_matmul_n_bits_on_float16():
    assert_packed(assert_agrees(n_bits(4, kind="float16"), atol=2e-2), "PackedFullyConnected")


def test_matmul_n_bits_with_weights_that_arrive_at_run_time():
    proto = n_bits(4, "packed")
    stored = proto.graph.initializer.pop(0)
    proto.graph.input.append(onnx.helper.make_tensor_value_info("w", stored.data_type, stored.dims))
    assert_agrees(proto, [noise(2, 3, 72), onnx.numpy_helper.to_array(stored)])


@needs_neon
def test_activations_are_rounded_only_at_accuracy_level_4():
    x = noise(2, 3, 72)
    (exact,) = oracle(n_bits(4))(x)

    def error(run, level):
        (y,) = run(n_bits(4, options=f", accuracy_level = {level}"))
        return np.linalg.norm(y - exact) / np.linalg.norm(exact)

    def own(proto):
        return load(proto).run(x).values()

    assert error(own, 3) < 1e-6
    assert 1e-4 < error(own, 4) < 1.1 * error(lambda proto: oracle(proto)(x), 4)


def test_weights_that_are_too_short_are_refused():
    proto = n_bits(4, depth=96)
    next(x for x in proto.graph.node[0].attribute if x.name == "bits").i = 8
    with pytest.raises(opdock.ModelError, match="is not rows of 96 codes of 8 bits"):
        load(proto)


def with_nibbles(proto, type_name, **constants):
    for name, values in constants.items():
        data = pack_codes(values.reshape(1, -1), 4).tobytes()
        kind = getattr(onnx.TensorProto, type_name)
        proto.graph.initializer.append(
            onnx.helper.make_tensor(name, kind, values.shape, data, True)
        )
    return proto


INDICES = np.array([[6, 0, -1]])


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(
    ("kind", "bits", "shape"),
    [
        ("UINT8", 4, (7, 48)),
        ("UINT8", 8, (7, 48)),
        ("INT4", 4, (7, 48)),
        ("UINT4", 4, (7, 48)),
        ("UINT8", 4, (7, 2, 32)),
        ("INT4", 4, (7, 2, 32)),
    ],
)
def test_gather_block_quantized(kind, bits, shape, has_zero_points):
    blocks = (*shape[:-1], shape[-1] // 16)
    text = f"""(int64[1, 3] i) => (float{[1, 3, *shape[1:]]} y) {{
        y = com.microsoft.GatherBlockQuantized
            <bits = {bits}, block_size = 16, quantize_axis = {len(shape) - 1}>
            (w, i, s{", z" * has_zero_points})
    }}"""
    parts = {"w": codes(shape, bits), "z": codes(blocks, bits, seed=1)}
    if kind == "UINT8":
        for name, values in parts.items():
            rows = pack_codes(values.reshape(-1, values.shape[-1]), bits)
            parts[name] = rows.reshape(*values.shape[:-1], -1)
        proto = model(text, 21, s=noise(*blocks), **parts)
    else:
        proto = with_nibbles(model(text, 21, s=noise(*blocks)), kind, **parts)
    loaded = assert_agrees(proto, [INDICES])
    assert work(loaded)["PackedGather"] == (len(shape) == 2)
    with pytest.raises(opdock.InputError, match="out of range"):
        loaded.run(INDICES + 1)


@pytest.mark.parametrize("kind", ["INT4", "UINT4", "int8", "uint8"])
@pytest.mark.parametrize("axis", [0, 1])
def test_blocked_dequantize_linear(kind, axis):
    """A product has its blocks along axis 0, and a table along axis 1."""
    text = f"""(float[3, 40] x, int64[1, 3] i) => (float[3, 24] y, float[1, 3, 24] rows) {{
        real = DequantizeLinear<axis = {axis}, block_size = 16>(w, s, z)
        y = MatMul(x, real)
        rows = Gather(real, i)
    }}"""
    blocks = [(3, 24), (40, 2)][axis]
    bits = int(kind[-1])
    parts, scales = {"w": codes((40, 24), bits), "z": codes(blocks, bits, 1)}, noise(*blocks) / 99
    if bits == 4:
        proto = with_nibbles(model(text, 21, s=scales), kind, **parts)
    else:
        proto = model(text, 21, s=scales, **{name: x.view(kind) for name, x in parts.items()})
    loaded = assert_agrees(proto, [noise(3, 40), INDICES])
    assert_packed(loaded, ["PackedFullyConnected", "PackedGather"][axis])


@pytest.mark.parametrize(
    "widening", ["Cast<to = 1>(h)", "DequantizeLinear(w, one)", "DequantizeLinear<axis = 1>(w, s)"]
)
def test_large_weights_stay_as_they_are(widening):
    text = f"""(float[2, 512] x, int64[1, 3] i) => (float[2, 512] y, float[1, 3, 512] rows) {{
        real = {widening}
        y = MatMul(x, real)
        rows = Gather(real, i)
    }}"""
    halves, scales = (noise(512, 512) / 20).astype(np.float16), np.abs(noise(512)) / 999
    proto = model(text, h=halves, w=codes((512, 512), 8).view(np.int8), s=scales, one=0.001)
    loaded = assert_agrees(proto, [noise(2, 512), INDICES])
    assert_packed(loaded, "PackedFullyConnected")
    assert work(loaded)["PackedGather"] == ("axis" not in widening)
