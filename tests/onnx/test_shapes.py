"""Open dimensions."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest

import opdock
from opdock.runtime.dispatch import Dispatcher
from support.arrays import noise
from support.onnx_oracle import BACKENDS, assert_agrees, load, model, onnx, oracle, work
from support.plans import assert_one_graph_serves, counted_plans

NETWORK = """(float[n,16,h,w] x) => (float[n,?,64] y) {
    a = Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(x, filters)
    normal = BatchNormalization(a, ones, ones, ones, ones)
    flat = Reshape(normal, tokens)
    rows = Transpose<perm = [0, 2, 1]>(flat)
    product = MatMul(rows, dense)
    y = Mul(product, half)
}"""


def network():
    weights = {"filters": noise(32, 16, 3, 3) / 12, "dense": noise(32, 64) / 6}
    return model(NETWORK, ones=np.ones(32, np.float32), tokens=[0, 0, -1], half=0.5, **weights)


def test_a_size_is_open_as_a_name_as_nothing_or_as_minus_one():
    proto = model("(float[n,?,1,2] x) => (float[n,?,?,2] y) { y = Relu(x) }")
    proto.graph.input[0].type.tensor_type.shape.dim[2].dim_value = -1
    loaded = load(proto)
    assert loaded.inputs[0].shape == (None, None, None, 2)
    assert loaded.run(noise(3, 4, 5, 2))["y"].shape == (3, 4, 5, 2)


def test_before_any_run_the_plan_is_for_one_picture_that_halves_evenly():
    loaded = load(model("(float[n,3,h,w] x) => (float[n,3,h,w] y) { y = Relu(x) }"))
    assert loaded.plan.steps[-1].type == "float32[1, 3, 256, 256]"


def test_the_rank_may_be_open():
    loaded = load(model("(float[] x) => (float[] y) { y = Neg(x) }"))
    assert loaded.inputs[0].shape is None
    assert [loaded.run(noise(*shape))["y"].shape for shape in ((), (2, 3))] == [(), (2, 3)]


def test_sizes_follow_the_input():
    shapes = (1, 16, 4, 4), (3, 16, 5, 8), (1, 16, 4, 4)
    assert_agrees(network(), *([noise(*shape)] for shape in shapes))


def test_an_empty_batch_gives_an_empty_result():
    proto = model("(float[n,4] x) => (float[n,3] y) { y = MatMul(x, w) }", w=noise(4, 3))
    assert_agrees(proto, [noise(0, 4)])


def test_a_new_shape_reads_and_packs_no_weight_again(monkeypatch):
    prepared, backend = [], opdock.Backend("counting", layout="NHWC")

    @backend.kernel("Conv2D", "FullyConnected")
    class Counting(opdock.Kernel):
        def prepare(self, node, context):
            prepared.append(node.op)

        def run(self, inputs, outputs):
            outputs[0].fill(0)

    loaded = load(network(), [backend, "cpu"], cached_plans=1)
    monkeypatch.delattr(onnx.numpy_helper, "to_array")
    for size in range(4, 9):
        loaded.run(noise(1, 16, size, size))
        gc.collect()
    assert prepared == ["Conv2D", "FullyConnected"]


def test_the_cache_of_plans_is_bounded():
    configured, backend = weakref.WeakSet(), opdock.Backend("counting", layout="NHWC")

    @backend.kernel("Relu")
    class Counting(opdock.Kernel):
        def configure(self, node):
            configured.add(self)

        def run(self, inputs, outputs):
            outputs[0].fill(0)

    loaded = load(model("(float[n] x) => (float[n] y) { y = Relu(x) }"), [backend], cached_plans=3)
    for size in range(1, 20):
        loaded.run(noise(size))
    gc.collect()
    assert len(configured) == 3


@pytest.mark.parametrize("backends", BACKENDS, ids=",".join)
def test_a_batch_that_a_reshape_has_fixed_names_the_node(backends):
    proto = model(
        "(float[n,6] x) => (float[] y) { [fixed] y = Reshape(x, shape) }", shape=[1, 2, 3]
    )
    with pytest.raises(opdock.ModelError, match=r"'fixed' \(Reshape\): float32\[2, 6\] cannot"):
        load(proto, backends).run(noise(2, 6))


def test_a_computed_zero_copies_the_old_size_whatever_came_before():
    proto = model("(float[n,m] x, int64[2] shape) => (float[] y) { y = Reshape(x, shape) }")
    shapes = [((0, 6), (0, 6)), ((2, 6), (0, 6)), ((2, 6), (3, 4)), ((2, 6), (-1, 0))]
    runs = [[noise(*old), np.array(new)] for old, new in shapes]
    assert_agrees(proto, *runs)
    assert_agrees(proto, *reversed(runs))


def test_shapes_that_depend_on_values():
    text = """(float[2,2] x) => (int64[] places, float[] joined) {
        positive = Greater(x, zero)
        places = NonZero(positive)
        rows = Transpose(places)
        found = GatherND(x, rows)
        joined = Concat<axis = 0>(found, tail)
    }"""
    feeds = [-np.ones((2, 2), np.float32)], [noise(2, 2)], [np.ones((2, 2), np.float32)]
    assert_agrees(model(text, zero=0.0, tail=[7.0]), *feeds)


def test_an_axis_must_be_an_integer():
    with pytest.raises(opdock.ModelError, match="must be integers"):
        load(model("(float[3] x) => (float[3] y) { y = CumSum(x, axis) }", axis=0.0))


@pytest.mark.parametrize("backends", BACKENDS)
def test_a_constant_output_need_not_be_contiguous(backends):
    proto = model(
        "(float[3] x) => (float[3] y, float[3, 2] z) { y = Neg(x) z = Transpose(w) }", w=noise(2, 3)
    )
    loaded = load(proto, backends)
    for _ in range(2):
        np.testing.assert_array_equal(loaded.run(noise(3))["z"], noise(2, 3).T)


def test_a_new_length_is_not_planned_again():
    text = """(float[b, n, 8] x) => (float[b, n, n] y) {
        turned = Transpose<perm = [0, 2, 1]>(x)
        scores = MatMul(x, turned)
        y = Softmax(scores)
    }"""
    loaded = load(model(text))
    loaded.run(noise(1, 1, 8))
    with counted_plans() as counts:
        for shape in [(2, 2), (3, 17), (1, 8), (8, 1)]:
            assert loaded.run(noise(*shape, 8))["y"].shape == (*shape, shape[1])
    assert (counts.lowerings, counts.placements) == (0, 0)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("scale", [1 / 300, 1 / 3, 0.7, 1.1, 1.5, 3.0])
def test_a_resize_by_any_scale_is_planned_once(mode, scale):
    text = (
        f'(float[1, 2, n] x) => (float[1, 2, ?] y) {{ y = Resize<mode = "{mode}">(x, "", scales) }}'
    )
    waves = [np.sin(np.arange(2 * n, dtype="f4") / 50).reshape(1, 2, n) for n in (6000, 900, 1210)]
    with counted_plans() as counts:
        assert_agrees(model(text, scales=[1.0, 1.0, scale]), *zip(waves), atol=1e-4)
    assert counts.lowerings <= len(BACKENDS)


@pytest.mark.parametrize(
    "attributes",
    [
        'coordinate_transformation_mode = "half_pixel"',
        'coordinate_transformation_mode = "align_corners"',
        'coordinate_transformation_mode = "asymmetric", cubic_coeff_a = -0.5, exclude_outside = 1',
    ],
)
def test_a_cubic_resize_is_planned_once(attributes):
    """As a vision transformer fits its table of positions to the picture."""
    text = f"""(float[1, 2, h, w] x) => (float[1, 2, h, w] y) {{
        sizes = Shape(x)
        table = Resize<mode = "cubic", {attributes}>(learned, "", "", sizes)
        y = Add(x, table)
    }}"""
    pictures = [[noise(1, 2, *sizes)] for sizes in [(4, 9), (13, 2), (3, 3), (21, 17)]]
    with counted_plans() as counts:
        assert_agrees(model(text, learned=noise(1, 2, 6, 5, seed=3)), *pictures)
    assert counts.lowerings == len(BACKENDS)


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("outside", ["zeros", "border", "reflection"])
def test_sampling_by_a_grid_is_planned_once(outside, align_corners):
    text = f"""(float[1, 2, h, w] x, float[1, n, 3, 2] grid) => (float[1, 2, n, 3] y) {{
        y = GridSample<padding_mode = "{outside}", align_corners = {align_corners}>(x, grid)
    }}"""
    sizes = [(4, 9, 5), (13, 2, 2), (3, 3, 7)]
    with counted_plans() as counts:
        assert_agrees(model(text), *([noise(1, 2, h, w), noise(1, n, 3, 2)] for h, w, n in sizes))
    assert (counts.lowerings, counts.placements) == (len(BACKENDS), len(BACKENDS))


def test_a_size_is_picked_beside_the_largest_integer():
    """Exporters give that for "to the end". On the way, the formula leaves 64 bits."""
    text = """(float[n] x, float[m] like) => (float y, int64[1] end, int64[2] pair, int64[1] big) {
        length = Shape(like) is_short = Less(length, five) end = Where(is_short, length, highest)
        part = Slice(x, zero, end) y = ReduceSum<keepdims = 0>(part)
        pair = Concat<axis = 0>(length, lowest)
        excess = Sub(length, five) big = Mul(excess, unit)
    }"""
    proto = model(text, five=[5], zero=[0], highest=[2**63 - 1], lowest=[-(2**63)], unit=[2**61])
    expect = oracle(proto)
    for backends in BACKENDS:
        loaded = load(proto, backends)
        for length in 3, 7:
            arrays = np.arange(6, dtype=np.float32), noise(length)
            for got, want in zip(loaded.run(*arrays).values(), expect(*arrays), strict=True):
                np.testing.assert_array_equal(got, want)


def test_an_empty_quotient_divides_nothing_by_zero():
    text = """(int64[1] a, int64[1] b, float[n] like) => (int64[n] y) {
        shape = Shape(like) p = Expand(a, shape) q = Expand(b, shape) y = Div(p, q)
    }"""
    assert_agrees(model(text), [np.array([4]), np.array([0]), noise(0)])


def test_what_a_numbered_rule_covers_does_not_depend_on_earlier_shapes():
    """The operator becomes a node for each row, so with two rows it has none of that number."""
    pytest.importorskip("opdock_neon")
    text = """(float[n, 3] x) => (float[] y) {
        rows = SplitToSequence(x) y = ConcatFromSequence<axis = 1>(rows)
    }"""
    config = {"placement": {"nodes": {"y#4": "cpu"}}}
    loaded = opdock.load(model(text).SerializeToString(), "neon,cpu", config=config)
    for rows, ruled in (2, {"y", "y#1", "y#2"}), (6, {"y#4"}):
        loaded.run(noise(rows, 3))
        assert {step.name for step in loaded.plan.steps if step.backend == "cpu"} == ruled


def test_a_tensor_that_is_read_as_a_size_later_is_data_until_then():
    text = """(float[4] x) => (int64[1, 1] y, float[k] z) {
        best = ArgMax(x) flat = Squeeze(best) square = Unsqueeze(flat, both) y = Neg(square)
        z = Slice(x, zero, best)
    }"""
    peaks = np.eye(4, dtype=np.float32)
    assert_agrees(model(text, zero=[0], both=[0, 1]), [peaks[2]], [peaks[1]])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(("height", "order"), [(1, [0, 1, 2, 3]), (4, [0, 1, 3, 2])])
def test_one_plan_crops_every_box_of_every_image(mode, height, order):
    text = f"""(float[1, 3, h, w] x, float[2] start, float[2] end) => (float[] y) {{
        roi = Concat<axis = 0>(zeros, start, ones, end) turned = Transpose<perm = {order}>(x)
        y = Resize<
            mode = "{mode}",
            coordinate_transformation_mode = "tf_crop_and_resize",
            extrapolation_value = 7.0
        >(turned, roi, "", size)
    }}"""
    proto = model(text, zeros=[0.0, 0.0], ones=[1.0, 1.0], size=[1, 3, height, 5])
    boxes = [[0.1, 0.2], [0.8, 0.9]], [[0.9, -0.3], [0.2, 1.2]], [[0, 0], [1, 1]]
    first, *others = ([noise(1, 3, 9 + at, 8), *np.float32(box)] for at, box in enumerate(boxes))
    assert_agrees(proto, first, *others)
    assert_one_graph_serves(load(proto), first, *others)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize(
    ("target", "outside"), [("(x, , , sizes)", 0), ("(x, , , sizes)", 1), ("(x, , scales)", 1)]
)
def test_one_graph_antialiases_pictures_of_any_size(mode, target, outside):
    call = f'Resize<mode = "{mode}", antialias = 1, exclude_outside = {outside}>{target}'
    text = f"(float[1, 2, h, w] x) => (float[] y) {{ y = {call} }}"
    proto = model(text, sizes=[1, 2, 6, 8], scales=[1, 1, 0.375, 1.5])
    runs = [[noise(1, 2, *size)] for size in ((20, 31), (6, 8), (7, 3), (90, 9))]
    assert_agrees(proto, *runs)
    assert_one_graph_serves(load(proto), *runs)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("target", ["(x, , , sizes)", "(x, , scales)"])
def test_one_graph_resizes_volumes_of_any_size(mode, target):
    text = f'(float[n, 2, d, h, w] x) => (float[] y) {{ y = Resize<mode = "{mode}">{target} }}'
    proto = model(text, sizes=[2, 2, 4, 5, 7], scales=[1.0, 1, 2, 2, 2])
    runs = [[noise(2, 2, *size)] for size in ((3, 4, 6), (4, 3, 2), (9, 8, 11))]
    assert_agrees(proto, *runs)
    assert_one_graph_serves(load(proto), *runs)


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("window", ["strides = [2, 2]", "pads = [2, 1, 1, 1], dilations = [2, 1]"])
def test_one_graph_finds_a_pool_s_indices_at_any_size(window, order):
    text = f"""(float[1, 2, h, w] x) => (float[] y, int64[] at) {{
        y, at = MaxPool<kernel_shape = [3, 2], storage_order = {order}, {window}>(x)
    }}"""
    runs = [[noise(1, 2, *size).round()] for size in ((7, 6), (8, 9), (12, 5))]
    assert_agrees(model(text), *runs)
    assert_one_graph_serves(load(model(text)), *runs)


def test_an_operator_that_runs_by_its_function_body_leaves_sizes_open():
    text = "(float[n, m] x, int64[n] at) => (float[] y) { y = NegativeLogLikelihoodLoss(x, at) }"
    proto, runs = model(text), [[noise(n, n + 1), np.arange(n)] for n in (2, 4)]
    assert_agrees(proto, *runs)
    assert_one_graph_serves(load(proto), *runs)


def test_a_mask_that_picks_from_several_tensors_is_searched_once():
    text = """(float[n] x, float[n] z) => (float[] y) {
        mask = Less(x, z) a = Compress(x, mask) b = Compress(z, mask) y = Sub(a, b)
    }"""
    feeds = [[noise(n), noise(n, seed=1)] for n in (9, 30, 0, 4)]
    assert work(assert_agrees(model(text), *feeds))["NonZero"] == 1


def test_the_tensors_that_found_a_size_are_freed_before_the_first_run(monkeypatch):
    text = """(float[1000,1000] x) => (int64[] places, float[] y) {
        large = Neg(x)
        y = Abs(large)
        top = ReduceMax<keepdims = 1>(large)
        places = NonZero(top)
    }"""
    loaded, x, held = load(model(text)), noise(1000, 1000), []
    run = Dispatcher._run_first_fitting

    def watched(*arguments):
        held.append(tracemalloc.get_traced_memory()[0])
        return run(*arguments)

    monkeypatch.setattr(Dispatcher, "_run_first_fitting", watched)
    tracemalloc.start()
    try:
        np.testing.assert_array_equal(loaded.run(x)["y"], abs(x))
    finally:
        tracemalloc.stop()
    assert held[-1] < x.nbytes


@pytest.mark.parametrize("backends", BACKENDS)
@pytest.mark.parametrize(
    ("start", "stop", "step"),
    [(1, 2**63 - 1, 2**62), (-1, -(2**63), -(2**62)), (2**62, 2**63 - 1, 1)],
)
def test_a_slice_that_leaps_past_an_open_axis(backends, start, stop, step):
    text = "(float[n,64] x) => (float[?,64] y) { y = Slice(x, starts, stops, axes, steps) }"
    numbers = {"starts": start, "stops": stop, "axes": 0, "steps": step}
    loaded = load(model(text, **{name: np.int64([n]) for name, n in numbers.items()}), backends)
    for rows in 3, 1, 7:
        x = noise(rows, 64)
        np.testing.assert_array_equal(loaded.run(x)["y"], x[start:stop:step])


def test_an_antialiased_enlargement_is_the_plain_operator():
    text = """(float[1, 2, h, w] x) => (float[] y) {
        y = Resize<mode = "linear", antialias = 1>(x, , scales)
    }"""
    runs = [noise(1, 2, 5, 7)], [noise(1, 2, 9, 4)]
    loaded = assert_agrees(model(text, scales=[1, 1, 2.0, 1.5]), *runs)
    assert [step.op for step in loaded.plan.steps if step.op != "Permute"] == ["Resize"]


def test_a_long_signal_is_antialiased_in_memory_that_grows_with_its_length():
    text = """(float[1, 1, w] x) => (float[] y) {
        y = Resize<mode = "cubic", antialias = 1>(x, , , sizes)
    }"""
    loaded = load(model(text, sizes=[1, 1, 1000]), tensor_bytes=1 << 23)
    np.testing.assert_allclose(loaded.run(np.ones((1, 1, 48000), np.float32))["y"], 1, rtol=1e-5)
