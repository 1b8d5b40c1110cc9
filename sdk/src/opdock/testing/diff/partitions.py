"""Nodes that are right one by one, and wrong when they are compiled together.

Rounding errors drift further the more nodes they pass, and may hide a fault in a whole partition
that is plain in a few of its nodes. So short chains are tried first. A fault that needs more, such
as a buffer that is reused too early, shows in the whole partition, which is then cut down.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from opdock.ir import Node
from opdock.testing.conformance.faults import FaultError
from opdock.testing.conformance.guarded_frame import GuardedFrame
from opdock.testing.diff.finding import Finding, trial_of
from opdock.testing.diff.trace import Visit
from opdock.testing.subgraphs import shortest_failing, stretch

_LONGEST_CHAIN = 5


def wrong_when_compiled(visit: Visit) -> Finding | None:
    """The shortest stretch that differs from the same backends' nodes run one by one."""
    graph, schedule = visit.planned.graph, visit.planned.schedule
    whole = trial_of(graph, visit.values, schedule.steps, visit.load)
    pairs = zip(visit.results, whole.expected, strict=True)
    if not graph.nodes or all(x.tobytes() == y.tobytes() for x, y in pairs):
        return None
    by_name = {node.name: node for node in graph.nodes}
    for task in schedule.tasks:
        nodes = [by_name[step.node.name] for step in task.steps if step.node.name in by_name]
        if finding := _wrong_in_partition(visit, task.backend.id, nodes):
            return finding
    whole.allows_drift = True
    if problem := whole.mismatch(visit.results):
        backends = ",".join(dict.fromkeys(task.backend.id for task in schedule.tasks))
        cause = "each partition is right on buffers of its own, but in the model's run"
        return Finding.of(whole, backends, f"{cause} {problem}")
    return None


def _wrong_in_partition(visit: Visit, backend: str, members: Sequence[Node[Any]]) -> Finding | None:
    findings = []

    def fails(nodes: Sequence[Node[Any]]) -> bool:
        part = stretch(visit.planned.graph, nodes)
        schedule = visit.schedule(part)
        trial = trial_of(part, visit.values, schedule.steps, visit.load)
        trial.allows_drift = True
        try:
            problem = trial.mismatch(GuardedFrame(schedule).run(trial.arrays))
        except FaultError as fault:
            problem = fault.problem
        if problem:
            between = f" and the {len(nodes) - 2} between" if len(nodes) > 2 else ""
            cause = f"it is right alone, but compiled with {nodes[0]}{between}"
            findings.append(Finding.of(trial, backend, f"{cause}, {problem}"))
        return problem is not None

    chains = (chain for end in range(len(members)) for chain in _chains_to(members, end))
    if not any(map(fails, chains)) and len(members) > 1 and fails(members):
        shortest_failing(members, fails)
    return findings[-1] if findings else None


def _chains_to(nodes: Sequence[Node[Any]], end: int) -> Iterator[list[Node[Any]]]:
    """A node with the nearest one that it depends on, then with the nearest two, and so on."""
    taken = [nodes[end]]
    read = {x.name for x in nodes[end].variable_inputs}
    for position in reversed(range(end)):
        node = nodes[position]
        if any(y.name in read for y in node.outputs):
            taken = [node, *taken]
            read.update(x.name for x in node.variable_inputs)
            yield taken
            if len(taken) == _LONGEST_CHAIN:
                return
