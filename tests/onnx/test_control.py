"""Branches, loops, functions and recurrent layers."""

import numpy as np
import pytest

import opdock
from support.arrays import noise
from support.onnx_oracle import assert_agrees, load, model, work

BRANCHES = """<
    then_branch = yes () => (float[] a) { a = Mul(x, two) },
    else_branch = no () => (float[] b) { b = Concat<axis = 0>(x, x) }
>"""


def test_branches_read_outer_tensors_and_may_differ_in_shape():
    text = f"(float[3] x, bool flag) => (float[] y) {{ z = If(flag) {BRANCHES} y = Neg(z) }}"
    assert_agrees(model(text, two=2.0), *([noise(3), np.array(b)] for b in (True, False, True)))


def test_a_branch_on_a_shape_is_chosen_while_planning():
    text = f"""(float[n] x) => (float[] y) {{
        size = Size(x)
        flag = Equal(size, three)
        y = If(flag) {BRANCHES}
    }}"""
    proto = model(text, two=2.0, three=3)
    assert_agrees(proto, [noise(3)], [noise(4)])
    plan = load(proto).plan
    assert [step.op for step in plan.steps] == ["Concat"]
    assert plan.pending is None


def test_a_branch_chosen_while_planning_may_depend_on_values():
    text = f"""(float[4] x, bool flag, int64[2] shape) => (float[] y) {{
        y = If(always) <
            then_branch = taken () => (float[] c) {{
                inner = If(flag) {BRANCHES}
                c = Reshape(inner, shape)
            }},
            else_branch = other () => (float[] d) {{ d = Neg(x) }}
        >
    }}"""
    cases = (True, [2, 2]), (False, [2, 4]), (True, [1, 4]), (False, [-1, 2])
    feeds = ([noise(4), np.array(flag), np.array(shape)] for flag, shape in cases)
    assert_agrees(model(text, two=2.0, always=True), *feeds)


def looping(limit="limit", condition="start"):
    text = f"""(float[2] x, int64 limit, bool start) => (float[] y, float[] sums) {{
        y, sums = Loop({limit}, {condition}, x) <body = step (int64 i, bool going, float[] before)
            => (bool again, float[] after, float[1] total) {{
            turn = Cast<to = 1>(i)
            more = Add(x, turn)
            after = Concat<axis = 0>(before, more)
            total = ReduceSum(after)
            flat = Squeeze(total)
            again = Less(flat, most)
        }}>
    }}"""
    return model(text, most=20.0)


@pytest.mark.parametrize(("limit", "start"), [(3, True), (100, True), (0, True), (3, False)])
def test_a_loop_ends_by_its_count_or_its_condition(limit, start):
    assert_agrees(looping(), [np.ones(2, np.float32), np.array(limit), np.array(start)])


def test_a_loop_without_end_stops_at_the_limit():
    loaded = load(looping(limit='""'), loop_iterations=5)
    with pytest.raises(opdock.ModelError, match=r"\(Loop\).*limits\.loop_iterations"):
        loaded.run(np.full(2, -1e6, np.float32), np.array(0), np.array(True))


def test_scan_runs_along_any_axis_and_backwards():
    text = """(float[2] first, float[2,4] xs) => (float[] last, float[] ys) {
        last, ys = Scan(first, xs) <
            num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [1],
            body = step (float[2] before, float[2] x) => (float[2] after, float[2] y) {
                after = Add(before, x)
                y = Mul(before, x)
            }
        >
    }"""
    assert_agrees(model(text))


def test_functions_nest_and_pass_attributes_on():
    text = """(float[5] x) => (float[] y) {
        a = local.Twice<slope = 0.5>(x)
        y = local.Twice<slope = 0.1>(a)
    }
    <domain: "local", opset_import: ["" : 18, "local" : 1]> Twice <slope> (x) => (y) {
        a = local.Once<slope: float = @slope>(x)
        y = local.Once<slope: float = @slope>(a)
    }
    <domain: "local", opset_import: ["" : 18]> Once <slope> (x) => (y) {
        y = LeakyRelu<alpha: float = @slope>(x)
    }"""
    assert work(assert_agrees(model(text))) == {"LeakyRelu": 4}


def test_a_sequence_inside_a_graph():
    text = """(float[3,2] x) => (float[] y, float[] z) {
        rows = SplitToSequence<keepdims = 0>(x)
        y = SequenceAt(rows, last)
        longer = SequenceInsert(rows, y, first)
        z = ConcatFromSequence<axis = 1, new_axis = 1>(longer)
    }"""
    assert_agrees(model(text, first=0, last=-1))


def test_a_sequence_s_reader_writes_only_its_own_part():
    text = """(float[900,2] x) => (float[] y) {
        rows = SplitToSequence(x, pairs) y = SequenceAt(rows, last)
    }"""
    x = noise(900, 2)
    np.testing.assert_array_equal(
        load(model(text, pairs=2, last=-1), nodes=500).run(x)["y"], x[-2:]
    )


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "gates", "attributes"),
    [
        ("RNN", 1, ""),
        ("GRU", 3, ""),
        ("GRU", 3, "linear_before_reset = 1,"),
        ("LSTM", 4, ""),
        ("LSTM", 4, "input_forget = 1, clip = 0.8,"),
    ],
)
def test_a_recurrent_layer_over_sequences_of_several_lengths(op, gates, attributes, direction):
    ways, cell = 2 if direction == "bidirectional" else 1, op == "LSTM"
    text = f"""(float[t,3,4] x) => (float[] y, float[] h {", float[] c" * cell}) {{
        y, h {", c" * cell} = {op}<{attributes} hidden_size = 5, direction = "{direction}">(
            x, w, r, b, lengths, state {", state, peepholes" * cell}
        )
    }}"""
    weights = {"w": noise(ways, gates * 5, 4), "r": noise(ways, gates * 5, 5) / 2}
    weights |= {"b": noise(ways, gates * 10), "peepholes": noise(ways, 15)}
    proto = model(text, lengths=np.array([4, 1, 3], np.int32), state=noise(ways, 3, 5), **weights)
    assert_agrees(proto, [noise(4, 3, 4)], [noise(6, 3, 4)])


@pytest.mark.parametrize("order", [1, -1])
def test_a_side_that_is_not_taken_may_have_an_index_out_of_range(order):
    text = """(float[n] x) => (float[m] y) {
        total = ReduceSum<keepdims = 0>(x)
        is_positive = Greater(total, nothing)
        y = If(is_positive) <then_branch = cut () => (float[p] a) {
            length = Shape(x) end = Gather(table, length) a = Slice(x, zero, end)
        }, else_branch = whole () => (float[q] b) { b = Neg(x) }>
    }"""
    proto = model(text, nothing=0.0, zero=[0], table=np.arange(100) // 2)
    assert_agrees(proto, *[[np.ones(6, np.float32)], [-np.ones(200, np.float32)]][::order])
