"""Putting calls in an order in which they can run. Graph editors often leave them in another."""

import heapq
from collections import Counter
from dataclasses import replace

from opdock.errors import ModelError
from opdock.formats.onnx.calls import Body


def in_running_order(body: Body) -> Body:
    """The file's own order, as far as it is one."""
    _require_single_writers(body)
    if _is_in_order(body):
        return body
    positions = {call: position for position, call in enumerate(body.calls)}
    followers: list[list[int]] = [[] for _ in body.calls]
    waiting = []
    for call, position in positions.items():
        sources = {body.producers[name] for name in call.reads if name in body.producers}
        waiting.append(len(sources))
        for source in sources:
            followers[positions[source]].append(position)

    ready = [position for position, count in enumerate(waiting) if not count]
    ordered = []
    while ready:
        position = heapq.heappop(ready)
        ordered.append(body.calls[position])
        for follower in followers[position]:
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, follower)
    for call, count in zip(body.calls, waiting, strict=True):
        if count:
            raise ModelError(f"{call} depends on a cycle of nodes")
    return replace(body, calls=tuple(ordered))


def _is_in_order(body: Body) -> bool:
    unwritten = set(body.producers)
    for call in body.calls:
        if not unwritten.isdisjoint(call.reads):
            return False
        unwritten.difference_update(call.outputs)
    return True


def _require_single_writers(body: Body) -> None:
    written = (name for call in body.calls for name in call.outputs if name)
    for name, count in Counter([*body.inputs, *body.constants, *written]).items():
        if count > 1:
            raise ModelError(f"the tensor {name!r} is written twice")
