"""What operators mean at the edges of their ranges. Each answer is also LiteRT's."""

from importlib.util import find_spec

import numpy as np
import pytest

import opdock
from support.tflite_oracle import (
    BACKENDS,
    Draw,
    Values,
    assert_agrees,
    assert_close,
    litert,
    one_operator,
)
from support.tflite_writer import LIKE_INPUT, Out

pytest.importorskip("opdock_cpu")

NAN, INF = np.nan, np.inf


def assert_means(expected, op, inputs, out=LIKE_INPUT, **options):
    """The operator's last output is `expected`, here and on LiteRT if that is installed."""
    content, fed = one_operator(op, inputs, out, **options)
    results = [litert(content)(*fed)[-1]] if find_spec("ai_edge_litert") else []
    for backends in BACKENDS:
        results.append([*opdock.load(content, backends=backends).run(*fed).values()][-1])
    for result in results:
        assert_close(result, np.array(expected, result.dtype))


@pytest.mark.parametrize("source", ["float16", "float32", "float64", "complex64"])
@pytest.mark.parametrize("target", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"])
def test_a_cast_saturates(source, target):
    least, most = np.iinfo(target).min, np.iinfo(target).max
    with np.errstate(over="ignore"):
        x = np.array([-INF, -1e19, -300, -1.7, -0.5, 1.7, 300, float(most + 1), INF, NAN], source)
    expected = [least, least, max(least, -300), max(least, -1), 0, 1, min(most, 300), *[most] * 3]
    for values in Values(x), Values(x).constant:
        assert_means(expected, "CAST", [values], Out(target))


@pytest.mark.parametrize("quantization", [(0.5, 0), ([0.5, 0.5], 0, 0)])
def test_a_hybrid_uint8_embedding_is_signed(quantization):
    table = Values(np.uint8([[1, 255], [170, 54]]), quantization).constant
    inputs = [Values(np.int32([1, 0])), table]
    assert_means([[-43, 27], [0.5, -0.5]], "EMBEDDING_LOOKUP", inputs, Out("float32"))


@pytest.mark.parametrize(
    ("op", "inputs"),
    [
        ("GATHER", [np.float32([1, 2]), Values(np.int32([-1]))]),
        ("GATHER_ND", [np.float32([1, 2]), Values(np.int32([[-1]]))]),
        ("EMBEDDING_LOOKUP", [Values(np.int32([-1])), np.float32([[1], [2]])]),
        ("SCATTER_ND", [Values(np.int32([[-1]])), np.float32([1]), [2]]),
    ],
)
def test_a_negative_index_is_out_of_range(op, inputs):
    content, fed = one_operator(op, inputs, Out("float32"))
    with pytest.raises(RuntimeError, match=r"out of bounds|only_positive"):
        litert(content)(*fed)
    for backends in BACKENDS:
        with pytest.raises(opdock.InputError, match="out of range"):
            opdock.load(content, backends=backends).run(*fed)


@pytest.mark.parametrize(
    ("x", "counts", "expected"),
    [
        (np.uint8([255] * 3), [1, 8, 200], [127, 1, 1]),
        (np.int32([-8, 8, -8]), [-1, -40, 40], [-8, 8, -1]),
    ],
)
def test_a_shift_is_held_within_the_width(x, counts, expected):
    counts = Values(np.array(counts, x.dtype))
    for given in counts, counts.constant:
        assert_means(expected, "RIGHT_SHIFT", [Values(x), given])


@pytest.mark.parametrize(("axis", "count"), [(0, 2), (1, 3)])
def test_a_search_passes_over_nan_unless_it_starts_there(axis, count):
    """LiteRT passes over a leading NaN too, on axes other than the last."""
    rows = np.float32([[1, NAN, 3, 0], [2, 7, 7, NAN], [NAN, 1, 5, 5]])[:count]
    inputs = [Values(rows if axis else rows.T.copy()), [axis]]
    assert_means([2, 1, 0][:count], "ARG_MAX", inputs, Out("int32"), outputType=2)
    assert_means([3, 0, 0][:count], "ARG_MIN", inputs, Out("int32"), outputType=2)


def test_nan_is_the_last_of_the_top():
    x = Values(np.float32([1, NAN, -INF, 3]))
    assert_means([3, 0, 2, 1], "TOPK_V2", [x, np.int32(4)], [Out(), Out("int32")])


@pytest.mark.parametrize(
    ("begin", "distance", "stride", "expected"),
    [(-2, 2, 1, [3, 4]), (1, 3, 2, [1, 3]), (3, -2, -1, [3, 2]), (-9, 2, 1, [0, 1])],
)
def test_a_slice_whose_end_is_a_distance(begin, distance, stride, expected):
    inputs = [Values(np.arange(5, dtype="f")), [begin], [distance], [stride]]
    assert_means(expected, "STRIDED_SLICE", inputs, offset=True)


def test_a_fake_zero_point_that_lies_between_two_steps():
    x = Values(np.float32([-4, 4]))
    assert_means([-4 / 3, 2 / 3], "FAKE_QUANT", [x], min=-1.0, max=1.0, numBits=2)


def test_the_8_bit_logarithm_of_a_negative_value():
    x = Values(np.int8([-5, 0, 2]), (0.5, 0))
    assert_means([-128, -128, 0], "LOG", [x], Out("int8", (0.1, 0)))


def test_16_bit_values_with_8_bit_slopes():
    draw = Draw()
    slopes = draw.values((4,), "qint8", quantization=(0.01, 0)).constant
    assert_agrees("PRELU", [draw.values((3, 4), "qint16"), slopes])


@pytest.mark.parametrize(
    ("op", "dtype", "others", "expected"),
    [
        ("MAXIMUM", "int8", None, [9, 20]),
        ("MINIMUM", "uint8", None, [3, 7]),
        ("PAD", "int8", [[[1, 0]]], [4, 3, 20]),
        ("CONCATENATION", "int16", None, [3, 20, 9, 7]),
        ("ADD", "int32", None, [12, 27]),
        ("MUL", "int32", None, [27, 140]),
    ],
)
def test_kernels_that_work_on_stored_values(op, dtype, others, expected):
    a, b = Values(np.array([3, 20], dtype), (0.5, 0)), Values(np.array([9, 7], dtype), (2.0, 0))
    out = Out(dtype, (0.25, 4 if op == "PAD" else 0))
    assert_means(expected, op, [a, *(others or [b])], out)


@pytest.mark.parametrize("quantization", [None, (0.1, 0)])
def test_a_matrix_product_to_int32_sums_the_stored_values(quantization):
    inputs = [Values(np.int8([[1, 2]]), (0.5, 3)), Values(np.int8([[4], [5]]), (0.5, 1))]
    assert_means([[14]], "BATCH_MATMUL", inputs, Out("int32", quantization))
