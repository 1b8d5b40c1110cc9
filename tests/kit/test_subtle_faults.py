"""Faults that stay within a step, or that only real sizes and deep graphs bring out."""

import numpy as np
import pytest

import opdock
from opdock import Quantization, ops
from opdock.testing import assert_conforms, check_graph
from opdock.testing.conformance import search
from opdock.testing.conformance.harness import open_harness
from opdock.testing.conformance.suite import conform
from opdock.testing.subgraphs import shortest_failing
from support.mutants import arguments, computed, mutant_compiler, rounded

pytest.importorskip("opdock_cpu")


@pytest.fixture
def unshrunk(monkeypatch):
    monkeypatch.setattr(search, "_MOST_SHRINKING_TRIALS", 0)


def backend_of(op, dtype, function, **declared):
    backend = opdock.Backend("subtle", "NHWC")

    @backend.kernel(op, dtypes=[dtype], **declared)
    def run(node, inputs, outputs):
        outputs[0][...] = function(node, inputs)

    return backend


def rounding_by(op, dtype, rounding, **declared):
    return backend_of(op, dtype, lambda node, x: rounded(node, x, rounding), **declared)


def half_away(steps):
    return np.sign(steps) * np.floor(abs(steps) + 0.5)


@pytest.mark.parametrize(
    ("op", "dtype", "rounding"),
    [
        ("FullyConnected", "qint8", np.trunc),
        ("Add", "quint8", np.ceil),
        ("AveragePool2D", "quint8", lambda steps: np.floor(steps + 1e-3)),
        ("Mul", "qint8", lambda steps: np.trunc(steps + 0.5)),
    ],
)
def test_a_kernel_that_does_not_round_to_the_nearest_is_biased(op, dtype, rounding, unshrunk):
    with pytest.raises(AssertionError, match="is biased"):
        assert_conforms(rounding_by(op, dtype, rounding), [op], effort=0.2)


def test_rounding_twice_as_tflite_does_is_no_bias():
    twice = rounding_by("Mul", "qint8", lambda steps: half_away(np.floor(2 * steps + 0.5) / 2))
    assert_conforms(twice, ["Mul"], effort=0.2)


def test_ties_may_all_go_one_way():
    def build(graph, x):
        half_a_step = graph.constant([1], "int8", Quantization(0.5))
        return graph.add(ops.Add(), x, half_a_step, quantization=Quantization(1))

    evens = np.arange(-120, 120, 2, dtype=np.int8)
    backend = rounding_by("Add", "qint8", lambda steps: np.floor(steps + 0.5))
    check_graph(backend, build, [evens], quantizations=[Quantization(1)])


def test_a_kernel_that_declares_two_steps_may_truncate():
    assert_conforms(rounding_by("Add", "qint8", np.floor, tolerance_steps=2), ["Add"], effort=0.1)


def loses_the_late_biases(node, inputs):
    x, weights, bias = inputs
    bias = bias if bias is None else np.where(np.arange(len(bias)) < 1024, bias, 0)
    return computed(node, [x, weights, bias])[0]


def has_a_short_line_buffer(node, inputs):
    x, *others = inputs
    return computed(node, [x[:, :, np.arange(x.shape[2]) % 256], *others])[0]


def sums_in_16_bits(node, inputs):
    sums = inputs[0].sum(node.attrs.axes, keepdims=True)
    return np.where(sums == sums.astype(np.int16), computed(node, inputs)[0], 0)


def starts_its_maximum_at_zero(node, inputs):
    (x,), axis = inputs, node.attrs.axis
    powers = np.exp(node.attrs.beta * (x - x.max(axis, keepdims=True, initial=0)))
    return powers / powers.sum(axis, keepdims=True)


def has_a_wrong_path_for_whole_tiles(node, inputs):
    (y,) = computed(node, inputs)
    return y * (y.size % 1024 != 0)


def skips_a_pruned_row_with_its_bias(node, inputs):
    return computed(node, inputs)[0] * inputs[1].any(axis=1)


def takes_the_variance_in_one_pass(node, inputs):
    x, scale, bias = inputs
    mean = x.mean(-1, keepdims=True)
    variance = np.maximum((x * x).mean(-1, keepdims=True) - mean * mean, 0)
    y = (x - mean) / np.sqrt(variance + node.attrs.epsilon)
    return y * (1 if scale is None else scale) + (0 if bias is None else bias)


@pytest.mark.parametrize(
    ("op", "dtype", "function"),
    [
        ("FullyConnected", "float32", loses_the_late_biases),
        ("DepthwiseConv2D", "float32", has_a_short_line_buffer),
        ("Mean", "qint8", sums_in_16_bits),
        ("Softmax", "float32", starts_its_maximum_at_zero),
        ("Relu", "float32", has_a_wrong_path_for_whole_tiles),
        ("FullyConnected", "float32", skips_a_pruned_row_with_its_bias),
        ("LayerNorm", "float32", takes_the_variance_in_one_pass),
    ],
)
def test_a_fault_of_real_sizes_or_values_is_caught(op, dtype, function, unshrunk):
    with pytest.raises(AssertionError, match="fails the check of values"):
        assert_conforms(backend_of(op, dtype, function), [op], effort=0.5)


def reuses_a_buffer_after_16_nodes(nodes, position, values):
    if position >= 16:
        name = nodes[position - 16].outputs[0].name
        if any(x.name == name for x in nodes[position].inputs):
            values[name] = np.zeros_like(values[name])


def takes_any_twin_for_a_common_subexpression(nodes, position, values):
    node = nodes[position]
    twins = (x for x in nodes[:position] if (x.op, x.inputs) == (node.op, node.inputs))
    return next((values[twin.outputs[0].name] for twin in twins), None)


def truncates_when_fused(nodes, position, values):
    if position == 1:
        return rounded(nodes[1], arguments(nodes[1], values), np.floor)
    return None


@pytest.mark.parametrize(
    ("claims", "dtype", "compute", "nodes"),
    [
        (["Add", "Tanh"], "qint8", reuses_a_buffer_after_16_nodes, 17),
        (["LeakyRelu"], "float32", takes_any_twin_for_a_common_subexpression, 2),
        (["Tanh"], "qint8", truncates_when_fused, 2),
    ],
)
def test_a_compilers_fault_is_caught_and_cut_down(claims, dtype, compute, nodes, unshrunk):
    with open_harness(mutant_compiler(claims, compute, [dtype]), threads=1) as harness:
        (failure,) = conform(harness, ["graphs"], effort=0.25).failures
    assert failure.check == "partition"
    assert nodes <= failure.test.count("graph.add(") <= 2 * nodes


def test_the_shortest_failing_run_is_found_wherever_it_lies():
    for start in range(20):
        for end in range(start + 1, 21):
            run = shortest_failing(
                range(20), lambda x, a=start, b=end: x[0] <= a and x[-1] >= b - 1
            )
            assert run == range(start, end)
