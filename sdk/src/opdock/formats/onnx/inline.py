"""Lowering a whole graph in the place of one operator, as a function body or a chosen branch is.

A function's conditions follow from shapes and attributes, so its loops are unrolled.
"""

from collections.abc import Sequence
from typing import Any

from opdock.errors import locating
from opdock.formats.builder import Builder
from opdock.formats.source import Branch, Loop, SourceGraph, SourceNode
from opdock.formats.writer import Writer
from opdock.ir import Operand, as_list
from opdock.ops.checks import require


def lower_inline(graph: SourceGraph, builder: Builder, inputs: Sequence[Operand]) -> list[Operand]:
    read = {*graph.outputs, *(name for node in graph.needed_nodes for name in node.inputs)}
    tensors: dict[str | None, Operand | None] = {
        name: builder.operand(x) for name, x in graph.constants.items() if name in read
    }
    tensors.update(zip(graph.inputs, inputs, strict=True))
    for node in graph.needed_nodes:
        with locating(node):
            results = _lower(node, builder, [tensors[x] if x else None for x in node.inputs])
            require(not any(node.outputs[len(results) :]), "it has too many outputs")
        tensors.update(zip(node.outputs, results, strict=False))
    return list(filter(None, (tensors[name] for name in graph.outputs)))


def lower_branch(branch: Branch, builder: Builder, inputs: Sequence[Any]) -> list[Operand]:
    condition, *arguments = inputs
    taken = branch.if_true if Writer(builder).number(condition) else branch.if_false
    return lower_inline(taken, builder, arguments)


def _lower(
    node: SourceNode, builder: Builder, inputs: list[Operand | None]
) -> Sequence[Operand | None]:
    if isinstance(node.action, Branch):
        return lower_branch(node.action, builder, inputs)
    if isinstance(node.action, Loop):
        return _unrolled(node.action, builder, list(filter(None, inputs)))
    return as_list(node.action(builder, inputs))


def _unrolled(loop: Loop, builder: Builder, carried: list[Operand]) -> list[Operand]:
    scanned: list[list[Operand]] = []
    while builder.value(*lower_inline(loop.condition, builder, carried)).item():
        builder.setup.limits.check("nodes", len(scanned), "the number of unrolled iterations")
        results = lower_inline(loop.body, builder, carried)
        scanned.append(results[len(carried) :])
        carried = results[: len(carried)]
    return carried + [Writer(builder).stack(parts, 0) for parts in zip(*scanned, strict=True)]
