"""Where ONNX's Resize is the IR's."""

from typing import Any

import numpy as np

from opdock import ops
from opdock.formats.onnx.lowering.sampling import Filter, Rounding, Stretch
from opdock.ir import Operand

_IR_ROUNDING = {"round_prefer_floor": "half_down", "round_prefer_ceil": "half_up"}


def as_image_resize(
    x: Operand, changed: dict[int, Stretch], how: Filter | Rounding
) -> ops.Resize | None:
    """The IR's operator, if it reads exactly where ONNX says."""
    if x.rank not in (3, 4) or min(changed) < 2:
        return None
    sizes = (1, *x.shape[2:])[-2:]
    pair = [
        changed.get(axis) or Stretch(size, size, 1.0, "asymmetric")
        for axis, size in zip((x.rank - 2, x.rank - 1), sizes, strict=True)
    ]
    (top, below), (left, beside) = (s.positions(np.arange(2.0)).tolist() for s in pair)
    geometry: dict[str, Any] = {
        "size": (pair[0].count, pair[1].count),
        "steps": (below - top, beside - left),
        "shifts": (top, left),
    }
    if isinstance(how, Filter):
        is_real = x.dtype.kind == "f" or x.quantization is not None
        is_plain = how.a is None and all(how.reach(stretch) == 1 for stretch in pair)
        return ops.Resize(mode="linear", **geometry) if is_real and is_plain else None
    geometry["rounding"] = _IR_ROUNDING.get(how, how)
    attrs = ops.Resize(mode="nearest", **geometry)
    agrees = all(
        np.array_equal(attrs.taps(axis, stretch.size).lower, stretch.nearest(how))
        for axis, stretch in enumerate(pair)
    )
    return attrs if agrees else None
