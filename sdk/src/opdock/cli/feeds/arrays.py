"""Inputs that are numbers already: NumPy's files, a value to fill with, and noise."""

import io
from collections.abc import Sequence

import numpy as np

from opdock.errors import InputError, unknown_name
from opdock.ir import Array, Quantization, Shape, TensorSpec
from opdock.runtime.inputs import checked_inputs, fits

NPY_START = b"\x93NUMPY"
_WHOLE_NUMBERS = Quantization(1.0, 0)


def read_arrays(content: bytes) -> Array | dict[str, Array]:
    """The array of a .npy file, or those of a .npz file. Pickled objects are refused."""
    stream = io.BytesIO(content)
    try:
        arrays = np.load(stream, allow_pickle=False)
        if not isinstance(arrays, np.ndarray):
            return dict(arrays)
    except Exception as error:  # A damaged file fails in any of NumPy, zipfile, zlib and ast.
        raise InputError(f"it cannot be read as NumPy's format: {error}") from error
    if content.startswith(NPY_START, stream.tell()):
        raise InputError("it holds several arrays in a row; save each in a file of its own")
    return arrays


def by_input(
    arrays: dict[str, Array], waiting: Sequence[TensorSpec], specs: Sequence[TensorSpec]
) -> dict[str, Array]:
    """An archive's arrays for the `waiting` inputs: by name, or in order if names cannot matter."""
    names, waiting_names = [spec.name for spec in specs], [spec.name for spec in waiting]
    if not arrays:
        raise InputError("it holds no arrays")
    if arrays.keys() <= set(names):
        return {name: array for name, array in arrays.items() if name in waiting_names}
    is_unnamed = list(arrays) == [f"arr_{position}" for position in range(len(arrays))]
    if (is_unnamed and len(arrays) <= len(waiting)) or len(arrays) == len(waiting) == 1:
        return dict(zip(waiting_names, arrays.values(), strict=False))
    stranger = next(name for name in arrays if name not in names)
    raise InputError(f"it holds an array for the {unknown_name('input', stranger, names)}")


def fitted(array: Array, spec: TensorSpec, steps: list[str]) -> Array:
    """`array` as the input takes it. What had to be done is added to `steps`."""
    if not isinstance(array, np.ndarray):
        raise InputError("it holds a file that is not an array")
    if not fits(spec, array.shape) and fits(spec, (1, *array.shape)):
        array = array[None]
        steps.append("batch axis added")
    if array.dtype.kind == "f" and spec.quantization is not None:
        array = stored(array, spec, steps)
    elif array.dtype != spec.dtype:
        steps.append(f"converted from {array.dtype}")
        if array.dtype.kind == spec.dtype.kind == "f":
            array = stored(array, spec, steps)
    return checked_inputs([spec], [array])[0]


def stored(real: Array, spec: TensorSpec, steps: list[str]) -> Array:
    """Real values in the input's own type. `steps` is told if some lie outside its range."""
    if spec.dtype.kind == "f":
        with np.errstate(over="ignore"):
            narrow = real.astype(spec.dtype)
        if (np.isinf(narrow) & np.isfinite(real)).any():
            raise InputError(f"the input {spec.name!r} has values that do not fit in {spec.dtype}")
        return narrow
    if spec.dtype.kind not in "iu":
        raise InputError(f"the input {spec.name!r} is {spec}, and cannot hold real values")
    steps.append(f"quantized by {spec.quantization}" if spec.quantization else "rounded")
    quantization = spec.quantization or _WHOLE_NUMBERS
    array = quantization.quantize(real, spec.dtype)
    # One step over is usual: 1.0 is just past a range of [-1, 1).
    if not (abs(quantization.dequantize(array) - real) <= 1.5 * quantization.scales.max()).all():
        steps.append(f"with values that {spec.dtype} cannot hold clipped to its range")
    return array


def parse_number(text: str) -> float | None:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return None


def filled(value: float, spec: TensorSpec, shape: Shape, steps: list[str]) -> Array:
    """`value`, which is a real one for a quantized input, in every element."""
    if spec.dtype.kind == "b" and value not in (0, 1):
        raise InputError(f"the input {spec.name!r} is {spec}, and takes only 0 or 1")
    is_real = spec.dtype.kind in "fc" or spec.quantization is not None
    dtype = np.float64 if is_real else bool if spec.dtype.kind == "b" else None
    return fitted(np.full(shape, value, dtype), spec, steps if spec.quantization else [])


def noise(spec: TensorSpec, shape: Shape, generator: np.random.Generator) -> Array:
    """Floats from -1 to 1, and the whole range of a quantized or 8-bit type.

    Wider integers are usually indices or masks, for which only 0 and 1 are sure to be valid.
    """
    if spec.dtype.kind in "fc":
        return np.asarray(generator.uniform(-1, 1, shape), spec.dtype)
    if spec.dtype.kind == "b" or (spec.quantization is None and spec.dtype.itemsize > 1):
        return np.asarray(generator.integers(0, 2, shape), spec.dtype)
    bounds = np.iinfo(spec.dtype)
    return np.asarray(generator.integers(bounds.min, bounds.max, shape, spec.dtype, endpoint=True))
