"""Faults of backends that take open sizes, branches and loops."""

import numpy as np
import pytest

import opdock
from opdock.testing import assert_conforms
from opdock.testing.conformance import search
from opdock.testing.conformance.harness import open_harness
from opdock.testing.conformance.suite import conform
from support.mutants import computed

pytest.importorskip("opdock_cpu")


class Relu(opdock.Kernel):
    """It goes by a count that it works out for each shape."""

    def configure(self, node):
        self.count = self.size = node.outputs[0].size

    def resized(self, value_of):
        kernel = super().resized(value_of)
        kernel.count = value_of(self.size)
        return kernel

    def run(self, inputs, outputs):
        x, y = (array.reshape(-1)[: self.count] for array in (*inputs, *outputs))
        np.maximum(x, 0, out=y)


class KeepsTheFirstCount(Relu):
    def resized(self, value_of):
        kernel = super().resized(value_of)
        kernel.count = vars(self).setdefault("first", kernel.count)
        return kernel


class ResizesItself(Relu):
    def resized(self, value_of):
        self.count = value_of(self.size)
        return self


class UsesAnOpenSizeAsItRuns(Relu):
    resized = opdock.Kernel.resized


def elastic(kernel):
    backend = opdock.Backend("elastic", open_sizes=True)
    backend.kernel("Relu", dtypes=["float32"])(kernel)
    return backend


def failure_of(backend, op):
    with open_harness(backend, threads=1) as harness:
        (failure,) = conform(harness, [op], effort=0.25).failures
    return failure


def run_pasted(failure, backend):
    names = {"backend": backend}
    exec(failure.test, names)
    with pytest.raises(AssertionError, match=failure.check):
        names[f"test_elastic_{failure.op.lower()}_float32"]()


def test_a_kernel_that_is_resized_conforms():
    assert_conforms(elastic(Relu), effort=0.1)


@pytest.mark.parametrize("kernel", [KeepsTheFirstCount, ResizesItself, UsesAnOpenSizeAsItRuns])
def test_a_fault_of_resizing_is_caught(kernel):
    failure = failure_of(elastic(kernel), "Relu")
    assert failure.check == "resize"
    run_pasted(failure, elastic(kernel))


def call(body, arguments):
    values = {x.name: array for x, array in zip(body.inputs, arguments, strict=True)}

    def value(x):
        return values[x.name] if x.data is None else x.data

    for node in body.nodes:
        (values[node.outputs[0].name],) = computed(node, [*map(value, node.inputs)])
    return [*map(value, body.outputs)]


def interpreter(fault=None, **declared):
    backend = opdock.Backend("elastic", **({"open_sizes": True} | declared))

    @backend.kernel("Add", "Neg", dtypes=["float32"])
    def arithmetic(node, inputs, outputs):
        (np.add if node.op == "Add" else np.negative)(*inputs, out=outputs[0])
        outputs[0].clip(*getattr(node.attrs, "activation", (-np.inf, np.inf)), out=outputs[0])

    @backend.kernel("If")
    class If(opdock.Kernel):
        def run(self, inputs, outputs):
            is_true = bool(inputs[0])
            if fault == "remembers its side":
                is_true = vars(self).setdefault("side", is_true)
            results = call(self.bodies[not is_true], inputs[1:])
            for y, result in zip(outputs, results, strict=True):
                y[...] = result

    @backend.kernel("While")
    class While(opdock.Kernel):
        def run(self, inputs, outputs):
            loop, count = self.node.attrs, self.node.attrs.carried
            carried, rows = [x.copy() for x in inputs[:count]], []
            while (carried[0] if loop.turns is None else len(rows) < loop.turns) or (
                fault == "tests at the end" and not rows
            ):
                results = call(self.bodies[0], [*carried, *inputs[count:]])
                rows.append([row.copy() for row in results[count:]])
                results = results if fault == "assigns in turn" else [y.copy() for y in results]
                for x, y in zip(carried, results, strict=False):
                    x[...] = y
            rows = rows[:32] + rows[31:32] * (len(rows) - 32) if fault == "stacks 32" else rows
            for n, y in enumerate(self.node.outputs[count:]):
                carried.append(np.array([x[n] for x in rows], y.dtype).reshape(-1, *y.shape[1:]))
            if loop.defines:
                return carried
            for y, result in zip(outputs, carried, strict=True):
                y[...] = result
            return None

    return backend


def test_an_interpreter_of_branches_and_loops_conforms():
    assert_conforms(interpreter(), ["If", "While"], effort=0.25)


@pytest.mark.parametrize(
    ("op", "fault"),
    [
        ("If", "remembers its side"),
        ("While", "tests at the end"),
        ("While", "assigns in turn"),
        ("While", "stacks 32"),
    ],
)
def test_a_fault_in_a_branch_or_a_loop_is_caught_and_listed(op, fault, monkeypatch):
    monkeypatch.setattr(search, "_MOST_SHRINKING_TRIALS", 20)
    failure = failure_of(interpreter(fault), op)
    assert f" = {op}(" in failure.test
    run_pasted(failure, interpreter(fault))


def test_a_backend_that_cannot_get_a_loop_is_told_why():
    with pytest.raises(AssertionError, match="only to a backend in host memory with open_sizes"):
        assert_conforms(interpreter(open_sizes=False), ["While"], effort=0.02)
