import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import opdock
from support.arrays import noise
from support.command_line import command
from support.tflite_writer import ModelWriter, Out

pytest.importorskip("opdock_cpu")

DIGITS = Path(__file__).parents[2] / "examples" / "digits" / "digits.tflite"

RELU = """
    import numpy as np
    import opdock

    backend = opdock.Backend("acme", layout="NCHW")

    @backend.kernel("Relu")
    def relu(node, inputs, outputs):
        (x,), (y,) = inputs, outputs
        np.maximum(x, 0, out=y)
        {then}
"""
WRONG_WITH_32_CHANNELS = RELU.format(then="y[:, 31:] += 0.01")

WRONG_WHEN_FUSED = """
    import opdock
    from support.toy_backends import toy_backend

    backend = toy_backend("acme", "NCHW", ["Conv2D", "Relu"], permutes=False)

    @backend.partition
    def skip_the_relu(partition, context):
        class Fused(opdock.Kernel):
            def bind(self, inputs, outputs):
                constants = [x.data for x in partition.nodes[0].inputs[1:]]
                return partition.kernels[0].bind([*inputs, *constants], outputs)

        return Fused() if len(partition.nodes) == 2 else None
"""


def diff(*arguments, model=DIGITS):
    outcome = command("diff", model, "--backends=acme,cpu", "--json", *arguments)
    report = json.loads(outcome.out, parse_constant=pytest.fail)
    assert outcome.status == (1 if report["first"] else 0)
    return report


def test_a_right_backend_agrees_at_every_node(install):
    install("acme", RELU.format(then=""))
    report = diff("--against=cpu")
    assert report["first"] is None
    assert {node["name"] for node in report["nodes"] if node["backend"] == "acme"} == {
        "relu0",
        "relu2",
    }
    assert report["outputs"] == {"probabilities": 0}


def test_own_error_is_at_the_wrong_node_and_accumulated_error_after_it(install):
    install("acme", WRONG_WITH_32_CHANNELS)
    report = diff()
    nodes = {node["name"]: node for node in report["nodes"]}
    assert (report["first"]["name"], report["first"]["backend"]) == ("relu2", "acme")
    assert [name for name, node in nodes.items() if node["own_error"]] == ["relu2"]
    assert nodes["relu2"]["own_error"] == pytest.approx(0.01, rel=1e-3)
    assert nodes["conv2"]["accumulated_error"] == 0
    assert nodes["dense4#1"]["accumulated_error"] > 0
    text = command("diff", DIGITS, "--backends=acme,cpu").out
    assert "First over tolerance: node 6 'relu2' (Relu) on acme" in text


def test_the_saved_case_fails_on_its_own(install):
    install("acme", WRONG_WITH_32_CHANNELS)
    diff("--save=test_case.py")
    assert np.load("test_case.npz")["conv2"].shape == (1, 4, 4, 32)
    with pytest.raises(AssertionError, match=r"^values: 16 of 512"):
        runpy.run_path("test_case.py")["test_acme_relu"]()


def test_a_placement_rule_applies_to_one_side_only(install):
    install("acme", WRONG_WITH_32_CHANNELS)
    Path("rules.toml").write_text('backends = ["cpu"]\n[placement.ops]\nRelu = "acme"')
    assert "'relu2'" in command("diff", DIGITS, "--config=rules.toml").out.splitlines()[-1]


@pytest.mark.parametrize(
    ("then", "problem", "own_error"),
    [("x[...] = 0", "changed its input", None), ("y.flat[0] = np.nan", "it has nan", "inf")],
)
def test_a_broken_contract_and_nan_are_findings(install, then, problem, own_error):
    install("acme", RELU.format(then=then))
    report = diff()
    assert report["first"]["name"] == "relu0"
    assert problem in report["first"]["problem"]
    assert report["nodes"][1]["own_error"] == own_error


def test_a_fault_that_needs_a_partition_is_found(install):
    install("acme", WRONG_WHEN_FUSED)
    report = diff()
    assert not any(node["over_tolerance"] for node in report["nodes"])
    assert report["first"]["name"] == "relu0"
    assert "right alone, but compiled with node 1 'conv0'" in report["first"]["problem"]


def chain(*operators):
    model = ModelWriter()
    x = model.input((4, 64), name="x")
    for position, op in enumerate(operators):
        x = model.op(op, [x], Out(name=f"n{position}"))
    Path("model.tflite").write_bytes(model.finish(x))
    return "model.tflite"


COMPILER = """
    import numpy as np
    from support.mutants import mutant_compiler

    def compute(nodes, position, values):
        x = values[nodes[position].inputs[0].name]
        return {result}

    backend = mutant_compiler(["Abs", "Neg", "Tanh", "Floor"], compute, name="acme")
"""


def test_a_fault_of_a_long_partition_is_cut_down_to_the_shortest_stretch(install):
    install("acme", COMPILER.format(result="0 * x if position == len(nodes) - 1 >= 8 else None"))
    report = diff("--save=test_case.py", model=chain(*["ABS", "NEG", "TANH"] * 10))
    assert len(report["first"]["stretch"]) == 9
    with pytest.raises(AssertionError, match=r"^partition: "):
        next(x for name, x in runpy.run_path("test_case.py").items() if "test_" in name)()


def test_rounding_that_a_later_step_makes_much_of_is_no_fault(install):
    fused = "np.tanh(x) * np.float32(1 - 1e-7) if position == 0 < len(nodes) - 1 else None"
    install("acme", COMPILER.format(result=fused))
    report = diff("x=20", model=chain("TANH", "FLOOR"))
    assert (report["first"], *report["outputs"].values()) == (None, 1)


def test_what_a_backend_declares_is_allowed_and_printed(install):
    source = RELU.format(then="y[...] = y.astype(np.float16)")
    install("acme", source.replace('layout="NCHW"', 'precision="float16"'))
    report = diff()
    assert report["first"] is None
    assert report["allowances"] == {"acme": ["float32 is computed as float16"]}
    assert (
        "Allowed, as acme declares: float32" in command("diff", DIGITS, "--backends=acme,cpu").out
    )


def branching():
    """Gives Relu(x) if the first element of Relu(x) is under 1, and else its square."""
    model = ModelWriter()
    x = model.input((2,), name="x")
    branches = [model.subgraph(), model.subgraph()]
    for branch, op in zip(branches, ("RELU", "SQUARE"), strict=True):
        branch.outputs(branch.op(op, [branch.input((2,))], Out(name=op.lower())))
    y = model.op("RELU", [x], Out(name='"; import os #'))
    first = model.op("SLICE", [y, [0], [1]], Out(shape=(1,)))
    is_small = model.op("LESS", [first, np.ones(1, np.float32)], Out("bool"))
    indices = {"thenSubgraphIndex": branches[0].index, "elseSubgraphIndex": branches[1].index}
    return model.finish(model.op("IF", [is_small, y], Out("float32", shape=(2,)), **indices))


def test_runs_that_take_different_branches_are_still_compared(install):
    install("acme", RELU.format(then="y += 2"))
    Path("model.tflite").write_bytes(branching())
    report = diff("x=0.5", "--save=case.py", model="model.tflite")
    inner = report["nodes"][-1]
    assert (inner["name"], inner["own_error"], inner["accumulated_error"]) == ("relu", 2, None)
    assert "import os" not in Path("case.py").read_text()


def test_an_intermediate_tensor_comes_back_in_the_models_layout(install):
    install("acme", RELU.format(then=""))
    x = noise(1, 8, 8, 1)
    tensors = opdock.load(DIGITS, "acme,cpu").run(x, outputs=["conv2", "relu2"])
    assert tensors["relu2"].shape == (1, 4, 4, 32)
    np.testing.assert_array_equal(tensors["relu2"], np.maximum(tensors["conv2"], 0))
    with pytest.raises(opdock.InputError, match="did you mean 'relu2'"):
        opdock.load(DIGITS, "cpu").run(x, outputs=["relu_2"])
