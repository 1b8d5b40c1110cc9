"""Scalers, imputers and encoders."""

import math
from typing import Any, Literal

import numpy as np

from opdock import ops
from opdock.formats.lookup import looked_up
from opdock.formats.onnx.lowering.ml.scores import Floats, samples
from opdock.formats.onnx.lowering.reduction import norm as length
from opdock.formats.onnx.lowering.table import Ints, lowers
from opdock.formats.writer import Writer
from opdock.ir import Array, Operand
from opdock.ops.checks import require


def _by_feature(g: Writer, values: Floats, x: Operand, what: str) -> Operand:
    """One value for all features, or one for each."""
    require(x.rank, f"{x} has no features")
    axis = min(1, x.rank - 1)
    fits = len(values) == 1 or len(values) == x.shape[axis]
    require(fits, f"{len(values)} {what} do not fit the features of {x}")
    return g.along(g.constant(values, x.dtype), axis, x.rank)


@lowers("ai.onnx.ml.Scaler")
def scaler(g: Writer, x: Operand, *, offset: Floats = (0,), scale: Floats = (1,)) -> Operand:
    x = x if x.dtype == np.float64 else g.cast(x, np.float32)
    centred = g.sub(x, _by_feature(g, offset, x, "offsets"))
    return g.cast(g.mul(centred, _by_feature(g, scale, x, "scales")), np.float32)


@lowers("ai.onnx.ml.Normalizer")
def normalizer(g: Writer, x: Operand, *, norm: Literal["MAX", "L1", "L2"] = "MAX") -> Operand:
    x = g.cast(x, np.float32)
    size = g.op(ops.ReduceMax((-1,)), x) if norm == "MAX" else length(g, x, (-1,), int(norm[1]))
    return g.div(x, g.where(g.equal(size, 0), 1, size))


@lowers("ai.onnx.ml.Binarizer")
def binarizer(g: Writer, x: Operand, *, threshold: float = 0.0) -> Operand:
    real = x if x.dtype.kind == "f" else g.cast(x, np.float64)
    return g.cast(g.less(threshold, real), x.dtype)


@lowers("ai.onnx.ml.Imputer")
def imputer(
    g: Writer,
    x: Operand,
    *,
    imputed_value_floats: Floats = (),
    imputed_value_int64s: Ints = (),
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Operand:
    is_real = x.dtype.kind == "f"
    replaced = replaced_value_float if is_real else replaced_value_int64
    values = _by_feature(g, imputed_value_floats if is_real else imputed_value_int64s, x, "values")
    is_missing = g.op(ops.NotEqual(), x, x) if math.isnan(replaced) else g.equal(x, replaced)
    return g.where(is_missing, values, x)


@lowers("ai.onnx.ml.ArrayFeatureExtractor")
def feature_extractor(g: Writer, x: Operand, indices: Operand) -> Operand:
    rows = g.unsqueeze(x, 0) if x.rank == 1 else x
    return g.op(ops.Gather(-1, from_end=False), rows, g.reshape(indices, [indices.size]))


@lowers("ai.onnx.ml.FeatureVectorizer")
def feature_vectorizer(g: Writer, *inputs: Operand, inputdimensions: Ints = ()) -> Operand:
    """Each input is cut, or filled up with zeros, to its number of features."""
    fits = len(inputdimensions) == len(inputs) and min(inputdimensions) >= 0
    require(fits, f"the sizes {list(inputdimensions)} do not fit {len(inputs)} input(s)")
    parts = []
    for x, size in zip(inputs, inputdimensions, strict=True):
        shape = (x.shape[0], math.prod(x.shape[1:])) if x.rank > 1 else (1, x.size)
        rows = g.slice(g.reshape(x, shape), {1: range(min(size, shape[1]))})
        parts.append(g.pad(g.cast(rows, np.float32), {1: (0, size - rows.shape[1])}))
    return g.concat(parts, 1)


@lowers("ai.onnx.ml.OneHotEncoder")
def one_hot_encoder(g: Writer, x: Operand, *, cats_int64s: Ints = (), zeros: int = 1) -> Operand:
    """Without `zeros`, an unknown category is an error: its place is out of range."""
    x, categories = g.cast(x, np.int64), g.constant(cats_int64s, np.int64)
    if not zeros:
        places = looked_up(g, x, g.values(categories), np.arange(categories.size), -1)
        x = g.op(ops.Gather(from_end=False), categories, places)
    return g.cast(g.equal(g.unsqueeze(x, -1), categories), np.float32)


def _listed(what: str, tensor: Array | None, floats: Floats, integers: Ints) -> Array:
    given: list[Array | None] = [np.array(floats, np.float32), np.array(integers, np.int64), tensor]
    present = [array for array in given if array is not None and array.size]
    require(len(present) == 1, f"it must have exactly one list of {what}")
    return present[0]


@lowers("ai.onnx.ml.LabelEncoder", "ai.onnx.ml.CategoryMapper")
def label_encoder(
    g: Writer,
    x: Operand,
    *,
    keys_tensor: Any = None,
    keys_floats: Floats = (),
    keys_int64s: Ints = (),
    values_tensor: Any = None,
    values_floats: Floats = (),
    values_int64s: Ints = (),
    default_tensor: Any = None,
    default_float: float = -0.0,
    default_int64: int = -1,
) -> Operand:
    keys = _listed("keys", keys_tensor, keys_floats, keys_int64s)
    values = _listed("values", values_tensor, values_floats, values_int64s)
    default = default_float if values.dtype.kind == "f" else default_int64
    if default_tensor is not None:
        is_alike = default_tensor.size == 1 and default_tensor.dtype == values.dtype
        require(is_alike, "the default must be one element of the values' type")
        default = default_tensor.item()
    return looked_up(g, x, keys, values, default)


@lowers("ai.onnx.ml.ZipMap")
def zip_map(
    g: Writer, x: Operand, *, classlabels_strings: Any = (), classlabels_int64s: Ints = ()
) -> Operand:
    """The rows of which the host makes maps."""
    rows, count = samples(g, x), len(classlabels_strings or classlabels_int64s)
    require(rows.shape[1] == count, f"{count} labels do not fit the scores {x}")
    return rows
