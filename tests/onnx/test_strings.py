"""Strings and maps, against ONNX Runtime."""

import pickle

import numpy as np
import pytest

import opdock
from support.onnx_oracle import BACKENDS, load, ml_model, model, onnx, oracle

WORDS = np.array([["elm", "fir"], ["öak", ""], ["ash", "elm"]], object)
NUMBERS = np.int64([[2, 0], [7, 1]])
TREES = ["ash", "elm", "öak", "elm"]


def assert_agrees(proto, *values):
    wanted = oracle(proto)(*values)
    for backends in BACKENDS:
        results = load(proto, backends).run(*values).values()
        assert [y.tolist() for y in results] == [np.asarray(y).tolist() for y in wanted]


def with_ml(text):
    proto = model(text, opset=19)
    proto.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 3))
    return proto


@pytest.mark.parametrize(
    ("op", "version", "x", "attributes"),
    [
        ("LabelEncoder", 1, WORDS, {"classes_strings": TREES, "default_int64": 9}),
        ("LabelEncoder", 1, NUMBERS, {"classes_strings": TREES}),
        ("LabelEncoder", 2, WORDS, {"keys_strings": TREES, "values_floats": [1.0, 2.0, 3.0, 4.0]}),
        ("LabelEncoder", 2, WORDS, {"keys_strings": TREES, "values_strings": TREES[::-1]}),
        ("LabelEncoder", 2, NUMBERS, {"keys_int64s": [7], "values_strings": ["a"]}),
        ("CategoryMapper", 1, WORDS, {"cats_strings": TREES, "cats_int64s": [5, 6, 7, 8]}),
        (
            *("CategoryMapper", 1, NUMBERS),
            {"cats_strings": TREES, "cats_int64s": [1, 7, 7, 8], "default_string": "?"},
        ),
        ("OneHotEncoder", 1, WORDS, {"cats_strings": TREES[:3]}),
    ],
)
def test_an_encoder(op, version, x, attributes):
    assert_agrees(ml_model(op, x, version=version, **attributes), x)


def test_a_label_encoder_with_tensors():
    keys, values, default = (
        onnx.numpy_helper.from_array(np.array(x, object)) for x in (["elm"], ["Ulme"], ["?"])
    )
    tensors = {"keys_tensor": keys, "values_tensor": values, "default_tensor": default}
    assert_agrees(ml_model("LabelEncoder", WORDS, version=4, **tensors), WORDS)


def test_an_unknown_category_where_that_is_an_error():
    loaded = load(ml_model("OneHotEncoder", WORDS, version=1, cats_strings=["elm"], zeros=0))
    assert loaded.run([["elm", "elm"]])["y"].tolist() == [[[1], [1]]]
    with pytest.raises(opdock.OpdockError):
        loaded.run(WORDS)


def test_strings_that_the_file_does_not_mention_keep_their_text():
    proto = model(
        """(string[n, 2] x) => (string[?, 2] y, bool[n, 2] same, int64[2] size) {
            gap = Constant<value_string = "">()
            filler = Constant<value_strings = ["none", "nothing"]>()
            is_gap = Equal(x, gap)
            filled = Where(is_gap, filler, x)
            y = Concat<axis = 0>(filled, x)
            flipped = Gather<axis = 1>(x, order)
            same = Equal(x, flipped)
            size = Shape(y)
        }""",
        opset=19,
        order=[1, 0],
    )
    assert_agrees(proto, np.array([["a", "a"], ["a", "b"], ["c", ""]], object))
    loaded = pickle.loads(pickle.dumps(load(proto)))
    assert loaded.run([["z", ""]], outputs="filled")["filled"].tolist() == [["z", "nothing"]]


def test_strings_in_branches_and_loops():
    proto = model("""(string[1] x, bool flag, int64 n) => (string[1] y, string[?, 1] all) {
        y = If(flag) <
            then_branch = a () => (string[1] own) { own = Constant<value_strings = ["mine"]>() },
            else_branch = b () => (string[1] theirs) { theirs = Identity(x) }>
        last, all = Loop(n, , y) <
            body = c (int64 i, bool on, string[1] s) => (bool go, string[1] next, string[1] row) {
                go = Identity(on)
                next = Identity(x)
                row = Identity(s)
            }>
    }""")
    for backends in BACKENDS:  # ONNX Runtime loses some of these strings
        for flag, first in (True, "mine"), (False, "yours"):
            y, rows = load(proto, backends).run(["yours"], flag, 3).values()
            assert (y.tolist(), rows.tolist()) == ([first], [[first], ["yours"], ["yours"]])


def test_a_stream_carries_strings():
    proto = model("(string[n] seen, string[1] x) => (string[?] y) { y = Concat<axis=0>(seen, x) }")
    stream = load(proto).stream({"y": "seen"})
    stream.run(["a"], ["b"])
    assert stream.run(["c"], outputs="y")["y"].tolist() == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("key", "labels"), [("string", 'strings = ["a", "b"]'), ("int64", "int64s = [7, 3]")]
)
def test_scores_as_maps(key, labels):
    proto = with_ml(f"""(float[n, 2] x) => (seq(map({key}, float)) y) {{
        y = ai.onnx.ml.ZipMap<classlabels_{labels}>(x)
    }}""")
    assert_agrees(proto, np.float32([[0.25, 0.75], [1, 0]]))
    assert str(load(proto).outputs[0]) == "object[?]"


SPARSE = 'CastMap<map_form = "SPARSE", max_map = 3>'


@pytest.mark.parametrize(
    ("kind", "result", "node", "value", "row"),
    [
        ("string, float", "float", 'DictVectorizer<string_vocabulary=["x"]>', {"x": 2.5}, [2.5]),
        ("string, int64", "int64", 'DictVectorizer<string_vocabulary=["a"]>', {"z": 3}, [0]),
        ("int64, string", "string", "DictVectorizer<int64_vocabulary=[4, 2]>", {2: "b"}, ["", "b"]),
        ("int64, float", "float", "CastMap", {5: 1.5, 2: 2.5}, [2.5, 1.5]),
        ("int64, float", "int64", 'CastMap<cast_to = "TO_INT64">', {5: 1.5, 2: -2.5}, [-2, 1]),
        ("int64, float", "float", SPARSE, {1: 1.5, 9: 1.0}, [0, 1.5, 0]),
        ("int64, string", "float", SPARSE, {2: "1.5"}, [0, 0, 1.5]),
        ("int64, string", "string", 'CastMap<cast_to = "TO_STRING">', {5: "a", 2: "b"}, ["b", "a"]),
    ],
)
def test_a_map_as_an_input(kind, result, node, value, row):
    proto = with_ml(f"(map({kind}) x) => ({result}[1, ?] y) {{ y = ai.onnx.ml.{node}(x) }}")
    loaded = load(proto)
    assert loaded.run({"x": value})["y"].tolist() == loaded.run(value)["y"].tolist() == [row]
    if kind.endswith("float"):  # ONNX Runtime takes no others from Python
        assert_agrees(proto, value)


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        ({1: 2.0}, "keys of the input 'x' must be strings"),
        ({"a": "many"}, "must map to float32"),
        ([1.0], "must be a dict"),
        ({"y": {"a": 1.0}}, "'y'"),
    ],
)
def test_a_map_that_does_not_fit(value, problem):
    node = 'ai.onnx.ml.DictVectorizer<string_vocabulary = ["a"]>(x)'
    loaded = load(with_ml(f"(map(string, float) x) => (float[1, 1] y) {{ y = {node} }}"))
    with pytest.raises(opdock.InputError, match=problem):
        loaded.run(value)


@pytest.mark.parametrize(
    ("value", "problem"), [([1, 2], "must hold strings, not int"), (["a"], r"shape \[1\]")]
)
def test_strings_that_do_not_fit(value, problem):
    with pytest.raises(opdock.InputError, match=problem):
        load(model("(string[2] x) => (string[2] y) { y = Identity(x) }")).run(value)


@pytest.mark.parametrize(
    ("result", "node", "problem"),
    [
        ("float", "Cast<to = 1>(x)", "not supported on strings"),
        ("string", "Unique(x)", "not supported on strings"),
        ("string", "Cast<to = 8>(n)", "type string"),
        ("string", "Concat<axis = 0>(x, n)", "mixes strings and numbers"),
        ("int64", "Gather(n, x)", "mixes strings and numbers"),
        ("int64", "Identity(x)", "declared numbers and is strings"),
        ("int64", "ai.onnx.ml.LabelEncoder<keys_int64s=[1], values_int64s=[1]>(x)", "keys are"),
    ],
)
def test_a_code_is_never_taken_for_a_number(result, node, problem):
    with pytest.raises(opdock.ModelError, match=problem):
        load(with_ml(f"(string[2] x, int64[2] n) => ({result}[?] y) {{ y = {node} }}"))
