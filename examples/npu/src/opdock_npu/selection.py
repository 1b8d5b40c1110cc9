"""Which partitions pay, and where one must be cut so that its tensors fit on the chip."""

from collections.abc import Iterator, Sequence
from typing import Any

import opdock
from opdock_npu.device import stored_bytes

_BANKS = 4
_BANK_BYTES = 256 << 10

Nodes = Sequence[opdock.Node[Any]]


def select(partition: opdock.Partition, context: opdock.Context) -> list[Nodes] | str:
    if not any(node.op.endswith("Conv2D") for node in partition.nodes):
        return "with no convolution, the trip to the device does not pay"
    return list(_longest_fitting(partition))


def _longest_fitting(partition: opdock.Partition) -> Iterator[Nodes]:
    """A tensor needs a bank unless it crosses a cut, for then it is in main memory."""
    nodes = partition.nodes
    last_read = {x.name: at for at, node in enumerate(nodes) for x in node.variable_inputs}
    last_read |= {y.name: len(nodes) for y in partition.outputs}
    ending: dict[int, list[int]] = {}
    for at, node in enumerate(nodes):
        ending.setdefault(last_read[node.outputs[0].name], []).append(at)

    start, banks_in_use = 0, [0] * len(nodes)
    for end in range(len(nodes)):
        inside = [writer for writer in ending.get(end, ()) if writer >= start]
        for writer in inside:
            banks_in_use[writer : end + 1] = [n + 1 for n in banks_in_use[writer : end + 1]]
        is_too_large = any(stored_bytes(nodes[at].outputs[0]) > _BANK_BYTES for at in inside)
        if is_too_large or max(banks_in_use[min(inside, default=end) : end + 1]) > _BANKS:
            yield nodes[start:end]
            start, banks_in_use[end] = end, 0
    yield nodes[start:]
