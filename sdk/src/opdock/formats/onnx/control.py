"""If and Loop as the core's branches and loops, whose graphs see no outer tensor."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from opdock import ops
from opdock.formats.builder import Builder
from opdock.formats.onnx.calls import Body, Call
from opdock.formats.source import Lowering, SourceGraph, SourceNode
from opdock.formats.writer import Writer
from opdock.ir import Operand, Shape, TensorSpec
from opdock.ops.checks import require

_Wire: TypeAlias = Callable[[Body], SourceGraph]
"""Gives a graph that takes the captured tensors after its own inputs."""

_UNDECLARED = TensorSpec("", None, np.dtype(np.float32))


def source_node(call: Call, lowering: Lowering) -> SourceNode:
    return SourceNode(call.name, call.op, call.inputs, call.outputs, lowering, call.index)


def _branch(call: Call, captured: Sequence[str], wire: _Wire) -> list[SourceNode]:
    from opdock.formats.branch import Branch  # most models have none

    bodies = call.attributes["then_branch"], call.attributes["else_branch"]
    for body in bodies:
        require(not body.inputs, "a branch cannot have inputs")
        require(len(body.outputs) == len(call.outputs), "a branch has another number of outputs")
    passing = replace(call, inputs=(*call.inputs, *captured))
    return [source_node(passing, Branch(wire(bodies[0]), wire(bodies[1]), keeps_its_name=True))]


def _loop(call: Call, captured: Sequence[str], wire: _Wire) -> list[SourceNode]:
    """The loop carries its count, its limit, its condition, its values and what it captures."""
    from opdock.formats.loop import Loop

    body: Body = call.attributes["body"]
    most, condition, *initial = call.inputs
    count = len(initial)
    require(all(initial), "a carried value is absent")
    require(len(body.inputs) == 2 + count, f"the body must take {2 + count} inputs")
    fits = count <= len(call.outputs) == len(body.outputs) - 1
    require(fits, "the body's outputs do not fit the loop's")

    def helper(lower: Lowering, inputs: Sequence[Any], outputs: Sequence[str]) -> SourceNode:
        return replace(source_node(call.helper(lower, inputs, outputs), lower), index=None)

    turn, limit, going, going_on = map(call.private, ("turn", "limit", "going", "going on"))
    wired = wire(body)
    own_turn, *others = wired.inputs
    stepping = replace(
        wired,
        inputs=(own_turn, limit, *others),
        nodes=(*wired.nodes, helper(_step, [*body.inputs[:2], body.outputs[0]], [turn, going])),
        outputs=(
            *(turn, limit, going),
            *body.outputs[1 : 1 + count],
            *captured,
            *body.outputs[1 + count :],
        ),
    )
    testing = SourceGraph(
        stepping.inputs, (helper(_goes_on, stepping.inputs[:3], [going_on]),), (going_on,)
    )
    scans = tuple(body.declared.get(name, _UNDECLARED) for name in body.outputs[1 + count :])
    # Some bodies declare their count and their condition as vectors of one element.
    shapes = [(1,) * len(body.declared.get(x, _UNDECLARED).shape or ()) for x in body.inputs[:2]]
    carrying = replace(
        call,
        inputs=(turn, limit, going, *initial, *captured),
        outputs=(
            *(None, None, None),
            *call.outputs[:count],
            *(None for _ in captured),
            *call.outputs[count:],
        ),
    )
    return [
        helper(partial(_start, shapes), [most, condition], [turn, limit, going]),
        source_node(carrying, Loop(testing, stepping, scans)),
    ]


def _start(shapes: Sequence[Shape], builder: Builder, inputs: Sequence[Any]) -> list[Operand]:
    builder.renumber()
    g = Writer(builder)
    most = inputs[0] or g.constant(np.iinfo(np.int64).max, np.int64)
    condition = inputs[1] or g.constant(True)
    return [g.full(shapes[0], 0, np.int64), g.reshape(most, ()), g.reshape(condition, shapes[1])]


def _step(builder: Builder, inputs: Sequence[Any]) -> list[Operand]:
    g = Writer(builder)
    turn, was_going, going = inputs
    return [g.add(turn, 1), g.reshape(going, was_going.shape)]


def _goes_on(builder: Builder, inputs: Sequence[Any]) -> Operand:
    turn, limit, going = inputs
    return builder.add(ops.And(), builder.add(ops.Less(), turn, limit), going)


TRANSLATIONS = {"If": _branch, "Loop": _loop}
