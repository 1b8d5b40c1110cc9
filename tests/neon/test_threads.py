"""The thread pool: the same answers whoever else uses it, after a fork, and at exit."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from opdock import ops
from opdock.testing import load_graph
from opdock_neon import _native
from support.arrays import noise
from support.neon_graphs import conv, depthwise, recorded_programs

IMAGE = noise(1, 20, 20, 8)


def network(g, x):
    """Has steps that are worth several threads, between steps that are worth one."""
    for _ in range(2):
        y = depthwise(g, conv(g, x, 48))
        x = conv(g, g.add(ops.Mul(), y, g.add(ops.Mean((1, 2)), y)), 8)
    return x


def load(threads):
    return load_graph(network, [IMAGE], ["neon"], threads)


def result(model, scale=1):
    return model.run(IMAGE * scale)["output0"]


@pytest.mark.parametrize("threads", [2, 3, 100])
def test_the_result_does_not_depend_on_the_threads(threads):
    model, expected = load(threads), result(load(1))
    for _ in range(5):
        np.testing.assert_array_equal(result(model), expected)


def test_few_rows_and_few_panels_are_both_divided_among_many_threads():
    x, weights = noise(1, 3, 96, 64), noise(192, 1, 1, 64)

    def build(g, x):
        return g.add(ops.Conv2D(), x, g.constant(weights))

    with recorded_programs() as programs:
        shared, alone = (load_graph(build, [x], ["neon"], n).run(x)["output0"] for n in (9, 1))
    np.testing.assert_array_equal(shared, alone)
    [(_, shares)] = programs[0][1].sized.launches
    fast_cores, _ = _native.read_cores("/sys/devices/system/cpu", [*range(os.cpu_count())])
    assert max(shares) == pytest.approx(sum(shares) / 9) or fast_cores  # big.LITTLE uses fewer


def test_many_callers_share_the_pool():
    model, alone = load(3), load(1)
    expected = [result(alone, scale) for scale in range(4)]
    with ThreadPoolExecutor(4) as callers:
        for turn, actual in enumerate(callers.map(lambda turn: result(model, turn % 4), range(40))):
            np.testing.assert_array_equal(actual, expected[turn % 4])


def run_script(body):
    head = "import os, time, threading\nfrom neon.test_threads import *\n"
    paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}
    subprocess.run([sys.executable, "-c", head + body], env=environment, check=True, timeout=120)


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="reads Linux's /proc")
def test_workers_start_on_demand_sleep_when_idle_and_start_again_after_a_fork():
    run_script("""
tasks = lambda: set(Path("/proc/self/task").iterdir())
before = tasks()
expected = result(load(1))
assert tasks() == before
model = load(2)
result(model)
(worker,) = tasks() - before
while (worker / "stat").read_text().split()[2] != "S":
    time.sleep(0.01)

if os.fork() == 0:
    before = tasks()
    os._exit(0 if np.array_equal(result(model), expected) and len(tasks() - before) == 1 else 1)
assert os.wait()[1] == 0
""")


@pytest.mark.slow
def test_the_process_exits_with_runs_in_flight():
    run_script("""
model, running = load(2), threading.Semaphore(0)
def serve():
    while True:
        result(model)
        running.release()
for _ in range(3):
    threading.Thread(target=serve, daemon=True).start()
for _ in range(20):
    running.acquire()
""")
