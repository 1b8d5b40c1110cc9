"""Pooling. Padding takes no part: it is neither counted nor compared."""

from opdock.ir import Operand
from opdock.ops.checks import require_per_tensor, require_rank, require_real
from opdock.ops.window import Pair, WindowOperator
from opdock.records import dataclass


@dataclass(frozen=True)
class _Pool2D(WindowOperator):
    window: Pair

    def infer(self, x: Operand) -> Operand:
        require_per_tensor(x)
        require_rank(x, 4, "input")
        height, width = self._slide(x, self.window)
        return x.result((x.shape[0], height, width, x.shape[3]))


class AveragePool2D(_Pool2D):
    """A window that lies wholly in the padding gives zero."""

    def infer(self, x: Operand) -> Operand:
        require_real(x)
        return super().infer(x)


class MaxPool2D(_Pool2D):
    """A window that lies wholly in the padding gives the type's lowest value."""

    moves_data = True
