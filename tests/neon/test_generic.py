"""The kernels for any element type, against cpu and on each type's extreme values."""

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

INTEGERS = ["int8", "uint8", "int16", "int32", "int64"]
NUMBERS = [*INTEGERS, "float32", "float64"]
COMPARISONS = [ops.Equal, ops.NotEqual, ops.Less, ops.LessEqual, ops.Greater, ops.GreaterEqual]


def corners(dtype):
    """Ordinary values, and those at which arithmetic goes wrong."""
    if dtype == "bool":
        return np.array([False, True])
    if dtype in INTEGERS:
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = [least, least + 1, -7, -2, -1, 0, 1, 2, 3, 7, 8, 31, 32, 64, most - 1, most]
        return np.array([value for value in values if value >= least], dtype)
    sizes = [0, 0.5, 1, 2.5, 3, 127.9, 128, 255.5, 256, 2**31, 2**63, 1e30, np.inf]
    return np.array([*sizes, *np.negative(sizes), np.nan], dtype)


def numbers(dtype, *shape):
    return np.random.default_rng(shape).choice(corners(dtype), shape)


def on_neon(attrs, *inputs):
    return load_graph(lambda graph, *x: graph.add(attrs, *x), inputs, ["neon"])


def check(operators, *inputs):
    """Each result must be cpu's, element by element."""

    def build(graph, *operands):
        return tuple(graph.add(attrs, *operands) for attrs in operators)

    got, wanted = (load_graph(build, inputs, [id]).run(*inputs) for id in ("neon", "cpu"))
    for attrs, actual, expected in zip(operators, got.values(), wanted.values(), strict=True):
        assert actual.dtype == expected.dtype
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, rtol=2e-6, err_msg=str(attrs))
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=str(attrs))


def check_pairs(operators, dtype, second=lambda values: values):
    check(operators, corners(dtype)[:, None], second(corners(dtype)))


@pytest.mark.parametrize("dtype", ["bool", *NUMBERS])
def test_comparisons_and_extremes(dtype):
    check_pairs([kind() for kind in (*COMPARISONS, ops.Maximum, ops.Minimum)], dtype)


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS])
def test_logic(dtype):
    shifts = [ops.ShiftLeft(), ops.ShiftRight()] * (dtype != "bool")
    check_pairs([ops.And(), ops.Or(), ops.Xor(), *shifts], dtype)
    check([ops.Not()], corners(dtype))


@pytest.mark.parametrize("dtype", NUMBERS)
def test_arithmetic(dtype):
    clamped = ops.Add(ops.Activation(-1, 6))
    check_pairs([ops.Add(), ops.Sub(), ops.Mul(), ops.SquaredDifference(), clamped], dtype)
    divisions = [ops.Div(), ops.FloorDiv(), ops.Mod(), ops.Mod(truncated=True)]
    check_pairs(divisions, dtype, lambda b: b[b != 0] if dtype in INTEGERS else b)
    check_pairs([ops.Pow()], dtype, lambda b: b[b >= 0] if dtype in INTEGERS else b)
    clips = [ops.Relu(), ops.Clip(-2.5, 3), ops.Clip(1e30, 1e31), ops.Clip(5, 2)]
    check([ops.Abs(), ops.Neg(), ops.Sign(), *clips], corners(dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_inverse_and_hyperbolic_functions(dtype):
    kinds = [ops.Tan, ops.Asin, ops.Acos, ops.Atan, ops.Sinh, ops.Cosh, ops.Asinh, ops.Acosh]
    check([kind() for kind in (*kinds, ops.Atanh)], corners(dtype))
    check_pairs([ops.Atan2()], dtype)


@pytest.mark.filterwarnings("ignore:overflow")
def test_float16_arithmetic_rounds_each_result():
    check_pairs([ops.Add(), ops.Mul(), ops.Div(), ops.Mod(), ops.Less(), ops.Maximum()], "float16")
    x = noise(5, 33).astype(np.float16)
    check([ops.Sqrt(), ops.Relu(), ops.ArgMax(0), ops.ReduceMax((1,))], x)


@pytest.mark.parametrize("dtype", ["float64", "int32", "int64"])
def test_matrix_products(lanes, dtype):
    for depth, columns in (0, 3), (1, 1), (7, 5 * lanes + 3):
        draw = (
            numbers if dtype in INTEGERS else lambda _, *shape: noise(*shape).round().astype(dtype)
        )
        a, b = draw(dtype, 2, 1, 6, depth), draw(dtype, 1, 3, depth, columns)
        sizes = a.itemsize, 6, depth, columns, a.shape[:2], b.shape[:2]
        kernel = _native.plain_matmul(dtype == "float64", *sizes)
        np.testing.assert_array_equal(run_kernel(kernel, [a, b], (2, 3, 6, columns), dtype), a @ b)


@pytest.mark.parametrize(
    ("attrs", "b", "reason"),
    [(ops.Div(), 0, "divided by zero"), (ops.Mod(), 0, "by zero"), (ops.Pow(), -1, "negative")],
)
def test_what_integers_cannot_do_is_an_input_error(attrs, b, reason):
    inputs = np.array([4, 5]), np.array([1, b])
    with pytest.raises(opdock.InputError, match=reason):
        on_neon(attrs, *inputs).run(*inputs)


@pytest.mark.parametrize("source", ["bool", *NUMBERS])
def test_casts_between_all_types(float_isa, source):
    x = corners(source)
    for target in map(np.dtype, ["bool", *NUMBERS]):
        if x.dtype.kind == "f" and target.kind in "iu":
            least, most = np.iinfo(target).min, np.iinfo(target).max
            expected = [int(min(max(v, least), most)) if v == v else most for v in x.tolist()]
        else:
            expected = x.astype(target)
        np.testing.assert_array_equal(on_neon(ops.Cast(target), x).run(x)["output0"], expected)


@pytest.mark.parametrize("dtype", ["bool", "int16", "float32", "int64"])
@pytest.mark.parametrize(
    "shapes",
    [
        [(3, 700), (3, 700), (1, 1)],
        [(5, 1, 130), (1, 4, 1), (5, 4, 130)],
        [(300, 1), (1, 3), (1, 1)],
        [(), (), ()],
    ],
)
def test_broadcasting_stays_inside_buffers_and_windows(dtype, shapes):
    inputs = [numbers("bool", *shapes[0])]
    inputs += [numbers(dtype, *shape) for shape in shapes[1:]]
    expected = np.where(*inputs)
    loop = _native.ElementLoop.select(expected.itemsize)
    kernel = _native.elementwise(loop, expected.shape, sum(shapes, ()))
    np.testing.assert_array_equal(run_kernel(kernel, inputs, expected.shape, dtype), expected)


def test_quantized_values_are_compared_as_real_ones():
    def build(graph, x, y):
        a = graph.add(ops.Quantize(np.int8, opdock.Quantization(0.02, 5)), x)
        b = graph.add(ops.Quantize(np.int8, opdock.Quantization(0.05, -9)), y)
        return graph.add(ops.Less(), a, b), graph.add(ops.Cast(np.int32), a)

    check_against_cpu(build, [noise(4, 30), noise(30)])


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("axes", [(), (0,), (2,), (1, 2), (0, 2)])
def test_reductions(dtype, axes):
    kinds = [ops.Sum, ops.ReduceProd, ops.ReduceMax, ops.ReduceMin, ops.Mean]
    check([kind(axes) for kind in kinds], numbers(dtype, 3, 4, 150))


def test_any_and_all():
    x = np.array([[1, 1, 1], [0, 1, 0], [0, 0, 0]], bool)
    check([kind((axis,)) for kind in (ops.ReduceMax, ops.ReduceMin) for axis in (0, 1)], x)


@pytest.mark.parametrize(("op", "identity"), [("Sum", 0), ("ReduceProd", 1), ("ReduceMin", 127)])
@pytest.mark.parametrize("inner", [1, 5])
def test_a_reduction_of_nothing(op, identity, inner):
    kernel = _native.along_axis(_native.AxisLoop(op, "int8"), 2, 0, inner, False, False)
    assert np.all(run_kernel(kernel, [np.empty(0, np.int8)], (2, inner), np.int8) == identity)


@pytest.mark.parametrize("dtype", ["bool", "int32", "float32"])
@pytest.mark.parametrize("axis", [0, 1])
def test_searches(float_isa, dtype, axis):
    options = [(np.int64, False), (np.int32, True)]
    searches = [kind(axis, *option) for kind in (ops.ArgMax, ops.ArgMin) for option in options]
    check(searches, numbers(dtype, 9, 20))


@pytest.mark.parametrize("largest", [False, True])
@pytest.mark.parametrize("nan_is_least", [False, True])
def test_the_top_of_long_rows_with_ties_and_nan(largest, nan_is_least):
    x = (noise(3, 999) * 4).round()
    x[1, 700], x[2, :500] = np.nan, np.nan
    attrs = ops.TopK(k=6, axis=1, largest=largest, nan_is_least=nan_is_least)
    check_against_cpu(lambda graph, values: graph.add_multiple(attrs, values)[1], [x])


@pytest.mark.parametrize("dtype", ["int8", "int64", "float32"])
@pytest.mark.parametrize("axis", [0, 2])
@pytest.mark.parametrize("kind", [ops.CumSum, ops.CumProd])
def test_running_totals(kind, dtype, axis):
    totals = [kind(axis, exclusive, reverse) for exclusive in (0, 1) for reverse in (0, 1)]
    check(totals, numbers(dtype, 5, 3, 7))


@pytest.mark.parametrize("dtype", ["bool", "int64", "float32"])
def test_non_zero(dtype):
    for x in numbers(dtype, 3, 1, 20), np.zeros(4, dtype), np.ones((2, 2), dtype):
        check_against_cpu(lambda graph, x: graph.add_multiple(ops.NonZero(), x), [x])


def test_sums_of_32_bits_become_reals_and_bytes():
    def build(graph, x):
        sums = graph.add(ops.Bitcast(np.int32, opdock.Quantization(0.37, 0)), x)
        to_bytes = ops.Quantize(np.uint8, opdock.Quantization(0.2, 100))
        return graph.add(ops.Dequantize(), sums), graph.add(to_bytes, sums)

    check_against_cpu(build, [corners("int32")])


def indices(dtype, size, *shape):
    return np.random.default_rng(0).integers(-size, size, shape).astype(dtype)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_gathers(dtype):
    x = noise(3, 4, 5, 6)
    check([ops.Gather(1, 1), ops.Gather(2, 1), ops.Gather(3, 2)], x, indices(dtype, 4, 3, 4, 2))
    check([ops.GatherNd(batch) for batch in range(3)], x, indices(dtype, 3, 3, 4, 7, 2))
    check([ops.GatherElements(axis) for axis in range(4)], x, indices(dtype, 3, 2, 4, 3, 5))


@pytest.mark.parametrize("dtype", ["bool", "int32", "float32"])
def test_scatters_apply_repeated_indices_in_turn(dtype):
    x, combines = numbers(dtype, 3, 4, 5), ["replace", "add", "mul", "max", "min"]
    rows = indices("int64", 3, 2, 9, 2)
    check([ops.ScatterNd(combine) for combine in combines], x, rows, numbers(dtype, 2, 9, 5))
    check([ops.ScatterNd()], x, rows[:, :0], numbers(dtype, 2, 9, 5)[:, :0])
    scatters = [ops.ScatterElements(axis, combine) for axis in (0, 2) for combine in combines]
    check(scatters, x, indices("int32", 3, 3, 2, 4), numbers(dtype, 3, 2, 4))


@pytest.mark.parametrize(
    "kernel",
    [
        lambda count: _native.scatter(None, 4, [5], 1, count, 8, True),
        lambda count: _native.scatter_elements(None, 4, [5], [count], 0, 8),
    ],
)
def test_a_scatter_in_place_writes_all_its_updates_or_none(kernel):
    x, updates = np.zeros(5, np.float32), np.float32([1, 2])
    with pytest.raises(opdock.InputError, match="out of range"):
        kernel(2).run([x, np.array([0, 5]), updates], x)
    assert not x.any()
    kernel(2).run([x, np.array([-1, 1]), updates], x)
    assert x.tolist() == [0, 2, 0, 0, 1]
    nothing = [np.empty(0, np.int64), np.empty(0, np.float32)]
    np.testing.assert_array_equal(run_kernel(kernel(0), [x, *nothing], x.shape), x)


@pytest.mark.parametrize("attrs", [ops.GatherNd(), ops.GatherElements(0)], ids=str)
def test_an_index_out_of_range_is_an_input_error(attrs):
    inputs = noise(3, 4), np.array([[0, 4]])
    with pytest.raises(opdock.InputError, match="out of range"):
        on_neon(attrs, *inputs).run(*inputs)


def draws(distribution, seed, runs=2):
    model = on_neon(ops.Random((20001,), np.dtype(np.float32), distribution, seed))
    return np.stack([model.run()["output0"] for _ in range(runs)])


def test_random_draws_have_their_distribution():
    uniform, normal = draws("uniform", 1), draws("normal", 2)
    assert 0 <= uniform.min() < uniform.max() < 1
    np.testing.assert_allclose(np.quantile(uniform, [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.01)
    np.testing.assert_allclose(np.quantile(normal, [0.0228, 0.5, 0.8413]), [-2, 0, 1], atol=0.05)
    for a, b in normal, (normal[0, :-1], normal[0, 1:]), (uniform[0, :-1], uniform[0, 1:]):
        assert abs(np.corrcoef(a, b)[0, 1]) < 0.03


def test_only_a_seed_repeats_a_series():
    np.testing.assert_array_equal(draws("normal", 7), draws("normal", 7))
    assert not np.array_equal(draws("normal", 7, 1), draws("normal", 8, 1))
    assert not np.array_equal(draws("normal", None, 1), draws("normal", None, 1))


def stump(link=-2, feature=1, start=0):
    """One node, whose leaves are 10 and 20. NaN goes with what is not greater."""
    node = np.float32(0.5).tobytes() + np.int32([feature, -1, link, -1]).tobytes()
    leaves, starts = np.float32([10, 20]).tobytes(), np.int32([0, start]).tobytes()
    return _native.Forest32(np.int32([0, 0, -1]).tobytes(), node, leaves, starts, 1, 1)


@pytest.mark.parametrize("rows", [1, 7, 300])
def test_trees_stay_inside_buffers_and_windows(rows):
    x = np.resize(np.float32([0, 0.5, 0, 0.6, 9, np.nan]), (rows, 2))
    kernel = _native.trees32(stump(), _native.LeafCombination.add, rows, 2)
    expected = np.where(x[:, 1:] > 0.5, 50, 30)
    np.testing.assert_array_equal(run_kernel(kernel, [x], (rows, 1), "float32"), expected)


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        ({"link": 0}, "later node"),
        ({"link": -3}, "later node"),
        ({"start": 1}, "outside the columns"),
        ({"feature": -1}, "negative"),
        ({"feature": 2}, "lacks a feature"),
    ],
)
def test_trees_that_lead_outside_are_refused(fault, problem):
    with pytest.raises(ValueError, match=problem):
        _native.trees32(stump(**fault), _native.LeafCombination.add, 1, 2)


@pytest.mark.filterwarnings("ignore:overflow", "ignore:invalid")
def test_every_float16_and_every_tie_between_two(float_isa):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    singles = halves.astype(np.float32)
    ties = np.append((singles[:-1] + singles[1:]) / 2, np.float32([65520, 1e-30, 1e30]))
    near = np.stack([ties, np.nextafter(ties, np.float32(0)), np.nextafter(ties, 2 * ties)])
    for x, dtype in (halves, np.float32), (near, np.float16):
        model = load_graph(lambda g, x, to=dtype: g.add(ops.Cast(np.dtype(to)), x), [x], ["neon"])
        (y,) = model.run(x).values()
        np.testing.assert_array_equal(y, x.astype(dtype), strict=True)


@pytest.mark.parametrize(
    ("formula", "backend"), [(lambda n: n + 1, "neon"), (lambda n: n * n, "cpu")], ids=["+", "*"]
)
def test_sizes_that_might_not_fit_a_32_bit_processor_are_left(monkeypatch, formula, backend):
    monkeypatch.setattr("opdock_neon.generic.sizes._INDEX_BYTES", 4)
    spec = opdock.TensorSpec("x", (None,), np.dtype(np.float32))
    model = load_graph(lambda g, x: g.constant(formula(x.shape[0])), [spec], ["neon", "cpu"])
    assert list(model.run(noise(70_000)).values()) == [formula(70_000)]
    assert [step.backend for step in model.plan.steps] == [backend]
