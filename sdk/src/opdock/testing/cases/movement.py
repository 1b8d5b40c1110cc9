"""Operators that rearrange elements."""

import itertools
import math
from collections.abc import Sequence

from opdock import ops
from opdock.ir import Operand, resized
from opdock.testing.cases.catalog import cases_of
from opdock.testing.cases.conversion import maybe_per_channel
from opdock.testing.cases.sketch import Sketch
from opdock.testing.cases.values import ANY_TYPE, ANYTHING

_COUNT = 32
_RANKS = (1, 2, 3, 4, 4, 4, 4, 5)
_PADS = ((0, 0), (0, 0), (0, 1), (1, 0), (1, 1), (2, 3))
_MOST_ELEMENTS = 400_000


@cases_of("Reshape", types=ANY_TYPE)
def reshape(case: Sketch) -> Sequence[Operand]:
    shape = case.shape()
    targets = [
        (1, *shape),
        (math.prod(shape),),
        shape[::-1],
        (*shape[:1], math.prod(shape[1:])),
        (1, math.prod(shape[:1]), math.prod(shape[1:2]), math.prod(shape[2:])),
    ]
    return case.add(ops.Reshape(case.pick("target", targets)), case.tensor("x", shape, ANYTHING))


@cases_of("Transpose", types=ANY_TYPE, count=48)
def transpose(case: Sketch) -> Sequence[Operand]:
    shape = case.shape(ranks=(2, 3, 4, 4, 4, 5, 6))
    _, *orders = itertools.permutations(range(len(shape)))
    quantization = maybe_per_channel(case, "x", shape, case.type_name)
    x = case.tensor("x", shape, ANYTHING, quantization=quantization)
    return case.add(ops.Transpose(case.pick("axes", orders)), x)


@cases_of("Concat", types=ANY_TYPE, count=_COUNT)
def concat(case: Sketch) -> Sequence[Operand]:
    shape = case.shape(_RANKS)
    axis = case.axis(len(shape))
    parts = [case.tensor("x", shape, ANYTHING)]
    most = max(_MOST_ELEMENTS // (math.prod(resized(shape, axis, 3)) or 1), 2)
    for number in range(1, min(case.pick("parts", (1, 2, 2, 3, 5, 5, 11, 37)), most)):
        name = f"part{number}"
        kind = case.pick(f"{name} kind", ("input", "input", "input", "constant", "repeated"))
        if kind == "repeated":
            parts.append(parts[0])
            continue
        length = case.pick(f"{name} length", (1, 2, 3, 5, 0))
        part_shape, quantization = resized(shape, axis, length), parts[0].quantization
        parts.append(
            case.tensor(name, part_shape, quantization=quantization, constant=kind == "constant")
        )
    return case.add(ops.Concat(axis), *parts)


@cases_of("Pad", types=ANY_TYPE, count=48)
def pad(case: Sketch) -> Sequence[Operand]:
    mode = case.pick("mode", ("constant",) * 4 + ("reflect", "symmetric", "edge", "wrap"))
    shape = case.shape(_RANKS, may_be_empty=mode == "constant")
    pads = [case.pick(f"pads {axis}", _PADS) for axis in range(len(shape))]
    for axis in range(len(shape)):
        if math.prod(n + sum(pair) for n, pair in zip(shape, pads, strict=True)) > _MOST_ELEMENTS:
            pads[axis] = (0, 0)
    fills: list[float | None] = [None, None, 1 if case.dtype.kind == "b" else 7]
    if case.dtype.kind == "f" and not case.claims.finite_only:
        fills.append(-math.inf)
    value = case.pick("value", fills) if mode == "constant" else None
    return case.add(case.attrs(tuple(pads), mode, value), case.tensor("x", shape, ANYTHING))


@cases_of("Slice", types=ANY_TYPE, count=_COUNT)
def take_slice(case: Sketch) -> Sequence[Operand]:
    shape = case.shape(_RANKS)
    parts = [
        *[slice(None)] * 3,
        *(slice(1, None), slice(None, -1), slice(-1, None), slice(None, None, 2)),
        *(slice(1, None, 3), slice(None, None, -1), slice(-2, None, -2)),
    ]
    ranges = tuple(range(n)[case.pick(f"range {axis}", parts)] for axis, n in enumerate(shape))
    if not case.flag("takes nothing", one_in=4):
        ranges = tuple(taken or range(n) for taken, n in zip(ranges, shape, strict=True))
    return case.add(ops.Slice(ranges), case.tensor("x", shape, ANYTHING))


@cases_of("Tile", types=ANY_TYPE, count=_COUNT)
def tile(case: Sketch) -> Sequence[Operand]:
    shape = case.shape(_RANKS)
    repeats = [case.pick(f"repeats {axis}", (1, 1, 2, 3)) for axis in range(len(shape))]
    for axis in range(len(shape)):
        if math.prod(shape) * math.prod(repeats) > _MOST_ELEMENTS:
            repeats[axis] = 1
    if case.flag("no repeats", one_in=12):
        repeats[-1] = 0
    return case.add(ops.Tile(tuple(repeats)), case.tensor("x", shape, ANYTHING))
