"""The custom operators that begin TensorFlow's speech models."""

import numpy as np

from opdock import ops
from opdock.formats.tflite.lowering.table import custom
from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.ir import Array, Operand
from opdock.ops.checks import require, require_rank

_LEAST_ENERGY = 1e-12


@custom("AudioSpectrogram")
def spectrogram(g: TfliteWriter, audio: Operand) -> Operand:
    """From [samples, channels] to [channels, frames, bins], under a periodic Hann window."""
    require_rank(audio, 2, "audio")
    width, stride = int(g.option("window_size")), int(g.option("stride"))
    require(width > 1 and stride > 0, f"a window of {width} cannot move by {stride}")
    starts = range(0, audio.shape[0] - width + 1, stride)
    g.reserve((len(starts) or 1, width), np.int64)
    places = g.constant(np.add.outer(starts, np.arange(width)), np.int64)
    frames = g.op(ops.Gather(1), g.transpose(audio, (1, 0)), places)
    window = g.constant(np.hanning(width + 1)[:-1], audio.dtype)
    length = 1 << (width - 1).bit_length()
    spectrum = g.op(ops.Rfft((length,)), g.mul(frames, window))
    magnitude = g.op(ops.Abs(), spectrum)
    is_squared = g.option("magnitude_squared", False)
    return g.mul(magnitude, magnitude) if is_squared else magnitude


@custom("Mfcc")
def mfcc(g: TfliteWriter, power: Operand, sample_rate: Operand) -> Operand:
    """The cosine transform of the logarithms of a squared spectrogram's mel bands."""
    require_rank(power, 3, "spectrogram")
    bins, rate = power.shape[2], g.integer(sample_rate)
    bands = int(g.option("filterbank_channel_count"))
    count = int(g.option("dct_coefficient_count"))
    require(0 < count <= bands, f"{bands} bands cannot give {count} coefficients")
    low, high = (int(g.option(f"{end}_frequency_limit")) for end in ("lower", "upper"))
    fits = bins > 1 and rate > 0 and 0 <= low < high
    require(fits, f"{low} to {high} Hz do not fit {bins} bins at a sample rate of {rate}")
    g.reserve((bands, max(bins, count)), np.float64)

    def product(x: Operand, matrix: Array) -> Operand:
        return g.op(ops.FullyConnected(), x, g.constant(matrix, x.dtype))

    energies = product(g.op(ops.Sqrt(), power), _mel_bands(bands, bins, rate, low, high))
    logarithms = g.op(ops.Log(), g.op(ops.Clip(_LEAST_ENERGY), energies))
    angles = np.outer(np.arange(count), np.arange(bands) + 0.5) * np.pi / bands
    return product(logarithms, np.sqrt(2 / bands) * np.cos(angles))


def _mel_bands(bands: int, bins: int, rate: int, low: int, high: int) -> Array:
    """Triangles that are evenly spaced in mels. The bin nearest to `low` is left out."""
    step = rate / 2 / (bins - 1)
    positions = np.arange(bins)
    first, last = np.log1p(np.array([low, high], np.float64) / 700)
    places = (np.log1p(positions * step / 700) - first) / (last - first) * (bands + 1)
    triangles = np.maximum(1 - np.abs(places - np.arange(1, bands + 1)[:, None]), 0)
    return np.asarray(triangles * (positions >= int(low / step + 1.5)))
