"""Weights that reach their operators as the file has them, and composite operators."""

from collections import Counter

import numpy as np
import pytest
from flatbuffers import flexbuffers

import opdock
from opdock.ops import pack_codes
from support.arrays import noise
from support.tflite_writer import ModelWriter, Out, table

pytest.importorskip("opdock_cpu")
pytest.importorskip("opdock_neon")

ROWS, DEPTH = 19, 64
KINDS = ["GGML_Q4_0", "GGML_Q4_1", "GGML_Q8_0", "INT4", "INT4 blocks", "INT8 blocks"]


def ggml(model, kind, random):
    codes = random.integers(*((-128, 128) if "8" in kind else (0, 16)), (ROWS * DEPTH // 32, 32))
    scales, offsets = noise(2, len(codes), 1).astype(np.float16)
    scales[3] = 0
    stored = codes if "8" in kind else codes[:, :16] | codes[:, 16:] << 4
    terms = [scales, offsets] if kind == "GGML_Q4_1" else [scales]
    content = np.hstack([*(x.view(np.uint8) for x in terms), stored.astype(np.uint8)])
    values = (codes - 8 * (kind == "GGML_Q4_0")) * scales.astype(float) + sum(terms[1:])
    return model.constant(content, shape=(ROWS, DEPTH), dtype=kind), values.reshape(ROWS, DEPTH)


def matrix(model, kind):
    """A constant of that kind, and the values that it stands for."""
    random = np.random.default_rng(0)
    if kind.startswith("GGML"):
        return ggml(model, kind, random)
    bits = int(kind[3])
    codes = random.integers(-(1 << bits - 1), 1 << bits - 1, (ROWS, DEPTH)).astype(np.int8)
    stored, form = pack_codes(codes, bits).view(np.uint8), {"shape": codes.shape, "dtype": kind[:4]}
    if not kind.endswith("blocks"):
        scales = random.uniform(0.1, 1, ROWS).astype(np.float32)
        return model.constant(stored, (scales, 0, 0), **form), codes * scales[:, None]
    scales = noise(ROWS, DEPTH // 16).astype(np.float16)
    zero_points = random.integers(-2, 3, scales.shape).astype(np.int8)
    indices = {
        "scales": model.constant(scales).index,
        "zeroPoints": model.constant(zero_points).index,
    }
    blocks = table("BlockwiseQuantization", **indices, blockSize=16)
    weights = model.constant(stored, **form)
    weights.table.quantization = table("QuantizationParameters", detailsType=3, details=blocks)
    return weights, (codes.astype(float) - zero_points.repeat(16, 1)) * scales.repeat(16, 1)


def run(content, backend, *inputs):
    """The outputs, and how often each operator ran."""
    loaded = opdock.load(content, [backend])
    return list(loaded.run(*inputs).values()), Counter(step.op for step in loaded.plan.steps)


def assert_near(actual, expected, share=1e-5):
    np.testing.assert_allclose(actual, expected, atol=share * np.abs(expected).max())


@pytest.mark.parametrize("kind", KINDS)
def test_products_and_lookups(kind):
    model = ModelWriter()
    (weights, values), bias = matrix(model, kind), noise(ROWS)
    x, ids = model.input((3, DEPTH)), model.input((2,), "int32")
    y = model.op("FULLY_CONNECTED", [x, weights, bias], fusedActivationFunction="RELU")
    rows = model.op("EMBEDDING_LOOKUP", [ids, weights], Out("float32"))
    content = model.finish(
        y, rows, model.op("GATHER", [weights, ids], Out("float32")), identifier=b"CIR0"
    )

    x, ids = noise(3, DEPTH), np.int32([18, 1])
    for backend, share in ("cpu", 1e-5), ("neon", 0.01):
        (y, *lookups), work = run(content, backend, x, ids)
        assert_near(y, np.maximum(x @ values.T + bias, 0), share)
        assert_near(lookups, [values[ids]] * 2)
        with pytest.raises(opdock.InputError, match="out of"):
            run(content, backend, x, -ids)
    assert work["PackedFullyConnected"] == 1
    assert work["PackedGather"] > 0


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_a_large_matrix_behind_a_dequantize_stays_packed_and_exact(dtype):
    model, stored = ModelWriter(), (noise(512, 512) * 30).astype(dtype)
    weights = model.constant(stored, (0.5, 1) if dtype is np.int8 else None)
    floats = model.op("DEQUANTIZE", [weights], Out("float32"))
    content = model.finish(model.op("FULLY_CONNECTED", [model.input((2, 512)), floats]))
    (y,), work = run(content, "neon", noise(2, 512))
    values = (stored - 1.0) * 0.5 if dtype is np.int8 else stored
    assert_near(y, noise(2, 512) @ values.astype(float).T)
    assert work == {"PackedFullyConnected": 1}


def test_hybrid_layers_multiply_integers_over_the_range_of_each_image():
    model, scales = ModelWriter(), np.linspace(0.001, 0.01, 20)
    weights = model.constant((noise(20, 3, 3, 8) * 30).astype(np.int8), (scales, 0, 0))
    x = model.input((2, 9, 7, 8))
    y = model.op("CONV_2D", [x, weights, noise(20) / 1000], padding="SAME", strideH=1, strideW=2)
    content, x = model.finish(y), noise(2, 9, 7, 8) * np.float32([1000, 0.01]).reshape(2, 1, 1, 1)
    ((actual,), work), ((expected,), _) = run(content, "neon", x), run(content, "cpu", x)
    assert work == {"HybridConv2D": 1}
    for image in range(2):
        assert_near(actual[image], expected[image], 0.015)


def composite(name, attributes, shapes, decompose):
    model = ModelWriter()
    body = model.subgraph()
    body.outputs(decompose(body, *map(body.input, shapes)))
    options = {"name": name, "decompositionSubgraphIndex": body.index}
    options["compositeAttributes"] = list(flexbuffers.Dumps(attributes))
    return model.finish(model.op("STABLEHLO_COMPOSITE", [*map(model.input, shapes)], **options))


def test_masked_attention_is_known_by_its_name():
    shapes = (2, 3, 4, 8), (2, 5, 2, 8), (2, 5, 2, 8), (1, 1, 3, 5)
    q, k, v, mask = inputs = [noise(*shape, seed=seed) for seed, shape in enumerate(shapes)]

    def run_with(**attributes):
        name = "odml.scaled_dot_product_attention"
        return run(
            composite(name, attributes, shapes, lambda g, q, *_: g.op("NEG", [q])), "neon", *inputs
        )

    scores = 2 * np.tanh(np.einsum("btnh,bsnh->bnts", q, k.repeat(2, 2)) * 0.25 / 2) + mask
    weights = np.exp(scores) / np.exp(scores).sum(3, keepdims=True)
    (y,), work = run_with(scale=0.25, logit_cap=2.0)
    assert_near(y, np.einsum("bnts,bsnh->btnh", weights, v.repeat(2, 2)))
    assert work["Attention"] == 1
    np.testing.assert_array_equal(run_with(scale=0.25, unheard_of=1)[0], [-q])


@pytest.mark.parametrize(("factor", "count"), [(1 / 12, 1), (1 / 11, 0)])
def test_an_rms_norm_is_found_in_its_decomposition(factor, count):
    def decompose(g, x):
        total = g.op("SUM", [g.op("MUL", [x, x]), [2]])
        radicand = g.op("ADD", [g.op("MUL", [total, factor]), 0.01])
        return g.op("MUL", [x, g.op("RSQRT", [g.op("RESHAPE", [radicand, [2, 3, 1]])])])

    x = noise(2, 3, 12)
    (y,), work = run(composite("odml.rms_norm", {"epsilon": 0.01}, [x.shape], decompose), "neon", x)
    assert_near(y, x / np.sqrt((x * x).sum(2, keepdims=True) * factor + 0.01))
    assert work["RmsNorm"] == count


@pytest.mark.parametrize("number", [1, 6])
def test_a_rule_for_the_product_of_widened_weights_holds_for_packed_ones(number):
    """Stored rules may have any number, since it counted the nodes that widened the weights."""
    pytest.importorskip("opdock_neon")
    model = ModelWriter()
    weights = model.constant((noise(64, 512) * 30).astype(np.int8), (0.01, 0))
    y = model.op("FULLY_CONNECTED", [model.input((1, 2, 512)), weights], keepNumDims=True)
    content = model.finish(y)

    def product(**rules):
        config = {"placement": {"nodes": rules}}
        steps = opdock.load(content, "neon,cpu", config=config).plan.steps
        return next(step for step in steps if "FullyConnected" in step.op)

    name, _, own_number = product().name.partition("#")
    assert (product().backend, own_number) == ("neon", "1")
    assert product(**{f"{name}#{number}": "cpu"}).backend == "cpu"
