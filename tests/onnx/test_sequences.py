"""Sequences that loops and branches read, carry and give."""

import numpy as np
import pytest

import opdock
from support.arrays import noise
from support.onnx_oracle import FASTEST, assert_agrees, load, model
from support.plans import assert_one_graph_serves

CONSTANTS = {"yes": True, "first": 0, "last": -1, "two": 2, "zero": [0], "level": 0.0}
STACK, JOIN = "ConcatFromSequence<axis = 1, new_axis = 1>", "ConcatFromSequence<axis = 0>"


def looping(step, reader, *, split="<keepdims = 0>(x)", start="SequenceEmpty()", **constants):
    """As PyTorch exports `for item in x.unbind(): items.append(…)`."""
    text = f"""(float[n, 3] x) => (float[] y) {{
        parts = SplitToSequence{split}
        turns = SequenceLength(parts)
        initial = {start}
        final = Loop(turns, yes, initial) <body = step (int64 i, bool go, seq(float[]) before)
            => (bool on, seq(float[]) after) {{
            on = Identity(go) part = SequenceAt(parts, i) item = Tanh(part) {step}
        }}>
        y = {reader}
    }}"""
    return model(text, row=noise(3, seed=4), **CONSTANTS, **constants)


def feeds(*lengths):
    return [[noise(length, 3, seed=length)] for length in lengths]


APPEND = "after = SequenceInsert(before, item)"
SEEDED = {"start": "SequenceConstruct(row, row)"}
LOOPS = {
    "stacked": (APPEND, f"{STACK}(final)", {}),
    "joined": (APPEND, f"{JOIN}(final)", {}),
    "the last": (APPEND, "SequenceAt(final, last)", {}),
    "uneven chunks": (APPEND, f"{JOIN}(final)", {"split": "(x, two)"}),
    "uneven columns": (
        "turned = Transpose(item) after = SequenceInsert(before, turned)",
        "ConcatFromSequence<axis = -1>(final)",
        {"split": "(x, two)"},
    ),
    "prepended": (
        "after = SequenceInsert(before, item, first)",
        "ConcatFromSequence<axis = 1>(final)",
        {"split": "(x)"},
    ),
    "twice a turn": (
        "longer = SequenceInsert(before, part) after = SequenceInsert(longer, item)",
        f"{STACK}(final)",
        SEEDED,
    ),
    "read as it grows": (
        """previous = SequenceAt(before, last) length = SequenceLength(before)
        factor = Cast<to = 1>(length) share = Div(previous, factor) sum = Add(share, item)
        after = SequenceInsert(before, sum)""",
        f"{STACK}(final)",
        SEEDED,
    ),
    "an item replaced": (
        """at = Mod(i, two) old = SequenceAt(before, at) new = Add(old, item)
        shorter = SequenceErase(before, at) after = SequenceInsert(shorter, new, at)""",
        f"{JOIN}(final)",
        SEEDED,
    ),
    "an inner loop": (
        """after = Loop(i, yes, before) <body = inner (int64 j, bool going, seq(float[]) own)
            => (bool again, seq(float[]) more) {
            again = Identity(going) other = SequenceAt(parts, j) product = Mul(item, other)
            more = SequenceInsert(own, product)
        }>""",
        f"{STACK}(final)",
        SEEDED,
    ),
    "under a condition": (
        """top = ReduceMin<keepdims = 0>(item) keeps = Less(top, level)
        after = If(keeps) <then_branch = a () => (seq(float[]) s) {
            s = SequenceInsert(before, item)
        }, else_branch = b () => (seq(float[]) s) { s = Identity(before) }>""",
        f"{JOIN}(filled)",
        {},
    ),
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_list_in_a_loop(name):
    step, reader, options = LOOPS[name]
    if "filled" in reader:
        reader = f"{reader} filled = SequenceInsert(final, row)"
    assert_agrees(looping(step, reader, **options), *feeds(5, 1, 2, 8, 3))


@pytest.mark.parametrize("name", ["stacked", "uneven chunks", "read as it grows"])
def test_one_native_loop_serves_every_length(name):
    step, reader, options = LOOPS[name]
    loaded = load(looping(step, reader, **options))
    first, *others = feeds(7, 12, 9)
    assert_one_graph_serves(loaded, first, *others)
    if "neon" in FASTEST:
        assert ("While", "neon") in {(step.op, step.backend) for step in loaded.plan.steps}


def test_one_native_loop_serves_a_list_whenever_its_first_item_comes():
    step, reader, _ = LOOPS["under a condition"]
    proto = looping(step, f"{reader} filled = SequenceInsert(final, row)")
    first, *others = (
        [np.concatenate([np.ones((skipped, 3), "f"), x])]
        for skipped, (x,) in zip((2, 0, 5, 3), feeds(4, 7, 0, 6), strict=True)
    )
    assert_agrees(proto, first, *others)
    loaded = assert_one_graph_serves(load(proto), first, *others)
    if "neon" in FASTEST:
        assert ("While", "neon") in {(step.op, step.backend) for step in loaded.plan.steps}


def test_one_plan_repeats_any_rows_as_pytorch_exports_it():
    text = """(float[n, 3] x, int64[n] repeats) => (float[] y) {
        count = Shape(repeats) ones = ConstantOfShape<value = int64[1] {1}>(count)
        times = SplitToSequence(repeats, ones) rows = SplitToSequence(x, ones)
        turns = SequenceLength(rows) initial = SequenceEmpty()
        final = Loop(turns, yes, initial) <body = step (int64 i, bool go, seq(float[]) before)
            => (bool on, seq(float[]) after) {
            on = Identity(go) own = SequenceAt(times, i) row = SequenceAt(rows, i)
            shape = Concat<axis = 0>(own, three) copies = Expand(row, shape)
            after = SequenceInsert(before, copies)
        }>
        y = ConcatFromSequence<axis = 0>(final)
    }"""
    proto = model(text, yes=True, three=[3])
    repeats = [2, 3, 1, 4], [3, 2, 2, 5, 1, 1, 2], [4, 1, 3]
    first, *others = ([noise(len(own), 3), np.array(own)] for own in repeats)
    assert_agrees(proto, first, *others, [noise(3, 3), np.array([0, 2, 0])])
    assert_one_graph_serves(load(proto), first, *others)


def test_a_loop_reads_items_of_several_shapes():
    text = """(float[n, 3] x) => (float[] y) {
        items = SequenceConstruct(x, row)
        y = Loop(two, yes) <body = step (int64 i, bool go) => (bool on, float total) {
            on = Identity(go) item = SequenceAt(items, i) total = ReduceSum<keepdims = 0>(item)
        }>
    }"""
    assert_agrees(model(text, row=noise(3), **CONSTANTS), *feeds(2, 4))


@pytest.mark.parametrize(
    ("reader", "options", "length", "problem"),
    [
        ("SequenceAt(final, last)", {"split": "(x, two)"}, 5, "must have one shape"),
        (f"{JOIN}(final)", {}, 0, "the sequence is empty"),
    ],
)
def test_a_list_that_cannot_be_read_is_refused(reader, options, length, problem):
    with pytest.raises(opdock.ModelError, match=problem):
        load(looping(APPEND, reader, **options)).run(np.zeros((length, 3), np.float32))
