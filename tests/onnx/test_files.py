"""Graphs as tools really write them, and those that must be refused."""

import numpy as np
import pytest

import opdock
from support.arrays import noise
from support.onnx_oracle import BACKENDS, assert_agrees, load, model, onnx

PLAIN = "(float[2,3] x) => (float[] y)"


def test_an_output_may_be_an_input_a_constant_or_listed_twice():
    text = "(float[2] x) => (float[2] x, float[1] c, float[2] y, float[2] y) { y = Add(x, x) }"
    x = noise(2)
    results = load(model(text, c=[5.0])).run(x)
    assert [y.tolist() for y in results.values()] == [x.tolist(), [5], *[(x + x).tolist()] * 2]
    assert not np.shares_memory(results["x"], x)


def test_weights_listed_among_the_inputs_are_not_fed():
    proto = model("(float[2] x, float[2] w) => (float[2] y) { y = Mul(x, w) }", w=[2.0, 3.0])
    assert [spec.name for spec in load(proto).inputs] == ["x"]


def test_nodes_out_of_order_and_outputs_without_a_type():
    proto = model("(float[2] x) => (float[2] y) { y = Neg(a) a = Abs(x) }")
    assert load(proto).run(np.float32([1, -2]))["y"].tolist() == [-1, -2]
    proto = model("(float[2] x) => (float[2] y) { y = Neg(x) }")
    proto.graph.output[0].ClearField("type")
    assert load(proto).outputs[0].dtype == np.float32


def test_a_constant_is_shared_by_nodes_that_fold_it_differently():
    text = """(float[1,2,3,3] x) => (float[] y) {
        a = Conv(x, w) b = Mul(a, two) c = Conv(b, w) d = Add(c, two) y = ConvTranspose(d, w)
    }"""
    assert_agrees(model(text, w=noise(2, 2, 1, 1), two=2.0))


def test_a_sparse_constant():
    proto = model("(float[2,2] x) => (float[2,2] y) { y = Mul(x, w) }")
    values = onnx.numpy_helper.from_array(np.float32([5, 7]), "w")
    indices = onnx.numpy_helper.from_array(np.array([[0, 1], [1, 0]]))
    proto.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [2, 2]))
    assert load(proto).run(np.ones((2, 2), np.float32))["y"].tolist() == [[0, 5], [7, 0]]


@pytest.mark.parametrize(
    ("nodes", "opset", "named"),
    [
        ("a = Optional(x) y = TfIdf(a)", 18, "Optional.*TfIdf"),
        ("y = local.Mystery(x)", 18, "Mystery.*'local'"),
        ("y = Gelu(x)", 18, "Gelu.*opset 18"),
        ("y = Relu(x)", 99, "opset 99"),
        ("y = LeakyRelu<alpa = 0.1>(x)", 18, "'alpa'; did you mean 'alpha'"),
        ('y = Resize<mode = "lanczos">(x)', 18, "mode='lanczos'"),
        ("a = Cast<to = 16>(x) y = Cast<to = 1>(a)", 18, "bfloat16"),
        ("y = Dropout(x, half, yes)", 18, "training_mode"),
    ],
)
def test_what_is_unsupported_is_named(nodes, opset, named):
    with pytest.raises(opdock.UnsupportedError, match=f"(?s)^the model's bytes: .*{named}"):
        load(model(f"{PLAIN} {{ {nodes} }}", opset, half=0.5, yes=True))


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("a = Add(x, y) y = Neg(a)", "cycle"),
        ("y = Neg(x) y = Abs(x)", "'y' is written twice"),
        ("y = Add(x, nothing)", "'nothing' is read, and nothing writes it"),
        ("y = Add(x)", r"node 0 'y' \(Add\): it cannot have 1 input"),
        ("y = Add(x, three)", "differ in type"),
        ("y = Softmax<axis = 2>(x)", "axis 2 is out of range"),
        ("y = Softmax<axis = 1.0>(x)", "'axis' must be of type INT"),
        ("y = ReduceSum<keepdims = 2>(x)", "'keepdims' must be 0 or 1"),
        ('y = com.microsoft.QuickGelu<alpha = "1">(x)', "'alpha' has the wrong type"),
        ("y = Transpose<perm = [0, 0]>(x)", "not an order of the axes"),
        ("y = Slice(x, zero, three, zero, zero)", "a step is zero"),
        ("y = Gather(x, three)", r"\(Gather\).*out of range"),
        ("y = Shape(x)", "declared float32 and is int64"),
    ],
)
def test_an_unsound_graph_is_refused_with_the_cause(nodes, cause):
    with pytest.raises(opdock.OpdockError, match=cause):
        load(model(f"{PLAIN} {{ {nodes} }}", three=[3], zero=[0])).run(noise(2, 3))


def test_a_file_that_is_cut_short_says_so(tmp_path):
    content = model(f"{PLAIN} {{ y = Mul(x, w) }}", w=noise(2, 3)).SerializeToString()
    for size in range(1, len(content) - 40, 7):
        (tmp_path / "cut.onnx").write_bytes(content[:size])
        with pytest.raises(opdock.ModelError, match=r"cut\.onnx: .*(cut short|which opset)"):
            opdock.load(tmp_path / "cut.onnx")


def test_onnx_runtime_s_own_format_is_named():
    with pytest.raises(opdock.ModelError, match="ONNX Runtime's own format"):
        opdock.load(b"\x14\0\0\0ORTM" + bytes(20))


def doubling_functions(depth):
    head = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
    bodies = [f"a = local.F{n + 1}(x) y = local.F{n + 1}(a)" for n in range(depth)] + ["y = Neg(x)"]
    functions = [f"{head} F{n} (x) => (y) {{ {body} }}" for n, body in enumerate(bodies)]
    return "y = local.F0(x) }" + " ".join(functions)[:-1]


@pytest.mark.parametrize(
    ("nodes", "limit"),
    [
        ("y = ConstantOfShape(huge)", "tensor_bytes"),
        ("y = Tile(x, huge)", "tensor_bytes"),
        ('y = Resize(x, "", "", huge)', "tensor_bytes"),
        ("y = Range(zero, far, one)", "tensor_bytes"),
        ("y = Reshape(x, deep)", "rank"),
        (doubling_functions(15), "nodes"),
        (doubling_functions(1).replace("Neg", "local.F0"), "nesting"),
    ],
    ids=lambda text: text[:20],
)
def test_a_limit_refuses_by_its_name(nodes, limit):
    sizes = {"huge": [2**20, 2**20], "deep": [1] * 20 + [6], "zero": 0.0, "one": 1.0, "far": 1e15}
    with pytest.raises(opdock.ModelError, match=rf"limits\.{limit}"):
        load(model(f"{PLAIN} {{ {nodes} }}", **sizes), nodes=500)


def test_widened_weights_count_towards_the_limit_at_their_new_size():
    weights = {f"w{n}": noise(16, 16, seed=n).astype(np.float16) for n in range(8)}
    layers = " ".join(f"x{n + 1} = MatMul(x{n}, w{n})" for n in range(8))
    proto = model(f"(float16[1, 16] x0) => (float16[1, 16] x8) {{ {layers} }}", **weights)
    with pytest.raises(opdock.ModelError, match="size of folded constants"):
        load(proto, tensor_bytes=8 * 16 * 16 * 3)


def results_on_each_backend(text, x, opset=18, **constants):
    proto = model(text, opset, **constants)
    return [load(proto, backends).run(np.float32(x))["y"].ravel().tolist() for backends in BACKENDS]


def test_an_average_counts_the_padding_and_not_what_overhangs_it():
    text = """(float[1,1,4,4] x) => (float[1,1,3,3] y) {
        y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1],
            ceil_mode = 1, count_include_pad = 1>(x)
    }"""
    for y in results_on_each_backend(text, np.arange(1, 17).reshape(1, 1, 4, 4)):
        assert (len(y), y[-1]) == (9, 4)


@pytest.mark.parametrize(
    ("pool", "expected"), [("AveragePool", [-2.5, -1.5, -1.75, -1]), ("MaxPool", [-1, 0, 0, 0])]
)
def test_a_pad_does_not_fold_into_a_pool(pool, expected):
    nodes = f"a = Pad(x, pads) y = {pool}<kernel_shape = [2, 2]>(a)"
    text, pads = f"(float[1,1,2,2] x) => (float[] y) {{ {nodes} }}", [0, 0, 0, 0, 0, 0, 1, 1]
    for y in results_on_each_backend(text, [[[[-1, -2], [-3, -4]]]], pads=pads):
        assert y == expected


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("asymmetric", [0, 6, 12, 12]),
        ("align_corners", [0, 4, 8, 12]),
        ("half_pixel", [0, 3, 9, 12]),
    ],
)
def test_where_a_resize_reads(mode, expected):
    text = f"""(float[1,1,1,2] x) => (float[] y) {{
        y = Resize<mode = "linear", coordinate_transformation_mode = "{mode}">(x, "", "", sizes)
    }}"""
    for y in results_on_each_backend(text, [[[[0, 12]]]], sizes=[1, 1, 1, 4]):
        assert y == pytest.approx(expected)


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [
        (9, "y = Upsample(x, scales)"),
        (9, "y = Slice<starts = [1, -2], ends = [9, 9], axes = [1, 3]>(x)"),
        (9, "y = Pad<pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 1.5>(x)"),
        (9, "y = Clip<min = -0.5>(x)"),
        (9, "y, places = TopK<k = 2>(x)"),
        (9, "y, mask = Dropout<ratio = 0.3>(x)"),
        (10, 'y = Resize<mode = "linear">(x, scales)'),
        (11, 'y = Resize<nearest_mode = "floor">(x, nothing, scales)'),
        (11, "y = Softmax(x)"),
        (11, "y, rest = Split<axis = 1, split = [1, 2]>(x)"),
        (12, "a = Unsqueeze<axes = [-1, 0]>(x) y = Squeeze<axes = [0]>(a)"),
        (12, "y = ReduceSum<axes = [0, -1], keepdims = 0>(x)"),
        (13, "y = Softmax(x)"),
        (17, "y = ReduceMean<axes = [2, 3]>(x)"),
    ],
)
def test_an_operator_in_the_form_of_an_older_opset(opset, nodes):
    text = f"(float[2,3,4,5] x) => (float[] y) {{ {nodes} }}"
    assert_agrees(model(text, opset, scales=[1.0, 1.0, 2.0, 1.5], nothing=np.float32([])))


def test_a_function_s_constants_count_for_each_call():
    calls = " ".join(f"t{n + 1} = local.Shift(t{n})" for n in range(9))
    text = f"""(float[100] t0) => (float[100] t9) {{ {calls} }}
    <domain: "local", opset_import: ["" : 18]> Shift (x) => (y) {{
        c = Constant<value_floats = {[0.5] * 100}>()
        y = Add(x, c)
    }}"""
    with pytest.raises(opdock.ModelError, match=r"limits\.unpacked_bytes"):
        load(model(text), unpacked_bytes=2000)
