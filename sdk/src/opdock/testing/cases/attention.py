"""Attention and rotary positions."""

from collections.abc import Sequence

import numpy as np

from opdock import ops
from opdock.ir import Operand, Shape
from opdock.testing.cases.catalog import cases_of
from opdock.testing.cases.sketch import Sketch
from opdock.testing.cases.values import FLOATS, Values

_PLAIN = Values(-1, 1, patterns=())


def _broadcast_from(case: Sketch, name: str, shape: Shape) -> Shape:
    return tuple(1 if case.flag(f"{name} shares {axis}") else n for axis, n in enumerate(shape))


@cases_of("Attention", types=FLOATS, count=64)
def attention(case: Sketch) -> Sequence[Operand]:
    batch, key_heads = case.batch(), case.pick("key heads", (1, 2, 3))
    heads = key_heads * case.pick("group", (1, 1, 2, 3))
    positions = case.pick("queries", (1, 1, 2, 5, 17, 33))
    length = case.pick("keys", (1, 3, 17, 33, 130, 201))
    depth, channels = (case.long_size(name, most=67) for name in ("depth", "channels"))
    queries = case.tensor("queries", (batch, heads, positions, depth), _PLAIN)
    keys = case.tensor("keys", (batch, key_heads, length, depth), _PLAIN)
    values = case.tensor("values", (batch, key_heads, length, channels), _PLAIN)

    mask = starts = fill = None
    if hidden_share := case.pick("masked", (None, None, 1e-9, 0.3, 0.9)):
        shape = _broadcast_from(case, "mask", (batch, heads, positions, length))
        terms = case.array("mask", shape, _PLAIN)
        fill = case.pick("fill", (None, None, -2.0))
        is_hidden = case.random.random(shape) < hidden_share
        mask = case.given("mask", np.where(is_hidden, fill or -np.inf, terms))
    if case.flag("has starts", one_in=3):
        starts = case.given("starts", case.random.integers(-2, length, batch, np.int32))
    attrs = ops.Attention(
        scale=case.pick("scale", (depth**-0.5, 0.7)),
        keys_before=case.pick("keys before", (None, None, 0, 4, 100)),
        keys_after=case.pick("keys after", (None, 0, 0, 2)),
        soft_cap=case.pick("soft cap", (0.0, 0.0, 0.5)),
        zeroed_rows=case.pick("zeroed rows", ("none", "hidden", "nan")),
        fill=fill,
        sinks=tuple(case.random.uniform(-2, 4, heads * case.flag("has sinks", one_in=4)).tolist()),
    )
    return case.add(attrs, queries, keys, values, mask, starts)


@cases_of("Rope", types=FLOATS, count=32)
def rope(case: Sketch) -> Sequence[Operand]:
    outer = case.pick("rows", ((), (3,), (2, 5), (1, 3, 1), (2, 3, 7), (0, 2)))
    width = 2 * case.long_size("pairs", most=67)
    x = case.tensor("x", (*outer, width + case.pick("unturned", (0, 0, 3, 32))), _PLAIN)
    shape, constant = (*_broadcast_from(case, "tables", outer), width), case.flag("constant")
    tables = (case.tensor(name, shape, _PLAIN, constant=constant) for name in ("cosines", "sines"))
    return case.add(ops.Rope(case.flag("interleaved")), x, *tables)
