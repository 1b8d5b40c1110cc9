"""Branches and loops that no backend takes. The core runs their subgraphs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opdock import ops
from opdock.errors import ModelError, located
from opdock.formats.example_run import RunGraph
from opdock.ir import Array, Graph, Limits, Node
from opdock.ir.sizes import Evaluation, GuardError, NoBodyFitsError, Symbol, learn


class ControlFlow:
    """The branches and loops of one run. They share one limit, so that nesting cannot beat it."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._steps = 0

    def run(
        self, node: Node[Any], arguments: Sequence[Array], sizes: dict[Symbol, int], call: RunGraph
    ) -> list[Array]:
        try:
            if isinstance(node.attrs, ops.While):
                return self._loop(node.attrs, arguments, sizes, call)
            self._count_step()
            taken = node.attrs.if_true if arguments[0] else node.attrs.if_false
            return call(taken, arguments[1:], dict(sizes))
        except ModelError as error:
            raise located(f"in {node}", error) from error

    def _loop(
        self, loop: ops.While, arguments: Sequence[Array], sizes: dict[Symbol, int], call: RunGraph
    ) -> list[Array]:
        carried = [array.copy() for array in arguments[: loop.carried]]
        fixed, bodies = arguments[loop.carried :], list(loop.bodies)
        stacks: list[list[Array]] = [[] for _ in loop.results[loop.carried :]]
        evaluation = Evaluation(sizes)
        turn = stacked_bytes = 0
        while carried[0] if loop.turns is None else turn < evaluation.size(loop.turns):
            self._count_step()
            inside = {**sizes, loop.turn: turn}
            for own, array in zip(bodies[0].inputs, carried, strict=False):
                learn(inside, own.shape, array.shape)
            results = _one_turn(bodies, [*carried, *fixed], inside, call)
            if results is None:
                raise NoBodyFitsError(turn, carried)
            carried, turn = results[: loop.carried], turn + 1
            for stack, row in zip(stacks, results[loop.carried :], strict=True):
                if stack and row.shape != stack[0].shape:
                    raise ModelError("a stacked output changes its shape between iterations")
                stack.append(row)
                stacked_bytes += row.nbytes
                self._limits.check("tensor_bytes", stacked_bytes, "the stacked outputs' size")
        for stack, result in zip(stacks, loop.results[loop.carried :], strict=True):
            row_shape = (size if type(size) is int else 0 for size in evaluation(result.shape[1:]))
            carried.append(np.stack(stack) if stack else np.empty((0, *row_shape), result.dtype))
        return carried

    def _count_step(self) -> None:
        ops.While.check_interrupt()
        self._steps += 1
        self._limits.check("loop_iterations", self._steps, "the number of iterations and branches")


def _one_turn(
    bodies: list[Graph], arguments: Sequence[Array], sizes: dict[Symbol, int], call: RunGraph
) -> list[Array] | None:
    """The results of the first body that fits, which is then the first to be tried."""
    for position, body in enumerate(bodies):
        try:
            results = call(body, arguments, dict(sizes))
        except GuardError:
            continue
        bodies.insert(0, bodies.pop(position))
        return results
    return None
