"""Open sizes compute as integers do, and a decision about them holds wherever its guards do."""

import math
import operator
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opdock.compiler.guard_check import GuardCheck
from opdock.ir.sizes import Evaluation, Symbol, bounds, recording, sliced
from opdock.ops.checks import broadcast
from opdock.sizes import Formulas, greatest, is_positive, least, length, same, size_of

SYMBOLS = Symbol("n"), Symbol("m")
N, M = map(size_of, SYMBOLS)

ARITHMETIC = [
    *(operator.add, operator.sub, operator.mul, least, greatest),
    lambda a, b: a // greatest(b, 1),
    lambda a, b: a % greatest(b, 1),
    lambda a, b: a // -3 + is_positive(b),
]
DECISIONS = [operator.eq, operator.lt, operator.ge, max, lambda a, b: int(a), lambda a, b: not a]
INSTRUCTIONS = {
    "add": operator.add,
    "mul": operator.mul,
    "min": min,
    "max": max,
    "floor_div": lambda a, b: a // b if b else 0,
    "is_positive": lambda a, b: int(a > 0),
}

trees = st.recursive(
    st.sampled_from("nm") | st.integers(-4, 9),
    lambda inner: st.tuples(st.sampled_from(ARITHMETIC), inner, inner),
    max_leaves=8,
)
pairs = st.tuples(st.integers(0, 3) | st.integers(0, 40), st.integers(0, 3) | st.integers(0, 40))
seeded = settings(derandomize=True, deadline=None, max_examples=300)


def value(tree, n, m):
    if isinstance(tree, tuple):
        return tree[0](value(tree[1], n, m), value(tree[2], n, m))
    return {"n": n, "m": m}.get(tree, tree)


def at(pair):
    return dict(zip(SYMBOLS, pair, strict=True))


@seeded
@given(trees, pairs)
def test_an_expression_has_the_value_of_its_arithmetic_within_its_bounds(tree, pair):
    size, expected = value(tree, N, M), value(tree, *pair)
    low, high = bounds(size)
    assert Evaluation(at(pair)).size(size) == expected
    assert low <= expected <= high


def table_of(formulas, pair):
    table = []
    for name, a, b in formulas.instructions:
        if name in INSTRUCTIONS:
            table.append(INSTRUCTIONS[name](table[a], table[b]))
        else:
            table.append(pair[a] if name == "symbol" else a)
    return table


@seeded
@given(trees, pairs)
def test_formulas_give_the_same_value(tree, pair):
    formulas = Formulas([N, M])
    entry = formulas.entry(value(tree, N, M))
    assert table_of(formulas, pair)[entry] == value(tree, *pair)


@seeded
@given(st.lists(trees, max_size=4), pairs)
def test_formulas_give_the_same_product(factors, pair):
    formulas = Formulas([N, M])
    entry = formulas.product([value(tree, N, M) for tree in factors])
    assert table_of(formulas, pair)[entry] == math.prod(value(tree, *pair) for tree in factors)


@seeded
@given(st.sampled_from(DECISIONS), trees, trees, pairs, st.lists(pairs, min_size=20, max_size=20))
def test_a_decision_holds_wherever_its_guards_do(decide, a, b, example, others):
    with recording(at(example)) as decided:
        answer = decide(value(a, N, M), value(b, N, M))
    assert Evaluation(at(example)).passes(decided.guards)
    for pair in (example, *others):
        if (evaluation := Evaluation(at(pair))).passes(decided.guards):
            assert evaluation.size(answer) == decide(value(a, *pair), value(b, *pair))


@seeded
@given(st.sampled_from(DECISIONS), trees, trees, pairs, st.lists(pairs, min_size=20, max_size=20))
def test_guards_that_are_checked_again_give_the_same(decide, a, b, example, others):
    with recording(at(example)) as decided:
        decide(value(a, N, M), value(b, N, M))
    check = GuardCheck(decided.guards)
    for pair in (example, *others):
        assert check.passes(at(pair)) == Evaluation(at(pair)).passes(decided.guards)


@seeded
@given(*[st.none() | st.integers(-6, 6)] * 2, st.sampled_from([1, 2, -1, -3]), pairs)
def test_a_slice_of_an_open_size_is_python_s(start, stop, step, pair):
    with recording(at((5, 0))) as decided:
        taken = sliced(N, start, stop, step)
    evaluation, expected = Evaluation(at(pair)), range(pair[0])[start:stop:step]
    assert not decided.guards
    assert evaluation.size(length(taken)) == len(expected)
    assert list(evaluation(taken)) == list(expected)


@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_a_comparison_with_a_number_is_guarded_no_more_than_it_must_be(name):
    compare = getattr(operator, name)
    for slope, offset, number, example in product((-3, 1, 2), (-4, 0, 5), range(-7, 8), (0, 2, 5)):
        with recording(at((example, 0))) as decided:
            answer = compare(slope * N + offset, number)
        for n in range(14):
            is_same = compare(slope * n + offset, number) == answer
            assert Evaluation(at((n, 0))).passes(decided.guards) == is_same


def test_equal_sizes_are_known_to_be_the_same():
    assert same((N + M) * (N - M), N * N - M * M)
    assert same((6 * N * M + 3) // 3, 2 * M * N + 1)
    assert same(least(N, N + 1), N)
    assert not same(N, M)


def test_a_product_of_long_sums_keeps_its_value():
    def sums(n, m):
        return [sum(least(x, bound) for bound in range(1, 40)) - 9 for x in (n, m, n + m)]

    size = math.prod(sums(N, M))
    for pair in (0, 0), (3, 50), (17, 1):
        assert Evaluation(at(pair)).size(size) == math.prod(sums(*pair))


def test_what_is_true_at_every_shape_needs_no_guard():
    with recording(at((1, 1))) as decided:
        assert N + 1 > N
        assert least(N, 5) <= N
        assert (N + 1) // 2 >= N // 2
        assert N - N // 3 >= 0
    assert not decided.guards


@pytest.mark.parametrize("read", [range, np.zeros, lambda n: "abcdef"[:n], lambda n: n in {3}])
def test_nothing_reads_a_size_without_a_guard(read):
    with recording(at((3, 0))) as decided:
        read(N)
    assert not Evaluation(at((4, 0))).passes(decided.guards)


def test_threads_that_make_one_size_get_the_same():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(3) as pool:
            first, *others = pool.map(lambda _: tuple(N + k for k in range(10_000)), range(3))
    finally:
        sys.setswitchinterval(usual)
    assert all(same(first, other) for other in others)


def test_a_size_broadcasts_with_the_length_of_a_range_over_it():
    with recording({SYMBOLS[0]: 5}) as decided:
        assert same(broadcast((greatest(N - 2, 0),), (N - 2,)), (N - 2,))
    assert not Evaluation({SYMBOLS[0]: 1}).passes(decided.guards)


def test_a_comparison_with_a_type_s_limit_does_not_fix_a_size():
    with recording({SYMBOLS[0]: 5}) as decided:
        assert (N > 65504.0, N <= 65504.0) == (False, True)
    passes = [Evaluation({SYMBOLS[0]: n}).passes(decided.guards) for n in (0, 65504, 65505)]
    assert passes == [True, True, False]
