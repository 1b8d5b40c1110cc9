"""Which missing kernel would remove the most permutes: found by planning as if it were there."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence

from opdock.backend.claims import KernelEntry
from opdock.backend.kernel import Kernel
from opdock.compiler.backends import Backends
from opdock.compiler.pipeline import Compiler
from opdock.compiler.step import Step
from opdock.ir import Graph
from opdock.ops import Permute
from opdock.records import dataclass


@dataclass(frozen=True)
class Advice:
    """If `backend` took every `op` node, the plan would have so many fewer permutes and bytes."""

    backend: str
    op: str
    permutes: int
    bytes: int


def advise(compiler: Compiler, graphs: Sequence[Graph], steps: Sequence[Step]) -> Advice | None:
    """For the plan that has `steps`, which `compiler` made of `graphs`."""
    count, nbytes = _permutes(steps)
    refused = dict.fromkeys((name, step.node.op) for step in steps for name in step.refusals)
    candidates = []
    for backend_id, op in refused if count else ():
        backends = _as_if(compiler.backends, backend_id, op)
        routed = (step for graph in graphs for step in compiler.route(graph, backends).steps)
        count_left, nbytes_left = _permutes(routed)
        if count_left < count:
            candidates.append(Advice(backend_id, op, count - count_left, nbytes - nbytes_left))
    return max(candidates, key=lambda advice: (advice.permutes, advice.bytes), default=None)


def _permutes(steps: Iterable[Step]) -> tuple[int, int]:
    sizes = [step.node.outputs[0].nbytes for step in steps if isinstance(step.node.attrs, Permute)]
    return len(sizes), sum(sizes)


def _as_if(backends: Backends, backend_id: str, op: str) -> Backends:
    """`backends`, but one of them claims `op`. Good for placing nodes, and not for running them."""
    claiming = copy.copy(backends.by_id[backend_id])
    claiming.plugin = plugin = copy.copy(claiming.plugin)
    plugin.entries = {**plugin.entries, op: [KernelEntry(op, Kernel)]}
    supposed = copy.copy(backends)
    supposed.by_id = {**backends.by_id, backend_id: claiming}
    supposed.preferred = [supposed.by_id[backend.id] for backend in backends.preferred]
    return supposed
