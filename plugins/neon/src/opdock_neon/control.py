"""Branches and loops, whose bodies become programs within a program."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, Self

import opdock
from opdock import Node, Operand, ops
from opdock.sizes import Formulas, NoBodyFitsError, same, size_of
from opdock_neon import _native
from opdock_neon.fusion import fused_steps
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.program import native_program, saturated
from opdock_neon.sizes import is_fixed
from opdock_neon.steps import Array, Shape, Step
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
    takes_sections = True
    bodies: tuple[opdock.Section, ...]

    def configure(self, node: Node[ops.While]) -> None:
        loop, count, last = node.attrs, node.attrs.carried, self.bodies[-1]
        # The body's own symbols are the turn, each size that changes by no fixed step, and those
        # that a turn learns on its way. The native loop needs the first value of each, and for a
        # size that changes, a formula for its value in the next turn.
        own, first, following = [size_of(loop.turn)], [0], []
        carried = zip(node.inputs[:count], last.inputs, last.outputs, strict=False)
        for given, before, after in carried:
            for start, size, next_size in zip(given.shape, before.shape, after.shape, strict=True):
                if not same(size, start) and not loop.grows(size):
                    own.append(size)
                    first.append(start)
                    following.append(next_size)
        for section in self.bodies:
            own += [symbol for _, symbols in section.reads for symbol in symbols]
            own += [size_of(x) for one in _inner_loops(section) for x in one.node.attrs.defines]
        first += [0] * (len(own) - len(first))

        # Each section's formulas begin with the symbols of the one before, so one list serves all.
        sections, formulas = [], Formulas(own)
        for section in self.bodies:
            formulas = Formulas(formulas.symbols)
            reads = [
                (at, section.inputs[at].dtype.itemsize, _position(symbols[0], own), len(symbols))
                for at, symbols in section.reads
                if symbols
            ]
            margins = [*map(formulas.entry, section.margins)]
            if inner := _inner_loops(section):
                program, call = inner[0].as_section(section.inputs, formulas, own)
                sections.append((program, reads, margins, list[int](), call))
                continue
            output_bytes = [formulas.entry(y.nbytes) for y in section.outputs]
            if section is last:
                next_sizes = [*map(formulas.entry, following)]
                output_sizes = [*map(formulas.entry, _sizes(last.outputs if loop.decides else ()))]
            program, in_place = self.program(section, formulas, count if section is last else 0)
            sections.append((program, reads, margins, output_bytes, None))

        self.recipe = _native.loop(
            sections,
            [*first, *formulas.symbols[len(own) :]],
            next_sizes,
            output_sizes,
            _sizes(node.inputs[:count] if loop.decides else ()),
            [x.nbytes for x in node.inputs[:count]],
            in_place,
            _GOES_BY_ITS_CONDITION if loop.turns is None else loop.turns,
            _limit(node, "loop_iterations", "the number of iterations"),
            _limit(node, "tensor_bytes", "the size of its values"),
            f"in {node}: a stacked output changes its shape between iterations",
        )

    def as_section(
        self, inputs: Sequence[Operand], formulas: Formulas, symbols: Sequence[int]
    ) -> tuple[_native.Program, Any]:
        """For a loop within another: a program of no steps, and how the loop is called."""
        tensors = number_tensors(self.steps(), inputs, ())
        _, numbers, _ = tensors.steps.pop()
        sizes = [*map(formulas.entry, self.recipe.sizes)]
        program = native_program(tensors, len(inputs), formulas, self.threads)
        told = _sizes(self.node.outputs)
        places = [at for shape in self.shapes(range(1 + len(told))) for at in shape]
        defined = map(size_of, self.node.attrs.defines)
        definitions = [(_position(x, symbols), places[_position(x, told)]) for x in defined]
        return program, (self.recipe, sizes, numbers, definitions)

    def shapes(self, sizes: Iterable[int]) -> list[Shape]:
        """Those of the outputs, from the sizes that the native loop gives."""
        rest, count = iter(sizes), self.node.attrs.carried
        turns = next(rest)
        carried = [tuple(islice(rest, y.rank)) for y in self.node.outputs[:count]]
        return carried + [(turns, *islice(rest, y.rank - 1)) for y in self.node.outputs[count:]]

    def whole_partition(self, inputs: Sequence[Operand]) -> opdock.Kernel | None:
        return DecidingLoop(self, inputs) if self.node.attrs.decides else None


def _inner_loops(section: opdock.Section) -> list[While]:
    """The loop that makes up this section, or none if it is a section of plain nodes."""
    return [x for x in section.kernels if isinstance(x, While) and x.node.attrs.decides]


def _sizes(operands: Sequence[Operand]) -> list[int]:
    return [size for x in operands for size in x.shape]


def _position(size: int, sizes: Sequence[int]) -> int:
    return next(at for at, other in enumerate(sizes) if same(other, size))


def _limit(node: Node[ops.While], name: str, what: str) -> tuple[int, str]:
    limits = node.attrs.limits
    most = saturated(2 * getattr(limits, name)) // 2  # with room to count past it
    return most, f"in {node}: {limits.message(name, what)}"


class DecidingLoop(opdock.Kernel):
    """A loop that defines sizes or has guards. It is a partition of its own."""

    _sized: _native.SizedLoop
    _value_of: Callable[[int], int]

    def __init__(self, loop: While, inputs: Sequence[Operand]) -> None:
        self._loop = loop
        self._names = [x.name for x in inputs]

    def resized(self, value_of: Callable[[int], int]) -> Self:
        kernel, recipe = copy.copy(self), self._loop.recipe
        kernel._sized = _native.SizedLoop(recipe, [saturated(value_of(n)) for n in recipe.sizes])
        kernel._value_of = value_of
        return kernel

    def run(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> list[Array]:
        node, count = self._loop.node, self._loop.node.attrs.carried
        by_name = dict(zip(self._names, inputs, strict=True))
        arrays = [by_name[x.name] if x.data is None else x.data for x in node.inputs]
        contents, sizes, is_finished = self._sized.run(arrays)
        turns, shapes = sizes[0], self._loop.shapes(sizes)
        if not turns:
            shapes[count:] = [
                (0, *map(self._known_or_zero, y.shape[1:])) for y in node.outputs[count:]
            ]
        triples = zip(contents, node.outputs, shapes, strict=True)
        results = [content.view(y.dtype).reshape(shape) for content, y, shape in triples]
        if not is_finished:
            raise NoBodyFitsError(turns, results[:count])
        if not node.attrs.defines:
            for output, result in zip(outputs, results, strict=True):
                output[...] = result
        return results

    def _known_or_zero(self, size: int) -> int:
        value = self._value_of(size)
        return value if is_fixed(value) else 0
