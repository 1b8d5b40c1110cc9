"""Branches and loops, whose bodies become programs within a program."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self

import opdock
from opdock import Node, ops
from opdock.sizes import Formulas, NoBodyFitsError, same, size_of
from opdock_neon import _native
from opdock_neon.fusion import fused_steps
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.program import native_program, saturated
from opdock_neon.steps import Array, Step
from opdock_neon.tensors import number_tensors

_GOES_BY_ITS_CONDITION = -1


class _Control(NodeKernel):
    takes_empty_inputs = True
    recipe: _native.Recipe

    def steps(self) -> list[Step]:
        first, *others = self.node.outputs
        return [Step(self.recipe, self.node.inputs, first, tuple(others))]

    def program(
        self, body: opdock.Partition, formulas: Formulas, carried: int = 0
    ) -> tuple[_native.Program, list[bool]]:
        """The body's program, and which carried values it updates in place."""
        tensors = number_tensors(fused_steps(body), body.inputs, body.outputs, carried)
        buffer_count = len(body.inputs) + len(body.outputs)
        return native_program(tensors, buffer_count, formulas, self.threads), tensors.in_place


@backend.kernel("If")
class If(_Control):
    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        return "its sides give different shapes" if node.attrs.defines else None

    def configure(self, node: Node[ops.If]) -> None:
        true_sizes, false_sizes = Formulas(), Formulas()
        if_true, _ = self.program(self.bodies[0], true_sizes)
        if_false, _ = self.program(self.bodies[1], false_sizes)
        self.recipe = _native.branch(if_true, true_sizes.symbols, if_false, false_sizes.symbols)


@backend.kernel("While")
class While(_Control):
    checks_margins = True

    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        (body,), count = node.attrs.bodies, node.attrs.carried
        for row, stack in zip(body.outputs[count:], node.outputs[count:], strict=True):
            if not same(row.shape, stack.shape[1:]):
                return "what it stacks may change its shape"
        return None

    def configure(self, node: Node[ops.While]) -> None:
        (body,), loop = self.bodies, node.attrs
        # The body's own symbols are the turn, and each size that changes by no fixed step. The
        # native loop needs the first value of each, and a formula for its value in the next turn.
        own, first, following = [size_of(loop.turn)], [0], []
        carried = zip(node.inputs[: loop.carried], body.inputs, body.outputs, strict=False)
        for given, before, after in carried:
            for start, size, next_size in zip(given.shape, before.shape, after.shape, strict=True):
                if not same(size, start) and not loop.grows(size):
                    own.append(size)
                    first.append(start)
                    following.append(next_size)
        formulas = Formulas(own)
        next_sizes = [*map(formulas.entry, following)]
        output_bytes = [formulas.entry(y.nbytes) for y in body.outputs]
        margins = [*map(formulas.entry, loop.margins)]
        program, in_place = self.program(body, formulas, loop.carried)

        self.own_sizes = own
        self.recipe = _native.loop(
            program,
            [*first, *formulas.symbols[len(own) :]],
            next_sizes,
            output_bytes,
            margins,
            [x.nbytes for x in node.inputs[: loop.carried]],
            in_place,
            _GOES_BY_ITS_CONDITION if loop.turns is None else loop.turns,
            _limit(node, "loop_iterations", "the number of iterations"),
            _limit(node, "tensor_bytes", "the size of its values"),
        )

    def whole_partition(self, inputs: Sequence[opdock.Operand]) -> opdock.Kernel | None:
        return DecidingLoop(self, inputs) if self.node.attrs.decides else None


def _limit(node: Node[ops.While], name: str, what: str) -> tuple[int, str]:
    limits = node.attrs.limits
    most = saturated(2 * getattr(limits, name)) // 2  # with room to count past it
    return most, f"in {node}: {limits.message(name, what)}"


class DecidingLoop(opdock.Kernel):
    """A loop that defines sizes or has guards. It is a partition of its own."""

    _sized: _native.SizedLoop
    _value_of: Callable[[int], int]

    def __init__(self, loop: While, inputs: Sequence[opdock.Operand]) -> None:
        self._loop = loop
        self._names = [x.name for x in inputs]

    def resized(self, value_of: Callable[[int], int]) -> Self:
        kernel, recipe = copy.copy(self), self._loop.recipe
        kernel._sized = _native.SizedLoop(recipe, [saturated(value_of(n)) for n in recipe.sizes])
        kernel._value_of = value_of
        return kernel

    def run(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> list[Array]:
        node, (body,) = self._loop.node, self._loop.bodies
        by_name = dict(zip(self._names, inputs, strict=True))
        arrays = [by_name[x.name] if x.data is None else x.data for x in node.inputs]
        contents, final_sizes, is_finished = self._sized.run(arrays)

        count, turns = node.attrs.carried, final_sizes[0]

        def own_size(size: int) -> int:
            """The native loop has followed those that are symbols of the body."""
            pairs = zip(self._loop.own_sizes, final_sizes, strict=False)
            return next((value for own, value in pairs if same(own, size)), self._value_of(size))

        def carried_size(given: int, before: int, after: int) -> int:
            if node.attrs.grows(before):
                return self._value_of(given) + turns * self._value_of(after - before)
            return own_size(before)

        carried = zip(node.inputs[:count], body.inputs, body.outputs, strict=False)
        shapes = [tuple(map(carried_size, x.shape, a.shape, b.shape)) for x, a, b in carried]
        shapes += [(turns, *map(own_size, row.shape)) for row in body.outputs[count:]]
        triples = zip(contents, node.outputs, shapes, strict=True)
        results = [content.view(y.dtype).reshape(shape) for content, y, shape in triples]
        if not is_finished:
            raise NoBodyFitsError(turns, results[:count])
        if not node.attrs.defines:
            for output, result in zip(outputs, results, strict=True):
                output[...] = result
        return results
