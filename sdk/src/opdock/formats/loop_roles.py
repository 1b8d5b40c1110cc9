"""What is assumed of a value that a loop carries. `loop.py` tells how that is found."""

from opdock.formats.builder import Builder
from opdock.formats.size_tensors import fits, size_array
from opdock.formats.subgraph import Subgraph, is_known_outside
from opdock.ir import Array, Operand, Shape
from opdock.ir.sizes import Evaluation, Symbol, bounds, same, size_of


class Carried:
    """Fixed at first. It may become a counter, and then a value that varies.

    Each size of such a value goes the same way: it is fixed, it grows by a step, or it is open.
    """

    def __init__(self, position: int, initial: Operand, builder: Builder) -> None:
        self.position = position
        self.initial = initial
        self.varies = False
        self._builder = builder
        self._start = builder.known_sizes(initial)
        self._step: int | None = None
        self._size_steps: dict[int, int] = {}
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
            return inner.builder.size_tensor(self._counted(turn), self.initial.dtype)
        like = self.initial.result(self.shape_at(turn)).renamed(self.initial.name)
        return inner.input(self.position, like, self.initial if example is None else example)

    def shape_at(self, turn: int) -> Shape:
        shape = list(self.initial.shape)
        for axis, step in self._size_steps.items():
            shape[axis] += step * turn
        for axis, symbol in self._open_sizes.items():
            shape[axis] = size_of(symbol)
        return tuple(shape)

    def after(self, turns: int | None) -> Operand:
        """The final value of one that the node does not carry."""
        if self.is_fixed or turns is None:
            return self.initial
        return self._builder.size_tensor(self._counted(turns), self.initial.dtype)

    def example_sizes(self, example: Array | None) -> dict[Symbol, int]:
        """What its open sizes are at the start, or in the turn that has `example` for it."""
        first = Evaluation.of_example()(self.initial.shape)
        shape = first if example is None else example.shape
        return {symbol: shape[axis] for axis, symbol in self._open_sizes.items()}

    def weaken(
        self, inner: Builder, before: Operand, after: Operand, turn: int, *, is_counted: bool
    ) -> bool:
        """Give up what a turn from `before` to `after` breaks, and say whether there was any."""
        if self.varies:
            return self._weaken_sizes(after, turn, is_counted)
        sizes = inner.known_sizes(after) if same(before.shape, after.shape) else None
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
        self._weaken_sizes(after, turn, is_counted)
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

    def _weaken_sizes(self, after: Operand, turn: int, is_counted: bool) -> bool:
        """A size that grows is of use only where the number of turns tells what it ends as."""
        has_changed = False
        for axis, (assumed, then) in enumerate(
            zip(self.shape_at(turn + 1), after.shape, strict=True)
        ):
            if axis in self._open_sizes:
                continue
            if axis in self._size_steps:
                if is_counted and same(then, assumed):
                    continue
            elif is_known_outside(then) and then == assumed:
                continue
            has_changed, step = True, then - assumed
            was_fixed = self._size_steps.pop(axis, None) is None
            if was_fixed and is_known_outside(step) and bounds(step)[0] >= 0:
                self._size_steps[axis] = step
            else:
                self._open_sizes[axis] = Symbol(f"{self.initial.name}.{axis}")
        return has_changed
