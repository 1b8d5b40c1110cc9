"""The native kernels of attention and rotary positions, on every instruction set."""

import numpy as np
import pytest

import opdock
from opdock_neon import _native
from opdock_neon._native import ZeroedRows
from support.arrays import noise
from support.native import assert_close, run_kernel

UNCACHED = 0, 0, 0


def reference(q, k, v, mask=None, starts=None, before=-1, after=-1, cap=0, zeroed=ZeroedRows.none):
    k, v = (x.repeat(q.shape[1] // x.shape[1], axis=1) for x in (k, v))
    with np.errstate(all="ignore"):
        scores = (q[:, :, :, None].astype(np.float64) * k[:, :, None]).sum(axis=4) * 0.3
        scores = cap * np.tanh(scores / cap) if cap else scores
        scores = scores if mask is None else scores + mask
        first = k.shape[2] - q.shape[2] if starts is None else starts.reshape(-1, 1, 1, 1)
        ahead = np.arange(k.shape[2]) - np.arange(q.shape[2])[:, None] - first
        is_hidden = (before >= 0) & (ahead < -before) | (after >= 0) & (ahead > after)
        scores = np.where(is_hidden, -np.inf, scores)
        peaks = scores.max(axis=3, keepdims=True)
        weights = np.exp(scores - peaks) / np.exp(scores - peaks).sum(axis=3, keepdims=True)
        if zeroed != ZeroedRows.none:
            is_zero = np.isnan(weights) if zeroed == ZeroedRows.nan else peaks == -np.inf
            weights = np.where(is_zero, 0, weights)
        return (weights[..., None] * v[:, :, None]).sum(axis=3)


def check(q, k, v, mask=None, starts=None, before=-1, after=-1, cap=0, zeroed=ZeroedRows.none):
    mask_shape = () if mask is None else mask.shape
    options = before, after, 0.3, cap, zeroed, UNCACHED, UNCACHED, np.nan, False
    kernel = _native.attention(q.shape, v.shape, mask_shape, starts is not None, *options)
    inputs = [x for x in (q, k, v, mask, starts) if x is not None]
    expected = reference(q, k, v, mask, starts, before, after, cap, zeroed)
    exact = bool(np.isfinite(expected).all())  # a NaN may have either sign
    assert_close(run_kernel(kernel, inputs, expected.shape, exact=exact), expected)


def operands(positions, length, depth=8, channels=8):
    shapes = (2, 4, positions, depth), (2, 2, length, depth), (2, 2, length, channels)
    return [noise(*shape, seed=seed) for seed, shape in enumerate(shapes)]


# A single query goes by rows, and 19 fill tiles unevenly.
both_methods = pytest.mark.parametrize("positions", [1, 19])


@both_methods
@pytest.mark.parametrize(
    ("length", "depth", "channels"), [(1, 1, 1), (5, 16, 64), (96, 7, 3), (99, 21, 13 * 16 + 1)]
)
def test_sizes(float_isa, positions, length, depth, channels):
    check(*operands(positions, length, depth, channels))


@pytest.mark.parametrize(("sharers", "positions"), [(1, 1), (3, 1), (4, 1), (7, 1), (2, 2)])
def test_a_few_queries_share_their_keys(float_isa, sharers, positions):
    _, k, v = operands(positions, 101, 21, 70)
    check(noise(2, 2 * sharers, positions, 21), k, v, before=98, after=0)


@both_methods
@pytest.mark.parametrize(("before", "after"), [(-1, 0), (0, 0), (100, 0), (3, 5), (2, -1)])
def test_windows(float_isa, positions, before, after):
    for starts in None, np.int32([90, -3]):
        check(*operands(positions, 200), None, starts, before, after, 2, ZeroedRows.hidden)


@both_methods
@pytest.mark.parametrize("shared", [(), (0,), (1, 2), (0, 1, 2), (3,)])
def test_masks_broadcast(float_isa, positions, shared):
    shape = [1 if axis in shared else size for axis, size in enumerate((2, 4, positions, 101))]
    check(*operands(positions, 101), noise(*shape))


@both_methods
@pytest.mark.parametrize("zeroed", [ZeroedRows.none, ZeroedRows.hidden, ZeroedRows.nan])
def test_values_that_are_not_finite(float_isa, positions, zeroed):
    q, k, v = operands(positions, 120)
    mask = np.zeros((2, 4, 1, 120), np.float32)
    mask[0, 0, :, :110] = mask[0, 1] = mask[1, 0, :, 7] = -np.inf
    mask[0, 2, :, 5], mask[0, 3], mask[1, 3, :, 100] = np.inf, np.finfo(np.float32).min, np.nan
    k[1, 0, 7, 0] = v[0, 0, 3, 1] = v[1, 1, 119, 2] = np.nan
    check(q, k, v, mask, zeroed=zeroed)


@both_methods
@pytest.mark.parametrize("lengths", [(0, 0), (96, 96), (101, 37), (120, 120)])
def test_a_cache_in_a_store_gives_the_very_same(float_isa, positions, lengths):
    q, k, v = operands(positions, 120, 21, 17)
    starts, stores, fresh = np.int32([101, 60]), [], []
    for whole, cached in zip((k, v), lengths, strict=True):
        stores.append(np.full((7, 2, 130, whole.shape[3]), np.nan, np.float32))
        stores[-1][4:6, :, :cached] = whole[:, :, :cached]
        fresh.append(whole[:, :, cached:].copy())

    def attend(caches, *inputs):
        options = True, 70, 0, 0.3, 0, ZeroedRows.none
        kernel = _native.attention(q.shape, v.shape, (), *options, *caches, np.nan, False)
        return run_kernel(kernel, [q, *inputs], (*q.shape[:3], 17))

    np.testing.assert_array_equal(
        attend([(7, 130, cached) for cached in lengths], *fresh, starts, *stores, np.int32([2, 2])),
        attend([UNCACHED] * 2, k, v, starts),
    )


@pytest.mark.parametrize("cache", [(2, 4, 5), (2, 9, 7), (1, 4, 4), (0, 4, 4)])
def test_a_cache_outside_its_store_is_refused(cache):
    options = (), False, -1, -1, 1, 0, ZeroedRows.none
    with pytest.raises(ValueError, match="the cache is"):
        _native.attention((2, 1, 1, 8), (2, 1, 6, 8), *options, cache, UNCACHED, np.nan, False)


@pytest.mark.parametrize("slot", [-1, 2])
def test_a_slot_outside_its_store_is_refused(slot):
    options = (), False, -1, -1, 1, 0, ZeroedRows.none
    kernel = _native.attention(
        (2, 1, 1, 8), (2, 1, 6, 8), *options, (5, 9, 5), UNCACHED, np.nan, False
    )
    x, values, store = noise(2, 1, 1, 8), noise(2, 1, 6, 8), noise(5, 1, 9, 8)
    with pytest.raises(opdock.InputError, match="outside its store"):
        kernel.run([x, x, values, store, np.int32([slot, 0])], np.empty_like(x))


@both_methods
@pytest.mark.parametrize("kept_axes", ["3", "023", "12"])
def test_a_fill_takes_the_place_of_any_score(float_isa, positions, kept_axes):
    q, k, v = operands(positions, 101)
    shape = [n if str(axis) in kept_axes else 1 for axis, n in enumerate((2, 4, positions, 101))]
    mask = np.where(noise(*shape) > 0, np.float32(-3), noise(*shape, seed=1))
    mask[..., 0], k[:, :, 0, 0] = -3, np.nan
    options = False, -1, -1, 0.3, 0, ZeroedRows.none, UNCACHED, UNCACHED, -3, False
    scores = np.where(mask == -3, 0, q @ k.repeat(2, 1).swapaxes(2, 3) * 0.3) + mask
    expected = np.exp(scores) / np.exp(scores).sum(3, keepdims=True) @ v.repeat(2, 1)
    kernel = _native.attention(q.shape, v.shape, mask.shape, *options)
    assert_close(run_kernel(kernel, [q, k, v, mask], expected.shape), expected)


def test_no_keys_give_zeros(float_isa):
    q, k, v = operands(3, 0)
    kernel = _native.attention(
        q.shape, v.shape, (), False, -1, -1, 1, 0, ZeroedRows.none, *[UNCACHED] * 2, np.nan, False
    )
    assert not run_kernel(kernel, [q, k, v], q.shape).any()


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize(("width", "channels"), [(2, 2), (64, 64), (38, 41)])
def test_rotation(float_isa, interleaved, width, channels):
    x, (cosines, sines) = noise(2, 3, 5, channels), noise(2, 2, 1, 5, width)
    pairs = np.arange(width).reshape(-1, 2).T if interleaved else np.arange(width).reshape(2, -1)
    turned, expected = np.empty((2, 3, 5, width)), x.copy()
    turned[..., pairs[0]], turned[..., pairs[1]] = -x[..., pairs[1]], x[..., pairs[0]]
    expected[..., :width] = x[..., :width] * cosines + turned * sines
    kernel = _native.rope(x.shape, cosines.shape, interleaved)
    assert_close(run_kernel(kernel, [x, cosines, sines], x.shape), expected)
