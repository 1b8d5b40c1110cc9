"""Fourier transforms. ONNX keeps the real and imaginary parts along the last axis."""

from collections.abc import Sequence

import numpy as np

from opdock import ops
from opdock.formats.onnx.lowering.table import lowers
from opdock.formats.onnx.lowering.writer import OnnxWriter
from opdock.formats.writer import Writer
from opdock.ir import DType, Operand
from opdock.ops.checks import checked_axis, require, require_rank

_LONGEST_BY_MATRIX = 256


def _parts(g: Writer, x: Operand) -> list[Operand]:
    has_parts = x.shape[-1:] in ((1,), (2,))
    require(has_parts, f"the last axis of {x} must be real, or real and imaginary")
    g.builder.renumber_if_open(x.shape[-1:])
    return [g.pick(g.widened(x), -1, part) for part in range(x.shape[-1])]


def _mirrored(g: Writer, real: Operand, imaginary: Operand, length: int) -> list[Operand]:
    """The whole spectrum of a real signal, from its first half."""
    g.reserve([length])
    bins = np.arange(length)
    sources = g.constant(np.minimum(bins, length - bins))
    real, imaginary = (g.op(ops.Gather(-1), part, sources) for part in (real, imaginary))
    return [real, g.mul(imaginary, g.constant(np.sign(length - 2 * bins), imaginary.dtype))]


def _transform(
    g: Writer, parts: Sequence[Operand], length: int, *, onesided: int = 0, inverse: int = 0
) -> list[Operand]:
    """Along the last axis."""
    is_real = len(parts) == 1 and not inverse
    require(is_real or not onesided, "a complex signal has no one-sided transform")
    if is_real:
        real, imaginary = _half_spectrum(g, parts[0], length)
        return [real, imaginary] if onesided else _mirrored(g, real, imaginary, length)
    pairs = g.pad(g.stack(parts, -1), {parts[0].rank: (0, 2 - len(parts))})
    signal = g.op(ops.Bitcast(np.result_type(pairs.dtype, np.complex64)), pairs)
    return _taken_apart(g, g.op(ops.Fft(length, bool(inverse)), signal))


def _half_spectrum(g: Writer, x: Operand, length: int) -> list[Operand]:
    """A short transform is a product with matrices, which most backends take.

    That also rounds as ONNX Runtime does. Vocoders take a phase as atan(imaginary / real), so the
    exact zeros that a fast transform finds in a constant signal would make their sound NaN.
    """
    if not (0 < length <= _LONGEST_BY_MATRIX and x.dtype == np.float32 and x.shape[-1] == length):
        return _taken_apart(g, g.op(ops.Rfft((length,)), x))
    angles = np.outer(np.arange(length // 2 + 1), np.arange(length)) * (-2 * np.pi / length)
    g.builder.skip_name()  # that of the Rfft
    matrices = (g.constant(wave(angles), np.float32) for wave in (np.cos, np.sin))
    return [g.op(ops.FullyConnected(), x, matrix) for matrix in matrices]


def _taken_apart(g: Writer, spectrum: Operand) -> list[Operand]:
    return [g.op(ops.Real(), spectrum), g.op(ops.Imag(), spectrum)]


@lowers("DFT")
def dft(
    g: OnnxWriter,
    x: Operand,
    dft_length: Operand | None = None,
    axis: Operand | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> Operand:
    usual_axis = 1 if g.opset < 20 else -2
    along = checked_axis(g.integer(axis) if axis else usual_axis, x.rank)
    require(along < x.rank - 1, "the last axis cannot be transformed")
    parts = [g.move_axis(part, along, -1) for part in _parts(g, x)]
    size = x.shape[along]
    is_half = inverse and onesided
    usual_length = 2 * (size - 1) if is_half else size
    length = g.integer(dft_length) if dft_length else usual_length
    if is_half:
        require(len(parts) == 2, f"{x} is not half of a spectrum")
        missing = {x.rank - 2: (0, max(length // 2 + 1 - size, 0))}
        parts = _mirrored(g, g.pad(parts[0], missing), g.pad(parts[1], missing), length)
        parts = _transform(g, parts, length, inverse=inverse)[:1]
    else:
        parts = _transform(g, parts, length, onesided=onesided, inverse=inverse)
    return g.cast(g.stack((g.move_axis(part, -1, along) for part in parts), -1), x.dtype)


@lowers("STFT")
def stft(
    g: Writer,
    signal: Operand,
    frame_step: Operand,
    window: Operand | None = None,
    frame_length: Operand | None = None,
    *,
    onesided: int = 1,
) -> Operand:
    signal = g.unsqueeze(signal, 2) if signal.rank == 2 else signal  # as PyTorch exports it
    require_rank(signal, 3, "signal")
    step, size = g.integer(frame_step), signal.shape[1]
    usual_length = window.size if window else size
    length = g.integer(frame_length) if frame_length else usual_length
    require(step > 0 and 0 < length <= size, f"{signal} has no frames of {length} every {step}")
    require(window is None or window.shape == (length,), f"{window} does not fit the frames")
    starts = g.mul(g.positions((size - length) // step + 1, 0, 2), step)
    indices = g.add(starts, g.positions(length, 1, 2))
    frames = [g.op(ops.Gather(1), part, indices) for part in _parts(g, signal)]
    if window is not None:
        frames = [g.mul(part, g.widened(window)) for part in frames]
    return g.cast(g.stack(_transform(g, frames, length, onesided=onesided), -1), signal.dtype)


@lowers("MelWeightMatrix")
def mel_weight_matrix(g: Writer, *inputs: Operand, output_datatype: DType | None = None) -> Operand:
    """Triangles between bins that are evenly spaced on the mel scale."""
    bands, length, rate, lowest, highest = map(g.number, inputs)
    require(0 <= lowest <= highest <= rate / 2 < np.inf and rate, "the band is out of range")
    g.reserve([length // 2 + 1, bands + 2])
    first, last = np.log10(1 + np.array([lowest, highest]) / 700)
    mels = np.linspace(first, last, bands + 2, endpoint=False)
    edges = 700 * (10**mels - 1) * (length + 1) // rate
    below, centre, above = edges[:-2], edges[1:-1], edges[2:]
    distance = np.arange(length // 2 + 1)[:, None] - centre
    width = np.maximum(np.where(distance < 0, centre - below, above - centre), 1)
    weights = np.maximum(1 - np.abs(distance) / width, 0)
    return g.constant(weights, np.float32 if output_datatype is None else output_datatype)
