"""Recordings, mixed down, resampled and split into windows for an input."""

import io
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from opdock.cli.feeds.arrays import stored
from opdock.cli.feeds.inputs import Segment
from opdock.errors import InputError
from opdock.formats.metadata import TensorMetadata
from opdock.ir import Array, TensorSpec

if TYPE_CHECKING:
    from soundfile import SoundFile

_USUAL_RATE = 16_000
_UNRECOGNIZED_FORMAT = 1  # libsndfile's error code
_READ_FRAMES = 1 << 20
_BLOCK_SECONDS, _MARGIN_SECONDS = 30, 1


def open_sound(content: bytes) -> "SoundFile | None":
    """`None` if the content is in no format of sound."""
    import soundfile

    try:
        return soundfile.SoundFile(io.BytesIO(content))
    except soundfile.LibsndfileError as error:
        if error.code == _UNRECOGNIZED_FORMAT:
            return None
        raise InputError(f"the sound cannot be decoded: {error.error_string}") from error


def windows_of(sound: "SoundFile", spec: TensorSpec, wanted: TensorMetadata) -> Iterator[Segment]:
    """All of the recording, in windows of the input's length. An open length takes it whole."""
    channels = wanted.channels or 1
    length, shape = _window_shape(spec, channels)
    steps: list[str] = []
    frames = _decoded(sound, channels, steps)

    # Where nothing states the rate, a clip of just the right length was made for the model.
    rate = wanted.sample_rate or (sound.samplerate if len(frames) == length else _USUAL_RATE)
    if rate != sound.samplerate:
        frames = _resampled(frames, sound.samplerate, rate)
        steps.append(f"resampled to {rate:,} Hz (--sample-rate)")
    elif not wanted.sample_rate and rate != _USUAL_RATE:
        steps.append("left at that rate, since it has the input's length (--sample-rate)")

    length = length or len(frames)
    count = math.ceil(len(frames) / length)
    if count > 1:
        steps.append(f"split into {count:,} windows of {length:,} samples")
    if silence := count * length - len(frames):
        steps.append(f"{'the last ' if count > 1 else ''}padded to {length:,} samples")
        frames = np.pad(frames, ((0, silence), (0, 0)))

    if spec.dtype == np.int16 and spec.quantization is None:
        steps.append("scaled to the range of int16")
        samples = stored(frames * 2**15, spec, steps)
    else:
        steps.append("scaled to [-1, 1]")
        samples = stored(frames, spec, steps)
    for index, window in enumerate(samples.reshape(count, -1)):
        yield Segment(window.reshape(shape), steps, count, {"start": index * length / rate})


def _window_shape(spec: TensorSpec, channels: int) -> tuple[int | None, list[int]]:
    """The samples of each channel that the input takes, and its shape with -1 for their axis."""
    sizes = list((None,) if spec.shape is None else spec.shape)
    has_channel_axis = channels > 1 and len(sizes) > 1 and sizes[-1] == channels
    channel_axis = [sizes.pop() or 1] if has_channel_axis else []
    values_per_instant = 1 if has_channel_axis else channels
    long_axes = [axis for axis, size in enumerate(sizes) if size not in (1, None)]
    open_axes = [axis for axis, size in enumerate(sizes) if size is None]
    holds_sound = spec.dtype.kind == "f" or spec.dtype == np.int16 or spec.quantization
    if len(long_axes) <= 1 and (long_axes or open_axes) and holds_sound:
        time = (long_axes or open_axes)[-1]
        shape = [-1 if axis == time else 1 for axis in range(len(sizes))] + channel_axis
        size = sizes[time]
        if size is None:
            return None, shape
        if size and size % values_per_instant == 0:
            return size // values_per_instant, shape
    raise InputError(f"it is sound, and the input {spec.name!r} is {spec}, not a waveform")


def _decoded(sound: "SoundFile", channels: int, steps: list[str]) -> Array:
    """Instants by `channels`, from -1 to 1."""
    is_mixed = sound.channels != channels
    blocks = []
    try:
        # In blocks, since a header may state any length, or none.
        while len(block := sound.read(_READ_FRAMES, "float32", always_2d=True)):
            blocks.append(block.mean(axis=1, keepdims=True) if is_mixed else block)
    except RuntimeError as error:
        raise InputError(f"the sound cannot be decoded: {error}") from error
    if not blocks:
        raise InputError(f"the {sound.format} file holds no sound")
    frames = np.concatenate(blocks)
    steps.append(f"{len(frames):,} samples at {sound.samplerate:,} Hz")
    if is_mixed and sound.channels > 1:
        steps.append(f"{sound.channels} channels mixed")
    if is_mixed and channels > 1:
        steps.append(f"copied to {channels} channels")
    return np.broadcast_to(frames, (len(frames), channels))


def _resampled(frames: Array, rate: int, new_rate: int) -> Array:
    """Through the spectrum, which also removes what the new rate cannot carry.

    A long recording goes in blocks, so that time and memory grow only with its length. A transform
    treats its two ends as neighbours, so each block takes a margin from either side, and drops it.
    """
    blocks = []
    for second in range(0, math.ceil(len(frames) / rate), _BLOCK_SECONDS):
        lead = min(second, _MARGIN_SECONDS)
        block = frames[(second - lead) * rate : (second + _BLOCK_SECONDS + _MARGIN_SECONDS) * rate]
        count = max(1, round(len(block) * new_rate / rate))
        spectrum = np.fft.rfft(block, axis=0, norm="forward")
        resampled = np.fft.irfft(spectrum, count, axis=0, norm="forward").astype(np.float32)
        blocks.append(resampled[lead * new_rate : (lead + _BLOCK_SECONDS) * new_rate])
    return np.concatenate(blocks)
