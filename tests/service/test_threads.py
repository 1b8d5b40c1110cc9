"""One model, many callers."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opdock
from opdock.compiler.schedule import Planned
from support.arrays import noise
from support.small_models import accumulator, convolution
from support.toy_backends import only, toy_backend

CALLERS = 4


@pytest.mark.parametrize("threads", [1, 2])
def test_each_caller_gets_its_own_answer(backends, threads):
    content = convolution((None, None, 40, 16), channels=16)
    images = [noise(1 + seed % 2, 8 + 24 * (seed % 3), 40, 16, seed=seed) for seed in range(12)]
    alone = opdock.load(content, backends, threads)
    expected = [only(alone.run(image)) for image in images]
    model = opdock.load(content, backends, threads, {"limits": {"cached_plans": 3}})
    with ThreadPoolExecutor(CALLERS) as pool:
        results = list(pool.map(model.run, images * 6))
    for result, wanted in zip(results, expected * 6, strict=True):
        np.testing.assert_allclose(only(result), wanted, atol=1e-4)


def test_callers_run_at_once_on_weights_that_are_held_once():
    backend = toy_backend("meeting", ops=["Relu"])
    everyone, packings = threading.Barrier(CALLERS, timeout=60), []

    @backend.kernel("Conv2D")
    class Meet(opdock.Kernel):
        def prepare(self, node, context):
            packings.append(node.name)

        def run(self, inputs, outputs):
            outputs[0][...] = everyone.wait()

    model = opdock.load(convolution(), backend, threads=1)
    with ThreadPoolExecutor(CALLERS) as pool:
        results = pool.map(model.run, [noise(1, 8, 6, 3)] * CALLERS)
        assert sorted(only(result).max() for result in results) == list(range(CALLERS))
    assert packings == ["conv"]


def test_runs_of_a_stateful_model_take_turns(backends):
    model = opdock.load(accumulator(), backends)
    with ThreadPoolExecutor(CALLERS) as pool:
        results = pool.map(model.run, [np.ones(2, np.float32)] * 200)
        assert sorted(only(result)[0] for result in results) == list(range(1, 201))


def test_closing_under_callers_gives_each_an_answer_or_an_error(backends):
    image = noise(1, 48, 48, 16)
    model = opdock.load(convolution(image.shape, channels=16), backends, threads=2)
    expected, running = only(model.run(image)), threading.Barrier(CALLERS + 1, timeout=60)

    def call_until_closed():
        running.wait()
        while True:
            np.testing.assert_allclose(only(model.run(image)), expected, atol=1e-4)

    with ThreadPoolExecutor(CALLERS) as pool:
        callers = [pool.submit(call_until_closed) for _ in range(CALLERS)]
        running.wait()
        model.run(image)
        model.close()
    for caller in callers:
        with pytest.raises(opdock.OpdockError, match="closed"):
            caller.result()


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_default_thread_count_respects_affinity(monkeypatch):
    monkeypatch.delenv("OPDOCK_THREADS", raising=False)
    counts, allowed = [], os.sched_getaffinity(0)
    backend = toy_backend("spy", context=lambda settings: counts.append(settings.threads))
    opdock.load(convolution(), backend)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        opdock.load(convolution(), backend)
    finally:
        os.sched_setaffinity(0, allowed)
    assert counts == [opdock.usable_cpus(), 1]


def test_a_thread_that_waits_for_a_schedule_keeps_no_other_from_one():
    """It may wait for the model's lock, which the other holds."""
    is_waiting, is_done, outcomes = threading.Event(), threading.Event(), []

    def wait():
        is_waiting.set()
        outcomes.append(is_done.wait(10))

    waiting = threading.Thread(target=lambda: Planned(None, {}, wait).schedule)
    waiting.start()
    is_waiting.wait()
    assert Planned(None, {}, lambda: "made").schedule == "made"
    is_done.set()
    waiting.join()
    assert outcomes == [True]
