"""The experimental operators of early opsets, which ONNX has dropped and files still have."""

from collections.abc import Sequence

from opdock import ops
from opdock.formats.onnx.lowering.normalization import mean_variance_normalization
from opdock.formats.onnx.lowering.slicing import slice_
from opdock.formats.onnx.lowering.table import Ints, lowers_without_schema
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ops.checks import require, require_rank

lowers_without_schema("DynamicSlice")(slice_)


@lowers_without_schema("Affine")
def affine(g: Writer, x: Operand, *, alpha: float = 1.0, beta: float = 0.0) -> Operand:
    return g.add(g.scaled(x, alpha), beta)


@lowers_without_schema("Scale")
def scale_(g: Writer, x: Operand, *, scale: float = 1.0) -> Operand:
    return g.scaled(x, scale)


@lowers_without_schema("ImageScaler")
def image_scaler(
    g: Writer, x: Operand, *, scale: float = 1.0, bias: Sequence[float] = ()
) -> Operand:
    require_rank(x, 4, "input")
    if not bias:
        return g.scaled(x, scale)
    require(len(bias) == x.shape[1], f"{len(bias)} biases do not fit the channels of {x}")
    return g.add(g.scaled(x, scale), g.along(g.constant(bias, x.dtype), 1, 4))


@lowers_without_schema("Crop")
def crop(g: Writer, x: Operand, *, border: Ints = (), scale: Ints = ()) -> Operand:
    """`border` is left, top, right and bottom. `scale`, a height and a width, overrules it."""
    require_rank(x, 4, "input")
    is_sound = len(border) == 4 and len(scale) in (0, 2) and min(*border, *scale) >= 0
    require(is_sound, f"the border {list(border)} and the scale {list(scale)} describe no crop")
    left, top, right, bottom = border
    height, width = scale or (x.shape[2] - top - bottom, x.shape[3] - left - right)
    fits = 0 <= height <= x.shape[2] - top and 0 <= width <= x.shape[3] - left
    require(fits, f"the crop does not fit {x}")
    return g.slice(x, {2: range(top, top + height), 3: range(left, left + width)})


@lowers_without_schema("ParametricSoftplus")
def parametric_softplus(g: Writer, x: Operand, *, alpha: float = 1.0, beta: float = 1.0) -> Operand:
    return g.scaled(g.op(ops.Softplus(), g.scaled(x, beta)), alpha)


@lowers_without_schema("ScaledTanh")
def scaled_tanh(g: Writer, x: Operand, *, alpha: float = 1.0, beta: float = 1.0) -> Operand:
    return g.scaled(g.op(ops.Tanh(), g.scaled(x, beta)), alpha)


@lowers_without_schema("MeanVarianceNormalization")
def normalization_of_images(
    g: Writer, x: Operand, *, across_channels: int = 0, normalize_variance: int = 1
) -> Operand:
    require_rank(x, 4, "input")
    axes = (0, 1, 2, 3) if across_channels else (0, 2, 3)
    if normalize_variance:
        return mean_variance_normalization(g, x, axes=axes, epsilon=0.0)
    return g.sub(x, g.op(ops.Mean(axes), x))
