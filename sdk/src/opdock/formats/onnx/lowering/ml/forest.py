"""From trees as ONNX lists them to the tables of the IR's `TreeEnsemble`, which has one test.

A forest may have millions of nodes, so all of this works on arrays.
"""

from typing import NamedTuple

import numpy as np

from opdock import ops
from opdock.formats.writer import Writer
from opdock.ir import Array, DType, Operand
from opdock.ops.checks import require

MODES = ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")
"""A node's comparison of an element with its value, numbered as in ONNX's `TreeEnsemble`."""

_LEQ, _LT, _GTE, _GT, _EQ, _NEQ = range(6)
_NEUTRAL = {"add": 0.0, "max": -np.inf, "min": np.inf}


class Branches(NamedTuple):
    """The inner nodes. A link is the index of one of them, or `~index` of a leaf."""

    features: Array
    modes: Array
    values: Array
    if_true: Array
    if_false: Array
    nan_is_true: Array


class Votes(NamedTuple):
    """What the leaves give: a leaf may have any number of votes, each for a column."""

    leaves: Array
    columns: Array
    weights: Array


class Forest(NamedTuple):
    roots: Array
    branches: Branches
    leaf_count: int
    votes: Votes


def forest_scores(g: Writer, x: Operand, attrs: ops.TreeEnsemble, forest: Forest) -> Operand:
    """The combined votes for each row of `x`; 0 for a column that gets none."""
    roots, branches, leaves, votes = forest
    count = len(branches.modes)
    for links in roots, branches.if_true, branches.if_false:
        require(((links >= -leaves) & (links < count)).all(), "a link leads to no node or leaf")
    is_known = (branches.features >= 0) & (branches.features < 2**31)
    require(is_known.all(), "a feature is out of range")
    roots, branches = _in_order(roots, branches)
    roots, features, thresholds, links = _as_thresholds(roots, branches, x.dtype)
    values, starts = _as_runs(g, attrs, votes, leaves, x.dtype)
    tables = (roots, features, thresholds, links, values, starts)
    types = (np.int32, np.int32, x.dtype, np.int32, x.dtype, np.int32)
    scores = g.op(attrs, x, *map(g.constant, tables, types))
    if attrs.combine == "add":
        return scores
    return g.where(g.equal(scores, _NEUTRAL[attrs.combine]), 0, scores)


def _renumbered(links: Array, places: Array) -> Array:
    result = links.copy()
    result[links >= 0] = places[links[links >= 0]]
    return result


def _in_order(roots: Array, branches: Branches) -> tuple[Array, Branches]:
    """The same trees, with each node after all that link to it."""
    links = np.stack([branches.if_true, branches.if_false], axis=1)
    count = len(links)
    if ((links < 0) | (links > np.arange(count)[:, None])).all():
        return roots, branches
    waiting = np.bincount(links[links >= 0], minlength=count)
    levels = [np.flatnonzero(waiting == 0)]
    while levels[-1].size:
        reached = links[levels[-1]]
        children, arrivals = np.unique(reached[reached >= 0], return_counts=True)
        waiting[children] -= arrivals
        levels.append(children[waiting[children] == 0])
    order = np.concatenate(levels)
    require(order.size == count, "a tree has a cycle")
    places, moved = np.argsort(order), Branches(*(array[order] for array in branches))
    if_true, if_false = (_renumbered(links, places) for links in (moved.if_true, moved.if_false))
    return _renumbered(roots, places), moved._replace(if_true=if_true, if_false=if_false)


def _as_thresholds(roots: Array, branches: Branches, dtype: DType) -> tuple[Array, ...]:
    """Roots, features, thresholds and links, with every test made of "is greater than".

    Being less than a value is being no greater than the float below it. A test of equality takes
    two nodes: one for what is greater, and after it one for what is less.
    """
    modes = branches.modes
    is_double = (modes == _EQ) | (modes == _NEQ)
    sources = np.repeat(np.arange(len(modes)), 1 + is_double)
    places = np.cumsum(1 + is_double) - 1 - is_double
    if_true, if_false = (_renumbered(x, places) for x in (branches.if_true, branches.if_false))

    def where_to(*true_in: int) -> Array:
        return np.where(np.isin(modes, true_in), if_true, if_false)

    with np.errstate(over="ignore"):
        values = branches.values.astype(dtype)
        below = np.nextafter(values, dtype.type(-np.inf))
    if_unordered = where_to(_NEQ)
    is_number = ~np.isnan(values)
    if_equal = np.where(is_number, where_to(_LEQ, _GTE, _EQ), if_unordered)
    if_greater = np.where(is_number, where_to(_GTE, _GT, _NEQ), if_unordered)
    if_less = np.where(values > -np.inf, where_to(_LEQ, _LT, _NEQ), if_equal)
    if_nan = np.where(branches.nan_is_true, if_true, if_unordered)

    is_strict = (modes == _LT) | (modes == _GTE)
    thresholds = np.where(is_strict, below, values)[sources]
    links = np.stack([np.where(is_double, places + 1, if_less), if_greater, if_nan], 1)[sources]
    seconds = places[is_double] + 1
    thresholds[seconds] = below[is_double]
    links[seconds] = np.stack([if_less, if_equal, if_nan], 1)[is_double]
    return _renumbered(roots, places), branches.features[sources], thresholds, links


def _as_runs(
    g: Writer, attrs: ops.TreeEnsemble, votes: Votes, count: int, dtype: DType
) -> tuple[Array, Array]:
    """Each leaf's votes as a run of neighbouring columns, and where the run starts.

    A run is all classes in a random forest, and one in boosted trees.
    """
    is_sound = (votes.columns >= 0) & (votes.columns < attrs.columns)
    require(0 < attrs.columns < 2**31 and is_sound.all(), "a leaf's target is out of range")
    starts = np.full(count, attrs.columns - 1)
    np.minimum.at(starts, votes.leaves, votes.columns)
    width = int((votes.columns - starts[votes.leaves]).max(initial=0)) + 1
    starts = np.minimum(starts, attrs.columns - width)
    g.reserve([count, width], dtype)
    values = np.full((count, width), _NEUTRAL[attrs.combine], dtype)
    combine: np.ufunc = {"add": np.add, "max": np.maximum, "min": np.minimum}[attrs.combine]
    with np.errstate(all="ignore"):
        places = votes.leaves * width + votes.columns - starts[votes.leaves]
        combine.at(values.reshape(-1), places, votes.weights.astype(dtype))
    return values, starts
