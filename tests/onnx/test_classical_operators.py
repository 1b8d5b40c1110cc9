"""The operators of ai.onnx.ml, in the forms that scikit-learn's converter does not write."""

import numpy as np
import pytest

import opdock
from support.arrays import noise
from support.onnx_oracle import assert_agrees, load, ml_model, onnx

MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
LEVELS = np.float32([-np.inf, -1, 0, 0.5, 2, np.inf])


def tensor(values, dtype):
    return onnx.numpy_helper.from_array(np.array(values, dtype))


def random_trees(random, count, *, shuffled=False):
    """Full trees of seven nodes, with ids that are neither dense nor in order."""
    ids = np.array([0, 9, 4, 13, 2, 11, 6])
    order = np.r_[0, 1 + random.permutation(6)] if shuffled else np.arange(7)
    modes = [
        [*(f"BRANCH_{mode}" for mode in random.choice(MODES, 3)), *["LEAF"] * 4]
        for _ in range(count)
    ]
    nodes = {
        "nodes_treeids": np.arange(count).repeat(7),
        "nodes_nodeids": np.tile(ids[order], count),
        "nodes_truenodeids": np.tile(ids[[1, 3, 5, 0, 0, 0, 0]][order], count),
        "nodes_falsenodeids": np.tile(ids[[2, 4, 6, 0, 0, 0, 0]][order], count),
        "nodes_modes": np.array(modes)[:, order].ravel(),
        "nodes_featureids": random.integers(0, 3, 7 * count),
        "nodes_values": random.choice(LEVELS, 7 * count),
        "nodes_missing_value_tracks_true": random.integers(0, 2, 7 * count),
    }
    votes = {"treeids": np.arange(count).repeat(4), "nodeids": np.tile(ids[3:], count)}
    return {name: values.tolist() for name, values in nodes.items()}, votes


def prefixed(prefix, **votes):
    return {f"{prefix}_{name}": np.asarray(values).tolist() for name, values in votes.items()}


def rows(random, dtype=np.float32):
    return random.choice(np.append(LEVELS, [np.nan, 0.2]), (300, 3)).astype(dtype)


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("seed", range(3))
def test_every_comparison_at_its_threshold_and_on_nan(aggregate, seed):
    random = np.random.default_rng(seed)
    nodes, votes = random_trees(random, 11, shuffled=seed > 0)
    votes = prefixed("target", **votes, ids=random.integers(0, 3, 44), weights=noise(44))
    options = {"n_targets": 4, "aggregate_function": aggregate}
    x = rows(random)
    assert_agrees(ml_model("TreeEnsembleRegressor", x, **nodes, **votes, **options), [x], [x[:1]])


@pytest.mark.parametrize(
    ("column", "is_positive", "transform"),
    [(0, True, "NONE"), (0, False, "NONE"), (0, False, "LOGISTIC"), (1, False, "LOGISTIC")],
)
def test_one_score_for_two_classes(column, is_positive, transform):
    random = np.random.default_rng(0)
    nodes, votes = random_trees(random, 2)
    weights = abs(noise(8)) / 3 if is_positive else noise(8)
    votes = prefixed("class", **votes, ids=[column] * 8, weights=weights)
    options = {
        "classlabels_int64s": [7, 3],
        "post_transform": transform,
    }
    options["base_values"] = None if column else [0.1]
    x = rows(random)
    assert_agrees(ml_model("TreeEnsembleClassifier", x, "ab", **nodes, **votes, **options), [x])


def test_thresholds_in_float64():
    nodes, votes = random_trees(np.random.default_rng(0), 3)
    nodes["nodes_values_as_tensor"] = tensor(np.add(nodes.pop("nodes_values"), 1e-12), np.float64)
    votes = prefixed("target", **votes, ids=[0] * 12, weights=noise(12))
    x = rows(np.random.default_rng(0), np.float64)
    assert_agrees(ml_model("TreeEnsembleRegressor", x, n_targets=1, **nodes, **votes), [x])


def test_the_form_with_indices_and_sets():
    x = np.float32([[v] for v in (1, 2, 3, 4, 5, 6, np.nan)])
    trees = {
        "tree_roots": [1],
        "nodes_modes": tensor([6, 0, 6], np.uint8),
        "nodes_featureids": [0, 0, 0],
        "nodes_splits": tensor([0, 3, 0], np.float32),
        "nodes_truenodeids": [0, 0, 2],
        "nodes_trueleafs": [1, 0, 1],
        "nodes_falsenodeids": [1, 2, 3],
        "nodes_falseleafs": [1, 0, 1],
        "membership_values": tensor([1, 3, np.nan, 5, np.nan], np.float32),
        "leaf_targetids": [0, 1, 0, 1],
        "leaf_weights": tensor([1, 2, 3, 4], np.float32),
    }
    (y,) = load(ml_model("TreeEnsemble", x, version=5, n_targets=2, **trees)).run(x).values()
    assert y.tolist() == [[1, 0], [0, 2], [1, 0], [0, 4], [3, 0], [0, 4], [0, 4]]


@pytest.mark.parametrize(
    ("name", "position", "value", "problem"),
    [
        ("nodes_truenodeids", 1, 0, "a tree has a cycle"),
        ("nodes_truenodeids", 1, 99, "no node has it"),
        ("nodes_nodeids", 1, 0, "the same id"),
        ("nodes_nodeids", 1, -1, "id of a tree or a node is out of range"),
        ("nodes_featureids", 0, 3, "read feature 3"),
        ("nodes_featureids", 0, -1, "a feature is out of range"),
        ("nodes_modes", 0, "BRANCH", "mode is not known"),
        ("target_ids", 0, 1, "target is out of range"),
    ],
)
def test_unsound_trees(name, position, value, problem):
    nodes, votes = random_trees(np.random.default_rng(0), 1)
    nodes |= prefixed("target", **votes, ids=[0] * 4, weights=noise(4))
    nodes[name][position] = value
    with pytest.raises(opdock.ModelError, match=problem):
        load(ml_model("TreeEnsembleRegressor", noise(1, 3), n_targets=1, **nodes)).run(noise(1, 3))


@pytest.mark.parametrize("transform", ["LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO", "PROBIT"])
def test_transforms(transform):
    x = np.float32([[0.2, 0.7], [0, 0.9], [0.45, 0.1]])
    weights = {"coefficients": [1.0, 0, 0, 1, 0.5, 0.5], "intercepts": [0.0] * 3, "targets": 3}
    assert_agrees(ml_model("LinearRegressor", x, post_transform=transform, **weights), [x])


def test_a_transform_on_which_the_runtimes_disagree_is_refused():
    proto = ml_model("LinearRegressor", noise(1, 1), coefficients=[1.0], post_transform="LOGISTIC")
    with pytest.raises(opdock.UnsupportedError, match="LOGISTIC of one score"):
        load(proto).run(noise(1, 1))


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC"])
def test_a_linear_classifier_with_one_row(transform):
    options = {"coefficients": [1.0, -2.0], "intercepts": [0.1], "classlabels_ints": [5, 9]}
    x = noise(9, 2)
    assert_agrees(ml_model("LinearClassifier", x, "ab", post_transform=transform, **options), [x])


@pytest.mark.parametrize(
    ("x", "keys"),
    [
        (np.int64([3, -1, 9, 4, 2**62, -(2**63)]), {"keys_int64s": [4, -1, 3]}),
        (np.int64([3, -1, 9, 2**40, 2**62, 0]), {"keys_int64s": [2**40, -1, 3]}),
        (np.float32([0.5, np.nan, -9, 9, 2, 1]), {"keys_floats": [2.0, np.nan, 0.5]}),
        (np.float32([0.5, np.nan, -9, 9, 2, 1]), {"keys_floats": [2.0, 1.0, 0.5]}),
    ],
)
def test_label_encoder(x, keys):
    assert_agrees(
        ml_model("LabelEncoder", x, version=4, values_floats=[1.0, 2.0, 3.0], **keys), [x]
    )
    assert_agrees(
        ml_model("LabelEncoder", x, version=4, values_int64s=[1, 2, 3], default_int64=7, **keys),
        [x],
    )


def test_an_unknown_category_may_be_an_error():
    x = np.int64([[4, 2]])
    loaded = assert_agrees(ml_model("OneHotEncoder", x, cats_int64s=[2, 4, 6], zeros=0), [x])
    with pytest.raises(opdock.InputError, match="out of range"):
        loaded.run(x + 1)


@pytest.mark.parametrize("size", [2, 5])
def test_feature_vectorizer(size):
    x = np.int64([[1, 2, 3], [4, 5, 6]])
    assert_agrees(ml_model("FeatureVectorizer", x, inputdimensions=[size]), [x])


def test_an_imputer_of_integers():
    x = np.int64([[1, -1], [-1, 5]])
    options = {"imputed_value_int64s": [7, 8], "replaced_value_int64": -1}
    assert_agrees(ml_model("Imputer", x, **options), [x])
