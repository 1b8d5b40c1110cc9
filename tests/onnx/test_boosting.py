"""Models of XGBoost and LightGBM that onnxmltools converts, against the libraries themselves."""

import numpy as np
import pytest

from support.onnx_oracle import BACKENDS, load

lightgbm, onnxmltools, xgboost = map(pytest.importorskip, ["lightgbm", "onnxmltools", "xgboost"])

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 4)).astype(np.float32)
X[:, 3] = RANDOM.integers(0, 6, len(X))
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2] + X[:, 3] % 2
X[RANDOM.random(len(X)) < 0.1, 0] = np.nan
FEW = {"n_estimators": 8, "n_jobs": 1}


def results(estimator):
    is_xgboost = isinstance(estimator, xgboost.XGBModel)
    convert = onnxmltools.convert_xgboost if is_xgboost else onnxmltools.convert_lightgbm
    kind = onnxmltools.convert.common.data_types.FloatTensorType([None, X.shape[1]])
    proto = convert(estimator, initial_types=[("x", kind)])
    return [list(load(proto, backends).run(X).values()) for backends in BACKENDS]


def classes(count):
    return np.digitize(SIGNAL, np.quantile(SIGNAL, np.arange(1, count) / count))


@pytest.mark.parametrize("count", [2, 3])
def test_xgboost_s_classifier(count):
    classifier = xgboost.XGBClassifier(**FEW).fit(X, classes(count))
    for labels, scores in results(classifier):
        assert labels.tolist() == classifier.predict(X).tolist()
        np.testing.assert_allclose(scores, classifier.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("count", [2, 3])
def test_lightgbm_s_classifier_with_names_and_categories(count):
    names = np.array(["ash", "elm", "oak"])[classes(count)]
    classifier = lightgbm.LGBMClassifier(**FEW, verbose=-1).fit(X, names, categorical_feature=[3])
    for labels, maps in results(classifier):
        assert labels.tolist() == classifier.predict(X).tolist()
        scores = [[row[name] for name in classifier.classes_] for row in maps]
        np.testing.assert_allclose(scores, classifier.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    "regressor",
    [xgboost.XGBRegressor(**FEW), lightgbm.LGBMRegressor(**FEW, verbose=-1)],
    ids=["xgboost", "lightgbm"],
)
def test_a_regressor(regressor):
    for (values,) in results(regressor.fit(X, SIGNAL)):
        np.testing.assert_allclose(values[:, 0], regressor.predict(X), atol=1e-5)
