"""The ways in which files store things, and Circle's own types and operators."""

import io
import zipfile

import numpy as np
import pytest

import opdock
from support.tflite_oracle import (
    Draw,
    Values,
    assert_gives,
    assert_model_agrees,
    assert_runs_as,
    one_operator,
)
from support.tflite_writer import ModelWriter, Out, member, table

pytest.importorskip("opdock_cpu")

X = np.float32([1, -2, 3])


def model_of(op, *inputs):
    model = ModelWriter()
    return model.outputs(model.op(op, [model.input((3,)), *inputs]))


def test_an_old_file_has_only_the_first_opcode_field():
    model = model_of("NEG")
    model.root.operatorCodes[0].builtinCode = 0
    assert_runs_as(model.finish(), [[X]], [[-X]])


def test_an_opcode_above_127_is_in_the_second_field():
    assert_runs_as(model_of("SIGN").finish(), [[X]], [[[1, -1, 1]]])


def test_the_format_is_told_from_the_content(tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(model_of("NEG").finish(identifier=b"CIR0"))
    assert_runs_as(path, [[X]], [[-X]])


def test_a_file_may_end_in_a_zip_archive():
    stream = io.BytesIO(model_of("NEG").finish())
    with zipfile.ZipFile(stream, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    assert_runs_as(stream.getvalue(), [[X]], [[-X]])


def test_a_buffer_may_lie_outside_the_flatbuffer():
    model = model_of("ADD", X)
    model.root.buffers[1] = table("Buffer", offset=1001, size=X.nbytes)
    assert_runs_as(model.finish().ljust(1001) + X.tobytes(), [[X]], [[X + X]])


def test_a_bias_may_name_the_axis_of_its_weights():
    x = Values(np.int8([[[[2, 4]]]]), (1.0, 0))
    weights = Values(np.int8([[[[3, 3]]]]), ([1.0, 2.0], 0, 3)).constant
    bias = Values(np.int32([1, 1]), ([1.0, 2.0], 0, 3)).constant
    assert_gives([[[[7, 26]]]], "DEPTHWISE_CONV_2D", [x, weights, bias], exact=True)


def test_a_dead_channel_may_have_the_scale_zero():
    weights = Values(np.int8([[3], [0]]), ([1.0, 0.0], 0, 0)).constant
    assert_gives([[6, 0]], "FULLY_CONNECTED", [Values(np.int8([[2]]), (1.0, 0)), weights])


def test_a_name_that_is_not_utf8_still_loads():
    model = model_of("NEG")
    model.table.tensors[0].name = b"caf\xe9"
    assert opdock.load(model.finish()).inputs[0].name == "caf\ufffd"


def dense(size):
    return table("DimensionMetadata", denseSize=size)


def compressed(segments, indices, kind="Int32Vector"):
    number = member("SparseIndexVector", kind)
    return table(
        "DimensionMetadata",
        format=member("DimensionType", "SPARSE_CSR"),
        arraySegmentsType=number,
        arraySegments=table(kind, values=segments),
        arrayIndicesType=number,
        arrayIndices=table(kind, values=indices),
    )


def densified(count, order, blocks, *levels):
    model = ModelWriter()
    values = model.constant(np.arange(1, count + 1, dtype=np.float32), shape=(4, 4))
    values.table.sparsity = table(
        "SparsityParameters", traversalOrder=order, blockMap=blocks, dimMetadata=list(levels)
    )
    return model.finish(model.op("DENSIFY", [values]))


@pytest.mark.parametrize(
    "description",
    [
        (4, [0, 1], [], dense(4), compressed([0, 2, 2, 3, 4], [0, 3, 1, 2])),
        (
            3,
            [1, 0],
            [],
            compressed([0, 2], [1, 3]),
            compressed([0, 1, 3], [2, 0, 3], "Uint8Vector"),
        ),
        (12, [0, 1, 2, 3], [0, 1], dense(2), compressed([0, 2, 3], [0, 1, 1]), dense(2), dense(2)),
        (
            4,
            [0, 1, 2],
            [1],
            dense(4),
            compressed([0, 1, 1, 2, 2], [1, 0], "Uint16Vector"),
            dense(2),
        ),
    ],
)
def test_sparse_constants(description):
    assert_model_agrees(densified(*description), [])


@pytest.mark.parametrize(
    ("description", "problem"),
    [
        ((1, [0, 1], [], dense(4), compressed([0, 1, 1, 1, 1], [4])), "index is out of range"),
        ((1, [0, 1], [], dense(4), compressed([0, 1], [0])), "segments do not fit"),
        ((1, [0, 0], [], dense(4), dense(4)), "traversal order"),
        ((3, [0, 1], [], dense(4), dense(4)), "3 values for 16 indices"),
        ((16, [0, 1, 2], [1], dense(4), dense(1), dense(3)), "blocks of 3"),
    ],
)
def test_bad_sparse_metadata(description, problem):
    with pytest.raises(opdock.OpdockError, match=problem):
        opdock.load(densified(*description))


def nibbles(values):
    low, high = (np.asarray(values).reshape(-1, 2) & 15).astype(np.uint8).T
    return low | high << 4


def test_int4_weights():
    draw, model = Draw(), ModelWriter()
    x, codes = draw.values((2, 8), "qint8"), draw.values((4, 8), "int8", -7, 7).array
    weights = model.constant(nibbles(codes), ([0.1, 0.2, 0.1, 0.3], 0), shape=(4, 8), dtype="INT4")
    inputs = [model.input((2, 8), "int8", x.quantization), weights, None]
    y = model.op("FULLY_CONNECTED", inputs, draw.out("qint8", 20))
    assert_model_agrees(model.finish(y), [x.array])


HALF = np.float16([0.5]).tobytes()


@pytest.mark.parametrize(
    ("dtype", "stored", "quantization", "expected"),
    [
        ("UINT4", nibbles([0, 15, 8, 1]).tobytes(), (0.5, 8), [-4, 3.5, 0, -3.5]),
        ("BFLOAT16", b"\x80\x3f\x20\xc0", None, [1, -2.5]),
        ("GGML_Q8_0", HALF + bytes(range(32)), None, np.arange(32) / 2),
        ("GGML_Q4_0", HALF + bytes(range(16)), None, np.r_[-8:8, [-8] * 16] / 2),
        ("GGML_Q4_1", HALF * 2 + bytes(range(16)), None, np.r_[1:17, [1] * 16] / 2),
    ],
)
def test_packed_constants(dtype, stored, quantization, expected):
    model = ModelWriter()
    packed = np.frombuffer(stored, np.uint8)
    values = model.constant(packed, quantization, shape=(len(expected),), dtype=dtype)
    content = model.finish(model.op("DEQUANTIZE", [values], Out("float32")), identifier=b"CIR0")
    assert_runs_as(content, [[]], [[np.float32(expected)]])


@pytest.mark.parametrize(("identifier", "number"), [(b"TFL3", 2), (b"CIR0", 3)])
def test_blockwise_quantization_has_another_number_in_each_schema(identifier, number):
    model = ModelWriter()
    weights = model.constant(nibbles([1, 2, 3, -4]), shape=(1, 4), dtype="INT4")
    scales = model.constant(np.float16([[1, 10]]))
    blocks = table("BlockwiseQuantization", scales=scales.index, zeroPoints=-1, blockSize=2)
    weights.table.quantization = table("QuantizationParameters", detailsType=number, details=blocks)
    y = model.op("FULLY_CONNECTED", [model.input((1, 4)), weights])
    assert_runs_as(model.finish(y, identifier=identifier), [[np.ones((1, 4), "f")]], [[[[-7]]]])


def test_complex_weights_in_blocks_are_refused():
    model = ModelWriter()
    weights, scales = (
        model.constant(np.ones((1, 4), np.complex64)),
        model.constant(np.float16([1, 2])),
    )
    blocks = table("BlockwiseQuantization", scales=scales.index, zeroPoints=-1, blockSize=2)
    weights.table.quantization = table("QuantizationParameters", detailsType=2, details=blocks)
    content = model.finish(model.op("ADD", [model.input((1, 4)), weights]))
    with pytest.raises(opdock.ModelError, match="complex numbers cannot be quantized"):
        opdock.load(content)


def assert_circle_gives(expected, op, inputs, **options):
    content, fed = one_operator(op, inputs, identifier=b"CIR0", **options)
    assert_runs_as(content, [fed], [[expected.astype(np.float32)]])


@pytest.mark.parametrize(
    ("shape", "axes", "vector"), [((2, 4, 5, 3), (1, 2), (3,)), ((2, 3, 7), (2,), (3, 1))]
)
def test_instance_norm(shape, axes, vector):
    draw = Draw()
    x, gamma, beta = (draw.values(s).array for s in (shape, vector, vector))
    normal = (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 0.01)
    inputs = [Values(x), gamma.ravel(), beta.ravel()]
    options = {"epsilon": 0.01, "fusedActivationFunction": "RELU"}
    assert_circle_gives(np.maximum(normal * gamma + beta, 0), "INSTANCE_NORM", inputs, **options)


def test_an_instance_norm_without_an_epsilon_has_the_usual_one():
    x = np.float32([[[0.001, -0.001]]])
    inputs = [Values(x), np.float32([1]), np.float32([0])]
    assert_circle_gives(x / np.sqrt(1e-6 + 1e-5), "INSTANCE_NORM", inputs)


def test_an_old_circle_file_holds_its_own_opcodes_in_the_first_field():
    model = model_of("RMS_NORM", X)
    model.root.operatorCodes[0].builtinCode = 0
    expected = X / np.sqrt(np.mean(X * X) + 1e-6) * X
    assert_runs_as(model.finish(identifier=b"CIR0"), [[X]], [[expected]])


@pytest.mark.parametrize(("mode", "turned"), [(0, [-3, -4, 1, 2]), (1, [-2, 1, -4, 3])])
def test_rotary_embedding(mode, turned):
    x, angles = np.float32([[1, 2, 3, 4]]), np.float32([[0.1, 0.2, 0.3, 0.4]])
    expected = x * np.cos(angles) + turned * np.sin(angles)
    assert_circle_gives(expected, "ROPE", [Values(x), np.sin(angles), np.cos(angles)], mode=mode)


@pytest.mark.parametrize("whole", [False, True])
def test_gru(whole):
    draw = Draw()
    shapes = (1, 5, 3), (12, 4), (12,), (12, 3), (12,), (1, 4)
    x, *parameters = (draw.values(shape, low=-1, high=1).array for shape in shapes)
    recurrent, recurrent_bias, weights, bias, hidden = parameters
    states = []
    for step in x[0]:
        own = (weights @ step + bias).reshape(3, 4)
        recalled = (hidden @ recurrent.T + recurrent_bias).reshape(3, 4)
        update, reset = 1 / (1 + np.exp(-own[:2] - recalled[:2]))
        hidden = update * hidden + (1 - update) * np.tanh(own[2] + reset * recalled[2])
        states.append(hidden)
    expected = np.stack(states if whole else states[-1:], axis=1)
    assert_circle_gives(expected, "GRU", [Values(x), *parameters], returnSequences=whole)


def test_shuffled_weights():
    draw = Draw()
    x, weights = draw.values((2, 3)), draw.values((32, 3)).array
    shuffled = weights.reshape(2, 16, 3).swapaxes(1, 2).reshape(32, 3)
    options = {"weightsFormat": "SHUFFLED16x1FLOAT32"}
    assert_circle_gives(x.array @ weights.T, "FULLY_CONNECTED", [x, shuffled], **options)
