"""Transposes and Permutes in a row become one Transpose or none, also with Reshapes between them.

A channel shuffle, a pixel shuffle and a flattened image all take this form beside a permute.

For each tensor that such steps give, the pass keeps a *view*: the tensor's memory is that of an
earlier one, the origin, taken in some shape and then transposed. A Reshape leaves the view as it
is, since it moves nothing. A transposition reorders the view's axes. Where its own axes are not the
view's, those are first joined and split until each of its axes is a whole number of them; if that
cannot be done, a new view starts. A view that holds two moves or more is written as a single one.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from opdock import ops
from opdock.compiler.place import offer
from opdock.compiler.step import PlacedGraph, Step
from opdock.ir import Axes, Layout, Operand, Shape, UniqueNames, inverse, moves_elements, permuted
from opdock.ir.sizes import quotient, same
from opdock.records import changed, dataclass


class _Axis(NamedTuple):
    size: int
    place: tuple[int, ...]
    """Sorts the axes as they lie in the origin's memory, outermost first."""


@dataclass(frozen=True)
class _View:
    origin: Operand
    axes: tuple[_Axis, ...]
    moves: tuple[Step, ...] = ()

    @classmethod
    def of(cls, x: Operand) -> _View:
        return cls(x, tuple(_Axis(size, (axis,)) for axis, size in enumerate(x.shape)))

    def transposed(self, step: Step) -> _View | None:
        """The view of what `step` gives, unless its axes cut across this one's."""
        shape = step.node.inputs[0].shape
        if same(shape, tuple(axis.size for axis in self.axes)):
            groups: list[list[_Axis]] | None = [[axis] for axis in self.axes]
        else:
            groups = _grouped(self.joined(), shape)
        if groups is None:
            return None
        axes = (axis for group in permuted(groups, step.node.attrs.axes) for axis in group)
        return _View(self.origin, tuple(axes), (*self.moves, step))

    def joined(self) -> list[_Axis]:
        """As few axes as can be: none of size 1, and no two that are neighbours in the origin."""
        long_axes = [axis for axis in self.axes if not same(axis.size, 1)]
        joined: list[_Axis] = []
        previous = None
        for axis, place in zip(long_axes, _as_transposition(long_axes)[1], strict=True):
            if previous == place - 1:
                joined[-1] = _Axis(joined[-1].size * axis.size, joined[-1].place)
            else:
                joined.append(axis)
            previous = place
        return joined


def compose_moves(graph: PlacedGraph) -> PlacedGraph:
    names = graph.operand_names()
    views: dict[str, _View] = {}
    substitutes: dict[str, Operand] = {}
    steps: list[Step] = []

    def substitute(operand: Operand) -> Operand:
        return substitutes.get(operand.name, operand)

    for step in graph.steps:
        node = step.node.with_inputs(substitute) if substitutes else step.node
        if node is not step.node:
            step = changed(step, node=node)
        shortcut = None
        if _only_rearranges(step):
            (x,), (y,) = node.inputs, node.outputs
            view = views.get(x.name) or _View.of(x)
            if not isinstance(node.attrs, ops.Reshape):
                view = view.transposed(step) or _View.of(x).transposed(step) or view
                if len(view.moves) > 1:
                    shortcut = _shortcut(view, y, names)
            if shortcut == []:
                substitutes[y.name] = view.origin
            elif _reshapes_freely(x) or not isinstance(node.attrs, ops.Reshape):
                views[y.name] = view
        steps += [step] if shortcut is None else shortcut
    return graph.rebuilt(steps, tuple(map(substitute, graph.outputs)))


def _only_rearranges(step: Step) -> bool:
    is_move = isinstance(step.node.attrs, (ops.Reshape, ops.Transpose, ops.Permute))
    return is_move and step.node.inputs[0].data is None and not step.crosses_memory


def _reshapes_freely(x: Operand) -> bool:
    """An axis with its own scales must stay whole, and an empty tensor's axes are not divided."""
    return (x.quantization is None or x.quantization.axis is None) and not same(x.size, 0)


def _as_transposition(axes: list[_Axis]) -> tuple[Shape, Axes]:
    """A shape for the origin, and the order of its axes that gives these."""
    order = tuple(sorted(range(len(axes)), key=lambda at: axes[at].place))
    return tuple(axis.size for axis in permuted(axes, order)), inverse(order)


def _grouped(axes: list[_Axis], shape: Shape) -> list[list[_Axis]] | None:
    """The axes that make up each size of `shape`, split where a size ends inside one."""
    pending, groups = list(reversed(axes)), []
    for size in shape:
        group: list[_Axis] = []
        while not same(size, 1):
            if not pending:
                return None
            axis = pending.pop()
            if (rest := quotient(size, axis.size)) is None:
                if (inner := quotient(axis.size, size)) is None:
                    return None
                pending.append(_Axis(inner, (*axis.place, 1)))
                axis, rest = _Axis(size, (*axis.place, 0)), 1
            group.append(axis)
            size = rest
        groups.append(group)
    return None if pending else groups


def _shortcut(view: _View, y: Operand, names: UniqueNames) -> list[Step] | None:
    """Steps from the view's origin to `y`, on the backend of the model's last Transpose."""
    asked_for = [step for step in view.moves if isinstance(step.node.attrs, ops.Transpose)]
    like = (asked_for or view.moves)[-1]
    way = list(_way(view, y))
    if not asked_for and any(isinstance(attrs, ops.Transpose) for attrs in way):
        return None
    x, steps = view.origin, []
    for attrs in way:
        result = y if attrs is way[-1] else attrs.infer(x).renamed(names.claim(y.name))
        node = replace(like.node, attrs=attrs, inputs=(x,), outputs=(result,))
        step = offer(replace(node, layout=Layout.UNKNOWN), like.backend)
        if isinstance(step, str):
            return None
        steps.append(replace(like, node=step.node, kernel=step.kernel))
        x = result
    return steps


def _way(view: _View, y: Operand) -> Iterator[ops.Reshape | ops.Transpose]:
    shape, axes = _as_transposition(list(view.axes))
    if same(shape, view.origin.shape) and same(permuted(shape, axes), y.shape):
        if axes != tuple(range(y.rank)):
            yield ops.Transpose(axes)
        return
    shape, axes = _as_transposition(view.joined())
    if moves_elements(shape, axes):
        yield from (ops.Reshape(shape), ops.Transpose(axes))
    yield ops.Reshape(y.shape)
