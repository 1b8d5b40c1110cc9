"""Wiring: ports, open shapes, signatures, control flow, state, and operators that nothing takes."""

import pickle

import numpy as np
import pytest

import opdock
from support.plans import counted_plans
from support.tflite_oracle import Draw, assert_model_agrees, assert_runs_as
from support.tflite_writer import ModelWriter, Out

pytest.importorskip("opdock_cpu")

X = np.float32([[1, -2, 3], [-4, 5, -6]])
ONE = np.ones((), np.float32)


def only(results):
    (result,) = results.values()
    return result.tolist()


def test_an_absent_bias_is_not_the_last_tensor():
    model = ModelWriter()
    y = model.op("FULLY_CONNECTED", [model.input((2, 3)), np.eye(3, dtype=np.float32), None])
    model.constant([100.0, 100.0, 100.0])
    assert_runs_as(model.finish(y), [[X]], [[X]])


def test_an_output_may_be_an_input_a_constant_or_listed_twice():
    model = ModelWriter()
    x = model.input((2, 3), name="x")
    y = model.op("MUL", [x, x], Out(name="y"))
    content = model.finish(y, x, model.constant([7], name="y"), y)
    assert_runs_as(content, [[X]], [[X * X, X, [7], X * X]])
    assert len({spec.name for spec in opdock.load(content).outputs}) == 4


def test_constants_are_shared_between_nodes():
    model = ModelWriter()
    x = model.input((1, 2, 3, 4))
    pads, axes = model.constant([[0, 0], [1, 0], [0, 2], [0, 0]]), model.constant([1, 2])
    padded = model.op("PAD", [model.op("PAD", [x, pads]), pads])
    means = [model.op("MEAN", [source, axes], keepDims=True) for source in (x, padded)]
    assert_model_agrees(model.finish(padded, *means), [Draw().values((1, 2, 3, 4)).array])


def test_an_open_size_follows_the_input():
    model = ModelWriter()
    x = model.input((None, 3))
    rows = model.op("STRIDED_SLICE", [model.op("SHAPE", [x], Out("int32")), [0], [1], [1]])
    shape = model.op("CONCATENATION", [[3], rows])
    content = model.finish(model.op("RESHAPE", [x, shape], Out(shape=(3, None))))
    assert opdock.load(content).inputs[0].shape == (None, 3)
    assert_runs_as(content, [[X], [X[:1]]], [[X.reshape(3, 2)], [X[:1].reshape(3, 1)]])


def test_a_batch_that_a_reshape_fixes_is_an_error_that_names_the_node():
    model = ModelWriter()
    content = model.finish(model.op("RESHAPE", [model.input((None, 3)), [1, 3]], Out(name="flat")))
    with pytest.raises(opdock.OpdockError, match=r"node 0 'flat' \(RESHAPE\).*\[2, 3\]"):
        opdock.load(content).run(X)


def test_a_shape_that_depends_on_values():
    model = ModelWriter()
    x = model.input((2, 3))
    places = model.op("WHERE", [model.op("GREATER", [x, 0.0], Out("bool"))], Out("int64"))
    content = model.finish(model.op("NEG", [model.op("GATHER_ND", [x, places])]))
    assert_runs_as(content, [[X], [-abs(X)], [X + 3]], [[[-1, -3, -5]], [[]], [[-4, -1, -6, -8]]])


def test_signatures_have_their_own_graphs_and_names():
    model = ModelWriter()
    x = model.input((2, 3), name="serving_x:0")
    model.signature("negate", {"x": x}, {"y": (y := model.op("NEG", [x]))})
    other = model.subgraph()
    a, b = other.input((3,)), other.input((3,))
    other.outputs(difference := other.op("SUB", [a, b]))
    model.signature("subtract", {"right": b, "left": a}, {"difference": difference}, other)
    loaded = opdock.load(model.finish(y))
    assert loaded.signatures == ("negate", "subtract")
    assert loaded.inputs[0].name == "serving_x:0"
    assert loaded.signature("negate").run({"x": X})["y"].tolist() == (-X).tolist()
    results = loaded.signature("subtract").run({"left": X[0], "right": X[1]})
    assert results["difference"].tolist() == [5, -7, 9]


def unary_graph(model, op):
    graph = model.subgraph()
    return graph.outputs(graph.op(op, [graph.input((2, 3))])).index


def test_if():
    model = ModelWriter()
    inputs = [model.input((), "bool"), model.input((2, 3))]
    branches = {"thenSubgraphIndex": unary_graph(model, "NEG")}
    branches["elseSubgraphIndex"] = unary_graph(model, "ABS")
    y = model.op("IF", inputs, Out("float32", shape=(2, 3)), **branches)
    assert_model_agrees(model.finish(y), [np.array(True), X], [np.array(False), X])


def test_while_with_a_growing_tensor():
    model = ModelWriter()
    test, body = model.subgraph(), model.subgraph()
    count, _ = test.input((), "int32"), test.input((None,))
    test.outputs(test.op("GREATER", [count, 0], Out("bool")))
    count, values = body.input((), "int32"), body.input((None,))
    body.outputs(body.op("SUB", [count, 1]), body.op("CONCATENATION", [values, values]))
    inputs = [model.input((), "int32"), model.input((3,))]
    graphs = {"condSubgraphIndex": test.index, "bodySubgraphIndex": body.index}
    _, y = model.op("WHILE", inputs, [Out(), Out("float32")], **graphs)
    runs = [[np.int32(count), X[0]] for count in (2, 0)]
    assert_runs_as(model.finish(y), runs, [[np.tile(X[0], 4)], [X[0]]])


@pytest.mark.parametrize("op", ["SLICE", "STRIDED_SLICE"])
def test_a_loop_that_follows_links_is_one_step(op):
    """Each item holds the position of the next, and -1 ends the list."""
    model = ModelWriter()
    test, body = model.subgraph(), model.subgraph()
    (at, *_), (now, total, links), inputs = (
        [graph.input(shape, "int32") for shape in ((1,), (1,), (5,))]
        for graph in (test, body, model)
    )
    test.outputs(test.op("GREATER", [at, -1], Out("bool")))
    extent = [[1]] if op == "SLICE" else [body.op("ADD", [now, 1]), [1]]
    body.outputs(body.op(op, [links, now, *extent]), body.op("ADD", [total, now]), links)
    graphs = {"condSubgraphIndex": test.index, "bodySubgraphIndex": body.index}
    _, y, _ = model.op("WHILE", inputs, [Out("int32")] * 3, **graphs)
    loaded = opdock.load(model.finish(y))
    table = np.int32([3, -1, 4, 2, 1])
    assert [only(loaded.run([start], [0], table)) for start in (0, 4, 2)] == [[10], [5], [7]]
    if "neon" in {step.backend for step in loaded.plan.steps}:
        assert ("While", "neon") in {(step.op, step.backend) for step in loaded.plan.steps}


@pytest.mark.parametrize(("skipped", "rows"), [(1, [0, 2, 1]), (2, [0, 2])])
def test_slices_at_a_computed_position_need_one_plan_for_all_positions(skipped, rows):
    model = ModelWriter()
    x, step, position = model.input((3, 3)), model.input((1, 3)), model.input((), "int32")

    def vector(first, rest):
        return model.op("CONCATENATION", [model.op("RESHAPE", [first, [1]]), [rest]])

    head = model.op("SLICE", [x, [0, 0], vector(position, -1)])
    tail = model.op("SLICE", [x, vector(model.op("ADD", [position, skipped]), 0), [-1, -1]])
    loaded = opdock.load(model.finish(model.op("CONCATENATION", [head, step, tail])))
    table = np.arange(9, dtype=np.float32).reshape(3, 3)
    with counted_plans() as plans:
        assert only(loaded.run(table[[0, 0, 1]], table[2:], 1)) == table[rows].tolist()
        assert only(loaded.run(table, table[2:], 0)) == table[[2, *range(skipped, 3)]].tolist()
    assert plans.lowerings == 1


def test_sizes_that_an_einsum_multiplies_together_need_no_run():
    model = ModelWriter()
    x = model.input((None, None, None))
    merged = model.op("UNSORTED_SEGMENT_PROD", [model.op("SHAPE", [x], Out("int32")), [0, 1, 1], 2])
    loaded = opdock.load(model.finish(model.op("RESHAPE", [x, merged], Out("float32"))))
    for shape in (2, 3, 4), (3, 2, 5), (4, 5, 2):
        (y,) = loaded.run(np.zeros(shape, np.float32)).values()
        assert y.shape == (shape[0], shape[1] * shape[2])
    assert {step.op for step in loaded.plan.steps} - {"Permute"} == {"Reshape"}


def test_a_composite_runs_its_decomposition():
    model = ModelWriter()
    options = {"name": "negate", "decompositionSubgraphIndex": unary_graph(model, "NEG")}
    once = model.op("STABLEHLO_COMPOSITE", [model.input((2, 3))], **options)
    twice = model.op("STABLEHLO_COMPOSITE", [once], **options)
    assert_runs_as(model.finish(once, twice), [[X]], [[-X, X]])


def handle(graph):
    return graph.op("VAR_HANDLE", [], Out("RESOURCE"), sharedName="total")


def add_to(graph, variable, amount):
    total = graph.op("ADD", [graph.op("READ_VARIABLE", [variable], Out("float32")), amount])
    graph.op("ASSIGN_VARIABLE", [variable, total], [])
    return total


def starting_at_ten():
    model = ModelWriter()
    first = model.subgraph()
    first.op("ASSIGN_VARIABLE", [handle(first), 10.0], [])
    model.op("CALL_ONCE", [], [], initSubgraphIndex=first.index)
    return model


def test_a_variable_persists_until_it_is_reset():
    model = starting_at_ten()
    content = model.finish(add_to(model, handle(model), model.input(())))
    assert_model_agrees(content, [ONE], [ONE], [ONE])
    loaded = opdock.load(content)
    assert [only(loaded.run(ONE)) for _ in range(2)] == [11, 12]
    assert only(pickle.loads(pickle.dumps(loaded)).run(ONE)) == 11
    loaded.reset()
    assert only(loaded.run(ONE)) == 11


def test_a_loop_changes_a_variable_whose_handle_it_carries():
    model = starting_at_ten()
    test, body = model.subgraph(), model.subgraph()
    total = test.op("READ_VARIABLE", [test.input((), "RESOURCE")], Out("float32"))
    test.outputs(test.op("LESS", [total, test.input(())], Out("bool")))
    carried = [body.input((), "RESOURCE"), body.input(())]
    add_to(body, carried[0], 3.0)
    body.outputs(*carried)
    graphs = {"condSubgraphIndex": test.index, "bodySubgraphIndex": body.index}
    outs = [Out("RESOURCE"), Out("float32")]
    variable, _ = model.op("WHILE", [handle(model), model.input(())], outs, **graphs)
    content = model.finish(model.op("READ_VARIABLE", [variable], Out("float32")))
    assert_runs_as(content, [[ONE * 15], [ONE], [ONE * 20]], [[16], [16], [22]])


def test_signatures_share_a_variable():
    model = starting_at_ten()
    total = add_to(model, handle(model), model.input(()))
    reader = model.subgraph()
    reader.outputs(value := reader.op("READ_VARIABLE", [handle(reader)], Out("float32")))
    model.signature("read", {}, {"value": value}, reader)
    loaded = opdock.load(model.finish(total))
    loaded.run(ONE * 5)
    assert only(loaded.signature("read").run()) == 15


def test_one_error_lists_every_operator_that_cannot_run():
    model = ModelWriter()
    x = model.op("Sharpen", [model.input((2, 3))], custom={})
    x = model.op("ADD", [x, x], fusedActivationFunction="SIGN_BIT")
    x = model.op("RESHAPE", [x, model.op("LSH_PROJECTION", [x], Out("int32", shape=(2,)))])
    text = model.op("CAST", [x], Out("STRING"))
    with pytest.raises(opdock.OpdockError) as raised:
        opdock.load(model.finish(text))
    for part in ("Sharpen", "SIGN_BIT is not supported", "LSH_PROJECTION", "STRING is not"):
        assert part in str(raised.value)


def test_a_plugin_gets_the_options_of_its_custom_operator():
    backend = opdock.Backend("acme")

    @backend.custom_op("Head")
    def head_shape(inputs, options):
        return inputs[0].result((options["rows"], 3))

    @backend.kernel("Head")
    def head(node, inputs, outputs):
        outputs[0][...] = inputs[0][: node.attrs.options["rows"]] * node.attrs.options["gains"]

    model = ModelWriter()
    y = model.op("Head", [model.input((2, 3))], custom={"rows": 1, "gains": [1, 10, 100]})
    assert only(opdock.load(model.finish(y), [backend]).run(X)) == [[1, -20, 300]]


def test_the_size_that_stands_in_for_an_open_one_need_not_work():
    model = ModelWriter()
    x = model.op("RESHAPE", [model.input((None,)), [1, 1, -1, 1]])
    y = model.op("MAX_POOL_2D", [x], padding="VALID", filterHeight=1, filterWidth=3)
    loaded = opdock.load(model.finish(y))
    assert only(loaded.run(X[0])) == [[[[3]]]]
    with pytest.raises(opdock.OpdockError, match="does not fit"):
        loaded.run(X[0, :1])


def test_a_signature_that_a_cut_left_behind_is_ignored():
    model = ModelWriter()
    x, gone = model.input((2, 3)), model.tensor((2, 3))
    model.signature("stale", {"x": x}, {"y": gone})
    with pytest.warns(UserWarning, match="signature 'stale'"):
        loaded = opdock.load(model.finish(model.op("NEG", [x])))
    assert loaded.signatures == ()
    assert only(loaded.run(X)) == (-X).tolist()


def test_a_state_that_starts_as_float16_zeros_persists():
    model, identity = ModelWriter(), np.eye(3, dtype=np.float32)
    state = model.op("DEQUANTIZE", [np.zeros((2, 3), np.float16)], model.variable((2, 3)))
    y = model.op("RNN", [model.input((2, 3)), identity, identity, X[0] * 0, state])
    assert_runs_as(model.finish(y), [[X], [X]], [[X], [2 * X]])


def test_sizes_from_one_computation_under_two_scales_are_read_apart():
    model = ModelWriter()
    steps, x = model.input((1,), "int8", (1.0, 0)), model.input((1,))
    sums = [model.op("ADD", [steps, steps], Out("int8", (scale, 0))) for scale in (1.0, 2.0)]
    content = model.finish(*(model.op("TILE", [x, repeats]) for repeats in sums))
    results = opdock.load(content).run(np.int8([3]), np.float32([1])).values()
    assert [y.shape for y in results] == [(6,), (3,)]
