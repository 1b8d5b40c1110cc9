"""A stream appends to a decoder's KV caches in place, and gives what feeding them back does."""

import numpy as np
import pytest

import opdock
from support.arrays import noise
from support.onnx_oracle import FASTEST, model
from support.plans import counted_plans

pytest.importorskip("opdock_cpu")

CARRY = {"present_*": "past_*"}
DECODER = """(
    int64[B,S] tokens, float[B,2,P,8] past_k0, float[B,2,P,8] past_v0, float[B,2,P,8] past_k1,
    float[B,2,P,4] past_v1, float[1] past_count
) => (
    float[B,2,S,4] y, float[B,2,L,8] present_k0, float[B,2,L,8] present_v0,
    float[B,2,L,8] present_k1, float[B,2,L,4] present_v1, float[1] present_count
) {
    rows = Gather(table, tokens)
    x = Transpose<perm = [0, 2, 1, 3]>(rows)
    turned = Neg(x)
    h, present_k0, present_v0 = Attention(x, x, turned, "", past_k0, past_v0)
    narrow = MatMul(h, weights)
    mixed, present_k1, present_v1 = Attention(h, h, narrow, "", past_k1, past_v1)
    present_count = Add(past_count, one)
    y = Mul(mixed, present_count)
}"""


def decoder(backends=FASTEST):
    proto = model(DECODER, 23, table=noise(9, 2, 8), weights=noise(8, 4), one=np.float32([1]))
    return opdock.load(proto.SerializeToString(), backends)


def empty_state(batch):
    widths = {"k0": 8, "v0": 8, "k1": 8, "v1": 4}
    caches = {f"past_{x}": np.zeros((batch, 2, 0, n), np.float32) for x, n in widths.items()}
    return caches | {"past_count": np.zeros(1, np.float32)}


def prompts(batch, lengths):
    random = np.random.default_rng(batch)
    return [random.integers(0, 9, (batch, length)) for length in lengths]


def fed_back(loaded, steps):
    """The results of each step, with no stream."""
    state = empty_state(len(steps[0]))
    for tokens in steps:
        results = loaded.run({"tokens": tokens, **state})
        state = {name: results[name.replace("past", "present")] for name in state}
        yield results


def started(loaded, tokens):
    stream = loaded.stream(CARRY)
    stream.run({"tokens": tokens, **empty_state(len(tokens))})
    return stream


@pytest.mark.parametrize("backends", [FASTEST, ["cpu"]])
@pytest.mark.parametrize("batch", [1, 3])
def test_a_stream_gives_the_same_as_its_stores_grow(backends, batch):
    loaded, steps = decoder(backends), prompts(batch, [3, 1, 1, 60, 1, 1, 1, 1, 150, 1])
    _, *expected = fed_back(loaded, steps)
    stream = started(loaded, steps[0])
    with counted_plans() as counts:
        actual = [stream.run(tokens)["y"] for tokens in steps[1:]]
    np.testing.assert_equal(actual, [results["y"] for results in expected])
    assert counts.lowerings == 0


def test_neon_never_copies_a_cache():
    pytest.importorskip("opdock_neon")
    from support.neon_graphs import recorded_programs

    steps = prompts(1, [3, 1, 1, 70, 1])
    stream = started(decoder(), steps[0])
    with recorded_programs() as programs:
        for tokens in steps[1:]:
            stream.run(tokens)
    ((native_steps, _),) = programs
    readers = [step for step in native_steps if any("store" in x.name for x in step.inputs)]
    assert [len(step.inputs) for step in readers] == [6, 6]  # Attention, with stores and slots


def test_a_failed_run_leaves_the_caches_as_they_were():
    loaded, steps = decoder(), prompts(2, [3, 1, 2])
    stream = started(loaded, steps[0])
    stream.run(steps[1])
    for bad in [[9], [0]], [[0]], [[0.5], [0.5]]:
        with pytest.raises(opdock.OpdockError):
            stream.run(np.array(bad))
    np.testing.assert_equal(stream.run(steps[2])["y"], [*fed_back(loaded, steps)][-1]["y"])


def test_a_cache_that_is_asked_for_is_the_callers_own():
    loaded, steps = decoder(), prompts(1, [3, 1, 1, 1, 1, 1, 1])
    _, *expected = fed_back(loaded, steps)
    stream, both = started(loaded, steps[0]), ["present_k0", "y"]
    for tokens, results, names in zip(steps[1:], expected, [None, both, both] * 2, strict=True):
        for name, array in stream.run(tokens, outputs=names).items():
            np.testing.assert_equal(array, results[name])
            array[...] = np.nan


def test_streams_keep_their_caches_apart_and_start_afresh():
    loaded = decoder()
    conversations = [prompts(1, [2, 1, 1]), prompts(1, [5, 2, 1])]
    streams = [started(loaded, steps[0]) for steps in conversations]
    for steps in conversations, conversations[::-1]:
        for turn in 1, 2:
            last = [stream.run(own[turn])["y"] for stream, own in zip(streams, steps, strict=True)]
        np.testing.assert_equal(last, [[*fed_back(loaded, own)][-1]["y"] for own in steps])
        for stream, own in zip(streams, steps[::-1], strict=True):
            stream.reset()
            stream.run({"tokens": own[0], **empty_state(1)})


def test_the_plan_is_that_of_the_latest_token():
    loaded, steps = decoder(), prompts(1, [3, 1, 5])
    stream = started(loaded, steps[0])
    for tokens in steps[1:]:
        stream.run(tokens)
        assert loaded.plan.steps[0].type == f"float32[1, {tokens.size}, 2, 8]"


def test_a_cache_that_is_also_carried_to_a_plain_input():
    text = """(float[1,1,1,8] x, float[1,1,P,8] past_k, float[1,1,P,8] past_v, float[1,1,P,8] keys)
        => (float[1,1,1,8] y, float[1,1,L,8] present_k, float[1,1,L,8] present_v, float sum) {
        y, present_k, present_v = Attention(x, x, x, "", past_k, past_v)
        sum = ReduceSum<keepdims = 0>(keys)
    }"""
    loaded = opdock.load(model(text, 23).SerializeToString(), FASTEST)
    stream, x = loaded.stream(CARRY | {"present_k": "keys"}), np.ones((1, 1, 1, 8), np.float32)
    stream.run(x, x, x, x)
    assert [stream.run(x)["sum"] for _ in range(3)] == [16, 24, 32]
