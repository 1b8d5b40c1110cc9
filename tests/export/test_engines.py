"""Exported partitions give the reference's results in ONNX Runtime and in LiteRT."""

import runpy
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import opdock
from opdock import Quantization, ops
from opdock.testing import assert_conforms, load_graph
from opdock.testing.allowance import Allowance
from opdock.testing.cases import FAMILIES
from opdock.testing.cases.choices import Dealer, Recipe
from opdock.testing.cases.sketch import Claims, Sketch
from opdock.testing.conformance.harness import open_harness
from opdock.testing.trial import Trial
from support.arrays import noise
from support.onnx_oracle import onnx, oracle

litert = pytest.importorskip("ai_edge_litert.interpreter")
pytest.importorskip("onnxruntime")

TYPES = ("float32", "qint8", "quint8")
IN_BOTH = """
    Abs Add And ArgMax ArgMin AveragePool2D BatchMatMul Bitcast Cast Ceil Clip Concat Conv2D Cos
    CumSum DepthwiseConv2D Dequantize DetectionPostProcess Div Elu Equal Exp Floor FullyConnected
    Gather GatherNd Gelu Greater GreaterEqual Gru HardSwish LayerNorm LeakyRelu Less LessEqual Log
    LogSoftmax Lstm MaxPool2D Maximum Mean Minimum Mul Neg Not NotEqual Or PRelu Pad Pow Quantize
    ReduceMax ReduceMin ReduceProd Relu Reshape Resize Rnn Round Rsqrt ScatterNd Select Sigmoid Sign
    Sin Slice Softmax Softplus Sqrt SquaredDifference Sub Sum Tanh Tile Transpose TransposeConv2D
    Attention PackedFullyConnected PackedGather Range RmsNorm Rope Sizes TreeEnsemble
"""
ONLY_IN = {
    "onnx": """
        Acos Acosh Asin Asinh Atan Atanh Cosh DynamicFullyConnected Erf GatherElements
        ScatterElements Sinh Tan Xor
    """,
    "tflite": "BilinearSample FloorDiv",
}
FORMATS = pytest.mark.parametrize("form", ONLY_IN)


def exported(form):
    return [*IN_BOTH.split(), *ONLY_IN[form].split()]


def load_export(partition, form):
    """A function of arrays, which runs the file in the format's own runtime."""
    if form == "onnx":
        onnx.checker.check_model(content := partition.to_onnx(), full_check=True)
        return oracle(content)
    interpreter = litert.Interpreter(
        model_content=partition.to_tflite(),
        experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF,
    )
    interpreter.allocate_tensors()

    def run(*arrays):
        for details, array in zip(interpreter.get_input_details(), arrays, strict=True):
            interpreter.set_tensor(details["index"], array)
        interpreter.invoke()
        return [interpreter.get_tensor(y["index"]) for y in interpreter.get_output_details()]

    return run


def engine(form, layout="UNKNOWN"):
    """A backend of that runtime. `backend.partitions` collects what it was given."""
    backend = opdock.Backend("engine", layout)
    backend.accept(*exported(form), "Mod")
    backend.permute(opdock.Kernel)
    backend.partitions = []

    @backend.partition
    class Exported(opdock.Kernel):
        def __init__(self, partition, context):
            backend.partitions.append(partition)
            self.call = load_export(partition, form)

        def run(self, inputs, outputs):
            for output, result in zip(outputs, self.call(*inputs), strict=True):
                output[...] = result

    return backend


def is_beyond_litert(node, arrays, results):
    """Where its own kernels abort, overflow on the way to 8 bits, or leave rows unwritten."""
    if node.op == "Softmax":
        return node.inputs[0].quantization and node.inputs[0].shape[node.attrs.axis] > 256
    if node.op == "DetectionPostProcess":
        return results[3].min() < results[2].shape[1]
    if node.op == "TreeEnsemble":  # its minimum starts from the largest finite number
        return np.isinf(results[0]).any()
    is_steep = node.op in ("Exp", "Pow") and node.inputs[0].quantization
    return is_steep or (node.op == "Quantize" and np.abs(arrays[0]).max() > 1e6)


def agreeing_cases(form, op, type_name, count, reference, *, real_sizes=False):
    """How many of the kit's cases can be exported. All of those must be right."""
    claims = Claims("any", True, dict.fromkeys(exported(form), TYPES), finite_only=True)
    dealer, agreeing = Dealer(f"{op} {type_name}", real_sizes=real_sizes), 0
    for seed in range(count):
        sketch = Sketch(claims, op, type_name, Recipe(seed), dealer)
        case, _ = sketch.finish(FAMILIES[op].draw(sketch))
        graph, arrays = case.graph, case.arrays
        if any(x and not x.size for node in graph.nodes for x in (*node.inputs, *node.outputs)):
            continue
        try:
            expected = reference(graph)(arrays)
            if form == "tflite" and any(is_beyond_litert(x, arrays, expected) for x in graph.nodes):
                continue
            run = load_export(opdock.Partition(graph.nodes, (), graph.inputs, graph.outputs), form)
        except (opdock.InputError, opdock.UnsupportedError):
            continue
        results = run(*arrays)
        assert [(y.shape, y.dtype) for y in results] == [(y.shape, y.dtype) for y in expected]
        # LiteRT's fixed-point kernels are two steps off at times, and an integer LSTM more.
        allowance = Allowance(tolerance_steps=4 if op == "Lstm" else 2)
        trial = Trial(graph, arrays, expected, reference, allowance, len(graph.nodes) > 1)
        assert trial.mismatch(results) is None, f"{op} on {type_name}, case {seed}"
        agreeing += 1
    return agreeing


@pytest.fixture(scope="module")
def reference():
    with open_harness("cpu", threads=1) as harness, np.errstate(all="ignore"):
        yield harness.load_reference


@pytest.mark.parametrize(("form", "op"), [(form, op) for form in ONLY_IN for op in exported(form)])
def test_each_operator(form, op, reference):
    family = FAMILIES[op]
    types = [name for name in TYPES if name in family.types] or family.types[:1]
    count = family.count // 4 if op != "DetectionPostProcess" else 24
    assert sum(agreeing_cases(form, op, name, count, reference) for name in types)


@FORMATS
@pytest.mark.parametrize("type_name", TYPES)
def test_random_partitions(form, type_name, reference):
    assert agreeing_cases(form, "graphs", type_name, 16, reference) > 8
    assert agreeing_cases(form, "graphs", type_name, 3, reference, real_sizes=True)


@FORMATS
@pytest.mark.parametrize("op", ["Add", "Less", "Mul", "Relu", "Sum"])
def test_plain_narrow_integers_are_not_taken_for_quantized_ones(form, op, reference):
    assert agreeing_cases(form, op, "int8", 6, reference)


def residual_block(graph, x):
    weights = graph.constant(noise(3, 3, 3, 3))
    y = graph.add(ops.Conv2D(pads=((1, 1), (1, 1))), x, weights)
    y = graph.add(ops.Concat(3), graph.add(ops.Add(), y, x), y)
    return graph.add(ops.MaxPool2D((2, 2)), y)


@FORMATS
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_an_image_is_transposed_only_at_the_ends_whatever_the_backends_layout(form, layout):
    x, backend = noise(1, 5, 4, 3), engine(form, layout)
    (actual,) = load_graph(residual_block, [x], [backend]).run(x).values()
    (expected,) = load_graph(residual_block, [x], "cpu").run(x).values()
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    (partition,) = backend.partitions
    if form == "onnx":
        nodes = onnx.load_from_string(partition.to_onnx()).graph.node
        assert Counter(node.op_type for node in nodes)["Transpose"] == 2
    else:
        steps = opdock.load(partition.to_tflite(), "cpu").plan.steps
        assert [step.op for step in steps] == ["Conv2D", "Add", "Concat", "MaxPool2D"]


@FORMATS
def test_inputs_and_outputs_keep_their_names_even_where_nothing_is_left_between(form):
    def build(graph, x):
        there = graph.add(ops.Transpose((1, 0)), x)
        return graph.add(ops.Sum(()), x), there, graph.add(ops.Sum(()), there)

    x, backend = noise(2, 3), engine(form)
    results = load_graph(build, [x], [backend]).run(x)
    for actual, expected in zip(results.values(), (x, x.T, x.T), strict=True):
        np.testing.assert_array_equal(actual, expected)
    (partition,) = backend.partitions
    again = opdock.load(getattr(partition, f"to_{form}")(), "cpu")
    ports = (*partition.inputs, *partition.outputs)
    assert [x.name for x in (*again.inputs, *again.outputs)] == [x.name for x in ports]


def test_a_quantized_layer_stays_one_in_both_formats():
    def build(graph, x):
        weights = graph.constant(np.ones((2, 4)), "int8", Quantization([0.1, 0.2], 0, 0))
        attrs = ops.FullyConnected(ops.Activation(0))
        return graph.add(attrs, x, weights, quantization=Quantization(0.1, -128))

    backend = engine("tflite")
    load_graph(build, [opdock.TensorSpec("x", (1, 4), np.int8, Quantization(0.1))], [backend])
    (partition,) = backend.partitions
    (step,) = opdock.load(partition.to_tflite(), "cpu").plan.steps
    assert step.op == "FullyConnected"
    names = [node.op_type for node in onnx.load_from_string(partition.to_onnx()).graph.node]
    assert names == ["DequantizeLinear", "DequantizeLinear", "Gemm", "QuantizeLinear"]


@pytest.mark.parametrize(("form", "name"), [("onnx", "ONNX"), ("tflite", "TFLite")])
def test_an_operator_that_cannot_be_written_is_named(form, name):
    with pytest.raises(opdock.BackendError, match=f"cannot export 'node': {name} has no Mod"):
        load_graph(lambda graph, x: graph.add(ops.Mod(), x, x), [noise(2)], [engine(form)])


@FORMATS
def test_open_sizes_are_written_as_they_are_at_each_shape(form):
    backend, spec = engine(form), opdock.TensorSpec("x", (None, 2), np.float32)
    backend.open_sizes = True
    model = load_graph(lambda graph, x: graph.add(ops.Tile((2, 1)), x), [spec], [backend])
    for rows in 1, 3:
        x = np.arange(2 * rows, dtype=np.float32).reshape(rows, 2)
        np.testing.assert_array_equal(model.run(x)["output0"], np.tile(x, (2, 1)))


def test_the_example_engine_is_short_and_conforms():
    path = Path(__file__).parents[2] / "examples" / "engine" / "src" / "opdock_engine.py"
    assert len(path.read_text().splitlines()) < 40
    assert_conforms(runpy.run_path(path)["backend"], effort=0.03, threads=1)
