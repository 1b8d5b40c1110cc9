"""Loops whose values change their sizes: one plan serves every turn and every length."""

import _thread
import random
import signal
import threading

import numpy as np
import pytest

import opdock
from support.arrays import noise
from support.control_programs import random_program
from support.onnx_oracle import BACKENDS, FASTEST, assert_agrees, load, model, oracle
from support.plans import counted_plans

STEPS = {
    "appends a row": "after = Concat<axis = 0>(before, row)",
    "appends the input": "after = Concat<axis = 0>(before, x)",
    "doubles": "after = Concat<axis = 0>(before, before)",
    "drops a row": "after = Slice(before, one, end, zero)",
    "appends what it has read": """last = ReduceMax(before, zero)
        next = Tanh(last)
        after = Concat<axis = 0>(before, next)""",
    "keeps the last five": """longer = Concat<axis = 0>(before, row)
        after = Slice(longer, back, end, zero)""",
    "appends a prefix as long as the turn": """at = Unsqueeze(i, zero)
        prefix = Slice(x, zero, at, zero)
        after = Concat<axis = 0>(before, prefix)""",
}


def looping(step, turns="turns", again="Identity(going)"):
    text = f"""(float[n, 3] x, int64 turns) => (float[m, 3] y, float[k] sums) {{
        final, sums = Loop({turns}, yes, x) <body = step (int64 i, bool going, float[p, 3] before)
            => (bool again, float[q, 3] after, float total) {{
            {step}
            magnitudes = Abs(after)
            total = ReduceSum<keepdims = 0>(magnitudes)
            again = {again}
        }}>
        y = Neg(final)
    }}"""
    numbers = {"zero": [0], "one": [1], "back": [-5], "end": [1 << 62], "four": 4, "most": 30.0}
    return model(text, yes=True, row=noise(1, 3, seed=9), **numbers)


def feeds(*pairs):
    return [[noise(rows, 3, seed=rows), np.array(turns)] for rows, turns in pairs]


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(
    "ending",
    [{}, {"turns": "four"}, {"again": "Less(total, most)"}],
    ids=["given", "fixed", "test"],
)
def test_a_loop_agrees_at_every_length_and_number_of_turns(step, ending):
    lengths = feeds((7, 3), (1, 5), (2, 1), (9, 6), (7, 3))
    assert_agrees(looping(STEPS[step], **ending), *lengths, atol=1e-3)


@pytest.mark.parametrize("backends", BACKENDS)
def test_a_loop_of_no_turns_gives_its_input(backends):
    loaded = load(looping(STEPS["appends a row"]), backends)
    for x, turns in feeds((4, 2), (5, 0)):
        y, sums = loaded.run(x, turns).values()
    np.testing.assert_array_equal(y, -x)
    assert sums.shape == (0,)


@pytest.mark.parametrize("declared", ["[]", "[k]", "[3]"])
@pytest.mark.parametrize("first", [0, 2], ids=["at first", "later"])
def test_a_loop_of_no_turns_stacks_rows_of_the_shape_that_its_body_gives(declared, first):
    text = f"""(float[n, 3] x) => (float[] y) {{
        count = Shape<end = 1>(x)
        turns = Squeeze(count)
        y = Loop(turns, "") <body = step (int64 i, bool going)
                => (bool again, float{declared} row) {{
            again = Identity(going)
            row = Gather(x, i)
        }}>
    }}"""
    assert_agrees(model(text), *([noise(rows, 3)] for rows in (first, 0, 3)))


@pytest.mark.parametrize("step", ["appends a row", "appends the input", "doubles"])
def test_more_turns_and_other_lengths_need_no_new_plan(step):
    loaded = load(looping(STEPS[step]))
    first, *others = feeds((7, 3), (8, 9), (12, 4))
    loaded.run(*first)
    with counted_plans() as counts:
        for arrays in others:
            loaded.run(*arrays)
    assert (counts.lowerings, counts.placements) == (0, 0)
    if "neon" in FASTEST:
        assert ("While", "neon") in {(step.op, step.backend) for step in loaded.plan.steps}


@pytest.mark.parametrize("backends", BACKENDS)
@pytest.mark.parametrize("step", ["doubles", "appends the input"])
def test_a_value_that_outgrows_the_limit_is_refused(backends, step):
    loaded = load(looping(STEPS[step]), backends, tensor_bytes=1 << 16)
    small, large = feeds((100, 2), (100, 70))
    loaded.run(*small)
    with pytest.raises(opdock.ModelError, match=r"limits\.tensor_bytes"):
        loaded.run(*large)


@pytest.mark.parametrize("backends", BACKENDS)
def test_a_branch_in_a_loop_meets_the_limit(backends):
    step = """is_late = Greater(i, none) counts = Concat<axis = 0>(to, one)
        after = If(is_late) <else_branch = a () => (float[1, 3] p) { p = Neg(before) },
        then_branch = b () => (float[1, 3] q) { all = Tile(x, counts) q = ReduceMax(all, zero) }>"""
    loaded = load(recurrence(step), backends, tensor_bytes=1 << 16)
    small, large = feeds((100, 3), (100, 70))
    np.testing.assert_array_equal(loaded.run(*small)["y"], small[0].max(0, keepdims=True))
    with pytest.raises(opdock.ModelError, match=r"limits\.tensor_bytes"):
        loaded.run(*large)


@pytest.mark.parametrize("also", ["Identity(unread)", "Neg(unread)"], ids=["alone", "with another"])
def test_a_value_that_only_later_turns_change(also):
    """The inner loop has no turn at first, so the outer one seems to leave `h` as it is."""
    text = f"""(float[n, 3] x, int64 turns) => (float[1, 3] y) {{
        y, rest = Loop(turns, yes, row, x) <body = outer (int64 i, bool go, float[1, 3] h,
            float[n, 3] unread) => (bool on, float[1, 3] next, float[n, 3] other) {{
            on = Identity(go)
            other = {also}
            next = Loop(i, yes, h) <body = inner (int64 j, bool going, float[1, 3] before)
                => (bool again, float[1, 3] after) {{
                again = Identity(going)
                item = Gather(x, j)
                after = Add(before, item)
            }}>
        }}>
    }}"""
    assert_agrees(model(text, yes=True, row=noise(1, 3)), *feeds((5, 1), (5, 4), (9, 8), (2, 1)))


def test_values_that_grow_together_stay_in_one_native_loop():
    """A decoder in a graph: it stops by a value, and its mask must be as long as its cache."""
    text = """(float[n, 3] x, int64 turns) => (float[m, 3] y) {
        mask = ReduceMax(x, one)
        y, rest = Loop(turns, yes, x, mask) <body = step (int64 i, bool go, float[p, 3] cache,
            float[p, 1] weights) => (bool on, float[q, 3] longer, float[q, 1] more) {
            last = Slice(cache, back, end, zero)
            weighted = Mul(cache, weights)
            mean = ReduceMean(weighted, zero)
            sum = Add(mean, last)
            next = Tanh(sum)
            longer = Concat<axis = 0>(cache, next)
            weight = ReduceMax(next, one)
            more = Concat<axis = 0>(weights, weight)
            flat = Squeeze(weight)
            on = Less(flat, most)
        }>
    }"""
    proto = model(text, yes=True, zero=[0], one=[1], back=[-1], end=[1 << 62], most=0.97)
    loaded = assert_agrees(proto, *feeds((5, 9), (3, 30), (9, 2)))
    if "neon" in FASTEST:
        assert ("While", "neon") in {(step.op, step.backend) for step in loaded.plan.steps}


@pytest.mark.parametrize("seed", range(100, 180))
def test_a_random_program_of_loops_and_branches(seed):
    inputs = feeds((3, 1), (1, 4), (4, 0), (6, 3), (3, 5))
    assert_agrees(random_program(random.Random(seed)), *inputs, atol=1e-3)


CELL = "mixed = Add(before, item) after = Tanh(mixed)"
INNER = """after = Loop(count, yes, before) <body = inner (int64 j, bool going, float[1, 3] h)
    => (bool again, float[1, 3] next) {
    again = Identity(going) item = Gather(x, j) mixed = Add(h, item) next = Tanh(mixed) }>"""
PICK = "best = ArgMax<axis = 1, keepdims = 0>(before) past = Add(best, one)"
APPEND_IF = """after = If(keeps) <else_branch = b () => (float[s, 3] same) { same = Neg(before) },
    then_branch = a () => (float[r, 3] more) { more = Concat<axis = 0>(before, item) }>"""
CHANGING_TURNS = {
    "a slice that may be empty": f"item = Slice(x, at, to, zero) {CELL}",
    "a slice that must not be": f"rows = Slice(x, at, to, zero) item = Squeeze(rows, zero) {CELL}",
    "a prefix": f"rows = Slice(x, zero, at, zero) item = ReduceSum(rows, zero) {CELL}",
    "a branch on the turn": f"""first = Equal(i, none)
        item = If(first) <then_branch = a () => (float[1, 3] p) {{ p = Neg(row) }},
            else_branch = b () => (float[1, 3] q) {{ q = ReduceMax(x, zero) }}> {CELL}""",
    "a slice at a place that data picks": f"{PICK} item = Slice(x, best, past, zero) {CELL}",
    "a prefix whose length data picks": f"""{PICK} rows = Slice(x, zero, past, zero)
        item = ReduceMax(rows, zero) {CELL}""",
    "a place that the slice before it picks": f"""{PICK} rows = Slice(x, best, past, zero)
        second = ArgMin<axis = 1, keepdims = 0>(rows) last = Add(second, one)
        item = Slice(x, second, last, zero) {CELL}""",
    "an inner loop whose turns data counts": f"{PICK} count = Squeeze(past, zero) {INNER}",
    "an append that data decides": f"""item = Slice(x, at, to, zero) top = ArgMax<axis = 1>(item)
        keeps = Less(top, one) {APPEND_IF}""",
    "an append in every third turn": f"""item = Slice(x, at, to, zero) rest = Mod(i, three)
        keeps = Equal(rest, none) {APPEND_IF}""",
    "a branch that gives a row or nothing": """rest = Mod(i, three) keeps = Equal(rest, none)
        kept = If(keeps) <then_branch = a () => (float[r, 3] some) { some = Neg(row) },
            else_branch = b () => (float[s, 3] no) { no = Slice(row, zero, zero, zero) }>
        after = Concat<axis = 0>(before, kept)""",
    "a side that slices where data says": f"""{PICK} keeps = Less(at, past)
        after = If(keeps) <then_branch = a () => (float[r, 3] mean) {{
            rows = Slice(x, at, past, zero) mean = ReduceSum(rows, zero)
        }}, else_branch = b () => (float[s, 3] same) {{ same = Neg(before) }}>""",
    "a turn that empties what it carries": "after = Slice(row, zero, zero, zero)",
    "an inner loop that grows": f"count = Identity(i) {INNER}",
    "an inner loop that shrinks": f"count = Sub(three, i) {INNER}",
}


def recurrence(step):
    text = f"""(float[n, 3] x, int64 turns) => (float[m, 3] y) {{
        y = Loop(turns, yes, row) <body = step (int64 i, bool go, float[p, 3] before)
            => (bool on, float[q, 3] after) {{
            on = Identity(go) at = Unsqueeze(i, zero) to = Add(at, one) {step}
        }}>
    }}"""
    return model(text, yes=True, row=noise(1, 3), zero=[0], one=[1], none=0, three=3)


@pytest.mark.parametrize("step", CHANGING_TURNS)
def test_a_loop_whose_turns_differ_stays_native(step):
    inputs = feeds((7, 6), (5, 0), (3, 1), (9, 9))
    loaded = assert_agrees(recurrence(CHANGING_TURNS[step]), *inputs)
    if "neon" in FASTEST:
        assert ("While", "neon") in {(step.op, step.backend) for step in loaded.plan.steps}


@pytest.mark.parametrize("order", [1, -1])
def test_a_native_loop_hands_over_at_a_turn_that_its_body_does_not_fit(order):
    """Past the end of `x` the slice is empty, and so is all that follows."""
    step = f"item = Slice(x, at, to, zero) {CELL}"
    assert_agrees(recurrence(step), *feeds((7, 6), (4, 6), (7, 2), (1, 3))[::order])


def transducer():
    """For each frame, an inner loop appends labels until it meets a blank, or has three."""
    text = """(float[n, 3] x, int64 turns) => (int64[m] y, float[k] peaks) {
        frames = Size(x) count = Div(frames, three)
        state, y, peaks = Loop(count, yes, row, zero) <body = frame (int64 i, bool go,
            float[1, 3] h, int64[p] labels)
            => (bool on, float[1, 3] last, int64[q] all, float peak) {
            on = Identity(go) sound = Gather(x, i)
            last, all, scores = Loop(three, yes, h, labels) <body = emit (int64 j, bool going,
                float[1, 3] before, int64[r] known)
                => (bool again, float[1, 3] after, int64[s] more, float[1, 3] joint) {
                joint = Add(sound, before) label = ArgMax<axis = 1, keepdims = 0>(joint)
                flat = Squeeze(label) again = Cast<to = 9>(flat)
                after, more = If(again) <
                    then_branch = a () => (float[1, 3] u, int64[t] v) {
                        turned = Neg(joint) u = Tanh(turned) v = Concat<axis = 0>(known, label) },
                    else_branch = b () => (float[1, 3] c, int64[w] d) {
                        c = Identity(before) d = Identity(known) }>
            }>
            peak = ReduceMax<keepdims = 0>(scores)
        }>
    }"""
    return model(text, yes=True, row=noise(1, 3), zero=[0], three=3)


def test_an_inner_loop_that_decides_sizes_stays_within_a_native_one():
    inputs = feeds((9, 0), (30, 0), (1, 0), (14, 0))
    assert_agrees(transducer(), *inputs)
    loaded = load(transducer())
    loaded.run(*inputs[0])
    with counted_plans() as counts:
        for arrays in inputs:
            loaded.run(*arrays)
    assert counts.lowerings == 0
    if "neon" in FASTEST:
        assert [step.backend for step in loaded.plan.steps if step.op == "While"] == ["neon"] * 2


@pytest.mark.parametrize("order", [1, -1])
def test_an_inner_loop_hands_the_outer_one_over_too(order):
    """Past the end of `x` the inner loop's slice is empty, and so is all that follows."""
    step = """after = Loop(i, yes, before) <body = inner (int64 j, bool going, float[r, 3] h)
        => (bool again, float[s, 3] next) {
        again = Identity(going) from = Unsqueeze(j, zero) past = Add(from, one)
        item = Slice(x, from, past, zero) mixed = Add(h, item) next = Tanh(mixed) }>"""
    assert_agrees(recurrence(step), *feeds((7, 6), (3, 6), (7, 2), (1, 4))[::order])


def test_a_loop_that_filters_a_list_until_it_is_empty_is_native():
    text = """(float[n, 3] x, int64 turns) => (float[m, 3] y) {
        rest, y = Loop("", yes, x, row) <body = step (int64 i, bool go, float[p, 3] left,
            float[q, 3] kept) => (bool on, float[r, 3] fewer, float[s, 3] more) {
            first = Slice(left, zero, one, zero) others = Slice(left, one, end, zero)
            more = Concat<axis = 0>(kept, first)
            gaps = Sub(others, first) distances = ReduceL1<keepdims = 0>(gaps, one)
            is_far = Greater(distances, near) fewer = Compress<axis = 0>(others, is_far)
            count = Size(fewer) on = Cast<to = 9>(count)
        }>
    }"""
    proto = model(text, yes=True, row=noise(1, 3), zero=[0], one=[1], end=[1 << 62], near=1.5)
    loaded = assert_agrees(proto, *feeds((30, 0), (2, 0), (1, 0), (50, 0)))
    if "neon" in FASTEST:
        assert ("While", "neon") in {(step.op, step.backend) for step in loaded.plan.steps}


def walk():
    """Each turn adds to a row of its table in place, and goes as far as the next step says."""
    text = """(float[n, 3] x, int64[k] steps) => (float[n, 3] y, float[k, w, 3] windows) {
        turns = Size(steps)
        y, end, windows = Loop(turns, yes, x, zero) <body = step (int64 i, bool go,
            float[n, 3] table, int64[1] at)
            => (bool on, float[n, 3] updated, int64[1] to, float[w, 3] window) {
            on = Identity(go)
            updated = ScatterND<reduction = "add">(table, top, row)
            stride = Gather(steps, i) to = Add(at, stride) past = Add(to, two)
            rows = Slice(x, to, past, zero)
            first = Slice(rows, zero, one, zero)
            peak = Squeeze(first, zero)
            window = Add(rows, peak)
        }>
    }"""
    return model(text, yes=True, row=noise(1, 3), zero=[0], one=[1], two=[2], top=[[0]])


def test_windows_at_places_that_data_picks_are_stacked_by_one_native_loop():
    walks = [[noise(n, 3), np.array(x)] for n, x in [(9, [1, 3, -2]), (6, [4, -9, 1, 1]), (3, [0])]]
    loaded = assert_agrees(walk(), *walks)
    if "neon" in FASTEST:
        assert ("While", "neon") in {(step.op, step.backend) for step in loaded.plan.steps}


@pytest.mark.parametrize("backends", BACKENDS)
@pytest.mark.parametrize(
    ("steps", "problem"), [([1, 3], "changes its shape"), ([1, 2**62], "cannot drop")]
)
def test_a_place_that_has_no_whole_window_is_an_error(backends, steps, problem):
    loaded, fitting = load(walk(), backends), [noise(5, 3), np.array([1, 2])]
    before = loaded.run(*fitting)
    with pytest.raises(opdock.ModelError, match=problem):
        loaded.run(noise(5, 3), np.array(steps))
    np.testing.assert_equal(loaded.run(*fitting), before)


@pytest.mark.parametrize("order", [1, -1])
def test_a_turn_that_is_given_up_midway_has_updated_nothing(order):
    """The step is read from data, and only a turn with the same direction fits one body."""
    text = """(float[n, 3] x, int64[k] steps) => (float[n, 3] y, float[k, 3] firsts) {
        turns = Size(steps)
        y, firsts = Loop(turns, yes, x) <body = step (int64 i, bool go, float[n, 3] table)
            => (bool on, float[n, 3] updated, float[3] first) {
            on = Identity(go)
            updated = ScatterND<reduction = "add">(table, top, row)
            at = Unsqueeze(i, zero) stride = Gather(steps, at)
            far = Mul(stride, many) rows = Slice(x, one, far, zero, stride)
            first = ReduceSum<keepdims = 0>(rows, zero)
        }>
    }"""
    proto = model(text, yes=True, row=noise(1, 3), zero=[0], one=[1], many=[99], top=[[0]])
    assert_agrees(proto, *[[noise(4, 3), np.array(x)] for x in ([1, 1, 1], [1, 1, -1, 1])][::order])


@pytest.mark.parametrize("backends", BACKENDS)
def test_a_turn_that_the_model_has_no_meaning_for_is_an_error(backends):
    loaded = load(recurrence(CHANGING_TURNS["a slice that must not be"]), backends)
    fitting, too_long = feeds((4, 4), (4, 5))
    before = loaded.run(*fitting)["y"]
    with pytest.raises(opdock.ModelError, match="cannot drop"):
        loaded.run(*too_long)
    np.testing.assert_array_equal(loaded.run(*fitting)["y"], before)


@pytest.mark.parametrize("backends", BACKENDS)
def test_a_loop_of_counters_alone_meets_the_limit(backends):
    """Within the limit its step is always 1, which must not be taken for all the turns."""
    text = """(float[n] x) => (int64 y) {
        turns = Size(x)
        y = Loop(turns, yes, none) <body = step (int64 i, bool go, int64 n) => (bool on, int64 m) {
            on = Identity(go) is_late = Greater(i, late) step = Where(is_late, two, one)
            m = Add(n, step)
        }>
    }"""
    loaded = load(model(text, yes=True, none=0, one=1, two=2, late=15), backends, loop_iterations=9)
    assert loaded.run(noise(9))["y"] == 9
    with pytest.raises(opdock.ModelError, match=r"limits\.loop_iterations"):
        loaded.run(noise(40))


def test_the_first_turn_of_a_loop_that_is_not_entered_may_be_invalid():
    text = """(float[n] x, int64[m] ends, bool enters) => (float[k] y) {
        y = Loop(two, enters, x) <body = step (int64 i, bool go, float[p] v)
            => (bool on, float[q] w) {
            on = Identity(go) at = Unsqueeze(i, zero) end = Gather(ends, at) w = Slice(v, zero, end)
        }>
    }"""
    skipped = [noise(4), np.zeros(0, np.int64), np.array(False)]
    entered = [noise(4), np.array([3, 2]), np.array(True)]
    assert_agrees(model(text, two=2, zero=[0]), skipped, entered, skipped)


def test_a_long_loop_heeds_an_interrupt(request):
    # A shell's background job starts with the signal ignored.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, usual))
    text = """(float[n] x, int64 turns) => (float[n] y) {
        y = Loop(turns, yes, x) <body = step (int64 i, bool go, float[n] v)
            => (bool on, float[n] w) { on = Identity(go) w = Tanh(v) }>
    }"""
    loaded, x = load(model(text, yes=True)), noise(1 << 16)
    loaded.run(x, np.array(1))
    threading.Timer(0.05, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt) as raised:
        loaded.run(x, np.array(2**40))
    assert raised.value.__context__ is None  # and so it did not come after the limit
    np.testing.assert_allclose(loaded.run(x, np.array(1))["y"], np.tanh(x), atol=1e-6)


@pytest.mark.parametrize("sentinel", [2**63 - 1, -(2**63)])
@pytest.mark.parametrize(
    "earlier",
    [
        "so_far = Identity(before)",
        "some = Slice(before, zero, count) so_far = ReduceSum(some, zero)",
    ],
)
@pytest.mark.parametrize(
    "side",
    [
        "pads = Concat<axis = 0>(count, zero, zero, zero) many = Pad(row, pads)",
        "times = Concat<axis = 0>(count, one) many = Tile(row, times)",
        """times = Concat<axis = 0>(count, one) many = Loop(twice, yes, row) <body = inner
            (int64 j, bool more, float[1, 3] old) => (bool again, float[1, 3] new) {
            again = Identity(more) rows = Tile(old, times) new = ReduceSum(rows, zero)
        }>""",
    ],
)
def test_a_side_is_not_sized_by_what_its_condition_keeps_out(side, earlier, sentinel):
    text = f"""(int64[k] counts, int64 turns) => (float[1, 3] y) {{
        y = Loop(turns, yes, row) <body = step (int64 i, bool go, float[1, 3] before)
            => (bool on, float[1, 3] after) {{
            on = Identity(go) at = Unsqueeze(i, zero) count = Gather(counts, at)
            is_some = Greater(count, zero) is_few = Less(count, six) takes = And(is_some, is_few)
            {earlier}
            after = If(takes) <
                then_branch = a () => (float[1, 3] sum) {{ {side} sum = ReduceSum(many, zero) }},
                else_branch = b () => (float[1, 3] minus) {{ minus = Neg(so_far) }}>
        }}>
    }}"""
    proto = model(text, yes=True, row=noise(1, 3), zero=[0], one=[1], six=[6], twice=2)
    inputs = np.int64([2, 3, sentinel]), np.array(3)
    (expected,) = oracle(proto)(*inputs)
    np.testing.assert_allclose(load(proto).run(*inputs)["y"], expected, rtol=1e-6)
