"""Branches and loops, whose subgraphs see no tensor but their own inputs.

A constant that enters a subgraph is a constant inside it, and is not among the node's inputs.
"""

from opdock.interrupt import INTERRUPT
from opdock.ir import Graph, Limits, Operand, Operator
from opdock.ir.sizes import Symbol, symbols_in
from opdock.records import cached_property, dataclass


@dataclass(frozen=True, kw_only=True)
class Control(Operator):
    is_repeatable = False

    results: tuple[Operand, ...]
    """The types of the outputs."""
    defines: tuple[Symbol, ...] = ()
    """Sizes of the outputs that only a run can tell."""

    @property
    def decides(self) -> bool:  # type: ignore[override]
        return bool(self.defines)

    def infer(self, *inputs: Operand | None) -> tuple[Operand, ...]:
        return self.results


@dataclass(frozen=True)
class If(Control):
    """The first input, a bool, picks a graph. That gets the other inputs and gives the outputs."""

    if_true: Graph
    if_false: Graph

    @property
    def subgraphs(self) -> tuple[Graph, ...]:  # type: ignore[override]
        return self.if_true, self.if_false


@dataclass(frozen=True)
class While(Control):
    """Runs a body again and again. It takes all the inputs, and gives the first `carried` anew.

    Its further outputs are stacked, turn by turn, and follow the carried values among the node's.
    A size in which a carried value may differ from turn to turn is an expression of `turn`, or
    else a symbol of the body's own.
    """

    bodies: tuple[Graph, ...]
    """Each turn runs the first whose guards hold. A backend is offered a loop only with one."""
    carried: int
    turn: Symbol
    """Counts from 0."""
    turns: int | None
    """With `None`, the loop goes on while its first carried value, a bool, is true."""
    limits: Limits

    @property
    def subgraphs(self) -> tuple[Graph, ...]:  # type: ignore[override]
        return self.bodies

    @cached_property
    def decides(self) -> bool:  # type: ignore[override]
        """What the graph has concluded from the bodies holds only if every turn finds one to fit.

        So the loop must run, even if nothing reads its outputs.
        """
        inner = (node.attrs.decides for body in self.bodies for node in body.nodes)
        return bool(self.defines) or any(body.guards for body in self.bodies) or any(inner)

    @staticmethod
    def check_interrupt() -> None:
        """Raises an error if the caller wants the run to end."""
        if check := INTERRUPT.get():
            check()

    def grows(self, size: int) -> bool:
        """Whether a size in a body follows from the turn."""
        return self.turn in symbols_in(size)
