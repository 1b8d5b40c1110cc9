"""Closing, pickling and memory."""

import gc
import pickle
import sys
import tracemalloc
import weakref

import numpy as np
import pytest

import opdock
from support.arrays import noise
from support.small_models import accumulator, convolution, two_signatures
from support.toy_backends import only, toy_backend

IMAGE = noise(1, 8, 6, 3)


def closing_backend():
    class Context(opdock.Context):
        def close(self):
            backend.closings += 1

    backend = toy_backend("device", context=Context)
    backend.closings = 0
    return backend


def test_a_model_closes_once_and_its_results_outlive_it():
    backend = closing_backend()
    with opdock.load(convolution(), backend) as model:
        result = only(model.run(IMAGE))
        expected = result.copy()
        model.run(-IMAGE)
    model.close()
    assert backend.closings == 1
    np.testing.assert_array_equal(result, expected)
    for use in (lambda: model.run(IMAGE), lambda: model.plan, lambda: pickle.dumps(model)):
        with pytest.raises(opdock.OpdockError, match="the model is closed"):
            use()


def test_a_dropped_model_is_freed_without_the_cycle_collector():
    backend = closing_backend()
    gc.disable()
    try:
        model = opdock.load(convolution(), backend)
        model.run(IMAGE)
        reference = weakref.ref(model)
        del model
        assert (reference(), backend.closings) == (None, 1)
    finally:
        gc.enable()


def test_a_dropped_model_s_file_is_freed_without_the_cycle_collector():
    content, backend = convolution(), closing_backend()
    references = sys.getrefcount(content)
    gc.disable()
    try:
        opdock.load(content, backend).run(IMAGE)
        backend.seen.clear()
        left = sys.getrefcount(content)
    finally:
        gc.enable()
    assert left == references


def test_a_pickle_keeps_the_settings_and_the_signature(backends, monkeypatch):
    model = opdock.load(two_signatures(), backends).signature("square")
    monkeypatch.setenv("OPDOCK_BACKENDS", "absent")
    copy = pickle.loads(pickle.dumps(model))
    assert copy.run([1.0, 2.0, 3.0])["y"].tolist() == [1, 4, 9]
    assert copy.plan == model.plan


def test_backend_objects_pickle_by_name(backends):
    plugins = [__import__(f"opdock_{name}").backend for name in backends.split(",")]
    model = opdock.load(convolution(), plugins)
    assert pickle.loads(pickle.dumps(plugins)) == plugins
    assert pickle.loads(pickle.dumps(model)).plan == model.plan


def test_a_pickled_model_starts_with_fresh_state(backends):
    model, step = opdock.load(accumulator(), backends), np.float32([1, 2])
    model.run(step)
    assert only(pickle.loads(pickle.dumps(model)).run(step)).tolist() == [1, 2]
    assert only(model.run(step)).tolist() == [2, 4]


def growth(action, repeats):
    """The bytes that Python and NumPy hold after `repeats` calls, over as many before them."""
    tracemalloc.start()
    try:
        held = []
        for _ in range(2):
            for _ in range(repeats):
                action()
            gc.collect()
            sys._clear_type_cache()  # bounded, but slow to fill
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    return held[1] - held[0]


def test_runs_leave_memory_flat(backends):
    model = opdock.load(convolution(), backends, threads=1)
    assert growth(lambda: model.run(IMAGE), 300) < 300 * 8  # less than a pointer a run


def test_ever_new_shapes_leave_memory_flat(backends):
    model = opdock.load(convolution((1, None, None, 3)), backends, threads=1)
    images = (np.ones((1, 40 - n // 20, 40 - n % 20, 3), np.float32) for n in range(600))
    assert growth(lambda: model.run(next(images)), 300) < 300 * 8


def test_loads_leave_memory_flat(backends):
    content = convolution((1, 8, 6, 64), channels=64)
    plugins = [__import__(f"opdock_{name}").backend for name in backends.split(",")]
    image = noise(1, 8, 6, 64)
    assert growth(lambda: opdock.load(content, plugins).run(image), 10) < len(content) / 10
