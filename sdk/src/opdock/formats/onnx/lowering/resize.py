"""Resize. The usual kinds are the IR's own; the others gather and weigh along each axis."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any, Literal

import numpy as np

from opdock import ops
from opdock.formats.onnx.lowering.image_resize import as_image_resize
from opdock.formats.onnx.lowering.open_resize import has_rule, open_resize
from opdock.formats.onnx.lowering.sampling import (
    Coordinates,
    Filter,
    Rounding,
    Stretch,
    place_before_long_rows,
)
from opdock.formats.onnx.lowering.table import Ints, lowers
from opdock.formats.onnx.lowering.window import as_image
from opdock.formats.onnx.lowering.writer import OnnxWriter
from opdock.formats.writer import Writer
from opdock.ir import Operand, Quantization
from opdock.ops.checks import checked_axis, require

_WHOLE_NUMBERS = Quantization(1.0, 0)


def _filtering_bytes_as_floats(lower: Callable[..., Operand]) -> Callable[..., Operand]:
    """For the plain bytes that a quantizer leaves around a resize."""

    @wraps(lower)
    def lower_any(g: OnnxWriter, x: Operand, *inputs: Any, **attributes: Any) -> Operand:
        if x.type_name not in ("int8", "uint8") or attributes.get("mode", "nearest") == "nearest":
            return lower(g, x, *inputs, **attributes)
        with g.builder.unnumbered():
            reals = g.op(ops.Dequantize(), g.op(ops.Bitcast(x.dtype, _WHOLE_NUMBERS), x))
            y = lower(g, reals, *inputs, **attributes)
            return g.op(ops.Bitcast(x.dtype), g.op(ops.Quantize(x.dtype, _WHOLE_NUMBERS), y))

    return lower_any


@lowers("Resize")
@_filtering_bytes_as_floats
def resize(
    g: OnnxWriter,
    x: Operand,
    roi: Operand | None = None,
    scales: Operand | None = None,
    sizes: Operand | None = None,
    *,
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    coordinate_transformation_mode: Coordinates = "half_pixel",
    nearest_mode: Rounding = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    antialias: int = 0,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    axes: Ints = (),
) -> Operand:
    if g.opset < 11 and roi is not None:  # the scales came second then
        require(mode != "cubic", "opset 10 has no cubic mode")
        return upsample(g, x, roi, mode="nearest" if mode == "nearest" else "linear")
    listed = [checked_axis(axis, x.rank) for axis in axes or range(x.rank)]
    cubic = cubic_coeff_a if mode == "cubic" else None
    how = (
        nearest_mode if mode == "nearest" else Filter(cubic, bool(antialias), bool(exclude_outside))
    )
    given = [y for y in (scales, sizes) if y is not None and y.size]
    is_usual = len(given) == 1 and keep_aspect_ratio_policy == "stretch"
    if is_usual and (y := open_resize(g, x, listed, given[0], coordinate_transformation_mode, how)):
        return y
    is_cropped = coordinate_transformation_mode == "tf_crop_and_resize"
    require(
        not is_cropped or (roi and roi.size == 2 * len(listed)), "the roi does not fit the axes"
    )
    is_computed = is_cropped and roi and roi.data is None and x.dtype.kind == "f"
    if is_computed and is_usual and not antialias and sizes and sizes.shape == (len(listed),):
        from opdock.formats.onnx.lowering.computed_crop import computed_crop  # few regions are

        counts = g.integers(sizes)
        with g.builder.unnumbered():
            return computed_crop(g, x, listed, counts, roi or x, how, extrapolation_value)
    old = [x.shape[axis] for axis in listed]
    counts, factors = _targets(g, old, scales, sizes, keep_aspect_ratio_policy)
    regions = [(0.0, 1.0)] * len(listed)
    if is_cropped:
        edges = g.values(roi or x).reshape(2, -1)
        require(np.isfinite(edges).all(), "the roi must be finite")
        regions = [(float(start), float(end)) for start, end in edges.T]
    stretches = {
        axis: Stretch(size, count, factor, coordinate_transformation_mode, region)
        for axis, size, count, factor, region in zip(
            listed, old, counts, factors, regions, strict=True
        )
    }
    y = _resample(g, x, stretches, how)
    if is_cropped:
        for axis, stretch in stretches.items():
            positions = stretch.positions(np.arange(stretch.count, dtype=np.float64))
            is_outside = g.constant((positions < 0) | (positions > stretch.size - 1))
            y = g.where(g.along(is_outside, axis, x.rank), extrapolation_value, y)
    return y


@lowers("Upsample")
@_filtering_bytes_as_floats
def upsample(
    g: Writer,
    x: Operand,
    scales: Operand,
    *,
    mode: Literal["nearest", "linear", "bilinear"] = "nearest",
) -> Operand:
    how: Filter | Rounding = "floor" if mode == "nearest" else Filter(None)
    is_usual = mode != "nearest" or (g.values(scales) >= 1).all()
    if is_usual and (y := open_resize(g, x, range(x.rank), scales, "asymmetric", how)):
        return y
    counts, factors = _targets(g, x.shape, scales, None, "stretch")
    for_axes = enumerate(zip(x.shape, counts, factors, strict=True))
    stretches = {axis: Stretch(*target, "asymmetric") for axis, target in for_axes}
    if mode != "nearest":
        return _resample(g, x, stretches, how)
    shrinking = {axis: stretch for axis, stretch in stretches.items() if stretch.scale < 1}
    growing = {axis: stretch for axis, stretch in stretches.items() if stretch.scale >= 1}
    return _resample(g, _resample(g, x, shrinking, "ceil"), growing, "floor")


def _targets(
    g: Writer, old: Ints, scales: Operand | None, sizes: Operand | None, policy: str
) -> tuple[list[int], list[float]]:
    """The new size and the scale of each axis."""
    given = [x for x in (scales, sizes) if x is not None and x.size]
    require(len(given) == 1, "it must have either scales or sizes")
    require(given[0].shape == (len(old),), f"{given[0]} does not fit {len(old)} axes")
    if given[0] is scales:
        factors = g.values(given[0]).astype(np.float32)
        require(((factors > 0) & (factors < 2**31)).all(), "the scales must be positive and finite")
        return [int(n) for n in factors * np.array(old, np.float32)], factors.tolist()
    counts = g.integers(given[0])
    ratios = [count / size if size else 1.0 for count, size in zip(counts, old, strict=True)]
    if policy == "stretch":
        return counts, ratios
    common = min(ratios) if policy == "not_larger" else max(ratios)
    return [math.floor(common * size + 0.5) for size in old], [common] * len(old)


def _resample(
    g: Writer, x: Operand, stretches: dict[int, Stretch], how: Filter | Rounding
) -> Operand:
    changed = {axis: stretch for axis, stretch in stretches.items() if not stretch.is_identity}
    shape = [changed[axis].count if axis in changed else n for axis, n in enumerate(x.shape)]
    for stretch in changed.values():
        g.reserve([stretch.count])
        require(stretch.size, f"there is nothing to resize in {x}")
    if not changed or not math.prod(shape):
        return g.full(shape, 0, x.dtype) if changed else x
    if attrs := as_image_resize(x, changed, how):
        return g.reshape(g.op(attrs, as_image(g, x)), shape)
    is_rounded = isinstance(how, Filter) and x.dtype not in (np.float32, np.float64)
    if x.rank == 5 and min(changed) > 1 and not is_rounded and not has_rule(g):
        with g.builder.unnumbered():
            return g.reshape(_resample_volume(g, x, changed, how), shape)
    if not isinstance(how, Filter):
        for axis, stretch in changed.items():
            x = g.op(ops.Gather(axis), x, g.constant(stretch.nearest(how)))
        return x
    y = g.in_floats(x)
    for axis, stretch in changed.items():
        g.reserve([stretch.count, 2 * how.reach(stretch)])
        place = axis if has_rule(g) else place_before_long_rows(y.shape, axis)
        with g.builder.unnumbered():
            y = g.move_axis(y, axis, place)
        indices, weights = how.taps(stretch)
        weights = weights.reshape(weights.shape + (1,) * (x.rank - 1 - place))
        terms = g.mul(g.op(ops.Gather(place), y, g.constant(indices)), g.constant(weights, y.dtype))
        y = g.squeeze(g.op(ops.Sum((place + 1,)), terms), place + 1)
        with g.builder.unnumbered():
            y = g.move_axis(y, place, axis)
    if x.dtype.kind != "f":
        bounds = np.iinfo(x.dtype)
        y = g.op(ops.Clip(bounds.min, bounds.max), g.op(ops.Round(), y))
    return g.cast(y, x.dtype)


def _resample_volume(
    g: Writer, x: Operand, changed: dict[int, Stretch], how: Filter | Rounding
) -> Operand:
    """Along the depth first, and then as an image with a channel for each plane."""
    batch, channels, depth, height, width = x.shape
    slabs = g.reshape(x, (batch * channels, depth, height * width))
    y = _resample(g, slabs, {1: changed[2]} if 2 in changed else {}, how)
    planes = g.reshape(y, (batch, channels * y.shape[1], height, width))
    return _resample(g, planes, {axis - 1: changed[axis] for axis in changed if axis > 2}, how)
