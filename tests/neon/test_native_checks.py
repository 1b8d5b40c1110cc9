"""Python can call the native layer, so that layer refuses what would not be safe."""

import numpy as np
import pytest

import opdock
import opdock_neon
from opdock import ops
from opdock_neon import _native
from opdock_neon._native import BinaryOp, Geometry, PadMode, Reduction, Slide, UnaryOp
from opdock_neon.resize import sampling
from support.arrays import noise
from support.native import run_kernel

SHAPE = (1, 2, 3, 4)
HUGE = 2**62
POINTWISE = Geometry(SHAPE, SHAPE)


def program(
    kernel, formulas=(("number", 96, 0),), sizes=(), inputs=(0,), outputs=(1,), constants=()
):
    """One step from the first buffer to the second. Its every size is the first formula."""
    step = kernel, sizes, inputs, outputs, [0], 0, 0
    whole = _native.Program(formulas, [step], 2, constants, 1, _native.ChainingRules())
    return _native.SizedProgram(whole, [])


def negate(shape=SHAPE):
    return _native.unary(shape, UnaryOp.negate, 0, 0)


def conv(geometry=POINTWISE, channels=4, **epilogue):
    weights = _native.ConvWeights(noise(4, 1, 1, 4))
    return _native.conv(weights, geometry, _native.Epilogue(noise(channels), **epilogue))


def integer_weights():
    return _native.QuantizedConvWeights(np.ones((4, 1, 1, 4), np.int8), [0])


def requantization(channels=4):
    encoding = _native.Encoding(1, 0, False, 0, 255)
    return _native.Requantization(encoding, np.zeros(channels), np.ones(channels), encoding)


def integer_conv(geometry=POINTWISE, channels=4):
    return _native.quantized_conv(integer_weights(), geometry, requantization(channels))


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: negate((1, 0, 1, 1)), "at least 1"),
        (lambda: negate((HUGE, 4, 1, 1)), "too large"),
        (lambda: _native.ConvWeights(noise(4, 4)), "four axes"),
        (lambda: _native.ConvWeights(noise(4, 1, 1, 4), 3), "groups"),
        (lambda: _native.ConvWeights(noise(4, 1, 1, 4), 0), "groups"),
        (lambda: _native.DepthwiseWeights(noise(3, 1, 1, 1)), "too few"),
        (lambda: _native.WinogradWeights(noise(8, 2, 3, 8)), "3x3"),
        (lambda: _native.conv(None, POINTWISE, _native.Epilogue(noise(4))), "needs weights"),
        (lambda: conv(Geometry((1, 2, 3, 5), SHAPE)), "channels"),
        (lambda: conv(Geometry((2, 2, 3, 4), SHAPE)), "batch"),
        (lambda: conv(Geometry(SHAPE, SHAPE, Slide(3))), "window"),
        (lambda: conv(Geometry(SHAPE, SHAPE, Slide(stride=0))), "at least 1"),
        (lambda: conv(Geometry(SHAPE, SHAPE, Slide(stride=HUGE))), "too large"),
        (lambda: conv(Geometry(SHAPE, SHAPE, Slide(padding=-1))), "padding"),
        (lambda: conv(channels=3), "bias"),
        (lambda: conv(kind=_native.ActivationKind.prelu), "slopes"),
        (lambda: conv(residual_channels=5), "residual"),
        (lambda: _native.pool(Geometry(SHAPE, (1, 2, 3, 5)), True, 0, 1), "channels"),
        (lambda: _native.binary(BinaryOp.add, [2, 3], [2, 2], 1, 0, 1), "broadcast"),
        (lambda: _native.binary(BinaryOp.add, [2, 3], [2, 3], 4, 0, 1), "rows"),
        (lambda: _native.reduce(Reduction.sum, 1, -1, 1, False), "negative"),
        (lambda: _native.matmul(1, 1, 1, False, [2], [3]), "broadcast"),
        (lambda: _native.resize((1, 0, 1, 1), 2, 2, sampling(ops.Resize((2, 2)))), "at least 1"),
        (lambda: _native.Encoding(1, 128, True, 0, 1), "not a byte"),
        (lambda: _native.QuantizedConvWeights(np.ones(SHAPE, np.int16), [0]), "int8 or uint8"),
        (lambda: _native.QuantizedConvWeights(np.ones(SHAPE, np.int8), [128]), "not a byte"),
        (lambda: _native.QuantizedConvWeights(np.ones(SHAPE, np.int8), []), "no zero point"),
        (lambda: _native.QuantizedConvWeights(np.ones((0, 1, 1, 1), np.int8), [0]), "at least 1"),
        (lambda: _native.QuantizedConvWeights(np.ones(SHAPE, np.int8), [0], 2), "groups"),
        (
            lambda: _native.QuantizedDepthwiseWeights(np.ones(SHAPE, np.int8), [0]),
            "one input channel",
        ),
        (lambda: _native.SlidingWeights(np.ones((8, 3, 4, 1), np.int8), [0]), "cannot slide"),
        (lambda: _native.sliding_depthwise(None, POINTWISE, requantization()), "needs weights"),
        (lambda: integer_conv(Geometry((1, 2, 3, 5), SHAPE)), "fit the channels"),
        (lambda: integer_conv(Geometry(SHAPE, (1, 2, 3, 5))), "fit the channels"),
        (lambda: integer_conv(Geometry(SHAPE, SHAPE, Slide(3))), "window"),
        (lambda: integer_conv(channels=3), "bias"),
        (
            lambda: _native.dynamic_product(
                integer_weights(), Geometry(SHAPE, SHAPE), [1], [0], 0, 1
            ),
            "scales",
        ),
        (lambda: _native.look_up(SHAPE, bytes(255)), "256 bytes"),
        (lambda: _native.pad([2], [-1], [0], PadMode.constant, b"0"), "negative"),
        (lambda: _native.pad([0], [1], [0], PadMode.wrap, b"0"), "nothing to pad with"),
        (lambda: _native.pad([2], [1], [], PadMode.wrap, b"0"), "each axis"),
        (lambda: _native.transpose(4, [2, 3], [0, 0]), "permutation"),
        (lambda: _native.transpose(3, [2, 3], [1, 0]), "bytes"),
        (lambda: _native.strided_copy(1, 6, 1, [2, 3], [3, 1]), "outside"),
        (lambda: _native.strided_copy(1, 6, 1, [3], [-1]), "outside"),
        (lambda: _native.strided_copy(1, 6, 0, [5], [HUGE]), "outside"),
        (lambda: _native.concat(1, 1, []), "nothing"),
        (lambda: _native.depth_to_space(1, SHAPE, (1, 4, 6, 1), 2, 2, 1, 0), "outside"),
        (lambda: _native.gather(1, 1, [1], 1, 1, 2, True), "4 or 8"),
        (lambda: _native.gather_elements(4, [2, 3], [3, 3], 1, 4), "do not fit"),
        (
            lambda: _native.scatter(_native.ElementLoop("Neg", "int8"), 1, [1], 1, 1, 4, True),
            "combine",
        ),
        (lambda: _native.ElementLoop("And", "float32"), "no loop for And"),
        (lambda: _native.AxisLoop("Sum", "complex64"), "no loop for the type"),
        (lambda: _native.elementwise(_native.ElementLoop("Neg", "int8"), [2], [3]), "broadcast"),
        (lambda: _native.elementwise(_native.ElementLoop("Add", "int8"), [2], [2]), "each input"),
        (lambda: program(None), "no kernel"),
        (lambda: program(negate(), inputs=[]), "number of inputs"),
        (lambda: program(negate(), inputs=[-1]), "no such tensor"),
        (lambda: program(negate(), sizes=[0]), "number of sizes"),
        (lambda: program(negate(), formulas=[]), "no such size"),
        (lambda: program(negate(), formulas=[("add", 0, 0)]), "does not come before"),
        (lambda: program(negate(), formulas=[("symbol", 0, 0)]), "too few symbols"),
        (lambda: program(negate(), inputs=[2], constants=[noise(23)]), "too small"),
        (lambda: program(negate(), outputs=[2], constants=[noise(24)]), "writes a constant"),
        (lambda: negate().run([noise(24)], noise(24), window=((0, 3), (0, 1))), "window"),
    ],
)
def test_arguments_that_make_no_sense(make, reason):
    with pytest.raises(ValueError, match=reason):
        make()


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        (noise(23), "too small"),
        (noise(48)[::2], "gaps"),
        (np.empty(24, object), "Python objects"),
        (np.frombuffer(bytes(96), np.uint8), "read-only"),
        (np.empty(100, np.uint8)[1:], "aligned"),
        (bytearray(96), "NumPy array"),
    ],
)
def test_buffers_that_do_not_fit(output, reason):
    with pytest.raises((ValueError, TypeError), match=reason):
        program(negate()).bind(np.empty(0), [noise(24), output])
    with pytest.raises((ValueError, TypeError), match=reason):
        negate().run([noise(24)], output)


def test_a_bound_program_keeps_its_buffers_alive():
    output, buffers = noise(24), [np.ones(24, np.float32)]
    bound = program(negate()).bind(np.empty(0), [buffers.pop(), output])
    buffers += [np.zeros(24, np.float32) for _ in range(8)]
    bound.run()
    assert np.all(output == -1)


def test_moves_stay_inside_their_buffers_and_windows():
    x = np.arange(2 * 3 * 4 * 12, dtype=np.int16).reshape(2, 3, 4, 12)

    def check(kernel, inputs, expected):
        np.testing.assert_array_equal(run_kernel(kernel, inputs, expected.shape, x.dtype), expected)

    view = x.reshape(6, 48)[::-2, 5:]
    check(_native.strided_copy(2, x.size, 245, view.shape, [-96, 1]), [x], view)
    check(_native.concat(6, 4, [24, 6]), [x, x[..., :3]], np.concatenate([x, x[..., :3]], 3))
    indices = np.array([-1, 0, 2])
    check(_native.gather(1, 2, [3], 96, 3, 8, True), [x, indices], x[:, indices])
    spread = x.reshape(2, 3, 4, 2, 3, 2).swapaxes(2, 3).reshape(2, 6, 12, 2)[:, 1:, 4:-1]
    check(_native.depth_to_space(2, x.shape, spread.shape, 2, 3, 1, 4), [x], spread)


def test_the_environment_chooses_the_instruction_set(isa):
    assert opdock_neon.backend.initialize(opdock.BackendSettings(1)).describe() == isa


def test_an_instruction_set_that_cannot_run_is_an_error(monkeypatch):
    foreign = "neon" if "avx2" in _native.supported_isas() else "avx2"
    for name, reason in ("sse9", "no instruction set 'sse9'"), (foreign, f"lacks '{foreign}'"):
        monkeypatch.setenv("OPDOCK_NEON_ISA", name)
        with pytest.raises(
            opdock.ConfigError, match=f"OPDOCK_NEON_ISA: .*{reason}; choose from portable"
        ):
            opdock_neon.backend.initialize(opdock.BackendSettings(1))
