"""The operators that ONNX Runtime's optimizer leaves in files."""

import numpy as np
import pytest

import opdock
from support.arrays import noise
from support.onnx_oracle import assert_agrees, load, model

CONSTANTS = {"row": noise(8), "w": noise(8, 24) / 3, "b": noise(24), "skew": noise(1, 2, 5, 5)}
MASKS = {
    "flags": np.array([[1, 1, 1, 0, 0], [1, 0, 1, 1, 1]], np.int32),
    "ends": np.array([3, 5], np.int32),
    "spans": np.array([3, 5, 0, 2], np.int32),
    "offsets": np.array([3, 5, 0, 5, 10, 0, 5, 10], np.int32),
    "signed": np.array([[1, -1, 2, 0, 1], [0] * 5], np.int32),
    "absent": np.zeros((2, 1), np.int32),
    "grid": np.tril(np.ones((2, 5, 5), np.int32)),
}


def one_node(call, outputs="y"):
    declared = ", ".join(f"float[] {name}" for name in outputs.split(", ") if name != '""')
    text = f"(float[2,5,8] x, float[2,5,8] z) => ({declared}) {{ {outputs} = {call} }}"
    return model(text, opset=14, **CONSTANTS, **MASKS)


@pytest.mark.parametrize(
    "call",
    [
        "BiasGelu(x, row)",
        "FastGelu(x, row)",
        "QuickGelu<alpha = 1.5>(x)",
        "FusedMatMul<alpha = 0.5, transB = 1>(x, z)",
        "FusedMatMul<transA = 1, transBatchA = 1, transBatchB = 1>(x, z)",
        "TransposeMatMul<transA = 1>(x, z)",
        "SkipLayerNormalization<epsilon = 0.01>(x, z, row, row, row)",
        "SkipSimplifiedLayerNormalization<epsilon = 0.01>(x, z, row)",
        *(f"Attention<num_heads = 2>(x, w, b, {mask})" for mask in MASKS),
        'Attention<num_heads = 2, scale = 0.3>(x, w, b, "", "", skew)',
        "Attention<num_heads = 2, unidirectional = 1, qkv_hidden_sizes = [6, 6, 12]>(x, w, b)",
        "MultiHeadAttention<num_heads = 2>(x, z, z, b, flags, skew)",
    ],
)
def test_an_operator_of_the_domain(call):
    assert_agrees(one_node(f"com.microsoft.{call}"))


@pytest.mark.parametrize("op", ["LayerNormalization", "SimplifiedLayerNormalization"])
def test_a_normalization_in_an_opset_that_lacks_it(op):
    assert_agrees(one_node(f"{op}<epsilon = 0.01>(x, row)"))


def test_the_sum_before_a_normalization_is_an_output():
    call = "com.microsoft.SkipLayerNormalization(x, z, row, row, row)"
    assert_agrees(one_node(call, 'y, "", "", total'))


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_distances(metric):
    text = f"""(float[5,24] x) => (float[] y) {{
        y = com.microsoft.CDist<metric = "{metric}">(x, w)
    }}"""
    assert_agrees(model(text, **CONSTANTS))


def test_embeddings():
    text = """(int32[2,5] ids, int32[2,5] mask) => (float[] y, int32[] lengths) {
        y, lengths = com.microsoft.EmbedLayerNormalization(
            ids, mask, words, places, kinds, row, row, mask
        )
    }"""
    proto = model(text, words=noise(10, 8), places=noise(7, 8), kinds=noise(2, 8), row=noise(8))
    mask = np.array([[1, 1, 1, 0, 0], [1] * 5], np.int32)
    assert_agrees(proto, [np.arange(10, dtype=np.int32).reshape(2, 5), mask])


@pytest.mark.parametrize(("queries", "keys"), [(1, 5), (3, 5), (5, 3), (4, 4)])
@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("filter_value", [-1.0, -np.inf])
def test_masks_of_any_strength_over_any_lengths(queries, keys, unidirectional, filter_value):
    text = f"""(float[2,{queries},8] q, float[2,{keys},8] k, int32[2,{keys}] mask) => (float[] y) {{
        y = com.microsoft.MultiHeadAttention<
            num_heads = 2, unidirectional = {unidirectional}, mask_filter_value = 0.0
        >(q, k, k, "", mask)
    }}"""
    proto = model(text)
    proto.graph.node[0].attribute[2].f = filter_value
    q, k = noise(2, queries, 8), noise(2, keys, 8, seed=1)
    mask = np.arange(2 * keys, dtype=np.int32).reshape(2, keys) % 3
    spoiled = k.copy()
    spoiled[0, -1, 0] = np.nan
    assert_agrees(proto, [q, k, mask], [q, k, 0 * mask], [q, spoiled, mask])


@pytest.mark.parametrize("bias", ['""', "b"])
def test_keys_and_values_that_are_in_heads_already(bias):
    text = f"""(float[2,3,8] q, float[2,2,5,4] k, float[2,2,5,4] v) => (float[] y) {{
        y = com.microsoft.MultiHeadAttention<num_heads = 2>(q, k, v, {bias})
    }}"""
    assert_agrees(model(text, b=noise(24)))


@pytest.mark.parametrize(
    "call",
    [
        'FusedConv<activation = "Relu", pads = [1, 1, 1, 1]>(x, w, row, x)',
        'FusedConv<activation = "Clip", activation_params = [-1.0, 2.0]>(x, w)',
        'FusedConv<activation = "HardSigmoid", activation_params = [0.3, 0.4]>(x, w)',
        'FusedGemm<activation = "LeakyRelu", activation_alpha = 0.2, transB = 1>(rows, dense, row)',
        'FusedGemm<activation = "Tanh">(rows, dense)',
        'FusedConv<activation = "HardSwish">(x, w)',
        "FusedConv(x, w, row)",
    ],
)
def test_a_layer_with_its_activation(call):
    text = f"(float[1,4,5,5] x, float[3,4] rows) => (float[] y) {{ y = com.microsoft.{call} }}"
    assert_agrees(model(text, w=noise(4, 4, 3, 3), row=noise(4), dense=noise(4, 4)))


@pytest.mark.parametrize(
    "activation",
    [
        *("Celu", "Elu", "HardSigmoid", "ParametricSoftplus", "Relu", "ScaledTanh", "Selu"),
        *("Sigmoid", "Softplus", "Softsign", "ThresholdedRelu"),
    ],
)
def test_each_activation_of_a_fused_gemm(activation):
    parameters = "activation_alpha = 0.7, activation_beta = 0.4, activation_gamma = 1.3"
    call = f'com.microsoft.FusedGemm<activation = "{activation}", {parameters}>(x, w)'
    assert_agrees(model(f"(float[3,4] x) => (float[] y) {{ y = {call} }}", w=noise(4, 4)))


@pytest.mark.parametrize(
    ("nodes", "dtype"),
    [
        ("y = com.microsoft.BiasGelu(x, b)", "float32"),
        ("a = com.microsoft.BiasGelu(x, b) y = Greater(a, b)", "bool"),
        ("a = com.microsoft.QuantizeLinear(x, s) y = Identity(a)", "uint8"),
        ("a = QuantizeLinear(x, s) y = com.microsoft.DequantizeLinear(a, s)", "float32"),
        ("a = SimplifiedLayerNormalization(x, b) y = ArgMax(a)", "int64"),
    ],
)
def test_an_output_without_a_type(nodes, dtype):
    proto = model(f"(float[N,4] x) => (float[] y) {{ {nodes} }}", b=noise(4), s=0.1)
    proto.graph.output[0].ClearField("type")
    loaded = load(proto)
    assert loaded.outputs[0].dtype == loaded.run(noise(2, 4))["y"].dtype == dtype


@pytest.mark.parametrize(("op", "least"), [("BiasGelu", 2), ("QLinearAdd", 7), ("QGemm", 6)])
def test_an_operator_with_no_schema_says_how_many_inputs_it_needs(op, least):
    text = f"(float[2,8] x) => (float[2,8] y) {{ y = com.microsoft.{op}(x) }}"
    with pytest.raises(opdock.ModelError, match=f"needs at least {least} inputs, and has 1"):
        load(model(text), "cpu")
