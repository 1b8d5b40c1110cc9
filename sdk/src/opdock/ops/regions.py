"""Sampling an image at points, and pooling over regions of it."""

from typing import Literal

from opdock.ir import LayoutRule, Operand, Operator
from opdock.ops.checks import require, require_indices, require_rank, require_same_type
from opdock.ops.window import Pair
from opdock.records import dataclass


@dataclass(frozen=True)
class BilinearSample(Operator):
    """[batch, points, channels], from images [batch, height * width, channels].

    `rows` and `columns` are [batch, points], and a whole number among them is a pixel's own place.
    """

    size: Pair
    """The height and the width."""
    outside: Literal["zeros", "border"] = "zeros"
    """What lies around the image. Under `border`, a position that is not finite gives NaN."""

    def infer(self, pixels: Operand, rows: Operand, columns: Operand) -> Operand:
        require_rank(pixels, 3, "images")
        require_rank(rows, 2, "rows")
        require(pixels.type_name == "float32", "the images must be float32, not {}", pixels)
        require_same_type(pixels, rows, columns)
        (batch, count, channels), (height, width) = pixels.shape, self.size
        fits = height > 0 and width > 0 and count == height * width
        require(fits, "{} does not hold images of the size {}", pixels, self.size)
        fits = rows.shape == columns.shape and rows.shape[0] == batch
        require(fits, "the positions {} and {} do not fit {}", rows, columns, pixels)
        return pixels.result((batch, rows.shape[1], channels))


@dataclass(frozen=True)
class RoiAlign(Operator):
    """Each box (x1, y1, x2, y2), in the image that `images` names, as `size` cells.

    A cell combines bilinear samples on a regular grid; `max` takes the greatest of the weighted
    corners. A sample more than one element outside the image is zero.
    """

    layout_rule = LayoutRule.SPATIAL
    auxiliary_inputs = (2,)

    size: Pair
    mode: Literal["mean", "max"] = "mean"
    samples: int = 0
    """Along each side of a cell. Zero means as many as it spans elements."""
    scale: float = 1.0
    """From the boxes' units to elements."""
    half_pixel: bool = True
    """Elements lie at the centres of their squares. If not, a box spans at least one element."""

    def infer(self, x: Operand, boxes: Operand, images: Operand) -> Operand:
        require_rank(x, 4, "input")
        require(x.dtype.kind == "f" and min(x.shape[1:3]), "{} is not an image of floats", x)
        require_same_type(x, boxes)
        require_indices(images)
        require_rank(images, 1, "images")
        require(boxes.shape == (images.size, 4), "the boxes {} do not fit {}", boxes, images)
        require(min(self.size) > 0 and self.samples >= 0, "a size or a count is out of range")
        return x.result((images.size, *self.size, x.shape[3]))
