"""What every operator's definition consists of."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, ClassVar, Self, cast

from opdock.ir.layout import Axes
from opdock.ir.operand import Operand
from opdock.ir.sizes import Evaluation, Symbol, symbols_in
from opdock.records import dataclass

if TYPE_CHECKING:
    from opdock.ir.graph import Graph


class LayoutRule(enum.Enum):
    """How an operator meets layouts. All but the last follow their backend's layout at rank 4."""

    SPATIAL = "spatial"
    ELEMENTWISE = "elementwise"
    HAS_AXES = "has axes"
    ORDER_DEPENDENT = "order-dependent"


@dataclass(frozen=True)
class Operator:
    """A subclass defines an operator, and an instance holds one node's attributes."""

    name: ClassVar[str] = "Operator"
    """That of the class."""

    layout_rule: ClassVar[LayoutRule] = LayoutRule.ORDER_DEPENDENT

    subgraphs = cast("tuple[Graph, ...]", ())  # an annotation could not be resolved here

    decides: ClassVar[bool] = False
    """Whether a run learns something here that the rest of its plan depends on."""

    moves_data: ClassVar[bool] = False
    """Results are copies of input elements: exact, and quantized as the input is."""

    is_repeatable: ClassVar[bool] = True
    """The same inputs are known to give the same results, so a node may be folded or shared."""

    stands_for: ClassVar[str | None] = None
    """The plain operator that this one becomes once its weights are expanded."""

    auxiliary_inputs: ClassVar[tuple[int, ...]] = ()
    """Positions of inputs that a kernel's `dtypes` does not cover: indices, masks, biases."""

    auxiliary_outputs: ClassVar[tuple[int, ...]] = ()
    """The same for outputs whose type does not follow the data's."""

    infer: ClassVar[Callable[..., Operand | Sequence[Operand]]]
    """Check the inputs and attributes, raising `ModelError`, and describe the outputs.

    Its parameters are the operator's inputs; one that defaults to `None` is optional.
    A spatial operator is always asked in NHWC.
    """

    def __init_subclass__(cls) -> None:
        if isinstance(cls.name, str):  # a custom operator has a property
            cls.name = cls.__name__

    @property
    def symbols(self) -> frozenset[Symbol]:
        """Those of the open sizes among the attributes."""
        return symbols_in(*vars(self).values())

    def at(self, evaluation: Evaluation) -> Self:
        """These attributes with plain integers for their open sizes."""
        fixed = {name: evaluation(value) for name, value in vars(self).items()}
        changed = {name: value for name, value in fixed.items() if value is not vars(self)[name]}
        return replace(self, **changed) if changed else self

    @classmethod
    @cache
    def arity(cls) -> tuple[int, int | None]:
        """How many inputs are required, and how many there can be."""
        code = cls.infer.__code__
        named = code.co_argcount - 1
        required = named - len(cls.infer.__defaults__ or ())
        return required, None if code.co_flags & inspect.CO_VARARGS else named

    def follows_layout(self, result: Operand) -> bool:
        """Whether a node with this first result has the layout of its backend."""
        return self.layout_rule is not LayoutRule.ORDER_DEPENDENT and len(result.shape) == 4

    def normalized(self, first: Operand) -> Self:
        """These attributes in the one form that kernels see: no negative axis, no default."""
        return self

    def transposed(self, axes: Axes) -> Self:
        """The attributes that give the same result on operands transposed by `axes`."""
        return self

    def preparation_key(self) -> Hashable:
        """What a kernel's `prepare` may depend on: all that stays when input shapes change."""
        return self
