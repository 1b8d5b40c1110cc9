"""A plan as people and programs read it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from opdock.compiler.advice import Advice, advise
from opdock.compiler.control import first_turn
from opdock.compiler.partition import PlacedPartition
from opdock.compiler.pipeline import Compiler
from opdock.compiler.schedule import Planned
from opdock.compiler.step import Step
from opdock.ir import Layout, Node
from opdock.ir.sizes import Evaluation
from opdock.ops import Permute
from opdock.records import dataclass
from opdock.text import columns, printable


@dataclass(frozen=True)
class PlanStep:
    """A node that runs, fused or not, or a permute."""

    op: str
    name: str
    backend: str
    layout: Layout
    index: int | None
    """The position of the file's operator that this step came from."""
    inputs: tuple[str, ...]
    """The operands that it reads, constants aside."""
    outputs: tuple[str, ...]
    type: str
    """The first output's type and shape, in the step's layout."""
    bytes: int
    """The size of the outputs."""
    refusals: Mapping[str, str]
    """Why each preferred backend did not take the node."""
    rule: str | None
    permute: Mapping[str, str] | None
    """For a permute, its `kind`, `source` and `destination`."""
    partition: int | None
    """Its position among the plan's partitions. `None` for a copy to or from a device."""

    @classmethod
    def of(cls, step: Step, partition: int | None = None) -> PlanStep:
        node, attrs = step.node, step.node.attrs
        permute = None
        if isinstance(attrs, Permute):
            ends = {"source": str(attrs.source), "destination": str(attrs.destination)}
            permute = {"kind": attrs.kind, **ends}
        return cls(
            op=node.op,
            name=node.name,
            backend=step.backend.id,
            layout=node.layout,
            index=node.index,
            inputs=tuple(operand.name for operand in node.variable_inputs),
            outputs=tuple(operand.name for operand in node.outputs),
            type=str(node.outputs[0]),
            bytes=sum(operand.nbytes for operand in node.outputs if not operand.is_open),
            refusals=dict(step.refusals),
            rule=step.rule,
            permute=permute,
            partition=partition,
        )

    def _reasons(self) -> list[str]:
        if self.permute is not None:
            route = "{kind} from {source} to {destination}".format_map(self.permute)
            return [f"{route}, {self.bytes:,} bytes"]
        reasons = [f"not on {backend}: {reason}" for backend, reason in self.refusals.items()]
        return [f"by the rule {self.rule}"] if self.rule else reasons


@dataclass(frozen=True)
class PlanPartition:
    """Steps that one backend gets together, and what crosses their border."""

    backend: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    input_bytes: int
    output_bytes: int

    @classmethod
    def of(cls, part: PlacedPartition) -> PlanPartition:
        ends = part.inputs, part.outputs
        inputs, outputs = (tuple(x.name for x in end) for end in ends)
        input_bytes, output_bytes = (sum(x.nbytes for x in end if not x.is_open) for end in ends)
        return cls(part.steps[0].backend.id, inputs, outputs, input_bytes, output_bytes)

    def __str__(self) -> str:
        return (
            f"{self.backend}: {len(self.inputs)} input(s), {self.input_bytes:,} bytes; "
            f"{len(self.outputs)} output(s), {self.output_bytes:,} bytes"
        )


@dataclass(frozen=True)
class Plan:
    """Where each node runs, and why. Printing it gives what `opdock explain` shows."""

    steps: tuple[PlanStep, ...]
    backends: Mapping[str, str]
    """The device or instruction set of each backend that has a step."""
    arena_bytes: Mapping[str, int]
    """By memory: `host`, or a device backend's id."""
    pending: str | None
    """The node from which the rest is planned during a run, if no run has got there yet."""
    advice: Advice | None
    """The missing kernel that would remove the most permutes, if one would remove any."""
    partitions: tuple[PlanPartition, ...]

    @classmethod
    def of(
        cls, parts: Iterable[Planned | Node[Any]], pending: str | None, compiler: Compiler
    ) -> Plan:
        """From the sections that have been planned, and the nodes that no run has gone past."""
        sections = []
        for part in parts:
            if isinstance(part, Planned):
                sections.append(part)
            else:
                pending = pending or str(part)
        arena_bytes: Counter[str] = Counter()
        for section in sections:
            arenas = section.schedule.memory.arenas
            arena_bytes.update({memory: arena.nbytes for memory, arena in arenas.items()})
        used = dict.fromkeys(step.backend for step in latest_steps(sections))
        backends = {backend.id: backend.context.describe() for backend in used}
        outer_steps = [step for section in sections for step in section.schedule.steps]
        advice = advise(compiler, [section.graph for section in sections], outer_steps)
        steps, partitions = _by_partition(sections)
        return cls(tuple(steps), backends, dict(arena_bytes), pending, advice, tuple(partitions))

    def to_dict(self) -> dict[str, Any]:
        """What `opdock explain --json` prints."""
        return asdict(self)

    def __str__(self) -> str:
        rows = [("#", "op", "backend", "layout", "output", "name")]
        for step in self.steps:
            index = "" if step.index is None else str(step.index)
            rows.append((index, step.op, step.backend, step.layout, step.type, step.name))
        header, *lines = columns(rows)
        indent = " " * header.index("backend")
        body = [header]
        borders = dict(enumerate(self.partitions)) if len(self.partitions) > 1 else {}
        for step, line in zip(self.steps, lines, strict=True):
            if step.partition in borders:
                body.append(f"-- partition {step.partition} on {borders.pop(step.partition)}")
            body += [line, *(indent + printable(reason) for reason in step._reasons())]
        return "\n".join([*body, "", *map(printable, self._summary())])

    def _summary(self) -> list[str]:
        permutes = [step for step in self.steps if step.permute is not None]
        counts = Counter(step.backend for step in self.steps if step.permute is None)
        lines = [f"{name} ({self.backends[name]}): {n} node(s)" for name, n in counts.items()]
        lines.append(f"{len(permutes)} permute(s), {sum(step.bytes for step in permutes):,} bytes")
        lines += [f"{memory} arena: {size:,} bytes" for memory, size in self.arena_bytes.items()]
        if advice := self.advice:
            lines.append(
                f"The missing kernel that would remove the most permutes is {advice.op} on "
                f"{advice.backend}: {advice.permutes} permute(s), {advice.bytes:,} bytes."
            )
        elif permutes and any(step.refusals for step in self.steps):
            lines.append("No missing kernel would remove a permute on its own.")
        if self.pending:
            lines.append(
                f"From {self.pending} on, the plan depends on values; run the model first."
            )
        return lines


def latest_steps(parts: Iterable[Planned | Node[Any]]) -> list[Step]:
    steps: list[Step] = []
    for section in (part for part in parts if isinstance(part, Planned)):
        placed = (step for task in section.schedule.tasks for step in task.placed)
        steps += _with_inner(placed, Evaluation(section.sizes))
    return steps


def _by_partition(sections: Sequence[Planned]) -> tuple[list[PlanStep], list[PlanPartition]]:
    steps: list[PlanStep] = []
    partitions: list[PlanPartition] = []
    for section in sections:
        evaluation = Evaluation(section.sizes)
        for part in section.schedule.partitions:
            own = list(_with_inner(part.steps, evaluation))
            number = len(partitions) if own and not own[0].crosses_memory else None
            if number is not None:
                partitions.append(PlanPartition.of(part.at(evaluation)))
            steps += [PlanStep.of(step, number) for step in own]
    return steps, partitions


def _with_inner(steps: Iterable[Step], evaluation: Evaluation) -> Iterator[Step]:
    """A branch or a loop that a backend has taken is followed by its steps, in their first turn."""
    for step in steps:
        if step.task is not None:
            yield step.at(evaluation)
            inner = (one for task in step.task.inner for one in task.placed)
            yield from _with_inner(inner, Evaluation(first_turn(step.node, evaluation)))
        elif not step.node.attrs.subgraphs:
            yield step.at(evaluation)
