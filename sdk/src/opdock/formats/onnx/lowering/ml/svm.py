"""Support vector machines, as LIBSVM defines them."""

from itertools import accumulate, combinations
from typing import Literal, TypedDict, Unpack

import numpy as np

from opdock import ops
from opdock.errors import UnsupportedError
from opdock.formats.onnx.lowering.ml.scores import (
    Floats,
    Transform,
    best_label,
    matrix,
    of_both_classes,
    samples,
    transformed,
)
from opdock.formats.onnx.lowering.table import Ints, lowers
from opdock.formats.writer import Writer
from opdock.ir import Array, Operand
from opdock.ops.checks import require

_LEAST_SHARE = 1e-7
_SWEEPS = 6
"""LIBSVM's search for probabilities mostly ends after two to four passes over the classes."""
_EXPONENT_IN_FLOAT32 = 100
"""Up to this size of the terms of an exponent, their rounding in float32 does not show."""


class _Kernel(TypedDict, total=False):
    kernel_type: Literal["LINEAR", "POLY", "RBF", "SIGMOID"]
    kernel_params: Floats
    support_vectors: Floats


def _product(g: Writer, x: Operand, weights: Array, bias: Array | None = None) -> Operand:
    offsets = None if bias is None else g.constant(bias, x.dtype)
    return g.op(ops.FullyConnected(), x, g.constant(weights, x.dtype), offsets)


def _similarities(g: Writer, x: Operand, count: int, kernel: _Kernel) -> Operand:
    """The kernel function of each sample and each support vector."""
    vectors = matrix(g, kernel.get("support_vectors", ()), count, x, "support values")
    parameters = kernel.get("kernel_params") or (0, 0, 0)
    require(len(parameters) == 3, "kernel_params must be gamma, coef0 and the degree")
    (gamma, offset, degree), kind = parameters, kernel.get("kernel_type", "LINEAR")
    if kind == "RBF":
        return _gaussians(g, x, g.values(vectors).astype(np.float64), gamma)
    products = g.op(ops.FullyConnected(), x, vectors)
    if kind == "LINEAR":
        return products
    shifted = g.add(g.mul(products, gamma), offset)
    return g.binary(ops.Pow(), shifted, degree) if kind == "POLY" else g.op(ops.Tanh(), shifted)


def _gaussians(g: Writer, x: Operand, vectors: Array, gamma: float) -> Operand:
    """exp(-gamma * |x - v|**2) by a matrix product, whose terms cancel: so they are kept small."""
    with np.errstate(all="ignore"):
        centre = vectors.mean(axis=0).astype(np.float32)
        vectors = vectors - centre
        norms = gamma * np.square(vectors).sum(axis=1)
        is_mild = np.abs(norms).max() <= _EXPONENT_IN_FLOAT32
        wide = g.cast(x, np.float32 if is_mild else np.float64)
        centred = g.sub(wide, g.constant(centre, wide.dtype))
        exponents = _product(g, centred, 2 * gamma * vectors, -norms)
    own = g.mul(g.op(ops.Sum((1,)), g.mul(centred, centred)), gamma)
    return g.op(ops.Exp(), g.cast(g.sub(exponents, own), np.float32))


@lowers("ai.onnx.ml.SVMRegressor")
def svm_regressor(
    g: Writer,
    x: Operand,
    *,
    coefficients: Floats = (),
    rho: Floats = (),
    n_supports: int = 0,
    one_class: int = 0,
    post_transform: Literal["NONE"] = "NONE",
    **kernel: Unpack[_Kernel],
) -> Operand:
    require(rho, "rho is missing")
    terms = samples(g, x)
    if n_supports:
        terms = _similarities(g, terms, n_supports, kernel)
    weights = matrix(g, coefficients, 1, terms, "coefficients")
    score = g.op(ops.FullyConnected(), terms, weights, g.constant(rho[:1], np.float32))
    return g.where(g.less(0, score), g.constant(1, np.float32), -1) if one_class else score


@lowers("ai.onnx.ml.SVMClassifier")
def svm_classifier(
    g: Writer,
    x: Operand,
    *,
    coefficients: Floats = (),
    rho: Floats = (),
    vectors_per_class: Ints = (),
    prob_a: Floats = (),
    prob_b: Floats = (),
    classlabels_ints: Ints = (),
    post_transform: Transform = "NONE",
    **kernel: Unpack[_Kernel],
) -> list[Operand]:
    """Each pair of classes has a decision, which is positive for the first. The label is voted."""
    classes, count = len(classlabels_ints), sum(vectors_per_class)
    if not vectors_per_class:
        raise UnsupportedError("a classifier without support vectors is not supported")
    fits = len(vectors_per_class) == classes > 1 and min(vectors_per_class) >= 0
    fits = fits and len(coefficients) == (classes - 1) * count
    require(fits and len(rho) == classes * (classes - 1) // 2, f"it does not fit {classes} classes")
    g.reserve([len(rho), max(count, classes)])
    pairs = list(combinations(range(classes), 2))
    duals, ends = (
        np.reshape(coefficients, (classes - 1, count)),
        [0, *accumulate(vectors_per_class)],
    )
    weights, wins = np.zeros((len(pairs), count)), np.zeros((classes, len(pairs)))
    for pair, (first, second) in enumerate(pairs):
        for own, row in (first, second - 1), (second, first):
            weights[pair, ends[own] : ends[own + 1]] = duals[row, ends[own] : ends[own + 1]]
        wins[[first, second], pair] = 1, -1
    terms = _similarities(g, samples(g, x), count, kernel)
    decisions = _product(g, terms, weights, np.array(rho))
    # Class n starts with the n votes of the pairs in which it is second, and may lose them.
    votes = _product(g, g.cast(g.less(0, decisions), np.float32), wins, np.arange(classes))
    label = best_label(g, classlabels_ints, votes)
    if prob_a or prob_b:
        require(len(prob_a) == len(prob_b) == len(pairs), "prob_a and prob_b do not fit the pairs")
        slopes, offsets = (g.constant(np.negative(v), np.float32) for v in (prob_a, prob_b))
        shares = g.op(ops.Sigmoid(), g.add(g.mul(decisions, slopes), offsets))
        shares = g.op(ops.Clip(_LEAST_SHARE, 1 - _LEAST_SHARE), shares)
        return [label, transformed(g, _coupled(g, shares, classes), post_transform)]
    if classes == 2:
        return [label, of_both_classes(g, decisions, post_transform, is_share=False)]
    return [label, transformed(g, decisions, post_transform)]


def _coupled(g: Writer, shares: Operand, classes: int) -> Operand:
    """The classes' probabilities, from the first class's share in each pair.

    This is the second method of Wu, Lin and Weng (2004): the p that sums to 1 and minimizes p'Qp,
    found one class at a time. LIBSVM stops early, a few thousandths from the minimum, so its steps
    are followed, and a sample that has met its test stays as it is.
    """
    count, upper = shares.shape[1], np.triu_indices(classes, 1)
    places = np.full((classes, classes), 2 * count)
    places[upper], places.T[upper] = np.arange(count), count + np.arange(count)
    listed = g.pad(g.concat([shares, g.sub(1, shares)], 1), {1: (0, 1)})
    ratios = g.op(ops.Gather(1), listed, g.constant(places, np.int32))
    against = g.transpose(ratios, (0, 2, 1))
    diagonal = g.op(ops.Sum((2,)), g.mul(against, against))
    identity = g.constant(np.eye(classes), np.float32)
    q = g.sub(g.mul(identity, diagonal), g.mul(against, ratios))

    def excess(p: Operand) -> Operand:
        """Qp less p'Qp, which is zero at the minimum."""
        product = g.op(ops.BatchMatMul(), q, p)
        return g.sub(product, g.op(ops.Sum((1,)), g.mul(p, product)))

    p = g.full(diagonal.shape, 1 / classes, np.float32)
    units = [g.div(g.slice(identity, {1: range(n, n + 1)}), diagonal) for n in g.unroll(classes)]
    for _ in range(_SWEEPS):
        before, errors = p, excess(p)
        is_done = g.less(g.op(ops.ReduceMax((1,)), g.op(ops.Abs(), errors)), 0.005 / classes)
        for position, unit in enumerate(units):
            moved = g.sub(p, g.mul(excess(p) if position else errors, unit))
            p = g.div(moved, g.op(ops.Sum((1,)), moved))
        p = g.where(is_done, before, p)
    return g.squeeze(p, 2)
