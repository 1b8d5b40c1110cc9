"""Operators whose weights stay packed."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opdock import ops
from opdock.ir import Operand, Shape
from opdock.testing.cases.catalog import cases_of
from opdock.testing.cases.matrix import layer_sizes
from opdock.testing.cases.sketch import Sketch
from opdock.testing.cases.weights import bias_for

_ROWS = ((1,), (1,), (), (2,), (7,), (17,), (2, 3), (1, 2, 3, 2), (0,))


def _matrix(case: Sketch, rows: int, depth: int) -> tuple[dict[str, Any], Operand, list[Any]]:
    """The attributes that describe a packed matrix, its stored rows, and its other parts."""
    bits, reach = case.pick("bits", (4, 4, 8, 16, 2)), math.sqrt(3 / depth)
    if bits == 16:
        halves = case.random.uniform(-reach, reach, (rows, depth)).astype(np.float16)
        return {"depth": depth, "bits": bits}, case.given("weights", halves, constant=True), []

    block_size = case.pick("block size", (32, 32, 16, 128, depth, 5))
    blocks = rows, -(-depth // block_size)
    dtype = case.pick("codes", (np.uint8, np.int8))
    low = -(2 ** (bits - 1)) if dtype is np.int8 else 0
    width = blocks[1] * block_size if case.flag("whole blocks") else depth
    codes = case.random.integers(low, low + 2**bits, (rows, width)).astype(dtype)
    scales = case.random.uniform(-2, 2, blocks) * reach / 2**bits
    zero_points = {
        None: None,
        "one": np.array(low + 2 ** (bits - 1)),
        "whole": case.random.integers(low, low + 2**bits, blocks),
        "fractions": case.random.uniform(low, low + 2**bits, blocks),
    }[case.pick("zero points", (None, "one", "whole", "fractions"))]
    terms = [
        None if values is None else case.given(name, values.astype(np.float32), constant=True)
        for name, values in (("scales", scales), ("zero_points", zero_points))
    ]
    stored = case.given("weights", ops.pack_codes(codes, bits), constant=True)
    return {"depth": depth, "bits": bits, "block_size": block_size}, stored, terms


def unroundable(case: Sketch, shape: Shape) -> Operand:
    """An input that any rounding to 8 bits keeps: zeros, and one other value."""
    values = case.random.integers(0, 2, shape) * case.random.uniform(-2, 2)
    return case.given("x", np.asarray(values, np.float32))


@cases_of("PackedFullyConnected", types=("float32",), count=48)
def packed_fully_connected(case: Sketch) -> Sequence[Operand]:
    rows, depth, outputs = layer_sizes(case)
    shape = (*rows, depth)
    form, weights, terms = _matrix(case, outputs, depth)
    may_round = case.flag("may round")
    x = unroundable(case, shape) if may_round else case.tensor("x", shape, patterns=("plain",))
    attrs = ops.PackedFullyConnected(
        **form, may_round_input=may_round, activation=case.activation()
    )
    return case.add(attrs, x, weights, bias_for(case, "bias", x, weights, None), *terms)


@cases_of("PackedGather", types=("float32",), count=32)
def packed_gather(case: Sketch) -> Sequence[Operand]:
    rows = case.long_size("table rows")
    form, table, terms = _matrix(case, rows, case.long_size("depth"))
    indices = case.random.integers(-rows, rows, case.pick("rows", _ROWS))
    indices = np.asarray(indices, case.pick("index type", (np.int64, np.int32)))
    return case.add(ops.PackedGather(**form), table, case.given("indices", indices), *terms)
