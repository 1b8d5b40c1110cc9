"""The tuner on backends that charge a simulated clock, so that every time is known."""

import tomllib
from types import SimpleNamespace

import numpy as np
import pytest

import opdock
from opdock.formats.file import ModelFile
from opdock.runtime.loaded import LoadedModel
from opdock.settings import resolve_settings
from opdock.tuning.tuner import tune
from support.tflite_writer import ModelWriter, Out
from support.toy_backends import FORMULAS

X = np.linspace(-1, 1, 24, dtype=np.float32).reshape(1, 2, 3, 4)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, sleep=lambda seconds: None)
    clock.perf_counter = lambda: clock.now
    monkeypatch.setattr("opdock.runtime.profile.time", clock)
    monkeypatch.setattr("opdock.runtime.timing.time", clock)
    return clock


@pytest.fixture
def priced(clock):
    def make(name, layout, permute=0, wait=0, **prices):
        class Waiting(opdock.Context):
            def sync(self):
                clock.now += wait

        backend = opdock.Backend(name, layout, context=Waiting, options=["flavour"])

        @backend.kernel(*prices)
        def run(node, inputs, outputs):
            clock.now += prices[node.op]
            outputs[0][...] = FORMULAS[node.op](node.attrs, *inputs)

        @backend.permute
        def move(node, inputs, outputs):
            clock.now += permute
            outputs[0][...] = inputs[0].transpose(node.attrs.axes)

        return backend

    return make


def chain(*operators, name=None):
    model = ModelWriter()
    y = x = model.input(X.shape, "float32")
    for operator in operators:
        y = model.op(operator, [y] if operator == "RELU" else [y, x], Out(name=name))
    return model.finish(y)


def tuned(content, backends, inputs=(X,), **settings):
    with LoadedModel.open(ModelFile.open(content), resolve_settings(backends, **settings)) as model:
        outcome = tune(model, inputs, seconds=0, progress=lambda message: None)
        placement = outcome.chosen.placement
        return outcome, placement.to_toml(model.source, model.settings, ["two\nlines"])


def test_a_mixed_plan_wins_and_its_file_reproduces_it(priced, clock, tmp_path):
    backends = [priced("a", "NHWC", 1, Relu=1, Mul=20), priced("b", "NCHW", 1, Relu=9, Mul=2)]
    content = chain("RELU", "MUL", "MUL", "RELU")
    outcome, text = tuned(content, backends)
    assert [one.seconds for one in outcome.candidates] == [42, 24, 9]
    assert outcome.chosen.placement.nodes == {0: "a", 1: "b", 2: "b", 3: "a"}
    assert outcome.gain == 42 / 9

    (config := tmp_path / "placement.toml").write_text(text)
    model, start = opdock.load(content, backends, config=config), clock.now
    (y,) = model.run(X).values()
    assert clock.now - start == 9
    np.testing.assert_allclose(y, np.maximum(X, 0) * X * X, rtol=1e-6)
    with pytest.raises(opdock.ConfigError, match="for another model"):
        opdock.load(chain("RELU", "MUL", "RELU", "MUL"), backends, config=config)


def test_dear_permutes_keep_a_faster_node_at_home(priced):
    backends = [priced("a", "NHWC", 7, Relu=1, Mul=20), priced("b", "NCHW", 7, Relu=9, Mul=2)]
    outcome, _ = tuned(chain("RELU", "MUL", "RELU"), backends)
    assert [one.name for one in outcome.candidates] == ["a", "b"]
    assert (outcome.chosen.name, outcome.gain) == ("a", 1)


def test_waiting_for_a_node_timed_alone_is_not_its_cost(priced):
    host, device = priced("a", "NHWC", Relu=3, Mul=20), priced("b", "NHWC", wait=5, Relu=0, Mul=30)
    outcome, _ = tuned(chain("RELU", "RELU", "RELU", "MUL"), [host, device])
    assert outcome.chosen.placement.nodes == {0: "b", 1: "b", 2: "b", 3: "a"}


def test_the_end_to_end_check_overrules_the_search(priced, clock):
    class Fused(opdock.Kernel):
        def run(self, inputs, outputs):
            clock.now += 12

    fusing, other = priced("a", "NHWC", Relu=10, Mul=30), priced("b", "NHWC", Relu=20, Mul=1)
    fusing.partition(lambda partition, context: Fused() if len(partition.nodes) == 3 else None)
    outcome, _ = tuned(chain("RELU", "MUL", "RELU"), [other, fusing])
    assert {one.name: one.seconds for one in outcome.candidates} == {"b": 41, "a": 12, "mixed": 21}
    assert outcome.chosen.placement.order == ("a", "b")
    assert set(outcome.chosen.placement.nodes.values()) == {"a"}


def test_each_backend_is_tried_with_the_reference_behind_it(priced):
    pytest.importorskip("opdock_cpu")
    backends = [priced("a", "NHWC", Relu=1), priced("b", "NHWC", Mul=5), "cpu"]
    outcome, _ = tuned(chain("RELU", "MUL"), backends)
    assert [one.name for one in outcome.candidates] == ["a,b", "a,cpu", "b,cpu", "cpu"]


@pytest.mark.parametrize(
    ("names", "rules"), [(("r", "m"), {"r": "a", "m": "b"}), (("7", "m"), {"m": "b"})]
)
def test_operators_in_a_branch_are_placed_by_name(priced, names, rules):
    model = ModelWriter()
    branch, otherwise = model.subgraph(), model.subgraph()
    otherwise.outputs(otherwise.input(X.shape))
    x = branch.input(X.shape)
    y = branch.op("RELU", [x], Out(name=names[0]))
    branch.outputs(branch.op("MUL", [y, x], Out(name=names[1])))
    wiring = {"thenSubgraphIndex": branch.index, "elseSubgraphIndex": otherwise.index}
    y = model.op("IF", [model.input((), "bool"), model.input(X.shape)], Out("float32"), **wiring)

    backends = [priced("a", "NHWC", Relu=1, Mul=5), priced("b", "NHWC", Relu=9, Mul=2)]
    outcome, text = tuned(model.finish(y), backends, inputs=[np.array(True), X])
    assert (outcome.chosen.name, outcome.chosen.seconds) == ("mixed", 3)
    assert tomllib.loads(text)["placement"]["nodes"] == rules


def test_settings_and_operator_rules_stay_and_node_rules_are_replaced(priced):
    backends = [priced("a", "NHWC", Relu=5, Mul=5), priced("b", "NHWC", Relu=1, Mul=1)]
    config = {
        "backend": {"b": {"flavour": 'a "quoted"\nword'}},
        "limits": {"rank": 6},
        "placement": {"ops": {"Mul": "a"}, "nodes": {"0": "a"}},
    }
    _, text = tuned(chain("RELU", "MUL"), backends, threads=3, config=config)
    written = tomllib.loads(text)
    assert written.pop("model")
    assert written == {
        **config,
        "version": 1,
        "backends": ["b", "a"],
        "threads": 3,
        "placement": {"ops": {"Mul": "a"}, "nodes": {"0": "b", "1": "a"}},
    }


@pytest.mark.parametrize("name", ['x\n9 = "b"\r\x7f\x00', "ünï \u2028 #", "long;" * 200])
def test_a_name_stays_a_comment(priced, name):
    _, text = tuned(chain("RELU", name=name), [priced("a", "NHWC", Relu=1)])
    assert tomllib.loads(text)["placement"] == {"nodes": {"0": "a"}}
    assert text.splitlines()[-1].startswith(f'0 = "a"  # RELU {name[0]}')
