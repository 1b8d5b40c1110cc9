"""Scan becomes a Loop whose body picks its own slices."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opdock import ops
from opdock.errors import locating
from opdock.formats.builder import Builder
from opdock.formats.onnx.calls import Body, Call
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ops.checks import checked_axis, require

_Ways = Sequence[tuple[int, int]]
"""For each scanned tensor, its axis and whether it runs backwards."""


def scans_as_loops(body: Body) -> Body:
    calls = []
    for call in body.calls:
        with locating(call):
            calls += _as_loop(call) if call.full_op == "Scan" and not call.lowering else [call]
    return replace(body, calls=tuple(calls))


def _as_loop(scan: Call) -> list[Call]:
    if scan.opset < 9:
        scan = _over_the_batch(scan)
    body: Body = scan.attributes["body"]
    states = len(scan.inputs) - scan.attributes["num_scan_inputs"]
    fits = len(body.inputs) == len(scan.inputs) and 0 <= states < len(scan.inputs)
    require(fits and states <= len(scan.outputs), "the body's inputs do not fit the scan's")
    scanned, results = scan.inputs[states:], scan.outputs[states:]
    ways_in, ways_out = _ways(scan, "input", len(scanned)), _ways(scan, "output", len(results))

    length, turn, going = map(scan.private, ("length", "slice", "always"))
    stacked = [scan.private(f"stacked/{position}") for position in range(len(results))]
    picking = scan.helper(partial(_pick, ways_in), [turn, *scanned], body.inputs[states:])
    looped = replace(
        body,
        inputs=(turn, going, *body.inputs[:states]),
        calls=(replace(picking, index=None), *body.calls),
        outputs=(going, *body.outputs),
    )
    loop = replace(
        scan,
        op="Loop",
        inputs=(length, None, *scan.inputs[:states]),
        outputs=(*scan.outputs[:states], *stacked),
        attributes={"body": looped},
    )
    measuring = scan.helper(partial(_length, ways_in), scanned, [length])
    arranging = scan.helper(partial(_arrange, ways_out), stacked, results)
    return [measuring, loop, arranging] if results else [measuring, loop]


def _over_the_batch(scan: Call) -> Call:
    """In opset 8 every tensor has a batch axis, so that is a scan around the scan of one sample."""
    lengths, *given = scan.inputs
    count: int = scan.attributes["num_scan_inputs"]
    states = len(given) - count
    require(0 <= states < len(given) and states <= len(scan.outputs), "its inputs do not fit it")

    def names(role: str, count: int) -> list[str]:
        return [scan.private(f"{role}/{position}") for position in range(count)]

    sample, results = names("sample", len(given)), names("result", len(scan.outputs))
    attributes = {"body": scan.attributes["body"], "num_scan_inputs": count}
    attributes["scan_input_directions"] = scan.attributes.get("directions")
    inner = replace(scan, opset=9, index=None, attributes=attributes)
    if lengths is None:
        calls = [replace(inner, inputs=tuple(sample), outputs=tuple(results))]
    else:
        length, cut, short = (
            scan.private("sample/length"),
            names("cut", count),
            names("short", len(results) - states),
        )
        calls = [
            inner.helper(_cut, [length, *sample[states:]], cut),
            replace(inner, inputs=(*sample[:states], *cut), outputs=(*results[:states], *short)),
            inner.helper(_filled_up, [sample[states], *short], results[states:]),
        ]
        given, sample = [*given, lengths], [*sample, length]
    body = Body(tuple(sample), tuple(calls), tuple(results))
    attributes = {"body": body, "num_scan_inputs": len(given)}
    return replace(scan, opset=9, inputs=tuple(given), attributes=attributes)


def _cut(builder: Builder, inputs: Sequence[Any]) -> list[Operand]:
    g = Writer(builder)
    length, *sequences = inputs
    return [g.slice(x, {0: range(g.integer(length))}) for x in sequences]


def _filled_up(builder: Builder, inputs: Sequence[Any]) -> list[Operand]:
    """Scanned results with zeros after them, to the length of the first input."""
    whole, *results = inputs
    return [Writer(builder).pad(x, {0: (0, whole.shape[0] - x.shape[0])}) for x in results]


def _ways(scan: Call, side: str, count: int) -> _Ways:
    axes, directions = (
        scan.attributes.get(f"scan_{side}_{key}") or [0] * count for key in ("axes", "directions")
    )
    require(len(axes) == len(directions) == count, f"it must describe {count} scanned {side}(s)")
    return list(zip(axes, directions, strict=True))


def _length(ways: _Ways, builder: Builder, inputs: Sequence[Any]) -> Operand:
    pairs = zip(inputs, ways, strict=True)
    lengths = [x.shape[checked_axis(axis, x.rank)] for x, (axis, _) in pairs]
    agree = all(length == lengths[0] for length in lengths)
    require(agree, f"the scanned inputs have the lengths {lengths}")
    return builder.constant(lengths[0], np.int64)


def _pick(ways: _Ways, builder: Builder, inputs: Sequence[Any]) -> list[Operand]:
    g = Writer(builder)
    turn, *scanned = inputs
    return [
        g.op(ops.Gather(axis), x, g.sub(-1, turn) if backwards else turn)
        for x, (axis, backwards) in zip(scanned, ways, strict=True)
    ]


def _arrange(ways: _Ways, builder: Builder, inputs: Sequence[Any]) -> list[Operand]:
    g = Writer(builder)
    return [
        g.move_axis(g.flip(x, 0) if backwards else x, 0, axis)
        for x, (axis, backwards) in zip(inputs, ways, strict=True)
    ]
