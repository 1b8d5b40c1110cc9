"""Sequences that are made in one graph, as exporters write `unbind` and `split`.

The IR has only tensors. So each reader of a sequence lowers the calls that made it, its *history*,
once more, on a list of parts, and writes only the parts that it takes. A subgraph that reads a
sequence from outside gets a copy of that history. `carried_sequences.py` has the sequences that a
subgraph changes.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from opdock.formats.builder import Builder
from opdock.formats.onnx.calls import Body, Call
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ir.sizes import is_positive, least, span
from opdock.ops.checks import checked_axis, none_negative, require

STARTS = {"SequenceConstruct", "SequenceEmpty", "SplitToSequence"}
CHANGES = {"SequenceErase", "SequenceInsert"}
READS = {"ConcatFromSequence", "SequenceAt", "SequenceLength"}
_LONGEST_HISTORY = 1000
"""In calls and in the tensors that they take, since each reader repeats it."""

_Part: TypeAlias = Callable[[], Operand]


class Split(NamedTuple):
    """The parts of a tensor. Their number and a position among them may be open sizes."""

    length: int
    part: Callable[[int], Operand]

    def listed(self, g: Writer) -> list[_Part]:
        return [partial(self.part, position) for position in g.unroll(self.length)]


def resolve_sequences(body: Body) -> Body:
    if any(call.bodies for call in body.calls) and _starts_any(body):
        from opdock.formats.onnx.passes.carried_sequences import as_tensors

        body = as_tensors(body)
    histories: dict[str | None, tuple[Call, ...]] = {}
    calls = []
    for call in body.calls:
        before = histories.get(next(iter(call.inputs), None), ())
        op = "" if call.lowering else call.full_op
        if op in STARTS and len(call.inputs) <= _LONGEST_HISTORY:
            histories[call.outputs[0]] = (call,)
        elif (op in CHANGES or op == "Identity") and 0 < len(before) < _LONGEST_HISTORY:
            histories[call.outputs[0]] = (*before, call)
        elif op in READS and before:
            steps = (*before, call)
            names = [name for step in steps for name in _tensor_inputs(step)]
            call = call.helper(partial(_lower, steps), names, call.outputs)
        elif histories and call.bodies:
            call = call.with_bodies(partial(_with_histories, histories))
        calls.append(call)

    # A sequence that something else reads stays, to be refused by its operator's name.
    read, kept = set(body.outputs), []
    for call in reversed(calls):
        if call.outputs[0] not in histories or call.outputs[0] in read:
            kept.append(call)
            read.update(call.reads)
    return replace(body, calls=tuple(reversed(kept)))


def _starts_any(body: Body) -> bool:
    return any(
        (call.op in STARTS and not call.lowering) or any(map(_starts_any, call.bodies))
        for call in body.calls
    )


def _with_histories(histories: Mapping[str | None, tuple[Call, ...]], body: Body) -> Body:
    steps = dict.fromkeys(step for name in body.captured for step in histories.get(name, ()))
    return replace(body, calls=(*(replace(step, index=None) for step in steps), *body.calls))


def _tensor_inputs(call: Call) -> Sequence[str | None]:
    return call.inputs if call.op in STARTS else call.inputs[1:]


def _lower(steps: Sequence[Call], builder: Builder, operands: Sequence[Any]) -> Operand:
    g, remaining = Writer(builder), iter(operands)
    *history, reader = (step for step in steps if step.op != "Identity")
    parts: list[_Part] | Split = []
    for step in history:
        parts = _changed(g, step, parts, [next(remaining) for _ in _tensor_inputs(step)])
    length = parts.length if isinstance(parts, Split) else len(parts)
    if reader.op == "SequenceLength":
        return g.constant(length, np.int64)
    if reader.op == "SequenceAt":
        at = position_in(g, next(remaining), length, length - 1)
        return parts.part(at) if isinstance(parts, Split) else parts[at]()
    join = g.stack if reader.attributes.get("new_axis") else g.concat
    listed = parts.listed(g) if isinstance(parts, Split) else parts
    return join([part() for part in listed], reader.attributes["axis"])


def _changed(
    g: Writer, step: Call, before: list[_Part] | Split, inputs: list[Any]
) -> list[_Part] | Split:
    first: Any
    first, second = [*inputs, None, None][:2]
    parts = before.listed(g) if isinstance(before, Split) else before
    match step.op:
        case "SplitToSequence":
            return split_of(g, first, second, **step.attributes)
        case "SequenceInsert":
            at = position_in(g, second, len(parts), len(parts))
            return [*parts[:at], _whole(first), *parts[at:]]
        case "SequenceErase":
            at = position_in(g, first, len(parts), len(parts) - 1)
            return [*parts[:at], *parts[at + 1 :]]
    return list(map(_whole, inputs))


def _whole(x: Operand) -> _Part:
    return lambda: x


def position_in(g: Writer, given: Operand | None, length: int, last: int) -> int:
    """Counted from the start. It is the `last` one that is valid, unless it is given."""
    position: int = g.integer(given) if given else last
    require(-length <= position <= last, f"a sequence of {length} has no position {position}")
    return position + length * is_positive(-position)


def split_of(
    g: Writer, x: Operand, split: Operand | None, *, axis: int = 0, keepdims: int = 1
) -> Split:
    size = x.shape[checked_axis(axis, x.rank)]
    if split is None and not keepdims:
        return Split(size, partial(g.pick, x, axis))
    if split is not None and split.rank:
        if (each := _size_of_each(g, split)) is not None:
            require(each >= 0 and each * split.size == size, f"the parts' sizes do not fit {x}")
            return Split(split.size, lambda at: g.slice(x, {axis: span(at * each, each)}))
        sizes = g.integers(split)
        require(none_negative(sizes) and sum(sizes) == size, f"the parts' sizes do not fit {x}")
        starts = list(accumulate(sizes, initial=0))
        return Split(len(sizes), lambda at: g.slice(x, {axis: span(starts[at], sizes[at])}))
    step = int(g.integer(split)) if split else 1
    require(step > 0, f"the parts' size must be positive, not {step}")

    def part(at: int) -> Operand:
        count = 1 if step == 1 else least(step, size - at * step)
        return g.slice(x, {axis: span(at * step, count)})

    return Split(-(-size // step), part)


def _size_of_each(g: Writer, sizes: Operand) -> int | None:
    """If the parts are known to be alike, then reading one takes no guard on its position."""
    if sizes.data is None:
        from opdock.formats.subgraph import repeated_size  # few models split by computed sizes

        return repeated_size(g.builder, sizes)
    return int(sizes.data[0]) if sizes.size and (sizes.data == sizes.data[0]).all() else None
