"""A backend is held to what it declares, and one fault does not hide or multiply others."""

import numpy as np
import pytest

import opdock
from opdock.testing import assert_conforms
from opdock.testing.conformance.harness import open_harness
from opdock.testing.conformance.suite import conform
from support.mutants import computed, mutant

pytest.importorskip("opdock_cpu")


def report_on(backend, effort=0.1):
    with open_harness(backend, threads=1) as harness:
        return conform(harness, effort=effort)


def in_float16(error=0.0, **declared):
    backend = opdock.Backend("half", "NHWC", **declared)

    @backend.kernel("Conv2D", "Mul", "Clip", "Softmax", dtypes=["float32"])
    def run(node, inputs, outputs):
        halves = [x if x is None else x.astype(np.float16).astype(np.float32) for x in inputs]
        outputs[0][...] = computed(node, halves)[0].astype(np.float16) * np.float32(1 + error)

    return backend


def test_float16_arithmetic_conforms_only_if_it_is_declared_and_right():
    report = report_on(in_float16(precision="float16"))
    assert report.conforms
    assert "Allowed, as it declares: float32 is computed as float16" in report.conclusion()
    for wrong in in_float16(), in_float16(0.02, precision="float16"):
        with pytest.raises(AssertionError, match="Clip on float32 fails the check of values"):
            assert_conforms(wrong, ["Clip"], effort=0.05)


def test_a_context_may_declare_float16_for_its_own_model():
    class HalfContext(opdock.Context):
        precision = "float16"

    assert_conforms(in_float16(context=HalfContext), ["Clip"], effort=0.05)


def test_a_wider_tolerance_is_a_bound_too():
    def off_by(error):
        return mutant(["Tanh"], results=lambda y: np.multiply(*y, 1 + error, *y), tolerance=1e-3)

    report = report_on(off_by(9e-4))
    assert report.conforms
    assert report.to_dict()["allowances"] == ["Tanh on float32: a tolerance of 0.001"]
    assert not report_on(off_by(3e-3)).conforms


def test_a_kernel_for_finite_inputs_gets_no_others_but_its_neighbour_does():
    backend = opdock.Backend("fast")

    def negate(node, inputs, outputs):
        outputs[0][...] = np.nan_to_num(-inputs[0])

    backend.kernel("Neg", dtypes=["float32"], finite_only=True)(negate)
    backend.kernel("Neg", dtypes=["float64"])(negate)
    report = report_on(backend, effort=0.2)
    assert report.operators[0].failed == ["float64"]
    assert report.allowances == ["Neg on float32: finite inputs only"]


def test_nonsense_is_not_declared():
    with pytest.raises(opdock.BackendError, match="unknown precision 'fp16'"):
        report_on(opdock.Backend("acme", precision="fp16"))
    with pytest.raises(opdock.BackendError, match="tolerance from 0 to below 1"):
        opdock.Backend("acme").accept("Add", tolerance=2)


def test_graphs_are_made_of_the_operators_that_passed():
    backend = mutant(["Abs", "Tanh"])
    backend.kernel("Neg", dtypes=["float32"])(lambda node, x, y: np.copyto(*y, *x))
    report = report_on(backend)
    assert [failure.op for failure in report.failures] == ["Neg"]
    graphs = report.operators[-1]
    assert (graphs.status, graphs.note) == ("passed", "without Neg, which failed alone")


def test_a_lost_device_stops_the_run_with_one_message():
    calls = []

    def work(outputs):
        calls.append(None)
        if len(calls) > 30:
            raise OSError("the device has hung")

    report = report_on(mutant(["Abs", "Neg", "Tanh"], results=work))
    (failure,) = report.failures
    assert failure.check == "device"
    assert "the device has hung" in failure.problem
    assert [result.op for result in report.operators] == ["Abs"]
