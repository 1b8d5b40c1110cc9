"""Functions of two elements, with NumPy's broadcasting.

Where the result has rank 4, so do both inputs.
"""

from typing import ClassVar

from opdock.errors import ModelError
from opdock.ir import LayoutRule, Operand, Operator
from opdock.ops.activation import NO_ACTIVATION, Activation
from opdock.ops.checks import broadcast, require_per_tensor, require_same_type
from opdock.records import dataclass


class Binary(Operator):
    layout_rule = LayoutRule.ELEMENTWISE
    _kinds: ClassVar[str] = "biufc"
    """The NumPy kinds of element that the function is defined on."""

    def infer(self, a: Operand, b: Operand) -> Operand:
        if a.dtype.kind not in self._kinds:
            raise ModelError(f"{self.name} is not defined on {a}")
        require_same_type(a, b)
        require_per_tensor(a, b)
        return a.result(broadcast(a.shape, b.shape))


@dataclass(frozen=True)
class Arithmetic(Binary):
    """Has a fused activation. Plain integers wrap around."""

    _kinds = "iufc"

    activation: Activation = NO_ACTIVATION


class Add(Arithmetic):
    """a + b"""


class Sub(Arithmetic):
    """a - b"""


class Mul(Arithmetic):
    """a * b"""


class Div(Arithmetic):
    """a / b. Plain integers round towards zero."""


class Maximum(Binary):
    """The greater of the two, or NaN if either is."""


class Minimum(Binary):
    """The lesser of the two, or NaN if either is."""


class Pow(Binary):
    """a ** b"""


class SquaredDifference(Binary):
    """(a - b) ** 2"""

    _kinds = "iufc"


class PRelu(Binary):
    """a if a > 0, else a * b"""


class FloorDiv(Binary):
    """a / b, rounded down."""

    _kinds = "iuf"


@dataclass(frozen=True)
class Mod(Binary):
    """The remainder of a / b. It has the sign of b, or of a if `truncated`."""

    _kinds = "iuf"

    truncated: bool = False
