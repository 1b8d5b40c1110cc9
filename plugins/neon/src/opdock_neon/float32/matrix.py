"""Products of matrices that are not known until the model runs."""

from opdock import Operand
from opdock_neon import _native
from opdock_neon.kernel import NodeKernel
from opdock_neon.movement import transposing
from opdock_neon.plugin import backend
from opdock_neon.sizes import at_rank
from opdock_neon.steps import Step, temporary


def turned(x: Operand, purpose: str, result: Operand, steps: list[Step]) -> Operand:
    """`x` with its matrices transposed, by a step that is added to `steps`."""
    y = temporary(result, purpose, (*x.shape[:-2], x.shape[-1], x.shape[-2]))
    steps.append(transposing(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2), y))
    return y


@backend.kernel("BatchMatMul", dtypes=["float32"])
class BatchMatMul(NodeKernel):
    takes_empty_inputs = True

    def steps(self) -> list[Step]:
        (a, b), (result,), attrs = self.node.inputs, self.node.outputs, self.node.attrs
        steps: list[Step] = []
        a = turned(a, "a", result, steps) if attrs.transpose_a else a
        rows, depth = a.shape[-2:]
        batches = (at_rank(x.shape, result.rank)[:-2] for x in (a, b))
        kernel = _native.matmul(rows, depth, result.shape[-1], attrs.transpose_b, *batches)
        return [*steps, Step(kernel, (a, b), result)]
