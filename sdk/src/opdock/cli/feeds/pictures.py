"""Pictures, resized, laid out and scaled for an input."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from opdock.cli.feeds.arrays import stored
from opdock.cli.feeds.inputs import Segment
from opdock.cli.feeds.picture_files import MODES, frame_count, pixels_of, upright_frame
from opdock.errors import InputError
from opdock.formats.metadata import TensorMetadata
from opdock.ir import Array, Layout, TensorSpec
from opdock.records import dataclass

if TYPE_CHECKING:
    from PIL.Image import Image

_HALF_RANGE = 127.5


@dataclass(frozen=True)
class _Axes:
    """How an input holds a picture: a letter of NHWC for each axis, and the sizes."""

    letters: str
    sizes: tuple[int | None, ...]

    def size(self, letter: str) -> int | None:
        return self.sizes[self.letters.index(letter)] if letter in self.letters else 1


def frames_of(
    picture: "Image", spec: TensorSpec, layout: Layout, wanted: TensorMetadata
) -> Iterator[Segment]:
    """A picture, or each frame of an animation, or each page of a scan.

    `layout` is the model's own, which decides where a shape could be read either way.
    """
    count = frame_count(picture)
    for index in range(count):
        steps = [f"{count:,} frames"] if count > 1 else []
        frame = upright_frame(picture, index, steps)
        axes = _axes(spec, layout)
        pixels = pixels_of(frame, axes.size("C") or 3, _target_size(frame, axes), steps)
        array = _laid_out(_scaled(pixels, spec, wanted, steps), axes, steps)
        yield Segment(array, steps, count, {"frame": index} if count > 1 else {})


def _laid_out(values: Array, axes: _Axes, steps: list[str]) -> Array:
    count = axes.size("N") or 1
    if count > 1:
        steps.append(f"repeated {count} times")
    batch = np.broadcast_to(values, (count, *values.shape))
    absent = "".join(letter for letter in "NHWC" if letter not in axes.letters)
    arranged = batch.transpose(["NHWC".index(letter) for letter in axes.letters + absent])
    steps.append(f"laid out as {axes.letters}")
    return np.ascontiguousarray(arranged.reshape(arranged.shape[: len(axes.letters)]))


def _axes(spec: TensorSpec, layout: Layout) -> _Axes:
    sizes = (None,) * 4 if spec.shape is None else spec.shape
    orders = ["NCHW", "NHWC"] if layout is Layout.NCHW else ["NHWC", "NCHW"]
    choices = {
        4: orders,
        3: ["NHW"] if sizes[:1] == (1,) else [*(order[1:] for order in orders), "NHW"],
        2: [] if sizes[:1] in [(1,), (None,)] else ["HW"],
    }
    candidates = [_Axes(letters, sizes) for letters in choices.get(len(sizes), ())]
    for channels in (MODES, [None]):
        for axes in candidates:
            if axes.size("C") in channels and 0 not in sizes:
                return axes
    raise InputError(
        f"it is a picture, and the input {spec.name!r} is {spec}, "
        "which has no height, width and 1, 3 or 4 channels"
    )


def _target_size(frame: "Image", axes: _Axes) -> tuple[int, int]:
    """Width and height. An open one keeps the picture's proportions."""
    width, height = axes.size("W"), axes.size("H")
    zoom = 1.0
    if width:
        zoom = width / frame.width
    elif height:
        zoom = height / frame.height
    return width or max(1, round(frame.width * zoom)), height or max(1, round(frame.height * zoom))


def _scaled(pixels: Array, spec: TensorSpec, wanted: TensorMetadata, steps: list[str]) -> Array:
    if wanted.mean is not None or wanted.std is not None:
        return stored(_normalized(pixels, wanted, steps), spec, steps)
    if spec.dtype.kind in "iu" and (spec.dtype.itemsize == 1 or spec.quantization is None):
        lowest = -128 if spec.dtype == np.int8 else 0
        steps.append(f"spread over [{lowest}, {lowest + 255}]")
        return np.asarray((np.rint(pixels) + lowest).astype(spec.dtype))
    steps.append("scaled to [-1, 1]")
    return stored(pixels.astype(np.float64) / _HALF_RANGE - 1, spec, steps)


def _normalized(pixels: Array, wanted: TensorMetadata, steps: list[str]) -> Array:
    mean, std = wanted.mean or (0.0,), wanted.std or (1.0,)
    channels = pixels.shape[2]
    for flag, values in (("--mean", mean), ("--std", std)):
        if len(values) not in (1, channels):
            problem = f"{flag} has {len(values)} values for {channels} channel(s)"
            raise InputError(f"{problem}, as given or as the model's metadata states it")
    if not math.prod(std):
        raise InputError("--std cannot be 0")
    steps.append(f"scaled as {normalization_text(mean, std)}")
    if max(std) < 1:
        steps.append("but pixels run to 255: multiply figures meant for [0, 1] by 255")
    return np.asarray((pixels - np.array(mean)) / np.array(std))


def normalization_text(mean: Sequence[float] | None, std: Sequence[float] | None) -> str:
    mean_text = ",".join(f"{value:g}" for value in mean or [0])
    std_text = ",".join(f"{value:g}" for value in std or [1])
    return f"(pixel - {mean_text}) / {std_text}"
