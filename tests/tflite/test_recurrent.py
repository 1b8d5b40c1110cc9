"""Recurrent operators, against LiteRT's reference kernels, with state carried over several runs."""

import numpy as np
import pytest

import opdock
from support.tflite_oracle import (
    Draw,
    Values,
    assert_agrees,
    assert_runs_as,
    litert,
    one_operator,
    seeds,
)
from support.tflite_writer import Out

BATCH, TIME, DEPTH, CELLS = 2, 5, 6, 8
HYBRID_TOLERANCE = 0.05  # LiteRT rounds the inputs to 8 bits, and opdock does not


def matrix(draw, shape, *, hybrid=False):
    if hybrid:
        return Values(draw.values(shape, "int8", -127, 127).array, (0.004, 0)).constant
    return draw.values(shape, low=-0.5, high=0.5).constant


def state(shape, dtype="float32", quantization=None):
    return Values(np.zeros(shape, dtype), quantization).variable


def sequence(draw, time_major, depth=DEPTH, kind="float32"):
    return draw.values((TIME, BATCH, depth) if time_major else (BATCH, TIME, depth), kind, -2, 2)


class Variant:
    """Which of an LSTM's optional parts there are."""

    def __init__(self, draw):
        self.gates = range(draw.integer(0, 1), 4)
        self.peepholes, self.projection, self.norm = draw.flag(), draw.flag(), draw.flag()
        self.size = 5 if self.projection else CELLS

    def each(self, make, *, wanted=True, gates=range(4)):
        return [make(gate) if wanted and gate in self.gates else None for gate in gates]

    def float_layer(self, draw, depth=DEPTH, *, hybrid=False):
        def weights(*shape):
            return matrix(draw, shape, hybrid=hybrid)

        return [
            *self.each(lambda _: weights(CELLS, depth)),
            *self.each(lambda _: weights(CELLS, self.size)),
            *self.each(lambda _: weights(CELLS), wanted=self.peepholes, gates=(0, 1, 3)),
            *self.each(lambda _: matrix(draw, (CELLS,))),
            weights(self.size, CELLS) if self.projection else None,
            matrix(draw, (self.size,)) if self.projection and draw.flag() else None,
        ]

    def float_state(self):
        return [state((BATCH, self.size)), state((BATCH, CELLS))]


def clips(draw):
    return {"cellClip": draw.choice(0.0, 0.7), "projClip": draw.choice(0.0, 0.3)}


@pytest.mark.parametrize("op", ["UNIDIRECTIONAL_SEQUENCE_LSTM", "LSTM"])
@pytest.mark.parametrize("hybrid", [False, True])
@seeds(8)
def test_float_lstm(op, hybrid, seed):
    draw = Draw(seed)
    variant = Variant(draw)
    activation = "TANH" if hybrid else draw.choice("TANH", "TANH", "RELU6", "RELU_N1_TO_1")
    options = clips(draw) | {"fusedActivationFunction": activation}
    if op == "LSTM":
        x = draw.values((BATCH, DEPTH))
    else:
        options["timeMajor"] = draw.flag()
        x = sequence(draw, options["timeMajor"])
    norms = variant.each(lambda _: matrix(draw, (CELLS,)), wanted=variant.norm)
    inputs = [x, *variant.float_layer(draw, hybrid=hybrid), *variant.float_state()]
    inputs += norms if variant.norm or draw.flag() else []
    assert_agrees(op, inputs, runs=3, tolerance=HYBRID_TOLERANCE if hybrid else 1e-4, **options)


@pytest.mark.parametrize("op", ["UNIDIRECTIONAL_SEQUENCE_LSTM", "LSTM"])
@seeds(12)
def test_integer_lstm(op, seed):
    draw = Draw(seed)
    variant, options = Variant(draw), clips(draw) | {"fusedActivationFunction": "TANH"}
    if variant.peepholes:  # LiteRT takes their length from the output
        variant.size = CELLS
    if op == "LSTM":
        x = draw.values((BATCH, DEPTH), "qint8")
    else:
        options["timeMajor"] = draw.flag()
        x = sequence(draw, options["timeMajor"], kind="qint8")

    def weights(shape, dtype="int8"):
        most = np.iinfo(dtype).max
        scale = draw.rng.uniform(0.3, 0.8) / most
        return Values(draw.values(shape, dtype, -most, most).array, (scale, 0)).constant

    def bias(size):
        return Values(draw.values((size,), "int32", -3000, 3000).array, (1e-4, 0)).constant

    hidden = draw.quantization("qint8", 1)
    unprojected = draw.quantization("qint8", 1) if variant.projection else hidden
    inputs = [
        x,
        *variant.each(lambda _: weights((CELLS, DEPTH))),
        *variant.each(lambda _: weights((CELLS, variant.size))),
        *variant.each(
            lambda _: weights((CELLS,), "int16"), wanted=variant.peepholes, gates=(0, 1, 3)
        ),
        *variant.each(lambda _: bias(CELLS)),
        *(
            [weights((variant.size, CELLS)), bias(variant.size)]
            if variant.projection
            else [None] * 2
        ),
        state((BATCH, variant.size), "int8", hidden),
        state((BATCH, CELLS), "int16", (2.0 ** -draw.integer(10, 14), 0)),
        *variant.each(lambda _: weights((CELLS,), "int16"), wanted=variant.norm),
    ]
    carriers = [*(draw.out("qint16", 12) for _ in range(4)), Out("int8", unprojected)]
    assert_agrees(op, inputs, Out("int8", hidden), runs=3, intermediates=carriers, **options)


@pytest.mark.parametrize("cell_bits", [15, 18])
def test_an_integer_lstm_with_a_small_cell_follows_the_float_one(cell_bits):
    """Converters write cells of more than 15 bits of fraction, on which LiteRT skips the tanh."""
    draw, hidden = Draw(), (2**-11, 0)
    x = draw.values((BATCH, TIME, DEPTH), "qint8", quantization=(0.001, 0))
    weights = [draw.values((CELLS, n), "qint8", quantization=(0.003, 0)) for n in (DEPTH, CELLS)]

    def model(x, weights, bias, states, out, **options):
        matrices = [matrix.constant for matrix in weights for _ in range(4)]
        inputs = [x, *matrices, *[None] * 3, *[bias] * 4, None, None, *states]
        op = "UNIDIRECTIONAL_SEQUENCE_LSTM"
        return one_operator(op, inputs, out, fusedActivationFunction="TANH", **options)

    x_real, *reals = (Values(np.float32(v.array * v.scale)) for v in (x, *weights))
    states = [state((BATCH, CELLS))] * 2
    content, fed = model(x_real, reals, np.zeros(CELLS, np.float32), states, Out())
    expected = np.rint(litert(content)(*fed)[0] / hidden[0]).astype(np.int8)
    cell = (2.0**-cell_bits, 0)
    states = [state((BATCH, CELLS), "int8", hidden), state((BATCH, CELLS), "int16", cell)]
    out = Out("int8", hidden)
    content, fed = model(
        x, weights, np.zeros(CELLS, np.int32), states, out, intermediates=[out] * 5
    )
    assert np.abs(expected).max() > 20
    assert_runs_as(content, [fed], [[expected]])


def test_an_integer_lstm_whose_norm_has_a_huge_scale_saturates():
    draw, out = Draw(), Out("int8", (2**-7, 0))
    x = draw.values((BATCH, TIME, DEPTH), "qint8")
    weights = [draw.values((CELLS, n), "qint8", quantization=(0.003, 0)) for n in (DEPTH, CELLS)]
    bias = Values(np.zeros(CELLS, np.int32), (1e-4, 0)).constant
    states = [
        state((BATCH, CELLS), "int8", (2**-7, 0)),
        state((BATCH, CELLS), "int16", (2**-11, 0)),
    ]

    def result(scale):
        norms = [Values(np.ones(CELLS, np.int16), (scale, 0)).constant] * 4
        matrices = [matrix.constant for matrix in weights for _ in range(4)]
        content, fed = one_operator(
            "UNIDIRECTIONAL_SEQUENCE_LSTM",
            [x, *matrices, *[None] * 3, *[bias] * 4, None, None, *states, *norms],
            out,
            fusedActivationFunction="TANH",
            intermediates=[*[Out("int16", (2**-12, 0))] * 4, out],
        )
        return list(opdock.load(content).run(*fed).values())

    np.testing.assert_array_equal(result(1e30), result(1e9))


@seeds(8)
def test_bidirectional_lstm(seed):
    draw = Draw(seed)
    variant, time_major = Variant(draw), draw.flag()
    merged = time_major and draw.flag()  # otherwise LiteRT overruns its state
    layers = [*variant.float_layer(draw), *variant.float_layer(draw)]
    auxiliary = [None] * 9
    if seed % 3:
        auxiliary[0] = sequence(draw, time_major)
    if seed % 3 == 2:
        auxiliary[1:] = [
            w for _ in "fb" for w in variant.each(lambda _: matrix(draw, (CELLS, DEPTH)))
        ]
    inputs = [sequence(draw, time_major), *layers, *variant.float_state() * 2, *auxiliary]
    options = clips(draw) | {"timeMajor": time_major, "mergeOutputs": merged}
    options["fusedActivationFunction"] = "TANH"
    assert_agrees("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, [Out()] * (2 - merged), runs=2, **options)


def test_basic_lstm():
    draw = Draw()
    inputs = [
        draw.values((BATCH, DEPTH)),
        draw.values((BATCH, CELLS)),
        matrix(draw, (4 * CELLS, DEPTH + CELLS)),
        matrix(draw, (4 * CELLS,)),
        draw.values((BATCH, CELLS)),
    ]
    assert_agrees("LSTM", inputs, [Out()] * 4, kernelType="BASIC", fusedActivationFunction="TANH")


def rnn_layer(draw, *, hybrid=False):
    weights = [matrix(draw, (CELLS, depth), hybrid=hybrid) for depth in (DEPTH, CELLS)]
    return [*weights, matrix(draw, (CELLS,)), state((BATCH, CELLS))]


@pytest.mark.parametrize("activation", ["NONE", "RELU", "RELU6", "TANH"])
@pytest.mark.parametrize("hybrid", [False, True])
def test_rnn(activation, hybrid):
    draw = Draw()
    layer = rnn_layer(draw, hybrid=hybrid)
    options = {"fusedActivationFunction": activation, "runs": 3}
    options["tolerance"] = HYBRID_TOLERANCE if hybrid else 2e-5
    assert_agrees("RNN", [draw.values((BATCH, DEPTH)), *layer], **options)
    for time_major in (False, True):
        inputs = [sequence(draw, time_major), *layer]
        assert_agrees("UNIDIRECTIONAL_SEQUENCE_RNN", inputs, timeMajor=time_major, **options)


@seeds(6)
def test_bidirectional_rnn(seed):
    draw = Draw(seed)
    # LiteRT ignores an auxiliary input without weights unless time comes first.
    time_major, merged = draw.flag() or seed % 3 == 1, draw.flag()
    auxiliary = [sequence(draw, time_major) if seed % 3 else None]
    auxiliary += [matrix(draw, (CELLS, DEPTH)) if seed % 3 == 2 else None for _ in range(2)]
    inputs = [sequence(draw, time_major), *rnn_layer(draw), *rnn_layer(draw), *auxiliary]
    options = {"timeMajor": time_major, "mergeOutputs": merged, "fusedActivationFunction": "TANH"}
    assert_agrees("BIDIRECTIONAL_SEQUENCE_RNN", inputs, [Out()] * (2 - merged), runs=2, **options)


@pytest.mark.parametrize("rank", [1, 2])
@pytest.mark.parametrize("kind", ["float32", "hybrid", "qint8"])
def test_svdf(rank, kind):
    draw, memory, units = Draw(), 4, CELLS // rank
    features = matrix(draw, (CELLS, DEPTH), hybrid=kind != "float32")
    options = {"rank": rank, "fusedActivationFunction": "RELU", "runs": 6}
    if kind == "qint8":
        over_time = draw.values((CELLS, memory), "qint16", -0.1, 0.1).constant
        bias = Values(draw.values((units,), "int32", -9000, 9000).array, (1e-7, 0)).constant
        history = state((BATCH, CELLS * memory), "int16", (0.001, 0))
        inputs = [draw.values((BATCH, DEPTH), kind), features, over_time, bias, history]
        assert_agrees("SVDF", inputs, draw.out(kind, 0.5), **options)
    else:
        over_time = matrix(draw, (CELLS, memory), hybrid=kind == "hybrid")
        inputs = [draw.values((BATCH, DEPTH)), features, over_time, matrix(draw, (units,))]
        tolerance = HYBRID_TOLERANCE if kind == "hybrid" else 2e-5
        assert_agrees(
            "SVDF", [*inputs, state((BATCH, CELLS * memory))], tolerance=tolerance, **options
        )
