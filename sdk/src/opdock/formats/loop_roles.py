"""What is assumed of a value that a loop carries. `loop.py` tells how that is found.

A value has one of three roles, and only ever moves down this list:

- It is *fixed* if a turn gives it back as it got it. The body sees what the loop was given.
- It is a *counter* if it is one integer to which each turn adds the same step. The body sees the
  expression `start + step * turn`.
- Otherwise it *varies*, and is an input of the body.

Each size of a value that varies has a like list of its own. It stays as it was at the start, or it
grows by the same step in each turn, or else it is a symbol that gets its value in each turn.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from opdock.formats.builder import Builder
from opdock.formats.size_tensors import fits, size_array
from opdock.formats.subgraph import Subgraph, is_known_outside
from opdock.formats.tensor_values import known_sizes, size_tensor
from opdock.ir import Array, Operand, Shape
from opdock.ir.sizes import Evaluation, Symbol, bounds, greatest, same, size_of, unrecorded


class _Growth(NamedTuple):
    start: int
    step: int


class CarriedValue:
    def __init__(self, position: int, initial: Operand, builder: Builder) -> None:
        self.position = position
        self.initial = initial
        self.varies = False
        self._builder = builder
        self._start = known_sizes(builder, initial)
        self._step: int | None = None
        self._growths: dict[int, _Growth] = {}
        self._open_sizes: dict[int, Symbol] = {}
        """Both are by axis."""

    @property
    def is_fixed(self) -> bool:
        return not self.varies and self._step is None

    def entering(self, inner: Subgraph, turn: int, example: Array | None = None) -> Operand:
        """The value at the start of a turn."""
        if self.is_fixed:
            return inner.captured(self.position, self.initial)
        if not self.varies:
            return size_tensor(inner.builder, self._counted(turn), self.initial.dtype)
        like = self.initial.result(self.shape_at(turn)).renamed(self.initial.name)
        return inner.input(self.position, like, self.initial if example is None else example)

    def shape_at(self, turn: int) -> Shape:
        shape = list(self.initial.shape)
        for axis, growth in self._growths.items():
            shape[axis] = growth.start + growth.step * turn
        for axis, symbol in self._open_sizes.items():
            shape[axis] = size_of(symbol)
        return tuple(shape)

    def after(self, turns: int | None) -> Operand:
        """The final value of one that the node does not carry."""
        if self.is_fixed or turns is None:
            return self.initial
        return size_tensor(self._builder, self._counted(turns), self.initial.dtype)

    def example_sizes(self, example: Array | None) -> dict[Symbol, int]:
        """What its open sizes are at the start, or in the turn that has `example` for it."""
        first = Evaluation.of_example()(self.initial.shape)
        shape = first if example is None else example.shape
        return {symbol: shape[axis] for axis, symbol in self._open_sizes.items()}

    def weaken(self, inner: Builder, before: Operand, after: Operand, turn: int) -> bool:
        """Give up what a turn from `before` to `after` breaks, and say whether there was any."""
        if self.varies:
            return self._weaken_sizes(before, after)
        sizes = known_sizes(inner, after) if same(before.shape, after.shape) else None
        if self._start is None or sizes is None:
            if self.is_fixed and after.name == before.name:
                return False
        elif not self.is_fixed:
            if same(sizes.item(), self._counted(turn + 1).item()):
                return False
        elif same(tuple(sizes.flat), tuple(self._start.flat)):
            return False
        elif sizes.size == 1 and self._can_count(step := sizes.item() - self._start.item()):
            self._step = step
            return True
        self.varies = True
        self._weaken_sizes(before, after)
        return True

    def _counted(self, turn: int) -> Array:
        assert self._start is not None
        assert self._step is not None
        return size_array([self._start.item() + self._step * turn], self._start.shape)

    def _can_count(self, step: int) -> bool:
        assert self._start is not None
        if self.initial.dtype.kind != "i" or not is_known_outside(step):
            return False
        most_turns = self._builder.setup.limits.loop_iterations + 1
        return fits(self._start.item() + step * most_turns, self.initial.dtype)

    def _weaken_sizes(self, before: Operand, after: Operand) -> bool:
        pairs = enumerate(zip(before.shape, after.shape, strict=True))
        changed = [self._weaken_size(axis, now, then - now) for axis, (now, then) in pairs]
        return any(changed)

    def _weaken_size(self, axis: int, now: int, step: int) -> bool:
        """For a size that is `now` at the start of a turn, and `step` more at its end."""
        growth = self._growths.get(axis, _Growth(now, 0))
        is_regular = is_known_outside(step)
        if axis in self._open_sizes or (is_regular and self._is_zero(step - growth.step)):
            return False
        if not (is_regular and same(growth.step, 0) and self._is_positive(step)):
            self._growths.pop(axis, None)
            self._open_sizes[axis] = Symbol(f"{self.initial.name}.{axis}")
        elif bounds(now)[0] < 1 and self._is_positive(now):
            # The comparison has guarded that it starts above 0. Its bounds now say so too, and
            # the body is written again with no allowance for an empty value before a step is set.
            self._growths[axis] = _Growth(greatest(now, 1), 0)
        else:
            self._growths[axis] = _Growth(now, greatest(step, 0))
        return True

    def _is_zero(self, size: int) -> bool:
        return same(size, 0) or self._may_assume(size, lambda: size == 0)

    def _is_positive(self, size: int) -> bool:
        return bounds(size)[0] > 0 or self._may_assume(size, lambda: size > 0)

    def _may_assume(self, size: int, test: Callable[[], bool]) -> bool:
        """To assume less is right at every size, so only a test that holds takes a guard.

        None is taken on a size of a loop around this one, which could then need a second body.
        """
        with unrecorded():
            holds = not self._builder.changes_by_turn(size) and test()
        return holds and test()
