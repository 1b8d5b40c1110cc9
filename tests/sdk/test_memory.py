from itertools import combinations

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from opdock import ops, pack_blocks
from opdock.testing import load_graph
from support.arrays import noise
from support.toy_backends import toy_backend

blocks = st.tuples(st.integers(0, 999), st.integers(0, 9), st.integers(0, 4)).map(
    lambda drawn: (drawn[0], drawn[1], drawn[1] + drawn[2])
)


@settings(deadline=None, derandomize=True, database=None)
@given(st.lists(blocks, max_size=20))
def test_blocks_that_share_a_step_never_overlap(blocks):
    offsets, total = pack_blocks(blocks, alignment=16)
    placed = [
        (set(range(offset, offset + size)), set(range(first, last + 1)))
        for offset, (size, first, last) in zip(offsets, blocks, strict=True)
    ]
    assert all(offset % 16 == 0 for offset in offsets)
    assert all(max(memory, default=-1) < total for memory, _ in placed)
    for (memory, steps), (other_memory, other_steps) in combinations(placed, 2):
        assert memory.isdisjoint(other_memory) or steps.isdisjoint(other_steps)


def test_a_fragmented_arena_keeps_its_blocks_apart():
    random = np.random.default_rng(0)
    sizes, firsts = 64 * random.integers(1, 500, 600), np.arange(600)
    lasts = firsts + random.exponential(150, 600).astype(int)
    offsets, total = pack_blocks(np.stack([sizes, firsts, lasts], 1).tolist())
    starts = np.array(offsets)
    begins_first = (starts[:, None] < starts + sizes) & (firsts[:, None] <= lasts)
    np.testing.assert_array_equal(begins_first & begins_first.T, np.eye(600, dtype=bool))
    assert total == (starts + sizes).max()


def test_tensors_that_all_live_to_the_end_leave_no_gap():
    blocks = [(64 * (1 + step * 37 % 101), step, 10**9) for step in range(1000)]
    assert pack_blocks(blocks)[1] == sum(size for size, _, _ in blocks)


def test_a_chain_needs_two_buffers_however_long():
    def chain(graph, x):
        for _ in range(50):
            x = graph.add(ops.Relu(), x)
        return x

    x = noise(256)
    assert load_graph(chain, [x], [toy_backend("a")]).plan.arena_bytes == {"host": 2 * x.nbytes}
