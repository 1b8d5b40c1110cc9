"""A stored rule for `n#2` covers the node that 0.1.0 gave that name, or else the whole operator."""

import hashlib

import numpy as np
import pytest

import opdock
from support.onnx_oracle import FASTEST, load, model

FILTER = "Gather Mul Sum Reshape"
POSITIONS = "Reshape" + " Slice Reshape Add Mul Sub Mul" * 2
IN_ZEROS = "Clip Equal Select Equal Select Cast"
CORNER = "Add Gather Mul Reshape Mul"
TAPS = f"Floor Sub Sub Add {IN_ZEROS} {IN_ZEROS}"
BILINEAR = f"{POSITIONS} {TAPS} Mul Mul {TAPS} Reshape {f'{CORNER} ' * 4} Add Add Add Reshape"
ALIGNED = BILINEAR.replace("Add Mul Sub Mul", "Add Mul", 2)
SAMPLED = "float[1,3,5,7] x, float[1,4,4,2] grid"
CROP = 'mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize"'


@pytest.mark.parametrize(
    ("inputs", "call", "opset", "released"),
    [
        ("float[2,3,4] x", "Hardmax(x)", 11, "Reshape ArgMax Equal Cast Reshape"),
        (SAMPLED, "GridSample(x, grid)", 18, BILINEAR),
        (SAMPLED, "GridSample<align_corners = 1>(x, grid)", 18, ALIGNED),
        (
            "float[1,3,h,w] x, float[1,4,4,2] grid",
            "GridSample<align_corners = 1>(x, grid)",
            18,
            ALIGNED,
        ),
        ("float16[4] x", "Celu<alpha = 2.0>(x)", 28, "Cast Div Elu Mul"),
        ("float16[4] x", "Swish<alpha = 2.0>(x)", 24, "Cast Mul Sigmoid Mul"),
        (
            "float[2,4,3] x, float[2,1,3] new, int64[2] at",
            "TensorScatter(x, new, at)",
            24,
            "Reshape Add Tile ScatterElements",
        ),
        ("float[1,2,4,w] x", 'Resize<mode = "cubic">(x, , , sizes)', 18, FILTER),
        (
            "uint8[1,2,4,4] x",
            'Resize<mode = "linear">(x, , , sizes)',
            18,
            f"Cast {FILTER} Round Clip Cast",
        ),
        (
            "float[1,2,4,4] x, float[8] box",
            f"Resize<{CROP}>(x, box, , sizes)",
            18,
            "Resize Select Select Select Select",
        ),
    ],
)
def test_a_numbered_node_is_what_it_was(inputs, call, opset, released):
    text = f"({inputs}) => (float[] y) {{ [n] y = {call} }}"
    text = text.replace("float[] y", inputs.partition("[")[0] + "[] y")
    loaded = load(model(text, opset=opset, sizes=[1, 2, 4, 6]), "cpu")
    loaded.run(*(np.ones([size or 4 for size in x.shape], x.dtype) for x in loaded.inputs))
    earlier = {f"n#{at}" if at else "n": op for at, op in enumerate(released.split())}
    assert loaded.plan.steps
    for step in loaded.plan.steps:
        assert earlier.get(step.name, step.op) == step.op


@pytest.mark.parametrize(
    ("placement", "count"),
    [({"ops": {"Gather": "gatherer"}}, 4), ({"nodes": {"n#49": "gatherer"}}, 1)],
)
def test_a_rule_finds_the_parts_of_a_sampling(placement, count):
    gatherer = opdock.Backend("gatherer")
    gatherer.kernel("Gather")(lambda node, inputs, outputs: None)
    proto = model(f"({SAMPLED}) => (float[] y) {{ [n] y = GridSample(x, grid) }}")
    config = {"placement": placement}
    steps = opdock.load(proto.SerializeToString(), [*FASTEST, gatherer], config=config).plan.steps
    assert [step.op for step in steps if step.backend == "gatherer"] == ["Gather"] * count
    earlier = {f"n#{at}": op for at, op in enumerate(BILINEAR.split())}
    assert all(earlier.get(step.name, step.op) == step.op for step in steps)


@pytest.mark.parametrize(
    ("width", "outside", "last"),
    [(7, "zeros", 71), (7, "border", 63), (1, "zeros", 69), (1, "border", 61)],
)
def test_the_node_after_a_whole_sampling_keeps_its_released_number(width, outside, last):
    call = f'GridSample<padding_mode = "{outside}">(x, grid)'
    text = f"(float[1,3,5,{width}] x, float[1,4,4,2] grid) => (float[] y) {{ [n] y = {call} }}"
    assert load(model(text), "cpu").plan.steps[-1].name == f"n#{last}"


@pytest.mark.parametrize("sizes", ["n,2,8,8", "1,2,h,w"])
@pytest.mark.parametrize(
    ("kind", "scale", "op", "placement", "names"),
    [
        ('"linear", antialias = 1', 0.5, "Gather", {"nodes": {"n#4": "acme"}}, ["n#4"]),
        ('"cubic"', 0.5, "Gather", {"nodes": {"n#4": "acme"}}, ["n#4"]),
        ('"linear", antialias = 1', 0.5, "Sum", {"ops": {"Sum": "acme"}}, ["n#2", "n#6"]),
        ('"linear", antialias = 1', 2.0, "Resize", {"nodes": {"n": "acme"}}, ["n"]),
        ('"linear", antialias = 1', 2.0, "Resize", {"nodes": {"0": "acme"}}, ["n"]),
    ],
)
def test_a_rule_finds_the_nodes_of_an_open_resize(sizes, kind, scale, op, placement, names):
    acme = opdock.Backend("acme")
    acme.kernel(op)(lambda node, inputs, outputs: None)
    text = f"(float[{sizes}] x) => (float[] y) {{ [n] y = Resize<mode = {kind}>(x, , scales) }}"
    content = model(text, scales=[1, 1, scale, scale]).SerializeToString()
    loaded = opdock.load(content, ["cpu", acme], config={"placement": placement})
    loaded.run(np.ones((1, 2, 8, 8), np.float32))
    assert [step.name for step in loaded.plan.steps if step.backend == "acme"] == names


@pytest.mark.parametrize(
    ("sizes", "mode", "key", "taken", "expected"),
    [
        (
            "1,2,8,8",
            "cubic",
            "n",
            "Gather Mul Sum Reshape",
            2 * ["Gather", "Mul", "Sum", "Reshape"],
        ),
        ("1,2,4,8,8", "linear", "n#4", "Gather", ["Gather"]),
        ("1,2,4,8,8", "nearest", "n", "Gather", 3 * ["Gather"]),
    ],
)
def test_a_rule_finds_the_released_nodes_of_a_resize_by_axis(sizes, mode, key, taken, expected):
    acme = opdock.Backend("acme")
    acme.kernel(*taken.split())(lambda node, inputs, outputs: None)
    text = f'(float[{sizes}] x) => (float[] y) {{ [n] y = Resize<mode = "{mode}">(x, , scales) }}'
    content = model(text, scales=[1, 1] + [2.0] * (sizes.count(",") - 1)).SerializeToString()
    loaded = opdock.load(content, ["cpu", acme], config={"placement": {"nodes": {key: "acme"}}})
    assert [step.op for step in loaded.plan.steps if step.backend == "acme"] == expected


def test_a_rule_finds_an_open_resize_to_the_nearest_pixels():
    acme = opdock.Backend("acme")
    acme.kernel("Resize")(lambda node, inputs, outputs: None)
    text = "(float[1, 2, h, w] x) => (float[] y) { y = Resize(x, , , sizes) }"
    content = model(text, sizes=[1, 2, 4, 4]).SerializeToString()
    loaded = opdock.load(content, ["cpu", acme], config={"placement": {"ops": {"Resize": "acme"}}})
    loaded.run(np.ones((1, 2, 8, 8), np.float32))
    assert [step.op for step in loaded.plan.steps if step.backend == "acme"] == ["Resize"]


ATTENDING = "Attention(x, x, x)"


def with_rule(call, key, taken, *, is_tuned=False, by_op=None):
    """The operators that a backend with the `taken` ones gets, when a rule names it for `key`."""
    acme = opdock.Backend("acme")
    acme.kernel(*taken.split())(lambda node, inputs, outputs: None)
    text = f"(float[1,2,4,8] x) => (float[] y) {{ [n] y = {call} }}"
    ones = np.ones((4, 8), np.float32)
    content = model(text, opset=23, ones=ones, row=ones[0]).SerializeToString()
    config = {"placement": {"ops": by_op} if by_op else {"nodes": {key: "acme"}}}
    if is_tuned:
        config["model"] = hashlib.sha256(content).hexdigest()[:16]
    steps = opdock.load(content, ["cpu", acme], config=config).plan.steps
    return {step.op for step in steps if step.backend == "acme"}


@pytest.mark.parametrize(
    ("call", "key", "released", "kept"),
    [
        ("Hardmax(x)", "n", "ArgMax Cast Equal", "ArgMax"),
        ("RMSNormalization<axis = 2>(x, ones)", "0", "Add Div Mean Mul Sqrt", "Mean"),
    ],
)
def test_a_backend_with_the_released_nodes_keeps_its_share(call, key, released, kept):
    with pytest.warns(UserWarning, match="cannot be met"):
        assert kept in with_rule(call, key, released)


@pytest.mark.parametrize("call", [ATTENDING, "Hardmax(x)", "Softmax(x)"])
def test_a_rule_still_binds_a_backend_that_takes_none_of_the_work(call):
    with pytest.raises(opdock.ConfigError, match="cannot be met"):
        with_rule(call, "n", "Reshape Sin")


@pytest.mark.parametrize(("key", "is_tuned"), [("0", True), ("n#1", False)])
def test_a_tuned_rule_and_a_numbered_one_give_way(key, is_tuned):
    with pytest.warns(UserWarning, match="cannot be met"):
        assert not with_rule("Hardmax(x)", key, "Sin", is_tuned=is_tuned)


def test_a_rule_for_a_kind_of_operator_gives_way_on_its_integer_parts():
    acme = opdock.Backend("acme")
    acme.kernel("Add", dtypes=["float32"])(lambda node, inputs, outputs: None)
    ports = "(float[b, h, t, d] x, float[b, h, s, d] k) => (float[] y)"
    text = f"{ports} {{ y = Attention<is_causal = 1>(x, k, k) }}"
    content = model(text, opset=23).SerializeToString()
    loaded = opdock.load(content, ["cpu", acme], config={"placement": {"ops": {"Add": "acme"}}})
    with pytest.warns(UserWarning, match="no Add kernel for int64"):
        loaded.run(*(np.ones((1, 2, length, 8), np.float32) for length in (4, 6)))


def test_a_rule_for_a_defined_operator_holds_for_its_parts():
    rule = {"RmsNorm": "acme"}
    assert with_rule("RMSNormalization(x, row)", None, "Mean Mul", by_op=rule) == {"Mean", "Mul"}
    with pytest.raises(opdock.ConfigError, match="cannot be met"):
        with_rule("RMSNormalization(x, row)", None, "Sin", by_op=rule)


def test_a_refused_node_still_follows_the_rule_for_its_kind():
    acme, beta = opdock.Backend("acme"), opdock.Backend("beta")
    acme.kernel("ArgMax")(lambda node, inputs, outputs: None)
    beta.kernel("ScatterElements")(lambda node, inputs, outputs: None)
    content = model("(float[2, 8] x) => (float[] y) { [n] y = Hardmax(x) }").SerializeToString()
    placement = {"nodes": {"n": "acme"}, "ops": {"ScatterElements": "cpu"}}
    with pytest.warns(UserWarning, match="cannot be met"):
        steps = opdock.load(
            content, [beta, "cpu", acme], config={"placement": placement}
        ).plan.steps
    assert {step.backend for step in steps} == {"acme", "cpu"}


def test_a_rule_is_not_met_by_work_that_the_compiler_declines():
    acme = opdock.Backend("acme")
    acme.accept("Softmax")
    acme.partition(lambda partition, context: None)
    text = f"(float[1, 2, 4, 8] x) => (float[] y) {{ [n] y = {ATTENDING} }}"
    content = model(text, opset=23).SerializeToString()
    with pytest.raises(opdock.ConfigError, match=r"cannot be met.*; try cpu$"):
        opdock.load(content, ["cpu", acme], config={"placement": {"nodes": {"n": "acme"}}})


def test_a_backend_keeps_the_parts_of_attention_that_it_had():
    released = "Add BatchMatMul Mul Select Softmax Transpose"
    assert with_rule(ATTENDING, "0", released) >= {"BatchMatMul", "Softmax"}


def taken_under(text, key, opset):
    """The steps of the operator `n`, and those of them that a rule for `key` covers."""
    content = model(text, opset=opset).SerializeToString()
    loaded = opdock.load(content, ["cpu"], config={"placement": {"nodes": {key: "cpu"}}})
    loaded.run(*(np.ones(x.shape, x.dtype) for x in loaded.inputs))
    steps = [step for step in loaded.plan.steps if step.name.partition("#")[0] == "n"]
    return [step.name for step in steps], [step.name for step in steps if step.rule]


ROTATING = """(float[1,4,16] x, float[1,4,4] cos, float[1,4,4] sin) => (float[] y) {
    [n] y = RotaryEmbedding<num_heads = 2>(x, cos, sin)
}"""
IN_HEADS = """(float[1,4,16] x) => (float[] y) {
    [n] y = Attention<q_num_heads = 2, kv_num_heads = 2>(x, x, x)
}"""
NORMALIZING = """(float[2,3,4] x, float[3,4] w) => (float[] y) {
    [n] y = RMSNormalization<axis = 1>(x, w)
}"""
CROPPING = "(float[4,4] x, int64[2] to) => (float[] y) { [n] y = CenterCropPad(x, to) }"


@pytest.mark.parametrize("text", [ROTATING, IN_HEADS, NORMALIZING, CROPPING])
def test_a_released_number_covers_all_of_an_operator_that_became_other_nodes(text):
    names, covered = taken_under(text, "n#1", 23)
    assert "n#r1" in names
    assert covered == names


@pytest.mark.parametrize("text", [ROTATING, IN_HEADS, NORMALIZING, CROPPING])
def test_a_new_number_covers_one_node(text):
    names, covered = taken_under(text, "n#r1", 23)
    assert {name.partition("#part")[0] for name in covered} == {"n#r1"}
    assert len(covered) < len(names)


@pytest.mark.parametrize("batch", ["2", "b"])
def test_a_recurrent_layer_keeps_its_number_under_an_open_batch(batch):
    acme = opdock.Backend("acme")
    acme.kernel("Gru")(lambda node, inputs, outputs: None)
    text = f"(float[5,{batch},4] x) => (float[] y) {{ [n] y = GRU<hidden_size = 2>(x, w, r) }}"
    weights = {"w": np.ones((1, 6, 4), np.float32), "r": np.ones((1, 6, 2), np.float32)}
    config = {"placement": {"nodes": {"n#1": "acme"}}}
    loaded = opdock.load(model(text, **weights).SerializeToString(), ["cpu", acme], config=config)
    loaded.run(np.ones((5, 2, 4), np.float32))
    assert [(x.name, x.op) for x in loaded.plan.steps if x.backend == "acme"] == [("n#1", "Gru")]


def attending_under(rules):
    products, softmaxes = opdock.Backend("products"), opdock.Backend("softmaxes")
    products.kernel("BatchMatMul")(lambda node, inputs, outputs: None)
    softmaxes.kernel("Softmax")(lambda node, inputs, outputs: None)
    content, config = model(IN_HEADS, opset=23).SerializeToString(), {"placement": {"nodes": rules}}
    steps = opdock.load(content, ["cpu", products, softmaxes], config=config).plan.steps
    return {(step.backend, step.op) for step in steps if step.backend != "cpu"}


def test_several_released_numbers_share_their_operator():
    with pytest.warns(UserWarning, match="cannot be met"):
        placed = attending_under({"n#32": "products", "n#34": "softmaxes"})
    assert placed == {("products", "BatchMatMul"), ("softmaxes", "Softmax")}


@pytest.mark.parametrize("whole", ["n", "0"])
def test_a_released_number_that_loses_to_the_whole_operator_s_rule_is_reported(whole):
    with pytest.warns(UserWarning, match="n#34.*has no node of that number"):
        assert not attending_under({whole: "cpu", "n#34": "softmaxes"})
