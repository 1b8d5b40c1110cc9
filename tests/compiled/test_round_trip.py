"""A compiled file gives what its model does."""

import gc
import importlib.util
import pickle
import random
import subprocess
import sys
import weakref

import numpy as np
import pytest

import opdock
from opdock import ops
from support import onnx_seeds, small_models
from support.arrays import noise
from support.onnx_oracle import model, oracle
from support.plans import counted_plans
from support.tflite_writer import ModelWriter, Out


def assert_same_results(path, content, *runs, **options):
    with opdock.load(path, **options) as loaded, opdock.load(content, **options) as source:
        assert (loaded.inputs, loaded.outputs) == (source.inputs, source.outputs)
        for arrays in runs:
            np.testing.assert_equal(loaded.run(*arrays), source.run(*arrays))


def onnx_file(text, **constants):
    return model(text, **constants).SerializeToString()


@pytest.mark.parametrize(
    ("name", "runs"),
    [
        ("vision", [[noise(1, 2, 6, 6)]]),
        ("quantized", [[noise(1, 2, 4, 4)]]),
        ("encoder", [[np.array([[1, 4, 0], [2, 2, 3]])], [np.array([[3]])]]),
        ("indexing", [[noise(4, 2, 3)]]),
        ("control", [[noise(2, 1, 2), np.array(flag)] for flag in (True, False)]),
    ],
)
def test_the_results_are_the_model_s(compiled, name, runs):
    content = onnx_seeds.MODELS[name]()
    assert_same_results(compiled(content), content, *runs)


def test_nodes_keep_their_names_and_indices(compiled):
    content = small_models.convolution()
    plans = [opdock.load(x).plan.steps for x in (content, compiled(content))]
    source, stored = ([(x.op, x.name, x.index, x.backend) for x in plan] for plan in plans)
    assert stored == source


def test_a_tuned_placement_of_the_model_fits_its_compiled_file(compiled):
    content = small_models.convolution()
    fingerprint = opdock.load(content)._loaded.source.fingerprint()
    config = {"model": fingerprint, "placement": {"nodes": {"0": "cpu", "features": "cpu"}}}
    steps = opdock.load(compiled(content, config=config), config=config).plan.steps
    assert [(step.index, step.backend) for step in steps] == [(0, "cpu"), (1, "cpu")]


def test_state_is_kept(compiled):
    content, x = small_models.accumulator(), noise(2)
    assert_same_results(compiled(content), content, [x], [x], [x])


def test_signatures_are_kept(compiled):
    loaded = opdock.load(compiled(small_models.two_signatures()))
    assert loaded.signatures == ("add", "square")
    assert loaded.signature("square").run([1.0, 2.0, 3.0])["y"].tolist() == [1, 4, 9]
    assert loaded.signature("add").run({"a": [[1, 2]] * 3, "b": [[3, 4]] * 3})["sum"][
        2
    ].tolist() == [4, 6]


def test_strings_are_kept(compiled):
    content = small_models.vocabulary()
    assert_same_results(compiled(content), content, [[["elm", "yew"], ["öak", "ash"]]])


def test_a_compiled_file_compiles_and_pickles(compiled, tmp_path):
    content, x = small_models.convolution(), noise(1, 8, 6, 3)
    opdock.compile(compiled(content), tmp_path / "again")
    again = pickle.loads(pickle.dumps(opdock.load(tmp_path / "again")))
    np.testing.assert_equal(again.run(x), opdock.load(content).run(x))


def test_open_sizes_stay_open(compiled):
    text = """(float[n,m] x) => (float[?] y) {
        shape = Shape(x)  count = ReduceProd<keepdims = 0>(shape)
        steps = Range(zero, count, one)  ramp = Cast<to = 1>(steps)
        flat = Reshape(x, any)  y = Add(flat, ramp)
    }"""
    content = onnx_file(text, zero=0, one=1, any=[-1])
    loaded = opdock.load(compiled(content))
    with counted_plans() as counts:
        for x in noise(3, 5), noise(1, 1), noise(40, 2):
            np.testing.assert_equal(loaded.run(x)["y"], x.ravel() + np.arange(x.size, dtype="f"))
    assert counts.lowerings == 1


def test_a_name_that_stands_for_any_size_ties_no_axes_together(compiled):
    content = onnx_file("(float[any,3,any,any] x) => (float[?,?,?,?] y) { y = Neg(x) }")
    assert_same_results(compiled(content), content, [noise(1, 3, 4, 6)], [noise(2, 3, 2, 2)])


def test_sizes_that_depend_on_values(compiled):
    content = onnx_file("(float[n] x) => (int64[1,?] y) { r = Relu(x)  y = NonZero(r) }")
    assert_same_results(compiled(content), content, [noise(9)], [-np.ones(3, "f")], [noise(1)])


def test_both_sides_of_a_caller_s_switch_are_found(compiled):
    text = """(float[n] x, bool first) => (float[?] y) {
        y = If(first) <then_branch = a () => (float[?] p) { p = Concat<axis = 0>(x, x) },
                       else_branch = b () => (float[?] q) { q = Neg(x) }>
    }"""
    content = onnx_file(text)
    runs = ([noise(3), np.array(flag)] for flag in (True, False, True))
    assert_same_results(compiled(content), content, *runs)


def test_a_loop_that_grows(compiled):
    text = """(float[n] x, int64 turns) => (float[?] y, float[?] sums) {
        y, sums = Loop(turns, "", x) <body = turn (int64 i, bool go, float[?] v) =>
            (bool on, float[?] next, float s) {
            on = Identity(go)  next = Concat<axis = 0>(v, x)  s = ReduceSum<keepdims = 0>(next)
        }>
    }"""
    content = onnx_file(text)
    runs = ([noise(size), np.array(turns)] for size, turns in [(2, 3), (5, 1), (1, 7)])
    assert_same_results(compiled(content), content, *runs)


SEVEN_IS_SPECIAL = """(float[n] x) => (float[n] y) {
    shape = Shape(x)  is_seven = Equal(shape, seven)
    y = If(is_seven) <then_branch = a () => (float[n] p) { p = Abs(x) },
                      else_branch = b () => (float[n] q) { q = Neg(x) }>
}"""


def test_a_shape_outside_the_guards_names_the_condition_and_the_remedy(compiled):
    content = onnx_file(SEVEN_IS_SPECIAL, seven=[7])
    loaded = opdock.load(compiled(content))
    with pytest.raises(opdock.ModelError, match=r"only for inputs where .*\bn\b.*--shape x=7\b"):
        loaded.run(noise(7))
    np.testing.assert_equal(loaded.run(noise(6))["y"], -noise(6))
    path = compiled(content, examples=[{"x": (7,)}])
    assert_same_results(path, content, [noise(7)], [noise(6)], [noise(7)])


def test_a_dropped_model_is_freed_at_once_whichever_graph_has_served(compiled):
    path = compiled(onnx_file(SEVEN_IS_SPECIAL, seven=[7]), examples=[{"x": (7,)}, {"x": (6,)}])
    gc.disable()
    try:
        loaded = opdock.load(path)
        loaded.run(noise(6)), loaded.run(noise(7))
        compiler = weakref.ref(loaded._loaded.compiler)
        del loaded
        assert compiler() is None
    finally:
        gc.enable()


def test_values_that_decide_an_attribute_come_from_the_examples(compiled):
    content = onnx_file(
        "(float[2,3] x, int64[1] axes) => (float[?,?] y) { y = ReduceSum(x, axes) }"
    )
    with pytest.raises(opdock.ModelError, match=r"axes\[0\] == 1.*such inputs"):
        opdock.load(compiled(content)).run(noise(2, 3), [0])
    path = compiled(content, examples=[{"axes": np.array([axis])} for axis in (0, 1)])
    assert_same_results(path, content, [noise(2, 3), [0]], [noise(2, 3), [1]])


def test_only_outputs_can_be_asked_for(compiled):
    loaded, x = opdock.load(compiled(small_models.convolution())), noise(1, 8, 6, 3)
    np.testing.assert_equal(loaded.run(x, outputs=["features"]), loaded.run(x))
    with pytest.raises(opdock.InputError, match="unknown tensor 'conv'"):
        loaded.run(x, outputs=["conv"])


def test_a_custom_operator_keeps_its_options(compiled):
    backend = opdock.Backend("own")
    backend.custom_op("Shift")(lambda inputs, options: inputs[0].result())

    @backend.kernel("Shift")
    def shift(node, inputs, outputs):
        assert isinstance(node.attrs, ops.Custom)
        outputs[0][...] = (
            inputs[0] + sum(node.attrs.options["by"]) + len(node.attrs.options["word"])
        )

    content = onnx_file(
        '(float[2] x) => (float[2] y) { y = local.Shift<by = [1, 2], word = "abc">(x) }'
    )
    path = compiled(content, backends=[backend, "cpu"])
    assert opdock.load(path, [backend]).run([0.0, 1.0])["y"].tolist() == [6, 7]
    with pytest.raises(opdock.UnsupportedError, match="Shift"):
        opdock.load(path, "cpu")


@pytest.mark.parametrize(
    ("example", "problem"),
    [({"z": (1,)}, "unknown input 'z'"), ({"x": (1, 2)}, "must be float32"), ({"x": (-1,)}, "not")],
)
def test_a_wrong_example_leaves_no_file(tmp_path, example, problem):
    with pytest.raises(opdock.InputError, match=problem):
        opdock.compile(onnx_file(SEVEN_IS_SPECIAL, seven=[7]), tmp_path / "m", examples=[example])
    assert not list(tmp_path.iterdir())


def test_loading_imports_no_reader(compiled):
    path = compiled(onnx_seeds.vision().SerializeToString())
    code = "import sys, opdock; opdock.load(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    readers = ("onnx", "google", "flatbuffers", "opdock.formats.onnx", "opdock.formats.tflite")
    assert [name for name in modules if name.startswith(readers)] == []
    assert "opdock.compiler.rewrites.order" not in modules


def test_a_plain_network_imports_no_pass_that_it_does_not_need(compiled):
    model = ModelWriter()
    path = compiled(model.finish(model.op("NEG", [model.input((1, 4, 4, 2))], Out())))
    code = """if True:
        import sys, numpy, opdock
        opdock.load(sys.argv[1], ["cpu"]).run(numpy.ones((1, 4, 4, 2), "float32"))
        print(*sys.modules)
    """
    modules = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    passes = ["fold", "permute", "sections", "select", "stretches", "waits"]
    unneeded = {*(f"compiler.{name}" for name in passes), "formats.tensor_values", "ops.control"}
    assert unneeded.isdisjoint(name.removeprefix("opdock.") for name in modules)
    assert all(importlib.util.find_spec(f"opdock.{name}") for name in unneeded)


@pytest.mark.parametrize("seed", [159, 510])
def test_a_file_of_nested_loops_serves_the_examples_that_it_was_compiled_for(compiled, seed):
    programs = pytest.importorskip("support.control_programs")
    content = programs.random_program(random.Random(seed)).SerializeToString()
    examples = [{"x": noise(n, 3), "k": np.array(k)} for n, k in [(3, 1), (1, 4), (4, 0)]]
    model, source = opdock.load(compiled(content, examples=examples)), opdock.load(content)
    for example in examples:
        np.testing.assert_equal(model.run(example), source.run(example))


def test_a_model_that_fails_on_the_default_input_compiles(compiled):
    text = """(float[n] x) => (float[] y) {
        total = ReduceSum(x) count = Cast<to = 7>(total) less = Sub(count, two)
        y = Tile(x, less)
    }"""
    content = onnx_file(text, two=[2])
    assert_same_results(compiled(content), content, [np.float32([2, 3])])


@pytest.mark.parametrize("is_compiled_again", [False, True])
def test_a_guessed_shape_is_the_default_but_no_load_plans_for_it(compiled, is_compiled_again):
    path = compiled(onnx_file("(float[n] x) => (float[] y) { y = Reshape(x, to) }", to=[-1, 16]))
    path = compiled(path.read_bytes()) if is_compiled_again else path
    with counted_plans() as counts:
        loaded = opdock.load(path)
    assert counts.lowerings == 0
    assert [step.op for step in loaded.plan.steps] == ["Reshape"]


def test_a_cubic_resize_serves_the_size_that_changes_nothing(compiled):
    text = """(float[1, 1, h, w] x) => (float[] y) {
        shape = Shape(x) y = Resize<mode = "cubic">(table, "", "", shape)
    }"""
    table = noise(1, 1, 5, 5)
    table[0, 0, 2, 2] = np.inf
    loaded = opdock.load(compiled(onnx_file(text, table=table)))
    np.testing.assert_equal(loaded.run(noise(1, 1, 5, 5))["y"], table)


def test_the_graph_whose_loop_has_a_body_for_each_turn_serves_an_input(compiled):
    """Only from the turn 2 on does the Squeeze drop no axis."""
    text = """(float[n] x) => (float[] y) {
        turns = Size(x)
        y = Loop(turns, yes, zero) <body = step (int64 i, bool go, float before)
            => (bool on, float after) {
            on = Identity(go) half = Div(i, two) count = Add(half, one) ones = Expand(zero, count)
            flat = Squeeze(ones) shape = Shape(flat) rank = Size(shape) step = Cast<to = 1>(rank)
            after = Add(before, step)
        }>
    }"""
    content = onnx_file(text, yes=True, zero=0.0, one=[1], two=2)
    path = compiled(content, examples=[{"x": (2,)}, {"x": (5,)}])
    assert_same_results(path, content, [noise(2)], [noise(5)])


DETECTOR = """(float[20, 4] boxes, float[20] x) => (int64[] y) {{
    scores = Sub(x, least_score)
    is_likely = Greater(scores, zero)
    likely_boxes = Compress<axis = 0>(boxes, is_likely)
    likely_scores = Compress(scores, is_likely)
    is_wide = Less(likely_scores, nine)
    kept_boxes = Compress<axis = 0>(likely_boxes, is_wide)
    kept_scores = Compress(likely_scores, is_wide)
    image = Unsqueeze(kept_boxes, first)
    classes = Unsqueeze(kept_scores, first_two)
    count = Size(kept_scores)
    {ending}
}}"""
SUPPRESS = "NonMaxSuppression(image, classes, ten, half)"
ENDINGS = {
    "no branch": f"y = {SUPPRESS}",
    "a branch on none": f"""is_empty = Equal(count, none)
        y = If(is_empty) <
            then_branch = empty () => (int64[] a) {{ a = Identity(first_two) }},
            else_branch = some () => (int64[] b) {{ b = {SUPPRESS} }}>""",
    "a branch on many": f"""is_many = Greater(count, ten)
        y = If(is_many) <
            then_branch = many () => (int64[] a) {{ best, a = TopK(kept_scores, three) }},
            else_branch = few () => (int64[] b) {{ b = {SUPPRESS} }}>""",
}


@pytest.mark.parametrize("least_score", [0.5, 2.0], ids=["ones are found", "ones are not"])
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_detector_serves_any_number_of_detections(compiled, ending, least_score):
    numbers = {"zero": 0.0, "half": 0.5, "nine": 9.0, "none": 0, "ten": 10, "three": [3]}
    text = DETECTOR.format(ending=ENDINGS[ending])
    content = onnx_file(text, least_score=least_score, first=[0], first_two=[0, 1], **numbers)
    scores = [np.where(np.arange(20) < found, 3 + noise(20) ** 2, 0) for found in (0, 1, 2, 10, 20)]
    runs = ([noise(20, 4), x.astype(np.float32)] for x in [*scores, np.full(20, 99)])
    assert_same_results(compiled(content), content, *runs)


def test_a_model_that_needs_some_detections_compiles_on_an_example_with_none(compiled):
    text = """(float[8] x) => (float y) {
        is_likely = Greater(x, two)
        likely = Compress(x, is_likely)
        y = Gather(likely, three)
    }"""
    content = onnx_file(text, two=2.0, three=3)
    assert_same_results(compiled(content), content, [np.arange(8, dtype=np.float32)])


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("coordinates", ["pytorch_half_pixel", "half_pixel", "align_corners"])
def test_a_loop_resizes_masks_to_boxes_of_one_pixel(compiled, mode, coordinates):
    proto = model(
        f"""(float[1, 1, 5, 6] mask, int64[4, 2] boxes) => (float[] y) {{
            y = Loop(four, "", nothing) <body = paste (int64 i, bool going, float[] before)
                    => (bool still, float[] after) {{
                still = Identity(going)
                box = Gather(boxes, i)
                sizes = Concat<axis = 0>(ones, box)
                resized = Resize<mode = "{mode}", coordinate_transformation_mode = "{coordinates}">
                    (mask, "", "", sizes)
                flat = Reshape(resized, any)
                after = Concat<axis = 0>(before, flat)
            }}>
        }}""",
        four=4,
        ones=[1, 1],
        any=[-1],
        nothing=np.zeros(0, np.float32),
    )
    mask, boxes = noise(1, 1, 5, 6), np.array([[1, 7], [3, 1], [1, 1], [8, 6]])
    example = {"boxes": np.full((4, 2), 3)}
    with opdock.load(compiled(proto.SerializeToString(), examples=[example])) as loaded:
        (expected,) = oracle(proto)(mask, boxes)
        np.testing.assert_allclose(loaded.run(mask, boxes)["y"], expected, atol=1e-5, strict=True)


def test_a_reshape_to_a_count_that_may_be_zero_needs_no_second_graph(compiled):
    text = """(float[8] x) => (float[] y) {
        is_low = Less(x, two)
        low = Compress(x, is_low)
        is_under = Greater(two, x)
        places = NonZero(is_under)
        count = Shape<start = 1>(places)
        y = Reshape(low, count)
    }"""
    content = onnx_file(text, two=2.0)
    with counted_plans() as plans:
        path = compiled(content)
    assert plans.lowerings == 2  # the model, and the file as it is checked
    assert_same_results(path, content, *([np.arange(8, dtype=np.float32) + n] for n in (0, 5, -9)))


def test_a_model_that_needs_a_long_signal_compiles_with_no_example(compiled):
    text = "(float[n, 1, t] x) => (float[] y) { y = Conv<strides = [500]>(x, filters) }"
    content = onnx_file(text, filters=noise(2, 1, 1000))
    path = compiled(content)
    assert_same_results(path, content, [noise(1, 1, 1000)], [noise(3, 1, 40000)])
    assert "Conv2D" in [step.op for step in opdock.load(path).plan.steps]
