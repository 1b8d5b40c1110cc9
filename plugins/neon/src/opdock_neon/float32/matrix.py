"""Products of matrices that are not known until the model runs."""

from opdock_neon import _native
from opdock_neon.kernel import NodeKernel
from opdock_neon.movement import transposing
from opdock_neon.plugin import backend
from opdock_neon.sizes import at_rank
from opdock_neon.steps import Step, temporary


@backend.kernel("BatchMatMul", dtypes=["float32"])
class BatchMatMul(NodeKernel):
    takes_empty_inputs = True

    def steps(self) -> list[Step]:
        (a, b), (result,), attrs = self.node.inputs, self.node.outputs, self.node.attrs
        steps = []
        if attrs.transpose_a:
            turned = temporary(result, "a", (*a.shape[:-2], a.shape[-1], a.shape[-2]))
            steps.append(transposing(a, (*range(a.rank - 2), a.rank - 1, a.rank - 2), turned))
            a = turned
        rows, depth = a.shape[-2:]
        batches = (at_rank(x.shape, result.rank)[:-2] for x in (a, b))
        kernel = _native.matmul(rows, depth, result.shape[-1], attrs.transpose_b, *batches)
        return [*steps, Step(kernel, (a, b), result)]
