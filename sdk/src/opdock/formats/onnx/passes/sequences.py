"""Sequences that begin and end inside one graph, as exporters write `unbind` and `split`.

The IR has only tensors. So each reader of a sequence lowers the calls that built it once more,
on a list of parts, and writes only the parts that it takes.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import numpy as np

from opdock.formats.builder import Builder
from opdock.formats.onnx.calls import Body, Call
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ops.checks import checked_axis, require

_STARTS = {"SequenceConstruct", "SequenceEmpty", "SplitToSequence"}
_CHANGES = {"SequenceErase", "SequenceInsert"}
_READS = {"ConcatFromSequence", "SequenceAt", "SequenceLength"}
_LONGEST_HISTORY = 1000
"""In calls and in the tensors that they take, since each reader repeats it."""

_Part: TypeAlias = Callable[[], Operand]


def resolve_sequences(body: Body) -> Body:
    histories: dict[str | None, tuple[Call, ...]] = {}
    calls = []
    for call in body.calls:
        before = histories.get(next(iter(call.inputs), None), ())
        if call.full_op in _STARTS and len(call.inputs) <= _LONGEST_HISTORY:
            histories[call.outputs[0]] = (call,)
        elif call.full_op in _CHANGES and 0 < len(before) < _LONGEST_HISTORY:
            histories[call.outputs[0]] = (*before, call)
        elif call.full_op in _READS and before:
            steps = (*before, call)
            names = [name for step in steps for name in _tensor_inputs(step)]
            call = call.helper(partial(_lower, steps), names, call.outputs)
        calls.append(call)

    # A sequence that something else reads stays, to be refused by its operator's name.
    read, kept = set(body.outputs), []
    for call in reversed(calls):
        if call.outputs[0] not in histories or call.outputs[0] in read:
            kept.append(call)
            read.update(call.reads)
    return replace(body, calls=tuple(reversed(kept)))


def _tensor_inputs(call: Call) -> Sequence[str | None]:
    return call.inputs if call.op in _STARTS else call.inputs[1:]


def _lower(steps: Sequence[Call], builder: Builder, operands: Sequence[Any]) -> Operand:
    g, remaining = Writer(builder), iter(operands)
    parts: list[_Part] = []
    for step in steps[:-1]:
        parts = _changed(g, step, parts, [next(remaining) for _ in _tensor_inputs(step)])
    reader = steps[-1]
    if reader.op == "SequenceAt":
        return parts[_position(g, next(remaining), len(parts), len(parts) - 1)]()
    if reader.op == "SequenceLength":
        return g.constant(len(parts), np.int64)
    join = g.stack if reader.attributes.get("new_axis") else g.concat
    return join([part() for part in parts], reader.attributes["axis"])


def _changed(g: Writer, step: Call, parts: list[_Part], inputs: list[Any]) -> list[_Part]:
    first: Any
    first, second = [*inputs, None, None][:2]
    match step.op:
        case "SplitToSequence":
            return _split(g, first, second, **step.attributes)
        case "SequenceInsert":
            at = _position(g, second, len(parts), len(parts))
            return [*parts[:at], _whole(first), *parts[at:]]
        case "SequenceErase":
            at = _position(g, first, len(parts), len(parts) - 1)
            return [*parts[:at], *parts[at + 1 :]]
    return list(map(_whole, inputs))


def _whole(x: Operand) -> _Part:
    return lambda: x


def _position(g: Writer, given: Operand | None, count: int, last: int) -> int:
    position: int = g.integer(given) if given else last
    require(-count <= position <= last, f"a sequence of {count} has no position {position}")
    return position + count if position < 0 else position


def _split(
    g: Writer, x: Operand, split: Operand | None, *, axis: int = 0, keepdims: int = 1
) -> list[_Part]:
    size = x.shape[checked_axis(axis, x.rank)]
    if split is not None and split.rank:
        ends = list(accumulate(g.integers(split), initial=0))
        require(ends == sorted(ends) and ends[-1] == size, f"the parts' sizes do not fit {x}")
    else:
        step = g.integer(split) if split else 1
        require(step > 0, f"the parts' size must be positive, not {step}")
        ends = [*(part * step for part in g.unroll(-(-size // step))), size]
    if split is None and not keepdims:
        return [partial(g.pick, x, axis, index) for index in range(size)]
    return [partial(g.slice, x, {axis: range(*span)}) for span in pairwise(ends)]
