"""Recurrent layers against cpu."""

import numpy as np
import pytest

import opdock
from opdock import ops
from opdock.testing import load_graph
from opdock_neon import _native
from support.arrays import noise
from support.native import run_kernel
from support.neon_graphs import check_against_cpu

pytest.importorskip("opdock_cpu")

TIMES, BATCH, DEPTH, SIZE = 4, 3, 5, 19
INPUTS = [noise(TIMES, BATCH, DEPTH), *noise(2, BATCH, SIZE)]
RELU, LINEAR = ops.Nonlinearity("relu"), ops.Nonlinearity("affine")


def weights(g, gates):
    return [g.constant(noise(gates * SIZE, depth) / 3) for depth in (DEPTH, SIZE)]


def lstm(attrs, *optional):
    def build(g, x, hidden, cell):
        rest = [None if values is None else g.constant(values) for values in optional]
        return g.add_multiple(attrs, x, *weights(g, 4), hidden, cell, *rest)

    return build


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    "attrs",
    [ops.Lstm(), ops.Lstm(reverse=True, cell_clip=0.5), ops.Lstm(candidate=RELU, squash=LINEAR)],
)
def test_lstm(attrs, threads):
    assert "lstm" in check_against_cpu(lstm(attrs, noise(4 * SIZE)), INPUTS, threads)


@pytest.mark.parametrize("biased", [False, True])
@pytest.mark.parametrize("attrs", [ops.Gru(), ops.Gru(reverse=True, reset_after=True)])
def test_gru(attrs, biased):
    def build(g, x, hidden):
        bias, recurrent_bias = map(g.constant, noise(2, 3 * SIZE)) if biased else (None, None)
        return g.add_multiple(attrs, x, *weights(g, 3), hidden, bias, None, recurrent_bias)

    assert "gru" in check_against_cpu(build, INPUTS[:2], threads=2)


@pytest.mark.parametrize(
    "nonlinearity",
    [RELU, *(ops.Nonlinearity(name, -0.5, 2) for name in ("tanh", "clip", "elu", "leaky_relu"))],
)
def test_rnn(nonlinearity):
    def build(g, x, hidden):
        return g.add_multiple(ops.Rnn(nonlinearity=nonlinearity), x, *weights(g, 1), hidden)

    assert "rnn" in check_against_cpu(build, INPUTS[:2])


def with_lengths(kind, gates, reverse=False):
    def build(g, x, hidden, cell, lengths):
        states = (hidden, cell) if kind is ops.Lstm else (hidden,)
        return g.add_multiple(kind(reverse=reverse), x, *weights(g, gates), *states, None, lengths)

    return build


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("kind", "gates"), [(ops.Rnn, 1), (ops.Gru, 3), (ops.Lstm, 4)])
def test_past_its_length_a_sequence_keeps_its_state(kind, gates, reverse):
    for lengths in np.int32([4, 0, 2]), np.int64([1, 3, 3]):
        x = INPUTS[0].copy()
        x[np.arange(TIMES)[:, None] >= lengths] = np.nan
        check_against_cpu(with_lengths(kind, gates, reverse), [x, *INPUTS[1:], lengths])


@pytest.mark.parametrize("length", [-1, TIMES + 1])
def test_a_length_out_of_range_is_an_input_error(length):
    inputs = [*INPUTS, np.array([1, length, 1])]
    with pytest.raises(opdock.InputError, match="sequence length"):
        load_graph(with_lengths(ops.Lstm, 4), inputs, ["neon"]).run(*inputs)


@pytest.mark.parametrize("cell_bits", [9, 11, 15, 17])
@pytest.mark.parametrize("attrs", [ops.Lstm(), ops.Lstm(reverse=True, cell_clip=0.2)])
def test_the_integer_lstm_is_exact(attrs, cell_bits):
    times, batch, random = 30, 20, np.random.default_rng(cell_bits)

    def build(g, x, hidden, cell, lengths):
        def quantized(operand, dtype, *parameters):
            return g.add(ops.Quantize(dtype, opdock.Quantization(*parameters)), operand)

        def matrix(depth):
            values = random.integers(-128, 128, (4 * SIZE, depth), np.int8)
            scales = random.uniform(0.001, 0.02, 4 * SIZE)
            return g.constant(values, quantization=opdock.Quantization(scales, 0, axis=0))

        random = np.random.default_rng(cell_bits)
        states = (
            quantized(hidden, np.int8, 1 / 140, -9),
            quantized(cell, np.int16, 2**-cell_bits, 0),
        )
        bias = g.constant(random.integers(-5000, 5000, 4 * SIZE, np.int32))
        x = quantized(x, np.int8, 0.03, 17)
        return g.add_multiple(attrs, x, matrix(DEPTH), matrix(SIZE), *states, bias, lengths)

    inputs = noise(times, batch, DEPTH), *noise(2, batch, SIZE), random.integers(20, 31, batch)
    model = load_graph(build, inputs, ["neon", "cpu"])
    assert [step.backend for step in model.plan.steps if step.op == "Lstm"] == ["neon"]
    expected = load_graph(build, inputs, ["cpu"]).run(*inputs)
    for name, actual in model.run(*inputs).items():
        np.testing.assert_array_equal(actual, expected[name])


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lstm(ops.Lstm(gate=ops.Nonlinearity("softsign"))), "gate is softsign"),
        (lstm(ops.Lstm(coupled="input")), "coupled"),
        (lstm(ops.Lstm(), None, None, noise(4 * SIZE)), "peepholes"),
    ],
)
def test_other_forms_are_left_to_the_next_backend(build, reason):
    with pytest.raises(opdock.OpdockError, match=reason):
        load_graph(build, INPUTS, ["neon"])


@pytest.mark.parametrize("times", [0, TIMES])
def test_the_kernels_stay_inside_their_operands(float_isa, times):
    def packed(gates):
        return _native.ConvWeights(noise(gates * SIZE, 1, 1, SIZE))

    tanh = _native.UnaryFunction(_native.UnaryOp.tanh, 0, 0)
    sequence, states = (times, BATCH, _native.RecurrentLayer(SIZE, False, False)), INPUTS[1:]
    for kernel, gates, count in (
        (_native.rnn(*sequence, packed(1), tanh), 1, 1),
        (_native.lstm(*sequence, packed(4), tanh, tanh, tanh, np.inf), 4, 2),
        (_native.gru(*sequence, packed(2), packed(1), [0] * SIZE, tanh, tanh, False), 3, 1),
    ):
        inputs = [noise(times, BATCH, gates * SIZE), *states[:count]]
        history = run_kernel(kernel, inputs, (times + count, BATCH, SIZE))
        assert np.isfinite(history).all()
        assert times or np.array_equal(history, states[:count])
    with pytest.raises(ValueError, match="do not fit"):
        _native.lstm(*sequence, packed(3), tanh, tanh, tanh, np.inf)
