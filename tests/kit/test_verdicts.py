"""Right backends pass however they are written, and one that runs nothing does not."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opdock
from opdock import ops
from opdock.testing import SimulatedDevice, assert_conforms, check_graph
from support.arrays import noise
from support.command_line import command
from support.mutants import mutant
from support.toy_backends import toy_backend

pytest.importorskip("opdock_cpu")

PLUGIN = """
    import numpy as np
    import opdock

    backend = opdock.Backend({name!r}, layout="NCHW")

    @backend.kernel("Relu", dtypes=["float32"], when=lambda node: {condition})
    def relu(node, inputs, outputs):
        print("running")
        np.maximum(inputs[0], {floor}, out=outputs[0])
"""


@pytest.fixture
def conform(install):
    def run(name, *options, condition="True", floor=0):
        install(name, PLUGIN.format(name=name, condition=condition, floor=floor))
        return command("conform", name, "--effort=0.1", *options)

    return run


def test_the_command_reports_passes_and_refusals_apart(conform):
    report = conform("choosy", "--json", condition="node.inputs[0].rank == 4").json
    assert report["conforms"]
    relu = next(result for result in report["operators"] if result["op"] == "Relu")
    assert relu["passed"]["float32"] > 0
    assert list(relu["refused"]) == ["the condition of its Relu kernel does not hold"]


def test_the_command_fails_with_a_test_that_names_the_backend(conform):
    outcome = conform("leaky", floor=-1e-3)
    assert outcome.status == 1
    assert "check_graph('leaky', build" in outcome.out
    assert "does not conform" in outcome.out.splitlines()[-1]


def test_a_backend_that_refuses_everything_fails(conform):
    outcome = conform("idle", condition="False")
    assert outcome.status == 1
    assert "ran no node" in outcome.out


def test_a_backend_with_only_permutes_or_misspelt_kernels_fails():
    with pytest.raises(AssertionError, match=r"(?s)did you mean 'Sigmoid'.*ran no node"):
        assert_conforms(toy_backend("hollow", ops=["Sigmod"]), effort=0.05)


def test_a_misspelt_backend_or_operator_is_an_error(conform):
    assert "did you mean 'cpu'" in command("conform", "cpuu").error
    assert "did you mean 'Relu'" in conform("plain", "--ops=Rleu").error
    assert "no Add kernel" in command("conform", "plain", "--ops=Add").error


@pytest.mark.parametrize(
    "condition",
    [
        "node.inputs[0].size > 100_000",
        "node.layout == 'NCHW' and node.inputs[0].shape[1] % 8 == 0",
    ],
)
def test_the_few_cases_that_a_choosy_backend_takes_are_found(conform, condition):
    assert conform("rare", condition=condition).status == 0


def test_falling_back_is_no_pass():
    backend = toy_backend("partial", ops=["Relu"])

    def build(graph, x):
        return graph.add(ops.Tanh(), graph.add(ops.Relu(), x))

    with pytest.raises(AssertionError, match="did not run the graph: no Tanh kernel"):
        check_graph(backend, build, [noise(2, 3)])


def nudged(steps):
    def spoil(outputs):
        signs = np.random.default_rng(0).choice([1, -1], outputs[0].shape)
        outputs[0][...] = np.clip(outputs[0] + steps * signs, -128, 127)

    return mutant(["Conv2D", "Add"], results=spoil, dtypes=["qint8"])


def test_quantized_arithmetic_may_be_one_step_off_at_every_node():
    assert_conforms(nudged(1), effort=0.2)
    with pytest.raises(AssertionError, match="give or take 1"):
        assert_conforms(nudged(2), ["Add"], effort=0.1)


def test_a_plain_running_sum_is_accurate_enough():
    backend = opdock.Backend("naive", "NCHW")

    @backend.kernel("Sum", dtypes=["float32"], when=lambda node: node.inputs[0].size)
    def total(node, inputs, outputs):
        axes = node.attrs.axes
        rows = np.moveaxis(inputs[0], axes, range(len(axes))).reshape(-1, outputs[0].size)
        outputs[0].reshape(-1)[:] = np.cumsum(rows, axis=0)[-1]

    assert_conforms(backend, effort=0.5)


def test_work_may_be_done_on_another_thread():
    class Worker(opdock.Context):
        def __init__(self, settings):
            super().__init__(settings)
            self.pool = ThreadPoolExecutor(1)

        def sync(self):
            self.pool.submit(int).result()

        def close(self):
            self.pool.shutdown()

    backend = opdock.Backend("threaded", "NCHW", context=Worker)

    @backend.kernel("Relu", dtypes=["float32"])
    class Relu(opdock.Kernel):
        def prepare(self, node, context):
            self.pool = context.pool

        def run(self, inputs, outputs):
            self.pool.submit(np.maximum, inputs[0], 0, out=outputs[0])

    assert_conforms(backend, effort=0.1)


@pytest.mark.parametrize("permutes", [True, False])
def test_a_simulated_device_conforms(permutes):
    assert_conforms(SimulatedDevice(ops=["Conv2D", "Relu"], permutes=permutes), effort=0.04)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "effort"), [("cpu", 0.1), ("neon", 0.4)])
def test_the_projects_own_backends_conform(name, effort):
    pytest.importorskip(f"opdock_{name}")
    assert_conforms(name, effort=effort, threads=2)
