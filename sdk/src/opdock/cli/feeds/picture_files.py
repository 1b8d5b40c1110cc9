"""Decoding a picture's frames into pixels from 0 to 255."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from opdock.errors import InputError
from opdock.ir import Array

if TYPE_CHECKING:
    from PIL.Image import Image

MODES = {1: "L", 3: "RGB", 4: "RGBA"}
"""Pillow's name for each number of channels."""

# What Pillow calls their frames are a photograph's previews and depth maps, and a drawing's layers.
_SINGLE_PICTURE_FORMATS = ("MPO", "PSD")
_BITS_PER_SAMPLE, _PHOTOMETRIC, _ORIENTATION = 0x0102, 0x0106, 0x0112
_WHITE_IS_ZERO = 0
# Pillow's exif_transpose also writes the EXIF again, which fails on the odd tags of some cameras.
_TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}


def can_read_pictures() -> bool:
    return find_spec("PIL") is not None


def open_picture(content: bytes) -> "Image | None":
    """`None` if the content is in no format that Pillow knows."""
    from PIL import Image, UnidentifiedImageError

    with _decoding():
        try:
            return Image.open(io.BytesIO(content))
        except UnidentifiedImageError:
            return None


def frame_count(picture: "Image") -> int:
    with _decoding():
        return 1 if picture.format in _SINGLE_PICTURE_FORMATS else getattr(picture, "n_frames", 1)


def upright_frame(picture: "Image", index: int, steps: list[str]) -> "Image":
    """The frames must be asked for in order. One of more than 8 bits comes as floats."""
    from PIL import Image

    with _decoding():
        if index:
            picture.seek(index)
        picture.load()
        turn = _TURNS.get(picture.getexif().get(_ORIENTATION, 1))
    steps.append(f"{picture.width}x{picture.height} {picture.mode} {picture.format}")
    is_deep = picture.mode.startswith(("I", "F"))
    frame = Image.fromarray(_deep_pixels(picture, steps)) if is_deep else picture
    if turn is None:
        return frame
    steps.append("turned as its EXIF says")
    return frame.transpose(Image.Transpose[turn])


def pixels_of(frame: "Image", channels: int, size: tuple[int, int], steps: list[str]) -> Array:
    """Height, width and channels, in float32."""
    from PIL import Image

    is_deep, mode = frame.mode == "F", MODES[channels]
    if not is_deep and frame.has_transparency_data and channels != 4:
        backdrop = Image.new("RGBA", frame.size, "white")
        frame = Image.alpha_composite(backdrop, frame.convert("RGBA"))
        steps.append("put on white")
    if not is_deep and frame.mode != mode:
        with _decoding():
            frame = frame.convert(mode)
        steps.append(f"converted to {'grey' if channels == 1 else mode}")
    if frame.size != size:
        frame = frame.resize(size, Image.Resampling.BILINEAR)
        steps.append(f"resized to {size[0]}x{size[1]}")
    pixels = np.atleast_3d(np.asarray(frame, np.float32))
    if is_deep:
        pixels = pixels.repeat(channels, axis=2)
        pixels[..., 3:] = 255
    return pixels


def _deep_pixels(picture: "Image", steps: list[str]) -> Array:
    """Pillow's own conversion to 8 bits clips where it should scale."""
    # These two formats have 16 bits at most, which Pillow may hold in 32.
    is_widened = picture.mode == "I" and picture.format in ("PNG", "PPM")
    if not (is_widened or picture.mode.startswith("I;16")):
        kind = "floats" if picture.mode == "F" else "signed or 32-bit integers"
        raise InputError(f"its pixels are {kind}, whose range is unknown; save it as .npy")
    tiff_tags = getattr(picture, "tag_v2", {})
    bits = tiff_tags.get(_BITS_PER_SAMPLE, [16])[0]
    steps.append(f"taken from {bits} bits to [0, 255]")
    pixels = np.asarray(picture, np.float32) / np.float32((2**bits - 1) / 255)
    return 255 - pixels if tiff_tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO else pixels


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about tags that are never used
            yield
    except Exception as error:  # Each of Pillow's decoders fails in its own ways.
        raise InputError(f"the picture cannot be decoded: {error}") from error
