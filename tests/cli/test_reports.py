"""The commands inspect, explain and bench."""

import json
from pathlib import Path

import numpy as np
import pytest

import opdock
from support.command_line import command
from support.small_models import accumulator, convolution, echo, fixed_batch, two_signatures
from support.tflite_writer import ModelWriter, Out

CONVOLUTION_WORK = 8 * 6 * 4 * 3 * 3 * 3
SPLIT = ("--backends", "planar,toy")


def computed_reshape():
    model = ModelWriter()
    x, shape = model.input((6,), name="x"), model.input((1,), "int32", name="shape")
    return model.finish(model.op("RELU", [model.op("RESHAPE", [x, shape], Out(name="view"))]))


def test_inspect_needs_no_backend(saved, monkeypatch):
    monkeypatch.setattr("opdock.backend.registry.entry_points_in", lambda group: {})
    monkeypatch.delenv("OPDOCK_BACKENDS")
    model = saved(convolution())
    assert "no default backend is installed" in command("run", model, "--random").error
    contents = command("inspect", model, "--json").json
    assert set(contents["inputs"][0].pop("metadata").values()) == {None}
    assert contents["inputs"] == [
        {"name": "image", "dtype": "float32", "shape": [1, 8, 6, 3], "quantization": None}
    ]
    assert contents["operators"] == {"CONV_2D": 1, "RELU": 1}
    assert contents["multiply_adds"] == CONVOLUTION_WORK
    assert contents["weight_bytes"] == 4 * (4 * 27 + 4)


def test_inspect_counts_at_the_given_shape(saved):
    out = command("inspect", saved(convolution((None, 8, 6, 3))), "--shape", "5,8,6,3").out
    assert "image     float32[?, 8, 6, 3]" in out
    assert f"{5 * CONVOLUTION_WORK:,} at --shape [5, 8, 6, 3]" in out


def test_inspect_shows_quantization_state_and_signatures(saved):
    model = saved(echo({"shape": (2,), "dtype": "int8", "quantization": (0.5, -3)}))
    assert "int8[2]  scale 0.5, zero point -3" in command("inspect", model).out
    contents = command("inspect", saved(accumulator()), "--json").json
    assert (len(contents["state"]), contents["multiply_adds_incomplete"]) == (1, None)
    contents = command("inspect", saved(two_signatures()), "--signature", "square", "--json").json
    assert (contents["signatures"], contents["operators"]) == (["add", "square"], {"MUL": 1})


def test_inspect_says_where_it_cannot_count(saved):
    out = command("inspect", saved(computed_reshape())).out
    assert "at least 0: from node 0 'view' (RESHAPE) on, the work depends on values" in out


def test_inspect_lists_an_operator_that_nothing_runs(saved):
    model = ModelWriter()
    content = model.finish(model.op("Mystery", [model.input((2,))], custom={}))
    assert "Mystery" in command("inspect", saved(content), "--json").json["foreign_operators"]


def test_explain_prints_the_models_plan(saved):
    model = saved(convolution())
    plan = opdock.load(model, ["planar", "toy"]).plan
    assert command("explain", model, *SPLIT).out == f"{plan}\n"
    steps = command("explain", model, *SPLIT, "--json").json["steps"]
    assert steps == json.loads(json.dumps(plan.to_dict()))["steps"]
    assert [step["op"] for step in steps] == ["Permute", "Conv2D", "Permute", "Relu"]


def test_explain_plans_for_the_given_shape(saved):
    report = command("explain", saved(convolution((None, 8, 6, 3))), "--shape", "7,8,6,3", "--json")
    assert report.json["steps"][-1]["type"] == "float32[7, 8, 6, 4]"


def test_explain_names_the_file_that_a_shape_does_not_fit(saved):
    model = saved(fixed_batch())
    assert f"{model}: node 0 'flatten'" in command("explain", model, "--shape", "2,2,3").error


def test_explain_runs_first_to_plan_what_depends_on_values(saved):
    model = saved(computed_reshape())
    assert "view" in command("explain", model, "--json").json["pending"]
    report = command("explain", model, "shape=6", "--random", "--json").json
    assert (report["pending"], report["steps"][-1]["op"]) == (None, "Relu")


def test_bench_compares_lists_side_by_side(saved):
    arguments = ("bench", saved(convolution()), "--backends", "toy", *SPLIT, "--runs", 3)
    results = command(*arguments, "--threads", 1, "--json").json["results"]
    assert [result["backends"] for result in results] == [["toy"], ["planar", "toy"]]
    for result in results:
        assert (result["runs"], result["threads"]) == (3, 1)
        assert result["multiply_adds"] == CONVOLUTION_WORK
        latencies = [result["latency_ms"][key] for key in ("min", "p50", "p90", "p99", "max")]
        assert latencies == sorted(latencies)
        assert min(latencies[0], result["load_ms"], result["arena_bytes"]) > 0
    assert command(*arguments).out.splitlines()[0].split() == ["backends", "toy", "planar,toy"]


def test_the_profile_has_a_row_for_each_node_and_permute(saved):
    arguments = ("bench", saved(convolution()), *SPLIT, "--seconds", 0, "--profile")
    rows = command(*arguments, "--json").json["results"][0]["profile"]
    assert [(row["op"], row["multiply_adds"]) for row in rows] == [
        ("Permute", 0),
        ("Conv2D", CONVOLUTION_WORK),
        ("Permute", 0),
        ("Relu", 0),
    ]
    assert (rows[1]["name"], rows[1]["index"], rows[1]["backend"]) == ("conv", 0, "planar")
    rate = CONVOLUTION_WORK / rows[1]["ms"] * 1000
    assert rows[1]["multiply_adds_per_second"] == pytest.approx(rate)
    table = command(*arguments).out.split("\n\n")[0].splitlines()[2:]
    assert [line[3:].split()[0] for line in table] == [row["op"] for row in rows]


def test_the_trace_has_a_span_for_each_step_in_turn(saved):
    assert command("bench", saved(convolution()), *SPLIT, "--runs", 1, "--trace", "t.json").out
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert [span["cat"] for span in spans] == ["Permute", "Conv2D", "Permute", "Relu"]
    edges = [edge for span in spans for edge in (span["ts"], span["ts"] + span["dur"])]
    assert np.all(np.diff(edges) >= 0)


def test_a_trace_never_replaces_the_config(saved):
    (config := Path("config.toml")).write_text("threads = 1")
    outcome = command("bench", saved(convolution()), "--config", config, "--trace", config)
    assert "the command also reads it" in outcome.error
    assert config.read_text() == "threads = 1"


@pytest.mark.parametrize("arguments", [["bench"], ["tune", "-o", "placement.toml"]])
def test_nan_seconds_would_never_end_and_are_refused(saved, arguments):
    outcome = command(*arguments, saved(convolution()), "--seconds", "nan")
    assert "'nan' is not a number" in outcome.error


def test_bench_takes_a_model_with_no_steps(saved):
    outcome = command("bench", saved(echo({"shape": (2,)})), "--runs", 1, "--profile")
    assert "each step unfused: 0.000 ms" in outcome.out


def test_a_models_names_stay_text(saved):
    name = '[red]a\x1b[2J\n"{b}" :smile:'
    model, shown = saved(convolution(name=name)), '[red]a\\x1b[2J\\n"{b}" :smile:'
    for out in (
        command("explain", model).out,
        command("bench", model, "--runs", 1, "--profile", "--trace", "t.json").out,
        command("inspect", saved(echo({"shape": (1,), "name": name}))).out,
        command("run", saved(echo({"shape": (1,), "name": name})), "--random").out,
    ):
        assert shown in out
        assert "\x1b" not in out
    assert name in [
        event["name"] for event in json.loads(Path("t.json").read_text())["traceEvents"]
    ]
