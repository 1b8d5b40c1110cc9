"""ONNX's own node tests: each passes, or is refused as unsupported."""

import importlib.metadata
import warnings
from contextlib import suppress

import numpy as np
import pytest

import opdock
from support.onnx_oracle import BACKENDS, FASTEST, onnx
from support.size_law import check_size_law

loader = pytest.importorskip("onnx.backend.test.loader")
runner = pytest.importorskip("onnx.backend.test.runner")
onnx_backend = pytest.importorskip("opdock.compat.onnx_backend")

pytestmark = pytest.mark.slow

LEAST_PASSING_SHARE = 0.86
RANDOM = "test_bernoulli"
DRAWS_NUMBERS = "random", "dropout"
LAW_STRIDE = 13


@pytest.fixture(scope="module")
def cases():
    np.random.seed(0)  # the cases draw their inputs from NumPy's global generator
    with warnings.catch_warnings(action="ignore"):
        found = loader.load_model_tests(kind="node")
    return [case for case in found if not case.name.startswith(RANDOM)]


def as_arrays(values):
    return [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in values]


def check(case, backends):
    """Gives the ids of the backends that had a part in it."""
    prepared = onnx_backend.prepare(case.model, backends=backends, threads=1)
    for inputs, outputs in case.data_sets:
        results = prepared.run(as_arrays(inputs))
        runner.Runner.assert_similar_outputs(as_arrays(outputs), results, case.rtol, case.atol)
    return set(prepared.model.plan.backends)


def test_no_answer_is_wrong_and_most_are_given(cases):
    # As objects, which spares thousands of searches for entry points.
    installed = importlib.metadata.entry_points(group="opdock.backends")
    choices = [[installed[name].load() for name in names] for names in reversed(BACKENDS)]
    passed, failures = 0, []
    for case in cases:
        try:
            for backends in choices:
                if check(case, backends) <= {"cpu"}:
                    break
            passed += 1
        except opdock.UnsupportedError:
            continue
        except Exception as error:
            failures.append(f"{case.name} on {backends[0].id}: {error!r:.400}")
    assert not failures, "\n".join(failures)
    assert passed >= LEAST_PASSING_SHARE * len(cases)
    print(f"{passed} of {len(cases)} node tests pass")


def test_no_result_depends_on_the_shapes_before(cases):
    ran = 0
    for seed, case in enumerate(cases[::LAW_STRIDE]):
        arrays = as_arrays(case.data_sets[0][0])
        is_numeric = all(isinstance(x, np.ndarray) and x.dtype.kind in "biuf" for x in arrays)
        if is_numeric and not any(word in case.name for word in DRAWS_NUMBERS):
            with suppress(opdock.UnsupportedError):
                content = case.model.SerializeToString()
                ran += check_size_law(content, arrays, FASTEST, seed, count=4)
    assert ran > len(cases) // LAW_STRIDE
