"""Turning what a caller passes into arrays that fit a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opdock.errors import InputError, unknown_name
from opdock.ir import Array, Layout, Shape, TensorSpec, permuted


def checked_inputs(specs: Sequence[TensorSpec], given: Sequence[Any]) -> list[Array]:
    """One C-contiguous, native array for each spec, from positional values or one mapping."""
    return list(map(_checked, specs, in_order(specs, given)))


def in_order(specs: Sequence[TensorSpec], given: Sequence[Any]) -> Sequence[Any]:
    if len(given) == 1 and type(given[0]) is not np.ndarray and isinstance(given[0], Mapping):
        given = by_name(specs, given[0])
    if len(given) != len(specs):
        expected = ", ".join(f"{spec.name!r} {spec}" for spec in specs)
        raise InputError(f"the model takes {len(specs)} input(s), not {len(given)}: {expected}")
    return given


def by_name(specs: Sequence[TensorSpec], values: Mapping[str, Any]) -> list[Any]:
    names = [spec.name for spec in specs]
    known = set(names)
    for name in values:
        if name not in known:
            raise InputError(unknown_name("input", str(name), names))
    if missing := [repr(name) for name in names if name not in values]:
        raise InputError(f"no value was given for the input {', '.join(missing)}")
    return [values[name] for name in names]


def _checked(spec: TensorSpec, value: Any) -> Array:
    array: Array = value
    if type(value) is not np.ndarray or value.dtype != spec.dtype:
        array = _converted(spec, value)
    if array.shape != spec.shape and not fits(spec, array.shape):
        raise InputError(
            f"the input {spec.name!r} must be {spec}, and has the shape {list(array.shape)}"
            + _shape_hint(spec, array.shape)
        )
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy()


def fits(spec: TensorSpec, shape: Shape) -> bool:
    if spec.shape is None:
        return True
    for want, got in zip(spec.shape, shape, strict=False):
        if want is not None and want != got:
            return False
    return len(shape) == len(spec.shape)


def _converted(spec: TensorSpec, value: Any) -> Array:
    """Convert where no meaning is lost: between floats, and between integers that fit."""
    try:
        has_only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
        array = np.from_dlpack(value) if has_only_dlpack else np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"the input {spec.name!r} is not an array: {error}") from error
    kinds = array.dtype.kind + spec.dtype.kind
    is_literal = isinstance(value, int | float | list | tuple)
    if set(kinds) <= set("iu"):
        bounds = np.iinfo(spec.dtype)
        if array.size and not bounds.min <= int(array.min()) <= int(array.max()) <= bounds.max:
            raise InputError(f"the input {spec.name!r} has values that do not fit in {spec.dtype}")
    elif kinds not in ("ff", "cc", "bb") and not (is_literal and kinds in ("if", "ic", "fc")):
        is_real = kinds[0] == "f" and spec.quantization is not None
        hint = "; quantize it with the input's quantization" if is_real else ""
        raise InputError(f"the input {spec.name!r} must be {spec.dtype}, not {array.dtype}{hint}")
    return array.astype(spec.dtype, order="C", copy=False)


def _shape_hint(spec: TensorSpec, shape: Shape) -> str:
    if fits(spec, (1, *shape)):
        return "; add the batch axis with x[None]"
    for given, wanted in (Layout.NCHW, Layout.NHWC), (Layout.NHWC, Layout.NCHW):
        axes = given.axes_to(wanted)
        if len(shape) == 4 and fits(spec, permuted(shape, axes)):
            return f"; it looks like {given} for a model that takes {wanted}: try x.transpose{axes}"
    return ""
