"""Models that skl2onnx converts, against ONNX Runtime."""

import numpy as np
import pytest

from support.onnx_oracle import BACKENDS, load, oracle, work

skl2onnx = pytest.importorskip("skl2onnx")

from sklearn import (  # noqa: E402
    ensemble,
    feature_extraction,
    impute,
    linear_model,
    naive_bayes,
    neighbors,
    preprocessing,
    svm,
    tree,
)
from sklearn.pipeline import make_pipeline  # noqa: E402

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 5)).astype(np.float32)
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2] + RANDOM.normal(0, 0.3, len(X))
FEW = {"n_estimators": 5, "random_state": 0}


def classes(count):
    return 10 * np.digitize(SIGNAL, np.quantile(SIGNAL, np.arange(1, count) / count))


def converted(estimator, x, y=None, **options):
    estimator.fit(x, y)
    return skl2onnx.to_onnx(estimator, x[:1], options=options or None)


def assert_agrees(proto, x, atol=2e-5):
    expect = oracle(proto)
    for backends in BACKENDS:
        loaded = load(proto, backends)
        for rows in x, x[:1]:
            for got, want in zip(loaded.run(rows).values(), expect(rows), strict=True):
                np.testing.assert_allclose(got, want, rtol=1e-4, atol=atol, strict=True)
    return loaded


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize(
    "classifier",
    [
        tree.DecisionTreeClassifier(random_state=0),
        ensemble.RandomForestClassifier(**FEW),
        ensemble.GradientBoostingClassifier(**FEW),
        ensemble.AdaBoostClassifier(**FEW),
        linear_model.LogisticRegression(),
        svm.SVC(),
        svm.SVC(kernel="poly", coef0=1),
        svm.SVC(kernel="sigmoid"),
        svm.SVC(kernel="linear", probability=True, random_state=0),
        svm.SVC(probability=True, random_state=0),
    ],
    ids=str,
)
def test_a_classifier(classifier, count):
    assert_agrees(converted(classifier, X[:150], classes(count)[:150], zipmap=False), X)


@pytest.mark.parametrize(
    "regressor",
    [
        ensemble.ExtraTreesRegressor(**FEW),
        ensemble.GradientBoostingRegressor(**FEW),
        linear_model.Ridge(),
        svm.SVR(),
        svm.OneClassSVM(),
    ],
    ids=str,
)
def test_a_regressor(regressor):
    assert_agrees(converted(regressor, X[:150], SIGNAL[:150]), X[150:])


def test_trees_with_two_targets():
    forest = ensemble.RandomForestRegressor(**FEW)
    loaded = assert_agrees(converted(forest, X, np.stack([SIGNAL, X[:, 3]], 1)), X)
    assert work(loaded) == {"TreeEnsemble": 1}


def test_a_gaussian_kernel_on_features_that_were_never_scaled():
    x = X * np.float32([3000, 1, 1, 1, 1]) + 5000
    assert_agrees(converted(svm.SVR(gamma=0.2), x, SIGNAL), x + np.float32(0.25))


@pytest.mark.parametrize(
    "step",
    [
        preprocessing.StandardScaler(),
        preprocessing.Normalizer("l1"),
        preprocessing.Normalizer("max"),
        preprocessing.Binarizer(threshold=0.3),
        preprocessing.KBinsDiscretizer(3, encode="onehot-dense"),
    ],
    ids=str,
)
def test_a_transformer(step):
    assert_agrees(converted(step, X), X)


def test_a_pipeline_that_fills_gaps():
    x = np.where(RANDOM.random(X.shape) < 0.1, np.float32("nan"), X)
    steps = impute.SimpleImputer(), preprocessing.RobustScaler(), linear_model.Ridge()
    assert_agrees(converted(make_pipeline(*steps), x, SIGNAL), x)


def test_integer_categories():
    x = (3 * X).astype(np.int64) * 1000
    encoder = preprocessing.OneHotEncoder(sparse_output=False, handle_unknown="ignore")
    assert_agrees(converted(encoder, x[:20]), x)
    assert_agrees(converted(preprocessing.OrdinalEncoder(), x), x)


NAMES = np.array(["ash", "elm", "öak"])
CATEGORIES = RANDOM.choice(["red", "green", "blue", ""], (len(X), 2)).astype(object)


def assert_same_labels_and_maps(proto, x):
    labels, maps = oracle(proto)(x)
    for backends in BACKENDS:
        got_labels, got_maps = load(proto, backends).run(x).values()
        assert got_labels.tolist() == labels.tolist()
        assert got_maps.tolist() == [pytest.approx(row, abs=2e-5) for row in maps]


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    "classifier",
    [
        ensemble.RandomForestClassifier(**FEW),
        ensemble.GradientBoostingClassifier(**FEW),
        linear_model.LogisticRegression(),
        naive_bayes.GaussianNB(),
        neighbors.KNeighborsClassifier(),
        svm.SVC(probability=True, random_state=0),
    ],
    ids=str,
)
def test_classes_with_names(classifier, count):
    assert_same_labels_and_maps(converted(classifier, X, NAMES[classes(count) // 10]), X[:40])


@pytest.mark.parametrize(
    "encoder",
    [
        preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
    ],
    ids=["one-hot", "ordinal"],
)
def test_a_pipeline_on_categories_with_gaps(encoder):
    imputer = impute.SimpleImputer(missing_values="", strategy="constant", fill_value="none")
    pipeline = make_pipeline(imputer, encoder, linear_model.LogisticRegression())
    proto = converted(pipeline, CATEGORIES, NAMES[classes(3) // 10])
    assert_same_labels_and_maps(proto, np.concatenate([CATEGORIES, [["pink", "red"]]]))


def test_a_pipeline_on_dicts():
    pipeline = make_pipeline(feature_extraction.DictVectorizer(), linear_model.LogisticRegression())
    pipeline.fit([{"a": row[0], "b": row[1]} for row in X], classes(2))
    kinds = skl2onnx.common.data_types
    kind = kinds.DictionaryType(kinds.StringTensorType([1]), kinds.FloatTensorType([1]))
    assert_same_labels_and_maps(skl2onnx.to_onnx(pipeline, initial_types=[("x", kind)]), {"b": 2.0})
