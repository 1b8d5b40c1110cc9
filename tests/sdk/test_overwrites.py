"""Large state into which a run scatters rows is changed in place, and nobody can tell."""

import tracemalloc

import numpy as np
import pytest

import opdock
from opdock.compat.litert import Interpreter
from support.tflite_writer import ModelWriter, Out

pytest.importorskip("opdock_cpu")

SHAPE = (8192, 64)
EMPTY = np.zeros(SHAPE, np.float32)


def update(model, table):
    """Writes a row, and then reads one, which fails if it is out of range."""
    row, start = model.input((1, 64), name="row"), model.input((2,), "int32", name="start")
    picked = model.input((1,), "int32", name="picked")
    new = model.op("DYNAMIC_UPDATE_SLICE", [table, row, start], Out(shape=SHAPE, name="new"))
    return new, model.op("GATHER", [new, picked], Out(shape=(1, 64), name="read"))


def with_variable(*, reads_old=False):
    model = ModelWriter()

    def handle(graph):
        return graph.op("VAR_HANDLE", [], Out("RESOURCE"), sharedName="table", container="")

    start = model.subgraph()
    start.op("ASSIGN_VARIABLE", [handle(start), EMPTY], [])
    model.op("CALL_ONCE", [], [], initSubgraphIndex=start.index)
    variable = handle(model)
    old = model.op("READ_VARIABLE", [variable], Out("float32", shape=SHAPE, name="old"))
    new, read = update(model, old)
    model.op("ASSIGN_VARIABLE", [variable, new], [])
    if reads_old:
        first = model.op("GATHER", [old, np.int32([0])], Out(shape=(1, 64)))
        read = model.op("SUB", [read, first], Out(shape=(1, 64), name="change"))
    return model.finish(read)


def with_carried(*, copies=1):
    model = ModelWriter()
    tables = [model.input(SHAPE, name=f"old{at}") for at in range(copies)]
    return model.finish(*update(model, tables[0]))


def arguments(value, at, picked):
    return np.full((1, 64), value, np.float32), np.int32([at, 0]), np.int32([picked])


def step(runner, value, at, picked):
    (result,) = runner.run(*arguments(value, at, picked)).values()
    return result[0, 0]


@pytest.fixture(params=["variable", "carried"])
def runner(request):
    if request.param == "variable":
        return opdock.load(with_variable())
    stream = opdock.load(with_carried()).stream({"new": "old0"})
    stream.run(EMPTY, *arguments(0, 0, 0))
    return stream


def test_rows_are_kept_and_the_table_is_not_copied(runner):
    assert [step(runner, 10 + at, at, max(at - 1, 0)) for at in range(4)] == [10, 10, 11, 12]
    tracemalloc.start()
    try:
        assert step(runner, 7, 4095, 4095) == 7
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < EMPTY.nbytes // 4
    assert not EMPTY.any()


def test_the_plan_is_that_of_the_latest_run():
    model = opdock.load(with_variable())
    assert "ScatterNd" in {x.op for x in model.plan.steps}
    step(model, 1, 5, 5)
    assert "ScatterNd" not in {x.op for x in model.plan.steps}


def test_a_failed_run_puts_the_rows_back(runner):
    step(runner, 1, 5, 5)
    with pytest.raises(opdock.InputError, match="index"):
        step(runner, 2, 5, 9999)
    assert step(runner, 3, 6, 5) == 1


def test_a_table_that_was_asked_for_is_the_caller_s(runner):
    tables = [runner.run(*arguments(n, 0, 0), outputs=["new"])["new"] for n in (1, 2, 3)]
    step(runner, 4, 0, 0)
    assert [table[0, 0] for table in tables] == [1, 2, 3]


def test_streams_and_resets_start_afresh():
    model = opdock.load(with_variable())
    step(model, 1, 5, 5)
    assert step(model.stream(), 2, 6, 5) == 0
    model.reset()
    assert step(model, 2, 6, 5) == 0


def test_the_old_value_is_kept_for_another_reader():
    model = opdock.load(with_variable(reads_old=True))
    assert [step(model, value, 0, 0) for value in (1, 3, 7)] == [1, 2, 4]


def test_one_output_that_is_carried_to_two_inputs():
    stream = opdock.load(with_carried(copies=2)).stream({"new": "old0", "ne*w": "old1*"})
    stream.run(EMPTY, EMPTY, *arguments(1, 0, 0))
    seen = [stream.run(*arguments(n, 0, 0), outputs=["old1"])["old1"][0, 0] for n in (2, 3, 4)]
    assert seen == [1, 2, 3]


def test_the_interpreter_shows_the_value_before_the_run():
    interpreter = Interpreter(model_content=with_variable())
    interpreter.allocate_tensors()
    old = next(x["index"] for x in interpreter.get_tensor_details() if x["name"] == "old")
    for value in 1, 2, 3:
        for detail, x in zip(interpreter.get_input_details(), arguments(value, 0, 0), strict=True):
            interpreter.set_tensor(detail["index"], x)
        interpreter.invoke()
        assert interpreter.get_tensor(old)[0, 0] == value - 1


def test_a_table_that_passes_through_is_not_shared_with_the_caller():
    model = ModelWriter()
    table, picked = model.input(SHAPE, name="table"), model.input((1,), "int32", name="picked")
    read = model.op("GATHER", [table, picked], Out(shape=(1, 64), name="read"))
    stream = opdock.load(model.finish(table, read)).stream({"table": "table"})
    stream.run(EMPTY + 1, np.int32([0]))
    for _ in range(2):
        stream.run(np.int32([0]), outputs="table")["table"][...] = 9
        assert stream.run(np.int32([0]))["read"][0, 0] == 1
