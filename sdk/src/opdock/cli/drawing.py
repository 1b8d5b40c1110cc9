"""A plan in Graphviz's DOT language."""

import itertools
from collections.abc import Iterator

from opdock.runtime.plan import Plan, PlanStep
from opdock.text import printable

_COLOURS = ("#a6cee3", "#b2df8a", "#fdbf6f", "#cab2d6", "#fb9a99", "#ffff99", "#d9d9d9")


def as_dot(plan: Plan) -> str:
    """A box for each node and an arrow shape for each permute, in the colour of its backend."""
    return "\n".join(["digraph plan {", *(f"  {line}" for line in _statements(plan)), "}"])


def _statements(plan: Plan) -> Iterator[str]:
    yield 'node [shape=box, style=filled, fillcolor=white, fontname="Helvetica", fontsize=10]'
    yield 'edge [fontname="Helvetica", fontsize=9]'
    colours = dict(zip(plan.backends, itertools.cycle(_COLOURS), strict=False))
    writers: dict[str, tuple[str, str]] = {}  # for each tensor, its writer and the edge's label
    for number, step in enumerate(plan.steps):
        shape = "box" if step.permute is None else "invhouse"
        fill = colours[step.backend]
        yield f'step{number} [label={_label(step)}, shape={shape}, fillcolor="{fill}"]'
        if step.partition is not None and len(plan.partitions) > 1:
            yield f"subgraph cluster_{step.partition} {{ step{number} }}"
        for name in dict.fromkeys(step.inputs):
            if name not in writers:
                writers[name] = f"input{len(writers)}", ""
                yield f"{writers[name][0]} [label={_quoted(name)}, shape=ellipse]"
            writer, tensor_type = writers[name]
            yield f"{writer} -> step{number} [label={_quoted(tensor_type)}]"
        writers |= dict.fromkeys(step.outputs, (f"step{number}", ""))
        writers[step.outputs[0]] = f"step{number}", step.type


def _label(step: PlanStep) -> str:
    if step.permute is not None:
        return _quoted(step.op, step.permute["kind"], step.backend)
    return _quoted(step.op, step.name, f"{step.backend} {step.layout}")


def _quoted(*lines: str) -> str:
    """Graphviz reads backslashes and entities in a label, and a model's names must stay text."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(printable(line).translate(escapes) for line in lines) + '"'
