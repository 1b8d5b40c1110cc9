"""Ensembles of decision trees, in their two forms: nodes with ids, and nodes with indices."""

from typing import Any, Literal, TypedDict, Unpack, get_args

import numpy as np

from opdock import ops
from opdock.formats.onnx.lowering.ml.forest import MODES, Branches, Forest, Votes, forest_scores
from opdock.formats.onnx.lowering.ml.scores import (
    Transform,
    best_label,
    label_above,
    of_both_classes,
    samples,
    transformed,
)
from opdock.formats.onnx.lowering.table import Ints, lowers
from opdock.formats.writer import Writer
from opdock.ir import Array, Operand
from opdock.ops.checks import require

_AGGREGATES: dict[str, Any] = {"AVERAGE": "add", "SUM": "add", "MIN": "min", "MAX": "max"}
_MODE_NUMBERS = {f"BRANCH_{name}": number for number, name in enumerate(MODES)} | {"LEAF": -1}
_MEMBER = len(MODES)


class _Nodes(TypedDict, total=False):
    """ONNX's schema has checked their types, which would take long here for a large forest."""

    nodes_featureids: Any
    nodes_missing_value_tracks_true: Any
    nodes_modes: Any
    nodes_truenodeids: Any
    nodes_falsenodeids: Any
    nodes_hitrates: Any  # a hint for speed


class _NodesWithIds(_Nodes, total=False):
    nodes_treeids: Any
    nodes_nodeids: Any
    nodes_values: Any
    nodes_values_as_tensor: Any
    nodes_hitrates_as_tensor: Any
    base_values: Any
    base_values_as_tensor: Any


def _integers(values: Any) -> Array:
    return np.array(() if values is None else values, np.int64).reshape(-1)


def _reals(values: Any, tensor: Any = None) -> Array:
    given = np.asarray(values or () if tensor is None else tensor)
    require(given.dtype.kind == "f", f"values of {given.dtype} are not real numbers")
    return given.astype(np.float64).reshape(-1)


def _nan_is_true(nodes: _Nodes, count: int) -> Array:
    flags = _integers(nodes.get("nodes_missing_value_tracks_true"))
    return flags.astype(bool) if flags.size else np.zeros(count, bool)


def _forest_by_ids(
    nodes: _NodesWithIds, trees: Any, ids: Any, columns: Any, weights: Array
) -> Forest:
    """The arguments after `nodes` list the leaves' votes. A tree's first node is its root."""
    names = nodes.get("nodes_modes", ())
    require(set(names) <= _MODE_NUMBERS.keys(), "a node's mode is not known")
    modes = np.fromiter(map(_MODE_NUMBERS.get, names), np.int64, len(names))
    keys = "treeids", "nodeids", "featureids", "truenodeids", "falsenodeids"
    own_trees, own_ids, features, if_true, if_false = lists = [
        _integers(nodes.get(f"nodes_{key}")) for key in keys
    ]
    values = _reals(nodes.get("nodes_values"), nodes.get("nodes_values_as_tensor"))
    nan_is_true = _nan_is_true(nodes, modes.size)
    is_even = all(x.shape == modes.shape for x in (*lists, values, nan_is_true))
    require(modes.size and is_even, "the nodes' lists are empty or differ in length")
    is_inner = modes >= 0
    links = np.where(is_inner, np.cumsum(is_inner) - 1, -np.cumsum(~is_inner, dtype=np.int64))
    own = _packed(own_trees, own_ids)
    order = np.argsort(own, kind="stable")
    require(np.diff(own[order]).all(), "two nodes of a tree have the same id")

    def links_to(trees: Array, ids: Array) -> Array:
        wanted = _packed(trees, ids)
        found = order[np.searchsorted(own[order], wanted).clip(max=own.size - 1)]
        require((own[found] == wanted).all(), "a node's id is used, and no node has it")
        return np.asarray(links[found])

    if_true, if_false = (links_to(own_trees[is_inner], x[is_inner]) for x in (if_true, if_false))
    branches = Branches(
        features[is_inner],
        modes[is_inner],
        values[is_inner],
        if_true,
        if_false,
        nan_is_true[is_inner],
    )
    voters, columns = links_to(_integers(trees), _integers(ids)), _integers(columns)
    require(voters.shape == columns.shape == weights.shape, "the votes' lists differ in length")
    is_leaf = voters < 0  # old converters gave votes to inner nodes, which count for nothing
    votes = Votes(~voters[is_leaf], columns[is_leaf], weights[is_leaf])
    roots = links[np.sort(np.unique(own_trees, return_index=True)[1])]
    return Forest(roots, branches, int((~is_inner).sum()), votes)


def _packed(trees: Array, ids: Array) -> Array:
    """One number for each pair of a tree's id and a node's."""
    require(trees.shape == ids.shape, "the lists of trees and of nodes differ in length")
    require(((trees | ids) >> 31 == 0).all(), "an id of a tree or a node is out of range")
    return np.asarray(trees << 32 | ids)


def _aggregated(g: Writer, x: Operand, forest: Forest, columns: int, aggregate: str) -> Operand:
    x = samples(g, x, np.float64 if x.dtype == np.float64 else np.float32)
    scores = forest_scores(g, x, ops.TreeEnsemble(columns, _AGGREGATES[aggregate]), forest)
    return g.div(scores, forest.roots.size) if aggregate == "AVERAGE" else scores


def _with_base(g: Writer, scores: Operand, base: Array) -> Operand:
    require(base.size in (0, scores.shape[1]), f"{base.size} base values do not fit {scores}")
    return g.add(scores, g.constant(base, scores.dtype)) if base.any() else scores


@lowers("ai.onnx.ml.TreeEnsembleRegressor")
def tree_regressor(
    g: Writer,
    x: Operand,
    *,
    n_targets: int = 1,
    aggregate_function: Literal["AVERAGE", "SUM", "MIN", "MAX"] = "SUM",
    post_transform: Transform = "NONE",
    target_treeids: Any = None,
    target_nodeids: Any = None,
    target_ids: Any = None,
    target_weights: Any = None,
    target_weights_as_tensor: Any = None,
    **nodes: Unpack[_NodesWithIds],
) -> Operand:
    weights = _reals(target_weights, target_weights_as_tensor)
    forest = _forest_by_ids(nodes, target_treeids, target_nodeids, target_ids, weights)
    base = _reals(nodes.get("base_values"), nodes.get("base_values_as_tensor"))
    scores = _with_base(g, _aggregated(g, x, forest, n_targets, aggregate_function), base)
    return g.cast(transformed(g, scores, post_transform), np.float32)


@lowers("ai.onnx.ml.TreeEnsembleClassifier")
def tree_classifier(
    g: Writer,
    x: Operand,
    *,
    classlabels_int64s: Ints = (),
    post_transform: Transform = "NONE",
    class_treeids: Any = None,
    class_nodeids: Any = None,
    class_ids: Any = None,
    class_weights: Any = None,
    class_weights_as_tensor: Any = None,
    **nodes: Unpack[_NodesWithIds],
) -> list[Operand]:
    """Between two classes, converters give only the second's score, and list it as class 0.

    It is a probability if no weight is negative, and else a margin.
    """
    labels, weights = classlabels_int64s, _reals(class_weights, class_weights_as_tensor)
    forest = _forest_by_ids(nodes, class_treeids, class_nodeids, class_ids, weights)
    base = _reals(nodes.get("base_values"), nodes.get("base_values_as_tensor"))
    voted, is_share = np.unique(forest.votes.columns).tolist(), bool((weights >= 0).all())
    if len(labels) == 2 and voted == [0]:
        score = _with_base(g, _aggregated(g, x, forest, 1, "SUM"), base[:1])
        results = of_both_classes(g, score, post_transform, is_share=is_share)
    else:
        base = np.append(base, 0) if (base.size, len(labels)) == (1, 2) else base
        scores = _with_base(g, _aggregated(g, x, forest, len(labels), "SUM"), base)
        results = transformed(g, scores, post_transform)
        if len(labels) != 2 or voted != [1]:
            return [best_label(g, labels, scores), g.cast(results, np.float32)]
        score = g.slice(scores, {1: range(1, 2)})
    return [label_above(g, labels, score, 0.5 if is_share else 0), g.cast(results, np.float32)]


@lowers("ai.onnx.ml.TreeEnsemble")
def tree_ensemble(
    g: Writer,
    x: Operand,
    *,
    tree_roots: Any,
    nodes_splits: Any,
    nodes_trueleafs: Any,
    nodes_falseleafs: Any,
    leaf_targetids: Any,
    leaf_weights: Any,
    membership_values: Any = None,
    n_targets: int = 1,
    aggregate_function: Literal[0, 1, 2, 3] = 1,
    post_transform: Literal[0, 1, 2, 3, 4] = 0,
    **nodes: Unpack[_Nodes],
) -> Operand:
    def links(indices: Any, flags: Any) -> Array:
        indices, is_leaf = _integers(indices), _integers(flags)
        require(indices.shape == is_leaf.shape, "the nodes' lists differ in length")
        require((indices >= 0).all(), "a link is negative")
        return np.asarray(np.where(is_leaf, ~indices, indices))

    modes, columns = _integers(nodes["nodes_modes"]), _integers(leaf_targetids)
    require(((modes >= 0) & (modes <= _MEMBER)).all(), "a node's mode is not known")
    branches = Branches(
        _integers(nodes["nodes_featureids"]),
        modes,
        _reals(None, nodes_splits),
        links(nodes["nodes_truenodeids"], nodes_trueleafs),
        links(nodes["nodes_falsenodeids"], nodes_falseleafs),
        _nan_is_true(nodes, modes.size),
    )
    require(len({array.shape for array in branches}) == 1, "the nodes' lists differ in length")
    votes = Votes(np.arange(columns.size), columns, _reals(None, leaf_weights))
    require(columns.shape == votes.weights.shape, "the leaves' lists differ in length")
    branches = _without_sets(branches, _reals(None, membership_values))
    forest = Forest(_integers(tree_roots), branches, columns.size, votes)
    scores = _aggregated(g, x, forest, n_targets, list(_AGGREGATES)[aggregate_function])
    return g.cast(transformed(g, scores, get_args(Transform)[post_transform]), x.dtype)


def _without_sets(branches: Branches, members: Array) -> Branches:
    """A test for being in a set becomes a chain of tests for equality, in new nodes at the end.

    `members` has the sets in the order of their nodes, each ended by a NaN.
    """
    owners, count = np.flatnonzero(branches.modes == _MEMBER), len(branches.modes)
    if not owners.size:
        return branches
    is_end = np.isnan(members)
    require(is_end.sum() == owners.size and is_end[-1], "the sets do not fit their nodes")
    # Nothing equals NaN, so the NaN that ends a set is a test too, and so is the node's own.
    of_member = owners[np.cumsum(is_end) - is_end]
    added = Branches(*(array[of_member] for array in branches))
    following = np.where(is_end, added.if_false, count + 1 + np.arange(members.size))
    added = added._replace(values=members, if_false=following)
    joined = Branches(*map(np.concatenate, zip(branches, added, strict=True)))
    joined.values[owners] = np.nan
    joined.if_false[owners] = count + np.searchsorted(of_member, owners)
    joined.modes[joined.modes == _MEMBER] = MODES.index("EQ")
    return joined
